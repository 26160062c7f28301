package explain

import (
	"context"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Judge gives rows of a table the verdicts that its vacuum would give them now. If the caller may
// not read the lake, it goes by the rows alone, and returns a note that says so.
func Judge(ctx context.Context, deps job.Deps, partition *ledger.Partition, rows []ledger.Entry, visit func(*verdict.Verdict)) (notes []string, _ error) {
	orders, err := deps.Ledger.Orders(ctx)
	if err != nil {
		return nil, err
	}
	sources := evidence.SourcesOf(deps, partition, orders)
	t := &sources.Totals
	rules, err := evidence.ReadRules(ctx, sources, partition, t.VacuumSettings)
	if err != nil {
		return nil, err
	}
	var waiting []ledger.Entry
	asked := map[string]bool{}
	for _, row := range rows {
		if row.IndexKey == "" { // no vacuum ever looks at it
			visit(byRow(t, row, rules, sources.At))
		} else {
			waiting, asked[row.Path] = append(waiting, row), true
		}
	}
	if len(waiting) == 0 {
		return nil, nil
	}
	if t.VacuumSettings.Limited() { // the older files take their share first
		if waiting, err = withRestOfIndex(ctx, partition, waiting, asked); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(waiting, ledger.OldestFirst)
	gathered, err := evidence.Gather(ctx, sources, waiting)
	if auth.Denied(err) {
		gathered.Evidence, err = evidence.FromRows(t, sources.At, gathered.Files...), nil
		notes = []string{"You may not read the lake, so this comes from the ledger alone; a vacuum reads the logs too, and may keep more"}
	}
	if err != nil {
		return nil, err
	}
	for _, v := range verdict.Decide(gathered.Evidence, rules, sources.At) {
		if asked[v.File.Path] {
			visit(&v)
		}
	}
	return notes, nil
}

func byRow(t *schema.Totals, row ledger.Entry, rules verdict.Rules, now time.Time) *verdict.Verdict {
	rules.Limit = classify.Count{} // which cannot be told of one file alone
	return &verdict.Decide(evidence.FromRows(t, now, verdict.File{File: row.File.File}), rules, now)[0]
}

func withRestOfIndex(ctx context.Context, partition *ledger.Partition, rows []ledger.Entry, has map[string]bool) ([]ledger.Entry, error) {
	for _, clock := range classify.Clocks {
		for entry, err := range partition.Waiting(ctx, clock, "") {
			if err != nil {
				return nil, err
			}
			if !has[entry.Path] {
				rows = append(rows, entry)
			}
		}
	}
	return rows, nil
}
