package track

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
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
	arrivedAt time.Time
	registry  *ledger.Registry
}

// store writes the updates of one table, and returns the tables that need a job queued.
func (r *Recorder) store(ctx context.Context, table address.Table, updates []*update) (queue []address.Table, err error) {
	partition, err := r.deps.Ledger.Open(ctx, table)
	if errors.Is(err, ledger.ErrUnusable) {
		// Failing would have Event Grid hold back every other table's events too.
		r.deps.Log.Error("ignored events", "account", table.Account, "table", table.String(), "error", err)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var all update
	for _, u := range updates {
		all.events = append(all.events, u.events...)
		all.work.Add(u.work)
		all.announced, all.arrivedAt = max(all.announced, u.announced), classify.Earliest(all.arrivedAt, u.arrivedAt)
	}
	commitBytes, err := r.write(ctx, partition, all)
	if err != nil {
		return nil, err
	}
	t := partition.Totals()
	if asks := all.work != (schema.PendingWork{}) || t.PendingWork.Clones; asks && !t.Lease.Live(r.deps.Now()) {
		queue = r.follow(ctx, News{Partition: partition, Registry: updates[0].registry, ArrivedAt: all.arrivedAt, CommitBytes: commitBytes})
	}
	// Publish even if nothing changed: the first delivery may have died just here.
	return queue, partition.Publish(ctx)
}

// write stores the events and the work that they ask for, and returns the size of the commits among them.
func (r *Recorder) write(ctx context.Context, partition *ledger.Partition, u update) (commitBytes int64, err error) {
	table := partition.Table()
	batch, commits := partition.Batch(job.Lookup(r.deps.Lake.Root(table))), map[string]int64{}
	for _, event := range u.events {
		path := strings.TrimPrefix(event.Blob.Path, table.Prefix())
		// A created file rarely has a row yet, so it is inserted without a read.
		// Only _last_checkpoint is overwritten as a rule.
		if event.Kind == eventgrid.Created && !strings.HasSuffix(path, "/_last_checkpoint") {
			batch.AssumeNew(path)
		}
		_, _, isLog := delta.SplitLogPath(path)
		batch.Edit(path, func(d *ledger.Draft) {
			if applyEvent(d, event); isLog && strings.HasSuffix(path, ".json") {
				commits[path] = d.Bytes // which the event of a rename lacks
			}
		})
	}
	var finish func(*schema.Totals, classify.Tally)
	if u.work != (schema.PendingWork{}) {
		finish = func(t *schema.Totals, _ classify.Tally) { t.Request(u.work, u.announced) }
	}
	missing := partition.Totals().Missing.Files
	if err = batch.Commit(ctx, finish); err == nil && partition.Totals().Missing.Files > missing {
		err = partition.AddPoint(ctx, schema.WentMissing, schema.Run{})
	}
	for _, bytes := range commits {
		commitBytes += bytes
	}
	return commitBytes, err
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
