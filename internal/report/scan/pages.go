package scan

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/evidence/stream"
)

// list inspects each table as the listing leaves it behind. It returns what is in
// no table, and the folders that look like stream checkpoints.
func (s *scanner) list(ctx context.Context) (outside []plainFolder, checkpoints map[string]bool, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			stop()
		}
		err = cmp.Or(err, s.inspections.Wait())
		stop()
	}()
	patience := maxUndecided
	if s.local() {
		patience = maxUndecidedLocal
	}
	folders := newTree(s.root, patience, func(l *listing) error {
		s.retained.assign(l)
		return s.inspectAll(ctx, l)
	})
	protection, err := s.root.Protection(ctx) // if this fails, the listing of what is retained says so
	all := s.lister(s.root.Table.Prefix(), err == nil && protection.ListsRetainedAlong())
	checkpoints = map[string]bool{}
	var files int64
	for page, err := range all.Pages(ctx) {
		if err == nil {
			err = folders.addPage(ctx, page, all.Expects)
		}
		if err != nil {
			return nil, nil, err
		}
		all.Focus(folders.burden())
		s.retained.count(page.Retained)
		for _, blob := range page.Blobs {
			if folder, ok := stream.FolderOf(blob.Name); ok && s.root.Table.Contains(s.root.Table.At(folder)) {
				checkpoints[folder] = true
			}
		}
		files += int64(len(page.Blobs))
		s.Progress("listing files and reading tables", files, 0)
	}
	s.retained.listed = all.HasRetained()
	outside, err = folders.finish(ctx)
	return outside, checkpoints, err
}

// lister is a [blobstore.Listing], or a walk through folders on this machine. Its names are whole.
type lister interface {
	Pages(ctx context.Context) iter.Seq2[blobstore.Page, error]
	Expects(prefix string) bool
	Focus(prefix string)
	HasRetained() bool
}

func (s *scanner) lister(prefix string, withRetained bool) lister {
	if s.local() {
		return &walk{scanner: s, top: prefix}
	}
	return blobstore.NewListing(s.root.Reader(), blobstore.ListingOptions{Prefix: prefix, Pace: blobstore.Interactive(), WithRetained: withRetained})
}

// walk makes a page of each folder on this machine, whose reader would give the whole tree as one.
type walk struct {
	*scanner
	top, current string
}

func (w *walk) Expects(prefix string) bool { return strings.HasPrefix(w.current, prefix) }
func (*walk) Focus(string)                 {}
func (*walk) HasRetained() bool            { return false }

func (w *walk) Pages(ctx context.Context) iter.Seq2[blobstore.Page, error] {
	return func(yield func(blobstore.Page, error) bool) { w.visit(ctx, w.top, yield) }
}

func (w *walk) visit(ctx context.Context, prefix string, yield func(blobstore.Page, error) bool) (more bool) {
	page, err := w.root.Reader().List(ctx, blobstore.Query{Prefix: prefix, Shallow: true})
	if errors.Is(err, fs.ErrPermission) && prefix != w.root.Table.Prefix() {
		w.note("The totals are a lower bound, since you may not list " + w.name(prefix))
		return true
	}
	for _, link := range page.Links {
		w.note("The totals leave out " + w.name(link) + ", since a link to a folder is not followed")
	}
	for _, folder := range page.Folders {
		page.Directories = append(page.Directories, blobstore.Blob{Name: folder})
	}
	if w.current = prefix; !yield(page, err) || err != nil {
		return false
	}
	for _, folder := range page.Folders {
		if !w.visit(ctx, folder, yield) {
			return false
		}
	}
	return true
}

// FindsTable reports whether there is a table anywhere under root. It stops at the first.
func FindsTable(ctx context.Context, root blobstore.Root) (bool, error) {
	for page, err := range (&scanner{root: root}).lister(root.Table.Prefix(), false).Pages(ctx) {
		if err != nil {
			return false, err
		}
		for _, blob := range page.Blobs {
			if _, _, isLog := delta.SplitLogPath(blob.Name); isLog {
				return true, nil
			}
		}
	}
	return false, nil
}
