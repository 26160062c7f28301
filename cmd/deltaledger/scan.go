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
	Retain *string   `placeholder:"D" help:"What if: judge as if every table's retention were this, such as 7d."`
	Idle   string    `default:"180d" placeholder:"D" help:"Call a table idle after this long without a commit (180d by default)."`
	Limit  int       `default:"25" help:"The most tables, folders and streams to show as text; 0 for all."`
	output
}

func (*scanCommand) Help() string {
	return "On Azure it needs LAKE_STORAGE, and only the role Storage Blob Data Reader.\n\n" +
		examples("scan ./lake", "scan lake/sales --html drift.html", "scan lake --retain 3d --idle 90d", "scan lake --json")
}

// options warns of a duration that was likely meant in months.
func (c *scanCommand) options() (options scan.Options, err error) {
	parse := func(flag, text string) (time.Duration, error) {
		d, err := settings.ParseDuration(text)
		if err != nil {
			return 0, usagef("%s is %.40q: %w", flag, text, err)
		}
		if warning := settings.MinutesWarning(flag, text); warning != "" {
			warn("%s", warning)
		}
		return d, nil
	}
	if options.Idle, err = parse("--idle", c.Idle); err != nil {
		return options, err
	}
	options.Idle = max(options.Idle, time.Nanosecond) // zero would mean the default
	options.Now = cmp.Or(c.AsOf, time.Now())
	if c.Retain != nil {
		options.Retain = new(time.Duration)
		*options.Retain, err = parse("--retain", *c.Retain)
	}
	return options, err
}

func (c *scanCommand) Run(ctx context.Context) error {
	if c.Limit < 0 {
		return usagef("--limit is %d: give a number of lines, or 0 for all", c.Limit)
	}
	if c.HTML != "" && (isFolder(c.HTML) || !isFolder(filepath.Dir(c.HTML))) { // before a long scan, and not after
		return usagef("--html is %q: give the name of a file in a folder that exists", c.HTML)
	}
	options, err := c.options()
	if err != nil {
		return err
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
	options.Settings, options.Lake, options.Names, options.Progress = s, e.Lake, namesWithoutLedger(ctx, e, true), bar.update
	result, err := scan.Run(ctx, root, options)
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

// savingsText gives each command a line of its own, so that it can be copied whole.
func savingsText(result *scan.Result) string {
	var out strings.Builder
	top, rest := result.TopSavings()
	out.WriteString(line("%8s %9s  %s", "SAVING", "A MONTH", "KIND"))
	for _, saving := range top {
		out.WriteString(line("%8s %9s  %-9s  %s: %s", format.Size(saving.Bytes), format.Dollars(saving.MonthlySaving), saving.Kind, saving.Label, saving.Why))
		if saving.Check != "" {
			out.WriteString(line("%20s%s. Then:", "", saving.Check))
		}
		out.WriteString(line("%22s%s", "", saving.Command))
	}
	return out.String() + sentences(rest, result.Saving, result.Hint)
}

func scanText(result *scan.Result, prices settings.Prices, limit int) string {
	paragraphs := []string{sentences(result.Sentence())}
	if len(result.Savings) > 0 {
		paragraphs = append(paragraphs, savingsText(result))
	}
	if rows, rest := firstOf(result.Rows(), limit); len(rows) > 0 {
		paragraphs = append(paragraphs, listText(rows, figureColumns(prices), func(i int) []format.Remark { return result.Tables[i].Remarks })+rest)
	}
	if others, rest := firstOf(result.Other, limit); len(others) > 0 {
		table := format.NewTable("IN NO TABLE", "FILES>", "SIZE>")
		table.NameWidth = wideNameWidth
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
	return strings.Join(paragraphs, "\n") + "\n" + sentences(result.Stored(), result.Parts(), result.Billed.Sentence(), result.Sum.Caveat()) +
		sentences(result.Notes...) + sentences(bill.PricesText(prices, result.Billed))
}
