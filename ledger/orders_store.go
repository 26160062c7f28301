package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
)

const ordersPartition = "orders"

// Orders reads the orders as they stand. That takes one request, unless they have changed.
func (l *Ledger) Orders(ctx context.Context) (*Orders, error) {
	if cached := l.orders.Load(); cached != nil && cached.etag != "" && !cached.damaged {
		row, err := l.policy.Get(ctx, ordersPartition, identityKey)
		if err == nil && row.ETag == cached.etag || err != nil && !errors.Is(err, tablestore.ErrNotFound) {
			return cached, err
		}
	}
	orders, err := l.readOrders(ctx)
	if err == nil && orders.etag == "" {
		// A new installation writes the identity before anything else, so it is read again afterwards.
		var had bool
		if had, err = l.hadOrders(ctx); had && err == nil {
			if orders, err = l.readOrders(ctx); err == nil {
				orders.damaged = orders.damaged || orders.etag == ""
			}
		}
	}
	if err != nil {
		return nil, err
	}
	l.orders.Store(orders)
	return orders, nil
}

func (l *Ledger) readOrders(ctx context.Context) (*Orders, error) {
	o := &Orders{apps: map[string]*App{}, byTable: map[address.Table][]*Order{}}
	var sound int64
	for row, err := range tablestore.Scan(ctx, l.policy, tablestore.Query{Partition: ordersPartition}) {
		if err != nil {
			return nil, err
		}
		if row.Key == identityKey {
			o.identity, _ = tablestore.Decode[schema.Identity](row.Body)
			o.etag = row.ETag
			continue
		}
		number, _ := strconv.ParseInt(row.Key, 10, 64)
		if number > o.identity.Last && o.etag != "" {
			break // given since the identity was read
		}
		if order, err := tablestore.Decode[schema.Order](row.Body); err == nil && o.add(order) == nil {
			sound++
		}
		o.identity.Last = max(o.identity.Last, number)
	}
	var err error
	if o.PolicyOrder != nil {
		o.Policy, err = settings.ParsePolicy(o.PolicyOrder.Policy)
	}
	o.damaged = err != nil || sound != o.identity.Count
	if o.damaged {
		o.identity.Count = sound
	}
	return o, nil
}

// Append stores the order that propose makes of the latest orders, unless that is nil,
// and returns the orders as they then stand. Propose runs again after a conflict.
func (l *Ledger) Append(ctx context.Context, propose func(*Orders) (*schema.Order, error)) (*Orders, error) {
	id := rand.Text()
	for attempt := 0; ; attempt++ {
		orders, err := l.Orders(ctx)
		if err != nil {
			return nil, err
		}
		if orders.etag == "" {
			if err := l.createIdentity(ctx, orders); err != nil {
				return nil, err
			}
			continue
		}
		given := func(order *Order) bool { return order.ID == id }
		if slices.ContainsFunc(orders.All, given) {
			return orders, nil
		}
		order, err := propose(orders)
		if err != nil || order == nil {
			return orders, err
		}
		if id = cmp.Or(order.ID, id); slices.ContainsFunc(orders.All, given) {
			return orders, nil
		}
		order.ID, order.At = id, l.now().UTC()
		if order.Kind == schema.PolicyOrder && orders.Lost() != "" {
			if err := l.recoverOrders(ctx, orders.identity.ID); err != nil {
				return nil, err
			}
		}
		identity := orders.identity
		identity.Count, identity.Last, identity.Lost = identity.Count+1, identity.Last+1, orders.Lost() != "" && order.Kind != schema.PolicyOrder
		if err := l.writeOrders(ctx, orders, identity, attempt, tablestore.Guarded(numberedKey(int(identity.Last)), "", tablestore.Encode(order))); err != nil {
			return nil, err
		}
	}
}

// writeOrders backs off on a conflict, and returns nil. The caller reads the orders again to see what stands.
func (l *Ledger) writeOrders(ctx context.Context, read *Orders, identity schema.Identity, attempt int, more ...tablestore.Op) error {
	_, err := l.policy.Transact(ctx, ordersPartition, append(more, tablestore.Guarded(identityKey, read.etag, tablestore.Encode(&identity))))
	if _, conflict := errors.AsType[*tablestore.Conflict](err); conflict {
		return l.backOff(ctx, attempt)
	}
	return err
}

func (l *Ledger) createIdentity(ctx context.Context, absent *Orders) error {
	identity := absent.identity
	identity.ID, identity.Lost = rand.Text(), absent.damaged
	if err := l.writeOrders(ctx, absent, identity, 0); err != nil {
		return err
	}
	orders, err := l.Orders(ctx)
	if err != nil || orders.Lost() != "" || orders.etag == "" {
		return err
	}
	return errors.Join(putMark(ctx, l.registry, orders.identity.ID), putMark(ctx, l.files, orders.identity.ID))
}
