package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/track"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// jobSpec is how a job is to run. The zero value is the app's.
type jobSpec struct {
	root              blobstore.Root
	relist, byCommand bool
	// rebuild means that a person has asked for one, which clears what waits for that.
	rebuild bool
	// trustCheckpoint reads the log again, with [job.Job.TrustCheckpoint].
	trustCheckpoint bool
	// brief makes it a brief job, on what the events' invocation has just read and written.
	brief    *track.News
	more     func() bool
	progress job.Progress
	// then runs once no step is left.
	then func(context.Context, *job.Job) error
}

// run takes a table's lease, and then its steps until none is left or time is up.
func (e *Engine) run(ctx context.Context, spec jobSpec) (*job.Job, error) {
	table := spec.root.Table
	if !e.Lake.Has(table.Account) {
		return nil, blobstore.ErrNotConfigured
	}
	partition, err := e.open(ctx, spec)
	if err != nil {
		return nil, err
	}
	orders, err := e.ordersFor(ctx, partition, spec.byCommand)
	if err != nil {
		return nil, err
	}
	name, err := e.catalogName(ctx, partition, spec.relist)
	if err != nil {
		return nil, err
	}
	j := &job.Job{Deps: e.Deps, Partition: partition, Root: spec.root, Orders: orders, More: spec.more, Progress: spec.progress}
	if spec.brief == nil {
		j.Deleter = e.Accounts[table.Account].Container(table.Container)
	}
	j.TrustCheckpoint = spec.trustCheckpoint
	j.Done.Vacuumed = spec.byCommand // commands never start the automatic vacuum
	start := func(t *schema.Totals, lease schema.Lease) {
		t.TakeLease(lease, e.Now().UTC(), spec.relist || e.relistDue(t), spec.byCommand)
		t.PendingWork.Rebuild = t.PendingWork.Rebuild || spec.trustCheckpoint
		if spec.rebuild {
			t.Warn(schema.Warning{Code: schema.DeletedUnderHold})
		}
		e.obey(t, orders)
		name(t)
	}
	return j, partition.WithLease(ctx, start, func(ctx context.Context) error {
		began, before := time.Now(), partition.Totals()
		done, err := e.takeSteps(ctx, j, spec)
		if id := partition.Totals().Delta.ID; err == nil && (id != before.Delta.ID || j.Done.Scans > 0) {
			err = e.Ledger.NoteRuled(ctx, orders, table, id)
		}
		if err != nil {
			return err
		}
		// Lines are billed, and that of a vacuum has the same figures.
		if vacuumed := done && j.Done.Vacuumed && partition.Totals().LastVacuumAt.After(before.LastVacuumAt); !vacuumed {
			e.logRow(ctx, "reconcile", j, "finished", done, "milliseconds", time.Since(began).Milliseconds())
		}
		if !done {
			return partition.Update(ctx, func(t *schema.Totals) { t.Request(schema.PendingWork{Reconcile: true}, 0) })
		}
		if spec.then == nil {
			return nil
		}
		return spec.then(ctx, j)
	})
}

func (e *Engine) relistDue(t *schema.Totals) bool {
	return !t.FullScan.Active && !e.Now().Before(t.ListedAt.Add(e.Settings.RelistInterval))
}

func (e *Engine) open(ctx context.Context, spec jobSpec) (*ledger.Partition, error) {
	if spec.brief != nil {
		return spec.brief.Partition, nil
	}
	return e.Ledger.Open(ctx, spec.root.Table)
}

func (e *Engine) registry(ctx context.Context, spec jobSpec) (*ledger.Registry, error) {
	if spec.brief != nil {
		return spec.brief.Registry, nil
	}
	return e.Ledger.Registry(ctx, spec.root.Table)
}

func (e *Engine) takeSteps(ctx context.Context, j *job.Job, spec jobSpec) (done bool, err error) {
	registry, err := e.registry(ctx, spec)
	tracker := track.NewTracker(j, registry, e.keep(j, spec.byCommand))
	for done = true; done && err == nil; {
		step := j.Partition.Totals().Next(e.Now(), j.Done, tracker.NeighboursChanged(), e.Settings.Cleanup)
		if spec.brief != nil && !isBriefStep(step) {
			return false, nil
		}
		switch step {
		case schema.RecordOutcomes:
			err = vacuum.Recover(ctx, j)
		case schema.ContinueFullScan:
			done, err = tracker.ContinueFullScan(ctx)
		case schema.FollowCommits:
			done, err = tracker.FollowCommits(ctx)
		case schema.StartFullScan:
			done, err = tracker.StartFullScan(ctx)
		case schema.NotifyClones:
			err = tracker.NotifyClones(ctx)
		case schema.CountDue:
			done, err = tracker.CountDue(ctx)
		case schema.RunVacuum:
			done, err = e.vacuumAutomatically(ctx, j)
		case schema.Idle:
			return true, nil
		}
	}
	return false, err
}

func (e *Engine) workOnTable(ctx context.Context, root blobstore.Root, more func() bool) ([]Task, error) {
	j, err := e.run(ctx, jobSpec{root: root, more: more, progress: job.Silent})
	if errors.Is(err, ledger.ErrBusy) {
		return nil, nil // the lease's holder, or else the timer, sees to the pending work
	}
	if err == nil && j.Partition.Totals().Expired(e.Now()) {
		return tasksFor(j.Woken, false), e.forgetIfEmpty(ctx, root)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", root.Table, err)
	}
	return tasksFor(followUps(j), false), nil
}

func (e *Engine) logRow(ctx context.Context, message string, j *job.Job, more ...any) {
	row, level := j.Partition.Row(), slog.LevelInfo
	if row.Status == schema.StatusBlocked {
		level = slog.LevelWarn
	}
	e.Log.Log(ctx, level, message, append([]any{
		"account", row.Account, "table", row.Table, "version", row.Version, "status", row.Status, "reason", row.Reason,
		"logicalBytes", row.LogicalBytes, "physicalBytes", row.PhysicalBytes, "driftBytes", row.DriftBytes,
		"reclaimableBytes", row.ReclaimableBytes, "reclaimedBytes", row.ReclaimedBytes, "attention", row.Attention, "owner", row.Owner,
	}, more...)...)
}
