package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Chunk is a part of what a full scan has gathered about the files of one bucket:
// those whose row keys begin alike.
type Chunk struct {
	Bucket int
	Data   []byte
}

// A transaction holds 4 MiB, and base64 adds a third.
const chunkBytesAtOnce = 2 << 20

// chunkPrefix includes the start of the scan, so that the leftovers of another are never read.
func (b *Partition) chunkPrefix(bucket int) string {
	return fmt.Sprintf("l%016x%02x", b.totals.FullScan.StartedAt.UnixMicro(), bucket)
}

const pausedVacuumKey = "paused"

func (b *Partition) progressKey() string { return b.chunkPrefix(0xff) + "~~" }

// SaveScan adds chunks to what the full scan has saved. The last transaction has it resume from
// gathered, and applies finish.
func (b *Partition) SaveScan(ctx context.Context, progress *schema.ScanProgress, chunks []Chunk, gathered schema.Gathered, finish func(*schema.Totals)) error {
	for {
		var ops []tablestore.Op
		for size := 0; len(chunks) > 0 && size < chunkBytesAtOnce && len(ops) < tablestore.MaxOps-2; chunks = chunks[1:] {
			size, progress.Chunks = size+len(chunks[0].Data), progress.Chunks+1
			ops = append(ops, upsert(fmt.Sprintf("%s%08x", b.chunkPrefix(chunks[0].Bucket), progress.Chunks), tablestore.Encode(&schema.Chunk{Data: chunks[0].Data})))
		}
		if len(chunks) == 0 {
			progress.Gathered = gathered
		}
		_, err := b.transact(ctx, func(t *schema.Totals) ([]tablestore.Op, error) {
			if t.FullScan.Saved = true; len(chunks) == 0 {
				finish(t)
			}
			return append(ops, upsert(b.progressKey(), tablestore.Encode(progress))), nil
		})
		if err != nil || len(chunks) == 0 {
			return err
		}
	}
}

// ScanProgress reads the place that the full scan saved. The error is [tablestore.ErrNotFound] if it saved none.
func (b *Partition) ScanProgress(ctx context.Context) (schema.ScanProgress, error) {
	return get[schema.ScanProgress](ctx, b, b.progressKey())
}

// PauseVacuum saves how far the automatic vacuum has come: its sums, and the last key on each clock.
func (b *Partition) PauseVacuum(ctx context.Context, run schema.Run, planned map[classify.Clock]string) error {
	_, err := b.transact(ctx, func(t *schema.Totals) ([]tablestore.Op, error) {
		t.PauseVacuum(planned)
		return []tablestore.Op{upsert(pausedVacuumKey, tablestore.Encode(&run))}, nil
	})
	return err
}

// PausedVacuum reads those sums, which are zero if no vacuum is paused.
func (b *Partition) PausedVacuum(ctx context.Context) (run schema.Run, err error) {
	if b.totals.Vacuum.Paused {
		if run, err = get[schema.Run](ctx, b, pausedVacuumKey); errors.Is(err, tablestore.ErrNotFound) {
			err = nil
		}
	}
	return run, err
}

// get treats a row that does not decode as absent.
func get[T any](ctx context.Context, b *Partition, key string) (value T, _ error) {
	row, err := b.ledger.files.Get(ctx, b.partition, key)
	if err != nil {
		return value, err
	}
	if value, err = tablestore.Decode[T](row.Body); err != nil {
		return value, tablestore.ErrNotFound
	}
	return value, nil
}

// Chunks yields what is saved of one bucket.
func (b *Partition) Chunks(ctx context.Context, bucket int) iter.Seq2[schema.Chunk, error] {
	prefix := b.chunkPrefix(bucket)
	return decodeAll[schema.Chunk](ctx, b.ledger.files, tablestore.Query{Partition: b.partition, After: prefix, Before: prefix + "~"})
}

// DropChunks deletes what full scans have saved. Any that it leaves go with the next scan's.
func (b *Partition) DropChunks(ctx context.Context, more func() bool) error {
	if !b.totals.FullScan.Saved {
		return nil
	}
	done, err := prune(ctx, b.ledger.files, tablestore.Query{Partition: b.partition, After: "l", Before: "m"}, more, everything)
	if !done {
		return err
	}
	return b.Update(ctx, func(t *schema.Totals) { t.FullScan.Saved = false })
}
