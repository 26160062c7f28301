package vacuum

import (
	"context"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/cleanup"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/ledger"
)

// gatherForCleanup makes the checks that a data file would need, and learns the table's pins and streams. It returns nil if nothing may go.
func (r *run) gatherForCleanup(ctx context.Context, searchedSince time.Time) (*evidence.Gathered, error) {
	none := []ledger.Entry{}
	if _, goOn, err := r.search(ctx, searchedSince, none); !goOn || err != nil {
		return nil, err
	}
	return r.gather(ctx, none)
}

// cleanLog deletes the expired part of the log.
func (r *run) cleanLog(ctx context.Context) error {
	if likely, err := r.logMayHaveExpired(ctx); !likely || err != nil {
		return err
	}
	// A stream can begin at an old version at any time. The app cannot search anew for each table, and a command can.
	searchedSince := r.startedAt
	if r.Automatic {
		searchedSince = r.rules.Cutoff(classify.ByRetention, r.startedAt)
	}
	gathered, err := r.gatherForCleanup(ctx, searchedSince)
	if gathered == nil {
		return err
	}
	gathered.Periods, gathered.More = r.periodsOfLog(), r.mayListMore
	log, err := gathered.FindExpiredLog(ctx)
	if err == nil {
		err = log.Prove(ctx)
	}
	if err != nil {
		return err
	}
	before := r.result.Deleted
	err = (&logCleanup{r, gathered, log}).deleteAll(ctx)
	r.noteLog(log)
	r.pauseIfAdvancing(before, log.Partial)
	return err
}

// mayListMore has a job look at a long log a part at a time, and leave its time for deleting.
func (r *run) mayListMore() bool { return !r.Automatic }

// periodsOfLog ignore a short --retain, since the log is evidence for every retained version.
func (r *run) periodsOfLog() classify.Periods {
	return classify.Periods{Retention: max(r.rules.Retention, r.overridden), Grace: r.rules.Grace}
}

// pauseIfAdvancing leaves the rest of a clean-up to the next job, unless that would only meet the same files again.
func (r *run) pauseIfAdvancing(deletedBefore classify.Count, partial bool) {
	workLeft := r.result.Paused || partial && !r.ended()
	r.result.Paused = workLeft && r.resumable && !r.halted && r.result.Deleted != deletedBefore
}

// noteLog says why no more of the log goes.
func (r *run) noteLog(log *cleanup.Log) {
	if log.Why != "" {
		r.result.Notes = append(r.result.Notes, "Older log files stay, because "+log.Why)
	} else if log.Expired().Files == 0 {
		r.result.Notes = append(r.result.Notes, "No log file has expired: only what precedes a checkpoint from before "+classify.Moment(log.Cutoff)+" can go")
	}
}

// logMayHaveExpired saves the checks when there is nothing to do. A job comes here only if the last listing found some, or it was paused.
func (r *run) logMayHaveExpired(ctx context.Context) (bool, error) {
	t := r.Partition.Totals()
	if t.Clutter.ExpiredLog.Files > 0 {
		return true, nil
	}
	if t.Delta.LogRetention == 0 {
		r.result.Notes = append(r.result.Notes, "The log stays, because the table's delta.enableExpiredLogCleanup is not 'true'")
		return false, nil
	}
	log, err := cleanup.FindLog(ctx, r.Root, cleanup.Query{
		Rules: cleanup.Rules{Retention: t.Delta.LogRetention}, Periods: r.periodsOfLog(), Now: r.sources.At,
		Need: cleanup.Need{Version: t.Delta.Version(), Who: "the ledger"}, SkipSidecars: true, More: r.mayListMore,
	})
	if err != nil || log.Expired().Files > 0 {
		return err == nil, err
	}
	r.noteLog(log)
	return false, nil
}

// logCleanup deletes in the order that leaves a readable table at every step.
type logCleanup struct {
	*run
	gathered *evidence.Gathered
	log      *cleanup.Log
}

func (c *logCleanup) deleteAll(ctx context.Context) error {
	lowestCommit, err := c.deleteCommits(ctx)
	if err != nil || c.halted || c.ended() {
		return err
	}
	for files, err := range c.log.Others(ctx, lowestCommit) {
		if err == nil {
			err = c.delete(ctx, files, false)
		}
		if err != nil || c.ended() {
			return err
		}
	}
	if c.log.Partial { // they wait for the last part, when the fewest checkpoints have to be read
		return nil
	}
	sidecars, err := c.log.Sidecars(ctx, !c.Delete)
	if err != nil {
		return err
	}
	return c.delete(ctx, sidecars, false)
}

// deleteCommits goes oldest first, and returns the lowest commit that it was not to take.
func (c *logCleanup) deleteCommits(ctx context.Context) (lowest int64, _ error) {
	versionOf := func(commit blobstore.Blob) int64 {
		_, version, _ := delta.SplitLogPath(commit.Name)
		return version
	}
	lowest = c.log.Start()
	for commits, err := range c.log.Commits(ctx) {
		if err != nil {
			return lowest, err
		}
		if i := slices.IndexFunc(commits, c.notWanted); i >= 0 {
			commits, lowest = commits[:i], versionOf(commits[i])
		}
		// A batch has no order, and Spark takes commit 0 to mean that every version can be read. So that goes alone.
		if len(commits) > 1 && versionOf(commits[0]) == 0 {
			err, commits = c.delete(ctx, commits[:1], true), commits[1:]
		}
		if err == nil && !c.halted && !c.ended() {
			err = c.delete(ctx, commits, true)
		}
		if c.result.LogStart = lowest; err != nil || c.halted || c.ended() || lowest < c.log.Start() {
			return lowest, err
		}
	}
	return lowest, nil
}

func (r *run) notWanted(blob blobstore.Blob) bool {
	return r.Only != nil && !r.Only(blob.Name, blob.Bytes, blob.ETag)
}

func (c *logCleanup) delete(ctx context.Context, files []blobstore.Blob, inOrder bool) error {
	plan := c.newCleanupPlan(c.gathered, classify.Log, slices.DeleteFunc(files, c.notWanted), c.log.Cutoff)
	plan.inOrder, plan.anchors = inOrder, c.log.Anchors
	err := c.execute(ctx, plan)
	if len(files) > 1 && c.resumable && !c.ended() && !c.More() {
		c.result.Paused = true
	}
	return err
}
