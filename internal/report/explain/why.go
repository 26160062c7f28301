package explain

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Deleted is the state of a file that deltaledger deleted.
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
	trace, err := Lake{deps}.Trace(ctx, Place{partition.Table(), path})
	return trace.Answer, err
}

// judgeStored gives the verdict on a file that storage has.
func judgeStored(ctx context.Context, deps job.Deps, partition *ledger.Partition, entry ledger.Entry) (answer Answer, _ error) {
	t := partition.Totals()
	notes, err := Judge(ctx, deps, partition, []ledger.Entry{entry}, func(v *verdict.Verdict) {
		answer = describe(v.Finding(), v.File.File)
		answer.HeldBy = heldBy(v, &t, deps.Now())
	})
	answer.Notes = notes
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
