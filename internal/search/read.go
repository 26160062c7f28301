package search

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/evidence/stream"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// parallelReads is low, since each may be of a large checkpoint.
const parallelReads = 8

type reading[T any] struct {
	value T
	err   error
}

// readEach keeps the order, and goes on past a failure.
func readEach[In, Out any](items []In, read func(In) (Out, error)) []reading[Out] {
	readings := make([]reading[Out], len(items))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, item := range items {
		reads.Go(func() error {
			readings[i].value, readings[i].err = read(item)
			return nil
		})
	}
	_ = reads.Wait() // each failure is in its reading
	return readings
}

// readTables stores the references of those whose logs have changed since they were last read.
func (p *pass) readTables(ctx context.Context, tables []address.Table) error {
	var found []schema.FoundTable
	for i, read := range readEach(tables, func(table address.Table) (logRead, error) { return p.readLog(ctx, table) }) {
		switch table := tables[i]; {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case read.err != nil && p.container.Table.Contains(table):
			p.passOver(table.Path, read.err)
		case read.err != nil: // doubt about another container stops nothing here
			p.Log.Warn("a table could not be checked for being a clone", "account", table.Account, "table", table.String(), "error", read.err)
		case len(read.value.targets) > 0:
			if _, err := p.Ledger.Amend(ctx, table, func(entry *schema.Registration) {
				entry.Presence = cmp.Or(entry.Presence, schema.Found)
				entry.Refer(read.value.targets, true)
			}); err != nil {
				return err
			}
		}
		if read.err == nil && read.value.found.Through.File != "" {
			found = append(found, read.value.found)
		}
	}
	return p.Ledger.SaveFoundTables(ctx, p.container.Table, found)
}

// logRead is zero for a log that has not changed. Found is zero for a followed table, and for a log that is refused.
type logRead struct {
	targets []address.Table
	found   schema.FoundTable
}

func (p *pass) readLog(ctx context.Context, table address.Table) (read logRead, _ error) {
	root, entry := p.Lake.Root(table), p.registry.Entry(table)
	if unchanged, err := evidence.EndsAt(ctx, root, p.readThrough(ctx, entry)); unchanged || err != nil {
		return read, err
	}
	outside, err := evidence.ReadReferences(ctx, root)
	if err == nil && !entry.Followed() && outside.Through.File != "" {
		read.found = schema.FoundTable{Table: table, Through: outside.Through, ReadAt: p.Now().UTC()}
		read.found.Mounted, err = readMounted(ctx, root, outside)
	}
	read.targets = outside.Targets()
	read.found.Refers = len(read.targets) > 0
	return read, err
}

// maxMountedCommits is the longest log whose names are gathered.
const maxMountedCommits = 10_000

// readMounted gathers every name that a log has through mounts. A mount can lead anywhere, so without them each vacuum would read this log.
func readMounted(ctx context.Context, root blobstore.Root, outside *evidence.Outside) (schema.NameSet, error) {
	if len(outside.Mounted) == 0 {
		return schema.NameSet{Full: true}, nil // the commits are unread
	}
	latest := outside.Through.Version
	place := schema.History{Next: latest}
	err := evidence.ReadHistory(ctx, root.Log(), &place, -1, latest, func(commit *delta.Commit) error {
		outside.NoteCommit(commit)
		return nil
	}, func() bool { return latest-place.Next < maxMountedCommits })
	return schema.NameSet{Full: !place.Ended}.With(outside.Mounted), err
}

// readThrough is how far the registry has a table's references. In doubt it is the zero position, and the log is read.
func (p *pass) readThrough(ctx context.Context, entry schema.Registration) (through delta.Position) {
	if entry.Followed() {
		if partition, err := p.Ledger.Open(ctx, entry.Table); err == nil && partition.Totals().Delta.Complete() {
			through = partition.Totals().Delta.Cursor
		}
	} else if found, err := p.Ledger.FoundTable(ctx, entry.Table); err == nil && (!found.Refers || entry.Presence == schema.Found) {
		through = found.Through
	}
	return through
}

// readStreams stores where the checkpoints in those folders stand.
func (p *pass) readStreams(ctx context.Context, folders []string) error {
	var places []schema.FoundStream
	for i, read := range readEach(folders, func(folder string) (stream.Found, error) { return stream.ReadFound(ctx, p.container.At(folder)) }) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if stream.Unreachable(read.err) {
			p.passOver(folders[i], read.err)
		}
		places = append(places, read.value.Places()...)
	}
	return p.Ledger.SaveFoundStreams(ctx, places)
}
