package past

import (
	"context"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// AfterVacuum returns the oldest version that time travel reaches once the files are gone
// that version removedIn removed, and its time. Earlier vacuums may have gone further, as when
// these files were pinned, so it asks the audit too. Only [ReadVersions] sees other tools' deletes.
func AfterVacuum(ctx context.Context, l *ledger.Ledger, root blobstore.Root, removedIn int64) (oldest int64, at time.Time, _ error) {
	partition, err := l.OpenKnown(ctx, root.Table)
	if err != nil {
		return None, at, err
	}
	log, latest := root.Log(), partition.Totals().Delta.Version()
	if at, err = timeOf(ctx, log, removedIn); err != nil {
		return None, at, err
	}
	// A file that a later version removed was deleted later than this version was made.
	later, err := partition.Deletions(ctx, at, func(entry schema.Audit) bool { return entry.RemovedIn > removedIn && entry.RemovedIn <= latest })
	if err != nil {
		return None, at, err
	}
	oldest = removedIn
	for _, deletion := range later {
		if !deletion.Undone {
			oldest = max(oldest, deletion.RemovedIn)
		}
	}
	if oldest, err = log.FirstReadable(ctx, oldest, latest); err == nil && oldest != removedIn {
		at, err = timeOf(ctx, log, oldest)
	}
	return oldest, at, err
}
