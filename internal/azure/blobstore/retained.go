package blobstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
)

// ErrRetainedDenied means that the caller may not list what is retained.
var ErrRetainedDenied = errors.New("listing deleted files takes the role Storage Blob Data Reader")

// RetainedKind is the form in which storage keeps something that was deleted or overwritten.
type RetainedKind uint8

// The kinds.
const (
	SoftDeletedFile RetainedKind = iota + 1
	// SoftDeletedFolder is a directory of a hierarchical namespace. What it holds cannot be listed.
	SoftDeletedFolder
	// SoftDeletedSnapshot is also what an overwrite leaves on a flat account.
	SoftDeletedSnapshot
	// PreviousVersion is what a delete or an overwrite leaves with versioning. It may be soft-deleted in turn.
	PreviousVersion
)

// Retained is deleted or overwritten, and still billed. One name can have many.
type Retained struct {
	Blob
	Kind RetainedKind
	// ID is the deletion id, the snapshot or the version id. A soft-deleted file of a flat account has none.
	ID string
	// Both times are zero for a version that is not soft-deleted: it never expires,
	// and storage does not say when it stopped being current.
	DeletedAt, ExpiresAt time.Time
}

// RetainedPage is part of a listing, in no promised order. It can be empty and still continue.
type RetainedPage struct {
	Retained []Retained
	Marker   string
	// LowerBound means that more may be retained than can be listed. If any page says so, it holds for the listing.
	LowerBound bool
}

// Retainer is a [Reader] whose storage can keep what is deleted. One that is
// not, such as a local folder, keeps nothing. Use it through [Root].
type Retainer interface {
	Protection(ctx context.Context) (Protection, error)
	// ListRetained ignores Query.Shallow.
	ListRetained(ctx context.Context, query Query) (RetainedPage, error)
	// FindRetained and Undelete take the root's prefix, and a name below it.
	FindRetained(ctx context.Context, root, name string, bytes int64) (Retained, error)
	Undelete(ctx context.Context, root, name string, bytes int64) (Undeleted, error)
}

// ListRetained returns one page of what is deleted and still billed. On a flat
// account it pages through the live files too, and so costs a whole listing;
// there, [Query.WithRetained] gives both at once.
func (r Root) ListRetained(ctx context.Context, query Query) (RetainedPage, error) {
	retainer, ok := r.reader.(Retainer)
	if !ok {
		return RetainedPage{}, nil
	}
	prefix := r.Table.Prefix()
	query.Prefix = prefix + query.Prefix
	page, err := retainer.ListRetained(ctx, query)
	if errors.Is(err, ErrNoContainer) {
		return RetainedPage{}, nil
	}
	for i := range page.Retained {
		page.Retained[i].Name = strings.TrimPrefix(page.Retained[i].Name, prefix)
	}
	return page, err
}

// RetainedPages yields the whole of such a listing.
func (r Root) RetainedPages(ctx context.Context, query Query) iter.Seq2[RetainedPage, error] {
	return func(yield func(RetainedPage, error) bool) {
		for query := query; ; {
			page, err := r.ListRetained(ctx, query)
			if query.Marker = page.Marker; !yield(page, err) || err != nil || page.Marker == "" {
				return
			}
		}
	}
}

func (c *azureContainer) ListRetained(ctx context.Context, query Query) (RetainedPage, error) {
	p, err := c.Protection(ctx)
	if err != nil {
		return RetainedPage{}, err
	}
	page, err := c.listRetained(ctx, query, p.Hierarchical)
	if err != nil {
		return RetainedPage{}, err
	}
	page.LowerBound = p.NamespaceUnknown || slices.ContainsFunc(page.Retained, func(r Retained) bool { return r.Kind == SoftDeletedFolder })
	if !p.Hierarchical || query.Marker != "" || page.LowerBound {
		return page, nil
	}
	// A deleted folder above the prefix is not under it, and hides what was.
	for _, folder := range foldersAbove(query.Prefix) {
		if deleted, err := c.deletedFolders(ctx, folder); err != nil || len(deleted) > 0 {
			page.LowerBound = true
			return page, err
		}
	}
	return page, nil
}

// deletedFolders returns the soft-deleted directories of exactly this name, which sort before all longer names.
func (c *azureContainer) deletedFolders(ctx context.Context, name string) (found []Retained, _ error) {
	for query := (Query{Prefix: name, Limit: 16}); ; {
		page, err := c.listRetained(ctx, query, true)
		past := false
		for _, retained := range page.Retained {
			if past = past || retained.Name != name; retained.Name == name && retained.Kind == SoftDeletedFolder {
				found = append(found, retained)
			}
		}
		if query.Marker = page.Marker; err != nil || past || page.Marker == "" {
			return found, err
		}
	}
}

func (c *azureContainer) listRetained(ctx context.Context, query Query, hierarchical bool) (RetainedPage, error) {
	query.Shallow, query.WithRetained = false, !hierarchical
	page, err := c.list(ctx, query, hierarchical)
	if err != nil {
		if err = c.explainListing(ctx, query, err); auth.Denied(err) {
			err = fmt.Errorf("%w: %w", ErrRetainedDenied, err)
		}
		return RetainedPage{}, err
	}
	return RetainedPage{Retained: page.Retained, Marker: page.Marker}, nil
}
