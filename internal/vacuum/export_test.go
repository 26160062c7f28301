package vacuum

import (
	"context"

	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/ledger"
)

// PlannedOf returns the candidates that the gate lets through.
func PlannedOf(ctx context.Context, j *job.Job, candidates []ledger.Entry) (paths []string, _ error) {
	r, err := newRun(ctx, j, Options{})
	if err != nil {
		return nil, err
	}
	plan, err := r.newPlan(ctx, candidates)
	for _, d := range plan.decisions {
		if d.MayGo() {
			paths = append(paths, d.File.Path)
		}
	}
	return paths, err
}
