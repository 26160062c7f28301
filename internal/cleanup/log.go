package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"sort"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// Need is what somebody still needs of a log.
type Need struct {
	// Version must stay readable, with all that follow it. Who is for people.
	Version int64
	Who     string
	// Pinned, if given, names the pin that keeps a log file by its path, if any does.
	Pinned func(path string) string
}

// Query is what decides which of a table's log files have expired.
type Query struct {
	Rules
	Periods classify.Periods
	Now     time.Time
	Need    Need
	// OldestAt, if known, is when the oldest commit or checkpoint was written. It can save the listing.
	OldestAt time.Time
	// More, if given, reports whether there is time to look further in a long log.
	More func() bool
	// OnlyCount ends the look soon after the expired commits. A gap far beyond them then shows only when a vacuum looks.
	OnlyCount bool
	// SkipSidecars leaves them out of the count, and so reads no checkpoint.
	SkipSidecars bool
}

// Log is where a table's log can begin, and so what may go. The zero value takes nothing.
type Log struct {
	// Cutoff is the time by which commits have expired.
	Cutoff time.Time
	// Why says what keeps expired commits, if anything does.
	Why string
	// Partial means that the look ended early, so more may go after this.
	Partial bool
	// Anchors are the files that the log will begin with, once it is proved. Nothing may go if one has changed.
	Anchors []delta.Position

	root   blobstore.Root
	now    time.Time
	pinned func(path string) string
	*starts
	// The starts from lowest up to, but without, end are allowed. The last of them is the one to use.
	lowest, end int
	// oldestSidecar is the lowest version in the name of an old one, where -1 stands for a name without any.
	oldestSidecar int64
	sidecars      classify.Count
}

// leastPages are listed however little time there is, so that every look finds work that is worth it.
const leastPages = 40

// leastPagesToCount are listed for a count, which is therefore exact for all but a long log.
const leastPagesToCount = 8

// FindLog finds the newest checkpoint at which the log may begin. It goes by names and times, and opens no commit.
func FindLog(ctx context.Context, root blobstore.Root, q Query) (*Log, error) {
	l := &Log{Cutoff: q.Cutoff(q.Periods.Retention, q.Now), Why: q.Forbidden, root: root, now: q.Now, pinned: q.Need.Pinned, oldestSidecar: math.MaxInt64}
	if q.Forbidden != "" || q.OldestAt.After(l.Cutoff) {
		return l, nil
	}
	l.starts = newStarts(l.Cutoff, classify.Earliest(l.Cutoff, q.Now.Add(-q.Periods.Grace)), q.Need.Version)
	if err := l.list(ctx, &q); errors.Is(err, errOutOfOrder) {
		l.Why = err.Error()
		return l, nil
	} else if err != nil {
		return nil, err
	}
	l.end = len(l.found)
	if l.disordered > max(l.Start(), 0) {
		l.Why = fmt.Sprintf("commit %d is no newer than one before it, which time travel by timestamp therefore needs; a later checkpoint will free them", l.disordered)
	}
	if l.lowered {
		l.Why = fmt.Sprintf("%s needs version %d", q.Need.Who, max(q.Need.Version, 0))
	}
	l.atMost(l.ceiling, "%s needs an earlier version", q.Need.Who)
	if l.newestClassic >= 0 {
		l.atMost(l.newestClassic, "readers that know no V2 checkpoints need the classic one of version %d", l.newestClassic)
	}
	l.atLeast(l.unbroken, "a commit is missing before version %d", l.unbroken)
	l.atLeast(q.ProtectedBefore, "the table protects its checkpoints before version %d until all of those have expired", q.ProtectedBefore)
	if l.Expired().Files == 0 && !l.mayFreeSidecars() {
		l.end = 0
		return l, nil
	}
	if err := l.readSummaries(ctx, q.Rules); err != nil {
		return nil, err
	}
	return l, l.countSidecars(ctx)
}

