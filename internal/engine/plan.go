package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/planfile"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/search"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// Selection is the tables that match, among those at or under some folders.
type Selection struct {
	Folders []address.Table
	Match   func(address.Table) bool
}

// checkOtherLedgersFirst refuses a whole plan, since the job of one table can adopt another, which would then pass.
func (e *Engine) checkOtherLedgersFirst(ctx context.Context, fresh []address.Table, selection Selection) error {
	if e.TableNames == nil {
		return nil
	}
	names, _ := e.TableNames(ctx) // each table's own check reports a failure
	others, tables := e.Ledger.Others(names), slices.Clone(fresh)
	if len(others) == 0 {
		return nil
	}
	for _, other := range others { // which may know a table inside one that was found
		known, _ := other.Known(ctx, false)
		tables = append(tables, slices.DeleteFunc(known, func(table address.Table) bool { return !selection.has(table) })...)
	}
	slices.SortFunc(tables, address.Compare)
	for _, table := range slices.Compact(tables) {
		if _, err := e.CheckOtherLedgers(ctx, table); err != nil && !errors.Is(e.RequireTable(ctx, table), ErrNoLog) {
			return err
		}
	}
	return nil
}

func (s Selection) has(table address.Table) bool {
	return s.Match(table) && slices.ContainsFunc(s.Folders, func(folder address.Table) bool { return folder.Contains(table) })
}

// sharedSearcher searches each container once for all tables. It is nil if the search is off.
func (e *Engine) sharedSearcher() *search.Searcher {
	searcher := e.CommandSearcher()
	if searcher != nil {
		searcher.StartedAt = e.Now().UTC()
	}
	return searcher
}

// TableRun is one table's part in a plan or an apply.
type TableRun struct {
	Row ledger.Row
	vacuum.Result
	// Forbidden is why the policy or an exclusion lets no command delete from it.
	Forbidden string
	// Err is a [*vacuum.Refusal], or a failure.
	Err error
}

// Plan finds and relists the tables, and gives out the files that a vacuum of each would delete.
// It goes on past a table that fails. The error is that of the search, which may have found some all the same.
func (e *Engine) Plan(ctx context.Context, selection Selection, options planfile.Options, out *planfile.Writer, progress job.Progress) (runs []TableRun, _ error) {
	var tables, fresh []address.Table
	var failures []error
	for _, folder := range selection.Folders {
		found, unadopted, err := e.findTables(ctx, folder, selection.Match)
		tables, fresh, failures = append(tables, found...), append(fresh, unadopted...), append(failures, err)
	}
	if err := e.checkOtherLedgersFirst(ctx, fresh, selection); err != nil {
		return nil, err
	}
	failures = append(failures, e.readReferences(ctx, fresh, progress))
	shared := vacuum.Options{OlderFiles: options.OlderFiles, Cleanup: options.Cleanup, Search: e.sharedSearcher()}
	planned := map[address.Table]bool{}
	for len(tables) > 0 && ctx.Err() == nil {
		some := make([]TableRun, len(tables))
		e.eachTable(ctx, "planning tables", tables, progress, func(i int) bool {
			some[i] = e.planTable(ctx, tables[i], shared, out)
			return some[i].Stopped == ""
		})
		for _, table := range tables {
			planned[table] = true
		}
		runs, tables = append(runs, some...), nil
		// A table inside another shows only in that one's listing.
		for _, folder := range selection.Folders {
			known, err := e.withKnown(ctx, nil, folder, selection.Match)
			tables, failures = append(tables, slices.DeleteFunc(known, func(t address.Table) bool { return planned[t] })...), append(failures, err)
		}
	}
	return runs, cmp.Or(context.Cause(ctx), errors.Join(failures...))
}

func (e *Engine) planTable(ctx context.Context, table address.Table, options vacuum.Options, out *planfile.Writer) TableRun {
	files := out.Table(table)
	options.Report = func(file vacuum.File) {
		if file.Outcome == schema.Planned {
			files.Add(planfile.File{Path: file.Path, Bytes: file.Bytes, ETag: file.ETag, State: string(file.State)})
		}
	}
	run := e.runTable(ctx, table, options)
	if run.Err == nil {
		run.Err = files.Commit()
	}
	return run
}

// runTable is the vacuum command on one of many tables.
func (e *Engine) runTable(ctx context.Context, table address.Table, options vacuum.Options) (run TableRun) {
	run.Result, run.Err = e.Vacuum(ctx, table, Request{Options: options})
	row, err := e.Ledger.Row(ctx, table.Account, table.String())
	if run.Row = row; err != nil {
		run.Row = ledger.Row{Account: table.Account, Table: table.String(), Version: -1, Status: schema.StatusBlocked}
	}
	orders, err := e.Ledger.Orders(ctx)
	if err != nil {
		run.Err = cmp.Or(run.Err, err)
		return run
	}
	run.Forbidden = e.forbids(orders, table, false)
	if run.Stopped != "" && run.Err == nil {
		run.Err = fmt.Errorf("it stopped early (%s); run the command again", run.Stopped)
	}
	return run
}
