//go:build conformance

package conformance

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
)

// sandbox is a folder that raises no events, and that no setting or command names. Only the search can find what is there.
const sandbox = "sandbox/"

func inSandbox(name string) bool { return strings.HasPrefix(name, sandbox) }

// lake is a container, seen through the SDK alone. Azurite raises no events, so they are made from its listings.
type lake struct {
	*devlake.Writer
	t      *testing.T
	name   string
	clock  *clock
	blobs  map[string]blob // as of the last look
	raiser devlake.Raiser
	events []devlake.Event // raised, and not yet delivered
}

type blob struct {
	blobstore.Blob
	// folder marks the empty blob that hadoop-azure writes for a directory.
	folder bool
}

func newLake(t *testing.T, w *world, name string) *lake {
	writer, err := devlake.NewWriter(t.Context(), w.azurite.Blob, name)
	must(t, err)
	t.Cleanup(func() {
		_, err := writer.Client.Delete(context.Background(), nil) // Azurite slows with every blob in the account
		must(t, err)
	})
	return &lake{Writer: writer, t: t, name: name, clock: w.clock, raiser: devlake.Raiser{Container: address.Of(auth.DevelopmentAccount, name)}}
}

// look lists the container, raises an event for each change, and returns the names that have gone.
func (l *lake) look() (gone []string) {
	before := l.blobs
	l.blobs = map[string]blob{}
	var written []blob
	pages := l.Client.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Include: container.ListBlobsInclude{Metadata: true}})
	for pages.More() {
		page, err := pages.NextPage(l.t.Context())
		must(l.t, err)
		for _, item := range page.Segment.BlobItems {
			is := item.Properties
			b := blob{blobstore.Blob{Name: *item.Name, Bytes: *is.ContentLength, ETag: string(*is.ETag), WrittenAt: *is.LastModified}, item.Metadata["hdi_isfolder"] != nil}
			l.blobs[b.Name] = b
			if before[b.Name].ETag != b.ETag {
				written = append(written, b)
			}
		}
	}
	inLog := func(b blob) int { return strings.Count(b.Name, "/_delta_log/") }
	slices.SortStableFunc(written, func(a, b blob) int { return cmp.Compare(inLog(a), inLog(b)) })
	for _, b := range written {
		l.raise(b.Name, l.raiser.Created(b.Blob, l.clock.now()))
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, still := l.blobs[name]; !still {
			l.raise(name, l.raiser.Deleted(name, l.clock.now()))
			gone = append(gone, name)
		}
	}
	return gone
}

func (l *lake) raise(name string, event devlake.Event) {
	if !inSandbox(name) {
		l.events = append(l.events, event)
	}
}

// under returns the names of the blobs below a folder.
func (l *lake) under(folder string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.blobs)), func(name string) bool { return !strings.HasPrefix(name, folder+"/") })
}

// data returns the names of a table's files outside its log.
func (l *lake) data(table string) []string {
	return slices.DeleteFunc(l.under(table), func(name string) bool { return l.blobs[name].folder || strings.Contains(name, "/_delta_log/") })
}

func (l *lake) removeFolder(folder string) {
	for _, name := range l.under(folder) {
		_, err := l.Client.NewBlobClient(name).Delete(l.t.Context(), nil)
		must(l.t, err)
	}
	l.look()
}

// moveFolder copies each blob and then deletes it, as a move does without a hierarchical namespace.
func (l *lake) moveFolder(from, to string) {
	ctx := l.t.Context()
	for _, name := range l.under(from) {
		old, err := l.Client.NewBlobClient(name).DownloadStream(ctx, nil)
		must(l.t, err)
		_, err = l.Client.NewBlockBlobClient(to+strings.TrimPrefix(name, from)).UploadStream(ctx, old.Body, &blockblob.UploadStreamOptions{Metadata: old.Metadata})
		must(l.t, errors.Join(err, old.Body.Close()))
	}
	l.removeFolder(from)
}

// lastWrite is the time of the newest blob below a folder.
func (l *lake) lastWrite(folder string) (last time.Time) {
	for _, name := range l.under(folder) {
		if at := l.blobs[name].WrittenAt; at.After(last) {
			last = at
		}
	}
	return last
}

// logEnd is the version of the last commit.
func (l *lake) logEnd(table string) (last int64) {
	for _, name := range l.under(table + "/_delta_log") {
		if version, err := strconv.ParseInt(strings.TrimSuffix(path.Base(name), ".json"), 10, 64); err == nil {
			last = max(last, version)
		}
	}
	return last
}

// logStart is the oldest version that the engine's own clean-up has left a way to: 0, or the first checkpoint that has its commit.
func (l *lake) logStart(table string) int64 {
	for _, name := range l.under(table + "/_delta_log") {
		digits, kind, _ := strings.Cut(path.Base(name), ".")
		version, err := strconv.ParseInt(digits, 10, 64)
		_, committed := l.blobs[table+"/_delta_log/"+digits+".json"]
		if err == nil && committed && (version == 0 || strings.HasPrefix(kind, "checkpoint")) {
			return version
		}
	}
	l.t.Fatalf("the log of %s has no start", table)
	return 0
}
