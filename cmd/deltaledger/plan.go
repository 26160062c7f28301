package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/planfile"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

type planCommand struct {
	Tables     string `arg:"" predictor:"table" help:"container, container/prefix, or a glob."`
	Out        string `placeholder:"FILE" help:"Write every path to this file, for apply."`
	OlderFiles bool   `help:"Also include the files that vacuum --older-files deletes."`
	cleanupFlags
	output
}

func (*planCommand) Help() string {
	return examples("plan lake --out plan.jsonl", "plan 'lake/*/orders' --csv")
}

// runRow is what the rows of plan and apply begin with.
type runRow struct {
	Account, Table, Name string
	Blockers, Reason     string
}

func newRunRow(run engine.TableRun) runRow {
	row := runRow{run.Row.Account, run.Row.Table, run.Row.Name, run.Row.Blockers, run.Row.Reason}
	if run.Err != nil && (row.Blockers == "" || !isRefusal(run.Err)) {
		row.Reason = run.Err.Error()
	}
	return row
}

func (r runRow) label() string { return format.Label(r.Name, r.Table) }

type planRow struct {
	runRow
	PlannedFiles, PlannedBytes int64
	MonthlySaving              float64
}

type planReport struct {
	Tables                     []planRow
	PlannedFiles, PlannedBytes int64
	MonthlySaving              float64
	Digest                     string
	Warnings                   warnings `json:",omitzero"`

	// forbiddenBytes are planned, and would be kept by an apply today.
	forbiddenBytes int64
	clutter        schema.Clutter
}

func (c *planCommand) Run(ctx context.Context) error {
	e, err := start(settings.Everything)
	if err != nil {
		return err
	}
	tables, err := parseTables(ctx, e, c.Tables)
	if err != nil {
		return err
	}
	selection, err := tables.selection(ctx, e)
	if err != nil {
		return err
	}
	out, err := newDraft(c.Out) // first, so that a bad path costs no listing
	if err != nil {
		return err
	}
	defer out.discard()
	writer, err := planfile.NewWriter(out.dir)
	if err != nil {
		return err
	}
	defer writer.Close()

	readCatalog(ctx, e, 0)
	bar := new(progress)
	bar.update("searching for tables", 0, 0)
	options := planfile.Options{OlderFiles: c.OlderFiles, Cleanup: c.or(e.Settings.Cleanup)}
	runs, failure := e.Plan(ctx, selection, options, writer, bar.update)
	if bar.clear(); failure != nil && (len(runs) == 0 || ctx.Err() != nil) {
		return failure
	}
	header, err := e.PlanHeader(ctx)
	if err != nil {
		return err
	}
	header.Options = options
	sections, trailer, err := writer.Finish(out, header)
	if err == nil {
		err = out.keep()
	}
	if err != nil {
		return fmt.Errorf("write the plan: %w", err)
	}
	report := newPlanReport(runs, sections, trailer, e.Settings.Prices)
	report.Warnings.add(e.Settings.Warnings...)
	for _, run := range runs {
		report.Warnings.add(run.Warnings...)
	}
	err = show(c.output, report, report.Tables, func() string { return report.text(c, e.Settings.Prices) })
	if len(runs) == 0 {
		c.remark("There is no Delta table at or under %s, so the plan is empty.", c.Tables)
	}
	return cmp.Or(err, failure, failedTables(runs), incompleteSearch(runs))
}

func newPlanReport(runs []engine.TableRun, sections []planfile.Section, trailer planfile.Trailer, prices settings.Prices) planReport {
	report := planReport{Tables: []planRow{}, PlannedFiles: trailer.PlannedFiles, PlannedBytes: trailer.PlannedBytes, Digest: trailer.Digest}
	written := map[address.Table]planfile.Section{}
	for _, section := range sections {
		written[section.Table] = section
	}
	for _, run := range runs {
		section := written[run.Row.Address()]
		row := planRow{newRunRow(run), section.Files, section.Bytes, bill.Cost(run.Row, section.Bytes, prices)}
		if run.Err == nil {
			report.clutter = schema.Clutter{ExpiredLog: report.clutter.ExpiredLog.Plus(run.Clutter.ExpiredLog), EmptyFolders: report.clutter.EmptyFolders + run.Clutter.EmptyFolders}
		}
		switch {
		case run.Err != nil:
		case run.Forbidden != "" && section.Files > 0:
			row.Reason, report.forbiddenBytes = "apply keeps these files for as long as "+run.Forbidden, report.forbiddenBytes+section.Bytes
		case !run.LimitedUntil.IsZero():
			row.Reason = "the rest waits for the policy's daily limit"
		}
		report.Tables, report.MonthlySaving = append(report.Tables, row), report.MonthlySaving+row.MonthlySaving
	}
	slices.SortFunc(report.Tables, func(a, b planRow) int {
		return cmp.Or(cmp.Compare(b.PlannedBytes, a.PlannedBytes), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Account, b.Account))
	})
	return report
}

