package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/report/page"
	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/settings"
)

type scanCommand struct {
	Folder string    `arg:"" name:"dir-or-container[/prefix]" help:"A folder on this machine, a container or a folder in one, or its URL."`
	HTML   string    `name:"html" placeholder:"FILE" help:"Also write the drift page, as one file to send to a colleague."`
	AsOf   time.Time `placeholder:"TIME" help:"Judge what is reclaimable at this time."`
	Limit  int       `default:"25" help:"The most tables, folders and streams to show as text; 0 for all."`
	output
}

func (*scanCommand) Help() string {
	return "On Azure it needs LAKE_STORAGE, and only the role Storage Blob Data Reader.\n\n" +
		examples("scan ./lake", "scan lake/sales --html drift.html", "scan lake --json")
}

func (c *scanCommand) Run(ctx context.Context) error {
	if c.Limit < 0 {
		return usagef("--limit is %d: give a number of lines, or 0 for all", c.Limit)
	}
	if c.HTML != "" && (isFolder(c.HTML) || !isFolder(filepath.Dir(c.HTML))) { // before a long scan, and not after
		return usagef("--html is %q: give the name of a file in a folder that exists", c.HTML)
	}
	root, e, err := openFolder(ctx, c.Folder, holdsFiles)
	if err != nil {
		return err
	}
	s := e.Settings
	name := root.Table.String()
	if root.Table.Account == "" {
		name = filepath.Base(root.Table.Path)
	}
	// Small tables leave a heap so small that it would be collected all the time. Untouched pages take no memory.
	defer runtime.KeepAlive(make([]byte, 16<<20))
	bar := new(progress)
	result, err := scan.Run(ctx, root, scan.Options{Settings: s, Lake: e.Lake, Names: namesWithoutLedger(ctx, e, true), Now: cmp.Or(c.AsOf, time.Now()), Progress: bar.update})
	if bar.clear(); err != nil {
		return err
	}
	err = show(c.output, result, result.Tables, func() string { return scanText(result, s.Prices, c.Limit) })
	if c.CSV { // it has no room for them
		fmt.Fprint(os.Stderr, sentences(result.Notes...))
	}
	if err != nil || c.HTML == "" {
		return err
	}
	var html bytes.Buffer
	if err := page.WriteScan(&html, name, result, s.Prices); err != nil {
		return err
	}
	if err := os.WriteFile(c.HTML, html.Bytes(), 0o666); err != nil {
		return fmt.Errorf("write the page: %w", err)
	}
	fmt.Fprint(os.Stderr, line("Wrote %s.", c.HTML))
	return nil
}

// firstOf returns up to limit items, and a line about the rest.
func firstOf[T any](items []T, limit int) (shown []T, rest string) {
	if limit == 0 || len(items) <= limit {
		return items, ""
	}
	return items[:limit], line("And %s more; --limit 0 shows all.", format.Number(int64(len(items)-limit)))
}

func scanText(result *scan.Result, prices settings.Prices, limit int) string {
	paragraphs := []string{sentences(result.Sentence())}
	if rows, rest := firstOf(result.Rows(), limit); len(rows) > 0 {
		paragraphs = append(paragraphs, listText(rows, figureColumns(prices), func(i int) []format.Remark { return bill.Remarks(rows[i]) })+rest)
	}
	if others, rest := firstOf(result.Other, limit); len(others) > 0 {
		table := format.NewTable("IN NO TABLE", "FILES>", "SIZE>")
		for _, other := range others {
			table.Add(other.Label(), format.Number(other.Files), format.Size(other.Bytes))
		}
		paragraphs = append(paragraphs, table.String()+rest)
	}
	if streams, rest := firstOf(result.Streams, limit); len(streams) > 0 {
		text := "Streams, each with the command that makes deltaledger's vacuum keep what it needs:\n"
		for _, stream := range streams {
			text += line("  %s.", stream.Sentence(result.AsOf))
			if stream.Pin != "" {
				text += line("    %s", stream.Pin)
			}
		}
		paragraphs = append(paragraphs, text+rest)
	}
	return strings.Join(paragraphs, "\n") + "\n" + sentences(result.Parts(), result.Billed.Sentence(), result.Sum.Caveat()) +
		sentences(result.Notes...) + sentences(bill.PricesText(prices, result.Billed))
}
