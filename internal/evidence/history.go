package evidence

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Addition is what an add says of its data file.
func Addition(commit *delta.Commit, add delta.Action) classify.Logged {
	return classify.Logged{Uses: []delta.Use{{Key: add.Key, Size: add.Size}}, AddedIn: commit.Position.Version, Vector: add.Vector}
}

// Removal is what a remove says of its data file and its vector. Some writers copy
// an old time into deletionTimestamp, so the commit's own time is the least.
func Removal(commit *delta.Commit, remove delta.Action) classify.Logged {
	logged := classify.Logged{RemovedAt: remove.RemovedAt()}
	if !isCheckpoint(commit) {
		logged = classify.Logged{RemovedAt: classify.Latest(logged.RemovedAt, timeOf(commit)), RemovedIn: commit.Position.Version, Operation: commit.Operation}
	}
	if classify.Ahead(logged.RemovedAt, commit.Modified) {
		logged.RemovalSeenAt = commit.Modified.UTC().Truncate(time.Millisecond)
	}
	return logged
}

// Change is what a cdc action says of its file. No version needs that file, so a commit
// that is dated ahead does not put its date off.
func Change(commit *delta.Commit) classify.Logged {
	at := timeOf(commit)
	if classify.Ahead(at, commit.Modified) {
		at = commit.Modified.UTC().Truncate(time.Millisecond)
	}
	return classify.Logged{ChangedAt: at, ChangedIn: commit.Position.Version}
}

func timeOf(commit *delta.Commit) time.Time {
	return classify.Latest(commit.Time, commit.Modified).UTC().Truncate(time.Millisecond)
}

func isCheckpoint(commit *delta.Commit) bool {
	return strings.Contains(commit.Position.File, ".checkpoint.")
}

// Facts yields what a commit of table says of each file that it names, or may mean.
func Facts(table address.Table, commit *delta.Commit) iter.Seq2[string, classify.Logged] {
	return func(yield func(string, classify.Logged) bool) {
		more := true
		say := func(path string, fact classify.Logged) { more = more && (path == "" || yield(path, fact)) }
		for _, add := range commit.Adds {
			say(add.Path, Addition(commit, add))
		}
		end := func(path string, fact classify.Logged) {
			say(path, fact)
			for candidate := range possibleFiles(table, table, path) {
				say(candidate, fact.Unconfirmed())
			}
		}
		for _, remove := range commit.Removes {
			end(remove.Path, Removal(commit, remove))
			end(remove.Vector, Removal(commit, remove))
		}
		for _, change := range commit.ChangeData {
			end(change.Path, Change(commit))
		}
	}
}

// ReadHistory visits commits from place back to the one after until, and stops early
// between two commits if more says so. Where the log ends sooner, it visits the
// oldest checkpoint up to latest, which stands for all that was cleaned up.
func ReadHistory(ctx context.Context, log *delta.Log, place *schema.History, until, latest int64, visit func(*delta.Commit) error, more func() bool) error {
	if place.Next > until {
		for commit, err := range log.Commits(ctx, place.Next, until+1) {
			if errors.Is(err, fs.ErrNotExist) || isRefusal(err) {
				return readBase(ctx, log, place, latest, visit)
			}
			if err == nil {
				err = visit(commit)
			}
			if err != nil {
				return err
			}
			if !commit.More {
				if place.Next, place.OldestAt = commit.Position.Version-1, commit.Modified; place.Next > until && !more() {
					return nil
				}
			}
		}
	}
	place.Ended = true
	return nil
}

func readBase(ctx context.Context, log *delta.Log, place *schema.History, latest int64, visit func(*delta.Commit) error) error {
	for part, err := range log.CheckpointFrom(ctx, place.Next, latest) {
		if isRefusal(err) {
			break // a damaged checkpoint proves nothing, so files that only it named have an unknown past
		}
		if err == nil {
			place.OldestAt = classify.Earliest(place.OldestAt, part.Modified)
			err = visit(part)
		}
		if err != nil {
			return err
		}
	}
	place.Ended = true
	return nil
}

// Past is what the commits say of some files, for those who have no ledger to remember it.
type Past struct {
	Files map[string]classify.Logged
	// Layout has what the commits showed, and from where on they are known.
	Layout classify.Layout
	Export *delta.Refusal
	IDs    schema.IDHistory
}

// ReadPast reads a log from latest back to the commit after until, keeping the files that keep accepts, for as long as more wants.
func ReadPast(ctx context.Context, root blobstore.Root, latest, until int64, layout classify.Layout, keep func(string) bool, more func(*Past) bool) (*Past, error) {
	past, place := &Past{Files: map[string]classify.Logged{}, Layout: layout}, schema.History{Next: latest}
	err := ReadHistory(ctx, root.Log(), &place, until, latest, func(commit *delta.Commit) error {
		past.Layout.Learn(commit)
		past.IDs.Note(commit)
		past.Export = cmp.Or(past.Export, commit.View())
		for path, fact := range Facts(root.Table, commit) {
			if keep(path) {
				known := past.Files[path]
				known.Merge(fact)
				past.Files[strings.Clone(path)] = known
			}
		}
		return nil
	}, func() bool { return more(past) })
	if place.Ended && place.Next > until {
		past.Layout.KnownFrom, past.Layout.KnownSince = place.Next+1, place.OldestAt
	}
	return past, err
}

// notNamedByCommit returns the files that are said to be named by a version whose commit exists and does not name them.
func (e *Logs) notNamedByCommit(ctx context.Context, byVersion map[int64][]string) (map[string]bool, error) {
	var mu sync.Mutex
	unnamed := map[string]bool{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for version, paths := range byVersion {
		group.Go(func() error {
			named := map[string]bool{}
			for commit, err := range e.Root.Log().Commits(ctx, version, version) {
				if errors.Is(err, fs.ErrNotExist) || isRefusal(err) {
					return nil
				}
				if err != nil {
					return err
				}
				for path := range Facts(e.Root.Table, commit) {
					if e.interest.Has(path) {
						named[path] = true
					}
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for _, path := range paths {
				unnamed[path] = !named[path]
			}
			return nil
		})
	}
	return unnamed, group.Wait()
}
