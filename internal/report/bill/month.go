package bill

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// Month is the lake in one calendar month, from the tables' histories. Sizes are
// those at its end, ReclaimedBytes is what was deleted during it, and the costs
// weigh each size by how long it lasted. History has no ReclaimableBytes.
type Month struct {
	Groups []Group
	Total  Sum
	// Partial counts the tables whose history begins inside the month, so that
	// their cost is a lower bound. Absent counts those whose history begins after it.
	Partial, Absent int64
}

// ReadMonth sums the month that begins at start, for the rows that [ledger.Ledger.RowsSince] gives.
// Each table's last size holds until the month's end.
func ReadMonth(ctx context.Context, books *ledger.Ledger, rows []ledger.Row, start time.Time, groupOf Grouper, prices settings.Prices) (Month, error) {
	tables := make([]tableMonth, len(rows))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(blobstore.Parallelism)
	for i, row := range rows {
		reads.Go(func() error {
			partition, err := books.Open(ctx, row.Address())
			if err != nil {
				return err
			}
			points, err := partition.History(ctx)
			tables[i] = monthOf(row, points, start, prices)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return Month{}, err
	}
	var month Month
	sums := sums{}
	for i, table := range tables {
		if !table.present {
			month.Absent++
			continue
		}
		if table.partial {
			month.Partial++
		}
		table.addTo(sums.of(groupOf(rows[i])))
		table.addTo(&month.Total)
	}
	month.Groups = sums.ranked()
	return month, nil
}

type tableMonth struct {
	present, partial bool
	end              ledger.Row // the sizes at the month's end, and the bytes reclaimed in it
	cost, driftCost  float64
}

func (t tableMonth) addTo(sum *Sum) {
	sum.Add(t.end, settings.Prices{})
	sum.MonthlyCost += t.cost
	sum.DriftCost += t.driftCost
}

// monthOf takes the points oldest first. They have neither tiers nor the log's size, so today's stand in.
func monthOf(today ledger.Row, points []schema.Point, start time.Time, prices settings.Prices) (t tableMonth) {
	end := start.AddDate(0, 1, 0)
	unknown := !today.DriftKnown && today.ReconciledAt.Before(end) // as it was, then, when the month ended
	for i, point := range points {
		if !point.At.Before(end) {
			break
		}
		t.present, t.partial = true, points[0].At.After(start)
		t.end.PhysicalBytes, t.end.DriftBytes = point.PhysicalBytes, 0
		if t.end.DriftKnown = point.Version >= 0 && !unknown || today.Status == schema.StatusDropped; t.end.DriftKnown {
			t.end.DriftBytes = max(point.PhysicalBytes-point.LogicalBytes, 0)
		}
		from, until := point.At, end
		if from.Before(start) {
			from = start
		} else {
			t.end.ReclaimedBytes += point.DeletedBytes
		}
		if i+1 < len(points) && points[i+1].At.Before(end) {
			until = points[i+1].At
		}
		share := float64(max(until.Sub(from), 0)) / float64(end.Sub(start))
		t.cost += share * Cost(today, point.PhysicalBytes+today.LogBytes, prices)
		t.driftCost += share * Cost(today, t.end.DriftBytes, prices)
	}
	return t
}
