package bill_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestForgetLeavesAPastMonthAsItWas(t *testing.T) {
	r, _ := rig.InMemory(t)
	e, table := r.Engine(settings.Text{}, nil), r.NewTable("t")
	table.Write("a.parquet", "b.parquet")
	r.Deliver(e)
	now := r.Now().UTC()
	first := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC)
	month := func(later int) bill.Sum {
		start := first.AddDate(0, later, 0)
		rows, err := e.Ledger.RowsSince(t.Context(), start)
		r.Must(err)
		sums, err := bill.ReadMonth(t.Context(), e.Ledger, rows, start, bill.Groupings[0].For(rows), e.Settings.Prices)
		r.Must(err)
		return sums.Total
	}

	r.Skip(first.AddDate(0, 1, 10).Sub(now))
	table.CleanLog(1)
	r.Deliver(e)
	before := month(0)
	r.Must(e.Forget(t.Context(), table.Table))
	if diff := cmp.Diff(before, month(0)); diff != "" || before.PhysicalBytes != 2*rig.FileBytes {
		t.Errorf("the month had %d bytes, and forget changed (-before +after):\n%s", before.PhysicalBytes, diff)
	}
	if last := month(1); last.PhysicalBytes != 0 || last.MonthlyCost == 0 {
		t.Errorf("the month of the forget is %+v, want a cost and no bytes at its end", last)
	}
	if next := month(2); next.Tables != 0 {
		t.Errorf("the month after it is %+v", next)
	}
}
