package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/pause"
	"github.com/deltaledger/deltaledger/internal/schema"
)

const totalsKey = "totals"

// ErrUnusable means that trying again will not open a table's ledger.
var ErrUnusable = errors.New("cannot be used")

// Partition is one table's part of the ledger: its totals, file rows and index. It is for one
// goroutine, and remembers the totals as it last saw them.
type Partition struct {
	ledger    *Ledger
	table     address.Table
	partition string
	totals    schema.Totals
	etag      string // empty until the totals row exists
	holder    string // set while this partition holds the lease
	// unmarked means that the totals have not been written in this format yet.
	unmarked bool
	restedAt time.Time
}

// Open reads a table's totals. A table that has none gets them on the first write.
func (l *Ledger) Open(ctx context.Context, table address.Table) (*Partition, error) {
	b := &Partition{ledger: l, table: table, partition: partitionOf(table), restedAt: time.Now()}
	return b, b.Reload(ctx)
}

// OpenKnown is Open, but fails with [ErrUnknownTable] if there are no totals.
func (l *Ledger) OpenKnown(ctx context.Context, table address.Table) (*Partition, error) {
	b, err := l.Open(ctx, table)
	if err == nil && b.etag == "" {
		err = unknown(table)
	}
	return b, err
}

// Table is the table that the partition is about.
func (b *Partition) Table() address.Table { return b.table }

// Totals returns a copy of the totals as last read or written.
func (b *Partition) Totals() schema.Totals { return b.totals }

// Row is the table's row, as those totals give it.
func (b *Partition) Row() Row { return Summarize(&b.totals, b.ledger.now()) }

func (b *Partition) freshTotals() schema.Totals {
	return schema.Totals{Format: schema.Format, Account: b.table.Account, Table: b.table.String()}
}

// Reload reads the totals again.
func (b *Partition) Reload(ctx context.Context) error {
	row, err := b.ledger.files.Get(ctx, b.partition, totalsKey)
	if errors.Is(err, tablestore.ErrNotFound) {
		b.etag, b.totals, b.unmarked = "", b.freshTotals(), true
		return nil
	}
	if err != nil {
		return err
	}
	totals, err := tablestore.Decode[schema.Totals](row.Body)
	if totals.Format > schema.Format {
		return fmt.Errorf("the ledger of %s %w: it has format %d, and this release knows format %d; upgrade deltaledger",
			b.table, ErrUnusable, totals.Format, schema.Format)
	}
	b.unmarked = totals.Format < schema.Format
	if err != nil { // it is derived, so it is made anew; only what it says of orders must not be lost
		fresh := b.freshTotals()
		fresh.Hold, fresh.Pins, fresh.Reclaimed, fresh.Lease = totals.Hold, totals.Pins, totals.Reclaimed, totals.Lease
		totals = fresh
	}
	if totals.Format < schema.Format {
		former, _ := tablestore.Decode[schema.FormerTotals](row.Body) // the relist that follows makes all of it anew
		totals.Upgrade(former)                                        // the next write stores it
	}
	b.totals, b.etag = totals, row.ETag
	return nil
}

// Update applies a transition to the totals. It runs again after a conflict, which
// can also be its own write with the reply lost, so repeating it must change nothing.
func (b *Partition) Update(ctx context.Context, change func(*schema.Totals)) error {
	_, err := b.transact(ctx, func(t *schema.Totals) ([]tablestore.Op, error) {
		change(t)
		return nil, nil
	})
	return err
}

// errNothingToWrite is how a transaction's builder calls it off.
var errNothingToWrite = errors.New("nothing to write")

