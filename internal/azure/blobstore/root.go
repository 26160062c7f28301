package blobstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
)

// Parallelism is how many small requests go out at once.
const Parallelism = 32

// Root reads the files under one table's root, by relative name.
type Root struct {
	Table  address.Table
	reader Reader
}

// NewRoot returns the root of table in the reader of its container.
func NewRoot(reader Reader, table address.Table) Root { return Root{Table: table, reader: reader} }

// At returns another folder of the same container.
func (r Root) At(path string) Root { return Root{r.Table.At(path), r.reader} }

// List returns one page. A container that is gone lists as empty.
func (r Root) List(ctx context.Context, query Query) (Page, error) {
	prefix := r.Table.Prefix()
	query.Prefix = prefix + query.Prefix
	page, err := r.reader.List(ctx, query)
	if errors.Is(err, ErrNoContainer) {
		return Page{}, nil
	}
	page.cutPrefix(prefix)
	return page, err
}

// Pages yields a whole listing, one page after another. See [Root.All] for one that may be large.
func (r Root) Pages(ctx context.Context, query Query) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		for query := query; ; {
			page, err := r.List(ctx, query)
			if query.Marker = page.Marker; !yield(page, err) || err != nil || page.Marker == "" {
				return
			}
		}
	}
}

// IsEmpty reports whether nothing is stored under the root.
func (r Root) IsEmpty(ctx context.Context) (bool, error) {
	for page, err := range r.Pages(ctx, Query{Limit: 100}) {
		if err != nil || len(page.Blobs) > 0 {
			return false, err
		}
	}
	return true, nil
}

// HasLogFolder reports whether anything is stored in the log folder under
// folder, which is empty or ends in a slash.
func (r Root) HasLogFolder(ctx context.Context, folder string) (bool, error) {
	for page, err := range r.Pages(ctx, Query{Prefix: folder + delta.LogFolder + "/", Limit: 16}) {
		if err != nil || len(page.Blobs) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// IsTable reports whether the root has a commit or a checkpoint.
func (r Root) IsTable(ctx context.Context) (bool, error) {
	for page, err := range r.Pages(ctx, Query{Prefix: delta.LogFolder + "/0", Shallow: true, Limit: 100}) {
		if err != nil {
			return false, err
		}
		for _, blob := range page.Blobs {
			if _, _, ok := delta.SplitLogPath(blob.Name); ok {
				return true, nil
			}
		}
	}
	return false, nil
}

// Above returns the tables in the folders above the root, innermost first.
func (r Root) Above(ctx context.Context) (tables []Root, _ error) {
	for folder, ok := address.Parent(r.Table.Path); ok; folder, ok = address.Parent(folder) {
		if isTable, err := r.At(folder).IsTable(ctx); err != nil {
			return tables, err
		} else if isTable {
			tables = append(tables, r.At(folder))
		}
	}
	return tables, nil
}

// namesPerPage is how many look-ups make it worth trying one page of a listing first.
const namesPerPage = 32

// Look asks storage about names, and returns those that exist.
func (r Root) Look(ctx context.Context, names []string) (map[string]Blob, error) {
	found := make(map[string]Blob, len(names))
	if len(names) >= namesPerPage {
		if complete, err := r.lookByListing(ctx, names, found); complete || err != nil {
			return found, err
		}
	}
	return r.lookUp(ctx, names, found)
}

// LookEach is Look for names that lie too far apart for one page of a listing.
func (r Root) LookEach(ctx context.Context, names []string) (map[string]Blob, error) {
	return r.lookUp(ctx, names, make(map[string]Blob, len(names)))
}

// lookUp adds the names that found lacks, at a request each.
func (r Root) lookUp(ctx context.Context, names []string, found map[string]Blob) (map[string]Blob, error) {
	blobs := make([]Blob, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Parallelism)
	for i, name := range names {
		if _, listed := found[name]; listed || !address.Addressable(name) {
			continue
		}
		group.Go(func() error {
			blob, err := r.stat(ctx, name)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			blob.Name = name
			blobs[i] = blob
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, blob := range blobs {
		if blob.Name != "" {
			found[blob.Name] = blob
		}
	}
	return found, nil
}

// stat finds a blob of exactly that name. Azure drops the dots that end a part of a
// path, so a look-up of such a name finds another blob, and only a listing can tell.
func (r Root) stat(ctx context.Context, name string) (Blob, error) {
	if !strings.Contains(name+"/", "./") {
		return r.reader.Stat(ctx, r.Table.Prefix()+name)
	}
	for page, err := range r.Pages(ctx, Query{Prefix: name}) {
		if i := slices.IndexFunc(page.Blobs, func(blob Blob) bool { return blob.Name == name }); i >= 0 {
			return page.Blobs[i], nil
		} else if err != nil {
			return Blob{}, err
		}
	}
	return Blob{}, fs.ErrNotExist
}

// lookByListing reads one page of what all the names begin with.
func (r Root) lookByListing(ctx context.Context, names []string, found map[string]Blob) (complete bool, err error) {
	wanted, prefix := make(map[string]bool, len(names)), names[0]
	for _, name := range names {
		wanted[name] = true
		for !strings.HasPrefix(name, prefix) || !utf8.ValidString(prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	page, err := r.List(ctx, Query{Prefix: prefix})
	for _, blob := range page.Blobs {
		if wanted[blob.Name] {
			found[blob.Name] = blob
		}
	}
	return page.Marker == "", err
}

// Log returns the table's Delta log.
func (r Root) Log() *delta.Log {
	return delta.NewLog(logStore{r.At(r.Table.Prefix() + delta.LogFolder)}, delta.Location(r.Table))
}

type logStore struct{ folder Root }

func object(name string, blob Blob) delta.Object {
	return delta.Object{Name: name, Size: blob.Bytes, ETag: blob.ETag, Modified: blob.WrittenAt}
}

func (s logStore) List(ctx context.Context) ([]delta.Object, error) { return s.ListPrefix(ctx, "") }

func (s logStore) ListPrefix(ctx context.Context, prefix string) ([]delta.Object, error) {
	var files []delta.Object
	for page, err := range s.folder.Pages(ctx, Query{Prefix: prefix, Shallow: true}) {
		if err != nil {
			return nil, err
		}
		for _, blob := range page.Blobs {
			files = append(files, object(blob.Name, blob))
		}
	}
	return files, nil
}

func (s logStore) Stat(ctx context.Context, name string) (delta.Object, error) {
	blob, err := s.folder.reader.Stat(ctx, s.folder.Table.Prefix()+name)
	return object(name, blob), err
}

func (s logStore) Open(ctx context.Context, name string) (io.ReadCloser, delta.Object, error) {
	body, blob, err := s.folder.reader.Open(ctx, s.folder.Table.Prefix()+name)
	return body, object(name, blob), err
}

func (s logStore) ReadAt(ctx context.Context, file delta.Object, p []byte, offset int64) error {
	return s.folder.reader.ReadAt(ctx, Blob{Name: s.folder.Table.Prefix() + file.Name, ETag: file.ETag}, p, offset)
}