// readSummaries obeys _last_checkpoint, and the in-commit timestamps that checksums repeat.
func (l *Log) readSummaries(ctx context.Context, rules Rules) error {
	log := l.root.Log()
	switch hinted, readable, err := log.LastCheckpoint(ctx); {
	case err != nil:
		return err
	case readable:
		l.atMost(hinted, "_last_checkpoint names version %d; have the table's engine write a checkpoint", hinted)
	default:
		l.atMost(-1, "_last_checkpoint is missing or cannot be read; have the table's engine write a checkpoint")
	}
	if !rules.InCommitTimestamps {
		return nil
	}
	return l.expiredBy(func(version int64) (time.Time, error) { return log.ChecksumTime(ctx, version) })
}

// list goes past the expired commits only if some of them can go, to see that no later one is missing.
func (l *Log) list(ctx context.Context, q *Query) error {
	pages, skipped := 0, false
	skip := func() bool {
		freesCommits := len(l.found) > 0 && min(l.found[len(l.found)-1].version, l.classicBound()) > max(l.first, q.ProtectedBefore-1)
		counted := q.OnlyCount && l.ended() && pages >= leastPagesToCount
		l.Partial = freesCommits && (counted || pages >= leastPages && q.More != nil && !q.More())
		skipped = l.Partial || l.ended() && !freesCommits
		return skipped
	}
	for files, err := range listLog(ctx, l.root, skip) {
		if pages++; err != nil {
			return err
		}
		for _, f := range files {
			if err := l.add(f); err != nil {
				return err
			}
			if l.isOldSidecar(f) && !q.SkipSidecars {
				l.oldestSidecar = min(l.oldestSidecar, f.version)
			}
			if from, goes := l.freedFrom(f); goes && q.Need.Pinned != nil && from <= l.ceiling {
				if pin := q.Need.Pinned(f.Name); pin != "" {
					l.ceiling, q.Need.Version, q.Need.Who = from-1, from-1, pin
				}
			}
		}
	}
	if !skipped { // else the last version may lack files that the next page has
		l.endVersion()
	}
	return nil
}

func (l *Log) classicBound() int64 {
	if l.newestClassic < 0 {
		return l.last
	}
	return l.newestClassic
}

// atMost rules out the starts above a version, and says why if there were any.
func (l *Log) atMost(version int64, why string, args ...any) {
	if end := l.firstFrom(version + 1); version < l.Start() {
		l.end, l.Why = end, fmt.Sprintf(why, args...)
	}
}

// atLeast rules out those below it, and says why if no other is left.
func (l *Log) atLeast(version int64, why string, args ...any) {
	hadOne := l.Start() >= 0
	if l.lowest = max(l.lowest, l.firstFrom(version)); hadOne && l.Start() < 0 {
		l.Why = fmt.Sprintf(why, args...)
	}
}

// Start is the version that the log will begin with, or -1 if nothing goes.
func (l *Log) Start() int64 {
	if l.lowest >= l.end {
		return -1
	}
	return l.found[l.end-1].version
}

// Expired sums the files that go.
func (l *Log) Expired() (sum classify.Count) {
	for i := 0; l.lowest < l.end && i < l.end; i++ {
		sum = sum.Plus(l.found[i].frees)
	}
	return sum.Plus(l.sidecars)
}

// expiredBy rules out the starts that have not expired by the time written in their commits, which rises with the version.
func (l *Log) expiredBy(timeOf func(version int64) (time.Time, error)) error {
	if l.Start() < 0 {
		return nil
	}
	at, err := timeOf(l.Start())
	if err != nil || !at.After(l.Cutoff) {
		return err
	}
	firstYoung := l.lowest + sort.Search(l.end-1-l.lowest, func(i int) bool {
		at, failure := timeOf(l.found[l.lowest+i].version)
		err = cmp.Or(err, failure)
		return failure != nil || at.After(l.Cutoff)
	})
	l.atMost(l.found[firstYoung].version-1, "by its in-commit timestamp, version %d has not expired", l.found[firstYoung].version)
	return err
}

// maxDamaged bounds the work spent on a log whose checkpoints are all damaged.
const maxDamaged = 4

