package cleanup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// LastCheckpointPath is that of the file which points readers to the newest checkpoint.
const LastCheckpointPath = logPrefix + "_last_checkpoint"

// DeletedLog is the log files that storage keeps, whoever deleted them.
type DeletedLog struct {
	// InFolder means that the log's folder may have been deleted whole, which hides what it held.
	InFolder bool

	files map[string]*copyOf // with the live ones
	// commits are the live ones, and the deleted ones that join them.
	commits map[int64]*copyOf
	// latest is the highest version with a live file, or -1.
	latest int64
}

// copyOf is a live log file, or the last copy of a deleted one. Versioning does not tell deletedAt.
type copyOf struct {
	logFile
	live      bool
	deletedAt time.Time
}

// endedBefore reports whether a file is of an earlier table at this path, given a commit that it would follow.
// Such a file has the same name as one of this table's, and would corrupt the log.
func (c *copyOf) endedBefore(commit *copyOf) bool {
	return c.WrittenAt.Before(commit.WrittenAt) && !c.deletedAt.After(commit.WrittenAt)
}

// FindDeletedLog lists the log, and what is retained of it.
func FindDeletedLog(ctx context.Context, root blobstore.Root) (*DeletedLog, error) {
	d := &DeletedLog{files: map[string]*copyOf{}, commits: map[int64]*copyOf{}, latest: -1}
	for page, err := range root.RetainedPages(ctx, blobstore.Query{Prefix: logPrefix}) {
		if err != nil {
			return nil, err
		}
		d.InFolder = d.InFolder || page.LowerBound
		for _, retained := range page.Retained {
			known := d.files[retained.Name]
			newer := known == nil || cmp.Or(retained.WrittenAt.Compare(known.WrittenAt), retained.DeletedAt.Compare(known.deletedAt)) >= 0
			if restorable := retained.Kind == blobstore.SoftDeletedFile || retained.Kind == blobstore.PreviousVersion; restorable && newer {
				d.files[retained.Name] = &copyOf{logFile: parse(retained.Blob), deletedAt: retained.DeletedAt}
			}
		}
	}
	for files, err := range listLog(ctx, root, func() bool { return false }) {
		if err != nil {
			return nil, err
		}
		for _, f := range files {
			if d.files[f.Name] = (&copyOf{logFile: f, live: true}); f.kind == commit || f.isCheckpoint() {
				d.latest = max(d.latest, f.version)
			}
		}
	}
	d.InFolder = d.InFolder && d.latest < 0
	d.joinCommits()
	return d, nil
}

// joinCommits goes down and up from the latest version, for as long as the deleted commits are of the same log.
func (d *DeletedLog) joinCommits() {
	all := map[int64]*copyOf{}
	for _, f := range d.files {
		if f.kind == commit {
			all[f.version] = f
		}
	}
	if len(all) == 0 {
		return
	}
	top := d.latest
	if top < 0 {
		top = slices.MaxFunc(slices.Collect(maps.Values(all)), func(a, b *copyOf) int {
			return cmp.Or(a.WrittenAt.Compare(b.WrittenAt), cmp.Compare(a.version, b.version))
		}).version
	}
	for _, version := range slices.Backward(slices.Sorted(maps.Keys(all))) {
		f, next := all[version], d.commits[version+1]
		joinsNext := next != nil && (f.deletedAt.IsZero() || !f.deletedAt.Before(next.WrittenAt))
		if f.live || version == top || joinsNext {
			d.commits[version] = f
		}
	}
	for version := top; d.commits[version] != nil && all[version+1] != nil && !all[version+1].endedBefore(d.commits[version]); version++ {
		d.commits[version+1] = all[version+1]
	}
}

// belongs reports whether a file is of this log.
func (d *DeletedLog) belongs(f *copyOf) bool {
	switch own := d.commits[f.version]; {
	case f.live, f.kind == sidecar: // whose name no other log has
		return true
	case f.kind == commit:
		return own == f
	case f.kind == unknown, f.kind == tempCommit:
		return false
	default:
		return own != nil && !f.endedBefore(own)
	}
}

// choose returns the size of each deleted file of this log that is wanted.
func (d *DeletedLog) choose(wanted func(*copyOf) bool) map[string]int64 {
	sizes := map[string]int64{}
	for path, f := range d.files {
		if !f.live && d.belongs(f) && wanted(f) {
			sizes[path] = f.Bytes
		}
	}
	return sizes
}

// Since returns the size of each file that was deleted since then. Commits after the latest stay deleted, since they would change the table.
func (d *DeletedLog) Since(since time.Time) map[string]int64 {
	return d.choose(func(f *copyOf) bool { return !f.deletedAt.Before(since) && f.version <= d.latest })
}

// Harms reports whether the last copy of a file must stay deleted.
func (d *DeletedLog) Harms(path string) bool {
	f := d.files[path]
	return f != nil && !f.live && f.kind != tempCommit && (!d.belongs(f) || f.version > d.latest)
}

// LaterVersion returns the version that deleted commits after the latest one lead to, or 0 if there are none.
func (d *DeletedLog) LaterVersion() (version int64) {
	for _, commit := range d.commits {
		if commit.version > d.latest {
			version = max(version, commit.version)
		}
	}
	return version
}

// For returns the size of each file that would make a version readable, with all that follow it, and which version that is.
// A negative one is the latest.
func (d *DeletedLog) For(version int64) (sizes map[string]int64, _ int64) {
	if len(d.commits) == 0 {
		return nil, version
	}
	top := max(d.latest, version)
	if d.latest < 0 {
		top = slices.Max(slices.Collect(maps.Keys(d.commits)))
	}
	if version < 0 {
		version = top
	}
	start, found := d.startOf(version)
	if !found {
		return nil, version
	}
	sizes = d.choose(func(f *copyOf) bool { return f.kind == sidecar || start <= f.version && f.version <= top })
	if d.latest < 0 || len(sizes) == 0 { // the whole log is gone, or that checkpoint is damaged
		sizes = d.choose(func(f *copyOf) bool { return f.version <= top })
	}
	if hint := d.files[LastCheckpointPath]; d.latest < 0 && hint != nil && !hint.live && !hint.endedBefore(d.commits[start]) {
		sizes[hint.Name] = hint.Bytes
	}
	return sizes, version
}

// startOf returns the newest version from which commits lead to version: that of a complete checkpoint, or 0.
func (d *DeletedLog) startOf(version int64) (int64, bool) {
	checkpoints := map[int64][]logFile{}
	for _, f := range d.files {
		if f.isCheckpoint() && d.belongs(f) {
			checkpoints[f.version] = append(checkpoints[f.version], f.logFile)
		}
	}
	for ; d.commits[version] != nil; version-- {
		if version == 0 || len(completeCheckpoints(checkpoints[version])) > 0 {
			return version, true
		}
	}
	return 0, false
}
