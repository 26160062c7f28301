package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// BadOrder is a hold, a pin, a release or a policy that cannot be stored as asked.
type BadOrder struct{ Reason string }

func (b *BadOrder) Error() string { return b.Reason }

// storeOrder stores a hold or a pin, in place of one of the same name on the same tables.
func (e *Engine) storeOrder(ctx context.Context, order schema.Order) (replaced []*ledger.Order, _ error) {
	_, err := e.Ledger.Append(ctx, func(orders *ledger.Orders) (*schema.Order, error) {
		replaced, order.Ends = nil, nil
		for _, other := range orders.All {
			sameTables := other.Account == order.Account && (other.Tables == order.Tables || order.Account == "")
			if order.Name == "" || other.Name != order.Name || !sameTables || !other.Active(e.Now()) {
				continue
			}
			if other.Kind.IsPin() != order.Kind.IsPin() {
				return nil, &BadOrder{fmt.Sprintf("the name %q is taken here by a %s; choose another, or run `%s`", order.Name, noun(other.Kind), other.Release())}
			}
			replaced, order.Ends = append(replaced, other), append(order.Ends, other.ID)
		}
		return new(order), nil
	})
	return replaced, err
}

func noun(kind schema.OrderKind) string {
	if kind.IsPin() {
		return "pin"
	}
	return "hold"
}

// Held is what a hold has changed.
type Held struct {
	// Rows are those of the known tables that it covers.
	Rows []ledger.Row
	// Replaced are the holds of the same name that it has ended, and Freed the known tables that only those covered.
	Replaced []*ledger.Order
	Freed    []string
}

// Hold blocks a table, or without an account all whose names match. A vacuum that is
// running stops at its next batch.
func (e *Engine) Hold(ctx context.Context, order schema.Order) (held Held, err error) {
	if order.Kind = schema.HoldOrder; order.Account != "" {
		table := address.Of(order.Account, order.Tables)
		root, err := e.existing(ctx, table)
		if err != nil {
			return held, err
		}
		order.TableID = e.idOf(ctx, root)
	}
	if held.Replaced, err = e.storeOrder(ctx, order); err != nil {
		return held, err
	}
	orders := []schema.Order{order}
	for _, other := range held.Replaced {
		orders = append(orders, other.Order)
	}
	rows, err := e.refreshCovered(ctx, orders)
	globs, _ := settings.ParseGlobs(order.Tables, settings.ParseStrictGlob) // it was checked when it was given
	for _, row := range rows {
		if order.Account != "" || globs.Match(address.Of(row.Account, row.Table)) {
			held.Rows = append(held.Rows, row)
		} else {
			held.Freed = append(held.Freed, row.Table)
		}
	}
	return held, err
}

// idOf returns the id by which a table is known again after a move. No fault of its log or its rows may stop a hold.
func (e *Engine) idOf(ctx context.Context, root blobstore.Root) string {
	var known schema.Delta
	if partition, err := e.Ledger.Open(ctx, root.Table); err == nil {
		known = partition.Totals().Delta
	}
	if known.ID != "" {
		if holds, _ := root.Log().Holds(ctx, known.Cursor); holds {
			return known.ID
		}
	}
	if latest, err := root.Log().Read(ctx, delta.Query{Version: -1, Keep: func(string) bool { return false }}); err == nil {
		return latest.Metadata.ID
	}
	return known.ID
}

// refreshCovered refreshes the known tables that any of the holds or pins is about.
func (e *Engine) refreshCovered(ctx context.Context, orders []schema.Order) ([]ledger.Row, error) {
	var tables []address.Table
	var globs settings.Globs
	for _, order := range orders {
		if order.Account != "" {
			tables = append(tables, address.Of(order.Account, order.Tables))
		} else {
			more, _ := settings.ParseGlobs(order.Tables, settings.ParseStrictGlob) // it was checked when it was given
			globs = append(globs, more...)
		}
	}
	if len(globs) > 0 {
		known, err := e.Ledger.Known(ctx, false)
		if err != nil {
			return nil, err
		}
		tables = append(tables, slices.DeleteFunc(known, func(table address.Table) bool { return !globs.Match(table) })...)
	}
	slices.SortFunc(tables, address.Compare)
	return e.refreshAll(ctx, slices.Compact(tables))
}

