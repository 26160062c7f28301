package vacuum

import (
	"context"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/search"
	"github.com/deltaledger/deltaledger/ledger"
)

const leftForNextSearch = "the youngest files wait for the next search"

// clockSkew allows for a writer's clock, and for storage's whole seconds.
const clockSkew = time.Minute

// searchFirst has the container searched, and returns the candidates that may be planned after that. A clone
// made before a file's removal needs that file, so the search must have begun after the file's wait did.
func (r *run) searchFirst(ctx context.Context, candidates []ledger.Entry) ([]ledger.Entry, error) {
	since := r.startedAt
	if !r.rules.OlderFiles { // whose dates say nothing
		since = classify.Earliest(since, candidates[len(candidates)-1].Wait().Since.Add(clockSkew))
	}
	covers, goOn, err := r.search(ctx, since, candidates)
	if !goOn || err != nil {
		return nil, err
	}
	// A search that took several jobs may be older than the last candidates, which are left to the next vacuum.
	late := slices.IndexFunc(candidates, func(c ledger.Entry) bool { return c.Wait().Since.After(covers) })
	if !covers.IsZero() && late >= 0 && !r.Search.ByCommand {
		if candidates, r.leftSome = candidates[:late], true; late == 0 {
			r.result.Stopped, r.result.Waiting = leftForNextSearch, true
		}
	}
	return candidates, nil
}

// search reports whether the vacuum may go on, and the time that the search covers if it was complete.
func (r *run) search(ctx context.Context, since time.Time, candidates []ledger.Entry) (covers time.Time, goOn bool, _ error) {
	if r.Search == nil {
		return covers, true, r.noteGap(ctx, "")
	}
	outcome, err := r.Search.Ensure(ctx, r.Job, since)
	switch r.result.Warnings = outcome.Denied; {
	case err != nil:
		return covers, false, err
	case outcome.Gap != "" && r.Search.Patient:
		return covers, true, r.noteGap(ctx, outcome.Gap)
	case outcome.Gap != "":
		return covers, false, r.stopAtGap(ctx, outcome, candidates)
	case outcome.Covers.IsZero():
		if r.result.Paused = outcome.Paused; !outcome.Paused {
			r.result.Stopped, r.result.Waiting = "another job is searching the container for clones and streams", true
		}
		return covers, false, nil
	case len(outcome.Denied) > 0: // the app may be no better off
		return covers, true, nil
	}
	return outcome.Covers, true, r.noteGap(ctx, "")
}

// stopAtGap ends a vacuum whose search is incomplete. It makes a plan only so that any other cause shows too.
func (r *run) stopAtGap(ctx context.Context, outcome search.Outcome, candidates []ledger.Entry) error {
	if err := r.noteGap(ctx, outcome.Gap); err != nil {
		return err
	}
	if _, err := r.newPlan(ctx, candidates); err != nil {
		return err
	}
	if r.result.Stopped, r.result.Waiting = outcome.Gap, !r.Search.ByCommand; r.Search.ByCommand {
		return &Refusal{outcome.Gap}
	}
	return r.Partition.Update(ctx, func(t *schema.Totals) { t.Rest(outcome.RetryAt) })
}

func (r *run) noteGap(ctx context.Context, gap string) error {
	if r.Partition.Totals().Warning(schema.SearchIncomplete).Text == gap {
		return nil
	}
	return r.Partition.Update(ctx, func(t *schema.Totals) { t.NoteSearch(gap, r.Now()) })
}

// noteStreams raises the warning about a stream that the last relist did not know of. The next one clears it.
func (r *run) noteStreams(ctx context.Context, logs *evidence.Logs, kept []decision) error {
	if raised := r.Partition.Totals().Warning(schema.StreamBehind); !r.asStored || raised.Text != "" && !raised.From.After(r.Now()) {
		return nil
	}
	for _, d := range kept {
		if warning := logs.StreamBehind(d.File.Need, d.DueAt); warning.Text != "" {
			return r.Partition.Update(ctx, func(t *schema.Totals) { t.Warn(warning) })
		}
	}
	return nil
}
