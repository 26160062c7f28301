package ledger

import (
	"context"
	"fmt"
	"iter"
	"sync"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
)

const (
	// rangeRows is a little under two pages, since a range's share of the hashes varies.
	rangeRows = 1900
	// rangesAtOnce are read at the same time.
	rangesAtOnce = 8
)

// FilesAhead is [Partition.Files] for a caller who wants them all. If the rows fill some pages, it reads
// several ranges of keys at once. If that fails, as when storage throttles, it goes on a page at a time.
func (b *Partition) FilesAhead(ctx context.Context, after string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		after, ranges := after, b.totals.Rows/rangeRows
		// A few ranges cost little even if the count is wrong. More wait until a first page bears it out.
		if 1 <= ranges && ranges < rangesAtOnce {
			ranges = min(2*b.totals.Rows/rangeRows+1, rangesAtOnce) // of a page each, if that many do
		} else {
			read, many := 0, false
			for entry, err := range b.Files(ctx, after) {
				if !yield(entry, err) {
					return
				}
				after, read = entry.Key, read+1
				if many = read == tablestore.MaxPageSize && ranges >= rangesAtOnce; many {
					break
				}
			}
			if !many {
				return
			}
		}
		if reached, failed := b.readRanges(ctx, after, ranges, yield); failed {
			b.Files(ctx, reached)(yield)
		}
	}
}

// readRanges yields the rows in order. Keys are hashes, so equal ranges hold about as many.
func (b *Partition) readRanges(ctx context.Context, after string, count int64, yield func(Entry, error) bool) (reached string, failed bool) {
	ctx, cancel := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()

	ranges := make(chan chan rowPage, rangesAtOnce-1)
	queries := keyRanges(b.partition, after, count)
	readers.Go(func() {
		defer close(ranges)
		for query := range queries {
			pages := make(chan rowPage, 1)
			select {
			case ranges <- pages:
				readers.Go(func() { readRange(ctx, b.ledger.files, query, pages) })
			case <-ctx.Done():
				return
			}
		}
	})
	for pages := range ranges {
		for page := range pages {
			if page.err != nil {
				return after, true
			}
			for _, row := range page.rows {
				if after = row.Key; !yield(decodeEntry(row), nil) {
					return after, false
				}
			}
		}
		if ctx.Err() != nil { // the range may have been cut short
			return after, true
		}
	}
	return after, ctx.Err() != nil
}

type rowPage struct {
	rows []tablestore.Entity
	err  error
}

func readRange(ctx context.Context, table tablestore.Table, query tablestore.Query, pages chan<- rowPage) {
	defer close(pages)
	for {
		page, err := table.Query(ctx, query)
		select {
		case pages <- rowPage{page.Entities, err}:
		case <-ctx.Done():
			return
		}
		if query.Continue = page.Continue; err != nil || query.Continue == "" {
			return
		}
	}
}

// keyRanges cuts the keys of file rows into count ranges, and yields what they have after a key. No row has a key as short as a cut.
func keyRanges(partition, after string, count int64) iter.Seq[tablestore.Query] {
	return func(yield func(tablestore.Query) bool) {
		for i := int64(1); i <= count; i++ {
			cut := filesBefore
			if i < count {
				cut = fmt.Sprintf("%s%08x", filesAfter, i<<32/count)
			}
			if cut <= after {
				continue
			}
			if !yield(tablestore.Query{Partition: partition, After: after, Before: cut}) {
				return
			}
			after = cut
		}
	}
}
