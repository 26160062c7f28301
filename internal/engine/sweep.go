package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// requeueAfter is how long the timer waits for a job that it queued, before it takes the message for lost.
const requeueAfter = time.Hour

// Sweep returns a task for every table and prefix that needs one. It also publishes
// the app's settings, and restores what the ledger has lost.
func (e *Engine) Sweep(ctx context.Context) ([]Task, error) {
	orders, err := e.publishSettings(ctx)
	if err != nil {
		return nil, err
	}
	var due []ledger.Summary
	var tables []address.Table
	var sum ledger.Row
	rows, attention, now := map[address.Table]bool{}, 0, e.Now()
	for row, err := range e.Ledger.Summaries(ctx) {
		if err != nil {
			return nil, err
		}
		table := address.Of(row.Account, row.Table)
		if rows[table] = true; !e.Lake.Has(table.Account) || row.Format > schema.Format {
			continue
		}
		if row.Attention != "" {
			attention++
		}
		sum.DriftBytes, sum.ReclaimableBytes = sum.DriftBytes+row.DriftBytes, sum.ReclaimableBytes+row.ReclaimableBytes
		sum.ReclaimedBytes += row.ReclaimedBytes
		if e.needsJob(row, orders, now) && !now.Before(row.QueuedAt.Add(requeueAfter)) {
			due, tables = append(due, row), append(tables, table)
		}
	}
	revived, err := e.revive(ctx, rows)
	if err != nil {
		return nil, err
	}
	prefixes, err := e.prefixesDue(ctx)
	if err == nil {
		err = e.Ledger.MarkQueued(ctx, due)
	}
	if len(revived) > 0 {
		tables = slices.Compact(slices.SortedFunc(slices.Values(append(tables, revived...)), address.Compare))
	}
	e.Log.Info("sweep", "tables", len(rows), "queued", len(tables), "attention", attention,
		"driftBytes", sum.DriftBytes, "reclaimableBytes", sum.ReclaimableBytes, "reclaimedBytes", sum.ReclaimedBytes)
	return slices.Concat(e.catalogTasks(ctx), tasksFor(prefixes, true), tasksFor(tables, false)), err
}

// needsJob reports whether a table has pending work, a vacuum or a relist due, or other orders than it last obeyed.
func (e *Engine) needsJob(row ledger.Summary, orders *ledger.Orders, now time.Time) bool {
	reached := func(at time.Time) bool { return !at.IsZero() && !at.After(now) }
	if row.Failing && row.WorkAt.After(now) { // it is resting
		return false
	}
	table := address.Of(row.Account, row.Table)
	changed := row.InForce != orders.InForce(table, e.Settings.VacuumFor(table), now).String()
	if orders.Lost() != "" {
		changed = !schema.HasCode(row.Blockers, schema.LostOrders)
	}
	on := e.Settings.Cleanup
	cleanup := reached(row.CleanupAt) && (on.Logs && row.ExpiredLogFiles > 0 || on.Folders && row.EmptyFolders > 0)
	timeHasCome := reached(row.WorkAt) || reached(row.NextVacuumAt) || reached(row.ListedAt.Add(e.Settings.RelistInterval))
	return changed || cleanup || timeHasCome || row.Format < schema.Format
}

// revive asks for a job on each table that one part of the ledger knows and another has lost, and returns those.
func (e *Engine) revive(ctx context.Context, rows map[address.Table]bool) ([]address.Table, error) {
	revived, err := e.Ledger.RelistIfLost(ctx)
	if err != nil {
		return nil, err
	}
	registry, err := e.Ledger.Registry(ctx, address.Table{})
	if err != nil {
		return nil, err
	}
	lost := registry.Select(func(entry schema.Registration) bool {
		return entry.Followed() && !rows[entry.Table]
	})
	for _, table := range slices.SortedFunc(maps.Keys(rows), address.Compare) {
		if entry := registry.Entry(table); !entry.Followed() && table.Valid() {
			if _, err := e.Ledger.Amend(ctx, table, (*schema.Registration).MarkUnread); err != nil {
				return nil, err
			}
			lost = append(lost, entry)
		}
	}
	for _, entry := range lost {
		if registry.In(entry.Table).DroppedInside(entry.Table) { // what it left is counted in the table around it
			continue
		}
		if _, err := e.Ledger.RequestWork(ctx, entry.Table, schema.PendingWork{Reconcile: true}); err == nil {
			revived = append(revived, entry.Table)
		} else if !errors.Is(err, ledger.ErrUnusable) {
			return nil, err
		}
	}
	return slices.DeleteFunc(revived, func(table address.Table) bool { return !e.Lake.Has(table.Account) }), nil
}
