package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

type auditRow struct {
	schema.Audit
	Account string `stored:"Account"`
	Table   string `stored:"Table"`
	FileKey string `stored:"FileKey"` // to find a file by a filter that holds none of its name
}

// NewAuditBatch names a batch of deletes.
func (b *Partition) NewAuditBatch() string {
	return fmt.Sprintf("%s-%x", newestFirst(b.ledger.now()), b.totals.Sequence)
}

// WriteAudit writes or replaces the entries of a batch.
func (b *Partition) WriteAudit(ctx context.Context, batch string, entries []schema.Audit) error {
	ops := make([]tablestore.Op, len(entries))
	for i, entry := range entries {
		key := KeyOf(entry.Path)
		ops[i] = upsert(batch+"-"+key, tablestore.Encode(&auditRow{entry, b.table.Account, b.table.String(), key}))
	}
	return write(ctx, b.ledger.audit, b.partition, ops)
}

// AuditOfBatch yields the entries of one batch.
func (b *Partition) AuditOfBatch(ctx context.Context, batch string) iter.Seq2[schema.Audit, error] {
	return decodeAll[schema.Audit](ctx, b.ledger.audit, tablestore.Query{Partition: b.partition, After: batch + "-", Before: batch + "."})
}

// Audit yields the table's entries, newest first: all, or those of one path.
func (b *Partition) Audit(ctx context.Context, path string) iter.Seq2[schema.Audit, error] {
	query := tablestore.Query{Partition: b.partition}
	if path != "" {
		query.Column, query.Value = "FileKey", KeyOf(path)
	}
	return decodeAll[schema.Audit](ctx, b.ledger.audit, query)
}

// PruneAudit deletes the entries from before cutoff, for as long as more allows.
func (b *Partition) PruneAudit(ctx context.Context, cutoff time.Time, more func() bool) error {
	query := tablestore.Query{Partition: b.partition, After: newestFirst(cutoff)}
	_, err := prune(ctx, b.ledger.audit, query, more, everything)
	return err
}

func decodeAll[T any](ctx context.Context, table tablestore.Table, query tablestore.Query) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for row, err := range tablestore.Scan(ctx, table, query) {
			var value T
			if err == nil {
				value, err = tablestore.Decode[T](row.Body)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

func everything(tablestore.Entity) bool { return true }

// prune deletes the rows of query that are unwanted. It reports false if it left
// some, for lack of time or because somebody else deleted one of their batch.
func prune(ctx context.Context, table tablestore.Table, query tablestore.Query, more func() bool, unwanted func(tablestore.Entity) bool) (done bool, _ error) {
	var ops []tablestore.Op
	done = true
	flush := func() error {
		err := write(ctx, table, query.Partition, ops)
		ops = nil
		if _, gone := errors.AsType[*tablestore.Conflict](err); gone {
			done, err = false, nil
		}
		return err
	}
	for row, err := range tablestore.Scan(ctx, table, query) {
		if err != nil {
			return false, err
		}
		if unwanted(row) {
			ops = append(ops, tablestore.Op{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: row.Key}})
		}
		if len(ops) == tablestore.MaxOps {
			if err := flush(); err != nil || !more() {
				return false, err
			}
		}
	}
	err := flush()
	return done && err == nil, err
}

// DeletedSince sums the files that were deleted since then, or may have been.
func (b *Partition) DeletedSince(ctx context.Context, since time.Time) (sum classify.Count, _ error) {
	deletes, err := b.DeletesSince(ctx, since)
	for _, entry := range deletes {
		sum.Add(1, entry.Bytes)
	}
	return sum, err
}

// DeletesSince returns those files, the oldest first.
func (b *Partition) DeletesSince(ctx context.Context, since time.Time) (deletes []verdict.Deletion, _ error) {
	// A batch is named when it starts, a little before its deletes.
	for entry, err := range decodeAll[schema.Audit](ctx, b.ledger.audit, tablestore.Query{Partition: b.partition, Before: newestFirst(since.Add(-time.Minute))}) {
		if err != nil {
			return nil, err
		}
		if entry.Outcome == schema.Deleted || entry.Outcome == schema.Pending {
			deletes = append(deletes, verdict.Deletion{At: entry.At, Bytes: entry.Bytes})
		}
	}
	slices.SortFunc(deletes, func(a, b verdict.Deletion) int { return a.At.Compare(b.At) })
	return deletes, nil
}
