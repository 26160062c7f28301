package classify

import (
	"hash/fnv"
	"slices"
)

// FolderPage is what one page of a listing says of folders.
type FolderPage struct {
	// MaybeEmpty have their own entries in the page, and nothing below them.
	MaybeEmpty []string
	// Occupied have something below them, and their entries in another page, if anywhere.
	Occupied []string
}

// EmptyFolders counts a listing's empty folders from its pages, in any order and in bounded memory.
// Its lists are of hashes, and are never changed in place.
type EmptyFolders struct {
	// Open are the latest that look empty, which a later page may still overturn. Settled counts the earlier ones.
	Open    []uint64 `stored:"Open"`
	Settled int64    `stored:"Settled"`
	// Occupied are the latest whose entries may still come.
	Occupied []uint64 `stored:"Occupied"`
}

const (
	// maxRemembered keeps each list inside one property.
	maxRemembered = 1400
	// maxAtEnds is more folders than can span a page's ends. A page with more is of an account whose folders have no entries.
	maxAtEnds = 64
)

func hashFolders(names []string) []uint64 {
	hashes := make([]uint64, len(names))
	for i, name := range names {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(name))
		hashes[i] = hash.Sum64()
	}
	return hashes
}

// Add takes in a page.
func (e *EmptyFolders) Add(page FolderPage) {
	occupied := hashFolders(page.Occupied)
	slices.Sort(occupied)
	// Deeper folders come first, since they are the first to be settled, and a folder above them can still fill.
	maybeEmpty := slices.SortedFunc(slices.Values(page.MaybeEmpty), func(a, b string) int { return len(b) - len(a) })
	e.Open = slices.DeleteFunc(slices.Concat(e.Open, hashFolders(maybeEmpty)), func(hash uint64) bool {
		_, now := slices.BinarySearch(occupied, hash)
		return now || slices.Contains(e.Occupied, hash)
	})
	if settled := len(e.Open) - maxRemembered; settled > 0 {
		e.Open, e.Settled = e.Open[settled:], e.Settled+int64(settled)
	}
	if len(occupied) <= maxAtEnds {
		fresh := slices.DeleteFunc(occupied, func(hash uint64) bool { return slices.Contains(e.Occupied, hash) })
		e.Occupied = slices.Concat(e.Occupied[max(len(e.Occupied)+len(fresh)-maxRemembered, 0):], fresh)
	}
}

// Count is the number of empty folders, once every page has been added.
func (e EmptyFolders) Count() int64 { return e.Settled + int64(len(e.Open)) }
