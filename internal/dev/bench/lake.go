package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/memstore"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// listSorted answers a listing from count blobs that are worked out by number, in the order of their names.
func listSorted(query blobstore.Query, count int, blobAt func(int) (_ blobstore.Blob, stored bool)) (page blobstore.Page, _ error) {
	marker, err := hex.DecodeString(query.Marker)
	if err != nil {
		return page, err
	}
	seek := func(name string) int {
		return sort.Search(count, func(i int) bool {
			blob, _ := blobAt(i)
			return blob.Name >= name
		})
	}
	limit := cmp.Or(query.Limit, blobstore.MaxPageSize)
	for next, end := seek(max(query.Prefix, string(marker))), seek(query.Prefix+"\xff"); next < end; {
		blob, stored := blobAt(next)
		switch slash := strings.IndexByte(blob.Name[len(query.Prefix):], '/'); {
		case !stored:
			next++
		case len(page.Blobs)+len(page.Folders) == limit:
			page.Marker = hex.EncodeToString([]byte(blob.Name))
			return page, nil
		case query.Shallow && slash >= 0:
			folder := blob.Name[:len(query.Prefix)+slash+1]
			page.Folders, next = append(page.Folders, folder), seek(folder+"\xff")
		default:
			page.Blobs, page.Last, next = append(page.Blobs, blob), blob.Name, next+1
		}
	}
	return page, nil
}

func byName(a, b blobstore.Blob) int { return strings.Compare(a.Name, b.Name) }

// A small table has two commits and this many data files. The second commit removes some.
const (
	dataFiles    = 498
	removedFiles = 200
)

// madeLake is copies of a few tables. It works each page out, so that the memory in use is the scan's own.
type madeLake struct {
	blobstore.Container // of the originals
	copies              []tableCopy
	blobs               int
	// reclaimable is the bytes that a scan must find.
	reclaimable int64
}

type tableCopy struct {
	prefix, original string
	blobs            []blobstore.Blob // by relative name
	first            int              // the number of its first blob in the lake
}

// newMadeLake has that many small tables, and in their midst a partitioned one of largeFiles, unless that is 0.
func newMadeLake(t rig.T, tables, largeFiles int) *madeLake {
	r, memory := rig.InMemory(t)
	r.Quiet = true
	r.Skip(time.Since(r.Now()) - 20*rig.Day)
	small, names := r.NewTable("small"), make([]string, dataFiles)
	for i := range names {
		_, names[i], _ = strings.Cut(fileName(i), "/")
	}
	small.Write(names...)
	small.Remove(names[:removedFiles]...)
	lake := &madeLake{Container: memory.Blobs, reclaimable: int64(tables * removedFiles * rig.FileBytes)}
	smallBlobs := relativeBlobs(t, memory.Blobs, small.Prefix())
	for i := range tables {
		lake.add(fmt.Sprintf("team%03d/t%05d/", i/100, i), small.Prefix(), smallBlobs)
		if i != tables/2 || largeFiles == 0 {
			continue
		}
		large := r.NewTable("large")
		large.Commit("CREATE TABLE")
		large.Commit("WRITE") // it stands for the commits that were cleaned up
		writeCheckpoint(r, large, largeFiles, func(i int) devlake.Action { return rig.Add(fileName(i), nil) })
		large.CleanLog(large.Version)
		blobs := relativeBlobs(t, memory.Blobs, large.Prefix())
		for i := range largeFiles {
			blobs = append(blobs, blobstore.Blob{Name: fileName(i), Bytes: rig.FileBytes, ETag: blobs[0].ETag, WrittenAt: blobs[0].WrittenAt})
		}
		lake.add(fmt.Sprintf("team%03d/t%05d_events/", i/100, i), large.Prefix(), blobs)
	}
	return lake
}

func relativeBlobs(t rig.T, store *memstore.Container, prefix string) []blobstore.Blob {
	page, err := store.List(context.Background(), blobstore.Query{Prefix: prefix})
	must(t, err)
	for i := range page.Blobs {
		page.Blobs[i].Name = strings.TrimPrefix(page.Blobs[i].Name, prefix)
	}
	slices.SortFunc(page.Blobs, byName)
	return page.Blobs
}

func (l *madeLake) add(prefix, original string, blobs []blobstore.Blob) {
	l.copies, l.blobs = append(l.copies, tableCopy{prefix, original, blobs, l.blobs}), l.blobs+len(blobs)
}

// pages is how many a plain listing of the lake has.
func (l *madeLake) pages() int { return (l.blobs + blobstore.MaxPageSize - 1) / blobstore.MaxPageSize }

func (l *madeLake) List(_ context.Context, query blobstore.Query) (blobstore.Page, error) {
	return listSorted(query, l.blobs, func(number int) (blobstore.Blob, bool) {
		table := &l.copies[sort.Search(len(l.copies), func(i int) bool { return l.copies[i].first > number })-1]
		blob := table.blobs[number-table.first]
		blob.Name = table.prefix + blob.Name
		return blob, true
	})
}

// original is the name of the blob that has the content, or empty.
func (l *madeLake) original(name string) string {
	if i := sort.Search(len(l.copies), func(i int) bool { return l.copies[i].prefix > name }) - 1; i >= 0 {
		if relative, found := strings.CutPrefix(name, l.copies[i].prefix); found {
			return l.copies[i].original + relative
		}
	}
	return ""
}

func (l *madeLake) Open(ctx context.Context, name string) (io.ReadCloser, blobstore.Blob, error) {
	body, blob, err := l.Container.Open(ctx, l.original(name))
	blob.Name = name
	return body, blob, err
}

func (l *madeLake) Stat(ctx context.Context, name string) (blobstore.Blob, error) {
	_, blob, err := l.Open(ctx, name)
	return blob, err
}

func (l *madeLake) ReadAt(ctx context.Context, blob blobstore.Blob, p []byte, offset int64) error {
	blob.Name = l.original(blob.Name)
	return l.Container.ReadAt(ctx, blob, p, offset)
}
