package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// PinRequest is a pin that a person asks for. Its order has a kind, and a version or a stream.
type PinRequest struct {
	schema.Order
	// At, if set, chooses the version that was current then.
	At time.Time
	// Restoring pins a version even though files of it are missing, so that they stay once they are back.
	Restoring bool
	// Paths, if given, are the files to keep in place of the version's.
	Paths    []string
	Progress job.Progress
}

// Pin keeps files of a table, and returns the order as it was stored. The error is a
// [*vacuum.Refusal] if what it is to keep can no longer be read.
func (e *Engine) Pin(ctx context.Context, table address.Table, request PinRequest) (schema.Order, error) {
	order := request.Order
	order.ID, order.Account, order.Tables = rand.Text(), table.Account, table.String()
	root, err := e.existing(ctx, table)
	if err != nil {
		return order, err
	}
	needed, err := e.resolvePin(ctx, root, &order, request)
	if refusal, refused := errors.AsType[*delta.Refusal](err); refused {
		return order, &vacuum.Refusal{Reason: fmt.Sprintf("version %d cannot be read: %s", order.Version, refusal.Reason)}
	}
	check := func() error {
		if request.Restoring {
			return nil
		}
		return e.requireStored(ctx, root, order, needed)
	}
	if err == nil {
		err = check()
	}
	if err == nil && order.Kind == schema.VersionPin {
		hashes := make([]uint64, len(needed))
		for i, path := range needed {
			hashes[i] = evidence.PinHash(table, path)
		}
		slices.Sort(hashes)
		order.Chunks, err = e.Ledger.SavePinList(ctx, order.ID, hashes)
	}
	if err != nil {
		return order, err
	}
	replaced, err := e.storeOrder(ctx, order)
	if err != nil {
		return order, err
	}
	// This waits for any vacuum of the table. Its last batch may have gone out before the pin came.
	if err := e.runNow(ctx, jobSpec{root: root, progress: request.Progress}); err != nil {
		return order, fmt.Errorf("the pin is in force, but the table's row does not show it yet: %w", err)
	}
	for _, old := range replaced {
		err = errors.Join(err, e.Ledger.DropPinList(ctx, old.ID))
	}
	if lost := check(); lost != nil {
		return order, fmt.Errorf("the pin is in force, but came too late: %w", lost)
	}
	return order, err
}

// PinRisk returns what threatens one pin of a table.
func (e *Engine) PinRisk(ctx context.Context, table address.Table, id string) (schema.Warning, error) {
	partition, err := e.Ledger.Open(ctx, table)
	if err != nil {
		return schema.Warning{}, err
	}
	orders, err := e.Ledger.Orders(ctx)
	if err != nil {
		return schema.Warning{}, err
	}
	facts := partition.Totals().Delta
	pins, err := evidence.LoadPins(ctx, e.Deps, orders, table, facts)
	if err != nil {
		return schema.Warning{}, err
	}
	root := e.Lake.Root(table)
	return slices.DeleteFunc(pins, func(pin evidence.Pin) bool { return pin.ID != id }).Risk(ctx, root, facts, e.Now().UTC())
}

// resolvePin settles the version of a pin, and returns the files that must exist for it.
func (e *Engine) resolvePin(ctx context.Context, root blobstore.Root, order *schema.Order, request PinRequest) (needed []string, _ error) {
	log := root.Log()
	latest, err := log.Read(ctx, delta.Query{Version: -1, Keep: func(string) bool { return false }})
	if refusal, refused := errors.AsType[*delta.Refusal](err); refused {
		return nil, &vacuum.Refusal{Reason: refusal.Reason}
	}
	if err != nil {
		return nil, err
	}
	top := latest.Position.Version
	order.TableID = latest.Metadata.ID
	switch {
	case request.Paths != nil:
		return request.Paths, nil
	case order.Kind == schema.StreamPin:
		state, err := evidence.ReadStream(ctx, e.Lake, address.Of(order.StreamAccount, order.Stream), order.TableID)
		if order.Version = state.Version; err != nil {
			return nil, &vacuum.Refusal{Reason: fmt.Sprintf("the stream checkpoint %s cannot be used: %v", order.Stream, err)}
		}
		return nil, nil // what is left of a stream's files is worth keeping even if some are gone
	case !request.At.IsZero():
		if order.Version, err = versionAt(ctx, log, request.At, top); err != nil {
			return nil, err
		}
	}
	if order.Version > top+1 || order.Version > top && order.Kind == schema.VersionPin {
		return nil, &vacuum.Refusal{Reason: fmt.Sprintf("there is no version %d; the latest is %d", order.Version, top)}
	}
	if order.Kind == schema.ReaderPin {
		if order.Version <= top {
			_, err = log.Read(ctx, delta.Query{Version: order.Version, Near: top, Keep: func(string) bool { return false }})
		}
		return nil, err
	}
	if partition, err := e.Ledger.Open(ctx, root.Table); err != nil {
		return nil, err
	} else if findings := partition.Totals().Findings; findings.Has(schema.Contradiction) {
		return nil, &vacuum.Refusal{Reason: "its files cannot be listed for sure: " + findings.Reason()}
	}
	snapshot, err := log.Read(ctx, delta.Query{Version: order.Version, Near: top})
	if err != nil {
		return nil, err
	}
	for file := range snapshot.Files() {
		if file.Live() {
			needed = append(needed, file.Path)
		}
	}
	return needed, nil
}

// requireStored refuses a pin of a version that lacks a file, here or in a clone's source.
func (e *Engine) requireStored(ctx context.Context, root blobstore.Root, order schema.Order, paths []string) error {
	byContainer := map[address.Table][]string{}
	for _, path := range paths {
		at := root.Table.At(root.Table.Prefix() + path)
		if outside, isOutside := delta.Outside(path); isOutside {
			at = address.Table(outside)
		}
		if e.Lake.Has(at.Account) && classify.AsStored(at.Path) == at.Path {
			byContainer[at.At("")] = append(byContainer[at.At("")], at.Path)
		}
	}
	for container, names := range byContainer {
		there := e.Lake.Root(container)
		for some := range slices.Chunk(slices.Sorted(slices.Values(names)), blobstore.MaxPageSize/2) {
			found, err := there.Look(ctx, some)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(some, func(name string) bool { return found[name].Name == "" }); i >= 0 {
				return &vacuum.Refusal{Reason: fmt.Sprintf("version %d cannot be read any more, since %q is gone; `deltaledger undelete %s --version %d` may bring it back",
					order.Version, container.At(some[i]), schema.ShellQuote(order.Tables), order.Version)}
			}
		}
	}
	return nil
}

// unpinned counts a table's files again once a pin has ended.
func (e *Engine) unpinned(ctx context.Context, pin *ledger.Order) error {
	if root := e.Lake.Root(address.Of(pin.Account, pin.Tables)); e.Lake.Has(pin.Account) {
		if err := e.runNow(ctx, jobSpec{root: root}); err != nil {
			return err
		}
	}
	return e.Ledger.DropPinList(ctx, pin.ID)
}
