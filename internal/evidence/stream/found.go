package stream

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// Found is a checkpoint that a listing came across, and that nobody may have pinned.
type Found struct {
	Checkpoint
	// Retired means that a pipeline has gone on in a newer folder.
	Retired bool
}

// ReadFound reads the checkpoint in folder. A retired one is no error, however little is left of it.
func ReadFound(ctx context.Context, folder blobstore.Root) (Found, error) {
	retired, err := isRetired(ctx, folder)
	if err != nil {
		return Found{}, err
	}
	checkpoint, err := Read(ctx, folder)
	if retired {
		err = ctx.Err()
	}
	return Found{checkpoint, retired}, err
}

// KeepsUntil is when it stops keeping what it needs, given STREAM_GRACE. It is zero if it keeps nothing.
func (f Found) KeepsUntil(grace time.Duration) time.Time {
	if f.Retired || grace <= 0 {
		return time.Time{}
	}
	return f.LastBatchAt.Add(grace).UTC()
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
