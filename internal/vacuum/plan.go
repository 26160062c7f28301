package vacuum

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Plan is the verdicts on some candidates, and the deleter's only input. Only this file makes one.
type Plan struct {
	decisions []decision
	// logs are what the verdicts rest on. The deleter checks that they still stand.
	logs *evidence.Logs
	// inOrder means that no file may go after one that stays. Nor may any once one of the anchors has changed.
	inOrder bool
	anchors []delta.Position
}

// decision is a candidate's row and its verdict. For a log file or a folder, the row is made from the listing and has no key.
type decision struct {
	entry *ledger.Entry
	*verdict.Verdict
}

// newPlan gathers the evidence on data files, and decides.
func (r *run) newPlan(ctx context.Context, candidates []ledger.Entry) (Plan, error) {
	candidates = slices.DeleteFunc(candidates, r.leftOut) // wherever they came from
	gathered, err := r.gather(ctx, candidates)
	if gathered == nil {
		return Plan{}, err
	}
	return planOf(gathered, candidates, verdict.Decide(gathered.Evidence, r.rules, r.sources.At)), nil
}

// newCleanupPlan decides on log files or folders that have expired by cutoff.
func (r *run) newCleanupPlan(gathered *evidence.Gathered, state classify.State, expired []blobstore.Blob, cutoff time.Time) Plan {
	about, entries := gathered.Evidence, make([]ledger.Entry, len(expired))
	about.Files = make([]verdict.File, len(expired))
	for i, blob := range expired {
		about.Files[i].File = classify.File{Path: blob.Name, Stored: job.Stored(blob)}
		entries[i].File = schema.File{File: about.Files[i].File, State: state}
		cutoff = classify.Latest(cutoff, blob.WrittenAt) // a checkpoint goes with its commit, however much later it was written
	}
	return planOf(gathered, entries, verdict.DecideExpired(about, state, cutoff, r.rules, r.sources.At))
}

func planOf(gathered *evidence.Gathered, entries []ledger.Entry, verdicts []verdict.Verdict) Plan {
	plan := Plan{logs: gathered.Logs, decisions: make([]decision, len(verdicts))}
	for i := range verdicts {
		plan.decisions[i] = decision{&entries[i], &verdicts[i]}
	}
	return plan
}

// gather reads the evidence, and carries out the repairs that this calls for. It returns nil unless every check is proved.
func (r *run) gather(ctx context.Context, candidates []ledger.Entry) (*evidence.Gathered, error) {
	orders, err := r.Ledger.Verify(ctx)
	if err != nil {
		return nil, err
	}
	sources := r.sources
	if sources.Totals = r.Partition.Totals(); orders.Lost() != "" {
		sources.Orders = orders
	}
	gathered, err := evidence.Gather(ctx, sources, candidates)
	if err = cmp.Or(err, gathered.Repairs.Apply(ctx, r.Job)); err != nil {
		return nil, err
	}
	check, failed := gathered.Failed()
	if !failed || check.Source == schema.FromOthers {
		if err := r.noteBlocker(ctx, check.Blocker); err != nil {
			return nil, err
		}
	}
	if failed {
		r.result.Stopped = check.Reason
		if check.Code != "" {
			return nil, &Refusal{check.Reason}
		}
		r.result.Waiting = gathered.Repairs.Work == schema.PendingWork{}
		return nil, nil
	}
	if r.Search != nil && gathered.Repairs.StreamGone() { // this plan still keeps its files, and the next needs another search
		r.Search.Forget()
	}
	return gathered, nil
}

// noteBlocker has the table's row show what other tables have just shown. The zero blocker is nothing.
func (r *run) noteBlocker(ctx context.Context, blocker schema.Blocker) error {
	var found schema.Blockers
	if blocker.Code != "" {
		found = schema.Blockers{blocker}
	}
	if slices.Equal(r.Partition.Totals().Findings.From(schema.FromOthers), found) {
		return nil
	}
	return r.Partition.Update(ctx, func(t *schema.Totals) { t.Findings = t.Findings.Replace(schema.FromOthers, found...) })
}
