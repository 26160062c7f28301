package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/report/inventory"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

type vacuumCommand struct {
	tableArgument
	DryRun           bool      `help:"List what would be deleted, and delete nothing."`
	Retain           *string   `placeholder:"D" help:"Use this retention instead, such as 30d. Orphans still wait for VACUUM_ORPHAN_GRACE."`
	NoRetentionCheck bool      `help:"Allow a --retain shorter than the retention in force."`
	OlderFiles       bool      `help:"Also delete files that only an odd date keeps: orphans older than the table, and removals dated in the future."`
	AsOf             time.Time `placeholder:"TIME" help:"With --dry-run: plan for this time."`
	cleanupFlags
	output

	inventory string
}

func (*vacuumCommand) Help() string {
	return examples("vacuum lake/sales/orders --dry-run", "vacuum lake/sales/orders --dry-run --as-of 2027-01-01T00:00:00Z",
		"vacuum lake/sales/orders --retain 30d", "vacuum lake/sales/orders --logs --folders --dry-run")
}

// vacuumReport is the table's row afterwards, and what the vacuum did.
type vacuumReport struct {
	ledger.Row
	DryRun                     bool
	PlannedFiles, PlannedBytes int64
	// FailedFiles are those of this run, and hide the row's.
	DeletedFiles, DeletedBytes, FailedFiles int64
	// Summary is the result in a sentence, or the refusal.
	Summary string
	// Saving says when the bill falls, if that is not at once.
	Saving string `json:",omitzero"`
	// TimeTravel says what the vacuum does to it. OldestAfterVacuum is absent if that is nothing.
	TimeTravel        string `json:",omitzero"`
	OldestAfterVacuum *int64 `json:",omitzero"`
	Refused           bool
	Files             []vacuum.File
	// Held are files that the ledger listed as due, and that something keeps.
	Held []vacuum.File
	Lost []string `json:",omitzero"`
	// Warnings are doubtful settings, and what could not be checked.
	Warnings warnings `json:",omitzero"`
	// Notes say how much of the plan is log files and folders, and what keeps others of those.
	Notes []string `json:",omitzero"`

	// taken counts the files that go, and oldest is the first version that needs none of them.
	taken, oldest int64
}

func (c *vacuumCommand) request() (engine.Request, error) {
	request := engine.Request{Options: vacuum.Options{Delete: !c.DryRun, AsOf: c.AsOf, OlderFiles: c.OlderFiles, SkipRetentionCheck: c.NoRetentionCheck}, HandOff: c.inventory != ""}
	request.Actor = schema.Actor{By: whoAmI(), Via: schema.ViaVacuum}
	if !c.AsOf.IsZero() && !c.DryRun {
		return request, usagef("--as-of works only with --dry-run")
	}
	if c.Retain != nil {
		retention, err := settings.ParseDuration(*c.Retain)
		if err != nil {
			return request, usagef("--retain is %.40q: %w", *c.Retain, err)
		}
		request.Retention, request.Actor.Override = &retention, strings.TrimSpace(*c.Retain)
	}
	return request, nil
}

func (c *vacuumCommand) Run(ctx context.Context) error {
	request, err := c.request()
	if err != nil {
		return err
	}
	e, table, err := c.open(ctx, settings.Everything)
	if err != nil {
		return err
	}
	readCatalog(ctx, e, e.Settings.RelistInterval)
	report, bar := vacuumReport{DryRun: c.DryRun}, new(progress)
	report.Warnings.add(e.Settings.Warnings...)
	if c.Retain != nil {
		report.Warnings.add(settings.MinutesWarning("--retain", *c.Retain))
	}
	request.Progress = bar.update
	request.Report = func(file vacuum.File) { report.add(file, c.JSON || c.CSV) }
	if !request.HandOff { // another engine's VACUUM takes neither
		request.Cleanup = c.or(e.Settings.Cleanup)
	}
	defer context.AfterFunc(ctx, announceStop)()
	result, failure := e.Vacuum(ctx, table, request)
	bar.clear()
	report.Warnings.add(result.Warnings...)
	if _, report.Refused = errors.AsType[*vacuum.Refusal](failure); failure != nil && !report.Refused && result.Planned.Files == 0 {
		return failure
	}

	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if report.Row, err = e.Ledger.Row(reading, table.Account, table.String()); err != nil {
		report.Row = ledger.Row{Account: table.Account, Table: table.String(), Version: -1, Status: schema.StatusBlocked}
	}
	slices.SortFunc(report.Files, func(a, b vacuum.File) int { return cmp.Compare(a.Path, b.Path) })
	report.conclude(result, failure)
	if root := e.Lake.Root(table); report.PlannedFiles > 0 {
		if protection, err := root.Protection(reading); err == nil { // otherwise there is nothing to say
			report.Saving = bill.Saving(protection, report.Row, e.Now())
		}
	}
	if failure == nil {
		report.timeTravel(ctx, e, table)
	}
	if failure = cmp.Or(failure, report.shortfall(result)); failure == nil && c.inventory != "" {
		if err := inventory.Write(c.inventory, e.URL(table), report.Files); err != nil {
			return fmt.Errorf("write the inventory: %w", err)
		}
		report.Summary = fmt.Sprintf("Wrote %s (%s) to %s", format.Files(report.PlannedFiles), format.Size(report.PlannedBytes), c.inventory)
	}
	return cmp.Or(show(c.output, report, report.Files, func() string { return report.text(c.DryRun && c.inventory == "") }), failure)
}

