package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// Change is what a new policy does to one table.
type Change struct {
	Table         address.Table
	Before, After schema.VacuumSettings
	// RuleBefore and RuleAfter are the mode that the rules alone allow, which binds the vacuum command.
	RuleBefore, RuleAfter schema.Mode
}

// ApplyPolicy replaces the stored policy, unless dryRun is set. It returns the known
// tables, and what changes for them.
func (e *Engine) ApplyPolicy(ctx context.Context, text []byte, by string, dryRun bool) (known []address.Table, changes []Change, _ error) {
	policy, err := settings.ParsePolicy(text)
	if err != nil {
		return nil, nil, &BadOrder{err.Error()}
	}
	if !tablestore.Fits(text) {
		return nil, nil, &BadOrder{"the policy is too large for the ledger, even compressed; leave out comments, or use wider globs"}
	}
	before, err := e.Ledger.Orders(ctx)
	if err != nil {
		return nil, nil, err
	}
	var stale []address.Table
	for row, err := range e.Ledger.Summaries(ctx) {
		if err != nil {
			return nil, nil, err
		}
		table := address.Of(row.Account, row.Table)
		base, _ := e.baseSettings(before, schema.Totals{Account: row.Account, Table: row.Table})
		change := Change{table, before.Policy.Apply(table, base), policy.Apply(table, base), before.Policy.Mode(table), policy.Mode(table)}
		if known = append(known, table); change.Before != change.After || change.RuleBefore != change.RuleAfter {
			changes = append(changes, change)
		}
		// A table of format 1 is written too, so that the first release refuses it from now on.
		unruled := schema.VacuumSettings{Mode: schema.Delete}
		ruledInOldFormat := row.Format < schema.Format && policy.Apply(table, unruled) != unruled
		if change.Before != change.After || before.Lost() != "" || ruledInOldFormat {
			stale = append(stale, table)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return address.Compare(a.Table, b.Table) })
	if dryRun {
		return known, changes, nil
	}
	_, err = e.Ledger.Append(ctx, func(orders *ledger.Orders) (*schema.Order, error) {
		if orders.Lost() != "" && before.Lost() == "" { // a policy ends that state, so it must not do so unawares
			return nil, errors.New(orders.Lost())
		}
		if orders.Lost() == "" && orders.PolicyOrder != nil && bytes.Equal(orders.PolicyOrder.Policy, text) {
			return nil, nil
		}
		return &schema.Order{Kind: schema.PolicyOrder, By: by, Policy: text}, nil
	})
	if err == nil {
		_, err = e.refreshAll(ctx, stale)
	}
	return known, changes, err
}

// Sources returns what bears on a table's vacuum, in the order in which it is applied, and the result.
func (e *Engine) Sources(ctx context.Context, table address.Table) (sources []settings.Source, inForce schema.VacuumSettings, _ error) {
	partition, err := e.Ledger.Open(ctx, table)
	if err != nil {
		return nil, inForce, err
	}
	orders, err := e.Ledger.Orders(ctx)
	if err != nil {
		return nil, inForce, err
	}
	t := partition.Totals()
	if t.Delta.Version() < 0 { // it is not in the ledger yet
		root := e.Lake.Root(table)
		if snapshot, err := root.Log().Read(ctx, delta.Query{Version: -1, Keep: func(string) bool { return false }}); err == nil {
			t.Delta.Describe(snapshot.Metadata, nil)
		}
	}
	base, deployed := e.baseSettings(orders, t)
	sources = []settings.Source{{Settings: base, From: "the settings of this shell"}, {Settings: schema.VacuumSettings{Floor: t.Delta.Retention}, From: "the table's own retention"}}
	if deployed {
		sources[0].From = "the app's settings"
	}
	if app := orders.App(table.Account); app != nil && app.Exclude.Match(table) {
		sources = append(sources, settings.Source{Settings: schema.VacuumSettings{Mode: schema.DryRun}, From: "the app's VACUUM_EXCLUDE"})
	}
	for i, rule := range orders.Policy {
		if rule.Covers(table) {
			sources = append(sources, settings.Source{Settings: rule.Settings, From: fmt.Sprintf("rule %d of the policy, on line %d", i+1, rule.Line)})
		}
	}
	return sources, orders.Policy.Apply(table, base.Tighten(sources[1].Settings)), nil
}
