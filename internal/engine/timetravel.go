package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sort"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// VersionBy returns the version that was current then. If time travel cannot tell, it returns one that
// is no earlier: the last that its writer dated by then, as in a copied log, or that was cleaned up.
func (e *Engine) VersionBy(ctx context.Context, table address.Table, at time.Time, latest int64) (int64, error) {
	times := newCommitTimes(e.Lake.Root(table).Log())
	version, err := times.travelTo(ctx, at, latest)
	if err == nil && !times.stored(version) {
		version, err = times.writtenBy(ctx, at, latest)
	}
	if err == nil && version < 0 {
		return 0, &vacuum.Refusal{Reason: fmt.Sprintf("the table has no version from %s or before; check the time", classify.Moment(at))}
	}
	return version, err
}

// versionAt returns the version that time travel gives for a time.
func versionAt(ctx context.Context, log *delta.Log, at time.Time, latest int64) (int64, error) {
	times := newCommitTimes(log)
	version, err := times.travelTo(ctx, at, latest)
	if err != nil || times.stored(version) {
		return version, err
	}
	if version, err = times.writtenBy(ctx, at, latest); err != nil {
		return 0, err
	}
	advice := "`deltaledger versions` says how far back it goes"
	if times.stored(version) {
		advice = fmt.Sprintf("its files are newer, as in a copy, but by the writer's own timestamps you want --version %d", version)
	}
	return 0, &vacuum.Refusal{Reason: fmt.Sprintf("the log has no version from %s or before; %s", classify.Moment(at), advice)}
}

// commitTimes bisects a log by time, and reads each commit once.
type commitTimes struct {
	log *delta.Log
	// read has nil for a commit that has been cleaned up.
	read map[int64]*delta.Commit
}

func newCommitTimes(log *delta.Log) commitTimes { return commitTimes{log, map[int64]*delta.Commit{}} }

func (c commitTimes) stored(version int64) bool { return c.read[version] != nil }

// lastBefore returns the version before the first that is too new, or -1. One that is cleaned up is old.
func (c commitTimes) lastBefore(ctx context.Context, latest int64, tooNew func(*delta.Commit) bool) (int64, error) {
	var failure error
	first := sort.Search(int(latest)+1, func(i int) bool {
		commit, known := c.read[int64(i)]
		if !known {
			var err error
			if commit, err = c.log.Commit(ctx, int64(i)); !errors.Is(err, fs.ErrNotExist) {
				failure = cmp.Or(failure, err)
			}
			c.read[int64(i)] = commit
		}
		return commit != nil && tooNew(commit)
	})
	return int64(first) - 1, failure
}

// travelTo searches the in-commit timestamps first, as Spark does. The commits from before those began
// have only their files' times, which a copy of the lake puts after them all.
func (c commitTimes) travelTo(ctx context.Context, at time.Time, latest int64) (int64, error) {
	hasOwnTime := func(commit *delta.Commit) bool { return commit != nil && !commit.Time.Equal(commit.Modified) }
	version, err := c.lastBefore(ctx, latest, func(commit *delta.Commit) bool { return hasOwnTime(commit) && commit.Time.After(at) })
	if err != nil || hasOwnTime(c.read[version]) {
		return version, err
	}
	return c.lastBefore(ctx, version, func(commit *delta.Commit) bool { return commit.Time.After(at) })
}

// writtenBy goes by the earlier of a commit's time and its writer's clock.
func (c commitTimes) writtenBy(ctx context.Context, at time.Time, latest int64) (int64, error) {
	return c.lastBefore(ctx, latest, func(commit *delta.Commit) bool { return classify.Earliest(commit.Time, commit.WriterTime).After(at) })
}
