// Package job is what track and vacuum share while they work on one table.
package job

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// Deps are the stores, the clock and the logger.
type Deps struct {
	Ledger *ledger.Ledger
	Lake   blobstore.Lake
	Now    func() time.Time
	Log    *slog.Logger
	Limits Limits
	// Guards are this process's own.
	Guards settings.Guards
}

// GuardsIn returns those that an account's rows go by: the app's, if it has one.
func (d Deps) GuardsIn(orders *ledger.Orders, account string) settings.Guards {
	if app := orders.App(account); app != nil {
		return app.Guards
	}
	return d.Guards
}

// Limits bound the memory of a job, and the waits of an event. A zero takes the default; only tests set them.
type Limits struct {
	// TableFiles is the most files that a table may have.
	TableFiles int64
	// ShareFiles is how many files of a snapshot a full scan holds at once.
	ShareFiles int64
	// GatheredBytes is how much of a listing and a backlog it holds before saving it.
	GatheredBytes int
	// Candidates is how many files a vacuum plans at once. It reads the logs for each such plan.
	Candidates int
	// QuietPeriod is how long events wait for more to arrive, so that a burst shares its requests.
	QuietPeriod time.Duration
}

// OrDefault fills in the defaults.
func (l Limits) OrDefault() Limits {
	return Limits{
		TableFiles: cmp.Or(l.TableFiles, 50_000_000), ShareFiles: cmp.Or(l.ShareFiles, 1_000_000), GatheredBytes: cmp.Or(l.GatheredBytes, 24<<20),
		Candidates: cmp.Or(l.Candidates, 100_000), QuietPeriod: cmp.Or(l.QuietPeriod, 10*time.Millisecond),
	}
}

// Progress is told how far a stage has come. Total is 0 when it is not known.
type Progress func(stage string, done, total int64)

// Silent is the Progress of a job that nobody watches.
func Silent(string, int64, int64) {}

// Job is one stretch of work on a table whose lease is held.
type Job struct {
	Deps
	Partition *ledger.Partition
	Root      blobstore.Root
	// Deleter is the table's container. Nothing else that a job is handed can delete.
	Deleter blobstore.Container
	// Orders are those that stood when the job started.
	Orders *ledger.Orders
	// More reports whether there is time for another step.
	More     func() bool
	Progress Progress
	// TrustCheckpoint has a full scan believe a checkpoint that only the ledger's rows contradict. A person must ask for it.
	TrustCheckpoint bool
	// Done is the steps that need not be taken again.
	Done schema.Done
	// Woken are the other tables that now need a job.
	Woken []address.Table
}

// Batch starts a batch of edits to the table's rows.
func (j *Job) Batch() *ledger.Batch { return j.Partition.Batch(Lookup(j.Root)) }

// Wake asks for a job on another table.
func (j *Job) Wake(ctx context.Context, table address.Table, work schema.PendingWork) error {
	queue, err := j.Ledger.RequestWork(ctx, table, work)
	if queue && !slices.Contains(j.Woken, table) {
		j.Woken = append(j.Woken, table)
	}
	return err
}

// Stored is what a listing or a look-up says of a file.
func Stored(blob blobstore.Blob) classify.Stored {
	return classify.Stored{Present: true, Bytes: blob.Bytes, BlobETag: blob.ETag, WrittenAt: blob.WrittenAt}
}

// Lookup lets the ledger ask storage about the files under root.
func Lookup(root blobstore.Root) ledger.Lookup { return LookupBy(root.Look) }

// LookupBy is Lookup with another way to ask.
func LookupBy(look func(context.Context, []string) (map[string]blobstore.Blob, error)) ledger.Lookup {
	return func(ctx context.Context, paths []string) (map[string]classify.Stored, error) {
		blobs, err := look(ctx, paths)
		found := make(map[string]classify.Stored, len(blobs))
		for path, blob := range blobs {
			found[path] = Stored(blob)
		}
		return found, err
	}
}

// See adds one of a table's own files to what its listing has shown.
func See(seen *schema.Seen, layout *classify.Layout, blob blobstore.Blob) {
	seen.Add(layout, blob.Name, blob.WrittenAt)
	b := &seen.Billed
	*[...]*int64{blobstore.Hot: &b.Hot, blobstore.Cool: &b.Cool, blobstore.Cold: &b.Cold, blobstore.Archive: &b.Archive}[blob.Tier] += blob.Bytes
}
