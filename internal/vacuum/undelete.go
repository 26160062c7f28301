package vacuum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/cleanup"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Recoverable is a file that an undelete is about, and what became of it.
type Recoverable struct {
	Path string
	// Bytes is 0 for a vector file whose size nothing has recorded.
	Bytes   int64
	Outcome schema.Outcome
	Reason  string
	// DeletedAt is when a vacuum of ours deleted it, if one did.
	DeletedAt time.Time `json:",omitzero"`

	// size is what a copy must measure to be this file.
	size     int64
	deletion ledger.Deletion
	// back means that it is in storage, and the audit does not say so yet.
	back bool
	// copied means that it comes back as a copy of a previous version.
	copied bool
}

// Undelete brings back the files of one version, or those that were deleted since a time.
type Undelete struct {
	job.Deps
	Root     blobstore.Root
	Progress job.Progress
	// By is who the audit names.
	By string
	// Version is the version whose files are wanted, or -1 if Since chooses them.
	Version int64
	Since   time.Time
	// Files are those that are absent, and those that came back without the ledger's knowledge.
	Files []Recoverable
	// Unchecked is how many files outside the root could not be looked up.
	Unchecked int64
	// LaterVersion, unless it is 0, is what the table would be at if its deleted last commits came back too.
	LaterVersion int64
	// Redates means that commits come back from previous versions, and so with today's date.
	Redates bool

	// wanted has the size of each file, by the name that storage gives it.
	wanted map[string]int64
	// deletedLog is set unless a version was asked for.
	deletedLog *cleanup.DeletedLog
	// newestCommit is set if the files are the log's.
	newestCommit string
}

// WantVersion chooses the files that a snapshot needs.
func (u *Undelete) WantVersion(snapshot *delta.Snapshot) {
	u.Version, u.wanted = snapshot.Position.Version, map[string]int64{}
	for file := range snapshot.Files() {
		path := file.Path
		if _, outside := delta.Outside(path); !outside {
			path = classify.AsStored(path)
		}
		if len(file.Uses) > 0 {
			u.wanted[path] = file.Uses[0].Size
		} else if file.Live() {
			u.wanted[path] = blobstore.AnySize
		}
	}
}

// WantSince chooses the files that our vacuums deleted since then, and the log files that anybody did.
func (u *Undelete) WantSince(ctx context.Context, since time.Time) error {
	u.Version, u.Since = -1, since
	return u.FindLaterVersion(ctx)
}

// FindLaterVersion looks for deleted commits after the latest one. Nothing else shows that those are missing.
func (u *Undelete) FindLaterVersion(ctx context.Context) (err error) {
	if u.deletedLog, err = cleanup.FindDeletedLog(ctx, u.Root); err == nil {
		u.LaterVersion = u.deletedLog.LaterVersion()
	}
	return err
}

// WantLog chooses the log files that a version lacks, or for a negative one the latest. It reports whether storage keeps any.
func (u *Undelete) WantLog(ctx context.Context, version int64) (bool, error) {
	deleted, err := cleanup.FindDeletedLog(ctx, u.Root)
	if err != nil {
		return false, err
	}
	if u.wanted, u.Version = deleted.For(version); deleted.InFolder { // any file brings its folder back
		u.wanted = map[string]int64{cleanup.LastCheckpointPath: blobstore.AnySize}
	}
	for path := range u.wanted {
		if isCommit(path) {
			u.newestCommit = max(u.newestCommit, path)
		}
	}
	return len(u.wanted) > 0, nil
}

func isCommit(path string) bool {
	root, _, isLog := delta.SplitLogPath(path)
	return isLog && root == "" && !strings.Contains(path, ".checkpoint.")
}

// Wanted returns every chosen file, whether or not it is in storage.
func (u *Undelete) Wanted() []string { return slices.Sorted(maps.Keys(u.wanted)) }