func (e *Engine) refreshAll(ctx context.Context, tables []address.Table) ([]ledger.Row, error) {
	rows := make([]ledger.Row, len(tables))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobstore.Parallelism)
	for i, table := range tables {
		group.Go(func() (err error) {
			if rows[i], err = e.Refresh(ctx, table); err != nil {
				return fmt.Errorf("the change is in force, but the row of %s does not show it yet: %w", table, err)
			}
			return nil
		})
	}
	return rows, group.Wait()
}

// AllOrders returns the orders, once every hold of format 1 has become one.
func (e *Engine) AllOrders(ctx context.Context) (*ledger.Orders, error) {
	var held []address.Table
	for row, err := range e.Ledger.Summaries(ctx) {
		if err != nil {
			return nil, err
		}
		if row.Format == 1 && row.Status == schema.StatusBlocked {
			held = append(held, address.Of(row.Account, row.Table))
		}
	}
	if _, err := e.refreshAll(ctx, held); err != nil {
		return nil, err
	}
	return e.Ledger.Orders(ctx)
}

// Release ends the holds or the pin of that name on a table, or its unnamed holds. With the
// zero table it ends the one order that has the name. It returns what it ended.
func (e *Engine) Release(ctx context.Context, table address.Table, name, by string) (ended []*ledger.Order, rows []ledger.Row, err error) {
	var covered []schema.Order
	if table.Account != "" {
		if _, err := e.CheckOtherLedgers(ctx, table); err != nil { // or this would adopt the table, and let a vacuum pass
			return nil, nil, err
		}
		// Its totals may have a hold that the journal does not have yet.
		if _, err = e.existing(ctx, table); err == nil {
			_, err = e.Refresh(ctx, table)
			covered = append(covered, schema.Order{Account: table.Account, Tables: table.String()})
		}
		if err != nil && !isRefusal(err) { // orders outlive their table
			return nil, nil, err
		}
	}
	unknown := err
	_, err = e.Ledger.Append(ctx, func(orders *ledger.Orders) (_ *schema.Order, err error) {
		if ended, err = toRelease(orders, table, name, e.Now()); err != nil || len(ended) == 0 {
			return nil, cmp.Or(err, unknown)
		}
		release := &schema.Order{Kind: schema.ReleaseOrder, By: by, Name: name, Account: ended[0].Account, Tables: ended[0].Tables}
		for _, order := range ended {
			release.Ends = append(release.Ends, order.ID)
		}
		return release, nil
	})
	if err != nil || unknown != nil {
		return ended, nil, err
	}
	for _, order := range ended {
		if covered = append(covered, order.Order); order.Kind.IsPin() {
			err = errors.Join(err, e.unpinned(ctx, order))
		}
	}
	if err != nil {
		return ended, nil, err
	}
	rows, err = e.refreshCovered(ctx, covered)
	return ended, rows, err
}

func toRelease(orders *ledger.Orders, table address.Table, name string, now time.Time) ([]*ledger.Order, error) {
	named := slices.DeleteFunc(slices.Clone(orders.All), func(order *ledger.Order) bool { return !order.Active(now) || order.Name != name })
	own := slices.DeleteFunc(slices.Clone(named), func(order *ledger.Order) bool {
		return order.Account != table.Account || order.Account != "" && order.Tables != table.String()
	})
	switch {
	case len(own) > 0 || name == "":
		return own, nil
	case len(named) == 0:
		return nil, fmt.Errorf("no hold or pin in force is named %q; `deltaledger holds` lists them", name)
	case len(named) == 1 && table.Account == "":
		return named, nil
	case len(named) == 1:
		return nil, &BadOrder{fmt.Sprintf("%q is on %s, and not on this table by itself; to end it there, run `%s`", name, named[0].Tables, named[0].Release())}
	}
	commands := make([]string, len(named))
	for i, order := range named {
		commands[i] = "`" + order.Release() + "`"
	}
	return nil, &BadOrder{fmt.Sprintf("say which %q you mean: %s", name, strings.Join(commands[:min(len(commands), 5)], " or "))}
}
