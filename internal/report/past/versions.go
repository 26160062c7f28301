package past

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

// None stands for a version where there is no such version.
const None = -1

// Versions is how far back a table can be read.
type Versions struct {
	Account, Table string
	Version        int64
	// From OldestVersion on, every version can be read in full. Reason says what stops the one before.
	OldestVersion int64
	OldestAt      time.Time `json:",omitzero"`
	Reason        string
	// OldestAfterVacuum is the same, were all that is due deleted now.
	OldestAfterVacuum       int64
	OldestAfterVacuumAt     time.Time `json:",omitzero"`
	OldestChangeFeedVersion int64
	// ChangeFeedReason says why the feed cannot start sooner, unless the log begins there.
	ChangeFeedReason string `json:"-"`
	// UncheckedFiles lie out of reach, such as behind a mount. The figures hold only if those exist.
	UncheckedFiles int64
	// Limits are what else may stop a reader.
	Limits []string
	// Notes say what the figures cannot show.
	Notes []string `json:",omitzero"`
}

// Options are what [ReadVersions] needs besides the table.
type Options struct {
	// Sources need the time and the vacuum's settings. With a ledger, holds, pins and clones count too.
	evidence.Sources
	Progress job.Progress
}

// search is one walk from the latest commit down, until every floor is found.
type search struct {
	Options
	root    blobstore.Root
	log     *delta.Log
	latest  *delta.Snapshot
	storage *evidence.Storage
	// gathered is read when the first file is met whose retention has passed.
	gathered *evidence.Gathered
	// checkpoints are in ascending order. Every commit above gap exists.
	checkpoints []int64
	gap         int64

	now, afterVacuum floor
	feed             feedFloor
	// removed are the files whose latest removal has been passed.
	removed     map[string]bool
	readable    map[int64]bool
	falseAlarms int
	archived    bool
}

// floor is the lowest version that is known to be good. Once found, it is final.
type floor struct {
	version int64
	found   bool
	reason  string
}

func (f *floor) stopAt(version int64, reason string) {
	if !f.found {
		*f = floor{version, true, reason}
	}
}

// ReadVersions takes one listing, and reads commits back only as far as the answer.
func ReadVersions(ctx context.Context, root blobstore.Root, options Options) (v Versions, err error) {
	s := &search{Options: options, root: root, log: root.Log(), storage: evidence.NewStorage(root, options.Lake), removed: map[string]bool{}}
	s.Root = root
	// The log comes first, so that no file it names can be too new for the listing.
	s.Progress("reading the log", 0, 0)
	if s.latest, err = s.log.Snapshot(ctx); err != nil {
		return v, err
	}
	if err := s.list(ctx); err != nil {
		return v, err
	}
	top := s.latest.Position.Version
	s.readable, s.feed.redefinedIn = map[int64]bool{top: true}, None
	if !feedEnabled(s.latest.Metadata) {
		s.feed.stopAt(None, "")
	}
	if err := s.checkLatest(ctx); err != nil {
		return v, err
	}
	if err := s.walk(ctx); err != nil {
		return v, err
	}
	for _, f := range []*floor{&s.now, &s.afterVacuum, &s.feed.floor} {
		if err := s.raiseToReadable(ctx, f); err != nil {
			return v, err
		}
	}
	if err := s.settleFeed(ctx); err != nil {
		return v, err
	}
	v = Versions{
		Account: root.Table.Account, Table: root.Table.String(), Version: top, OldestVersion: s.now.version, Reason: s.now.reason,
		OldestAfterVacuum: max(s.afterVacuum.version, s.now.version), OldestChangeFeedVersion: s.feed.version, UncheckedFiles: s.storage.Unknown(),
		ChangeFeedReason: s.feed.reason,
	}
	if v.OldestAt, err = timeOf(ctx, s.log, v.OldestVersion); err == nil {
		v.OldestAfterVacuumAt, err = timeOf(ctx, s.log, v.OldestAfterVacuum)
	}
	if v.Limits = s.limits(v); s.Ledger == nil {
		v.Notes = []string{inspect.NoLedger}
	}
	return v, err
}

