// Package past answers two questions about a table's history: how far back it can
// still be read, and whether the rows deleted from it are really gone. It writes nothing.
package past

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/deltaledger/deltaledger/delta"
)

func commitPath(version int64) string { return fmt.Sprintf("%s/%020d.json", delta.LogFolder, version) }

// noFile makes a query read only a version's metadata.
func noFile(string) bool { return false }

// timeOf is when a version was committed, or zero if its commit is gone.
func timeOf(ctx context.Context, log *delta.Log, version int64) (time.Time, error) {
	commit, err := firstPart(ctx, log, version)
	if commit == nil {
		return time.Time{}, err
	}
	return commit.Time.UTC(), nil
}

// firstPart is nil for a commit that is gone or damaged.
func firstPart(ctx context.Context, log *delta.Log, version int64) (*delta.Commit, error) {
	if version == None {
		return nil, nil
	}
	for part, err := range log.Commits(ctx, version, version) {
		if !errors.Is(err, fs.ErrNotExist) && !isRefusal(err) {
			return part, err
		}
	}
	return nil, nil
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*delta.Refusal](err)
	return refused
}
