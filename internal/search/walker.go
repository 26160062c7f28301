package search

import (
	"context"
	"fmt"
	"slices"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/evidence/stream"
)

// Found is what one page showed, by path in the container. A later page may repeat it.
type Found struct {
	Tables, Streams []string
	Unlisted        []Unlisted
}

// Unlisted is a part of the container that may hide anything.
type Unlisted struct {
	// Prefix begins its names. It is empty for the whole container.
	Prefix string
	// Denied means that the caller has no right to list it.
	Denied bool
	Err    error
}

// Walker lists a container one page at a time, and can resume after any page.
type Walker struct {
	container blobstore.Root
	followed  followed
	at        cursor
}

// Resume takes up a search at a [Walker.Cursor], or starts one if that is empty.
//
// Nothing in a followed table is reported, since its own listing does that. Tables gives the
// number of blobs in each, or 0 if that is unknown. The search lists around them, unless that
// takes hundreds of requests and their sizes show that it is cheaper to list past them.
func Resume(container blobstore.Root, tables map[string]int64, saved string) (*Walker, error) {
	w := &Walker{container: container, followed: newFollowed(tables), at: cursor{Todo: []listing{}}}
	switch {
	case saved != "":
		if err := w.at.decode(saved); err != nil {
			return nil, fmt.Errorf("the saved place of the search is damaged, so it must start again: %w", err)
		}
	case len(tables) == 0:
		w.at.Todo = []listing{{Kind: deep}}
	case !w.followed.covers(""):
		w.at.Todo = []listing{{Kind: shallow}}
	}
	return w, nil
}

// Done reports whether the search has ended.
func (w *Walker) Done() bool { return len(w.at.Todo) == 0 }

// Listed is how many files and folders the search has seen since its start.
func (w *Walker) Listed() int64 { return w.at.Listed }

// Cursor is the search's place, in under 30 KB.
func (w *Walker) Cursor() string { return encode(w.at) }

// Next makes one request. It fails only if ctx has ended, and the search then stays where it was.
func (w *Walker) Next(ctx context.Context) (Found, error) {
	if w.Done() {
		return Found{}, nil
	}
	last := len(w.at.Todo) - 1
	l := w.at.Todo[last]
	page, err := w.container.List(ctx, blobstore.Query{Prefix: l.Prefix, Marker: l.Marker, Shallow: l.isShallow(), Limit: l.Limit})
	if ctx.Err() != nil {
		return Found{}, context.Cause(ctx)
	}
	w.at.Todo = w.at.Todo[:last]
	if err != nil {
		return w.failed(l, err), nil
	}
	w.at.Listed += int64(len(page.Blobs) + len(page.Folders))
	if l.isShallow() {
		w.descend(l, page)
	} else if page.Marker != "" {
		l.Marker = page.Marker
		w.at.push(l)
	}
	return w.recognise(page.Blobs), nil
}

func (w *Walker) failed(l listing, err error) Found {
	if l.Kind == deep { // one closed folder fails the listing of all that is around it
		w.at.push(listing{Kind: narrowing, Prefix: l.Prefix})
		return Found{}
	}
	denied := auth.Denied(err)
	if denied && l.Marker == "" {
		// An ACL often opens only the folder that holds a team's tables, and their clones.
		room := w.at.room() / 2
		for _, folder := range w.followed.foldersUnder(l.Prefix) {
			inner := listing{Kind: shallow, Prefix: folder}
			if room -= len(encode(inner)) + 1; room > 0 {
				w.at.push(inner)
			}
		}
	}
	return Found{Unlisted: []Unlisted{{Prefix: l.Prefix, Denied: denied, Err: err}}}
}

func (w *Walker) recognise(blobs []blobstore.Blob) (found Found) {
	for _, blob := range blobs {
		if table, _, isLog := delta.SplitLogPath(blob.Name); isLog {
			found.Tables = append(found.Tables, table)
		}
	}
	return Found{Tables: w.reportable(found.Tables), Streams: w.reportable(stream.FoldersIn(blobs))}
}

func (w *Walker) reportable(paths []string) []string {
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
		folder := w.container.Table.At(path)
		return !folder.Valid() || w.followed.covers(folder.Prefix())
	})
}
