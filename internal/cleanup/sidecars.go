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

// sidecars are those that no checkpoint has been seen to name, by their bare names.
type sidecars map[string]logFile

// Sidecars returns the old sidecars that no checkpoint names. One can serve several checkpoints, so all are read,
// and none goes if any is damaged. A dry run gives assumeGone, for the checkpoints that it would have deleted.
func (l *Log) Sidecars(ctx context.Context, assumeGone bool) (blobs []blobstore.Blob, _ error) {
	if len(l.Anchors) == 0 || l.Start() < 0 {
		return nil, nil
	}
	from := int64(0)
	if assumeGone {
		from = l.Start()
	}
	unnamed, err := l.oldSidecars(ctx)
	if err == nil {
		err = l.dropNamedFrom(ctx, unnamed, from)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(unnamed)) {
		blobs = append(blobs, unnamed[name].Blob)
	}
	return blobs, nil
}

func (l *Log) mayFreeSidecars() bool { return l.Start() >= 0 && l.oldestSidecar < l.Start() }

// countSidecars reads as few checkpoints as it can. A writer reuses only the sidecars of the checkpoint
// before its own, so the start's checkpoint settles all that are named after a version before it.
func (l *Log) countSidecars(ctx context.Context) error {
	if !l.mayFreeSidecars() {
		return nil
	}
	unnamed, err := l.oldSidecars(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(unnamed, func(_ string, f logFile) bool { return f.version > l.Start() })
	files, err := l.filesOf(ctx, l.Start())
	if err == nil {
		err = l.dropNamed(ctx, unnamed, files)
	}
	if err == nil && l.oldestSidecar < 0 {
		err = l.dropNamedFrom(ctx, unnamed, l.Start()+1)
	}
	for _, f := range unnamed {
		l.sidecars.Add(1, f.Bytes)
	}
	return err
}

// dropNamedFrom takes out those that any checkpoint from a version on names, by a fresh listing.
func (l *Log) dropNamedFrom(ctx context.Context, unnamed sidecars, version int64) error {
	if len(unnamed) == 0 {
		return nil
	}
	for files, err := range listLog(ctx, l.root, func() bool { return false }) {
		if err == nil {
			err = l.dropNamed(ctx, unnamed, slices.DeleteFunc(files, func(f logFile) bool { return f.version < version }))
		}
		if err != nil || len(unnamed) == 0 {
			return err
		}
	}
	return nil
}

// dropNamed takes out those that the checkpoints among the files name, and all of them if one is damaged.
func (l *Log) dropNamed(ctx context.Context, unnamed sidecars, files []logFile) error {
	var mu sync.Mutex
	reads, reading := errgroup.WithContext(ctx)
	reads.SetLimit(blobstore.Parallelism / 2)
	for _, f := range files {
		if !f.isCheckpoint() || f.parts > 1 { // one in parts has no sidecars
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
	err := reads.Wait()
	if isDamage(err) {
		clear(unnamed)
		l.Why, err = "any sidecar may be needed, since "+err.Error(), nil
	}
	return err
}

// isOldSidecar leaves out those that may belong to a checkpoint which is still being written.
func (l *Log) isOldSidecar(f logFile) bool {
	return f.kind == sidecar && f.WrittenAt.Before(classify.Earliest(l.Cutoff, l.now.UTC().Truncate(day).Add(-day)))
}

func (l *Log) oldSidecars(ctx context.Context) (sidecars, error) {
	old := sidecars{}
	for page, err := range l.root.Pages(ctx, blobstore.Query{Prefix: sidecarPrefix}) {
		if err != nil {
			return nil, err
		}
		for _, f := range parseAll(page.Blobs) {
			if l.isOldSidecar(f) && (l.pinned == nil || l.pinned(f.Name) == "") {
				old[strings.TrimPrefix(f.Name, sidecarPrefix)] = f
			}
		}
	}
	return old, nil
}
