package vacuum

import (
	"context"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// failureRest is how long the automatic vacuum leaves a file that it could not delete.
const failureRest = 23 * time.Hour

// Recover records the outcome of the deletes that an earlier job died in.
func Recover(ctx context.Context, j *job.Job) error {
	batch := j.Partition.Totals().Vacuum.Pending
	var audit []schema.Audit
	for entry, err := range j.Partition.AuditOfBatch(ctx, batch) {
		if err != nil {
			return err
		}
		audit = append(audit, entry)
	}
	return recordOutcomes(ctx, j, batch, audit, nil)
}

// recordOutcomes writes the outcomes of the pending batch to the audit and the rows. The
// transaction that ends the batch also counts it, so it is counted once. Planned,
// if it is at hand, saves reading the rows and asking storage.
func recordOutcomes(ctx context.Context, j *job.Job, name string, audit []schema.Audit, planned []decision) error {
	now := j.Now().UTC()
	if err := resolve(ctx, j, audit); err != nil {
		return err
	}
	if err := j.Partition.WriteAudit(ctx, name, audit); err != nil {
		return err
	}
	var reclaimed classify.Count
	var gone schema.Clutter
	t, batch := j.Partition.Totals(), j.Batch()
	for i, entry := range audit {
		if !stayed(entry) {
			gone.Add(entry.State, entry.Bytes)
		}
		if entry.State == classify.Folder { // which has no row and no bytes
			continue
		}
		if entry.Outcome == schema.Deleted {
			reclaimed.Add(1, entry.Bytes)
		}
		if entry.Outcome == schema.Deleted && t.HasSideFiles {
			for _, side := range classify.SideFiles(entry.Path) {
				batch.Edit(side, func(d *ledger.Draft) { d.Detached = d.Present && t.Layout.Described(side) == entry.Path })
			}
		}
		var plannedAs *classify.Stored
		if planned != nil {
			plannedAs = &planned[i].entry.Stored
		}
		if planned != nil && planned[i].entry.Key != "" {
			batch.Know(*planned[i].entry)
		}
		batch.Edit(entry.Path, func(d *ledger.Draft) {
			switch {
			case entry.Outcome == schema.Failed:
				d.Failure, d.RetryAt = entry.Reason, now.Add(failureRest)
			case entry.Outcome != schema.Kept && plannedAs != nil && (d.Same(*plannedAs) || !d.Present):
				d.Stored, d.Failure, d.RetryAt = classify.Stored{}, "", time.Time{}
				d.Touch()
			default:
				d.AskStorage()
			}
		})
	}
	return batch.Commit(ctx, func(t *schema.Totals, _ classify.Tally) { t.FinishDeletes(name, reclaimed, gone, now) })
}

// resolve asks storage about the entries that are still pending. One that is gone
// counts as ours, since we had announced its delete.
func resolve(ctx context.Context, j *job.Job, audit []schema.Audit) error {
	var open []string
	for _, entry := range audit {
		if entry.Outcome == schema.Pending && entry.State != classify.Folder {
			open = append(open, entry.Path)
		}
	}
	found, err := j.Root.Look(ctx, open)
	if err != nil {
		return err
	}
	for i, entry := range audit {
		if entry.Outcome != schema.Pending {
			continue
		}
		_, present := found[entry.Path]
		if entry.State == classify.Folder {
			if present, err = j.Root.HasDirectory(ctx, entry.Path); err != nil {
				return err
			}
		}
		if audit[i].Outcome = schema.Deleted; present {
			keep(&audit[i], "the vacuum was interrupted before its delete went through")
		}
	}
	return nil
}
