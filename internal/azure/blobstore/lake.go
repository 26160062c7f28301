// Package blobstore reads, deletes and undeletes the files of tables. It is the
// product's only user of azblob, and writes content of its own only in a [Scratch].
package blobstore

import (
	"context"
	"io"
	"io/fs"
	"time"
)

// ErrNoContainer means that the container does not exist. It matches
// [fs.ErrNotExist], which is how an absent file is reported.
var ErrNoContainer error = noContainer{}

type noContainer struct{}

func (noContainer) Error() string {
	return "no such container; check its name, and the account in LAKE_STORAGE"
}
func (noContainer) Unwrap() error { return fs.ErrNotExist }

// Limits of Blob Storage.
const (
	MaxPageSize  = 5000
	MaxBatchSize = 256
)

// Blob is a stored file. Folders are never blobs.
type Blob struct {
	Name      string
	Bytes     int64
	ETag      string // without quotes
	WrittenAt time.Time
	// Tier comes with a listing and with Stat, and not with Open. TierSince is
	// when its minimum period began, and zero for Hot, which has none.
	TierSince time.Time
	Tier      Tier
	// Unslashed is for one of a page's Directories that storage lists without its last slash.
	Unslashed bool
}

// Query selects part of a listing.
type Query struct {
	Prefix  string
	Marker  string // from the last page
	Shallow bool   // stop at the next slash, and report folders
	Limit   int    // on one page; 0 for the most
	// WithRetained fills the page's Retained too. It needs [Protection.ListsRetainedAlong].
	WithRetained bool
}

// Page is part of a listing, in no promised order. It can be empty and still continue.
type Page struct {
	Blobs   []Blob
	Folders []string // of a shallow listing; each ends in a slash
	// Directories are the entries that folders have of their own: with a hierarchical namespace, on this
	// machine, and as the markers that some tools leave on a flat account. Each name ends in a slash.
	Directories []Blob
	// Links are those on this machine that lead to no file, and are not followed.
	Links    []string
	Retained []Retained
	Marker   string
	// Last is the name that storage listed last, or empty if its order is not known to be alphabetical.
	Last string
	// Throttled means that storage was too busy for the first try.
	Throttled bool
}

// Reader reads one container.
type Reader interface {
	List(ctx context.Context, query Query) (Page, error)
	Stat(ctx context.Context, name string) (Blob, error)
	Open(ctx context.Context, name string) (io.ReadCloser, Blob, error)
	// ReadAt fills p, or fails with delta.ErrChanged if the blob has another ETag.
	ReadAt(ctx context.Context, blob Blob, p []byte, offset int64) error
}

// Container can also delete.
type Container interface {
	Reader
	// Delete removes up to MaxBatchSize blobs that were not written after
	// cutoff, and returns a result for each, in order.
	Delete(ctx context.Context, names []string, cutoff time.Time) []Result
}

// Outcome is what became of one delete.
type Outcome int

// The outcomes.
const (
	Unknown  Outcome = iota // storage did not say; the blob may or may not be there
	Deleted                 // by this call
	Absent                  // before this call
	TooYoung                // written after the cutoff
	Refused                 // leased, immutable, not permitted and the like
	InUse                   // a folder that is not empty, or has changed since it was listed
)

// Result is an outcome and, if it is Refused or Unknown, the cause.
type Result struct {
	Outcome Outcome
	Err     error
}

// Account is a storage account.
type Account interface {
	Container(name string) Container
	// Host is the account's host name on the dfs endpoint.
	Host() string
}