// list finds where the log's commits end, and what decides whether a file is due.
func (s *search) list(ctx context.Context) error {
	if err := s.storage.List(ctx, s.Progress); err != nil {
		return err
	}
	var err error
	if s.StreamGrace > 0 {
		if s.Streams, err = evidence.ListedStreams(ctx, s.Root, slices.Collect(maps.Values(s.storage.Listed))); err != nil {
			return err
		}
	}
	s.Totals, err = evidence.Count(ctx, s.Sources, s.latest, nil, maps.Values(s.storage.Listed))
	s.Periods, s.Floor = s.Totals.Periods(), s.Totals.VacuumSettings.Floor
	for name := range s.storage.Listed {
		inner, version, isLog := delta.SplitLogPath(name)
		isCheckpoint := isLog && inner == "" && strings.Contains(name, ".checkpoint.")
		if isCheckpoint && version <= s.latest.Position.Version {
			s.checkpoints = append(s.checkpoints, version)
		}
	}
	slices.Sort(s.checkpoints)
	s.checkpoints = slices.Compact(s.checkpoints)
	for s.gap = s.latest.Position.Version; s.gap >= 0 && !s.storage.Lacks(commitPath(s.gap)); {
		s.gap--
	}
	return err
}

func (s *search) checkLatest(ctx context.Context) error {
	var live []string
	for file := range s.latest.Files() {
		if file.Live() {
			live = append(live, file.Path)
		}
	}
	missing, err := s.missing(ctx, live)
	if len(missing) > 0 {
		s.now.stopAt(None, fmt.Sprintf("the current version needs %q, which is not in storage", evidence.Shown(slices.Min(missing))))
		s.afterVacuum.stopAt(None, "")
	}
	return err
}

func (s *search) missing(ctx context.Context, paths []string) (missing []string, _ error) {
	if err := s.storage.LookUp(ctx, paths); err != nil {
		return nil, err
	}
	for _, path := range paths {
		blob, _ := s.storage.Find(path)
		if s.archived = s.archived || blob.Tier == blobstore.Archive; s.storage.Lacks(path) {
			missing = append(missing, path)
		}
	}
	return missing, nil
}

func (s *search) walk(ctx context.Context) error {
	top, bottom, reason := s.latest.Position.Version, int64(0), "it is the table's first"
	if s.gap >= 0 {
		i, _ := slices.BinarySearch(s.checkpoints, s.gap)
		bottom, reason = append(slices.Clip(s.checkpoints), top)[i], "the log before it has been cleaned up"
	}
	next, done := top, func() bool { return s.now.found && s.feed.found }
	if last := max(bottom, s.gap+1); last <= top && !done() {
		var whole delta.Commit
		for part, err := range s.log.Commits(ctx, top, last) {
			if errors.Is(err, fs.ErrNotExist) || isRefusal(err) {
				bottom, reason = next, fmt.Sprintf("the commit of version %d cannot be read", next)
				break
			}
			if err != nil {
				return err
			}
			if join(&whole, part); part.More {
				continue
			}
			if err := s.visit(ctx, &whole, next > bottom); err != nil || done() {
				return err
			}
			whole, next = delta.Commit{}, next-1
			s.Progress("reading commits", top-next, 0)
		}
	}
	s.now.stopAt(bottom, reason)
	s.afterVacuum.stopAt(bottom, reason)
	s.feed.stopAt(max(bottom, next+1), "") // a checkpoint cannot stand in for a commit's changes
	return nil
}

// join adds a part to its commit.
func join(whole, part *delta.Commit) {
	whole.Position, whole.Time, whole.Modified = part.Position, part.Time, part.Modified
	whole.Operation, whole.OnlyUpserts, whole.Predicate = part.Operation, part.OnlyUpserts, part.Predicate
	whole.Adds, whole.Removes = append(whole.Adds, part.Adds...), append(whole.Removes, part.Removes...)
	if whole.ChangeData = append(whole.ChangeData, part.ChangeData...); part.Metadata != nil {
		whole.Metadata = part.Metadata
	}
}

// visit checks only what a commit removes, since the version before needs no other file that this one does not.
func (s *search) visit(ctx context.Context, commit *delta.Commit, hasEarlier bool) error {
	if err := s.followFeed(ctx, commit); err != nil || s.now.found || !hasEarlier {
		return err
	}
	version := commit.Position.Version
	missing, err := s.missing(ctx, filesOf(commit.Removes))
	if err != nil {
		return err
	}
	if path, err := s.neededBefore(ctx, version, missing); err != nil {
		return err
	} else if path != "" {
		s.now.stopAt(version, fmt.Sprintf("version %d needs %q, which is not in storage", version-1, evidence.Shown(path)))
		s.afterVacuum.stopAt(version, "")
	}
	if s.afterVacuum.found {
		return nil
	}
	due, err := s.due(ctx, commit)
	if err != nil {
		return err
	}
	path, err := s.neededBefore(ctx, version, due)
	if path != "" {
		s.afterVacuum.stopAt(version, "")
	}
	return err
}

