package evidence

import (
	"context"
	"maps"
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Repairs are the writes that reading has shown the need for. A job carries them out, and a report drops them.
type Repairs struct {
	// Work is for this table. StopFollowing means that its log is refused.
	Work          schema.PendingWork
	StopFollowing bool
	// Writers are the other writers that its ledger does not know of.
	Writers classify.Writers

	woken map[address.Table]schema.PendingWork
	// read are the tables that were unread, with their references.
	read         []schema.Registration
	pins         Pins
	endedStreams []endedStream
}

func (r *Repairs) wake(table address.Table, work schema.PendingWork) {
	if r.woken == nil {
		r.woken = map[address.Table]schema.PendingWork{}
	}
	work.Add(r.woken[table])
	r.woken[table] = work
}

// StreamGone reports whether a checkpoint is no longer where it was found.
func (r *Repairs) StreamGone() bool {
	return slices.ContainsFunc(r.endedStreams, func(ended endedStream) bool { return ended.gone })
}

// Apply carries the repairs out.
func (r *Repairs) Apply(ctx context.Context, j *job.Job) error {
	for _, read := range r.read {
		if _, err := j.Ledger.Amend(ctx, read.Table, func(entry *schema.Registration) {
			entry.Refer(read.Targets(), true)
			entry.Unread = false
		}); err != nil {
			return err
		}
	}
	for _, pin := range r.pins {
		if pin.moved == nil {
			continue
		}
		if err := j.Ledger.SaveStream(ctx, pin.Order, *pin.moved); err != nil {
			return err
		}
	}
	for _, ended := range r.endedStreams {
		if err := ended.forget(ctx, j.Ledger); err != nil {
			return err
		}
	}
	for _, table := range slices.SortedFunc(maps.Keys(r.woken), address.Compare) {
		if err := j.Wake(ctx, table, r.woken[table]); err != nil {
			return err
		}
	}
	if r.Work == (schema.PendingWork{}) && len(r.Writers) == 0 {
		return nil
	}
	return j.Partition.Update(ctx, func(t *schema.Totals) {
		t.Request(r.Work, 0)
		if r.StopFollowing {
			t.StopFollowing()
		}
		for _, writer := range r.Writers {
			t.Writers.Add(writer)
		}
	})
}