// Prove reads the commit and the whole checkpoint that the log will begin with, since the files
// before them are the only fallback. It steps back past one that is damaged.
func (l *Log) Prove(ctx context.Context) error {
	for range maxDamaged {
		if l.Start() < 0 {
			return nil
		}
		err := l.expiredBy(func(version int64) (time.Time, error) { return l.commitTime(ctx, version) })
		if err == nil && l.Start() >= 0 {
			err = l.readCheckpoints(ctx)
		}
		if !isDamage(err) {
			return err
		}
		l.atMost(l.Start()-1, "%v", err)
	}
	l.end, l.Anchors = 0, nil
	return nil
}

func isDamage(err error) bool {
	_, refused := errors.AsType[*delta.Refusal](err)
	return refused || errors.Is(err, fs.ErrNotExist) || errors.Is(err, delta.ErrChanged)
}

func (l *Log) commitTime(ctx context.Context, version int64) (at time.Time, _ error) {
	for part, err := range l.root.Log().Commits(ctx, version, version) {
		if err != nil {
			return at, err
		}
		at = classify.Latest(at, part.Time, part.Modified)
	}
	return at, nil
}

// readCheckpoints reads every checkpoint of the start, since a reader may choose any of them.
func (l *Log) readCheckpoints(ctx context.Context) error {
	version := l.Start()
	files, err := l.filesOf(ctx, version)
	if err != nil {
		return err
	}
	l.Anchors = nil
	anchor := func(f logFile) {
		l.Anchors = append(l.Anchors, delta.Position{Version: version, File: f.object().Name, ETag: f.ETag})
	}
	for _, parts := range completeCheckpoints(files) {
		objects := make([]delta.Object, len(parts))
		for i, part := range parts {
			objects[i] = part.object()
		}
		if err := l.root.Log().VerifyCheckpoint(ctx, version, objects); err != nil {
			return err
		}
		anchor(parts[0])
	}
	for _, f := range files {
		if f.kind == commit && len(l.Anchors) > 0 {
			anchor(f)
			return nil
		}
	}
	return fmt.Errorf("version %d: %w", version, delta.ErrChanged)
}

func (l *Log) filesOf(ctx context.Context, version int64) (files []logFile, _ error) {
	for page, err := range l.root.Pages(ctx, blobstore.Query{Prefix: fmt.Sprintf("%s%020d.", logPrefix, version)}) {
		if files = append(files, parseAll(page.Blobs)...); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Commits yields the commits that go, oldest first, a page at a time. They go before anything else.
func (l *Log) Commits(ctx context.Context) iter.Seq2[[]blobstore.Blob, error] {
	return l.files(ctx, l.Start(), func(f logFile) bool { return f.kind == commit })
}

// Others yields the rest apart from sidecars, given the lowest commit that has stayed.
func (l *Log) Others(ctx context.Context, lowestCommit int64) iter.Seq2[[]blobstore.Blob, error] {
	if l.Start() >= 0 && lowestCommit < l.found[l.lowest].version { // the log may not begin there, as with protected checkpoints
		lowestCommit = -1
	}
	return l.files(ctx, min(lowestCommit, l.Start()), func(f logFile) bool { return f.kind != commit && f.kind != sidecar })
}

func (l *Log) files(ctx context.Context, start int64, wanted func(logFile) bool) iter.Seq2[[]blobstore.Blob, error] {
	return func(yield func([]blobstore.Blob, error) bool) {
		if len(l.Anchors) == 0 || start < 0 {
			return
		}
		passed := false
		for files, err := range listLog(ctx, l.root, func() bool { return passed }) {
			var expired []blobstore.Blob
			for _, f := range files {
				passed = passed || f.inOrder() && f.version > start
				if from, goes := l.freedFrom(f); goes && from <= start && wanted(f) {
					expired = append(expired, f.Blob)
				}
			}
			if (len(expired) > 0 || err != nil) && !yield(expired, err) {
				return
			}
		}
	}
}
