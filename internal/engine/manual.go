package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/pause"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// maxFollowUps ends a command on a table that is committed to without pause.
const maxFollowUps = 4

// runNow relists a table for a command: it waits for the lease, takes as long as
// it needs, and then does the jobs that would have been queued, without vacuuming.
func (e *Engine) runNow(ctx context.Context, first jobSpec) error {
	first.byCommand, first.relist, first.more = true, true, func() bool { return true }
	if first.progress == nil {
		first.progress = job.Silent
	}
	j, firstErr := e.run(ctx, first)
	for errors.Is(firstErr, ledger.ErrBusy) {
		first.progress("waiting for another job on the table", 0, 0)
		if err := pause.For(ctx, time.Second); err != nil {
			return err
		}
		j, firstErr = e.run(ctx, first)
	}
	if firstErr != nil {
		return firstErr
	}
	turns := map[address.Table]int{}
	for queue := followUps(j); len(queue) > 0; queue = queue[1:] {
		root := e.Lake.Root(queue[0])
		if turns[root.Table]++; turns[root.Table] > maxFollowUps || !e.Lake.Has(root.Table.Account) {
			continue
		}
		j, err := e.run(ctx, jobSpec{root: root, byCommand: true, more: first.more, progress: first.progress})
		if err == nil {
			queue = append(queue, followUps(j)...)
		} else if !errors.Is(err, ledger.ErrBusy) {
			return fmt.Errorf("%s: %w", root.Table, err)
		}
	}
	return nil
}

func followUps(j *job.Job) []address.Table {
	if j.Partition.Totals().Unfinished() {
		return append(j.Woken, j.Root.Table)
	}
	return j.Woken
}

// Every matches all tables.
func Every(address.Table) bool { return true }

// findTables returns the tables at or under a folder that match, and those of them that have yet to be adopted. It writes nothing.
// The error may come with tables, since it goes on past a folder that cannot be read.
func (e *Engine) findTables(ctx context.Context, folder address.Table, match func(address.Table) bool) (tables, fresh []address.Table, _ error) {
	if _, err := e.Lake.Root(folder).Reader().List(ctx, blobstore.Query{Limit: 1}); err != nil {
		return nil, nil, err
	}
	s, err := e.newSearcher(ctx, folder)
	if err != nil {
		return nil, nil, err
	}
	s.found = func(table address.Table) error {
		if match(table) {
			fresh = append(fresh, table)
		}
		return nil
	}
	if err := s.visit(ctx, folder.Prefix()); err != nil {
		return nil, nil, err
	}
	tables, err = e.withKnown(ctx, fresh, folder, match)
	return tables, fresh, errors.Join(append(s.passedOver, err)...)
}

// readReferences precedes the jobs of several tables, so that each source knows its clones.
func (e *Engine) readReferences(ctx context.Context, fresh []address.Table, progress job.Progress) error {
	var failures []error
	for i, table := range fresh {
		progress("reading logs", int64(i), int64(len(fresh)))
		if err := e.recordReferences(ctx, table); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", table, err))
		}
	}
	return errors.Join(failures...)
}

// withKnown adds the adopted tables at or under a folder that match, and sorts them all.
func (e *Engine) withKnown(ctx context.Context, tables []address.Table, folder address.Table, match func(address.Table) bool) ([]address.Table, error) {
	registry, err := e.Ledger.Registry(ctx, folder)
	if err != nil {
		return tables, err
	}
	tables = slices.Clone(tables)
	for _, path := range registry.Within(folder.Path) {
		if match(folder.At(path)) {
			tables = append(tables, folder.At(path))
		}
	}
	slices.SortFunc(tables, address.Compare)
	return e.withoutForgotten(ctx, slices.Compact(tables)), nil
}

// Sync adopts or relists every table at or under a folder, and returns them all.
// It goes on past a table that fails, and never deletes.
func (e *Engine) Sync(ctx context.Context, folder address.Table, progress job.Progress) ([]address.Table, error) {
	tables, fresh, err := e.findTables(ctx, folder, Every)
	failures := []error{err}
	if len(tables) > 1 {
		failures = append(failures, e.readReferences(ctx, fresh, progress))
	}
	for i, table := range tables {
		root := e.Lake.Root(table)
		spec := jobSpec{root: root, progress: progress}
		if len(tables) > 1 {
			progress("syncing tables", int64(i), int64(len(tables)))
			spec.progress = job.Silent
		}
		err := e.runNow(ctx, spec)
		if ctx.Err() != nil {
			return tables[:i], context.Cause(ctx)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", table, err))
		}
	}
	if len(tables) > 0 {
		tables, err = e.withKnown(ctx, tables, folder, Every) // with the nested ones found on the way
		failures = append(failures, err)
	}
	return tables, errors.Join(failures...)
}

// ErrNoLog matches the refusal of an address that is neither a table nor in the ledger.
var ErrNoLog = errors.New("no Delta log")

// NoLog returns a refusal that matches [ErrNoLog].
func NoLog(reason string) error { return noLog{&vacuum.Refusal{Reason: reason}} }

type noLog struct{ *vacuum.Refusal }

func (n noLog) Unwrap() []error { return []error{n.Refusal, ErrNoLog} }

// existing keeps a mistyped address out of the ledger.
func (e *Engine) existing(ctx context.Context, table address.Table) (blobstore.Root, error) {
	root := e.Lake.Root(table)
	isTable, err := root.IsTable(ctx)
	if err != nil || isTable {
		return root, err
	}
	if _, err = e.Ledger.OpenKnown(ctx, table); errors.Is(err, ledger.ErrUnknownTable) {
		err = NoLog(fmt.Sprintf("%s has no Delta log; check the container and the path", table))
	}
	return root, err
}

