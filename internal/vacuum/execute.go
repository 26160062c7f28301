package vacuum

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

// execute carries a plan out, a thousand decisions at a time.
func (r *run) execute(ctx context.Context, plan Plan) error {
	for round := range slices.Chunk(plan.decisions, tablestore.MaxPageSize) {
		if stays := slices.IndexFunc(round, r.keeps); plan.inOrder && stays >= 0 {
			round, r.halted = round[:stays+1], true
		}
		planned, kept := r.count(round)
		err := cmp.Or(r.repairRows(ctx, kept), r.noteStreams(ctx, plan.logs, kept))
		if err == nil && r.Delete && len(planned) > 0 {
			err = r.deleteFiles(ctx, plan, planned)
		}
		if err != nil || r.result.Stopped != "" {
			return err
		}
		for _, d := range round {
			if until := d.Find(classify.KeptByLimit).Until; d.Reclaimable() && !until.IsZero() {
				r.result.LimitedUntil = classify.Earliest(r.result.LimitedUntil, until)
			} else if r.result.LimitedUntil.IsZero() && d.entry.Key != "" {
				r.result.Through[d.entry.Wait().Clock] = d.entry.Key
			}
		}
		r.Progress("vacuuming", r.result.Planned.Files+r.result.Kept.Files, r.Partition.Totals().Due.Files+r.result.Deleted.Files)
		if plan.inOrder && r.halted {
			break
		}
		if r.result.Paused = len(round) == tablestore.MaxPageSize && r.Delete && !r.More(); r.result.Paused {
			break
		}
	}
	return nil
}

func (r *run) keeps(d decision) bool { return !d.MayGo() && (r.Delete || !d.Plannable()) }

// count sorts decisions by their verdicts, and reports those that need no delete.
func (r *run) count(round []decision) (planned, kept []decision) {
	for _, d := range round {
		if r.keeps(d) {
			kept = append(kept, d)
			if r.result.Kept.Add(1, d.File.Bytes); d.Need().Keeps() {
				r.result.Held++
			}
			r.Report(File{Finding: d.Finding()})
			continue
		}
		planned = append(planned, d)
		if r.result.Planned.Add(1, d.File.Bytes); d.State == classify.Orphan {
			r.result.Orphans.Add(1, d.File.Bytes)
		}
		r.result.Clutter.Add(d.State, d.File.Bytes)
		r.noteTaken(d)
		if r.rules.Limit != (classify.Count{}) { // for the next plan
			r.rules.Deleted = append(r.rules.Deleted, verdict.Deletion{At: r.sources.At, Bytes: d.File.Bytes})
		}
		if !r.Delete {
			r.Report(File{Finding: r.finding(d), Outcome: schema.Planned, WrittenAt: d.entry.WrittenAt, ETag: d.entry.BlobETag, RemovedIn: d.entry.RemovedIn})
		}
	}
	return planned, kept
}

// finding says so if a planned file goes only because of a short --retain.
func (r *run) finding(d decision) verdict.Finding {
	inForce := classify.Periods{Retention: r.overridden, Grace: r.rules.Grace}
	if r.overridden == 0 || d.Clock == classify.Never || inForce.Due(d.Wait, r.sources.At) {
		return d.Finding()
	}
	return d.Overridden(r.Actor.Override, r.overridden)
}

// recordingTimeout is how long a cancelled vacuum goes on recording what it did.
const recordingTimeout = time.Minute

