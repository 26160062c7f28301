package past

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// A value outlives its data file in the log, if it was the file's minimum or maximum, and in a partition folder's name.

// list finds the log's files, where its commits begin, and the partition folders that have no data left.
func (in *inquiry) list(ctx context.Context) error {
	layout, listed := &in.totals.Layout, int64(0)
	commits, occupied := map[int64]bool{}, map[string]bool{}
	in.bareFolders = map[string]bool{}
	for page, err := range in.root.Pages(ctx, blobstore.Query{}) {
		if err != nil {
			return err
		}
		for _, folder := range page.Directories {
			notePartitions(in.bareFolders, folder.Name)
		}
		for _, blob := range page.Blobs {
			switch _, version, _ := delta.SplitLogPath(blob.Name); {
			case strings.HasPrefix(blob.Name, delta.LogFolder+"/"):
				in.log = append(in.log, blob)
				commits[version] = commits[version] || blob.Name == commitPath(version)
			case layout.Hidden(blob.Name):
				notePartitions(in.bareFolders, blob.Name)
			default:
				notePartitions(occupied, blob.Name)
			}
		}
		listed += int64(len(page.Blobs))
		in.progress("listing", listed, 0)
	}
	maps.DeleteFunc(in.bareFolders, func(folder string, _ bool) bool {
		return occupied[folder] || !layout.Owns(folder) || layout.Hidden(folder)
	})
	for in.firstCommit = in.then.Position.Version + 1; commits[in.firstCommit-1]; {
		in.firstCommit--
	}
	return nil
}

// notePartitions adds each folder of a path that is named column=value.
func notePartitions(folders map[string]bool, name string) {
	for folder := path.Dir(name); strings.Contains(folder, "="); folder = path.Dir(folder) {
		if strings.Contains(path.Base(folder), "=") {
			folders[folder+"/"] = true
		}
	}
}

// concerns is [inquiry.holds] for a file that the log names, stored or not.
func (in *inquiry) concerns(name string) bool {
	said, _ := in.logged(name)
	trail := in.lineage.of(name)
	if said.Live() {
		removedSince := !trail.live && in.lineage.names(name)
		return trail.holds || masked(said) || removedSince && in.dropped.mayBeIn(trail)
	}
	return trail.holds || !trail.later
}

// listFolders leaves out those that only a later delete emptied.
func (in *inquiry) listFolders(context.Context) error {
	if len(in.bareFolders) == 0 {
		return nil
	}
	inUse := map[string]bool{}
	for said := range in.then.Files() {
		if said.Live() {
			notePartitions(inUse, said.Path)
		}
	}
	remedy := "delete the folders by hand"
	if in.protection.Hierarchical {
		remedy = fmt.Sprintf("run `deltaledger vacuum %s --folders`, or delete the folders by hand", schema.ShellQuote(in.Table))
	}
	for _, folder := range slices.Sorted(maps.Keys(in.bareFolders)) {
		if !inUse[folder] {
			in.EmptyFolders = append(in.EmptyFolders, File{Path: folder, Obstacle: EmptyFolder, Reason: "its name is a partition value that no row has now", Remedy: remedy})
		}
	}
	return nil
}

// mayHoldActions goes by a log file's name. It leaves out Hadoop's checksums, which begin with a dot.
func mayHoldActions(name string) bool {
	base := path.Base(name)
	if strings.HasSuffix(base, ".crc") {
		return !strings.HasPrefix(base, ".")
	}
	return strings.Contains(base, ".json") || strings.Contains(base, ".parquet")
}

// searchLog opens each file of the log, and reads it as far as the first value.
func (in *inquiry) searchLog(ctx context.Context) error {
	log, reasons := in.root.Log(), make([]string, len(in.log))
	reads, reading := errgroup.WithContext(ctx)
	reads.SetLimit(parallelLogFiles)
	for i, blob := range in.log {
		_, version, numbered := delta.SplitLogPath(blob.Name)
		tooNew := numbered && version > in.totals.Delta.Version()
		cleared := blob.Name == commitPath(version) && in.namesNoneConcerned(version)
		if tooNew || cleared || blob.Bytes == 0 || !mayHoldActions(blob.Name) {
			continue
		}
		in.progress("searching the log for values", int64(i), int64(len(in.log)))
		reads.Go(func() error {
			file := delta.Object{Name: strings.TrimPrefix(blob.Name, delta.LogFolder+"/"), Size: blob.Bytes, ETag: blob.ETag}
			switch holds, err := log.HoldsValues(reading, file, in.concerns); {
			case isRefusal(err), errors.Is(err, delta.ErrChanged):
				reasons[i] = "it cannot be read, so it may show values of the rows"
			case err != nil && !errors.Is(err, fs.ErrNotExist):
				return err
			case holds:
				reasons[i] = "it has statistics or partition values of a file that held the rows, or the predicate that deleted them"
			}
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	for i, blob := range in.log {
		if reasons[i] != "" {
			in.LogFiles = append(in.LogFiles, File{Path: blob.Name, Bytes: blob.Bytes, Obstacle: LogValues, Reason: reasons[i]})
		}
	}
	return in.dateLogFiles(ctx)
}

// parallelLogFiles is low, since each may be a large checkpoint.
const parallelLogFiles = 8

// namesNoneConcerned reports whether a commit has been read, and names no file that is concerned.
func (in *inquiry) namesNoneConcerned(version int64) bool {
	names, read := in.namedIn[version]
	return read && !slices.ContainsFunc(names, in.concerns)
}

// dateLogFiles says of each when log clean-up may take it, and how.
func (in *inquiry) dateLogFiles(context.Context) error {
	retention, _ := in.then.Metadata.LogRetention()
	for i := range in.LogFiles {
		in.LogFiles[i].EligibleAt = classify.Latest(in.madeAt).Add(retention)
	}
	return nil
}

// noteLogCopy lists a deleted log file that storage keeps. It cannot be read, so it may show values.
func (in *inquiry) noteLogCopy(name string, retained blobstore.Retained) {
	if mayHoldActions(name) {
		in.LogFiles = append(in.LogFiles, in.copyOf(File{Path: name, Bytes: retained.Bytes}, retained))
	}
}
