package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/planfile"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

type applyCommand struct {
	File   string `arg:"" help:"The file that plan --out wrote."`
	DryRun bool   `help:"Check the plan and each of its files, and delete nothing."`
	output
}

func (*applyCommand) Help() string {
	return "A file is deleted only if it is in the plan, is unchanged, and may still go. It can be run again.\n\n" +
		examples("apply plan.jsonl --dry-run", "apply plan.jsonl")
}

// applied counts a plan's files. Those that may still go are planned; of the rest, some are kept and some were gone already.
type applied struct {
	PlannedFiles, PlannedBytes        int64
	DeletedFiles, DeletedBytes        int64
	KeptFiles, GoneFiles, FailedFiles int64
}

func (a *applied) add(table engine.Applied) {
	a.PlannedFiles, a.PlannedBytes = a.PlannedFiles+table.Planned.Files, a.PlannedBytes+table.Planned.Bytes
	a.DeletedFiles, a.DeletedBytes = a.DeletedFiles+table.Deleted.Files, a.DeletedBytes+table.Deleted.Bytes
	a.KeptFiles, a.GoneFiles, a.FailedFiles = a.KeptFiles+table.KeptFiles, a.GoneFiles+table.GoneFiles, a.FailedFiles+table.Failed.Files
}

type applyRow struct {
	runRow
	applied
	Lost []string `json:",omitzero"`
}

type applyReport struct {
	Tables []applyRow
	applied
	DryRun   bool
	Digest   string
	Warnings warnings `json:",omitzero"`
}

func (c *applyCommand) Run(ctx context.Context) error {
	file, err := os.Open(c.File)
	if err != nil {
		return usagef("%w; give the file that `deltaledger plan --out` wrote", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() { // it is read twice
		return usagef("%.200q is not an ordinary file; give the file that `deltaledger plan --out` wrote", c.File)
	}
	plan, err := planfile.Read(file)
	if errors.Is(err, planfile.ErrDamaged) {
		return &vacuum.Refusal{Reason: fmt.Sprintf("%s is damaged or is not a plan, so nothing was deleted: %v", c.File, err)}
	}
	if err != nil {
		return err
	}
	e, err := start(settings.Everything)
	if err == nil {
		err = e.CheckPlan(ctx, plan) // before anything is written to this ledger
	}
	if err != nil {
		return err
	}
	readCatalog(ctx, e, 0)
	bar := new(progress)
	defer context.AfterFunc(ctx, announceStop)()
	tables, failure := e.Apply(ctx, plan, engine.ApplyRequest{DryRun: c.DryRun, By: whoAmI(), Progress: bar.update})
	if bar.clear(); tables == nil {
		return failure
	}
	tables = slices.DeleteFunc(tables, func(table engine.Applied) bool { return table.Row.Table == "" }) // which an interruption left out
	report := applyReport{Tables: []applyRow{}, DryRun: c.DryRun, Digest: plan.Digest}
	report.Warnings.add(e.Settings.Warnings...)
	for _, table := range tables {
		report.Warnings.add(table.Warnings...)
		row := applyRow{runRow: newRunRow(table.TableRun), Lost: table.Lost}
		if table.Err == nil {
			row.Reason = cmp.Or(whyKept(table), row.Reason)
		}
		row.add(table)
		report.add(table)
		report.Tables = append(report.Tables, row)
	}
	slices.SortStableFunc(report.Tables, func(a, b applyRow) int { return cmp.Compare(b.PlannedBytes, a.PlannedBytes) })
	return cmp.Or(show(c.output, report, report.Tables, report.text), failure, report.shortfall(tables))
}

func whyKept(table engine.Applied) string {
	var causes []string
	if table.ChangedFiles > 0 {
		causes = append(causes, format.Files(table.ChangedFiles)+" changed after the plan was made")
	}
	switch other := table.KeptFiles - table.ChangedFiles; {
	case table.Forbidden != "" && other > 0:
		causes = append(causes, table.Forbidden)
	case table.Example.Path != "":
		causes = append(causes, fmt.Sprintf("%s stays (%s)", table.Example.Path, table.Example.Reason))
	case other > 0:
		causes = append(causes, format.Files(other)+" may no longer go; `deltaledger why` says what keeps one")
	}
	return strings.Join(causes, "; ")
}

// shortfall is nil if only holds, the policy and the files' own verdicts kept anything, since nobody has to act on those.
func (r applyReport) shortfall(tables []engine.Applied) error {
	var runs, refused []engine.TableRun
	for _, table := range tables {
		if len(table.Lost) > 0 {
			return lostFiles(table.Row.Table, table.Lost)
		}
		asked := table.Forbidden != "" || table.Row.Blockers == string(schema.OnHold)
		if runs = append(runs, table.TableRun); isRefusal(table.Err) && !asked {
			refused = append(refused, table.TableRun)
		}
	}
	if err := failedTables(runs); err != nil {
		return err
	}
	if r.FailedFiles > 0 {
		return fmt.Errorf("%s could not be deleted; `deltaledger audit` has the reasons", format.Files(r.FailedFiles))
	}
	if len(refused) > 0 {
		return fmt.Errorf("%s, such as %s: %w", format.Count(int64(len(refused)), "table"), refused[0].Row.Table, refused[0].Err)
	}
	return nil
}

func (r applyReport) text() string {
	if len(r.Tables) == 0 {
		return "The plan has no file, so nothing was deleted.\n"
	}
	heading, verb := "DELETED>", "Deleted"
	taken := func(a applied) (int64, int64) { return a.DeletedFiles, a.DeletedBytes }
	if r.DryRun {
		heading, verb = "WOULD DELETE>", "Would delete"
		taken = func(a applied) (int64, int64) { return a.PlannedFiles, a.PlannedBytes }
	}
	table := format.NewTable("TABLE", heading, "SIZE>", "KEPT>", "GONE BEFORE>", "FAILED>")
	table.NameWidth = wideNameWidth
	var remarks strings.Builder
	for _, row := range r.Tables {
		files, bytes := taken(row.applied)
		table.Add(row.label(), format.Number(files), format.Size(bytes), format.Number(row.KeptFiles), format.Number(row.GoneFiles), format.Number(row.FailedFiles))
		if row.Reason != "" {
			remarks.WriteString(line("%s: %s.", row.label(), row.Reason))
		}
	}
	files, bytes := taken(r.applied)
	return paragraphs(table.String(), remarks.String()) + line("%s %s (%s). Kept: %s. Gone before: %s. Failed: %s.", verb, format.Files(files), format.Size(bytes),
		format.Number(r.KeptFiles), format.Number(r.GoneFiles), format.Number(r.FailedFiles)) + line("Digest: %s", r.Digest)
}
