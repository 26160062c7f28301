package search

import (
	"slices"
	"sort"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
)

// unknownSize is more blobs than it could ever pay to list past.
const unknownSize = 1 << 40

// followed is the tables that the search leaves out.
type followed struct {
	prefixes []string // sorted
	// blobsBefore[i] is the number of blobs in the tables before prefixes[i].
	blobsBefore []int64
}

func newFollowed(tables map[string]int64) followed {
	f := followed{blobsBefore: make([]int64, len(tables)+1)}
	for path := range tables {
		f.prefixes = append(f.prefixes, address.Table{Path: path}.Prefix())
	}
	slices.Sort(f.prefixes)
	for i, prefix := range f.prefixes {
		blobs := tables[strings.TrimSuffix(prefix, "/")]
		if blobs <= 0 {
			blobs = unknownSize
		}
		f.blobsBefore[i+1] = f.blobsBefore[i] + blobs
	}
	return f
}

// covers reports whether a folder, which is empty or ends in a slash, is a followed table or lies in one.
func (f followed) covers(folder string) bool {
	for {
		if _, is := slices.BinarySearch(f.prefixes, folder); is || folder == "" {
			return is
		}
		folder = folder[:strings.LastIndexByte(folder[:len(folder)-1], '/')+1]
	}
}

// blobsUnder is how many blobs of followed tables a deep listing of prefix would return.
func (f followed) blobsUnder(prefix string) int64 {
	from, to := span(f.prefixes, prefix)
	return f.blobsBefore[to] - f.blobsBefore[from]
}

// foldersUnder is the folders that a shallow listing of prefix must have, since they hold followed tables.
func (f followed) foldersUnder(prefix string) (folders []string) {
	from, to := span(f.prefixes, prefix)
	for _, table := range f.prefixes[from:to] {
		folders = append(folders, table[:len(prefix)+strings.IndexByte(table[len(prefix):], '/')+1])
	}
	return slices.DeleteFunc(slices.Compact(folders), f.covers)
}

// span returns the range of the sorted names that begin with prefix.
func span(names []string, prefix string) (from, to int) {
	from, _ = slices.BinarySearch(names, prefix)
	return from, from + sort.Search(len(names)-from, func(i int) bool { return !strings.HasPrefix(names[from+i], prefix) })
}