func (r planReport) text(c *planCommand, prices settings.Prices) string {
	if len(r.Tables) == 0 {
		return ""
	}
	table := format.NewTable("TABLE", "FILES>", "SIZE>", "SAVES A MONTH>", "BLOCKERS")
	table.NameWidth = wideNameWidth
	var remarks strings.Builder
	var planned, idle int64
	for _, row := range r.Tables {
		if row.PlannedFiles == 0 && row.Reason == "" {
			idle++
			continue
		}
		planned += min(row.PlannedFiles, 1)
		table.Add(row.label(), format.Number(row.PlannedFiles), format.Size(row.PlannedBytes), format.Dollars(row.MonthlySaving), row.Blockers)
		if row.Reason != "" {
			remarks.WriteString(line("%s: %s.", row.label(), row.Reason))
		}
	}
	text := paragraphs(table.String(), remarks.String())
	if idle == int64(len(r.Tables)) {
		text = ""
	}
	text += line("The plan deletes %s (%s) from %s of %s, and saves an estimated %s a month.", format.Files(r.PlannedFiles), format.Size(r.PlannedBytes),
		format.Number(planned), format.Count(int64(len(r.Tables)), "table"), format.Dollars(r.MonthlySaving))
	if text += sentences(includes(r.clutter)); c.OlderFiles {
		text += "It includes the files that only their dates keep (--older-files).\n"
	}
	if r.forbiddenBytes > 0 {
		text += line("Of that, %s is in tables where the policy or VACUUM_EXCLUDE allows no delete today.", format.Size(r.forbiddenBytes))
	}
	if r.PlannedFiles > 0 {
		text += sentences("Once they are deleted, the old versions that need them can no longer be read", bill.PricesText(prices, bill.Billed{}))
	}
	if text += line("Digest: %s", r.Digest); c.Out == "" {
		return text + "Nothing was deleted. --out FILE writes the plan for `deltaledger apply`.\n"
	}
	return text + line("Nothing was deleted. `deltaledger apply %s` deletes these files, and no others.", schema.ShellQuote(c.Out))
}

// paragraphs puts an empty line after each text that is not empty.
func paragraphs(texts ...string) (joined string) {
	for _, text := range texts {
		if text != "" {
			joined += text + "\n"
		}
	}
	return joined
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*vacuum.Refusal](err)
	return refused
}

// failedTables counts the tables whose error is not a refusal.
func failedTables(runs []engine.TableRun) error {
	failed := slices.DeleteFunc(slices.Clone(runs), func(run engine.TableRun) bool { return run.Err == nil || isRefusal(run.Err) })
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%s failed, such as %s: %w", format.Count(int64(len(failed)), "table"), failed[0].Row.Table, failed[0].Err)
}

// incompleteSearch returns the refusal of a table whose container could not be searched, since the table is not at fault.
func incompleteSearch(runs []engine.TableRun) error {
	for _, run := range runs {
		if isRefusal(run.Err) && schema.HasCode(run.Row.Attention, schema.SearchIncomplete) {
			return run.Err
		}
	}
	return nil
}

// warnings are printed as they come, each once.
type warnings []string

func (w *warnings) add(texts ...string) {
	for _, text := range texts {
		if text != "" && !slices.Contains(*w, text) {
			*w = append(*w, text)
			warn("%s", text)
		}
	}
}

// draft is a file that takes its name only once it is whole, so that a failed plan never replaces a signed one.
type draft struct {
	io.Writer
	file      *os.File
	dir, name string
}

// newDraft without a name keeps nothing.
func newDraft(name string) (*draft, error) {
	if name == "" {
		return &draft{Writer: io.Discard}, nil
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, usagef("--out %.200q is not an ordinary file; give a file's name", name)
	}
	dir := filepath.Dir(name)
	file, err := os.CreateTemp(dir, ".deltaledger-plan-*")
	if err != nil {
		return nil, usagef("--out: cannot write in %.200q: %w; give a file in a folder that you may write", dir, errors.Unwrap(err))
	}
	return &draft{file, file, dir, name}, nil
}

func (d *draft) keep() error {
	if d.file == nil {
		return nil
	}
	if err := errors.Join(d.file.Chmod(0o644), d.file.Sync(), d.file.Close()); err != nil {
		return err
	}
	return os.Rename(d.file.Name(), d.name)
}

func (d *draft) discard() {
	if d.file != nil {
		_ = d.file.Close()
		_ = os.Remove(d.file.Name())
	}
}
