package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

type driftCommand struct {
	Table     string `arg:"" optional:"" predictor:"table" help:"container/path, or the table's URL."`
	Attention bool   `help:"List only the tables that need a person, and exit with 4 if there is one."`
	output
}

func (*driftCommand) Help() string {
	return examples("drift", "drift --attention", "drift --csv > drift.csv", "drift lake/sales/orders --json")
}

func (c *driftCommand) Run(ctx context.Context) error {
	if c.Table != "" {
		e, table, err := tableArgument{c.Table}.open(ctx, settings.Everything)
		if err != nil {
			return err
		}
		row, err := e.Ledger.Row(ctx, table.Account, table.String())
		if err != nil {
			return err
		}
		err = show(c.output, row, bill.Priced([]ledger.Row{row}, e.Settings.Prices), func() string {
			return rowText(row, e.Settings.Prices, e.Now()) + vacuumsText(ctx, e, row)
		})
		return cmp.Or(err, c.check(row))
	}
	e, err := start(settings.Need{Ledger: true})
	if err != nil {
		return err
	}
	rows, err := e.Ledger.Rows(ctx)
	if err == nil && c.Attention && len(rows) == 0 { // a monitor must not take that for good news
		err = e.RequireLedger(ctx)
	}
	if err != nil {
		return err
	}
	if c.Attention {
		rows = slices.DeleteFunc(rows, func(row ledger.Row) bool { return row.Attention == "" })
	}
	err = show(c.output, rows, bill.Priced(rows, e.Settings.Prices), func() string {
		if len(rows) == 0 && c.Attention {
			return "No table needs attention.\n"
		}
		if len(rows) == 0 {
			return "The ledger is empty. `deltaledger sync CONTAINER` adopts existing tables.\n"
		}
		return rowsText(rows, e.Settings.Prices) + vacuumsText(ctx, e, rows...)
	})
	return cmp.Or(err, c.check(rows...))
}

func (c *driftCommand) check(rows ...ledger.Row) error {
	if !c.Attention || len(rows) == 0 || rows[0].Attention == "" {
		return nil
	}
	return checkError{fmt.Errorf("tables that need attention: %d", len(rows))}
}

type filesCommand struct {
	tableArgument
	State     string `xor:"selection" placeholder:"S" help:"Only live, removed, orphan, foreign, log, missing, held or reclaimable files."`
	Inventory string `xor:"selection" placeholder:"OUT.parquet" help:"Plan a vacuum, and write its files for Spark's VACUUM ... USING INVENTORY."`
	output
}

func (*filesCommand) Help() string {
	return examples("files lake/sales/orders --state removed", "files lake/sales/orders --inventory due.parquet")
}

func (c *filesCommand) Run(ctx context.Context) error {
	if c.Inventory != "" {
		return (&vacuumCommand{tableArgument: c.tableArgument, DryRun: true, output: c.output, inventory: c.Inventory}).Run(ctx)
	}
	const reclaimable, held = "reclaimable", "held"
	state := classify.State(c.State)
	if !slices.Contains([]classify.State{"", classify.Live, classify.Removed, classify.Orphan, classify.Foreign, classify.Log, classify.Missing, reclaimable, held}, state) {
		return usagef("--state is %.40q: use live, removed, orphan, foreign, log, missing, held or reclaimable", c.State)
	}
	e, partition, err := c.openPartition(ctx)
	if err != nil {
		return err
	}
	files, notes, err := explain.Files(ctx, e.Deps, partition, func(f verdict.Finding) bool {
		switch state {
		case reclaimable:
			return f.Reclaimable
		case held:
			return f.Held
		}
		return state == "" || state == f.State
	})
	if err != nil {
		return err
	}
	document := struct {
		ledger.Row
		Files []verdict.Finding
		Notes []string `json:",omitzero"`
	}{partition.Row(), files, notes}
	return show(c.output, document, files, func() string { return findingsText(files) + sentences(notes...) })
}

