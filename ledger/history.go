package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

type historyRow struct {
	schema.Point
	Account string `stored:"Account"`
	Table   string `stored:"Table"`
}

// AddPoint adds the table's present size to its history. Within a minute, a later
// point replaces an earlier one of its kind, except that every vacuum is kept.
func (b *Partition) AddPoint(ctx context.Context, change schema.Change, run schema.Run) error {
	t, now := &b.totals, b.ledger.now()
	physical := t.Physical()
	point := schema.Point{
		At: now, Change: change, Version: t.Delta.Version(),
		LogicalFiles: t.Logical.Files, LogicalBytes: t.Logical.Bytes, PhysicalFiles: physical.Files, PhysicalBytes: physical.Bytes,
		DeletedFiles: run.Deleted.Files, DeletedBytes: run.Deleted.Bytes, FailedFiles: run.Failed.Files,
		PlannedFiles: run.Planned.Files, PlannedBytes: run.Planned.Bytes, PlannedOrphanFiles: run.Orphans.Files, PlannedOrphanBytes: run.Orphans.Bytes,
	}
	if change != schema.Vacuumed {
		now = now.Truncate(time.Minute)
	}
	op := upsert(newestFirst(now)+"-"+string(change), tablestore.EncodeAll(&historyRow{point, t.Account, t.Table}))
	_, err := b.ledger.history.Transact(ctx, b.partition, []tablestore.Op{op})
	return err
}

// History returns the table's points, oldest first.
func (b *Partition) History(ctx context.Context) ([]schema.Point, error) {
	points := []schema.Point{}
	for point, err := range decodeAll[schema.Point](ctx, b.ledger.history, tablestore.Query{Partition: b.partition}) {
		if err != nil {
			return nil, err
		}
		points = append(points, point)
	}
	slices.Reverse(points)
	slices.SortStableFunc(points, func(a, b schema.Point) int { return a.At.Compare(b.At) })
	return points, nil
}

// LastPoint returns the newest point, and whether there is one.
func (b *Partition) LastPoint(ctx context.Context) (schema.Point, bool, error) {
	for point, err := range decodeAll[schema.Point](ctx, b.ledger.history, tablestore.Query{Partition: b.partition, Limit: 1}) {
		return point, err == nil, err
	}
	return schema.Point{}, false, nil
}

// fullDetail is how long every point is kept.
const fullDetail = 48 * time.Hour

// PruneHistory deletes the points from before cutoff, and thins those older than
// two days to the last of each kind and day. Vacuums are not thinned.
func (b *Partition) PruneHistory(ctx context.Context, cutoff time.Time, more func() bool) error {
	query := tablestore.Query{Partition: b.partition, After: min(newestFirst(cutoff), newestFirst(b.ledger.now().Add(-fullDetail)))}
	lastDay := map[schema.Change]time.Time{}
	_, err := prune(ctx, b.ledger.history, query, more, func(row tablestore.Entity) bool {
		point, err := tablestore.Decode[schema.Point](row.Body)
		day := point.At.Truncate(24 * time.Hour)
		repeated := point.Change != schema.Vacuumed && lastDay[point.Change].Equal(day)
		lastDay[point.Change] = day
		return err != nil || repeated || point.At.Before(cutoff)
	})
	return err
}
