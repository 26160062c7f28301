package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// findOthers notes the tables that may need the files: those above, and those whose references reach this one.
func (e *Logs) findOthers(ctx context.Context) (err error) {
	e.others = map[address.Table]*other{}
	above, err := e.Root.Above(ctx)
	outOfSight := e.Ledger == nil && (auth.Denied(err) || errors.Is(err, fs.ErrPermission))
	if err != nil && !outOfSight {
		return err
	}
	for _, root := range slices.Concat(e.Clones, above) {
		e.addOther(root, Likely, false)
	}
	if e.Ledger == nil {
		return nil
	}
	if e.registry, err = e.Ledger.Registry(ctx, e.Root.Table); err != nil {
		return err
	}
	for _, outer := range above {
		if e.registry.Presence(outer.Table.Path) != schema.Active { // it was never announced
			e.Repairs.wake(outer.Table, schema.PendingWork{Reconcile: true})
		}
	}
	for _, path := range e.registry.Around(e.Root.Table.Path) { // with those that have lost their logs
		e.addOther(e.Root.At(path), Likely, false)
	}
	for _, entry := range e.registry.Select(func(entry schema.Registration) bool { return len(entry.References) > 0 }) {
		e.addReferrer(entry)
	}
	return nil
}

func (e *Logs) addOther(root blobstore.Root, reach Reach, byMount bool) {
	if known := e.others[root.Table]; known != nil {
		known.reach, known.byMount = max(known.reach, reach), known.byMount && byMount
	} else if reach != Unrelated {
		e.others[root.Table] = &other{Root: root, reach: reach, byMount: byMount}
	}
}

func (e *Logs) addReferrer(entry schema.Registration) {
	e.addOther(e.Lake.Root(entry.Table), ReachOf(entry, e.Root.Table), ReachOf(entry.Direct(), e.Root.Table) == Unrelated)
}

// awaitTablesAbove waits for their first listing, which meets any clone that lies under them.
func (e *Logs) awaitTablesAbove(ctx context.Context) error {
	for _, table := range slices.SortedFunc(maps.Keys(e.others), address.Compare) {
		if !table.Contains(e.Root.Table) {
			continue
		}
		outer, err := e.Ledger.Open(ctx, table)
		if err != nil {
			return err
		}
		if t := outer.Totals(); t.ListedAt.IsZero() && !t.Failing() {
			e.Repairs.wake(table, schema.PendingWork{Reconcile: true})
			return unavailable(fmt.Sprintf("the table %s lies around this one, and has yet to be listed", table))
		}
	}
	return nil
}

// readUnread looks for clones among the tables whose references are not stored. One that
// cannot be read stays unread, and keeps every file.
func (e *Logs) readUnread(ctx context.Context) (waiting error) {
	if e.Ledger == nil {
		return nil
	}
	for i, entry := range e.registry.Select(func(entry schema.Registration) bool { return entry.Unread && entry.Table != e.Root.Table }) {
		if i > 0 && e.More != nil && !e.More() {
			return unavailable("tables that may be clones of this one have yet to be read")
		}
		partition, err := e.Ledger.Open(ctx, entry.Table)
		if err != nil && !errors.Is(err, ledger.ErrUnusable) {
			return err
		}
		t := partition.Totals()
		rowsKnowMore := !t.ListedAt.IsZero() && !t.Failing() && !t.Delta.Blockers.Has(schema.TooLarge)
		if rowsKnowMore && e.Lake.Has(entry.Table.Account) {
			e.Repairs.wake(entry.Table, schema.PendingWork{Relist: true})
			waiting = unavailable(fmt.Sprintf("%s may be a clone of this table, and has yet to be listed again", entry.Table))
			continue
		}
		outside, err := ReadReferences(ctx, e.Lake.Root(entry.Table))
		if err != nil {
			return cmp.Or(ctx.Err(), error(blockedByOthers(schema.OtherTable, fmt.Sprintf("the table %s may be a clone of this one, and cannot be read: %v; "+
				"give access to it, or if it is no clone stop its events and run `deltaledger forget %s`", entry.Table, err, schema.ShellQuote(entry.Table.String())))))
		}
		read := outside.Registration(entry.Table)
		e.Repairs.read = append(e.Repairs.read, read)
		e.addReferrer(read)
	}
	return waiting
}

// ReadForFigures reads the pins and the other tables for a count, and returns what blocks the table.
// Another table's outage must not stop this one's count, and a vacuum asks again.
func (e *Logs) ReadForFigures(ctx context.Context) (schema.Blockers, error) {
	steps := []step{e.readPins, e.findOthers, e.checkMoved, e.checkWriterAbove, e.readOthers}
	if len(e.Totals.Findings.From(schema.FromOthers)) > 0 {
		steps = slices.Insert(steps, 4, e.readUnread)
	}
	err := takeSteps(ctx, steps)
	obstacle, isObstacle := errors.AsType[*Obstacle](err)
	switch {
	case !isObstacle:
		return nil, err
	case obstacle.Code == "":
		return nil, ctx.Err()
	}
	return schema.Blockers{obstacle.Blocker}, nil
}
