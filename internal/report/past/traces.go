package past

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/cleanup"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// A value outlives its data file in the log, if it was the file's minimum or maximum, or a partition's.

// list finds the log's files, where its commits begin, and the partition folders.
func (in *inquiry) list(ctx context.Context) error {
	listed, commits := int64(0), map[int64]bool{}
	in.folders = partitionFolders{}
	for page, err := range in.root.All(ctx) {
		if err != nil {
			return err
		}
		for _, folder := range page.Directories {
			in.folders.note(folder.Name, noFiles)
		}
		for _, blob := range page.Blobs {
			switch _, version, _ := delta.SplitLogPath(blob.Name); {
			case strings.HasPrefix(blob.Name, delta.LogFolder+"/"):
				in.log = append(in.log, blob)
				commits[version] = commits[version] || blob.Name == commitPath(version)
			case in.totals.Layout.Hidden(blob.Name) || !in.totals.Layout.CouldHaveWritten(blob.Name):
				in.folders.note(blob.Name, otherFiles)
			default:
				in.folders.note(blob.Name, dataFiles)
			}
		}
		listed += int64(len(page.Blobs))
		in.progress("listing", listed, 0)
	}
	for in.firstCommit = in.then.Position.Version + 1; commits[in.firstCommit-1]; {
		in.firstCommit--
	}
	return nil
}

// concerns is [inquiry.holds] for a file that the log names, stored or not.
func (in *inquiry) concerns(name string) bool {
	said, _ := in.logged(name)
	trail := in.lineage.of(name)
	if said.Live() {
		removedSince := !trail.live && in.lineage.names(name)
		return trail.holds() || stillMasked(said, trail) || removedSince && in.dropped.mayBeIn(trail)
	}
	return trail.holds() || !trail.later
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
	room := semaphore.NewWeighted(parallelLogBytes)
	for i, blob := range in.log {
		_, version, numbered := delta.SplitLogPath(blob.Name)
		tooNew := numbered && version > in.totals.Delta.Version()
		cleared := blob.Name == commitPath(version) && in.namesNoneConcerned(version)
		if tooNew || cleared || blob.Bytes == 0 || !mayHoldActions(blob.Name) {
			continue
		}
		in.progress("searching the log for values", int64(i), int64(len(in.log)))
		weight := min(max(blob.Bytes, parallelLogBytes/mostLogReads), parallelLogBytes/leastLogReads)
		if room.Acquire(reading, weight) != nil {
			break
		}
		reads.Go(func() error {
			defer room.Release(weight)
			file := delta.Object{Name: strings.TrimPrefix(blob.Name, delta.LogFolder+"/"), Size: blob.Bytes, ETag: blob.ETag}
			switch holds, err := log.HoldsValues(reading, file, in.concerns); {
			case isRefusal(err), errors.Is(err, delta.ErrChanged):
				reasons[i] = "it cannot be read, so it may show values of the rows"
			case err != nil && !errors.Is(err, fs.ErrNotExist):
				return err
			case holds:
				reasons[i] = "it has statistics, partition values or the predicate"
			}
			return nil
		})
	}
	if err := cmp.Or(reads.Wait(), ctx.Err()); err != nil {
		return err
	}
	var found []blobstore.Blob
	for i, blob := range in.log {
		if reasons[i] != "" {
			found = append(found, blob)
			in.LogFiles = append(in.LogFiles, File{Path: blob.Name, Bytes: blob.Bytes, Obstacle: LogValues, Reason: reasons[i]})
		}
	}
	return in.dateLogFiles(ctx, found)
}

// Many small log files are read at once, and few large ones.
const (
	parallelLogBytes            = 64 << 20
	leastLogReads, mostLogReads = 4, 64
)

// namesNoneConcerned reports whether a commit has been read, and names no file that is concerned.
func (in *inquiry) namesNoneConcerned(version int64) bool {
	named, read := in.namedIn[version]
	return read && !slices.ContainsFunc(named, func(t *trail) bool { return in.concerns(t.path) })
}

// dateLogFiles says of each when log clean-up may take it, and what it takes to get there.
func (in *inquiry) dateLogFiles(ctx context.Context, blobs []blobstore.Blob) error {
	latest := in.then
	if version := in.totals.Delta.Version(); len(blobs) > 0 && version != latest.Position.Version {
		var err error
		if latest, err = in.root.Log().Read(ctx, delta.Query{Version: version, Near: version, Keep: noFile}); err != nil {
			return err
		}
	}
	rules := cleanup.RulesOf(latest.Metadata)
	forecast := cleanup.NewForecast(in.log, rules, in.totals.Periods().Retention, in.CheckedAt)
	var last time.Time
	needsCheckpoint := false
	for i, blob := range blobs {
		dueAt, awaitsCheckpoint := forecast.DueAt(blob)
		in.LogFiles[i].EligibleAt, last, needsCheckpoint = dueAt, classify.Latest(last, dueAt), needsCheckpoint || awaitsCheckpoint
	}
	remedy := in.logRemedy(rules, last, needsCheckpoint)
	for i := range in.LogFiles {
		if file := &in.LogFiles[i]; file.EligibleAt.IsZero() {
			file.Remedy = cmp.Or(rules.Forbidden, "delete them by hand, since log clean-up does not know such files")
		} else {
			file.Reason, file.Remedy = file.Reason+"; clean-up may take it from "+file.EligibleAt.Format(time.DateOnly), remedy
		}
	}
	return nil
}

// logRemedy is for log files of which the last may go at that time.
func (in *inquiry) logRemedy(rules cleanup.Rules, last time.Time, needsCheckpoint bool) string {
	var steps []string
	if len(in.orders.On(in.root.Table, in.CheckedAt)) > 0 {
		steps = append(steps, "end any hold or pin that keeps the log")
	}
	if needsCheckpoint {
		steps = append(steps, "have the table's engine commit and write a checkpoint")
	}
	if last.After(in.CheckedAt) {
		wait := "wait until " + last.Format(time.DateOnly)
		// The log stays for as long as the data files do, whatever its own retention.
		if days := math.Ceil(in.totals.Periods().Retention.Hours() / 24); rules.Retention.Hours() > days*24 {
			wait += " (or less, after `" + in.root.Table.SetProperty("delta.logRetentionDuration", fmt.Sprintf("interval %.0f days", days)) + "`)"
		}
		steps = append(steps, wait)
	}
	return strings.Join(append(steps, fmt.Sprintf("run `deltaledger vacuum %s --logs`", schema.ShellQuote(in.Table))), ", then ")
}

// noteLogCopy lists a deleted log file that storage keeps. It cannot be read, so it may show values.
func (in *inquiry) noteLogCopy(name string, retained blobstore.Retained) {
	if mayHoldActions(name) {
		in.LogFiles = append(in.LogFiles, in.copyOf(File{Path: name, Bytes: retained.Bytes}, retained))
	}
}