// RequireTable refuses an address that is neither a table nor in the ledger.
func (e *Engine) RequireTable(ctx context.Context, table address.Table) error {
	_, err := e.existing(ctx, table)
	return err
}

// withoutForgotten leaves out the tables that stay registered only to protect what they left inside another.
func (e *Engine) withoutForgotten(ctx context.Context, tables []address.Table) []address.Table {
	registries := map[address.Table]*ledger.Registry{}
	return slices.DeleteFunc(tables, func(table address.Table) bool {
		if registries[table.At("")] == nil {
			registries[table.At("")], _ = e.Ledger.Registry(ctx, table) // a failure shows when the table is worked on
		}
		if !registries[table.At("")].DroppedInside(table) || !e.Lake.Has(table.Account) {
			return false
		}
		_, err := e.existing(ctx, table)
		return errors.Is(err, ErrNoLog)
	})
}

// KnownTables returns the tables that any part of the ledger knows. The files' table is searched only as a last resort.
func (e *Engine) KnownTables(ctx context.Context) ([]address.Table, error) {
	tables, err := e.Ledger.Known(ctx, false)
	if err == nil && len(tables) == 0 {
		tables, err = e.Ledger.Known(ctx, true)
	}
	return e.withoutForgotten(ctx, tables), err
}

// Rebuild makes the derived rows of the tables anew from storage. It goes on past one that fails.
func (e *Engine) Rebuild(ctx context.Context, tables []address.Table, progress job.Progress) error {
	var failures []error
	for _, table := range tables {
		if !e.Lake.Has(table.Account) {
			failures = append(failures, fmt.Errorf("%s of the account %s was left out; %w", table, table.Account, blobstore.ErrNotConfigured))
		}
	}
	each := func(do func(i int, root blobstore.Root) error) {
		for i, table := range tables {
			if e.Lake.Has(table.Account) && ctx.Err() == nil {
				if err := do(i, e.Lake.Root(table)); err != nil {
					failures = append(failures, fmt.Errorf("%s: %w", table, err))
				}
			}
		}
	}
	// All are asked for first, so that the app finishes what an interruption leaves.
	each(func(_ int, root blobstore.Root) error {
		_, err := e.existing(ctx, root.Table)
		if err == nil || len(tables) > 1 && isRefusal(err) {
			_, err = e.Ledger.RequestWork(ctx, root.Table, schema.PendingWork{Rebuild: true})
		}
		return err
	})
	if len(tables) == 1 && len(failures) > 0 {
		return failures[0]
	}
	each(func(i int, root blobstore.Root) error {
		if len(tables) == 1 {
			return e.runNow(ctx, jobSpec{root: root, progress: progress, rebuild: true, trustCheckpoint: true})
		}
		progress("rebuilding tables", int64(i), int64(len(tables)))
		return e.runNow(ctx, jobSpec{root: root, rebuild: true})
	})
	return errors.Join(append(failures, context.Cause(ctx))...)
}

// Forget removes a table that has no log from the ledger, keeping its audit and its orders.
func (e *Engine) Forget(ctx context.Context, table address.Table) error {
	root := e.Lake.Root(table)
	registry, err := e.Ledger.Registry(ctx, table)
	if err != nil {
		return err
	}
	if isTable, err := root.IsTable(ctx); auth.Denied(err) && registry.Entry(table).Unread { // it blocks others, and nobody can say what it is
		return e.forget(ctx, table, false)
	} else if err != nil {
		return err
	} else if isTable {
		return &vacuum.Refusal{Reason: fmt.Sprintf("%s has a Delta log, so its next commit would bring it back; to keep it from being vacuumed, "+
			"run `deltaledger hold %s --reason TEXT`", table, schema.ShellQuote(table.String()))}
	}
	if _, err := e.Ledger.Row(ctx, table.Account, table.String()); err != nil {
		return err
	}
	empty, err := root.IsEmpty(ctx)
	if err != nil {
		return err
	}
	return e.forget(ctx, table, empty)
}

func (e *Engine) forgetIfEmpty(ctx context.Context, root blobstore.Root) error {
	empty, err := root.IsEmpty(ctx)
	if err != nil || !empty {
		return err
	}
	if err = e.forget(ctx, root.Table, true); isRefusal(err) {
		return nil
	}
	return err
}

// forget leaves a table registered while its files lie inside another, where they would pass for orphans.
func (e *Engine) forget(ctx context.Context, table address.Table, empty bool) error {
	if _, err := e.Refresh(ctx, table); err != nil { // so that a hold of format 1 outlives the totals
		return err
	}
	registry, err := e.Ledger.Registry(ctx, table)
	if err != nil {
		return err
	}
	orders, err := e.Ledger.Orders(ctx)
	if err != nil {
		return err
	}
	if on := orders.On(table, e.Now()); len(on) > 0 && len(registry.Entry(table).References) > 0 {
		return &vacuum.Refusal{Reason: fmt.Sprintf("%s was a clone and has a %s, which keeps files of its source for as long as the ledger remembers them; "+
			"if those may go, run `%s` first", table, noun(on[0].Kind), on[0].Release())}
	}
	if err := e.Ledger.NoteLogGone(ctx, registry.Entry(table)); err != nil {
		return err
	}
	return e.Ledger.Forget(ctx, table, !empty && registry.Nests(table))
}
