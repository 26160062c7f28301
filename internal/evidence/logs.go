package evidence

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Interest is the files that evidence is gathered about, which bounds its memory.
type Interest struct {
	Has func(path string) bool
	// Paths lists them, if they are about to be deleted. Without a list the evidence
	// serves only figures, and skips what is costly to read.
	Paths []string
}

// InterestIn returns an interest in exactly those files.
func InterestIn(paths []string) Interest {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return Interest{Paths: paths, Has: func(path string) bool { return set[path] }}
}

// Keep accepts the paths in the log of owner that may mean a file of interest in table.
func (i Interest) Keep(table, owner address.Table) func(string) bool {
	return func(path string) bool {
		if owner == table && isPlain(path) { // as nearly all of a large snapshot are
			return i.Has(path)
		}
		return i.mayReferTo(table, owner, path)
	}
}

// mayReferTo is apart from Keep because its loop allocates, even on a path that returns before it.
func (i Interest) mayReferTo(table, owner address.Table, path string) bool {
	for file := range i.referents(table, owner, path) {
		if i.Has(file) {
			return true
		}
	}
	return owner == table && i.Has(path)
}

// Logs is what a table's own log, its pins and the logs of other tables say of some of its files.
type Logs struct {
	Sources
	Snapshot *delta.Snapshot
	// Since is what [Logs.CatchUp] has found.
	Since NewCommits
	// Repairs are what the reading has found to do.
	Repairs Repairs

	interest Interest
	needs    needs
	// pins are the table's own, and otherPins those of the tables that may need its files.
	pins, otherPins Pins
	pinsRead        bool
	watches         []*watch
	// protectedLogs is what the ledger knows of the paths that have holds or pins.
	protectedLogs map[address.Table]*schema.Delta
	registry      *ledger.Registry
	others        map[address.Table]*other
}

// NewLogs starts from a snapshot of the table that holds all the files of interest.
func NewLogs(sources Sources, snapshot *delta.Snapshot, interest Interest) *Logs {
	e := &Logs{Sources: sources}
	e.start(snapshot, interest)
	return e
}

func (e *Logs) start(snapshot *delta.Snapshot, interest Interest) {
	table := e.Root.Table
	e.Snapshot, e.interest, e.needs = snapshot, interest, newNeeds(table, interest)
	e.Since = NewCommits{table: table, named: map[string]bool{}, adds: newNeeds(table, interest), removes: newNeeds(table, interest)}
	e.watches = []*watch{{e.Root, snapshot.Position, snapshot.Metadata}}
	if interest.Paths == nil || len(interest.Paths) > 0 {
		e.needs.addSnapshot(table, snapshot, e.cutoff(), true)
	}
}

func (e *Logs) cutoff() time.Time { return e.Periods.Cutoff(classify.ByRetention, e.At) }

// Describe sets what known says of the commits beside the snapshot, and adds who
// else needs the file. If the snapshot lacks a file that no commit removed, its
// checkpoint is wrong: the file stays needed, and contradiction says so.
func (e *Logs) Describe(known classify.File) (f classify.File, contradiction string) {
	said, _ := e.Snapshot.File(known.Path)
	f = known
	f.Need, f.Aliased = e.needs.on(f.Path)
	lacks := len(said.Uses) == 0 || f.Vector != "" && !slices.Contains(said.Vectors, f.Vector)
	lostByCheckpoint := lacks && f.Unremoved() && e.Snapshot.Checkpoint != ""
	if lostByCheckpoint && e.mayExist(&f) {
		return f, fmt.Sprintf("the checkpoint %s lacks %.200q as the commits added it, and no commit has removed it, so readers may "+
			"be missing rows; keep a copy of the log, have the table's engine write that checkpoint anew or add the file again, and run `deltaledger sync %[3]s`; "+
			"if a commit that is gone did remove the file, `deltaledger rebuild %[3]s` accepts that, and the file goes after the retention",
			e.Snapshot.Checkpoint, f.Path, schema.ShellQuote(e.Root.Table.String()))
	}
	tombstone := classify.Tombstone(said)
	if f.RemovalSeenAt.IsZero() && classify.Ahead(classify.Latest(f.RemovedAt, tombstone.RemovedAt), e.At) {
		f.RemovalSeenAt = e.At.Truncate(time.Millisecond)
	}
	tombstone.RemovalSeenAt = f.RemovalSeenAt
	f.Merge(tombstone)
	leftUnseen := known.Needed() && f.RemovedIn <= f.AddedIn || known.Aliased
	if leftUnseen && f.Present && !said.Live() && !f.Aliased {
		f.PossiblyNeededUntil = e.At.Truncate(time.Millisecond)
	}
	if said.Live() { // its next removal will date it
		f.PossiblyNeededUntil, f.DeadIn = time.Time{}, 0
	}
	if f.Uses, f.VectorUses = said.Uses, said.VectorUses; !slices.Contains(said.Vectors, f.Vector) {
		if f.Vector = ""; len(said.Vectors) > 0 {
			f.Vector = said.Vectors[0]
		}
	}
	f.Need = f.Need.Longer(e.pins.On(e.Root.Table, &f, &e.Totals.Layout))
	for i := range e.otherPins {
		if pin := &e.otherPins[i]; !f.Needed() && pin.lists(e.Root.Table, f.Path) {
			f.Need = f.Need.Longer(pin.keepElsewhere())
		}
	}
	return f, ""
}

// mayExist reports whether a file is stored, or lies where this table's listing would not show it.
func (e *Logs) mayExist(f *classify.File) bool {
	return f.Present || !e.Totals.Layout.Owns(f.Path) || classify.AsStored(f.Path) != f.Path
}

func (e *Logs) readPins(ctx context.Context) (err error) {
	if e.Orders != nil {
		e.pins, err = LoadPins(ctx, e.Deps, e.Orders, e.Root.Table, e.Totals.Delta)
		e.Repairs.pins = append(e.Repairs.pins, e.pins...)
	}
	if err != nil {
		return err
	}
	streams, err := e.readStreams(ctx, e.Root, e.Snapshot, e.Totals.Delta.IDs, e.pins)
	e.pins, e.pinsRead = append(e.pins, streams...), err == nil
	return err
}

// Pins returns the table's own pins, once they are read.
func (e *Logs) Pins() Pins { return e.pins }

func isRefusal(err error) bool {
	_, refused := errors.AsType[*delta.Refusal](err)
	return refused
}

// Detached returns those of the paths that are a checksum or an index of a file which
// the snapshot does not need and storage does not have.
func (e *Logs) Detached(ctx context.Context, paths []string) (map[string]bool, error) {
	described := map[string]string{}
	for _, path := range paths {
		if file := e.Totals.Layout.Described(path); file != "" {
			if said, _ := e.Snapshot.File(file); !said.Live() {
				described[path] = file
			}
		}
	}
	stored, err := e.Root.Look(ctx, slices.Sorted(maps.Values(described)))
	detached := map[string]bool{}
	for path, file := range described {
		_, exists := stored[file]
		detached[path] = !exists
	}
	return detached, err
}
