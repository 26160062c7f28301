package blobstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/deltaledger/deltaledger/internal/address"
)

// Scratch is a new folder in which `doctor --probe` tries storage out. Its names are
// relative to that folder, and it is the only place where the product writes content.
type Scratch struct {
	Root
	container *azureContainer
	// made are the directories above it that its first file will create, outermost first.
	made []string
}

// ScratchBytes is the size of each file.
const ScratchBytes = int64(len(scratchContent))

const scratchContent = "deltaledger doctor --probe\n"

// NewScratch names a folder under parent, and writes nothing yet.
func (a *Azure) NewScratch(ctx context.Context, parent address.Table) (*Scratch, error) {
	c := &azureContainer{account: a, name: parent.Container, client: a.service.NewContainerClient(parent.Container)}
	s := &Scratch{Root: NewRoot(c, parent.At(parent.Prefix()+address.ProbeFolder+strings.ToLower(rand.Text()[:12]))), container: c}
	for _, folder := range foldersAbove(s.Table.Path) {
		exists, err := c.folderExists(ctx, folder)
		if err != nil {
			return nil, err
		}
		if !exists {
			s.made = append(s.made, folder)
		}
	}
	return s, nil
}

// Put writes a tiny file, and never over another.
func (s *Scratch) Put(ctx context.Context, name string) error {
	return s.put(ctx, "write", name, scratchContent)
}

func (s *Scratch) put(ctx context.Context, verb, name, content string) error {
	name = s.Table.Prefix() + name
	body := streaming.NopCloser(strings.NewReader(content))
	_, err := s.container.client.NewBlockBlobClient(name).Upload(ctx, body, &blockblob.UploadOptions{AccessConditions: ifAbsent})
	return s.container.explain(ctx, verb, name, err)
}

// Rename does as Spark does, on the dfs endpoint of a hierarchical namespace.
func (s *Scratch) Rename(ctx context.Context, from, to string) error {
	source := (&url.URL{Path: "/" + s.Table.String() + "/" + from, RawQuery: string(s.container.account.account.SAS)}).String()
	return s.put(amended(ctx, func(request *http.Request) {
		toDFS(request)
		maps.DeleteFunc(request.Header, func(name string, _ []string) bool { return strings.EqualFold(name, "x-ms-blob-type") })
		request.Header.Set("X-Ms-Rename-Source", source)
	}), "rename to", to, "")
}

// Delete is a vacuum's delete. Singly means that a batch did not settle it.
func (s *Scratch) Delete(ctx context.Context, names []string, cutoff time.Time) (_ []Result, singly bool) {
	var sentSingle atomic.Bool
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = s.Table.Prefix() + name
	}
	results := s.container.Delete(amended(ctx, func(request *http.Request) {
		if request.Method == http.MethodDelete {
			sentSingle.Store(true)
		}
	}), paths, cutoff)
	return results, sentSingle.Load()
}

// DeleteFolder is a vacuum's delete of a directory, as it is listed now.
func (s *Scratch) DeleteFolder(ctx context.Context, name string) Result {
	return s.deleteFolder(ctx, s.Table.Prefix()+name)
}

func (s *Scratch) deleteFolder(ctx context.Context, path string) Result {
	for page, err := range s.At("").Pages(ctx, Query{Prefix: path, Limit: 16}) {
		if err != nil {
			return Result{Unknown, err}
		}
		if i := slices.IndexFunc(page.Directories, func(entry Blob) bool { return entry.Name == path+"/" }); i >= 0 {
			return s.container.DeleteFolder(ctx, page.Directories[i])
		}
		if page.entries() > 0 { // its entry would have come first
			break
		}
	}
	return Result{Outcome: Absent}
}

// Remove deletes the folder, and the directories that were made for it unless others use them by now.
func (s *Scratch) Remove(ctx context.Context) error {
	var names, folders []string
	var latest time.Time
	for page, err := range s.Pages(ctx, Query{}) {
		if err != nil {
			return err
		}
		for _, blob := range page.Blobs {
			if names = append(names, blob.Name); blob.WrittenAt.After(latest) {
				latest = blob.WrittenAt
			}
		}
		for _, folder := range page.Directories {
			folders = append(folders, strings.TrimSuffix(s.Table.Prefix()+folder.Name, "/"))
		}
	}
	for _, name := range names { // singly, since batches may be what does not work
		if results, _ := s.Delete(ctx, []string{name}, latest.Add(time.Minute)); results[0].Err != nil {
			return results[0].Err
		}
	}
	folders = slices.Concat(s.made, []string{s.Table.Path}, folders)
	slices.Sort(folders)
	for _, folder := range slices.Backward(slices.Compact(folders)) {
		if result := s.deleteFolder(ctx, folder); result.Err != nil {
			// The blob endpoint is said to take an empty directory too.
			if s.container.Delete(ctx, []string{folder}, time.Now().Add(time.Hour))[0].Err != nil {
				return fmt.Errorf("only empty directories are left: %w", result.Err)
			}
		}
	}
	empty, err := s.IsEmpty(ctx)
	if err == nil && !empty {
		err = errors.New("storage took the deletes, and still lists files")
	}
	return err
}
