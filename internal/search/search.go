// Package search looks through a container for the clones and stream checkpoints that nobody
// announced, and stores them in the ledger. What it finds is only read, and never adopted.
package search

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Searcher searches for one job of the app, or for one command however many tables that vacuums.
type Searcher struct {
	// Interval is how long a search stays good.
	Interval time.Duration
	// ByCommand means that it waits for nobody, and that a part which its caller may not read is only a warning.
	ByCommand bool
	// Patient means that no delete depends on it, so an incomplete search is not repeated before its time.
	Patient bool
	// StartedAt, if set, is when a command of many tables began. It makes one search of its own for them all,
	// since an earlier one is checked only against the first table's clones.
	StartedAt time.Time

	mu       sync.Mutex // held for a whole search, whose outcome the other tables wait for
	outcomes map[address.Table]Outcome
	// searched means that it has done more than rely on an earlier search. A job of the app does that once.
	searched bool
}

// Outcome is what is known of a container.
type Outcome struct {
	// Covers is a time at which all that was there has been seen. It is zero if nothing may be deleted.
	Covers time.Time
	// Gap says what could not be searched. The next try is not before RetryAt.
	Gap     string
	RetryAt time.Time
	// Paused means that time ran out, and another job can go on.
	Paused bool
	// Denied are the parts that a command has gone on without.
	Denied []string
}

const (
	// claimFor is how long other jobs leave a search to the one that last saved it.
	claimFor = 2 * time.Minute
	// resumeWithin is how long a saved place is good for.
	resumeWithin = time.Hour
	// rereadAfter is how long a table that is not followed and does not change goes unread.
	rereadAfter = 30 * 24 * time.Hour
)

// Ensure searches the container of the job's table, unless a search that is still good began at since or later.
func (s *Searcher) Ensure(ctx context.Context, j *job.Job, since time.Time) (outcome Outcome, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	container, since := j.Root.Table.At(""), cmp.Or(s.StartedAt, since)
	outcome, known := s.outcomes[container]
	incomplete := outcome.Covers.IsZero()
	hadItsTurn := s.searched && !s.ByCommand
	if known && (incomplete || !outcome.Covers.Before(since) || hadItsTurn) {
		return outcome, nil
	}
	if outcome, err = s.search(ctx, j, since); err != nil {
		return Outcome{}, err
	}
	if s.outcomes == nil {
		s.outcomes = map[address.Table]Outcome{}
	}
	s.outcomes[container] = outcome
	return outcome, nil
}

// Forget has the next [Searcher.Ensure] ask the ledger again.
func (s *Searcher) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.outcomes)
}

func (s *Searcher) search(ctx context.Context, j *job.Job, since time.Time) (_ Outcome, err error) {
	p := &pass{Job: j, Searcher: s, container: j.Root.At(""), since: since}
	if p.record, err = j.Ledger.Search(ctx, p.container.Table); err != nil {
		return Outcome{}, err
	}
	if p.registry, err = j.Ledger.Registry(ctx, p.container.Table); err != nil {
		return Outcome{}, err
	}
	record, now := &p.record, j.Now().UTC()
	good := !record.Covers.IsZero() && !record.Covers.Before(since) && now.Before(record.FinishedAt.Add(s.Interval))
	if record.Pass.StartedAt.IsZero() || good {
		moved, err := p.forgetMovedClones(ctx)
		if moved && err == nil {
			good = false
			p.record, err = j.Ledger.Search(ctx, p.container.Table)
		}
		if err != nil {
			return Outcome{}, err
		}
	}
	switch retryAt := s.retryAt(record.Search); {
	case good && s.ByCommand: // no app may be following the tables
		return p.recheck(ctx)
	case good:
		return Outcome{Covers: record.Covers}, nil
	case s.ByCommand:
	case now.Before(record.BusyUntil):
		return Outcome{}, nil
	case record.Pass.StartedAt.IsZero() && now.Before(retryAt):
		return Outcome{Gap: record.Gap, RetryAt: retryAt}, nil
	}
	saved := record.Pass
	suitsCommand := saved.Gap == "" && !saved.StartedAt.Before(since) // the app's rights are not its caller's
	if now.Sub(saved.SavedAt) > resumeWithin || s.ByCommand && !suitsCommand {
		record.Pass = schema.SearchPass{StartedAt: now}
	}
	if err := p.save(ctx, true); err != nil || p.overtaken && !s.ByCommand {
		return Outcome{}, err
	}
	s.searched = true
	return p.run(ctx)
}

// retryAt is at once at first, and an hour later once the gap has lasted.
func (s *Searcher) retryAt(record schema.Search) time.Time {
	switch lasted := record.GapAt.Sub(record.GapSince); {
	case record.Gap == "":
		return time.Time{}
	case s.Patient:
		return record.GapAt.Add(s.Interval)
	case lasted > time.Minute:
		return record.GapAt.Add(min(lasted/4, time.Hour))
	}
	return record.GapAt
}

// forgetMovedClones reports whether a clone of the job's table has lost its log, and may be elsewhere in the container now.
// The last search is then void, and one that was only found leaves the registry.
func (p *pass) forgetMovedClones(ctx context.Context) (moved bool, _ error) {
	clones := p.registry.Select(func(entry schema.Registration) bool {
		hadLog := entry.Presence != "" && entry.Presence != schema.Dropped
		return hadLog && p.container.Table.Contains(entry.Table) && evidence.ReachOf(entry, p.Root.Table) != evidence.Unrelated
	})
	hasLog := readEach(clones, func(clone schema.Registration) (bool, error) { return p.Lake.Root(clone.Table).IsTable(ctx) })
	for i, clone := range clones {
		if hasLog[i].value || hasLog[i].err != nil { // the vacuum meets that error too
			continue
		}
		moved = true
		if err := p.Ledger.VoidSearch(ctx, p.container.Table); err != nil {
			return true, err
		}
		if _, err := p.Ledger.Amend(ctx, clone.Table, forgetIfFound); err != nil {
			return true, err
		}
	}
	return moved, ctx.Err()
}

func forgetIfFound(entry *schema.Registration) {
	if entry.Presence == schema.Found {
		*entry = schema.Registration{Table: entry.Table}
	}
}
