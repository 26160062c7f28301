package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/planfile"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// Applied is what became of one table's part of a plan.
type Applied struct {
	TableRun
	// KeptFiles are still stored, and ChangedFiles are those of them that were written again since the plan.
	// GoneFiles were deleted before, as by an earlier run.
	KeptFiles, ChangedFiles, GoneFiles int64
	// Example is one file that the gate kept, if it saw any.
	Example vacuum.File
}

// ApplyRequest is how a plan is carried out.
type ApplyRequest struct {
	DryRun   bool
	By       string
	Progress job.Progress
}

// PlanHeader names this ledger in a plan.
func (e *Engine) PlanHeader(ctx context.Context) (planfile.Header, error) {
	orders, err := e.Ledger.Orders(ctx)
	if err != nil {
		return planfile.Header{}, err
	}
	return planfile.Header{Ledger: e.Settings.LedgerTable, LedgerID: orders.ID()}, nil
}

// CheckPlan refuses a plan that another ledger made, since that one may know of holds that this one does not.
func (e *Engine) CheckPlan(ctx context.Context, plan *planfile.Plan) error {
	own, err := e.PlanHeader(ctx)
	if err != nil {
		return err
	}
	if own.LedgerID != plan.LedgerID {
		return &vacuum.Refusal{Reason: fmt.Sprintf("another ledger made this plan: %.63s (%.12s), and this is %s (%.12s); "+
			"set LEDGER_STORAGE and LEDGER_TABLE as they were then, or make a new plan", plan.Ledger, cmp.Or(plan.LedgerID, "empty"), own.Ledger, cmp.Or(own.LedgerID, "empty"))}
	}
	for _, section := range plan.Sections {
		if !e.Lake.Has(section.Table.Account) {
			return &vacuum.Refusal{Reason: fmt.Sprintf("the plan has tables of the account %.40q, which is not in LAKE_STORAGE; add it", section.Table.Account)}
		}
	}
	return nil
}

// Apply vacuums each table of a plan, with the plan's files as the only candidates. It goes on past a table that fails.
func (e *Engine) Apply(ctx context.Context, plan *planfile.Plan, request ApplyRequest) ([]Applied, error) {
	if err := e.CheckPlan(ctx, plan); err != nil {
		return nil, err
	}
	tables := make([]Applied, len(plan.Sections))
	roots := make([]address.Table, len(tables))
	for i, section := range plan.Sections {
		roots[i] = section.Table
	}
	shared := vacuum.Options{
		Delete: !request.DryRun, OlderFiles: plan.OlderFiles, Cleanup: plan.Cleanup, Search: e.sharedSearcher(),
		Actor: schema.Actor{By: request.By, Via: schema.ViaApply, Plan: plan.Digest},
	}
	e.eachTable(ctx, "applying the plan to tables", roots, request.Progress, func(i int) bool {
		tables[i].apply(ctx, e, plan, plan.Sections[i], shared)
		return tables[i].Stopped == "" || len(tables[i].Lost) > 0
	})
	return tables, context.Cause(ctx)
}

func (a *Applied) apply(ctx context.Context, e *Engine, plan *planfile.Plan, section planfile.Section, options vacuum.Options) {
	files, err := plan.Set(section)
	if err != nil {
		a.Row.Account, a.Row.Table, a.Err = section.Table.Account, section.Table.String(), err
		return
	}
	earlier := a.Deleted // in a first turn that stopped
	options.Only, options.Report = files.Has, func(file vacuum.File) {
		if file.Outcome == "" || file.Outcome == schema.Kept || file.Outcome == schema.Failed {
			a.Example = file
		}
	}
	a.TableRun = e.runTable(ctx, section.Table, options)
	a.Deleted, a.Planned = a.Deleted.Plus(earlier), a.Planned.Plus(earlier)
	accounted := a.Failed.Files // of those that are still stored
	if !options.Delete && a.Forbidden != "" {
		a.Run = schema.Run{}
	} else if !options.Delete {
		accounted = a.Planned.Files
	}
	a.KeptFiles, a.ChangedFiles, a.GoneFiles = section.Files-a.Deleted.Files-accounted, 0, 0
	if a.KeptFiles > 0 && ctx.Err() == nil {
		root := e.Lake.Root(section.Table)
		stored, changed, err := countStored(ctx, root, files)
		if a.Err = cmp.Or(a.Err, err); err == nil {
			kept := max(stored-accounted, 0)
			a.KeptFiles, a.ChangedFiles, a.GoneFiles = kept, changed, a.KeptFiles-kept
		}
	}
}

// countStored tells a file that was kept from one that is gone, since neither need be a candidate.
func countStored(ctx context.Context, root blobstore.Root, files planfile.Set) (stored, changed int64, _ error) {
	for page, err := range root.Pages(ctx, blobstore.Query{}) {
		if err != nil {
			return 0, 0, err
		}
		for _, blob := range slices.Concat(page.Blobs, page.Directories) {
			if !files.Lists(blob.Name) {
				continue
			}
			if stored++; !files.Has(blob.Name, blob.Bytes, blob.ETag) {
				changed++
			}
		}
	}
	return stored, changed, nil
}
