package rig

import (
	"strings"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/memstore"
)

// Rename moves a file or a folder as a hierarchical namespace does: with one event, and
// with every time kept. Azurite cannot, so the rig must be in memory.
func (r *Rig) Rename(from, to string) {
	r.Helper()
	blobs, inMemory := r.Bucket.(*memstore.Container)
	if !inMemory {
		r.Fatalf("only a rig in memory can rename")
	}
	inside := blobs.Names(from + "/")
	if len(inside) == 0 {
		blobs.Move(from, to)
		r.Raise(func(raiser *devlake.Raiser) devlake.Event { return raiser.Renamed(from, to, r.Now()) })
		return
	}
	for _, name := range inside {
		blobs.Move(name, to+strings.TrimPrefix(name, from))
	}
	r.Raise(func(raiser *devlake.Raiser) devlake.Event { return raiser.FolderRenamed(from, to, r.Now()) })
}
