package cleanup

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// FoldersOf returns what a page of a table's listing says of folders. A folder is empty if no page shows it to be occupied.
func FoldersOf(layout *classify.Layout, page blobstore.Page) (found classify.FolderPage) {
	occupied := map[string]bool{}
	for _, blob := range page.Blobs {
		occupy(occupied, blob.Name)
	}
	for _, folder := range page.Directories {
		if layout.Spares(folder.Name) {
			occupy(occupied, folder.Name)
		}
	}
	for _, folder := range page.Directories {
		if !occupied[folder.Name] && folder.Name != "" {
			found.MaybeEmpty = append(found.MaybeEmpty, folder.Name)
		}
	}
	for _, folder := range page.Directories {
		delete(occupied, folder.Name)
	}
	slices.Sort(found.MaybeEmpty) // a flat account can have two markers of one folder, with and without the slash
	found.MaybeEmpty, found.Occupied = slices.Compact(found.MaybeEmpty), slices.Sorted(maps.Keys(occupied))
	return found
}

// occupy marks the folders that a path lies in, or is.
func occupy(occupied map[string]bool, name string) {
	for end := strings.LastIndexByte(name, '/'); end >= 0 && !occupied[name[:end+1]]; end = strings.LastIndexByte(name[:end], '/') {
		occupied[name[:end+1]] = true
	}
}

// FolderQuery is what decides which of a table's empty folders may go.
type FolderQuery struct {
	Layout classify.Layout
	// Cutoff is the time by which a folder must have been made. A writer may be about to use a newer one.
	Cutoff time.Time
	// Taken counts, by folder, the files that this vacuum has deleted, or in a DryRun would have.
	// Unless those deletes are known to be Final, their folders stay.
	Taken         map[string]int
	DryRun, Final bool
	// Limit is how many to find at most. More, if given, reports whether there is time to look further.
	Limit int
	More  func() bool
}

// Folders are a table's empty folders.
type Folders struct {
	// Empty may go, deepest first.
	Empty []blobstore.Blob
	// Young and Restorable count the rest: those that are too new, and those that soft delete needs to restore a file.
	Young, Restorable int
	// Partial means that the look ended early, so more may go after these.
	Partial bool
}

// FindFolders takes a listing of the table.
func FindFolders(ctx context.Context, root blobstore.Root, listing iter.Seq2[blobstore.Page, error], q FolderQuery) (found Folders, _ error) {
	empty, occupied, pages := map[string]blobstore.Blob{}, map[string]bool{}, 0
	stillListed := maps.Clone(q.Taken)
	for page, err := range listing {
		if err != nil {
			return found, err
		}
		if q.DryRun {
			page.Blobs = slices.DeleteFunc(page.Blobs, func(blob blobstore.Blob) bool { // only their number matters
				folder, _ := path.Split(blob.Name)
				if stillListed[folder] == 0 {
					return false
				}
				stillListed[folder]--
				return true
			})
		}
		folders, entries := FoldersOf(&q.Layout, page), map[string]blobstore.Blob{}
		for _, name := range folders.Occupied { // only a few, at the page's ends
			occupied[name] = true
			delete(empty, name)
		}
		for _, entry := range page.Directories {
			entries[entry.Name] = entry
		}
		for _, name := range folders.MaybeEmpty {
			if !occupied[name] {
				empty[name] = entries[name]
			}
		}
		pages++
		outOfTime := pages >= leastPages && q.More != nil && !q.More()
		if found.Partial = len(empty) >= q.Limit || outOfTime; found.Partial {
			break
		}
	}
	// keep takes out the folders above a path, and returns how many that were.
	keep := func(name string) (kept int) {
		above, before := map[string]bool{}, len(empty)
		occupy(above, name)
		for folder := range above {
			delete(empty, folder)
		}
		return before - len(empty)
	}
	for name, folder := range empty {
		if folder.WrittenAt.IsZero() || folder.WrittenAt.After(q.Cutoff) {
			found.Young += keep(name)
		}
	}
	for folder := range q.Taken {
		if !q.Final {
			found.Restorable += keep(folder)
		}
	}
	if len(empty) == 0 {
		return found, nil
	}
	// A file can be restored only into a folder that exists. This comes after the listing, to cover every file that it lacks.
	for page, err := range root.RetainedPages(ctx, blobstore.Query{}) {
		if err != nil {
			return found, err
		}
		for _, deleted := range page.Retained {
			found.Restorable += keep(deleted.Name)
		}
	}
	found.Empty = slices.SortedFunc(maps.Values(empty), func(a, b blobstore.Blob) int {
		return cmp.Or(cmp.Compare(strings.Count(b.Name, "/"), strings.Count(a.Name, "/")), strings.Compare(a.Name, b.Name))
	})
	return found, nil
}
