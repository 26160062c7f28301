package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/catalog"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/ledger"
)

// fitter reports whether an address in one account is what a command is after.
type fitter func(context.Context, *engine.Engine, address.Table) (bool, error)

// isName reports whether a text can only be a table's name: it has no slash, and is not a valid container name.
func isName(text string) bool {
	_, mayBe := catalog.ParseEnding(text)
	return mayBe && !address.Of("", text).Valid()
}

func noCatalog(name string) error {
	return usagef("%.200q is not container/path, and CATALOG is not set, so it cannot be a table's name; "+
		"set CATALOG, or give the `location` that DESCRIBE DETAIL %.200s shows", name, name)
}

// parseAddress reads a path, a URL or a name. A word that may be a container is one if it fits, and otherwise a name.
// The account may be left open.
func parseAddress(ctx context.Context, e *engine.Engine, text string, fits fitter) (address.Table, error) {
	table, err := address.Parse(text)
	ending, mayBeName := catalog.ParseEnding(text)
	switch {
	case isName(text) && e.Catalog == nil:
		return table, noCatalog(text)
	case isName(text):
		table, err = findByName(ctx, e, ending)
	case err != nil:
		return table, usageError{err}
	case mayBeName && e.Catalog != nil:
		table, err = containerOrName(ctx, e, table, fits)
	}
	if err == nil && table.Account != "" && len(e.Lake.Names()) > 0 && !e.Lake.Has(table.Account) {
		err = usagef("the account %.40q is not in LAKE_STORAGE, which has %s", table.Account, strings.Join(e.Lake.Names(), ", "))
	}
	return table, err
}

func containerOrName(ctx context.Context, e *engine.Engine, container address.Table, fits fitter) (address.Table, error) {
	for _, account := range e.Lake.Names() {
		if fit, err := fits(ctx, e, address.Of(account, container.Container)); fit || err != nil {
			return container, err
		}
	}
	table, err := findByName(ctx, e, catalog.Ending(container.Container))
	if unfit, answered := errors.AsType[*catalog.NameError](err); answered && unfit.Fitting == 0 {
		return container, nil
	}
	return table, err
}

func findByName(ctx context.Context, e *engine.Engine, ending catalog.Ending) (address.Table, error) {
	named, err := e.FindByName(ctx, ending)
	if _, unfit := errors.AsType[*catalog.NameError](err); unfit || errors.Is(err, engine.ErrNotInAzure) {
		return named.Table, usageError{err}
	}
	if err != nil {
		return named.Table, fmt.Errorf("look up %.200q: %w", ending, err)
	}
	if named.Outage != nil {
		warn("%v. Using its last names, in which %s is %s", named.Outage, named.Name.Text, named.Table)
	}
	return named.Table, nil
}

// readCatalog refreshes the ledger's names if they are that old. A catalog that is down fails no command by itself.
func readCatalog(ctx context.Context, e *engine.Engine, maxAge time.Duration) {
	if err := e.ReadCatalog(ctx, maxAge); err != nil && ctx.Err() == nil {
		warn("%v. Its last names stay in use", err)
	}
}

// namesWithoutLedger only warns of a catalog that is down.
func namesWithoutLedger(ctx context.Context, e *engine.Engine, all bool) ledger.Catalog {
	names, err := e.NamesWithoutLedger(ctx, all)
	if err != nil && ctx.Err() == nil {
		warn("%v. Without it, a managed table may look like one that can be vacuumed", err)
	}
	return names
}
