package memstore

import (
	"context"
	"errors"
	"strings"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

func (b blob) isFolder() bool { return strings.HasSuffix(b.Name, "/") }

// insert also makes the folders above a blob, if the container has such things.
func (c *Container) insert(b blob) {
	c.blobs.ReplaceOrInsert(b)
	for i := 0; c.Hierarchical && i < len(b.Name); i++ {
		if folder := b.Name[:i+1]; b.Name[i] == '/' && !c.blobs.Has(named(folder)) {
			c.blobs.ReplaceOrInsert(blob{Blob: c.stamp(folder, 0)})
		}
	}
}

// Protection implements [blobstore.FolderDeleter].
func (c *Container) Protection(context.Context) (blobstore.Protection, error) {
	return blobstore.Protection{Hierarchical: c.Hierarchical}, nil
}

// DeleteFolder implements [blobstore.FolderDeleter].
func (c *Container) DeleteFolder(_ context.Context, folder blobstore.Blob) blobstore.Result {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, exists := c.blobs.Get(named(folder.Name))
	empty := true
	c.blobs.AscendRange(named(folder.Name+"\x00"), named(folder.Name+"\xff"), func(blob) bool {
		empty = false
		return false
	})
	switch {
	case !c.Hierarchical:
		return blobstore.Result{Outcome: blobstore.Refused, Err: errors.New("no hierarchical namespace")}
	case !exists:
		return blobstore.Result{Outcome: blobstore.Absent}
	case !empty || found.ETag != folder.ETag:
		return blobstore.Result{Outcome: blobstore.InUse}
	}
	if c.BeforeDelete != nil {
		c.BeforeDelete(found.Blob)
	}
	c.blobs.Delete(found)
	return blobstore.Result{Outcome: blobstore.Deleted}
}
