package past

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

// Obstacle is why a file that holds deleted rows still exists.
type Obstacle string

// The obstacles.
const (
	Retention      Obstacle = "retention"
	Due            Obstacle = "due" // only a vacuum has yet to run
	Held           Obstacle = "held"
	Blocked        Obstacle = "blocked"
	Failed         Obstacle = "failed"
	DeletionVector Obstacle = "deletion-vector"
	ChangeData     Obstacle = "change-data"
	Orphan         Obstacle = "orphan"
	SoftDelete     Obstacle = "soft-delete"
	Versioning     Obstacle = "versioning"
	Restored       Obstacle = "restored" // a later commit made the rows part of the table again
	// These two are not of data files, and show values, not rows.
	LogValues   Obstacle = "log"
	EmptyFolder Obstacle = "empty-folder"
)

// stillStored says what keeps a file, what would help, and whether waiting does.
func (in *inquiry) stillStored(v *verdict.Verdict) File {
	f, now, table := &v.File.File, in.deps.Now().UTC(), schema.ShellQuote(in.Table)
	file, finding, undos := in.describe(f), v.Finding(), unsettled(in.lineage.of(f.Path).back)
	file.Obstacle, file.Reason = Retention, finding.Reason
	file.Remedy = fmt.Sprintf("wait until they are due; `deltaledger vacuum %s --retain 0 --no-retention-check` takes them now, and all time travel with them", table)
	vacuum := fmt.Sprintf("run `deltaledger vacuum %s`", table)
	if forbidden := in.orders.Forbids(in.root.Table, false); forbidden != "" {
		vacuum = forbidden + ", and " + vacuum
		file.Remedy = "wait until they are due, though " + vacuum
	}
	switch {
	case v.State == classify.Orphan || v.State == classify.Foreign:
		file.Obstacle, file.Remedy = Orphan, "wait for the orphan grace, or delete them by hand once no write is under way"
	case !f.ChangedAt.IsZero() || f.RemovedAt.IsZero():
		file.Obstacle, file.Remedy = ChangeData, "wait for the longer of the retention and the orphan grace; the change feed has the deleted rows until then"
	case finding.Reclaimable:
		file.Obstacle = Due
	}
	if finding.Reclaimable {
		file.Remedy = vacuum
	}

	switch blocker, limit := v.Find(classify.KeptByBlocker), v.Find(classify.KeptByLimit); {
	case v.State == classify.Live && len(undos) > 0:
		file.Obstacle, file.Reason = Restored, fmt.Sprintf("version %d put deleted rows back, and the table may show them in this file", undos[0].version)
		file.Remedy = undos[0].remedy()
		return file
	case v.State == classify.Live:
		file.Obstacle, file.Reason = DeletionVector, fmt.Sprintf("a deletion vector only hides %s of it", format.Count(file.MaskedRows, "row"))
		file.Remedy = in.purge()
		return file
	case blocker.Keeps():
		file.Obstacle, file.Remedy = Blocked, "clear what blocks the table: "+blocker.Who
	case v.Undated == classify.KeptAsOlder:
		file.Remedy = fmt.Sprintf("they are older than the table; `deltaledger vacuum %s --older-files` deletes them", table)
	case v.DueAt.IsZero():
		if file.Remedy = "delete them by hand, since no vacuum will"; file.Obstacle != Orphan {
			file.Obstacle = Blocked
		}
	case v.Find(classify.KeptByHold).Keeps() || v.Need().Keeps():
		file.Obstacle, file.Remedy = Held, in.release(v.Need())
	case f.Failure != "":
		file.Obstacle, file.Remedy = Failed, "clear the cause, such as a lease or an immutability policy; then "+vacuum
		return file
	case limit.Keeps() && limit.Until.IsZero():
		file.Obstacle, file.Remedy = Blocked, "raise the policy's maxDeleteBytesPerDay, which is less than one such file"
	case limit.Keeps() && finding.Reclaimable:
		file.Remedy = "wait for the policy's daily limit, or raise it"
	}
	if freeAt := v.FreeAt(now); !freeAt.IsZero() && in.cannotWait() == "" {
		file.ErasedBy = classify.Latest(freeAt, in.totals.Vacuum.RestUntil).AddDate(0, 0, in.protection.SoftDeleteDays)
	}
	return file
}

func (in *inquiry) purge() string {
	return "run `REORG TABLE " + in.root.Table.SQL() + " APPLY (PURGE);`, then vacuum once the retention has passed"
}

// release says how to let go of a file that the table's holds keep, or that somebody needs.
func (in *inquiry) release(need classify.Keep) string {
	if need.Keeps() && need.Order == "" {
		return need.Who + " needs them; delete the rows there too and let its retention pass, or drop it"
	}
	var commands []string
	remedy := "if they may go, run "
	for _, order := range in.orders.All {
		covers := order.Covers(in.root.Table)
		if order.ID == need.Order || order.Kind == schema.HoldOrder && order.Active(in.deps.Now()) && covers {
			if commands = append(commands, "`"+order.Release()+"`"); !covers {
				remedy = need.Who + " keeps them; " + remedy
			}
		}
	}
	return remedy + strings.Join(slices.Compact(slices.Sorted(slices.Values(commands))), " and ")
}

// cannotWait says why a file that falls due is not erased by a time that can be told, if that is so.
func (in *inquiry) cannotWait() string {
	switch mode := in.totals.VacuumSettings.Mode; {
	case mode != schema.Delete:
		return fmt.Sprintf("The table's vacuum mode is %s, so no file goes until somebody vacuums", mode)
	case in.orders.App(in.Account) == nil && !in.totals.SettingsAreDeployed:
		return "No app looks after this ledger, so no file goes until somebody vacuums"
	case in.protection.Versioning:
		return "The account has blob versioning, so a vacuum leaves a previous version of each file, which never expires by itself"
	case in.protection.SoftDeleteUnknown:
		return "How long soft delete keeps a vacuumed file cannot be read without the role Reader on the account"
	}
	return ""
}
