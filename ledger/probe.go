package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
)

// Listener is the row through which the app tells `doctor --probe` how the names in its
// folder arrived in events. The app writes only while the row exists, so it leaves nothing behind.
type Listener struct {
	ledger *Ledger
	key    string
}

const (
	listenerPartition = "probe"
	// maxHeardBytes keeps the names inside one property.
	maxHeardBytes = 8000
)

type heardRow struct {
	Names []string `stored:"Names"`
}

// Listener returns that of a probe's folder, without a request.
func (l *Ledger) Listener(folder address.Table) Listener { return Listener{l, partitionOf(folder)} }

func (l Listener) write(ctx context.Context, op tablestore.Op) error {
	_, err := l.ledger.registry.Transact(ctx, listenerPartition, []tablestore.Op{op})
	return err
}

// Start creates the row.
func (l Listener) Start(ctx context.Context) error {
	return l.write(ctx, upsert(l.key, tablestore.Encode(new(heardRow))))
}

// Stop deletes it.
func (l Listener) Stop(ctx context.Context) error {
	return ignoreConflict(l.write(ctx, tablestore.Op{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: l.key}}))
}

// Heard returns the names so far, in order.
func (l Listener) Heard(ctx context.Context) ([]string, error) {
	heard, _, err := l.read(ctx)
	return heard.Names, err
}

func (l Listener) read(ctx context.Context) (heard heardRow, etag string, _ error) {
	row, err := l.ledger.registry.Get(ctx, listenerPartition, l.key)
	if err == nil {
		heard, err = tablestore.Decode[heardRow](row.Body)
	}
	return heard, row.ETag, err
}

// Tell adds names, if the probe is still running.
func (l Listener) Tell(ctx context.Context, names []string) error {
	for attempt := 0; ; attempt++ {
		heard, etag, err := l.read(ctx)
		if errors.Is(err, tablestore.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		heard.Names = slices.Compact(slices.Sorted(slices.Values(append(heard.Names, names...))))
		body := tablestore.Encode(&heard)
		if len(body) > maxHeardBytes {
			return errors.New("the folder has more files than a probe writes")
		}
		err = l.write(ctx, tablestore.Guarded(l.key, etag, body))
		if _, conflict := errors.AsType[*tablestore.Conflict](err); !conflict {
			return err
		}
		if err := l.ledger.backOff(ctx, attempt); err != nil {
			return err
		}
	}
}
