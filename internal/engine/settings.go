package engine

import (
	"context"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/track"
	"github.com/deltaledger/deltaledger/ledger"
)

// publishSettings stores the app's settings where they differ from those stored, so that
// every instance and every command goes by the same.
func (e *Engine) publishSettings(ctx context.Context) (orders *ledger.Orders, err error) {
	for _, account := range e.Lake.Names() {
		orders, err = e.Ledger.Append(ctx, func(orders *ledger.Orders) (*schema.Order, error) {
			if app := orders.App(account); app != nil && app.Order.App == e.Settings.Published() {
				return nil, nil
			}
			return &schema.Order{Kind: schema.SettingsOrder, By: "the app", Account: account, App: e.Settings.Published()}, nil
		})
		if err != nil {
			return nil, err
		}
	}
	e.published.Store(true)
	return orders, nil
}

// ordersFor reads the orders before work on a table. A hold that only the table's totals know becomes an order.
func (e *Engine) ordersFor(ctx context.Context, partition *ledger.Partition, byCommand bool) (orders *ledger.Orders, err error) {
	if byCommand || e.published.Load() {
		orders, err = e.Ledger.Orders(ctx)
	}
	if err == nil && !byCommand && (orders == nil || orders.App(partition.Table().Account) == nil) {
		orders, err = e.publishSettings(ctx)
	}
	if err != nil || orders.Orphaned(partition.Totals(), e.Now()) == nil {
		return orders, err
	}
	return e.Ledger.Append(ctx, func(orders *ledger.Orders) (*schema.Order, error) {
		return orders.Orphaned(partition.Totals(), e.Now()), nil
	})
}

// baseSettings are those that a table's row goes by, before the policy: the app's, if it has one.
func (e *Engine) baseSettings(orders *ledger.Orders, t schema.Totals) (base schema.VacuumSettings, deployed bool) {
	table, s := address.Of(t.Account, t.Table), t.VacuumSettings
	if app := orders.App(t.Account); app != nil {
		return app.VacuumFor(table), true
	}
	if t.SettingsAreDeployed { // by an app of format 1, which publishes none
		return schema.VacuumSettings{Mode: s.Mode, Floor: s.Floor, Grace: s.Grace, Interval: s.Interval, HasTopic: s.HasTopic}, true
	}
	return e.Settings.VacuumFor(table), false
}

// obey copies what is in force into a table's totals.
func (e *Engine) obey(t *schema.Totals, orders *ledger.Orders) {
	base, deployed := e.baseSettings(orders, *t)
	t.Obey(orders.InForce(address.Of(t.Account, t.Table), base, e.Now()), deployed)
}

// runSettings are those of one run of a command. They are never stored.
func (e *Engine) runSettings(orders *ledger.Orders, t schema.Totals) schema.VacuumSettings {
	base, _ := e.baseSettings(orders, t)
	return orders.Policy.Apply(address.Of(t.Account, t.Table), e.Settings.ForRun(base))
}

func (e *Engine) runStreamGrace(orders *ledger.Orders, account string) time.Duration {
	return e.Settings.StreamGraceForRun(e.GuardsIn(orders, account).StreamGrace)
}

// keep leaves the pruning of the audit and the history to the app, wherever there is one.
func (e *Engine) keep(j *job.Job, byCommand bool) track.Keep {
	switch app := j.Orders.App(j.Root.Table.Account); {
	case j.Orders.Lost() != "", byCommand && (app != nil || j.Partition.Totals().SettingsAreDeployed):
		return track.Keep{}
	case app != nil:
		return track.Keep{History: app.Order.App.HistoryRetention, Audit: app.Order.App.AuditRetention}
	}
	return track.Keep{History: e.Settings.HistoryRetention, Audit: e.Settings.AuditRetention}
}

// Refresh brings a table's row in line with the orders, without a job, and returns it.
func (e *Engine) Refresh(ctx context.Context, table address.Table) (ledger.Row, error) {
	partition, err := e.Ledger.Open(ctx, table)
	if err != nil {
		return ledger.Row{}, err
	}
	orders, err := e.ordersFor(ctx, partition, true)
	if err == nil {
		err = partition.Update(ctx, func(t *schema.Totals) { e.obey(t, orders) })
	}
	if err == nil {
		err = e.Ledger.NoteRuled(ctx, orders, table, partition.Totals().Delta.ID)
	}
	if err == nil {
		err = partition.FindRetainedUntil(ctx)
	}
	if err != nil {
		return ledger.Row{}, err
	}
	return partition.Row(), partition.Publish(ctx)
}
