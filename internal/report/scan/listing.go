package scan

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// contents are what a listing shows of a folder, by whole names.
type contents struct {
	blobs, directories []blobstore.Blob
	retained           retainedBy
}

func (c *contents) add(more contents) {
	c.blobs, c.directories = append(c.blobs, more.blobs...), append(c.directories, more.directories...)
	for folder, bytes := range more.retained {
		c.retained.add(folder, bytes)
	}
}

// listing is all the files under one table's prefix, those of the tables inside it included.
type listing struct {
	prefix   string
	contents                 // sorted
	tables   map[string]bool // by prefix
}

func newListing(prefix string, c contents) *listing {
	for _, blobs := range [...][]blobstore.Blob{c.blobs, c.directories} {
		slices.SortFunc(blobs, func(a, b blobstore.Blob) int { return strings.Compare(a.Name, b.Name) })
	}
	l := &listing{prefix: prefix, contents: c, tables: map[string]bool{prefix: true}}
	for _, blob := range c.blobs {
		if inner, isLog := tableOfLog(blob.Name); isLog && strings.HasPrefix(inner, prefix) && !l.tables[inner] {
			l.tables[strings.Clone(inner)] = true
		}
	}
	return l
}

// under returns the run of sorted blobs whose names begin with prefix.
func under(blobs []blobstore.Blob, prefix string) []blobstore.Blob {
	blobs = blobs[sort.Search(len(blobs), func(i int) bool { return blobs[i].Name >= prefix }):]
	return blobs[:sort.Search(len(blobs), func(i int) bool { return !strings.HasPrefix(blobs[i].Name, prefix) })]
}

// innermost returns the longest of the prefixes that is a folder above name.
func innermost[V any](prefixes map[string]V, name string) (string, bool) {
	for {
		slash := strings.LastIndexByte(name, '/')
		if _, ok := prefixes[name[:slash+1]]; ok || slash < 0 {
			return name[:slash+1], ok
		}
		name = name[:slash]
	}
}

// count sums a table's own files, and apart from that those of its log.
func (l *listing) count(prefix string) (all, log tally) {
	logPrefix := prefix + delta.LogFolder + "/"
	for _, blob := range under(l.blobs, prefix) {
		if len(l.tables) > 1 {
			if owner, _ := innermost(l.tables, blob.Name); owner != prefix {
				continue
			}
		}
		if all.count(blob); strings.HasPrefix(blob.Name, logPrefix) {
			log.count(blob)
		}
	}
	return all, log
}

func (l *listing) page(query blobstore.Query) (page blobstore.Page, _ error) {
	all := under(l.blobs, query.Prefix)
	next, err := strconv.Atoi(cmp.Or(query.Marker, "0"))
	if err != nil {
		return page, err
	}
	if query.Marker == "" && !query.Shallow {
		page.Directories = slices.DeleteFunc(slices.Clone(under(l.directories, query.Prefix)), func(b blobstore.Blob) bool { return b.Name == query.Prefix })
	}
	room := cmp.Or(query.Limit, blobstore.MaxPageSize)
	page.Blobs = make([]blobstore.Blob, 0, min(room, len(all)))
	for ; next < len(all); room-- {
		if room == 0 {
			page.Marker = strconv.Itoa(next)
			break
		}
		name := all[next].Name
		if slash := strings.IndexByte(name[len(query.Prefix):], '/'); query.Shallow && slash >= 0 {
			folder := name[:len(query.Prefix)+slash+1]
			page.Folders, next = append(page.Folders, folder), next+len(under(all[next:], folder))
		} else {
			page.Blobs, next = append(page.Blobs, all[next]), next+1
		}
	}
	return page, nil
}

func (l *listing) find(name string) (blobstore.Blob, error) {
	if found := under(l.blobs, name); len(found) > 0 && found[0].Name == name {
		return found[0], nil
	}
	return blobstore.Blob{}, fmt.Errorf("%q: %w", name, fs.ErrNotExist)
}
