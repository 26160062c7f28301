package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// The identity is the first row of the orders. Its copies in two other tables show when a table was lost.
const (
	identityPartition = "identity"
	identityKey       = "0"
)

// markOf reads the identity that a table carries, or the empty string.
func markOf(ctx context.Context, table tablestore.Table) (string, error) {
	row, err := table.Get(ctx, identityPartition, identityKey)
	if errors.Is(err, tablestore.ErrNotFound) {
		return "", nil
	}
	mark, _ := tablestore.Decode[schema.Identity](row.Body)
	return mark.ID, err
}

func putMark(ctx context.Context, table tablestore.Table, id string) error {
	return write(ctx, table, identityPartition, []tablestore.Op{upsert(identityKey, tablestore.Encode(&schema.Identity{ID: id}))})
}

// hadOrders reports whether the other tables show that there has been an identity.
func (l *Ledger) hadOrders(ctx context.Context) (bool, error) {
	for _, table := range []tablestore.Table{l.registry, l.files} {
		if id, err := markOf(ctx, table); id != "" || err != nil {
			return true, err
		}
	}
	for row, err := range l.Summaries(ctx) {
		if row.Format > 1 || err != nil {
			return true, err
		}
	}
	return false, nil
}

// Verify returns the orders, which count as lost from then on if they are another installation's.
func (l *Ledger) Verify(ctx context.Context) (*Orders, error) {
	for attempt := 0; ; attempt++ {
		orders, err := l.Orders(ctx)
		if err != nil || orders.Lost() != "" {
			return orders, err
		}
		id, err := markOf(ctx, l.registry)
		switch identity := orders.identity; {
		case err != nil || id == identity.ID:
			return orders, err
		case id == "":
			return orders, putMark(ctx, l.registry, identity.ID)
		default:
			identity.Lost = true
			if err := l.writeOrders(ctx, orders, identity, attempt); err != nil {
				return nil, err
			}
		}
	}
}

// RelistIfLost asks for a relist of every table if the files' table was lost, and returns those tables.
func (l *Ledger) RelistIfLost(ctx context.Context) ([]address.Table, error) {
	orders, err := l.Verify(ctx)
	if err != nil || orders.ID() == "" {
		return nil, err
	}
	if id, err := markOf(ctx, l.files); id != "" || err != nil {
		return nil, err
	}
	tables, err := l.relistAll(ctx, false)
	if err != nil {
		return nil, err
	}
	return tables, putMark(ctx, l.files, orders.ID())
}

// recoverOrders precedes the first policy after a loss, which may have taken the references too.
func (l *Ledger) recoverOrders(ctx context.Context, id string) error {
	if _, err := l.relistAll(ctx, true); err != nil {
		return err
	}
	return errors.Join(putMark(ctx, l.files, id), putMark(ctx, l.registry, id))
}

func (l *Ledger) relistAll(ctx context.Context, unread bool) ([]address.Table, error) {
	tables, err := l.Known(ctx, unread)
	for _, table := range tables {
		if err == nil && unread {
			_, err = l.Amend(ctx, table, (*schema.Registration).MarkUnread)
		}
		if err == nil {
			_, err = l.RequestWork(ctx, table, schema.PendingWork{Relist: true})
		}
		if errors.Is(err, ErrUnusable) {
			err = nil
		}
	}
	return tables, err
}

// Known returns every table that any part of the ledger knows. With thorough, it also
// searches the files' table, which reads all of that.
func (l *Ledger) Known(ctx context.Context, thorough bool) (tables []address.Table, _ error) {
	for row, err := range l.Summaries(ctx) {
		if err != nil {
			return nil, err
		}
		tables = append(tables, address.Of(row.Account, row.Table))
	}
	if thorough {
		for row, err := range decodeAll[formerRow](ctx, l.files, tablestore.Query{After: "t", Before: "u"}) {
			if err != nil {
				return nil, err
			}
			tables = append(tables, address.Of(row.Account, row.Name))
		}
	}
	registry, err := l.Registry(ctx, address.Table{})
	for _, entry := range registry.Select(schema.Registration.Followed) {
		tables = append(tables, entry.Table)
	}
	tables = slices.DeleteFunc(tables, func(table address.Table) bool { return !table.Valid() })
	slices.SortFunc(tables, address.Compare)
	return slices.Compact(tables), err
}
