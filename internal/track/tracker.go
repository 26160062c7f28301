// Package track brings a table's ledger in line with events, with new
// commits, and now and then with a whole listing and snapshot.
package track

import (
	"context"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Keep is how long the history and the audit are kept. A relist prunes them, unless this is zero.
type Keep struct {
	History, Audit time.Duration
}

// Tracker takes the steps that bring one table's rows up to date. A step that
// reports false ran out of time, and another job takes it up.
type Tracker struct {
	*job.Job
	keep     Keep
	registry *ledger.Registry
	// change is the most telling kind of change that was seen, for the history.
	change schema.Change
	// missing is how many needed files storage lacked when the job began.
	missing int64
}

// NewTracker takes the registry as the job's container sees it.
func NewTracker(j *job.Job, registry *ledger.Registry, keep Keep) *Tracker {
	return &Tracker{Job: j, keep: keep, registry: registry, missing: j.Partition.Totals().Missing.Files}
}

// CountDue advances the watermarks, and adds any change to the table's history.
func (r *Tracker) CountDue(ctx context.Context) (bool, error) {
	r.Done.Counted = true
	done, err := r.Partition.AdvanceWatermarks(ctx, r.Now().UTC(), r.More)
	if t := r.Partition.Totals(); r.change == schema.Listing && t.Missing.Files > r.missing {
		r.change, r.missing = schema.WentMissing, t.Missing.Files
	}
	if err == nil && r.change != "" {
		err = r.Partition.AddPoint(ctx, r.change, schema.Run{})
	}
	return done, err
}

// NeighboursChanged reports whether the registry and the totals disagree about
// this table or those inside it.
func (r *Tracker) NeighboursChanged() bool {
	t := r.Partition.Totals()
	nested, abandoned := r.neighbours()
	return r.registry.Presence(r.Root.Table.Path) != t.NotifiedPresence || !slices.Equal(t.Layout.Nested, nested) || !slices.Equal(t.Layout.Abandoned, abandoned)
}

// maxNestedBytes keeps each list inside one property. For the tables past it,
// full scans and the vacuum ask the registry about each file.
const maxNestedBytes = 24_000

// neighbours returns the tables that the registry has inside this one, as a layout holds them.
func (r *Tracker) neighbours() (nested, abandoned []string) {
	fitting := func(prefixes []string) []string {
		for i, size := 0, 0; i < len(prefixes); i++ {
			if size += len(prefixes[i]) + len(`"",`); size > maxNestedBytes {
				return prefixes[:i]
			}
		}
		return prefixes
	}
	nested, abandoned = r.registry.Nested(r.Root.Table)
	return fitting(nested), fitting(abandoned)
}

// wakeNeighbours relists the tables whose figures depend on this one: those
// around it, the dropped ones inside it, and those that it refers to.
func (r *Tracker) wakeNeighbours(ctx context.Context) error {
	table := r.Root.Table
	var neighbours []address.Table
	for _, path := range r.registry.Around(table.Path) {
		neighbours = append(neighbours, table.At(path))
	}
	for _, path := range r.registry.Within(table.Path) {
		if path != table.Path && r.registry.Presence(path) == schema.Dropped {
			neighbours = append(neighbours, table.At(path))
		}
	}
	entry := r.registry.Entry(table)
	for _, source := range r.registry.Select(func(source schema.Registration) bool {
		return source.Adopted() && evidence.ReachOf(entry.Direct(), source.Table) == evidence.Likely
	}) {
		if r.Lake.Has(source.Table.Account) && !slices.Contains(neighbours, source.Table) {
			neighbours = append(neighbours, source.Table)
		}
	}
	for _, neighbour := range neighbours {
		if err := r.Wake(ctx, neighbour, schema.PendingWork{Relist: true}); err != nil {
			return err
		}
	}
	return nil
}

// NotifyClones relists the tables that refer to this one, so that each says whether
// it needed a file that vanished here.
func (r *Tracker) NotifyClones(ctx context.Context) error {
	for _, clone := range evidence.Clones(r.registry, r.Root.Table) {
		direct := evidence.ReachOf(clone.Direct(), r.Root.Table) == evidence.Likely
		if !direct || !clone.Adopted() || !r.Lake.Has(clone.Table.Account) {
			continue
		}
		if err := r.Wake(ctx, clone.Table, schema.PendingWork{Relist: true}); err != nil {
			return err
		}
	}
	return r.Partition.Update(ctx, (*schema.Totals).ClonesNotified)
}