// add keeps a deleted file only for an output that lists it.
func (r *vacuumReport) add(file vacuum.File, listDeleted bool) {
	if file.Outcome == schema.Planned || file.Outcome == schema.Deleted || file.Outcome == schema.Gone {
		r.taken, r.oldest = r.taken+1, max(r.oldest, file.RemovedIn)
	}
	if file.Outcome == "" {
		r.Held = append(r.Held, file)
	} else if listDeleted || file.Outcome != schema.Deleted {
		r.Files = append(r.Files, file)
	}
}

func (r *vacuumReport) conclude(result vacuum.Result, failure error) {
	r.Notes = slices.DeleteFunc(append([]string{includes(result.Clutter)}, result.Notes...), func(note string) bool { return note == "" })
	if result.Clutter.ExpiredLog.Files > 0 {
		r.oldest = max(r.oldest, result.LogStart)
	}
	r.PlannedFiles, r.PlannedBytes, r.Lost = result.Planned.Files, result.Planned.Bytes, result.Lost
	r.DeletedFiles, r.DeletedBytes, r.FailedFiles = result.Deleted.Files, result.Deleted.Bytes, result.Failed.Files
	switch {
	case r.Refused:
		r.Summary, r.Reason = failure.Error(), failure.Error()
	case r.PlannedFiles > 0 && r.DryRun:
		r.Summary = fmt.Sprintf("Would delete %s (%s), leaving %s",
			format.Files(r.PlannedFiles), format.Size(r.PlannedBytes), format.Size(r.PhysicalBytes-r.PlannedBytes+result.Clutter.ExpiredLog.Bytes))
	case r.PlannedFiles > 0:
		r.Summary = fmt.Sprintf("Deleted %s (%s), leaving %s", format.Files(r.DeletedFiles), format.Size(r.DeletedBytes), format.Size(r.PhysicalBytes))
	case !result.LimitedUntil.IsZero():
		r.Summary = "Nothing may be deleted now"
	case result.Stopped != "":
		r.Summary = "Nothing was deleted"
	case r.RemovedFiles+r.OrphanFiles == 0:
		r.Summary = "Nothing to delete: the table has no removed or orphan file; an overwrite, DELETE or OPTIMIZE leaves those"
	case result.Kept.Files > 0:
		r.Summary = fmt.Sprintf("Nothing to delete: all that is past the retention is kept (%s, %s)", format.Files(result.Kept.Files), format.Size(result.Kept.Bytes))
	case !result.NextDue.IsZero():
		r.Summary = fmt.Sprintf("Nothing to delete yet: of the removed and orphan files (%s, %s), the first falls due %s",
			format.Number(r.RemovedFiles+r.OrphanFiles), format.Size(r.RemovedBytes+r.OrphanBytes), moment(result.NextDue))
		if r.ReclaimableFiles > 0 {
			r.Summary += ". This run waits longer than the app, because of --retain or this shell's VACUUM_MIN_RETENTION or VACUUM_ORPHAN_GRACE, each 7 days if unset"
		}
	default:
		r.Summary = "Nothing to delete: something other than age keeps every removed and orphan file; `deltaledger files` says what"
	}
	if !result.LimitedUntil.IsZero() {
		r.Summary += "; the rest waits for the policy's daily limit"
	}
}

// timeTravel goes by the versions that removed the files, which the ledger knows, and so reads no stretch of the log.
func (r *vacuumReport) timeTravel(ctx context.Context, e *engine.Engine, table address.Table) {
	removedIn := r.oldest
	switch {
	case r.taken == 0 || len(r.Lost) > 0:
		return
	case removedIn == 0:
		r.TimeTravel = "Time travel reaches as far back as before"
		return
	}
	root := e.Lake.Root(table)
	oldest, at, err := past.AfterVacuum(ctx, e.Ledger, root, removedIn)
	if err != nil { // which does not make the vacuum a failure
		r.TimeTravel = fmt.Sprintf("After this, time travel reaches no further back than version %d", removedIn)
		return
	}
	r.OldestAfterVacuum, r.TimeTravel = &oldest, "After this, time travel reaches back to "+versionText(oldest, at, e.Now())
}

// shortfall is the error of a vacuum that ran but did not do all that it planned.
func (r *vacuumReport) shortfall(result vacuum.Result) error {
	switch {
	case len(r.Lost) > 0:
		return lostFiles(r.Table, r.Lost)
	case result.Stopped != "" && r.Status != schema.StatusOK:
		return &vacuum.Refusal{Reason: "the vacuum stopped early: " + r.Reason}
	case result.Stopped != "":
		return fmt.Errorf("the vacuum stopped early (%s); run it again", result.Stopped)
	case r.FailedFiles > 0:
		return fmt.Errorf("%s could not be deleted; the reasons are listed with the files", format.Files(r.FailedFiles))
	}
	return nil
}

func lostFiles(table string, lost []string) error {
	return fmt.Errorf("a commit added %s as they were being deleted; `deltaledger undelete %s` brings them back if soft delete or versioning is on; "+
		"otherwise restore an earlier version", format.Files(int64(len(lost))), schema.ShellQuote(table))
}

func (r *vacuumReport) text(listPlan bool) string {
	if r.Refused {
		return ""
	}
	table, listed := format.NewTable("OUTCOME", "SIZE>", "PATH", "WHY"), false
	for _, file := range slices.Concat(r.Files, r.Held) {
		if file.Outcome != schema.Deleted && (listPlan || file.Outcome != schema.Planned) {
			table.Add(string(cmp.Or(file.Outcome, schema.Kept)), format.Size(file.Bytes), file.Path, file.Reason)
			listed = true
		}
	}
	var out strings.Builder
	if listed {
		out.WriteString(table.String() + "\n")
	}
	return out.String() + sentences(slices.Concat([]string{r.Summary}, r.Notes, []string{r.TimeTravel, r.Saving})...)
}
