package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// The last row of a forgotten table is kept with the histories, for reports on the months that it lived through.
const forgottenPartition = "forgotten"

// closeHistory keeps the table's last row, and ends its history with a size of zero.
func (l *Ledger) closeHistory(ctx context.Context, table address.Table) error {
	last, err := l.summary(ctx, table)
	if errors.Is(err, ErrUnknownTable) {
		return nil
	}
	if err != nil {
		return err
	}
	now := l.now()
	kept := upsert(newestFirst(now)+"-"+partitionOf(table), tablestore.Encode(&last.Row))
	if err := write(ctx, l.history, forgottenPartition, []tablestore.Op{kept}); err != nil {
		return err
	}
	end := historyRow{schema.Point{At: now, Change: schema.Forgot, Version: max(last.Version, 0)}, table.Account, table.String()}
	return write(ctx, l.history, partitionOf(table), []tablestore.Op{upsert(newestFirst(now)+"-"+string(end.Change), tablestore.EncodeAll(&end))})
}

// RowsSince returns every table's row, and then the last row of each other table that was forgotten since then.
func (l *Ledger) RowsSince(ctx context.Context, since time.Time) ([]Row, error) {
	rows, err := l.Rows(ctx)
	if err != nil {
		return nil, err
	}
	listed := map[address.Table]bool{}
	for _, row := range rows {
		listed[row.Address()] = true
	}
	query := tablestore.Query{Partition: forgottenPartition}
	if since.Unix() > 0 {
		query.Before = newestFirst(since)
	}
	for row, err := range decodeAll[Row](ctx, l.history, query) {
		if err != nil {
			return nil, err
		}
		if !listed[row.Address()] {
			rows, listed[row.Address()] = append(rows, row), true
		}
	}
	return rows, nil
}

// Address is the table's root.
func (r Row) Address() address.Table { return address.Of(r.Account, r.Table) }
