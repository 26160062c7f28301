package engine

import (
	"context"
	"errors"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/track"
	"github.com/deltaledger/deltaledger/ledger"
)

// A brief job follows a few small commits inside the invocation that stored their events, which is
// billed a whole second anyway. It is the queue's job under the same lease, but it cannot delete,
// and leaves any other step, and whatever it has no time for, to the queue.
const (
	briefCommits     = 100
	briefCommitBytes = 128 << 10
	briefJobsAtOnce  = 32
	// These count from the events' arrival, and have a batch answered within 5 seconds.
	briefLatestStart = 2 * time.Second
	briefLatestEnd   = 3500 * time.Millisecond
)

// isBrief reports whether a table seems to need no more than its new commits followed.
func (e *Engine) isBrief(news track.News) bool {
	t := news.Partition.Totals()
	healthy := t.Delta.Following && t.Failures == 0 && t.Deaths == 0 && t.Lease.Holder == ""
	small := news.CommitBytes <= briefCommitBytes && t.AnnouncedVersion-t.Delta.Cursor.Version <= briefCommits
	return healthy && small && !t.NeedsListing(false) && !e.relistDue(&t)
}

// followBriefly returns the tables that still need a job from the queue. It cannot fail, since the events are stored.
func (e *Engine) followBriefly(ctx context.Context, news track.News) []address.Table {
	table := news.Partition.Table()
	wait := time.Until(news.ArrivedAt.Add(briefLatestStart))
	if wait <= 0 || !e.isBrief(news) {
		return []address.Table{table}
	}
	select {
	case e.briefJobs <- struct{}{}:
		defer func() { <-e.briefJobs }()
	case <-time.After(wait):
		return []address.Table{table}
	}
	// It is cancelled and not given a deadline, which would count as the table's failure.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(time.Until(news.ArrivedAt.Add(briefLatestEnd)), cancel).Stop()

	j, err := e.run(ctx, jobSpec{root: e.Lake.Root(table), brief: &news, more: func() bool { return false }, progress: job.Silent})
	switch {
	case errors.Is(err, ledger.ErrBusy):
		return nil // the lease's holder, or else the timer, sees to the pending work
	case err == nil:
		return followUps(j)
	case ctx.Err() == nil:
		e.Log.Warn("a commit is left to the queue", "account", table.Account, "table", table.String(), "error", err)
	}
	if j == nil {
		return []address.Table{table}
	}
	return append(j.Woken, table)
}

func isBriefStep(step schema.Step) bool {
	return step == schema.FollowCommits || step == schema.CountDue || step == schema.Idle
}
