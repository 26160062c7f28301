package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/vacuum"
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

// VersionBy returns the version that was current then. If the log no longer reaches
// that far, it returns the last version that was cleaned up, which is no earlier.
func (e *Engine) VersionBy(ctx context.Context, table address.Table, at time.Time, latest int64) (int64, error) {
	root := e.Lake.Root(table)
	version, err := versionAt(ctx, root.Log(), at, latest)
	if !isRefusal(err) {
		return version, err
	}
	cleaned, failure := root.Log().VersionAt(ctx, time.Time{}, latest)
	if failure == nil && cleaned < 0 {
		return 0, &vacuum.Refusal{Reason: fmt.Sprintf("the table has no version from %s or before; check the time", classify.Moment(at))}
	}
	return cleaned, failure
}
