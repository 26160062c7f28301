package vacuum

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/cleanup"
)

// removeFolders deletes the table's empty folders, those that this run has just emptied included.
func (r *run) removeFolders(ctx context.Context) error {
	t := r.Partition.Totals()
	deleter, can := r.Deleter.(blobstore.FolderDeleter)
	if !can || t.Clutter.EmptyFolders == 0 && len(r.taken) == 0 {
		return nil
	}
	protection, err := deleter.Protection(ctx)
	if err != nil || !protection.Hierarchical {
		if t.Clutter.EmptyFolders > 0 {
			r.result.Notes = append(r.result.Notes, "Empty folders stay, because only an account with a hierarchical namespace can refuse to delete one that is in use")
		}
		return err
	}
	query := cleanup.FolderQuery{
		Layout: t.Layout, Cutoff: r.rules.Cutoff(classify.ByGrace, r.sources.At), Limit: r.Limits.OrDefault().Candidates, More: r.More,
		Taken: r.taken, DryRun: !r.Delete, Final: protection.KeepsNothing(),
	}
	listing := blobstore.NewListing(r.Root, blobstore.ListingOptions{Pace: blobstore.InJob(t.Rows)})
	found, err := cleanup.FindFolders(ctx, r.Root, listing.Pages(ctx), query)
	if err != nil {
		return err
	}
	r.noteFolders(found)
	if found.Empty = slices.DeleteFunc(found.Empty, r.notWanted); len(found.Empty) == 0 {
		return nil
	}
	gathered, err := r.gatherForCleanup(ctx, r.rules.Cutoff(classify.ByRetention, r.startedAt))
	if gathered == nil {
		return err
	}
	before := r.result.Deleted
	r.halted = false
	err = r.execute(ctx, r.newCleanupPlan(gathered, classify.Folder, found.Empty, query.Cutoff))
	r.pauseIfAdvancing(before, found.Partial)
	return err
}

// noteTaken counts a planned data file in its folder.
func (r *run) noteTaken(d decision) {
	if folder, _ := path.Split(d.File.Path); r.Folders && folder != "" && d.State.Unneeded() {
		r.taken[folder]++
	}
}

func (r *run) noteFolders(found cleanup.Folders) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			r.result.Notes = append(r.result.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(found.Young > 0, "Empty folders that are newer than the retention or the orphan grace stay (%d)", found.Young)
	note(found.Restorable > 0, "Empty folders stay while soft delete may need them to restore a file (%d)", found.Restorable)
	note(found.Partial, "There may be more empty folders than one run takes")
}

// deleteFolders takes them deepest first, and all of one depth at once.
func (r *run) deleteFolders(ctx context.Context, batch []decision) []blobstore.Result {
	deleter, _ := r.Deleter.(blobstore.FolderDeleter) // removeFolders has checked
	results := make([]blobstore.Result, len(batch))
	var group errgroup.Group
	group.SetLimit(blobstore.Parallelism)
	for i, d := range batch {
		if i > 0 && strings.Count(d.File.Path, "/") != strings.Count(batch[i-1].File.Path, "/") {
			_ = group.Wait() // each result holds its own error
		}
		group.Go(func() error {
			results[i] = deleter.DeleteFolder(ctx, blobstore.Blob{Name: r.Root.Table.Prefix() + d.File.Path, ETag: d.File.BlobETag})
			return nil
		})
	}
	_ = group.Wait()
	return results
}
