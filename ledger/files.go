package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// File rows have keys between these.
const (
	filesAfter  = "f"
	filesBefore = "g"
)

// KeyOf is the key of a file's row. Rows are read in the order of their keys.
func KeyOf(path string) string {
	var key [64]byte // on the stack, since a full scan makes millions
	sum := sha256.Sum256(append(make([]byte, 0, 256), path...))
	return string(hex.AppendEncode(append(key[:0], filesAfter...), sum[:16]))
}

// BucketOf is the first byte of the hash in a file's key.
func BucketOf(path string) int { return int(sha256.Sum256([]byte(path))[0]) }

// Entry is a file's row, or its copy in the index, as it was read.
type Entry struct {
	schema.File
	Key  string
	etag string
}

func decodeEntry(row tablestore.Entity) Entry {
	// A property that somebody mistyped reads as zero, and the next relist repairs it.
	file, _ := tablestore.Decode[schema.File](row.Body)
	return Entry{File: file, Key: row.Key, etag: row.ETag}
}

func (e Entry) exists() bool { return e.etag != "" }

// File reads one file's row, and reports whether there is one.
func (b *Partition) File(ctx context.Context, path string) (Entry, bool, error) {
	row, err := b.ledger.files.Get(ctx, b.partition, KeyOf(path))
	var entry Entry
	if err == nil {
		entry = decodeEntry(row)
	} else if !errors.Is(err, tablestore.ErrNotFound) {
		return Entry{}, false, err
	}
	entry.Path, entry.Key = path, KeyOf(path)
	return entry, entry.exists(), nil
}

// Files yields the rows whose keys follow after, which may be empty.
func (b *Partition) Files(ctx context.Context, after string) iter.Seq2[Entry, error] {
	return b.entries(ctx, tablestore.Query{After: max(after, filesAfter), Before: filesBefore})
}

func (b *Partition) entries(ctx context.Context, query tablestore.Query) iter.Seq2[Entry, error] {
	query.Partition = b.partition
	return func(yield func(Entry, error) bool) {
		for row, err := range tablestore.Scan(ctx, b.ledger.files, query) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if !yield(decodeEntry(row), nil) {
				return
			}
		}
	}
}

// Discard deletes a row that was tampered with and stands for no file. The
// totals stay as they are, for the relist to recount.
func (b *Partition) Discard(ctx context.Context, entry Entry) error {
	_, err := b.transact(ctx, func(*schema.Totals) ([]tablestore.Op, error) {
		return []tablestore.Op{{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: entry.Key, ETag: entry.etag}}}, nil
	})
	if _, changed := errors.AsType[*tablestore.Conflict](err); changed {
		return nil
	}
	return err
}

// Rows yields the rows that those paths have, by point reads or, if that is cheaper, by a scan.
func (b *Partition) Rows(ctx context.Context, paths []string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if b.scanPays(len(paths)) {
			wanted := make(map[string]string, len(paths))
			for _, path := range paths {
				wanted[KeyOf(path)] = path
			}
			for entry, err := range b.Files(ctx, "") {
				if entry.Path = wanted[entry.Key]; (err != nil || entry.Path != "") && !yield(entry, err) {
					return
				}
			}
			return
		}
		for some := range slices.Chunk(paths, tablestore.MaxPageSize) {
			entries := make([]Entry, len(some))
			group, ctx := errgroup.WithContext(ctx)
			group.SetLimit(pointReadsAtOnce)
			for i, path := range some {
				group.Go(func() (err error) {
					entries[i], _, err = b.File(ctx, path)
					return err
				})
			}
			if err := group.Wait(); err != nil {
				yield(Entry{}, err)
				return
			}
			for _, entry := range entries {
				if entry.exists() && !yield(entry, nil) {
					return
				}
			}
		}
	}
}

const pointReadsAtOnce = 32

// scanPays reports whether reading all rows takes less time than that many point
// reads. Time is the cost: a page takes as long as eight rounds of them.
func (b *Partition) scanPays(reads int) bool {
	pages := b.totals.Rows/tablestore.MaxPageSize + 1
	return int64(reads) > pointReadsAtOnce*(8*(pages-1)+1)
}
