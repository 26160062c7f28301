package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Found is a checkpoint that a listing came across, and that nobody may have pinned.
type Found struct {
	Checkpoint
	Folder address.Table
	// Retired means that a pipeline has gone on in a newer folder.
	Retired bool
}

// ReadFound reads the checkpoint in folder. A retired one is no error, however little is left of it.
func ReadFound(ctx context.Context, folder blobstore.Root) (Found, error) {
	retired, err := isRetired(ctx, folder)
	if err != nil {
		return Found{Folder: folder.Table}, err
	}
	checkpoint, err := Read(ctx, folder)
	if retired {
		err = ctx.Err()
	}
	return Found{checkpoint, folder.Table, retired}, err
}

// Places returns where it stands in each table of which it may keep files.
func (f Found) Places() (places []schema.FoundStream) {
	if f.Retired {
		return nil
	}
	for _, source := range f.Sources {
		places = append(places, schema.FoundStream{Folder: f.Folder, TableID: source.TableID, Version: source.Version, LastBatchAt: f.LastBatchAt.UTC()})
	}
	return places
}

// Unreachable reports whether an error of reading leaves open what the folder holds.
func Unreachable(err error) bool {
	return err != nil && !IsDamage(err) && !errors.Is(err, ErrNoCheckpoint)
}

// FoldersIn returns the checkpoints that a page of a listing shows, by their paths in it.
func FoldersIn(blobs []blobstore.Blob) (folders []string) {
	for _, blob := range blobs {
		if folder, ok := FolderOf(blob.Name); ok {
			folders = append(folders, folder)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// PinCommand pins the stream in checkpoint, under a name made from label.
func PinCommand(table, checkpoint, label string) string {
	const maxName = 60
	name := notInName.ReplaceAllString(strings.ToLower(label), "-")
	name = cmp.Or(strings.Trim(name[max(len(name)-maxName, 0):], "-"), "stream")
	return fmt.Sprintf("deltaledger pin %s --name %s --stream %s", schema.ShellQuote(table), name, schema.ShellQuote(checkpoint))
}

// A full refresh of a pipeline's flow starts a checkpoint under the next number, and leaves the old one.
var flowCheckpoint = regexp.MustCompile(`^((?:.*/)?checkpoints/[^/]+/)(0|[1-9]\d{0,8})$`)

func isRetired(ctx context.Context, folder blobstore.Root) (bool, error) {
	match := flowCheckpoint.FindStringSubmatch(folder.Table.Path)
	if match == nil {
		return false, nil
	}
	number, _ := strconv.Atoi(match[2]) // it has at most nine digits
	empty, err := folder.At(match[1] + strconv.Itoa(number+1)).IsEmpty(ctx)
	if err != nil {
		return false, fmt.Errorf("look for a successor of the stream checkpoint %s: %w", folder.Table, err)
	}
	return !empty, nil
}
