package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

type syncCommand struct {
	Prefix string `arg:"" name:"container[/prefix]" help:"The folder to search, or its URL."`
	output
}

func (*syncCommand) Help() string { return examples("sync lake", "sync lake/sales/orders") }

func (c *syncCommand) Run(ctx context.Context) error {
	e, folder, err := openAddress(ctx, c.Prefix, settings.Everything, holdsFiles)
	if err != nil {
		return err
	}
	readCatalog(ctx, e, 0)
	bar := new(progress)
	bar.update("searching for tables", 0, 0)
	tables, failure := e.Sync(ctx, folder, bar.update)
	if bar.clear(); failure != nil && (len(tables) == 0 || ctx.Err() != nil) {
		return failure
	}
	rows, err := rowsOf(ctx, e, tables)
	if err != nil {
		return cmp.Or(failure, err)
	}
	if len(rows) == 0 {
		c.remark("There is no Delta table at or under %s.", folder)
	}
	return cmp.Or(show(c.output, rows, rows, func() string {
		if len(rows) == 0 {
			return ""
		}
		return rowsText(rows, e.Settings.Prices) + vacuumsText(ctx, e, rows...)
	}), failure)
}

type rebuildCommand struct {
	Table string `arg:"" optional:"" predictor:"table" help:"container/path, or the table's URL. Without it, every table that the ledger knows."`
	output
}

func (*rebuildCommand) Help() string {
	return "Holds, pins, the policy, the audit and the history stay as they are.\n\n" + examples("rebuild lake/sales/orders", "rebuild")
}

func (c *rebuildCommand) Run(ctx context.Context) error {
	e, table, err := openOptional(ctx, c.Table)
	tables := []address.Table{table}
	if err == nil && c.Table == "" {
		tables, err = e.KnownTables(ctx)
	}
	if err != nil {
		return err
	}
	bar := new(progress)
	failure := e.Rebuild(ctx, tables, bar.update)
	if bar.clear(); failure != nil && (c.Table != "" || ctx.Err() != nil) {
		return failure
	}
	rows, err := rowsOf(ctx, e, tables)
	if err == nil && c.Table != "" && len(rows) == 1 {
		return show(c.output, rows[0], rows, func() string { return rowText(rows[0], e.Settings.Prices, e.Now()) })
	}
	if err != nil {
		return err
	}
	return cmp.Or(show(c.output, rows, rows, func() string {
		if len(rows) == 0 {
			return "The ledger knows no table. `deltaledger sync CONTAINER` adds those that exist.\n"
		}
		return rowsText(rows, e.Settings.Prices)
	}), failure)
}

type forgetCommand struct {
	tableArgument
	output
}

func (*forgetCommand) Help() string { return examples("forget lake/sales/dropped") }

func (c *forgetCommand) Run(ctx context.Context) error {
	e, table, err := c.open(ctx, settings.Everything)
	if err == nil {
		err = e.Forget(ctx, table)
	}
	if err != nil {
		return err
	}
	type result struct {
		Account, Table string
		Forgotten      bool
	}
	document := result{table.Account, table.String(), true}
	return show(c.output, document, []result{document}, func() string {
		return line("%s has left the ledger. Its audit, holds and pins are kept, and nothing in storage was touched.", table)
	})
}

// rowsOf returns the rows that those tables have, most drift first.
func rowsOf(ctx context.Context, e *engine.Engine, tables []address.Table) ([]ledger.Row, error) {
	rows := []ledger.Row{}
	for _, table := range tables {
		if row, err := e.Ledger.Row(ctx, table.Account, table.String()); err == nil {
			rows = append(rows, row)
		} else if !errors.Is(err, ledger.ErrUnknownTable) {
			return nil, err
		}
	}
	slices.SortStableFunc(rows, func(a, b ledger.Row) int { return cmp.Compare(b.DriftBytes, a.DriftBytes) })
	return rows, nil
}