// filesOf returns the data files and vector files of actions.
func filesOf(actions []delta.Action) (paths []string) {
	for _, action := range actions {
		if paths = append(paths, action.Path); action.Vector != "" {
			paths = append(paths, action.Vector)
		}
	}
	return paths
}

// due returns the files that a vacuum would take now, and that this commit was the last to remove.
func (s *search) due(ctx context.Context, commit *delta.Commit) (paths []string, _ error) {
	for i, remove := range commit.Removes {
		for _, path := range filesOf(commit.Removes[i : i+1]) {
			blob, stored := s.storage.Listed[path]
			if said, _ := s.latest.File(path); !stored || said.Live() || s.removed[path] {
				continue
			}
			s.removed[blob.Name] = true
			file := classify.File{Path: path, Stored: job.Stored(blob), Logged: evidence.Removal(commit, remove)}
			if !s.Periods.Due(s.Totals.Layout.Judge(&file).Wait, s.At) {
				continue
			}
			if err := s.gather(ctx); err != nil {
				return nil, err
			}
			if v := s.gathered.Decide(file, verdict.Rules{Periods: s.Periods, Hold: s.Totals.Hold}); v.Reclaimable() {
				paths = append(paths, path)
			}
		}
	}
	return paths, nil
}

func (s *search) gather(ctx context.Context) (err error) {
	if s.gathered != nil {
		return nil
	}
	var unneeded []string
	for path := range s.storage.Listed {
		if said, _ := s.latest.File(path); !said.Live() && !strings.HasPrefix(path, delta.LogFolder+"/") {
			unneeded = append(unneeded, path)
		}
	}
	s.gathered, err = evidence.GatherListed(ctx, evidence.NewLogs(s.Sources, s.latest, evidence.InterestIn(unneeded)))
	return err
}

// maxFalseAlarms bounds the snapshots read to check removes. Past it, the answer may be too late, never too early.
const maxFalseAlarms = 32

// neededBefore returns one of the files that the version before needs, or the empty string.
// A remove does not prove that: writers repeat them, and write some for files never added.
func (s *search) neededBefore(ctx context.Context, version int64, paths []string) (string, error) {
	if len(paths) == 0 {
		return "", nil
	}
	if slices.Sort(paths); s.falseAlarms == maxFalseAlarms {
		return paths[0], nil
	}
	before, err := s.log.Read(ctx, delta.Query{Version: version - 1, Near: s.latest.Position.Version, Keep: evidence.InterestIn(paths).Has})
	if isRefusal(err) {
		return paths[0], nil
	}
	if err != nil {
		return "", err
	}
	s.readable[version] = true
	for _, path := range paths {
		if file, _ := before.File(path); file.Live() {
			return path, nil
		}
	}
	s.falseAlarms++
	return "", nil
}

// describe reads a version without its files.
func (s *search) describe(ctx context.Context, version int64) (*delta.Snapshot, error) {
	return s.log.Read(ctx, delta.Query{Version: version, Near: s.latest.Position.Version, Keep: noFile})
}

// raiseToReadable moves a floor up to a checkpoint if the log cannot rebuild it, as when a sidecar is gone.
func (s *search) raiseToReadable(ctx context.Context, f *floor) error {
	top := s.latest.Position.Version
	if f.version > top {
		f.version = None
	}
	for f.version != None && !s.readable[f.version] {
		_, err := s.describe(ctx, f.version)
		if s.readable[f.version] = err == nil; !isRefusal(err) {
			return err
		}
		i, _ := slices.BinarySearch(s.checkpoints, f.version+1)
		f.version, f.reason = append(slices.Clip(s.checkpoints), top)[i], fmt.Sprintf("the log before it cannot be read: %v", err)
	}
	return nil
}

func (s *search) limits(v Versions) []string {
	limits := []string{}
	if v.UncheckedFiles > 0 {
		limits = append(limits, fmt.Sprintf("This is not certain: %s outside the table could not be looked up, because they are behind a mount or "+
			"in an account that LAKE_STORAGE does not reach", format.Files(v.UncheckedFiles)))
	}
	if s.archived {
		limits = append(limits, "Some files of these versions are in the Archive tier, and must be rehydrated first")
	}
	retention, refusal := s.latest.Metadata.Retention()
	reachesBack := v.OldestVersion != None && v.OldestVersion < v.Version
	if refusal == nil && reachesBack && v.OldestAt.Before(s.At.Add(-retention)) {
		limits = append(limits, fmt.Sprintf("Spark refuses time travel, and a change feed in batch, from before %s (delta.deletedFileRetentionDuration), even though the files exist",
			classify.Moment(s.At.Add(-retention))))
	}
	return limits
}
