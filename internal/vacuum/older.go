package vacuum

import (
	"context"
	"slices"

	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// takeOlderFiles plans the files that only their dates keep. The index does not have them as due, so it reads every row.
func (r *run) takeOlderFiles(ctx context.Context) error {
	layout := r.Partition.Totals().Layout
	var older []ledger.Entry
	for row, err := range r.Partition.Files(ctx, "") {
		if err != nil {
			return err
		}
		if file := &row.File.File; r.rules.Due(layout.JudgeDespiteDates(file).Wait, r.sources.At) && !r.rules.Due(row.Wait(), r.sources.At) {
			older = append(older, row)
		}
	}
	r.rules.OlderFiles, r.asStored = true, false
	deleted := r.result.Deleted
	for some := range slices.Chunk(older, r.Limits.OrDefault().Candidates) {
		if r.ended() {
			break
		}
		some, err := r.searchFirst(ctx, some)
		if err != nil || len(some) == 0 {
			return err
		}
		plan, err := r.newPlan(ctx, some)
		if err == nil {
			err = r.execute(ctx, plan)
		}
		if err != nil {
			return err
		}
	}
	if r.result.Deleted == deleted {
		return nil
	}
	return r.Partition.Update(ctx, func(t *schema.Totals) { t.Request(schema.PendingWork{Relist: true}, 0) }) // which counts what is still stuck
}
