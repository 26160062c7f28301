package vacuum

import (
	"context"
	"reflect"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// repairRows corrects the rows that the evidence overruled.
func (r *run) repairRows(ctx context.Context, kept []decision) error {
	batch, work := r.Batch(), schema.PendingWork{}
	for _, d := range kept {
		file := d.File.File
		file.Need = d.Need()
		switch {
		case d.File.NamedSince, d.State == d.entry.State && reflect.DeepEqual(file, d.entry.File.File):
			continue
		case file.Needed() || d.entry.Needed():
			work.Rebuild = true // the row was wrong, so others may be too
		case !r.asStored: // judged by other periods than the ledger's
			continue
		}
		batch.Know(*d.entry)
		batch.Edit(file.Path, func(row *ledger.Draft) {
			file.Stored, file.ArrivedAt = row.Stored, row.ArrivedAt
			row.File = file
			row.Touch()
		})
	}
	if work == (schema.PendingWork{}) {
		return batch.Commit(ctx, nil)
	}
	return batch.Commit(ctx, func(t *schema.Totals, _ classify.Tally) { t.Request(work, 0) })
}