// deleteFiles writes the audit first, so that whoever comes after a crash can tell
// our deletes from anybody else's.
func (r *run) deleteFiles(ctx context.Context, plan Plan, planned []decision) error {
	logs := plan.logs
	slices.SortStableFunc(planned, func(a, b decision) int { return a.Cutoff.Compare(b.Cutoff) })
	name := r.Partition.NewAuditBatch()
	if err := r.Partition.Update(ctx, func(t *schema.Totals) { t.StartDeletes(name) }); err != nil {
		return err
	}
	audit := make([]schema.Audit, len(planned))
	for i, c := range planned {
		audit[i] = schema.Audit{
			Path: c.File.Path, Bytes: c.File.Bytes, State: c.State, Reason: r.finding(c).Reason, Outcome: schema.Pending, At: r.Now().UTC(),
			RemovedIn: c.entry.RemovedIn, RemovedAt: c.entry.RemovedAt, Actor: r.Actor,
		}
	}
	if err := r.Partition.WriteAudit(ctx, name, audit); err != nil {
		return err
	}

	// From here on a cancellation stops the next batch, not the bookkeeping.
	steady, cancel := outlive(ctx, recordingTimeout)
	defer cancel()
	failure, outOfOrder := logs.CheckReferrers(ctx), false
	// A batch has one condition on age, so the files are grouped by their cutoff.
	for start := 0; start < len(planned); {
		end := start + 1
		for end < len(planned) && end-start < blobstore.MaxBatchSize && planned[end].Cutoff.Equal(planned[start].Cutoff) {
			end++
		}
		if failure == nil && r.result.Stopped == "" && !outOfOrder {
			failure = r.lookAgain(ctx, plan)
		}
		if failure == nil && r.result.Stopped == "" && !outOfOrder {
			failure = r.deleteBatch(steady, logs, planned[start:end], audit[start:end])
			outOfOrder = plan.inOrder && slices.ContainsFunc(audit[start:end], stayed)
		} else {
			for i := start; i < end; i++ {
				keep(&audit[i], "the vacuum stopped before its turn")
			}
		}
		start = end
	}
	failure, r.halted = cmp.Or(failure, r.checkForLosses(steady, logs, audit)), r.halted || outOfOrder

	err := recordOutcomes(steady, r.Job, name, audit, planned)
	for i, entry := range audit {
		switch entry.Outcome {
		case schema.Deleted:
			r.result.Deleted.Add(1, entry.Bytes)
		case schema.Failed, schema.Pending:
			r.result.Failed.Add(1, entry.Bytes)
			entry.Outcome = schema.Failed
		default:
		}
		finding := planned[i].Finding()
		finding.Reason = entry.Reason
		r.Report(File{Finding: finding, Outcome: entry.Outcome, RemovedIn: entry.RemovedIn})
	}
	return cmp.Or(err, failure)
}

// outlive returns a context that ends a grace period after ctx does.
func outlive(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-longer.Done():
		case <-time.After(grace):
			cancel()
		}
	})
	return longer, func() {
		stop()
		cancel()
	}
}

func stayed(entry schema.Audit) bool {
	return entry.Outcome != schema.Deleted && entry.Outcome != schema.Gone
}

func keep(entry *schema.Audit, why string) { entry.Outcome, entry.Reason = schema.Kept, why }

// lookAgain is the last thing before a batch: for new orders, then for new commits.
func (r *run) lookAgain(ctx context.Context, plan Plan) error {
	if err := r.Partition.CheckLease(ctx); err != nil {
		return err
	}
	if status, reason := r.Partition.Totals().Status(r.Now()); status != schema.StatusOK {
		r.result.Stopped = reason
		return nil
	}
	if err := r.checkOrders(ctx, plan.logs); err != nil || r.result.Stopped != "" {
		return err
	}
	for _, anchor := range plan.anchors {
		if holds, err := r.Root.Log().Holds(ctx, anchor); err != nil {
			return err
		} else if !holds {
			return r.stop(ctx, "somebody else changed the log during its clean-up", schema.PendingWork{Relist: true})
		}
	}
	return r.catchUp(ctx, plan.logs)
}

// checkOrders stops the vacuum if an order has been given that bears on the table, or on one whose files it may keep.
func (r *run) checkOrders(ctx context.Context, logs *evidence.Logs) error {
	orders, err := r.Ledger.Orders(ctx)
	if err != nil || !orders.ChangedSince(r.Orders, logs.Tables()) {
		return err
	}
	return r.stop(ctx, "the policy, the app's settings, a hold or a pin changed during the vacuum", schema.PendingWork{Reconcile: true})
}

