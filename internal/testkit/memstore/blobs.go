package memstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// Container is a blob container.
type Container struct {
	// PageSize, if set, shortens every page of a listing.
	PageSize int
	// Hierarchical gives each folder an entry of its own, which outlives its files.
	Hierarchical bool
	// BeforeDelete, if set, sees each blob that Delete is about to remove.
	BeforeDelete func(blobstore.Blob)

	now     func() time.Time
	mu      sync.Mutex
	blobs   *btree.BTreeG[blob]
	version int64
}

type blob struct {
	blobstore.Blob
	content []byte
}

func named(name string) blob { return blob{Blob: blobstore.Blob{Name: name}} }

// NewContainer returns an empty container that stamps blobs by now.
func NewContainer(now func() time.Time) *Container {
	return &Container{now: now, blobs: btree.NewG(32, func(a, b blob) bool { return a.Name < b.Name })}
}

func (c *Container) put(name string, size int64, content []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.insert(blob{c.stamp(name, size), content})
}

func (c *Container) stamp(name string, size int64) blobstore.Blob {
	c.version++
	return blobstore.Blob{Name: name, Bytes: size, ETag: fmt.Sprintf("0x8DE%012X", c.version), WrittenAt: c.now().UTC().Truncate(time.Second)}
}

// Put writes a blob.
func (c *Container) Put(_ context.Context, name string, content []byte) error {
	c.put(name, int64(len(content)), content)
	return nil
}

// PutFiller writes a blob that has a size and cannot be read.
func (c *Container) PutFiller(_ context.Context, name string, size int64) error {
	c.put(name, size, nil)
	return nil
}

// Restore puts back a blob exactly as it once was.
func (c *Container) Restore(saved blobstore.Blob, content []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.insert(blob{saved, content})
}

// Remove deletes a blob as somebody else would.
func (c *Container) Remove(_ context.Context, name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blobs.Delete(named(name))
	return nil
}

// SetTier moves a blob to another tier, as of now.
func (c *Container) SetTier(_ context.Context, name string, tier blobstore.Tier) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, ok := c.blobs.Get(named(name))
	if !ok {
		return fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	if found.Tier, found.TierSince = tier, (time.Time{}); tier != blobstore.Hot {
		found.TierSince = c.now().UTC().Truncate(time.Second)
	}
	c.blobs.ReplaceOrInsert(found)
	return nil
}

// Move renames a blob, keeping its time as a hierarchical namespace does.
func (c *Container) Move(from, to string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if moved, ok := c.blobs.Delete(named(from)); ok {
		moved.Name = to
		c.insert(moved)
	}
}

// Names lists all under prefix at one instant.
func (c *Container) Names(prefix string) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blobs.AscendRange(named(prefix), named(prefix+"\xff"), func(b blob) bool {
		if !b.isFolder() {
			names = append(names, b.Name)
		}
		return true
	})
	return names
}

// List gives opaque markers, and each page backwards: no order is promised.
func (c *Container) List(_ context.Context, query blobstore.Query) (page blobstore.Page, _ error) {
	marker, err := hex.DecodeString(query.Marker)
	if err != nil {
		return page, errors.New("invalid marker")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	limit := min(cmp.Or(query.Limit, blobstore.MaxPageSize), cmp.Or(c.PageSize, blobstore.MaxPageSize), blobstore.MaxPageSize)
	for from, more := max(query.Prefix, string(marker)), true; more; {
		more = false
		c.blobs.AscendRange(named(from), named(query.Prefix+"\xff"), func(b blob) bool {
			if len(page.Blobs)+len(page.Folders)+len(page.Directories) == limit {
				page.Marker = hex.EncodeToString([]byte(b.Name))
				return false
			}
			if slash := strings.IndexByte(b.Name[len(query.Prefix):], '/'); query.Shallow && slash >= 0 {
				folder := b.Name[:len(query.Prefix)+slash+1]
				page.Folders, from, more = append(page.Folders, folder), folder+"\xff", true
				return false
			}
			if page.Last = b.Name; !b.isFolder() {
				page.Blobs = append(page.Blobs, b.Blob)
			} else if b.Name != query.Prefix {
				b.Unslashed = true
				page.Directories = append(page.Directories, b.Blob)
			}
			return true
		})
	}
	slices.Reverse(page.Blobs)
	slices.Reverse(page.Folders)
	slices.Reverse(page.Directories)
	return page, nil
}

func (c *Container) get(name string) (blob, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, ok := c.blobs.Get(named(name))
	if !ok || found.isFolder() {
		return blob{}, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return found, nil
}

func (c *Container) read(name string) (blob, error) {
	found, err := c.get(name)
	if found.Tier == blobstore.Archive {
		return blob{}, fmt.Errorf("%s: %w", name, delta.ErrArchived)
	}
	return found, err
}

// Stat implements [blobstore.Reader].
func (c *Container) Stat(_ context.Context, name string) (blobstore.Blob, error) {
	found, err := c.get(name)
	return found.Blob, err
}

// Open implements [blobstore.Reader].
func (c *Container) Open(_ context.Context, name string) (io.ReadCloser, blobstore.Blob, error) {
	found, err := c.read(name)
	found.Tier, found.TierSince = blobstore.Hot, time.Time{} // a download does not tell them
	return io.NopCloser(bytes.NewReader(found.content)), found.Blob, err
}

// ReadAt implements [blobstore.Reader].
func (c *Container) ReadAt(_ context.Context, b blobstore.Blob, p []byte, offset int64) error {
	found, err := c.read(b.Name)
	if err == nil && found.ETag != b.ETag {
		err = delta.ErrChanged
	}
	if err == nil {
		_, err = bytes.NewReader(found.content).ReadAt(p, offset)
	}
	return err
}

// Delete implements [blobstore.Container].
func (c *Container) Delete(_ context.Context, names []string, cutoff time.Time) []blobstore.Result {
	if len(names) > blobstore.MaxBatchSize {
		panic("a batch holds at most 256 deletes")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	results := make([]blobstore.Result, len(names))
	for i, name := range names {
		switch found, exists := c.blobs.Get(named(name)); {
		case !exists:
			results[i].Outcome = blobstore.Absent
		case found.WrittenAt.After(cutoff):
			results[i].Outcome = blobstore.TooYoung
		default:
			if c.BeforeDelete != nil {
				c.BeforeDelete(found.Blob)
			}
			c.blobs.Delete(found)
			results[i].Outcome = blobstore.Deleted
		}
	}
	return results
}

// Account is one container under every name.
type Account struct{ Blobs blobstore.Container }

// Container implements [blobstore.Account].
func (a Account) Container(string) blobstore.Container { return a.Blobs }

// Host implements [blobstore.Account].
func (Account) Host() string { return "memory.invalid" }
