package scan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/evidence"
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
	// Check is what a person must make sure of before Command deletes a whole table.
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
		why := format.Files(table.ReclaimableFiles) + " past the retention"
		if s.Retain != nil {
			why += " that you gave, which limits time travel to " + format.Period(*s.Retain)
		}
		if s.Settings.Exclude.Match(s.at(table.prefix)) {
			why += ". First take it out of VACUUM_EXCLUDE"
		}
		add(Saving{Kind: Vacuum, Why: why, Command: s.vacuumCommand(table)}, table.ReclaimableBytes)
		add(Saving{
			Kind: Retention, Why: "it keeps " + format.Period(table.ownRetention) + " of time travel. If 7 will do, run in Spark",
			Command: s.at(table.prefix).SetProperty("delta.deletedFileRetentionDuration", "interval 7 days"),
		}, table.breakdown.LongRetained.Bytes)
		add(Saving{
			Kind: Log, Why: format.Count(table.ExpiredLogFiles, "expired log file"), Command: s.vacuumCommand(table, "--logs"),
		}, table.ExpiredLogBytes)
	}
	add(s.abandoned(table, lake), rest)
	return savings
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
		if table.Version >= original.Version { // copying a folder gives its files new times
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

// relations are what the tables of a scan have to do with each other.
type relations struct {
	tables []*inspected // by prefix
	// newest is the most recently written table of each id. One that has moved does not count.
	newest map[string]*inspected
	// referrers name files outside their own folder.
	referrers []*inspected
	streams   map[string][]string // by table
}

func (s *scanner) relate(streams []Stream) relations {
	lake := relations{newest: map[string]*inspected{}, streams: map[string][]string{}}
	for _, prefix := range slices.Sorted(maps.Keys(s.tables)) {
		table := s.tables[prefix]
		lake.tables = append(lake.tables, table)
		if len(table.references.References) > 0 {
			lake.referrers = append(lake.referrers, table)
		}
		known := lake.newest[table.id]
		newer := known == nil || cmp.Or(table.LastCommitAt.Compare(known.LastCommitAt), cmp.Compare(table.Version, known.Version)) > 0
		if newer && table.id != "" && !table.moved {
			lake.newest[table.id] = table
		}
	}
	for _, stream := range streams {
		if !stream.Retired {
			lake.streams[stream.Table] = append(lake.streams[stream.Table], stream.Path)
		}
	}
	return lake
}

// usersOf names the first few things in the scan that need a table's folder.
func (r relations) usersOf(table *inspected) (users []string) {
	const most = 5
	at, _ := slices.BinarySearchFunc(r.tables, table.prefix, func(t *inspected, prefix string) int { return strings.Compare(t.prefix, prefix) })
	for _, inner := range r.tables[at+1:] {
		if !strings.HasPrefix(inner.prefix, table.prefix) {
			break
		}
		users = append(users, "the table "+inner.Table+" inside it")
	}
	for _, clone := range r.referrers {
		if evidence.ReachOf(clone.references, table.references.Table) == evidence.Likely {
			users = append(users, "its clone "+clone.Table)
		}
	}
	for _, path := range r.streams[table.Table] {
		users = append(users, "the stream at "+path)
	}
	if len(users) > most {
		return append(users[:most], fmt.Sprintf("and %d more", len(users)-most))
	}
	return users
}
