package vacuum

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Restore brings the files back, once a pin keeps all that are wanted. It decides from storage
// and the audit alone, so running it again finishes whatever an earlier run left.
func (u *Undelete) Restore(ctx context.Context, j *job.Job) error {
	if err := j.Partition.FinishRestores(ctx); err != nil {
		return err
	}
	// A vacuum may have taken more between the plan and the pin.
	if err := u.find(ctx, j.Partition); err != nil {
		return err
	}
	if err := u.prepareRows(ctx, j); err != nil {
		return err
	}
	restore := func(file *Recoverable) {
		if result, err := u.Root.Undelete(ctx, file.Path, file.size); err != nil {
			file.fail(err)
		} else {
			file.found(result.Blob, "")
		}
	}
	// Without its newest commit, a log would pass for whole at an earlier version, and a writer would go on from there.
	if i := slices.IndexFunc(u.Files, func(file Recoverable) bool { return file.Path == u.newestCommit && file.Outcome == "" }); i >= 0 {
		if restore(&u.Files[i]); u.Files[i].Outcome == schema.Failed {
			return fmt.Errorf("%s must come back before the rest of the log: %s", u.newestCommit, u.Files[i].Reason)
		}
	}
	failure := u.eachAbsent(ctx, "restoring", restore)
	var entries []schema.Audit
	for i := range u.Files {
		file := &u.Files[i]
		if !file.back {
			continue
		}
		file.Outcome, file.Reason = schema.Restored, fmt.Sprintf("version %d needs it", u.Version)
		if !u.Since.IsZero() {
			file.Reason = "it had been deleted since " + classify.Moment(u.Since)
		} else if u.Version < 0 {
			file.Reason = "the latest version needs it"
		}
		state := cmp.Or(file.deletion.State, classify.Gone)
		if inLog(file.Path) {
			state = classify.Log
		}
		entries = append(entries, schema.Audit{
			Path: file.Path, Bytes: file.Bytes, State: state, Reason: file.Reason, Outcome: schema.Restored, At: j.Now().UTC(),
			RemovedIn: file.deletion.RemovedIn, RemovedAt: file.deletion.RemovedAt, DeletedAt: file.DeletedAt, Actor: schema.Actor{By: u.By, Via: schema.ViaUndelete},
		})
	}
	steady, cancel := outlive(ctx, recordingTimeout)
	defer cancel()
	return cmp.Or(j.Partition.RecordRestores(steady, entries), failure)
}

func inLog(path string) bool { return strings.HasPrefix(path, delta.LogFolder+"/") }

// prepareRows asks for the relist that will find the files, since no event tells of them. A file
// that has no row any more first gets one with its last removal. Without that it would pass for an orphan.
func (u *Undelete) prepareRows(ctx context.Context, j *job.Job) error {
	rowless := map[string]ledger.Deletion{}
	for _, file := range u.Files {
		if file.Outcome == "" && !inLog(file.Path) {
			rowless[file.Path] = file.deletion
		}
	}
	for row, err := range j.Partition.Rows(ctx, slices.Sorted(maps.Keys(rowless))) {
		if err != nil {
			return err
		}
		delete(rowless, row.Path)
	}
	t, batch := j.Partition.Totals(), j.Batch()
	open := slices.DeleteFunc(slices.Sorted(maps.Keys(rowless)), func(path string) bool { return rowless[path].State == classify.Orphan })
	past, read := new(evidence.Past), int64(0)
	if len(open) > 0 {
		var err error
		past, err = evidence.ReadPast(ctx, u.Root, t.Delta.Version(), u.Version, t.Layout, evidence.InterestIn(open).Has, func(past *evidence.Past) bool {
			read++
			u.Progress("reading commits", read, 0)
			for len(open) > 0 && !classify.Latest(past.Files[open[0]].RemovedAt, past.Files[open[0]].ChangedAt).IsZero() {
				open = open[1:]
			}
			return len(open) > 0
		})
		if err != nil {
			return err
		}
	}
	for path, deletion := range rowless {
		logged := past.Files[path]
		logged.Uses = nil
		logged.Merge(classify.Logged{RemovedAt: deletion.RemovedAt, RemovedIn: deletion.RemovedIn})
		batch.Edit(path, func(d *ledger.Draft) {
			d.Merge(logged)
			d.Touch()
		})
	}
	return batch.Commit(ctx, func(t *schema.Totals, _ classify.Tally) { t.Request(schema.PendingWork{Relist: true, Clones: true}, 0) })
}
