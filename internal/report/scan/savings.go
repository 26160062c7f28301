package scan

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// DefaultIdle is how long a table has had no commit when it is called idle.
const DefaultIdle = 180 * 24 * time.Hour

// Kind is why some bytes need not be stored.
type Kind string

// The kinds. The last three are for what the others leave of a table.
const (
	Vacuum    Kind = "vacuum"
	Retention Kind = "retention"
	Log       Kind = "log"
	Idle      Kind = "idle"
	Copy      Kind = "copy"
	Moved     Kind = "moved"
)

// NeedsDecision is false for what the table's own settings have already given up.
func (k Kind) NeedsDecision() bool { return k != Vacuum && k != Log }

// Saving is some bytes of a table that need not be stored. No byte is in two savings.
type Saving struct {
	Kind  Kind
	Table string
	Bytes int64
	// MonthlySaving is an estimate in dollars.
	MonthlySaving float64
	// Action is Command, after Check if there is one.
	Action string

	// Label is the table as people see it, and Why says what the bytes are.
	Label, Why string `json:"-"`
	// Check is what a person must make sure of first, where Command is not deltaledger's own.
	Check, Command string `json:"-"`
}

// addSavings works from what the inspections left, and reads no table again.
func (s *scanner) addSavings(ctx context.Context, result *Result) {
	lake := s.relate(result.Streams)
	result.Savings = []Saving{}
	var affected ledger.Row // for its tiers
	for _, table := range lake.tables {
		savings := s.savingsOf(table, lake)
		if result.Savings = append(result.Savings, savings...); len(savings) > 0 {
			affected.CoolBytes, affected.ColdBytes = affected.CoolBytes+table.CoolBytes, affected.ColdBytes+table.ColdBytes
			affected.ArchiveBytes += table.ArchiveBytes
		}
	}
	slices.SortStableFunc(result.Savings, func(a, b Saving) int { return cmp.Compare(b.Bytes, a.Bytes) })
	if len(result.Savings) == 0 {
		return
	}
	protection, err := s.root.Protection(ctx)
	protection.SoftDeleteUnknown = protection.SoftDeleteUnknown || err != nil
	affected.VersionedBytes = result.VersionedBytes
	result.Saving = bill.Saving(protection, affected, s.Now)
	result.Hint = s.hint(result.Savings)
}

func (s *scanner) savingsOf(table *inspected, lake relations) (savings []Saving) {
	rest := table.PhysicalBytes + table.LogBytes
	add := func(saving Saving, bytes int64) {
		if bytes <= 0 || saving.Kind == "" {
			return
		}
		saving.Table, saving.Label = table.Table, format.Label(table.Name, table.Table)
		saving.Bytes, saving.MonthlySaving, saving.Action = bytes, bill.Cost(table.Row, bytes, s.Settings.Prices), saving.Command
		if saving.Check != "" {
			saving.Action = saving.Check + ". Then run: " + saving.Command
		}
		savings, rest = append(savings, saving), rest-bytes
	}
	if table.Status == schema.StatusOK { // or the commands would be refused
		add(s.vacuumSaving(table, lake), table.ReclaimableBytes)
		add(Saving{
			Kind: Retention, Why: "it keeps " + format.Period(table.ownRetention) + " of time travel. If 7 will do, run this in Spark, and then vacuum",
			Command: s.at(table.prefix).SetProperty("delta.deletedFileRetentionDuration", "interval 7 days"),
		}, table.breakdown.LongRetained.Bytes)
		add(s.logSaving(table), table.ExpiredLogBytes)
	}
	add(s.abandoned(table, lake), rest)
	return savings
}

func (s *scanner) vacuumSaving(table *inspected, lake relations) Saving {
	saving := Saving{Kind: Vacuum, Why: format.Files(table.ReclaimableFiles) + " past the retention"}
	if s.Retain != nil {
		saving.Why += " that you gave, which limits time travel to " + format.Period(*s.Retain)
	}
	if !s.local() {
		saving.Why, saving.Command = saving.Why+s.exclusion(table), s.vacuumCommand(table)
		return saving
	}
	var checks []string
	if table.ForeignFiles > 0 {
		checks = append(checks, "Check what else Spark would delete, with `deltaledger inspect "+s.argument(s.at(table.prefix))+" --risks`")
	}
	if users := lake.usersOf(table); len(users) > 0 {
		checks = append(checks, "Spark's VACUUM may break "+strings.Join(users, ", "))
	}
	saving.Check, saving.Command = strings.Join(checks, ". "), s.sparkVacuum(table)
	return saving
}

func (s *scanner) logSaving(table *inspected) Saving {
	saving := Saving{Kind: Log, Why: format.Count(table.ExpiredLogFiles, "expired log file")}
	if s.local() {
		saving.Check = "Check that its checkpoints are sound and that no stream needs old commits, as `deltaledger vacuum --logs` would on Azure"
		saving.Command = "python -c 'import deltalake, sys; deltalake.DeltaTable(sys.argv[1]).cleanup_metadata()' " + s.argument(s.at(table.prefix))
	} else {
		saving.Why, saving.Command = saving.Why+s.exclusion(table), s.vacuumCommand(table, "--logs")
	}
	return saving
}

func (s *scanner) exclusion(table *inspected) string {
	if s.Settings.Exclude.Match(s.at(table.prefix)) {
		return ". First take it out of VACUUM_EXCLUDE"
	}
	return ""
}

// abandoned says why a whole table may no longer be wanted. Its Kind is empty if nothing suggests that.
func (s *scanner) abandoned(table *inspected, lake relations) (saving Saving) {
	const unseenReaders = "nobody reads it, which deltaledger cannot see"
	switch original := lake.newest[table.id]; {
	case table.moved:
		saving = Saving{Kind: Moved, Why: "its log redirects to another place", Check: "Check that the move is complete, and that the new table uses no file here"}
	case !logShowsUse(table):
		return Saving{}
	case original != nil && original != table:
		saving = Saving{Kind: Copy, Why: "it has the same table id as " + original.Table, Check: "Check that it is a copy of " + original.Table + " and that " + unseenReaders}
		if table.Version >= original.Version {
			saving.Check += ". Its version is not behind, so it may be the original"
		}
	case !table.LastCommitAt.After(s.Now.Add(-cmp.Or(s.Idle, DefaultIdle))):
		saving = Saving{Kind: Idle, Why: "no commit since " + format.Day(table.LastCommitAt, s.Now), Check: "Check that " + unseenReaders}
	default:
		return Saving{}
	}
	if users := lake.usersOf(table); len(users) > 0 {
		saving.Check += ". Deleting it would break " + strings.Join(users, ", ")
	}
	if !s.local() {
		saving.Check += ". Make sure that no hold or pin covers it"
	}
	saving.Command = s.deleteCommand(table)
	return saving
}

// logShowsUse is false where the last commit says nothing: another format writes there, or a catalog has the newest commits.
func logShowsUse(table *inspected) bool {
	commitsElsewhere := schema.HasCode(table.Blockers, schema.CatalogManaged) && !table.DriftKnown
	return !table.LastCommitAt.IsZero() && !commitsElsewhere && !schema.HasCode(table.Blockers, schema.OtherWriter)
}
