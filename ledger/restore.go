package ledger

import (
	"context"
	"iter"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Deletion is the latest time that deltaledger deleted a file, or may have.
type Deletion struct {
	schema.Audit
	// Undone means that the audit also has the file's return.
	Undone bool
}

// auditSlack allows for the clocks of different machines, by which the audit is ordered.
const auditSlack = time.Hour

// AuditSince yields the entries from since on, newest first.
func (b *Partition) AuditSince(ctx context.Context, since time.Time) iter.Seq2[schema.Audit, error] {
	return func(yield func(schema.Audit, error) bool) {
		for entry, err := range b.Audit(ctx, "") {
			if err == nil && entry.At.Before(since.Add(-auditSlack)) {
				return
			}
			if wanted := err != nil || !entry.At.Before(since); wanted && !yield(entry, err) {
				return
			}
		}
	}
}

// Deletions returns, by path, the deletes since then of the files that keep accepts.
func (b *Partition) Deletions(ctx context.Context, since time.Time, keep func(schema.Audit) bool) (map[string]Deletion, error) {
	deletions, undone := map[string]Deletion{}, map[string]time.Time{}
	for entry, err := range b.AuditSince(ctx, since.Add(-auditSlack)) {
		if err != nil {
			return nil, err
		}
		switch deleted := entry.Outcome == schema.Deleted || entry.Outcome == schema.Pending; {
		case entry.Outcome == schema.Restored:
			undone[entry.Path] = classify.Latest(undone[entry.Path], entry.DeletedAt)
		case deleted && !entry.At.Before(since) && entry.At.After(deletions[entry.Path].At) && keep(entry):
			deletions[entry.Path] = Deletion{Audit: entry}
		}
	}
	for path, at := range undone {
		if deletion, found := deletions[path]; found {
			deletions[path] = Deletion{deletion.Audit, !at.Before(deletion.At)}
		}
	}
	return deletions, nil
}

// RecordRestores adds files that are back to the audit, and takes those that we had deleted
// out of Reclaimed. Their deletes stay in the audit, and so count against that day's limit.
func (b *Partition) RecordRestores(ctx context.Context, entries []schema.Audit) error {
	if err := b.FinishRestores(ctx); err != nil || len(entries) == 0 {
		return err
	}
	batch := b.NewAuditBatch()
	if err := b.Update(ctx, func(t *schema.Totals) { t.StartRestores(batch) }); err != nil {
		return err
	}
	if err := b.WriteAudit(ctx, batch, entries); err != nil {
		return err
	}
	return b.FinishRestores(ctx)
}

// FinishRestores counts what the audit has of the open batch, if there is one. After a
// crash, the files that it lacks still stand as deleted, and so go into the next batch.
func (b *Partition) FinishRestores(ctx context.Context) error {
	batch := b.totals.Restoring
	if batch == "" {
		return nil
	}
	var undone classify.Count
	for entry, err := range b.AuditOfBatch(ctx, batch) {
		if err != nil {
			return err
		}
		if !entry.DeletedAt.IsZero() {
			undone.Add(1, entry.Bytes)
		}
	}
	return b.Update(ctx, func(t *schema.Totals) { t.FinishRestores(batch, undone) })
}
