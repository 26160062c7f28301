package engine

import (
	"context"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Relist brings one table's rows in line with storage, adopting it if need be, and returns them.
func (e *Engine) Relist(ctx context.Context, table address.Table, progress job.Progress) (*ledger.Partition, error) {
	root, err := e.existing(ctx, table)
	if err == nil {
		_, err = e.CheckOtherLedgers(ctx, table)
	}
	if err == nil {
		err = e.runNow(ctx, jobSpec{root: root, progress: progress})
	}
	if err != nil {
		return nil, err
	}
	return e.Ledger.OpenKnown(ctx, table)
}

// Obey sets in sources what the ledger knows that would keep files from a vacuum command. It writes nothing.
func (e *Engine) Obey(ctx context.Context, sources *evidence.Sources) error {
	partition, err := e.Ledger.Open(ctx, sources.Root.Table)
	if err != nil {
		return err
	}
	orders, err := e.Ledger.Orders(ctx)
	if err != nil {
		return err
	}
	t := partition.Totals()
	e.obey(&t, orders)
	sources.Deps, sources.Orders = e.Deps, orders
	sources.StreamGrace = e.runStreamGrace(orders, t.Account)
	sources.Totals = schema.Totals{VacuumSettings: e.runSettings(orders, t), Hold: t.Hold, Findings: t.Findings}
	return nil
}
