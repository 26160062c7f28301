// Package planfile writes and reads the file that `plan` makes and `apply` carries out.
//
// It is JSON Lines: a [Header], then each [File] in the order of account, table and path, then a
// [Trailer]. It holds no time, so two plans of the same files are the same text.
package planfile

import (
	"crypto/sha256"
	"fmt"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// format is the version of the file that this release writes.
const format = 1

// Header says which ledger made the plan, and with what options.
type Header struct {
	Format int `json:"DeltaledgerPlan"`
	// Ledger is the ledger's name, for people, and LedgerID its identity.
	Ledger, LedgerID string
	Options
}

// Options are the flags of a plan, by which it is also applied.
type Options struct {
	OlderFiles bool `json:",omitzero"`
	schema.Cleanup
}

// File is a file that may be deleted, as it was when the plan was made.
type File struct {
	Account, Table, Path string
	Bytes                int64
	ETag                 string
	// State is "removed", "orphan", "log" or "folder", for whoever reviews the plan.
	State string
}

// Trailer ends a plan. Digest is the SHA-256 of all the lines before it.
type Trailer struct {
	PlannedFiles, PlannedBytes int64
	Digest                     string
}

// Section is one table's part of a plan.
type Section struct {
	Table        address.Table
	Files, Bytes int64

	// A section that was read from a file has its place there, and the hash of its lines.
	start, end int64
	sum        [sha256.Size]byte
}

// Set holds files in 24 bytes each: a hash of the path, and one of the size and the ETag.
type Set map[[16]byte][8]byte

func keyOf(path string) [16]byte {
	sum := sha256.Sum256([]byte(path))
	return [16]byte(sum[:])
}

func contentOf(bytes int64, etag string) [8]byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", bytes, etag))
	return [8]byte(sum[:])
}

// Lists reports whether the set has a file of that path.
func (s Set) Lists(path string) bool {
	_, found := s[keyOf(path)]
	return found
}

// Has reports whether the file is in the set, and unchanged.
func (s Set) Has(path string, bytes int64, etag string) bool {
	content, found := s[keyOf(path)]
	return found && content == contentOf(bytes, etag)
}
