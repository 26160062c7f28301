package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// protected is a path that a hold or a pin covers.
type protected struct {
	table address.Table
	order *ledger.Order
}

// checkMoved blocks a table that has come from a path with a hold, a pin or stricter rules.
func (e *Logs) checkMoved(ctx context.Context) error {
	from, err := e.movedFrom(ctx, e.Root.Table, e.Totals.Delta)
	if err != nil {
		return err
	}
	if from.order == nil {
		return e.checkMovedFromRules(ctx)
	}
	return blockedByOthers(schema.Moved, e.thenSync(fmt.Sprintf("this table was moved from %s, where it has a hold or a pin; "+
		"hold or pin it again at this path, and end the old one with `%s`", from.table, from.order.Release())))
}

// recentIDs allows for a few REPLACEs between a table's last job at its old path and its first at the new one.
const recentIDs = 4

func (e *Logs) checkMovedFromRules(ctx context.Context) error {
	if e.Orders == nil || len(e.Orders.Policy) == 0 {
		return nil
	}
	here, ids := e.Root.Table, e.Totals.Delta.IDs.Current().With(e.Totals.Delta.ID)
	for id := range ids.Newest(recentIDs) {
		for there, err := range e.Ledger.Ruled(ctx, id) {
			if err != nil {
				return err
			}
			if there == here || !e.Lake.Has(there.Account) || !e.lostProtectionOf(there) {
				continue
			}
			if err := e.readProtected(ctx, []protected{{table: there}}); err != nil {
				return err
			}
			if copied, err := stillHas(ctx, e.Lake.Root(there), e.protectedLogs[there], ids); err != nil {
				return transient("this table may have been moved from %s, which cannot be read: %v", there, err)
			} else if !copied {
				return blockedByOthers(schema.Moved, e.thenSync(fmt.Sprintf("this table was moved from %s, where the policy protects it more; "+
					"add a rule for its new path to the policy; any rule will do", there)))
			}
		}
	}
	return nil
}

// lostProtectionOf reports whether the policy is stricter at a former path, and nobody has given this one a rule since the move.
func (e *Logs) lostProtectionOf(former address.Table) bool {
	policy, here := e.Orders.Policy, e.Root.Table
	ownRule := slices.ContainsFunc(policy, func(rule settings.Rule) bool { return rule.Tables.Match(here) && !rule.Tables.Match(former) })
	if ownRule && e.Orders.PolicyOrder.At.After(time.Unix(0, e.Totals.Delta.Epoch)) {
		return false
	}
	periods := e.Totals.Periods()
	inForce := policy.Apply(here, schema.VacuumSettings{Mode: schema.Delete, HasTopic: true, Floor: periods.Retention, Grace: periods.Grace})
	return policy.Tightens(former, inForce)
}

// movedFrom looks for a protected path that has had one of a log's ids, and no longer has that log.
// Where it still has, the table is a copy. The zero value means that there is none.
func (e *Logs) movedFrom(ctx context.Context, table address.Table, facts schema.Delta) (none protected, _ error) {
	ids := facts.IDs.Current().With(facts.ID)
	paths := e.protectedBefore(table, facts.Epoch, ids)
	if err := e.readProtected(ctx, paths); err != nil {
		return none, err
	}
	for _, path := range paths {
		there := e.protectedLogs[path.table]
		if _, givenOn := path.order.Origin(); !ids.Overlaps(givenOn) && !ids.Overlaps(there.IDs.With(there.ID)) {
			continue
		}
		if copied, err := stillHas(ctx, e.Lake.Root(path.table), there, ids); err != nil {
			return none, transient("this table may have been moved from %s, which cannot be read: %v", path.table, err)
		} else if !copied {
			return path, nil
		}
	}
	return none, nil
}

// protectedBefore returns the other paths whose holds and pins are older than the table's log at its own path, or were
// given on one of its ids: a log that is renamed over a shorter one can pass for its continuation.
func (e *Logs) protectedBefore(table address.Table, epoch int64, ids schema.LogIDs) (paths []protected) {
	const clockSlack = time.Hour
	if e.Orders == nil {
		return nil
	}
	for _, order := range e.Orders.All {
		if !order.Active(e.Now()) || order.Covers(table) {
			continue
		}
		firstAt, givenOn := order.Origin()
		wasHereFirst := epoch != 0 && firstAt.After(time.Unix(0, epoch).Add(clockSlack))
		if wasHereFirst && !givenOn.Overlaps(ids) {
			continue
		}
		if order.Account != "" {
			paths = append(paths, protected{address.Of(order.Account, order.Tables), order})
			continue
		}
		for _, entry := range e.registry.Select(func(entry schema.Registration) bool { return entry.Adopted() && order.Covers(entry.Table) }) {
			paths = append(paths, protected{entry.Table, order})
		}
	}
	return slices.DeleteFunc(paths, func(path protected) bool { return !e.Lake.Has(path.table.Account) })
}

// readProtected learns what the ledger knows of the logs at those paths, once each.
func (e *Logs) readProtected(ctx context.Context, paths []protected) error {
	if e.protectedLogs == nil {
		e.protectedLogs = map[address.Table]*schema.Delta{}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobstore.Parallelism)
	for _, path := range paths {
		if e.protectedLogs[path.table] != nil {
			continue
		}
		facts := new(schema.Delta)
		e.protectedLogs[path.table] = facts
		group.Go(func() error {
			partition, err := e.Ledger.Open(ctx, path.table)
			if *facts = partition.Totals().Delta; errors.Is(err, ledger.ErrUnusable) {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}

// stillHas reports whether the log at root is the one that has had those ids. One that is refused proves nothing.
func stillHas(ctx context.Context, root blobstore.Root, known *schema.Delta, ids schema.LogIDs) (bool, error) {
	if known.Version() >= 0 && ids.Overlaps(known.IDs.Current().With(known.ID)) {
		if holds, err := root.Log().Holds(ctx, known.Cursor); holds || err != nil {
			return holds, err
		}
	}
	latest, err := root.Log().Read(ctx, delta.Query{Version: -1, Keep: func(string) bool { return false }})
	if isRefusal(err) {
		return false, nil
	}
	return err == nil && ids.Has(latest.Metadata.ID), err
}