// find sets Files from the audit and a listing. Once the wanted files are settled, it never adds to them.
func (u *Undelete) find(ctx context.Context, partition *ledger.Partition) error {
	u.Progress("reading the audit", 0, 0)
	deletions, err := partition.Deletions(ctx, u.Since, func(entry schema.Audit) bool {
		_, wanted := u.wanted[entry.Path]
		return wanted || u.wanted == nil
	})
	if err != nil {
		return err
	}
	if u.wanted == nil {
		u.wanted = u.deletedLog.Since(u.Since)
		for path, deletion := range deletions {
			if deletion.State != classify.Folder && !u.deletedLog.Harms(path) {
				u.wanted[path] = deletion.Bytes
			}
		}
	}
	paths, storage := u.Wanted(), evidence.NewStorage(u.Root, u.Lake)
	if err := storage.List(ctx, u.Progress); err != nil {
		return err
	}
	if err := storage.LookUp(ctx, paths); err != nil {
		return err
	}
	u.Files, u.Unchecked = []Recoverable{}, storage.Unknown()
	for _, path := range paths {
		file := Recoverable{Path: path, size: u.wanted[path]}
		if deletion, deleted := deletions[path]; deleted && !deletion.Undone {
			if file.deletion, file.DeletedAt = deletion, deletion.At; file.size == blobstore.AnySize {
				file.size = deletion.Bytes
			}
		}
		file.Bytes = max(file.size, 0)
		blob, present := storage.Find(path)
		_, outside := delta.Outside(path)
		switch {
		case present && file.deletion.Outcome == schema.Deleted:
			file.found(blob, "it is back already, and only the ledger has yet to know")
		case !storage.Lacks(path):
			continue
		case outside:
			file.Path, file.Outcome, file.Reason = evidence.Shown(path), schema.Failed, "it lies outside this table; run `deltaledger undelete` on the table that holds it"
		}
		u.Files = append(u.Files, file)
	}
	return nil
}

// found takes in the blob that has the file's name.
func (f *Recoverable) found(blob blobstore.Blob, reason string) {
	if f.size != blobstore.AnySize && f.size != blob.Bytes {
		f.Outcome, f.Reason = schema.Failed, fmt.Sprintf("another file, of %d bytes, has its name and is never overwritten; move that one away", blob.Bytes)
		return
	}
	f.Outcome, f.Reason, f.Bytes, f.back = schema.Planned, reason, blob.Bytes, true
}

func (f *Recoverable) fail(err error) {
	if f.Outcome, f.Reason = schema.Failed, err.Error(); errors.Is(err, blobstore.ErrLost) {
		f.Outcome = schema.Lost
	}
}

// Plan says what can come back. It writes nothing.
func (u *Undelete) Plan(ctx context.Context, partition *ledger.Partition) error {
	if err := u.find(ctx, partition); err != nil {
		return err
	}
	err := u.eachAbsent(ctx, "asking what storage keeps", func(file *Recoverable) {
		retained, err := u.Root.FindRetained(ctx, file.Path, file.size)
		file.Outcome, file.Bytes = schema.Planned, cmp.Or(file.Bytes, retained.Bytes)
		switch {
		case err != nil:
			file.fail(err)
		case retained.Kind == blobstore.SoftDeletedFolder:
			file.Reason = fmt.Sprintf("it may be in the deleted folder %q, which comes back whole", retained.Name)
		case retained.Kind == blobstore.PreviousVersion:
			file.Reason, file.copied = "storage keeps a previous version of it", true
		default:
			file.Reason = "soft delete keeps it until about " + classify.Moment(retained.ExpiresAt)
		}
	})
	u.Redates = slices.ContainsFunc(u.Files, func(file Recoverable) bool { return file.copied && isCommit(file.Path) })
	return err
}

// eachAbsent visits the files that have no outcome yet, many at once.
func (u *Undelete) eachAbsent(ctx context.Context, stage string, visit func(*Recoverable)) error {
	var group errgroup.Group
	group.SetLimit(blobstore.Parallelism)
	for i := range u.Files { // from the last, so that a log grows back from its newest end
		if file := &u.Files[len(u.Files)-1-i]; file.Outcome == "" && ctx.Err() == nil {
			u.Progress(stage, int64(i), int64(len(u.Files)))
			group.Go(func() error {
				visit(file)
				return nil
			})
		}
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// Count is how many of the files have that outcome.
func (u *Undelete) Count(outcome schema.Outcome) (count classify.Count) {
	for _, file := range u.Files {
		if file.Outcome == outcome {
			count.Add(1, file.Bytes)
		}
	}
	return count
}

// Paths returns the path of each of Files.
func (u *Undelete) Paths() (paths []string) {
	for _, file := range u.Files {
		paths = append(paths, file.Path)
	}
	return paths
}
