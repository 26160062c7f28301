package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// other is a table that may need files of this one, and what is known of it.
type other struct {
	Root  blobstore.Root
	reach Reach
	// byMount means that it refers here only through mounts.
	byMount bool
	// Partition is its part of the ledger, or nil.
	Partition *ledger.Partition

	floor time.Duration
	pins  Pins
	held  bool
}

// readOthers learns which files of interest the other tables need.
func (e *Logs) readOthers(ctx context.Context) error {
	others := slices.SortedFunc(maps.Values(e.others), func(a, b *other) int { return address.Compare(a.Root.Table, b.Root.Table) })
	others = slices.DeleteFunc(others, func(o *other) bool { return e.interest.Paths == nil && o.reach < Likely })
	unrelated, names := make([]bool, len(others)), sync.OnceValue(e.hashedNames)
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(blobstore.Parallelism)
	for i, o := range others {
		if e.Ledger == nil {
			break
		}
		group.Go(func() (err error) {
			if o.Partition, err = e.Ledger.Open(reading, o.Root.Table); errors.Is(err, ledger.ErrUnusable) {
				o.Partition, err = nil, nil // its log is read in place of its rows
			} else if err == nil && o.byMount && e.interest.Paths != nil && len(e.Orders.On(o.Root.Table, e.Now())) == 0 {
				unrelated[i] = e.namesNone(reading, o, names())
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, o := range others {
		if unrelated[i] {
			continue
		}
		if err := e.obstacleOf(o, e.readOther(ctx, o)); err != nil {
			return err
		}
	}
	return nil
}

// obstacleOf says what it means for this table that another could not be read.
func (e *Logs) obstacleOf(o *other, err error) error {
	const reason = "the table %s may need files of this one, and cannot be read: %v"
	var named Outside
	refusal, refused := errors.AsType[*delta.Refusal](err)
	switch {
	case err == nil:
		return nil
	case refused:
		for _, path := range refusal.Outside {
			named.Note(path)
		}
	case !errors.Is(err, blobstore.ErrNotConfigured) && !auth.Denied(err):
		return transient(reason, o.Root.Table, err)
	}
	if o.reach < Likely && ReachOf(named.Registration(o.Root.Table), e.Root.Table) < Likely {
		return nil // one broken table that uses mounts must not block the whole lake
	}
	return blockedByOthers(schema.OtherTable, fmt.Sprintf(reason, o.Root.Table, err))
}

// Tables returns this table, and those that may need its files.
func (e *Logs) Tables() []address.Table {
	return append(slices.Collect(maps.Keys(e.others)), e.Root.Table)
}

// obey notes the floor, the holds and the pins that are in force on another table.
func (e *Logs) obey(ctx context.Context, o *other, t *schema.Totals) (err error) {
	if o.floor = e.Floor; e.Orders == nil {
		return nil
	}
	inForce := e.Orders.InForce(o.Root.Table, schema.VacuumSettings{Floor: e.Floor}, e.Now())
	o.floor, o.held = inForce.Settings.Floor, inForce.Hold.Reason != "" || e.Orders.Orphaned(*t, e.Now()) != nil
	o.pins, err = LoadPins(ctx, e.Deps, e.Orders, o.Root.Table, t.Delta)
	for i := range o.pins { // a pin that has lost track of its files must not stop every table that a mount might lead to
		o.pins[i].keepsAll = o.pins[i].keepsAll && o.reach == Likely
	}
	e.otherPins, e.Repairs.pins = append(e.otherPins, o.pins...), append(e.Repairs.pins, o.pins...)
	return err
}

func (e *Logs) hashedNames() map[uint32]bool {
	names := make(map[uint32]bool, len(e.interest.Paths))
	for _, path := range e.interest.Paths {
		names[schema.HashName(path)] = true
	}
	return names
}

// namesNone reports whether a table has never named any of those files through a mount.
// The ledger can say so only if it has followed that table, or the search has read it, to its last commit.
func (e *Logs) namesNone(ctx context.Context, o *other, names map[uint32]bool) bool {
	facts := o.Partition.Totals().Delta
	mounted, through, known := facts.Mounted, facts.Cursor, facts.Complete()
	if e.registry.Entry(o.Root.Table).Presence == schema.Found {
		found, err := e.Ledger.FoundTable(ctx, o.Root.Table)
		mounted, through, known = found.Mounted, found.Through, err == nil
	}
	if doubted := o.Partition.Totals().Findings.Has(schema.Contradiction); !known || mounted.Full || doubted {
		return false
	}
	for hash := range mounted.All {
		if names[hash] {
			return false
		}
	}
	unchanged, _ := EndsAt(ctx, o.Root, through) // after a failure its log is read, and fails again
	return unchanged
}

// readOther learns which files of interest one other table needs, now or for its own
// time travel.
func (e *Logs) readOther(ctx context.Context, other *other) error {
	var t schema.Totals
	root := other.Root
	if other.Partition != nil {
		t = other.Partition.Totals()
	}
	if err := e.obey(ctx, other, &t); err != nil {
		return err
	}
	keep := e.interest.Keep(e.Root.Table, root.Table)
	snapshot, err := root.Log().Read(ctx, delta.Query{Version: -1, Near: max(t.Delta.Version(), 0), Keep: keep})
	refusal, refused := errors.AsType[*delta.Refusal](err)
	switch {
	case refused && refusal.Cause == delta.NoLog:
		return e.readDropped(ctx, other)
	case refused: // it still protects all that is known of it
		for _, file := range refusal.Outside {
			e.needs.add(need{owner: root.Table, file: file})
		}
		_, failure := e.readRows(ctx, other, time.Time{})
		return cmp.Or(failure, err)
	case err != nil:
		return err
	}
	streams, err := e.readStreams(ctx, root, snapshot, t.Delta.IDs, other.pins)
	if err != nil {
		return err
	}
	other.pins, e.otherPins = append(other.pins, streams...), append(e.otherPins, streams...)
	retention, refusal := snapshot.Metadata.Retention()
	periods := classify.Periods{Retention: max(retention, other.floor)}
	if e.Retain != nil {
		periods.Retention = *e.Retain
	}
	cutoff := periods.Cutoff(classify.ByRetention, e.At)
	facts := t.Delta
	facts.IDs = facts.IDs.With(snapshot.Metadata.ID)
	from, err := e.movedFrom(ctx, root.Table, facts)
	if err != nil {
		return err
	}
	if other.held || from.order != nil { // a hold keeps all that the table still has, wherever that has moved
		cutoff = time.Unix(0, 0)
	}
	e.needs.addSnapshot(root.Table, snapshot, cutoff, true)
	if oldest, err := snapshot.AsOf(ctx, cutoff, keep); err == nil && oldest != snapshot {
		e.needs.addSnapshot(root.Table, oldest, cutoff, false)
	} else if err != nil && !isRefusal(err) { // its commits stand in for a version that is refused
		return err
	}
	if err := e.readCommitsOf(ctx, other, snapshot, cutoff); err != nil {
		return err
	}
	e.watches = append(e.watches, &watch{root, snapshot.Position, snapshot.Metadata})
	// A clone's rows remember the data files that its checkpoint lost, but not their vectors.
	if t.Findings.Has(schema.Contradiction) && !root.Table.Contains(e.Root.Table) {
		for _, path := range e.interest.Paths {
			if classify.IsVector(path) {
				e.needs.add(need{owner: root.Table, file: nameIn(root.Table, e.Root.Table.At(e.Root.Table.Prefix()+path))})
			}
		}
	}
	if refusal != nil {
		return refusal
	}
	return nil
}

// readDropped learns what a table needed when it lost its log, which may be restored, or turn
// up elsewhere. That is kept for good if the table is on hold or lies around this one.
func (e *Logs) readDropped(ctx context.Context, other *other) (err error) {
	switch {
	case other.held || other.Root.Table.Contains(e.Root.Table):
		_, err = e.readRows(ctx, other, time.Time{})
	case e.DropGrace > 0:
		_, err = e.readRows(ctx, other, e.At.Add(-e.DropGrace))
	}
	return err
}

// readCommitsOf learns what another table's commits say: from its rows as far as the
// ledger has followed it, and from its log after that.
func (e *Logs) readCommitsOf(ctx context.Context, other *other, snapshot *delta.Snapshot, cutoff time.Time) error {
	until, root, partition := int64(-1), other.Root, other.Partition
	if partition != nil {
		rowsLost, err := e.readRows(ctx, other, cutoff)
		if err != nil || e.interest.Paths == nil {
			return err
		}
		facts := partition.Totals().Delta
		followed := !rowsLost && facts.Complete() && facts.Version() <= snapshot.Position.Version
		if followed && facts.Cursor != snapshot.Position {
			if followed, err = root.Log().Holds(ctx, facts.Cursor); err != nil {
				return err
			}
		}
		if followed {
			until = facts.Version()
		}
	}
	latest, keep := snapshot.Position.Version, e.interest.Keep(e.Root.Table, root.Table)
	if until == latest {
		return nil
	}
	past, err := ReadPast(ctx, root, latest, until, classify.Layout{}, keep, func(*Past) bool { return true })
	for path, logged := range past.Files {
		if !logged.Unremoved() {
			logged.Uses = nil
		}
		e.addLogged(other, path, &logged, &past.Layout, cutoff)
	}
	return err
}

// maxRowsForFigures is the largest other table whose rows are read when nothing is being deleted.
const maxRowsForFigures = 100_000

// readRows reports whether rows may have been lost, which shows only where it reads them all.
func (e *Logs) readRows(ctx context.Context, other *other, cutoff time.Time) (rowsLost bool, _ error) {
	partition := other.Partition
	if partition == nil || e.interest.Paths == nil && partition.Totals().Rows > maxRowsForFigures {
		return false, nil
	}
	t, owner := partition.Totals(), partition.Table()
	rows, all, read := partition.Files(ctx, ""), true, int64(0)
	usesMounts := len(t.Delta.Mounted.Hashes) > 0 || t.Delta.Mounted.Full
	if e.interest.Paths != nil && t.Rows > tablestore.MaxPageSize && !usesMounts {
		paths := make([]string, len(e.interest.Paths))
		for i, path := range e.interest.Paths {
			paths[i] = nameIn(owner, e.Root.Table.At(e.Root.Table.Prefix()+path))
		}
		rows, all = partition.Rows(ctx, paths), false
	}
	for row, err := range rows {
		if err != nil {
			return false, err
		}
		read++
		e.addLogged(other, row.Path, new(row.LoggedIn(t.Delta.Epoch)), &t.Layout, cutoff)
	}
	return all && read != t.Rows, nil
}

// nameIn is the path by which package delta reports a file when the log of owner names it.
func nameIn(owner, file address.Table) string {
	if owner.Contains(file) {
		return strings.TrimPrefix(file.Path, owner.Prefix())
	}
	return "../" + file.Account + "|" + file.Container + "|" + file.Path
}

func (e *Logs) addLogged(other *other, path string, logged *classify.Logged, layout *classify.Layout, cutoff time.Time) {
	named := logged.Named()
	if logged.Needed() || named && !layout.LastNeeded(logged).Before(cutoff) {
		e.needs.add(need{owner: other.Root.Table, file: path})
	}
	for i := range other.pins {
		if pin := &other.pins[i]; named && pin.readerNeeds(logged, layout) {
			e.needs.add(need{owner: other.Root.Table, file: path, by: pin.keepElsewhere()})
		}
	}
}
