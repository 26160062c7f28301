package cleanup

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// Sidecars returns the old sidecars that no checkpoint names. One can serve several checkpoints, so all are read,
// and none goes if any is damaged. A dry run gives assumeGone, for the checkpoints that it would have deleted.
func (l *Log) Sidecars(ctx context.Context, assumeGone bool) ([]blobstore.Blob, error) {
	if len(l.Anchors) == 0 {
		return nil, nil
	}
	return l.unnamedSidecars(ctx, assumeGone)
}

// countStrays reads the checkpoints only if the sidecars' names cannot tell what has expired.
func (l *Log) countStrays(ctx context.Context) error {
	if !l.mayStray {
		return nil
	}
	unnamed, err := l.unnamedSidecars(ctx, true)
	for _, f := range parseAll(unnamed) {
		if f.version < 0 {
			l.strays.Add(1, f.Bytes)
		}
	}
	return err
}

func (l *Log) unnamedSidecars(ctx context.Context, assumeGone bool) ([]blobstore.Blob, error) {
	unnamed, err := l.oldSidecars(ctx)
	if err != nil || len(unnamed) == 0 {
		return nil, err
	}
	var mu sync.Mutex
	reads, reading := errgroup.WithContext(ctx)
	reads.SetLimit(blobstore.Parallelism / 2)
	for files, failure := range listLog(reading, l.root, func() bool { return false }) {
		for _, f := range files {
			if !f.isCheckpoint() || f.parts > 1 || assumeGone && f.version < l.Start() { // one in parts has no sidecars
				continue
			}
			reads.Go(func() error {
				names, err := l.root.Log().Sidecars(reading, f.object())
				mu.Lock()
				defer mu.Unlock()
				for _, name := range names {
					delete(unnamed, name)
				}
				return err
			})
		}
		err = failure
	}
	if failure := reads.Wait(); isDamage(failure) {
		l.Why = "every sidecar stays, since " + failure.Error()
		return nil, nil
	} else if failure != nil {
		err = failure
	}
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(unnamed), func(a, b blobstore.Blob) int { return strings.Compare(a.Name, b.Name) }), nil
}

// oldSidecars leaves out those that may belong to a checkpoint which is still being written.
func (l *Log) oldSidecars(ctx context.Context) (map[string]blobstore.Blob, error) {
	if l.Start() < 0 {
		return nil, nil
	}
	old, cutoff := map[string]blobstore.Blob{}, classify.Earliest(l.Cutoff, l.now.UTC().Truncate(day).Add(-day))
	for page, err := range l.root.Pages(ctx, blobstore.Query{Prefix: sidecarPrefix}) {
		if err != nil {
			return nil, err
		}
		for _, f := range parseAll(page.Blobs) {
			pinned := l.pinned != nil && l.pinned(f.Name) != ""
			if f.kind == sidecar && f.WrittenAt.Before(cutoff) && !pinned {
				old[strings.TrimPrefix(f.Name, sidecarPrefix)] = f.Blob
			}
		}
	}
	return old, nil
}
