package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

type undeleteCommand struct {
	tableArgument
	Version *int64    `xor:"what" placeholder:"V" help:"Bring back what this version lacks, its log included. The default is the latest."`
	Since   time.Time `past:"" xor:"what" placeholder:"TIME" help:"Bring back all that deltaledger deleted since then, and any log file deleted since."`
	DryRun  bool      `help:"List what can come back, and change nothing."`
	output
}

func (*undeleteCommand) Help() string {
	return "It pins the files first, never overwrites one, and can be run again.\n\n" + examples("undelete lake/sales/orders",
		"undelete lake/sales/orders --version 41 --dry-run", "undelete lake/sales/orders --since 2026-12-01")
}

type undeleteReport struct {
	Account, Table string
	// Version is absent with --since.
	Version *int64 `json:",omitzero"`
	DryRun  bool
	// Pin is the name of the pin that keeps the files.
	Pin                                                                                string `json:",omitzero"`
	PlannedFiles, RestoredFiles, RestoredBytes, LostFiles, FailedFiles, UncheckedFiles int64
	Summary                                                                            string
	Files                                                                              []vacuum.Recoverable
	// Notes are about commits: those that stay deleted, and those that come back with a new date.
	Notes []string `json:",omitzero"`
}

func (c *undeleteCommand) Run(ctx context.Context) error {
	switch {
	case c.Version != nil && *c.Version < 0:
		return usagef("a version is 0 or more")
	case c.Since.After(time.Now()):
		return usagef("--since is in the future; give a time before the vacuum, which `deltaledger history` shows")
	}
	order, err := newOrder("", "", time.Time{})
	if err != nil {
		return err
	}
	e, table, err := c.open(ctx, settings.Everything)
	if err != nil {
		return err
	}
	bar := new(progress)
	result, failure := e.Undelete(ctx, table, engine.UndeleteRequest{Version: c.Version, Since: c.Since, DryRun: c.DryRun, By: order.By, Progress: bar.update})
	bar.clear()
	if failure != nil && result.Pin != "" {
		failure = fmt.Errorf("%w; the pin %q is in force, so run the same command again to finish", failure, result.Pin)
	}
	restored := result.Count(schema.Restored)
	if failure != nil && (restored.Files == 0 || ctx.Err() != nil) {
		return failure
	}
	report := undeleteReport{
		Account: table.Account, Table: table.String(), DryRun: c.DryRun, Pin: result.Pin, Files: result.Files,
		PlannedFiles: result.Count(schema.Planned).Files, RestoredFiles: restored.Files, RestoredBytes: restored.Bytes,
		LostFiles: result.Count(schema.Lost).Files, FailedFiles: result.Count(schema.Failed).Files, UncheckedFiles: result.Unchecked,
	}
	if c.Since.IsZero() && result.Version >= 0 {
		report.Version = &result.Version
	}
	if result.LaterVersion > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("The table's last commits were deleted too, and bringing those back changes its rows; "+
			"`deltaledger undelete %s --version %d` does that", schema.ShellQuote(report.Table), result.LaterVersion))
	}
	if result.Redates {
		report.Notes = append(report.Notes, "With versioning, a commit comes back dated today. Unless the table has in-commit timestamps, "+
			"time travel by timestamp then misdates every later version too, so use version numbers")
	}
	switch {
	case len(report.Files) == 0 && c.Since.IsZero():
		report.Summary = fmt.Sprintf("Nothing to bring back: version %d lacks no file", result.Version)
	case len(report.Files) == 0:
		report.Summary = fmt.Sprintf("Nothing to bring back: the audit has no file that was deleted since %s and is still gone; "+
			"after another tool's vacuum, use --version", moment(c.Since))
	case c.DryRun && result.OnlyLog:
		report.Summary = fmt.Sprintf("Would bring back %s of the log, and then the data files that those show to be missing", format.Files(report.PlannedFiles))
	case c.DryRun:
		report.Summary = fmt.Sprintf("Would bring back %s (%s)", format.Files(report.PlannedFiles), format.Size(result.Count(schema.Planned).Bytes))
	default:
		report.Summary = fmt.Sprintf("Brought back %s (%s)", format.Files(restored.Files), format.Size(restored.Bytes))
	}
	if short := report.LostFiles + report.FailedFiles; failure == nil && short > 0 {
		failure = fmt.Errorf("%s of %s cannot be brought back; the reasons are listed with the files", format.Number(short), format.Files(int64(len(report.Files))))
	}
	return cmp.Or(show(c.output, report, report.Files, report.text), failure)
}

func (r undeleteReport) text() (text string) {
	if len(r.Files) > int(r.RestoredFiles) {
		table := format.NewTable("OUTCOME", "SIZE>", "PATH", "WHY")
		for _, file := range r.Files {
			if file.Outcome != schema.Restored {
				table.Add(string(file.Outcome), format.Size(file.Bytes), file.Path, file.Reason)
			}
		}
		text = table.String() + "\n"
	}
	if text += sentences(append([]string{r.Summary}, r.Notes...)...); r.UncheckedFiles > 0 {
		text += line("%s outside the table could not be looked up.", format.Files(r.UncheckedFiles))
	}
	if r.Pin != "" {
		pin := ledger.Order{Order: schema.Order{Account: r.Account, Tables: r.Table, Name: r.Pin}}
		text += line("The pin %q keeps the files from deltaledger's vacuums, though not from another engine's. `%s` ends it.", r.Pin, pin.Release())
	}
	return text
}
