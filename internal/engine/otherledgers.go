package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// ErrNoLedger means that nothing has been stored under the ledger's name.
var ErrNoLedger = errors.New("there is no ledger")

// RequireLedger fails with [ErrNoLedger] if there is none.
func (e *Engine) RequireLedger(ctx context.Context) error {
	if exists, err := e.Ledger.Exists(ctx); exists || err != nil {
		return err
	}
	return fmt.Errorf("%w called %s in the account %s; check LEDGER_TABLE and LEDGER_STORAGE, or start one with `deltaledger sync CONTAINER`",
		ErrNoLedger, e.Ledger.Name(), e.Settings.Ledger.Name)
}

// CheckOtherLedgers refuses a table that this ledger has never seen and another one of the account protects, as when
// LEDGER_TABLE is mistyped. It writes nothing, and must come before whatever adopts the table.
func (e *Engine) CheckOtherLedgers(ctx context.Context, table address.Table) (warnings []string, _ error) {
	if e.TableNames == nil {
		return nil, nil
	}
	if _, err := e.Ledger.OpenKnown(ctx, table); !errors.Is(err, ledger.ErrUnknownTable) {
		return nil, err
	}
	names, err := e.TableNames(ctx)
	others := e.Ledger.Others(names)
	protections, failures := make([]string, len(others)), make([]error, len(others))
	var reads errgroup.Group
	reads.SetLimit(blobstore.Parallelism)
	for i, other := range others {
		reads.Go(func() error {
			protections[i], failures[i] = e.protectionIn(ctx, other, table)
			return nil
		})
	}
	_ = reads.Wait() // each failure is kept apart
	for i, protection := range protections {
		if protection != "" {
			return nil, &vacuum.Refusal{Reason: fmt.Sprintf("the ledger %s has never seen %s, and the ledger %s of the same account has %s for it; "+
				"set LEDGER_TABLE=%[3]s", e.Ledger.Name(), table, others[i].Name(), protection)}
		}
	}
	for _, failure := range append(failures, err) {
		switch {
		case auth.Denied(failure): // a role may be for one ledger's tables alone
			warnings = []string{fmt.Sprintf("the ledger %s is new to %s, and other ledgers could not be asked for holds: %v", e.Ledger.Name(), table, failure)}
		case failure != nil:
			return nil, fmt.Errorf("ask the account's other ledgers for holds on %s: %w", table, failure)
		}
	}
	return warnings, nil
}

// protectionIn names what protects a table in a ledger, or returns the empty string.
func (e *Engine) protectionIn(ctx context.Context, books *ledger.Ledger, table address.Table) (string, error) {
	orders, err := books.Orders(ctx)
	if err != nil {
		return "", err
	}
	partition, err := books.Open(ctx, table)
	if err != nil && !errors.Is(err, ledger.ErrUnusable) {
		return "", err
	}
	registry, err := books.Registry(ctx, table)
	if err != nil {
		return "", err
	}
	// The search finds neither a clone in another container, nor the orders on one.
	hiddenClone := slices.ContainsFunc(evidence.Clones(registry, table), func(clone schema.Registration) bool {
		return !table.At("").Contains(clone.Table) || len(orders.On(clone.Table, e.Now())) > 0
	})
	own, app := e.Settings.VacuumFor(table), orders.App(table.Account)
	appKeepsLonger := false
	if app != nil {
		run := e.Settings.ForRun(app.VacuumFor(table))
		appKeepsLonger = run.Floor > own.Floor || run.Grace > own.Grace
	}
	switch on := orders.On(table, e.Now()); {
	case len(on) > 0 && on[0].Kind.IsPin():
		return "a pin", nil
	case len(on) > 0 || orders.Orphaned(partition.Totals(), e.Now()) != nil:
		return "a hold", nil
	case orders.Policy.Tightens(table, schema.VacuumSettings{Mode: schema.Delete}):
		return "a rule of its policy", nil
	case orders.Forbids(table, false) != "":
		return "an exclusion", nil
	case appKeepsLonger:
		return "a longer retention or grace", nil
	case hiddenClone:
		return "a clone", nil
	}
	return "", nil
}
