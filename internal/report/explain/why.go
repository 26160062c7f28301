package explain

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Deleted is the state of a file that a vacuum of ours deleted.
const Deleted classify.State = "deleted"

// Answer is all that is known of one file.
type Answer struct {
	verdict.Finding
	WrittenAt time.Time `json:",omitzero"`
	RemovedAt time.Time `json:",omitzero"`
	// RemovedIn and Operation are those of the commit that removed it.
	RemovedIn int64     `json:",omitzero"`
	Operation string    `json:",omitzero"`
	DeletedAt time.Time `json:",omitzero"`
	// GoneAt is when the ledger learnt that somebody else had deleted it.
	GoneAt time.Time `json:",omitzero"`
	// MaskedRows are those that a deletion vector hides.
	MaskedRows int64 `json:",omitzero"`
	// HeldBy is what keeps it, apart from its age.
	HeldBy string `json:",omitzero"`
	// Notes say what could not be read.
	Notes []string `json:",omitzero"`
}

// Why explains the file at path, which is relative to the root.
func Why(ctx context.Context, deps job.Deps, partition *ledger.Partition, path string) (Answer, error) {
	entry, known, err := partition.File(ctx, path)
	if err != nil {
		return Answer{}, err
	}
	t, file := partition.Totals(), entry.File.File
	if !file.Present && !file.Needed() {
		if answer, found, err := whyGone(ctx, partition, entry.File); found || err != nil {
			return answer, err
		}
	}
	if !known && t.Layout.Owns(path) {
		return Answer{}, fmt.Errorf("the ledger of %s knows no file %q; give the path as `deltaledger files` shows it, or run `deltaledger sync %s` if it is new",
			partition.Table(), path, schema.ShellQuote(partition.Table().String()))
	}
	var answer Answer
	notes, err := Judge(ctx, deps, partition, []ledger.Entry{entry}, func(v *verdict.Verdict) {
		answer = describe(v.Finding(), v.File.File)
		answer.HeldBy = heldBy(v, &t, deps.Now())
	})
	answer.Notes = notes
	if answer.State == classify.Missing && !entry.GoneAt.IsZero() {
		answer.GoneAt = entry.GoneAt
		answer.Reason += "; deltaledger learnt of that " + classify.Moment(entry.GoneAt)
	}
	return answer, err
}

func heldBy(v *verdict.Verdict, t *schema.Totals, now time.Time) string {
	switch status, reason := t.Status(now); {
	case v.State != classify.Removed && v.State != classify.Orphan:
	case status != schema.StatusOK:
		return "the table is " + status + ": " + reason
	case v.Keep.By == classify.KeptByBlocker:
		return v.Keep.Who
	case v.Need().Keeps():
		return v.Need().Who + " needs it"
	case !v.Reclaimable():
	case !v.MayGo():
		return strings.TrimPrefix(verdict.Explain(v.Keep), "kept because ")
	case v.File.Failure != "":
		return v.File.Failure
	case t.VacuumSettings.Mode != schema.Delete:
		return fmt.Sprintf("the table's vacuum mode is %s; `deltaledger vacuum` deletes it now", t.VacuumSettings.Mode)
	}
	return ""
}

func describe(finding verdict.Finding, file classify.File) Answer {
	answer := Answer{Finding: finding, WrittenAt: file.WrittenAt}
	if !file.Needed() {
		answer.RemovedAt, answer.RemovedIn, answer.Operation = file.RemovedAt, file.RemovedIn, file.Operation
	}
	return answer
}

// whyGone asks the audit, and then the row, which stays for a while after its file.
func whyGone(ctx context.Context, partition *ledger.Partition, row schema.File) (Answer, bool, error) {
	var last schema.Audit
	for entry, err := range partition.Audit(ctx, row.Path) {
		if err != nil {
			return Answer{}, false, err
		}
		if entry.Outcome == schema.Deleted || entry.Outcome == schema.Gone || entry.Outcome == schema.Restored {
			last = entry
			break
		}
	}
	row.Merge(classify.Logged{RemovedAt: last.RemovedAt, RemovedIn: last.RemovedIn})
	answer := describe(verdict.Finding{Path: row.Path, Bytes: last.Bytes, State: classify.Gone}, row.File)
	switch {
	case last.Outcome == schema.Deleted:
		answer.State, answer.DeletedAt = Deleted, last.At
		answer.Reason = fmt.Sprintf("deleted by deltaledger %s (%s)", classify.Moment(last.At), last.Reason)
		return answer, true, nil
	case last.Outcome == schema.Gone:
		answer.GoneAt = classify.Earliest(last.At, row.GoneAt)
	case row.State == classify.Gone:
		answer.GoneAt = row.GoneAt
	}
	answer.Reason = "no longer in storage; somebody else deleted it, and deltaledger learnt of that " + classify.Moment(answer.GoneAt)
	return answer, !answer.GoneAt.IsZero(), nil
}

// CountMaskedRows asks the log about a live file, since the ledger does not count rows. A log that is refused leaves 0.
func (a *Answer) CountMaskedRows(ctx context.Context, root blobstore.Root, partition *ledger.Partition) error {
	if a.State != classify.Live {
		return nil
	}
	query := delta.Query{Version: -1, Near: max(partition.Totals().Delta.Version(), 0), Keep: func(path string) bool { return classify.AsStored(path) == a.Path }}
	snapshot, err := root.Log().Read(ctx, query)
	if _, refused := errors.AsType[*delta.Refusal](err); refused {
		return nil
	}
	if err != nil {
		return err
	}
	for file := range snapshot.Files() {
		a.MaskedRows += file.MaskedRows
	}
	return nil
}