type historyCommand struct {
	tableArgument
	Limit int       `default:"1000" help:"The most deleted files to show, newest first; 0 for all."`
	Since time.Time `past:"" placeholder:"TIME" help:"Show only what happened since then."`
	Audit bool      `help:"Show only the deleted files. Without it, --csv gives the sizes."`
	output
}

func (*historyCommand) Help() string {
	return examples("history lake/sales/orders", "history lake/sales/orders --audit --since 2026-12-01 --limit 0 --csv")
}

func (c *historyCommand) Run(ctx context.Context) error {
	if c.Limit < 0 {
		return usagef("--limit is %d: give a number of files, or 0 for all", c.Limit)
	}
	_, partition, err := c.openAudited(ctx)
	if err != nil {
		return err
	}
	document := struct {
		Account, Table string
		History        []schema.Point
		Audit          []schema.Audit
	}{Account: partition.Table().Account, Table: partition.Table().String()}
	if document.History, err = partition.History(ctx); err != nil {
		return err
	}
	if document.Audit, err = explain.AuditSince(ctx, partition, c.Since, c.Limit); err != nil {
		return err
	}
	document.History = slices.DeleteFunc(document.History, func(point schema.Point) bool { return point.At.Before(c.Since) })
	if c.Audit {
		return show(c.output, document, auditRows(partition.Table(), document.Audit), func() string { return auditText(document.Audit, c.Limit, c.Since) })
	}
	return show(c.output, document, document.History, func() string {
		const atAGlance = 20
		shown := min(cmp.Or(c.Limit, atAGlance), atAGlance)
		return historyText(document.History) + "\n" + auditText(document.Audit[:min(len(document.Audit), shown)], shown, c.Since)
	})
}

type auditRow struct {
	schema.Audit
	Account, Table string
}

// auditRows stand alone in a spreadsheet.
func auditRows(table address.Table, entries []schema.Audit) []auditRow {
	rows := make([]auditRow, len(entries))
	for i, entry := range entries {
		if entry.Outcome == schema.Deleted {
			entry.DeletedAt = entry.At
		}
		rows[i] = auditRow{entry, table.Account, table.String()}
	}
	return rows
}

func historyText(points []schema.Point) string {
	var largest int64
	for _, point := range points {
		largest = max(largest, point.PhysicalBytes)
	}
	table := format.NewTable("WHEN", "CHANGE", "VERSION>", "LOGICAL>", "STORED>", "DELETED>", "PLANNED", "")
	for _, point := range points {
		deleted, planned := "", ""
		if point.Change == schema.Vacuumed {
			deleted = format.Size(point.DeletedBytes)
		}
		if point.Change == schema.DryPlan {
			planned = fmt.Sprintf("%s (%s), of them orphans: %s", format.Files(point.PlannedFiles), format.Size(point.PlannedBytes), format.Number(point.PlannedOrphanFiles))
		}
		table.Add(moment(point.At), string(point.Change), strconv.FormatInt(point.Version, 10), format.Size(point.LogicalBytes),
			format.Size(point.PhysicalBytes), deleted, planned, format.Bar(min(point.LogicalBytes, point.PhysicalBytes), point.PhysicalBytes, largest, 20))
	}
	return table.String()
}

func auditText(entries []schema.Audit, limit int, since time.Time) string {
	if len(entries) == 0 && !since.IsZero() {
		return line("The audit has no file that was deleted since %s.", moment(since))
	}
	if len(entries) == 0 {
		return "The audit has no deleted file.\n"
	}
	table := format.NewTable("WHEN", "OUTCOME", "SIZE>", "PATH", "WHY")
	for _, entry := range entries {
		table.Add(moment(entry.At), string(entry.Outcome), format.Size(entry.Bytes), entry.Path, entry.Reason)
	}
	if len(entries) == limit {
		return table.String() + line("These are the newest %d; --audit --limit 0 shows all.", limit)
	}
	return table.String()
}
