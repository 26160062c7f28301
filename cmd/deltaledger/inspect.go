package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

type inspectCommand struct {
	Table string    `arg:"" name:"dir-or-table" predictor:"table" help:"A folder on this machine, container/path, or the table's URL."`
	Files bool      `help:"List every file with its state."`
	Risks bool      `help:"Show what an ordinary Spark VACUUM would destroy here."`
	AsOf  time.Time `placeholder:"TIME" help:"Show what will be reclaimable at this time."`
	output
}

func (*inspectCommand) Help() string {
	return examples("inspect ./orders --risks", "inspect abfss://lake@acme.dfs.core.windows.net/sales/orders --files --as-of 2027-01-01T00:00:00Z")
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// openFolder opens a folder on this machine, or else an address in the account that it fits. It needs no ledger.
func openFolder(ctx context.Context, text string, fits fitter) (blobstore.Root, *engine.Engine, error) {
	collectSooner(false)
	dir := strings.TrimPrefix(text, "file://")
	if isFolder(dir) {
		s, err := loadSettings(settings.Need{})
		if err != nil {
			return blobstore.Root{}, nil, err
		}
		root, err := blobstore.Folder(dir)
		return root, &engine.Engine{Settings: s}, err
	}
	if filepath.IsAbs(dir) || strings.HasPrefix(dir, ".") {
		return blobstore.Root{}, nil, usagef("%q is not a folder; give a folder on this machine, container/path or a URL", dir)
	}
	e, table, err := openAddress(ctx, text, settings.Need{Lake: true}, fits)
	if _, bad := errors.AsType[usageError](err); bad && !strings.Contains(text, "://") { // it may be a mistyped folder
		err = usagef("%.200q is not a folder on this machine, and cannot be read from Azure: %w", text, err)
	}
	if err != nil {
		return blobstore.Root{}, nil, err
	}
	root := e.Lake.Root(table)
	return root, e, nil
}

func (c *inspectCommand) Run(ctx context.Context) error {
	collectSooner(true)
	root, e, err := openFolder(ctx, c.Table, holdsTable)
	if err != nil {
		return err
	}
	s, name := e.Settings, namesWithoutLedger(ctx, e, false).Name(root.Table)
	now := c.AsOf
	if now.IsZero() {
		now = time.Now()
	}
	report, err := inspect.Table(ctx, root, inspect.Options{VacuumSettings: s.VacuumFor(root.Table), StreamGrace: s.StreamGrace, Lake: e.Lake, Now: now, Name: name, Files: c.Files, Risks: c.Risks})
	if err != nil {
		return err
	}
	if root.Table.Account == "" {
		report.Table = c.Table
	}
	notATable := ""
	if report.Refusal == delta.NoLog {
		if notATable, err = whatItIs(ctx, root, report.Row); err != nil {
			return err
		}
		report.Reason = cmp.Or(notATable, report.Reason)
	}
	text := func() string {
		if notATable != "" {
			return ""
		}
		if report.Refusal != "" {
			return line("%s.", format.Sentence(report.Row, now))
		}
		text := figuresText(report.Row, s.Prices, now) + sentences(report.Breakdown.IcebergNote())
		if c.Files {
			text += "\n" + findingsText(report.Files)
		}
		if c.Risks {
			text += "\n" + risksText(report.Risks)
		}
		return text + "\n" + sentences(report.Notes...)
	}
	switch {
	case c.Risks:
		err = show(c.output, report, report.Risks, text)
	case c.Files:
		err = show(c.output, report, report.Files, text)
	default:
		err = show(c.output, report, []ledger.Row{report.Row}, text)
	}
	if err == nil && report.Refusal != "" {
		return refusing(&delta.Refusal{Cause: report.Refusal, Reason: report.Reason})
	}
	return err
}

// whatItIs says what a folder without a log is, unless it may be a table that has lost it.
func whatItIs(ctx context.Context, root blobstore.Root, row ledger.Row) (string, error) {
	if path.Base(root.Table.Path) == delta.LogFolder {
		return row.Table + " is a table's log; give the folder above it", nil
	}
	if holdsTables, err := scan.FindsTable(ctx, root); holdsTables || err != nil {
		return fmt.Sprintf("%s is not a table, but has tables below it; `deltaledger scan %s` shows them all", row.Table, schema.ShellQuote(row.Table)), err
	}
	if row.PhysicalFiles+row.LogFiles == 0 {
		return fmt.Sprintf("nothing is stored in %s, so it has no Delta log; check the path", row.Table), nil
	}
	return "", nil
}

func risksText(risks []inspect.Risk) string {
	if len(risks) == 0 {
		return "An ordinary Spark VACUUM would destroy no stream checkpoint, nested table or foreign file here.\n"
	}
	var out strings.Builder
	out.WriteString("An ordinary Spark VACUUM would destroy these, which deltaledger keeps:\n")
	for _, risk := range risks {
		out.WriteString("\n" + line("  %s: %s, %s (%s old enough to go today): %s",
			risk.Kind, format.Files(risk.Files), format.Size(risk.Bytes), format.Number(risk.DueFiles), risk.Consequence))
		for _, example := range risk.Examples {
			out.WriteString(line("    %s", example))
		}
	}
	return out.String()
}
