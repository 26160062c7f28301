package track

import (
	"context"
	"errors"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// update is what one invocation has for one table.
type update struct {
	events    []eventgrid.Event
	work      schema.PendingWork
	announced int64
}

// store writes the updates of one table, and reports whether it needs a job queued.
func (r *Recorder) store(ctx context.Context, table address.Table, updates []*update) (queue bool, err error) {
	partition, err := r.deps.Ledger.Open(ctx, table)
	if errors.Is(err, ledger.ErrUnusable) {
		// Failing would have Event Grid hold back every other table's events too.
		r.deps.Log.Error("ignored events", "account", table.Account, "table", table.String(), "error", err)
		return false, nil
	}
	if err != nil {
		return false, err
	}
	root := r.deps.Lake.Root(table)
	batch := partition.Batch(job.Lookup(root))
	var all update
	for _, u := range updates {
		all.work.Add(u.work)
		all.announced = max(all.announced, u.announced)
		for _, event := range u.events {
			path := strings.TrimPrefix(event.Blob.Path, table.Prefix())
			// A created file rarely has a row yet, so it is inserted without a read.
			// Only _last_checkpoint is overwritten as a rule.
			if event.Kind == eventgrid.Created && !strings.HasSuffix(path, "/_last_checkpoint") {
				batch.AssumeNew(path)
			}
			batch.Edit(path, func(d *ledger.Draft) { applyEvent(d, event) })
		}
	}
	var finish func(*schema.Totals, classify.Tally)
	if all.work != (schema.PendingWork{}) {
		finish = func(t *schema.Totals, _ classify.Tally) { t.Request(all.work, all.announced) }
	}
	missing := partition.Totals().Missing.Files
	if err = batch.Commit(ctx, finish); err == nil && partition.Totals().Missing.Files > missing {
		err = partition.AddPoint(ctx, schema.WentMissing, schema.Run{})
	}
	if err != nil {
		return false, err
	}
	// Publish even if nothing changed: the first delivery may have died just here.
	t := partition.Totals()
	return (finish != nil || t.PendingWork.Clones) && !t.Lease.Live(r.deps.Now()), partition.Publish(ctx)
}

// applyEvent applies an event to a row, or asks storage when their order is not certain.
func applyEvent(d *ledger.Draft, event eventgrid.Event) {
	said := classify.Stored{Sequencer: event.Sequencer}
	if event.Kind == eventgrid.Created {
		said = classify.Stored{Present: true, Bytes: event.Bytes, BlobETag: event.ETag, WrittenAt: event.At, Sequencer: event.Sequencer}
	}
	ordered := said.Sequencer != "" && len(said.Sequencer) == len(d.Sequencer)
	// An event from before the last listing may be out of date with no later event to
	// show it: its folder was deleted whole, or the table was not known yet.
	recent := !d.ListedSince(event.At)
	switch {
	// Deleting a snapshot or an old version may raise an event under the live blob's name,
	// and Azure may store a name without the dots that the event has.
	case event.Unsure, event.Kind == eventgrid.Deleted && d.Present && d.Needed(), classify.AsStored(d.Path) != d.Path:
		d.AskStorage()
	case ordered && (said.Sequencer < d.Sequencer || said.Sequencer == d.Sequencer && d.Same(said)):
	case recent && (!d.Exists() || ordered && said.Sequencer > d.Sequencer):
		d.Stored = said
		d.Touch()
	case d.Exists() && d.Same(said):
		d.Touch()
	default:
		d.AskStorage()
	}
}
