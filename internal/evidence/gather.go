// Package evidence reads what a verdict rests on: a table's own log, its pins, its folder, and
// the logs of the tables that need its files. Reading never writes: it returns [Repairs].
package evidence

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Sources are what may be read, and the moment that it is read for.
type Sources struct {
	// Deps has no Ledger, and Orders is nil, for a command that answers without one.
	job.Deps
	Orders *ledger.Orders
	Root   blobstore.Root
	Totals schema.Totals
	// Clones are tables that need the files, apart from those that the ledger knows.
	Clones []blobstore.Root
	// Streams come on top of those that the ledger knows. Each keeps files for StreamGrace after its last batch.
	Streams     []schema.FoundStream
	StreamGrace time.Duration

	At      time.Time
	Periods classify.Periods
	// Floor is the least retention that other tables are given.
	Floor time.Duration
	// Retain, if given, stands in for their retention. It serves a what-if, and never a delete.
	Retain *time.Duration
	// DropGrace is how long a clone that has lost its log keeps what it needed.
	DropGrace time.Duration
	// Asked, if given, spares a vacuum of many shares from asking about the same folders for each.
	Asked *AskedFolders
	// More, if given, reports whether there is time for another step.
	More func() bool
}

// SourcesOf returns the sources of a table in the ledger, as its row goes by them now.
func SourcesOf(deps job.Deps, partition *ledger.Partition, orders *ledger.Orders) Sources {
	t := partition.Totals()
	return Sources{
		Deps: deps, Orders: orders, Root: deps.Lake.Root(partition.Table()), Totals: t,
		At: deps.Now().UTC(), Periods: t.Periods(), Floor: t.VacuumSettings.Floor, StreamGrace: deps.GuardsIn(orders, t.Account).StreamGrace,
	}
}

// Gathered is the evidence for a verdict, and the logs that it was read from.
type Gathered struct {
	verdict.Evidence
	*Logs

	rows              []ledger.Entry
	oldest            *delta.Snapshot
	folders           nestedLogs
	detached, unnamed map[string]bool
}

type step func(context.Context) error

func takeSteps(ctx context.Context, steps []step) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// prove makes one check, and reports whether it was proved.
func prove(ctx context.Context, check *verdict.Check, failure *error, steps ...step) bool {
	err := takeSteps(ctx, steps)
	if obstacle, ok := errors.AsType[*Obstacle](err); ok && !obstacle.Transient {
		*check = obstacle.Check
	} else if *failure = err; err == nil {
		check.Proof = verdict.Proved
	}
	return err == nil
}

// Gather reads the evidence on files of the ledger, which supplies only their names and the
// commits that named them. It stops at the first check that is not proved.
func Gather(ctx context.Context, sources Sources, rows []ledger.Entry) (_ *Gathered, err error) {
	g := &Gathered{Logs: &Logs{Sources: sources}, rows: rows}
	proved := prove(ctx, &g.Table, &err, g.checkTable) &&
		prove(ctx, &g.Folder, &err, g.findWriters, g.checkWriterAbove, g.findOthers, g.awaitTablesAbove, g.findLogsBelow) &&
		prove(ctx, &g.Latest, &err, g.readLatest) &&
		prove(ctx, &g.Commits, &err, g.confirmRows, g.readNewCommits) &&
		g.proveNeeds(ctx, &err)
	g.Layout, g.Files = g.Totals.Layout, make([]verdict.File, len(rows))
	for i := range rows {
		if g.Files[i].File = rows[i].File.File; proved {
			g.Files[i] = g.describe(rows[i].File.File)
		}
	}
	return g, err
}

// GatherListed is [Gather] for one who has just listed the table and read its log, which
// proves what Gather has to ask. [Gathered.Decide] then judges any file of interest.
func GatherListed(ctx context.Context, logs *Logs) (_ *Gathered, err error) {
	g := &Gathered{Logs: logs}
	g.Layout, g.Latest.Proof, g.Commits.Proof = g.Totals.Layout, verdict.Proved, verdict.Proved
	prove(ctx, &g.Table, &err, g.checkTable)
	if len(g.interest.Paths) > 0 && prove(ctx, &g.Folder, &err, g.checkWriterAbove, g.findOthers) {
		for _, prefix := range g.Layout.Nested { // each may be a clone
			g.addOther(g.Root.At(g.Root.Table.Prefix()+strings.TrimSuffix(prefix, "/")), Possible, false)
		}
		g.proveNeeds(ctx, &err)
	}
	return g, err
}

// proveNeeds reads who needs files that the current version does not.
func (g *Gathered) proveNeeds(ctx context.Context, failure *error) bool {
	prove(ctx, &g.Oldest, failure, g.readOldest)
	return *failure == nil && prove(ctx, &g.Others, failure, g.readPins, g.checkMoved, g.readUnread, g.readOthers)
}

// FromRows takes the rows' word for it, as of the table's last job. It serves a forecast, and never a delete.
func FromRows(t *schema.Totals, now time.Time, files ...verdict.File) verdict.Evidence {
	proved := verdict.Check{Proof: verdict.Proved}
	checks := verdict.Checks{Table: tableCheck(t, t.Faults(now), now), Folder: proved, Latest: proved, Oldest: proved, Commits: proved, Others: proved}
	return verdict.Evidence{Layout: t.Layout, Checks: checks, Files: files}
}

// Decide judges one file that [GatherListed] was for, given what storage and the commits say of it.
func (g *Gathered) Decide(known classify.File, rules verdict.Rules) verdict.Verdict {
	evidence := g.Evidence
	evidence.Files = []verdict.File{g.describe(known)}
	return verdict.Decide(evidence, rules, g.At)[0]
}

// describe sets all that was read beside what was known of a file.
func (g *Gathered) describe(known classify.File) (f verdict.File) {
	f.File, _ = g.Describe(known)
	f.NamedSince = g.Since.Names(f.Path)
	if g.oldest != nil {
		old, _ := g.oldest.File(f.Path)
		neverRemoved := len(old.Uses) > 0 && !f.Needed() && f.RemovedIn <= f.AddedIn && !f.NamedSince
		if f.InOldest = old.Live(); neverRemoved && g.rows != nil { // so a checkpoint lost it
			f.Uses, f.AddedIn, f.Need = old.Uses, g.OldestVersion, classify.Keep{}
		}
	}
	if g.rows == nil { // the listing has shown the rest
		return f
	}
	if folder := g.folders.around(f.Path); folder != "" {
		f.Need = classify.Keep{By: classify.KeptAsForeign, Who: "the table in " + folder}
	}
	f.Abandoned, f.Detached = g.registry.Abandoned(g.Root.Table, f.Path), g.detached[f.Path]
	if g.unnamed[f.Path] {
		f.Logged = classify.Logged{Uses: f.Uses, VectorUses: f.VectorUses}
	}
	return f
}

// ReadRules returns what the settings, the policy and the holds ask of a table. The day's deletes
// are counted from the audit, which outlives the rest of the ledger.
func ReadRules(ctx context.Context, sources Sources, partition *ledger.Partition, s schema.VacuumSettings) (rules verdict.Rules, err error) {
	rules = verdict.Rules{
		Periods: sources.Periods, Hold: sources.Totals.Hold, Forbidden: sources.Orders.Forbids(partition.Table(), false),
		Limit: classify.Count{Files: s.MaxFiles, Bytes: s.MaxBytes},
	}
	if s.Limited() {
		rules.Deleted, err = partition.DeletesSince(ctx, sources.At.Add(-verdict.LimitPeriod))
	}
	return rules, err
}
