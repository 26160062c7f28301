package engine

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/job"
)

// A plan or an apply works on tablesAtOnce. Only one of them may have over largeTable files, which bounds its memory.
const (
	tablesAtOnce = 8
	largeTable   = 10_000
)

// eachTable works on several tables at once. One that does not finish gets a second turn
// alone, since it may have waited for a clone whose lease one of the others held.
func (e *Engine) eachTable(ctx context.Context, stage string, tables []address.Table, progress job.Progress, work func(i int) (finished bool)) {
	var counting, large sync.Mutex
	var done int64
	var again []int
	var group errgroup.Group
	group.SetLimit(tablesAtOnce)
	progress(stage, 0, int64(len(tables)))
	for i, table := range tables {
		group.Go(func() error {
			if e.isLarge(ctx, table) {
				large.Lock()
				defer large.Unlock()
			}
			finished := ctx.Err() != nil || work(i)
			counting.Lock()
			defer counting.Unlock()
			if done++; !finished {
				again = append(again, i)
			}
			progress(stage, done, int64(len(tables)))
			return nil
		})
	}
	_ = group.Wait() // each table keeps its own error
	for _, i := range again {
		if ctx.Err() == nil {
			work(i)
		}
	}
}

// isLarge goes by the table's row, or before its first listing by the start of one.
func (e *Engine) isLarge(ctx context.Context, table address.Table) bool {
	if row, err := e.Ledger.Row(ctx, table.Account, table.String()); err == nil && !row.ListedAt.IsZero() {
		return row.PhysicalFiles+row.LogFiles > largeTable
	}
	files := 0
	for page := range e.Lake.Root(table).Pages(ctx, blobstore.Query{}) { // a failure shows when the table is worked on
		if files += len(page.Blobs); files > largeTable {
			return true
		}
	}
	return false
}