// transact writes the rows that build returns together with the totals as it
// leaves them, and returns the rows' ETags. The index of an [*tablestore.Conflict] is
// among those rows.
func (b *Partition) transact(ctx context.Context, build func(*schema.Totals) ([]tablestore.Op, error)) ([]string, error) {
	if err := b.giveWay(ctx); err != nil {
		return nil, err
	}
	for attempt := 0; ; attempt++ {
		if b.holder != "" && b.totals.Lease.Holder != b.holder {
			return nil, ErrLeaseLost
		}
		next := b.totals
		rows, err := build(&next)
		if err != nil {
			return nil, err
		}
		if b.unmarked {
			if err := b.announce(ctx); err != nil {
				return nil, err
			}
		}
		if next.Periods() != b.totals.Periods() {
			next.RetainedUntil = time.Time{}
		}
		next.NoteAttention(b.ledger.now().UTC())
		next.Sequence = max(next.Sequence+1, b.ledger.now().UnixMicro()) // so that it also rises past totals that were lost
		ops := append([]tablestore.Op{tablestore.Guarded(totalsKey, b.etag, tablestore.Encode(&next))}, rows...)
		etags, err := b.ledger.files.Transact(ctx, b.partition, ops)
		conflict, contested := errors.AsType[*tablestore.Conflict](err)
		switch {
		case err == nil:
			b.totals, b.etag, b.unmarked = next, etags[0], false
			return etags[1:], nil
		case !contested:
			return nil, err
		case conflict.Index > 0:
			return nil, &tablestore.Conflict{Index: conflict.Index - 1}
		}
		if err := b.ledger.backOff(ctx, attempt); err != nil {
			return nil, err
		}
		if err := b.Reload(ctx); err != nil {
			return nil, err
		}
	}
}

// giveWay pauses a job between transactions now and then. Otherwise an event's
// write would always find the totals changed, and miss Event Grid's 30 seconds.
func (b *Partition) giveWay(ctx context.Context) error {
	const run, gap = time.Second, 100 * time.Millisecond
	if b.holder == "" || time.Since(b.restedAt) < run {
		return nil
	}
	err := pause.For(ctx, gap)
	b.restedAt = time.Now()
	return err
}

// RequestWork asks for a job on a table, and reports whether one has to be queued: a
// job that is running sees the request when it releases its lease.
func (l *Ledger) RequestWork(ctx context.Context, table address.Table, work schema.PendingWork) (queue bool, _ error) {
	b, err := l.Open(ctx, table)
	if err == nil {
		_, err = b.transact(ctx, func(t *schema.Totals) ([]tablestore.Op, error) {
			// Of many who ask for the same at once, only one need write.
			if t.Request(work, 0); t.PendingWork == b.totals.PendingWork && !b.unmarked {
				return nil, errNothingToWrite
			}
			return nil, nil
		})
	}
	if err != nil && !errors.Is(err, errNothingToWrite) {
		return false, err
	}
	return !b.totals.Lease.Live(l.now()), b.Publish(ctx)
}

// Forget deletes a table's rows and references, and keeps its audit and history. Unless it stays
// registered, its events are dropped from then on.
func (l *Ledger) Forget(ctx context.Context, table address.Table, staysRegistered bool) error {
	if err := l.closeHistory(ctx, table); err != nil {
		return err
	}
	_, err := l.Amend(ctx, table, func(entry *schema.Registration) {
		if *entry = (schema.Registration{Table: table}); staysRegistered {
			entry.Presence = schema.Dropped
		}
	})
	// The totals have the last key, so whatever a crash leaves is found and forgotten again.
	for done := false; !done && err == nil; {
		done, err = prune(ctx, l.files, tablestore.Query{Partition: partitionOf(table)}, func() bool { return true }, everything)
	}
	if err != nil {
		return err
	}
	l.published.Delete(table)
	_, err = l.rows.Transact(ctx, containerKey(table), []tablestore.Op{{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: hash(table.Path)}}})
	if _, gone := errors.AsType[*tablestore.Conflict](err); gone {
		return nil
	}
	return err
}

// announce precedes the first write of a table's totals in this format. Until its references are stored, it may be anybody's clone.
func (b *Partition) announce(ctx context.Context) error {
	_, err := b.ledger.Append(ctx, func(*Orders) (*schema.Order, error) { return nil, nil }) // which creates the identity
	if err == nil {
		_, err = b.ledger.Amend(ctx, b.table, func(entry *schema.Registration) {
			if b.totals.ListedAt.IsZero() || !entry.Followed() {
				entry.MarkUnread()
			}
		})
	}
	return err
}
