// Package stream reads the checkpoint folder of a Spark Structured Streaming
// query, to learn which versions of which Delta tables it needs in order to resume.
package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// ErrNoCheckpoint means that a folder has no offsets file.
var ErrNoCheckpoint = errors.New("it has no offsets/N file; give the folder that the stream's checkpointLocation names, once the stream has started")

// damage is a fault in what the folder holds, and not in reaching it.
type damage struct{ error }

// IsDamage reports whether reading again would give the same error: the files are not Spark's, or not whole.
func IsDamage(err error) bool {
	_, damaged := errors.AsType[damage](err)
	return damaged || errors.Is(err, delta.ErrArchived)
}

// Checkpoint is where a stream stands.
type Checkpoint struct {
	// Sources are the Delta tables that it reads, by id. There may be none.
	Sources []Source
	// CommittedAt is when its last batch finished, or zero if none has.
	CommittedAt time.Time
	// LastBatchAt is when a batch last began or finished.
	LastBatchAt time.Time
}

// Source is a stream's place in one Delta table.
type Source struct {
	// TableID is the table's metaData.id, which is the only link to it.
	TableID string
	// Version is the oldest that a restart reads. No file that was removed in it
	// or later may go, and no change data of those versions.
	Version int64
	// StartUnknown means that the folder does not record where a restart begins, so
	// all that is left must be kept. Version is then 0.
	StartUnknown bool
	// Reached is the first version that the finished batches have not read in full.
	Reached int64
}

// Read reads the checkpoint in folder. If some of its files are damaged, it returns what the others say with the error.
func Read(ctx context.Context, folder blobstore.Root) (Checkpoint, error) {
	checkpoint, err := read(ctx, folder)
	if err != nil {
		return checkpoint, fmt.Errorf("the stream checkpoint %s cannot be read: %w", strings.TrimPrefix(folder.Table.String(), "file:"), err)
	}
	return checkpoint, nil
}

func read(ctx context.Context, folder blobstore.Root) (Checkpoint, error) {
	// Commits come first: a running stream writes a batch's offsets before its commit.
	commits, err := batches(ctx, folder, "commits/")
	if err != nil {
		return Checkpoint{}, err
	}
	offsets, err := batches(ctx, folder, "offsets/")
	if err != nil {
		return Checkpoint{}, err
	}
	if len(offsets) == 0 {
		return Checkpoint{}, ErrNoCheckpoint
	}
	planned, committed := slices.Sorted(maps.Keys(offsets)), int64(-1)
	var checkpoint Checkpoint
	if len(commits) > 0 {
		committed = slices.Max(slices.Collect(maps.Keys(commits)))
		checkpoint.CommittedAt = commits[committed].WrittenAt
		last, found := slices.BinarySearch(planned, committed)
		if !found {
			return Checkpoint{}, damage{fmt.Errorf("batch %d is committed, and offsets/%d is missing; restore that file", committed, committed)}
		}
		// A restart plans the last finished batch again, from the offsets before it.
		planned = planned[max(last-1, 0):]
	}

	checkpoint.LastBatchAt = offsets[planned[len(planned)-1]].WrittenAt
	if checkpoint.CommittedAt.After(checkpoint.LastBatchAt) {
		checkpoint.LastBatchAt = checkpoint.CommittedAt
	}

	sources := map[sourceKey]Source{}
	var damaged error
	for _, batch := range planned {
		lines, err := readOffsets(ctx, folder, offsets[batch].Name)
		if IsDamage(err) {
			damaged = cmp.Or(damaged, err)
		} else if err != nil {
			return Checkpoint{}, err
		}
		for key, offset := range lines {
			source, seen := sources[key]
			if !seen {
				source.TableID = key.tableID
				if batch < committed || offset.InInitialSnapshot {
					source.Version, source.Reached = *offset.Version, *offset.Version
				} else {
					source.StartUnknown = true
				}
			}
			if batch <= committed {
				source.Reached = *offset.Version
			}
			sources[key] = source
		}
	}
	checkpoint.Sources = byTable(sources)
	return checkpoint, damaged
}

// byTable merges the sources that read one table, as in a self-join, into the one that is furthest behind.
func byTable(sources map[sourceKey]Source) []Source {
	tables := map[string]Source{}
	for _, source := range sources {
		if other, seen := tables[source.TableID]; seen {
			source.Version, source.Reached = min(source.Version, other.Version), min(source.Reached, other.Reached)
			source.StartUnknown = source.StartUnknown || other.StartUnknown
		}
		tables[source.TableID] = source
	}
	return slices.SortedFunc(maps.Values(tables), func(a, b Source) int { return cmp.Compare(a.TableID, b.TableID) })
}

// batches lists the numbered files of a subfolder.
func batches(ctx context.Context, folder blobstore.Root, subfolder string) (map[int64]blobstore.Blob, error) {
	found := map[int64]blobstore.Blob{}
	for page, err := range folder.Pages(ctx, blobstore.Query{Prefix: subfolder, Shallow: true}) {
		if err != nil {
			return nil, err
		}
		for _, blob := range page.Blobs {
			if batch, ok := batchNumber(strings.TrimPrefix(blob.Name, subfolder)); ok {
				found[batch] = blob
			}
		}
	}
	return found, nil
}

func batchNumber(name string) (int64, bool) {
	batch, err := strconv.ParseUint(name, 10, 63)
	return int64(batch), err == nil
}

// FolderOf reports whether path is named like an offsets file, and if so of which checkpoint folder.
func FolderOf(path string) (folder string, ok bool) {
	slash := strings.LastIndexByte(path, '/')
	folder, ok = strings.CutSuffix(path[:slash+1], "offsets/")
	if !ok || folder != "" && !strings.HasSuffix(folder, "/") {
		return "", false
	}
	_, ok = batchNumber(path[slash+1:])
	return strings.TrimSuffix(folder, "/"), ok
}