// catchUp reads new commits, and stops the vacuum if they void its evidence.
func (r *run) catchUp(ctx context.Context, logs *evidence.Logs) error {
	if err := logs.CatchUp(ctx); err != nil || !logs.Since.Stale {
		return err
	}
	return r.stop(ctx, evidence.StaleReason, schema.PendingWork{Reconcile: true})
}

// deleteBatch returns an error if storage left any outcome open.
func (r *run) deleteBatch(ctx context.Context, logs *evidence.Logs, batch []decision, audit []schema.Audit) (failure error) {
	table := r.Root.Table
	var names []string
	var entries []*schema.Audit
	for i, c := range batch {
		if c.State != classify.Folder && logs.Since.Names(c.File.Path) {
			keep(&audit[i], "a commit named it after the plan was made")
			continue
		}
		names, entries = append(names, table.Prefix()+c.File.Path), append(entries, &audit[i])
	}
	if len(names) == 0 {
		return nil
	}
	var denial error
	var results []blobstore.Result
	if batch[0].State == classify.Folder {
		results = r.deleteFolders(ctx, batch)
	} else {
		results = r.Deleter.Delete(ctx, names, batch[0].Cutoff)
	}
	for i, result := range results {
		if result.Denied() {
			if denial = result.Err; result.Outcome == blobstore.Refused { // otherwise storage is asked
				keep(entries[i], "storage denied the delete")
			}
			continue
		}
		switch entry := entries[i]; result.Outcome {
		case blobstore.Deleted:
			entry.Outcome = schema.Deleted
		case blobstore.Absent:
			entry.Outcome, entry.Reason = schema.Gone, "somebody else had deleted it"
		case blobstore.TooYoung:
			keep(entry, "storage says that it was written inside the retention")
		case blobstore.InUse:
			keep(entry, "storage says that the folder is in use again")
		case blobstore.Refused:
			entry.Outcome, entry.Reason = schema.Failed, result.Err.Error()
		case blobstore.Unknown:
			failure = result.Err
		}
	}
	if denial != nil {
		failure = cmp.Or(failure, r.stopDenied(ctx, denial))
	}
	return failure
}

// stopDenied ends a vacuum that storage answered with 401 or 403. No file is at fault,
// and a new role can take half an hour to work, so the app soon tries again.
func (r *run) stopDenied(ctx context.Context, denial error) error {
	r.result.Stopped = "storage denied a delete, which needs the role Storage Blob Data Contributor; a new role can take 30 minutes to work"
	r.Log.Warn(r.result.Stopped, "account", r.Root.Table.Account, "table", r.Root.Table.String(), "error", denial)
	if r.result.Waiting = r.Automatic; !r.Automatic {
		return nil
	}
	return r.Partition.Update(ctx, func(t *schema.Totals) { t.NoteDenial(r.Now().UTC(), r.result.Stopped) })
}

// checkForLosses looks for a commit that landed between the last look and a
// delete. No vacuum can prevent that, so it is reported at once.
func (r *run) checkForLosses(ctx context.Context, logs *evidence.Logs, audit []schema.Audit) error {
	if err := logs.CatchUp(ctx); err != nil {
		return err
	}
	for _, entry := range audit {
		if (entry.Outcome == schema.Deleted || entry.Outcome == schema.Pending) && logs.Since.Adds(entry.Path) {
			r.result.Lost = append(r.result.Lost, entry.Path)
			r.Log.Error("a commit added a file as it was being deleted; `deltaledger undelete` brings it back if soft delete or versioning is on",
				"account", r.Root.Table.Account, "table", r.Root.Table.String(), "path", entry.Path)
		}
	}
	if len(r.result.Lost) == 0 {
		return nil
	}
	return r.stop(ctx, "a commit added files as they were being deleted", schema.PendingWork{Reconcile: true})
}
