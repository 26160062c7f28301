package past

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/format"
)

// searchOutside looks for the files that a clone's deletes left behind in its source.
func (in *inquiry) searchOutside(ctx context.Context) error {
	var paths []string
	for path, row := range in.rows {
		if !in.totals.Layout.Owns(path) && in.holds(&row.File) {
			paths = append(paths, path)
		}
	}
	byContainer := map[address.Table]map[string]string{}
	for _, path := range paths {
		if container, name, reachable := in.storage.Locate(path); reachable {
			if byContainer[container.Table] == nil {
				byContainer[container.Table] = map[string]string{}
			}
			byContainer[container.Table][name] = path
		}
	}
	if err := in.storage.LookUp(ctx, paths); err != nil {
		return err
	}
	for _, path := range paths {
		row := in.rows[path]
		if blob, found := in.storage.Find(path); found {
			file := in.describe(&row.File)
			file.Bytes, file.Obstacle, file.Reason = blob.Bytes, Held, "it belongs to another table, such as this clone's source"
			file.Remedy = "delete the rows in the table that holds these files too, and ask there"
			in.Files = append(in.Files, file)
		}
	}
	if unknown := in.storage.Unknown(); unknown > 0 {
		in.Doubts = append(in.Doubts, fmt.Sprintf("%s with deleted rows may lie outside the table, behind a mount or in an account that LAKE_STORAGE does not reach",
			format.Files(unknown)))
	}
	for table, pathOf := range byContainer {
		container := in.deps.Lake.Root(table)
		if err := in.searchFolder(ctx, container.At(commonFolder(pathOf)), func(name string) string { return pathOf[name] }); err != nil {
			return err
		}
	}
	return nil
}

// commonFolder is the deepest folder that holds all of the names.
func commonFolder(names map[string]string) (folder string) {
	first := true
	for name := range names {
		if first {
			folder, first = name, false
		}
		for folder != "" && !strings.HasPrefix(name, folder+"/") {
			folder, _ = address.Parent(folder)
		}
	}
	return folder
}

// searchRetained lists whatever the account's settings say, since files outlive the setting that retained them.
func (in *inquiry) searchRetained(ctx context.Context) error {
	return in.searchFolder(ctx, in.root, func(name string) string {
		if path := strings.TrimPrefix(name, in.root.Table.Prefix()); in.totals.Layout.Owns(path) {
			return path
		}
		return ""
	})
}

// searchFolder adds the copies that storage retains. PathOf gives a blob's path in the log, or nothing if it is of no interest.
func (in *inquiry) searchFolder(ctx context.Context, folder blobstore.Root, pathOf func(name string) string) error {
	listed, lowerBound, foldersSeen := int64(0), false, false
	for page, err := range folder.RetainedPages(ctx, blobstore.Query{}) {
		if errors.Is(err, blobstore.ErrRetainedDenied) {
			in.Doubts = append(in.Doubts, fmt.Sprintf("What soft delete and versioning keep under %s cannot be seen: %v", folder.Table, blobstore.ErrRetainedDenied))
			return nil
		}
		if err != nil {
			return err
		}
		for _, retained := range page.Retained {
			name := folder.Table.Prefix() + retained.Name
			if retained.Kind != blobstore.SoftDeletedFolder {
				in.noteCopy(pathOf(name), retained)
			} else {
				foldersSeen = true
				in.noteFolderCopy(cmp.Or(pathOf(name), folder.Table.At(name).String()), retained)
			}
		}
		listed, lowerBound = listed+int64(len(page.Retained)), lowerBound || page.LowerBound
		in.progress("listing deleted files", listed, 0)
	}
	if lowerBound && !foldersSeen {
		in.Doubts = append(in.Doubts, fmt.Sprintf("Soft delete may keep more under %s than can be listed: a folder above it was deleted, or the kind of account is not known", folder.Table))
	}
	return nil
}

// noteFolderCopy takes a deleted folder to hold rows, unless it is the log's, or is one that we deleted while it was empty.
func (in *inquiry) noteFolderCopy(path string, retained blobstore.Retained) {
	file := in.copyOf(File{Path: path + "/"}, retained)
	deletion := in.deletions[file.Path]
	wasEmpty := deletion.State == classify.Folder && deletion.At.Sub(retained.DeletedAt).Abs() < time.Hour
	switch {
	case wasEmpty && strings.Contains(path, "="):
		in.EmptyFolders = append(in.EmptyFolders, file)
	case wasEmpty:
	case strings.HasPrefix(file.Path, delta.LogFolder+"/"):
		in.LogFiles = append(in.LogFiles, file)
	default:
		file.Reason = "a deleted folder, whose files cannot be listed; " + file.Reason
		in.Files = append(in.Files, file)
	}
}

func (in *inquiry) noteCopy(path string, retained blobstore.Retained) {
	if path == "" {
		return
	}
	if strings.HasPrefix(path, delta.LogFolder+"/") {
		in.noteLogCopy(path, retained)
		return
	}
	known := in.rows[path].File
	known.Path, known.Stored = path, job.Stored(retained.Blob)
	known.Merge(classify.Logged{RemovedAt: in.deletions[path].RemovedAt})
	said, named := in.logged(path)
	// The commit that removed an old file may be long gone, so its folder need not be one that the table is known to use.
	forgotten := !named && !in.lineage.of(path).later && strings.HasSuffix(path, ".parquet") && !in.totals.Layout.Hidden(path)
	// A copy of another size than the log gives has other content, of which the log knows nothing.
	overwritten := len(said.Uses) > 0 && said.Uses[0].Size != retained.Bytes
	if in.holds(&known) || (forgotten || overwritten) && !in.isTooNew(retained.WrittenAt) {
		in.Files = append(in.Files, in.copyOf(in.describe(&known), retained))
	}
}

func (in *inquiry) copyOf(file File, retained blobstore.Retained) File {
	if deletion := in.deletions[file.Path]; !deletion.Undone {
		file.DeletedAt = deletion.At
	}
	if retained.ExpiresAt.IsZero() {
		file.Obstacle, file.Reason = Versioning, "storage keeps its version "+retained.ID
		file.Remedy = "delete the previous versions, or add a lifecycle rule that does"
		return file
	}
	file.Obstacle, file.Reason = SoftDelete, "soft delete keeps it until about "+classify.Moment(retained.ExpiresAt)
	file.Remedy, file.DeletedAt, file.ErasedBy = "wait for the account's soft delete retention to end", retained.DeletedAt, retained.ExpiresAt
	return file
}
