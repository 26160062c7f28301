package main

import (
	"context"
	"errors"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
)

type whyCommand struct {
	Table string `arg:"" name:"file-or-table" predictor:"table" help:"The file as a stack trace has it: a URL, container/path or a mount's path. Or its table."`
	Path  string `arg:"" optional:"" help:"If you gave a table: the file's path inside it, or the file's URL."`
	output
}

func (*whyCommand) Help() string {
	return examples("why abfss://lake@acme.dfs.core.windows.net/sales/orders/part-00000.parquet", "why dbfs:/mnt/sales/orders/part-00000.parquet",
		"why lake/sales/orders day=2026-03-02/part-00000.parquet")
}

func (c *whyCommand) Run(ctx context.Context) error {
	lake, place, err := c.locate(ctx)
	if errors.Is(err, explain.ErrNoPlace) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	trace, err := lake.Trace(ctx, place)
	if err != nil {
		return err
	}
	return show(c.output, trace, []explain.Trace{trace}, func() string { return traceText(trace) })
}

func (c *whyCommand) locate(ctx context.Context) (lake explain.Lake, place explain.Place, _ error) {
	e, err := start(settings.Everything)
	if err != nil {
		return lake, place, err
	}
	if lake = (explain.Lake{Deps: e.Deps}); c.Path == "" {
		place, err = lake.Locate(ctx, c.Table)
		return lake, place, err
	}
	if place.Table, err = findAddress(ctx, e, c.Table, holdsTable); err != nil {
		return lake, place, err
	}
	place.Path = strings.TrimPrefix(c.Path, "./")
	full, err := address.Parse(place.Path)
	switch {
	case err == nil && place.Table.Contains(address.Of(place.Table.Account, full.String())):
		place.Path = strings.TrimPrefix(full.Path, place.Table.Prefix())
	case strings.Contains(c.Path, ":/") || strings.HasPrefix(c.Path, "/"): // as in a clone's source
		place, err = lake.Locate(ctx, c.Path)
		return lake, place, err
	}
	return lake, place, nil
}

func traceText(t explain.Trace) string {
	text := sentences(t.Summary) + line("Its table is %s.", format.Label(t.Name, t.Table))
	if t.Reclaimable {
		text += line("It has been due since %s.", moment(t.EligibleAt))
	}
	if t.MaskedRows > 0 {
		text += line("A deletion vector hides %s of it, which are still stored; `deltaledger erasure %s` says how to erase them.",
			format.Count(t.MaskedRows, "row"), schema.ShellQuote(t.Table))
	}
	if t.HeldBy != "" {
		text += line("What holds it: %s.", t.HeldBy)
	}
	return text + sentences(t.Notes...)
}
