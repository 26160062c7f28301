package evidence

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// nestedLogs has the folders under the root that have a log of their own. It comes from
// storage, since the registry may never have heard of such a table.
type nestedLogs map[string]bool

// AskedFolders keeps storage's answers for a few minutes, since each share of a large table's files lies in much the same folders.
type AskedFolders struct {
	since  time.Time
	hasLog nestedLogs
}

// current returns the answers that are still good, for the caller to add to.
func (a *AskedFolders) current(now time.Time) nestedLogs {
	const goodFor = 4 * time.Minute
	if a == nil {
		return nestedLogs{}
	}
	if a.hasLog == nil || now.Sub(a.since) > goodFor {
		a.since, a.hasLog = now, nestedLogs{}
	}
	return a.hasLog
}

// maxListingPages keeps a listing short enough for any job.
const maxListingPages = 300

// foldersOf yields the folders between the root and a file, each with its slash.
func foldersOf(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(path) {
			if path[i] == '/' && !yield(path[:i+1]) {
				return
			}
		}
	}
}

// Affordable returns the first of the rows, as many as lie in few enough folders for one job to ask about.
func Affordable(t *schema.Totals, rows []ledger.Entry) []ledger.Entry {
	const maxFolders = 20_000
	if pagesOf(t) <= maxListingPages {
		return rows
	}
	folders := map[string]bool{}
	for i := range rows {
		for folder := range foldersOf(rows[i].Path) {
			folders[folder] = true
		}
		if len(folders) >= maxFolders {
			return rows[:i+1]
		}
	}
	return rows
}

func pagesOf(t *schema.Totals) int {
	return int((t.Physical().Files+t.Log.Files)/blobstore.MaxPageSize + 1)
}

// findNested takes a request for each folder of the paths that is not known, or lists the table if that takes fewer.
func findNested(ctx context.Context, root blobstore.Root, pages int, paths []string, known nestedLogs) (nestedLogs, error) {
	found := nestedLogs{}
	for _, path := range paths {
		for folder := range foldersOf(path) {
			if _, asked := known[folder]; !asked && address.Addressable(folder) {
				found[folder] = false
			}
		}
	}
	if pages <= maxListingPages && pages < len(found) {
		maps.Copy(found, known)
		return found, found.list(ctx, root)
	}
	folders := slices.Sorted(maps.Keys(found))
	hasLog := make([]bool, len(folders))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobstore.Parallelism)
	for i, folder := range folders {
		group.Go(func() (err error) {
			hasLog[i], err = root.HasLogFolder(ctx, folder)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, folder := range folders {
		known[folder] = hasLog[i]
	}
	return known, nil
}

func (n nestedLogs) list(ctx context.Context, root blobstore.Root) error {
	for page, err := range root.Pages(ctx, blobstore.Query{}) {
		if err != nil {
			return err
		}
		for _, blob := range page.Blobs {
			if folder, _, isLog := strings.Cut(blob.Name, "/"+delta.LogFolder+"/"); isLog {
				n[folder+"/"] = true
			}
		}
	}
	return nil
}

// around returns a folder above the file that has a log, if there is one.
func (n nestedLogs) around(path string) string {
	for folder := range foldersOf(path) {
		if n[folder] {
			return folder
		}
	}
	return ""
}
