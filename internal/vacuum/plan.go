package vacuum

import (
	"cmp"
	"context"
	"slices"

	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Plan is the verdicts on some candidates, and the deleter's only input. Only newPlan makes one.
type Plan struct {
	decisions []decision
	// logs are what the verdicts rest on. The deleter checks that they still stand.
	logs *evidence.Logs
}

// decision is a candidate's row and its verdict.
type decision struct {
	entry *ledger.Entry
	*verdict.Verdict
}

// newPlan gathers the evidence, carries out the repairs that this calls for, and decides.
func (r *run) newPlan(ctx context.Context, candidates []ledger.Entry) (Plan, error) {
	candidates = slices.DeleteFunc(candidates, r.leftOut) // wherever they came from
	orders, err := r.Ledger.Verify(ctx)
	if err != nil {
		return Plan{}, err
	}
	sources := r.sources
	if sources.Totals = r.Partition.Totals(); orders.Lost() != "" {
		sources.Orders = orders
	}
	gathered, err := evidence.Gather(ctx, sources, candidates)
	if err = cmp.Or(err, gathered.Repairs.Apply(ctx, r.Job)); err != nil {
		return Plan{}, err
	}
	check, failed := gathered.Failed()
	if !failed || check.Source == schema.FromOthers {
		if err := r.noteBlocker(ctx, check.Blocker); err != nil {
			return Plan{}, err
		}
	}
	if failed {
		r.result.Stopped = check.Reason
		if check.Code != "" {
			return Plan{}, &Refusal{check.Reason}
		}
		r.result.Waiting = gathered.Repairs.Work == schema.PendingWork{}
		return Plan{}, nil
	}
	if r.Search != nil && gathered.Repairs.StreamGone() { // this plan still keeps its files, and the next needs another search
		r.Search.Forget()
	}
	verdicts := verdict.Decide(gathered.Evidence, r.rules, sources.At)
	plan := Plan{logs: gathered.Logs, decisions: make([]decision, len(verdicts))}
	for i := range verdicts {
		plan.decisions[i] = decision{&candidates[i], &verdicts[i]}
	}
	return plan, nil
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
