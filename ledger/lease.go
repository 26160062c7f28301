package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/pause"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// The lease is short so that a killed job holds nobody up for long. It only
// saves work: each write checks it, and no delete relies on it.
const (
	leaseTerm    = 30 * time.Second
	leaseRenewal = 10 * time.Second
)

// Errors of the lease.
var (
	ErrBusy      = errors.New("another job is working on the table")
	ErrLeaseLost = errors.New("another job took the table over")
)

// WithLease runs work as the table's only job, or fails with [ErrBusy]. Start is the
// transition that takes the lease. Afterwards the totals are published, and show
// whether more work was requested meanwhile.
func (b *Partition) WithLease(ctx context.Context, start func(*schema.Totals, schema.Lease), work func(context.Context) error) error {
	holder := rand.Text()
	_, err := b.transact(ctx, func(t *schema.Totals) ([]tablestore.Op, error) {
		now := b.ledger.now()
		if t.Lease.Live(now) && t.Lease.Holder != holder {
			return nil, ErrBusy
		}
		start(t, schema.Lease{Holder: holder, Until: now.Add(leaseTerm)})
		return nil, nil
	})
	if err != nil {
		return err
	}
	if b.totals.Lease.Holder != holder { // the table is resting
		return cmp.Or(b.Publish(ctx), ErrBusy)
	}
	b.holder = holder
	stopRenewing := b.keepRenewing(ctx)
	workErr := work(ctx)
	stopRenewing()

	// Let go even when the work was cancelled.
	letGo, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	b.holder = ""
	err = b.Update(letGo, func(t *schema.Totals) { t.ReleaseLease(holder, workErr) })
	if err == nil {
		err = b.Publish(letGo)
	}
	return cmp.Or(workErr, err)
}

// CheckLease reads the totals again, and fails if the lease has passed to another job.
func (b *Partition) CheckLease(ctx context.Context) error {
	err := b.Reload(ctx)
	if err == nil && b.totals.Lease.Holder != b.holder {
		return ErrLeaseLost
	}
	return err
}

func (b *Partition) keepRenewing(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	renewer, done := *b, make(chan struct{})
	go func() {
		defer close(done)
		for pause.For(ctx, leaseRenewal) == nil {
			// A lease that could not be renewed shows in the job's next write.
			if renewer.CheckLease(ctx) == nil && renewer.Update(ctx, renewer.extend) == nil {
				_ = renewer.Publish(ctx)
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func (b *Partition) extend(t *schema.Totals) { t.Lease.Until = b.ledger.now().Add(leaseTerm) }
