package simulation

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// ordersLost stands for the loss of the Policy table, which stops every delete until a policy is applied.
const ordersLost schema.OrderKind = "loss of the orders"

// order is what a person meant by a command. It binds from the moment that it is stored,
// even if the command then fails.
type order struct {
	kind schema.OrderKind
	name string
	// tables is a place, or ends in ** for all that begin alike.
	tables      string
	from, until time.Time

	// moved are the tables that it covered when they were renamed.
	moved []*table

	// Of a pin:
	table   *table
	version int64
	// Of a policy:
	minRetention        time.Duration
	keepOrphans, dryRun bool
	maxFiles            int
}

func (o *order) covers(place string) bool {
	prefix, glob := strings.CutSuffix(o.tables, "**")
	if !glob && o.kind == schema.PolicyOrder { // in a rule, a folder's name covers the tables below it
		prefix, glob = prefix+"/", true
	}
	return o.tables == place || glob && strings.HasPrefix(place+"/", prefix)
}

// binds reports whether it has been in force for at least lag.
func (o *order) binds(lag time.Duration) bool {
	return !o.from.IsZero() && time.Since(o.from) >= lag && (o.until.IsZero() || time.Now().Before(o.until))
}

func (o *order) policy() []byte {
	text := fmt.Appendf(nil, "rules:\n  - tables: %q\n    minRetention: %v\n", "lake/"+o.tables, o.minRetention)
	if o.keepOrphans {
		text = append(text, "    orphans: keep\n"...)
	}
	if o.dryRun {
		text = append(text, "    mode: dry-run\n"...)
	}
	if o.maxFiles > 0 {
		text = fmt.Appendf(text, "    maxDeleteFilesPerDay: %d\n", o.maxFiles)
	}
	return text
}

// command has a person start to give an order. It may fail like any other work.
func (w *world) command(kind, place string, n int) {
	o := &order{tables: place, name: []string{"", "x", "y"}[n%3]}
	if n%5 == 4 {
		o.until = time.Now().Add(time.Duration(n) * rig.Day)
	}
	if glob := []string{"**", "a/**"}[n/4%2]; n%4 == 1 && kind != "pin" {
		o.tables, o.name = glob, "all"
	}
	switch t := w.tables[place]; {
	case kind == "hold":
		if o.kind = schema.HoldOrder; o.tables == place {
			o.table = t
		}
	case kind == "pin" && t != nil:
		o.kind, o.name = []schema.OrderKind{schema.VersionPin, schema.ReaderPin}[n%2], []string{"p", "q"}[n/2%2]
		o.table, o.version = t, max(t.Version-int64(n%3), t.oldest)
	case kind == "policy":
		o.kind, o.name, o.until = schema.PolicyOrder, "", time.Time{}
		o.minRetention, o.keepOrphans = []time.Duration{0, 30 * rig.Day, 0, 10 * rig.Day, 0}[n%5], n%3 == 0
		o.dryRun, o.maxFiles = n%7 == 2, []int{0, 2, 0, 0, 1, 30}[n%6]
	case kind == "release" && len(w.orders) > 0:
		earlier := w.orders[len(w.orders)-1-n%len(w.orders)]
		o.kind, o.name, o.tables = schema.ReleaseOrder, earlier.name, earlier.tables
	default:
		return
	}
	give := w.prepare(o)
	w.invoke(n, func(in *instance) ([]engine.Task, error) {
		err := give(in.Engine) // a refusal is an answer too
		w.mu.Lock()
		defer w.mu.Unlock()
		// A release or a policy may find nothing to change.
		if protects := o.kind == schema.HoldOrder || o.kind.IsPin(); err == nil && protects && o.from.IsZero() {
			w.violations = append(w.violations, fmt.Sprintf("a %s on %s was confirmed, and never stored", o.kind, o.tables))
		}
		return nil, nil
	}, nil)
}

// prepare returns the command for an order. It is signed with its number, by which noteOrder knows it.
func (w *world) prepare(o *order) func(*engine.Engine) error {
	ctx, by := context.Background(), strconv.Itoa(len(w.orders))
	w.orders = append(w.orders, o)
	given := schema.Order{Kind: o.kind, By: by, Name: o.name, Reason: "a test", Tables: "lake/" + o.tables, Until: o.until, Version: o.version}
	var table address.Table
	if !strings.HasSuffix(o.tables, "**") {
		table, given.Account = w.Container.At(o.tables), w.Container.Account
	}
	return func(e *engine.Engine) (err error) {
		switch given.Kind {
		case schema.HoldOrder:
			_, err = e.Hold(ctx, given)
		case schema.PolicyOrder:
			_, _, err = e.ApplyPolicy(ctx, o.policy(), by, false)
		case schema.ReleaseOrder:
			_, _, err = e.Release(ctx, table, given.Name, by)
		default:
			_, err = e.Pin(ctx, table, engine.PinRequest{Order: given})
		}
		return err
	}
}

// noteOrder puts an order in force that has just been stored, and ends those that it is meant to.
func (w *world) noteOrder(stored schema.Order) {
	number, err := strconv.Atoi(stored.By)
	if err != nil || !w.orders[number].from.IsZero() {
		return
	}
	o := w.orders[number]
	w.trace("stored", o.kind, o.name, o.tables, o.version, o.minRetention, o.keepOrphans, o.dryRun, o.maxFiles)
	for _, earlier := range w.orders {
		var ends bool
		switch isPolicy := earlier.kind == schema.PolicyOrder || earlier.kind == ordersLost; o.kind {
		case schema.PolicyOrder:
			ends = isPolicy
		case schema.ReleaseOrder:
			ends = !isPolicy && earlier.name == o.name && (earlier.tables == o.tables || o.name == "all")
		default:
			ends = o.name != "" && earlier.name == o.name && (earlier.tables == o.tables || o.name == "all")
		}
		if ends && earlier.binds(0) {
			earlier.until = time.Now()
		}
	}
	if o.from = time.Now(); o.table != nil && !slices.Contains(o.table.ids, stored.TableID) {
		o.table = nil // another took its place while the command ran
	}
}

// binding returns the orders of a kind that have been in force on a place for at least lag.
func (w *world) binding(kind schema.OrderKind, place string, lag time.Duration) (orders []*order) {
	for _, o := range w.orders {
		if o.kind == kind && o.binds(lag) && (o.covers(place) || slices.Contains(o.moved, w.tables[place])) {
			orders = append(orders, o)
		}
	}
	return orders
}

// carryOrders keeps the holds and pins on a table that is about to move.
func (w *world) carryOrders(t *table) {
	for _, kind := range []schema.OrderKind{schema.HoldOrder, schema.VersionPin, schema.ReaderPin} {
		for _, o := range w.binding(kind, t.Path, 0) {
			// A hold on many tables, or on an empty place, has met only those that have had a job since.
			if o.table == t || kind == schema.HoldOrder && t.through >= 0 {
				o.moved = append(o.moved, t)
			}
		}
	}
}

// loseMoves ends what a hold has carried away from a place, apart from the table that it was set on. Only that place's totals knew the others' ids.
func (w *world) loseMoves(place string) {
	for _, o := range w.orders {
		if o.covers(place) {
			o.moved = slices.DeleteFunc(o.moved, func(t *table) bool { return t != o.table })
		}
	}
}
