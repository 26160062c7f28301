package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/search"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// vacuum is the one driver of the automatic vacuum and the command.
func (e *Engine) vacuum(ctx context.Context, j *job.Job, mode schema.Mode, options vacuum.Options) (vacuum.Result, error) {
	options.Delete = mode == schema.Delete
	result, err := vacuum.Run(ctx, j, options)
	if result.Paused && err == nil {
		return result, nil
	}
	// What was deleted before an interruption still belongs in the history.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	var failure error
	if result.Deleted.Files+result.Failed.Files > 0 {
		failure = j.Partition.AddPoint(ctx, schema.Vacuumed, result.Run)
	}
	switch recount := j.Partition.Totals().HasSideFiles || !options.Automatic && result.Deleted.Files > 0; {
	case failure != nil || err != nil:
	case recount:
		_, failure = j.Partition.AdvanceWatermarks(ctx, e.Now().UTC(), j.More)
	default:
		failure = j.Partition.FindRetainedUntil(ctx)
	}
	e.logRow(ctx, "vacuum", j, "mode", mode, "plannedFiles", result.Planned.Files, "plannedBytes", result.Planned.Bytes,
		"deletedFiles", result.Deleted.Files, "deletedBytes", result.Deleted.Bytes,
		"failedFiles", result.Failed.Files, "keptFiles", result.Kept.Files, "stopped", result.Stopped)
	return result, cmp.Or(failure, err)
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*vacuum.Refusal](err)
	return refused
}

// CommandSearcher returns nil if the search is off. The vacuums of one command can share it.
func (e *Engine) CommandSearcher() *search.Searcher {
	if !e.Settings.Search {
		return nil
	}
	return &search.Searcher{Interval: e.Settings.RelistInterval, ByCommand: true}
}

func (e *Engine) appSearcher(mode schema.Mode) *search.Searcher {
	if !e.Settings.Search {
		return nil
	}
	return &search.Searcher{Interval: e.Settings.RelistInterval, Patient: mode == schema.DryRun}
}

// vacuumAutomatically reports false if time ran out.
func (e *Engine) vacuumAutomatically(ctx context.Context, j *job.Job) (done bool, err error) {
	j.Done.Vacuumed = true
	now, inForce := e.Now().UTC(), j.Partition.Totals().VacuumSettings
	mode := inForce.Mode
	if mode != schema.DryRun {
		if inForce.Tighten(e.Settings.VacuumFor(j.Root.Table)) != inForce { // an instance with older settings published last
			return true, e.noteDelay(ctx, j, "two instances of the app have different settings")
		}
		if err := e.requireCatalog(ctx); isRefusal(err) { // the timer tries again
			return true, e.noteDelay(ctx, j, err.Error())
		} else if err != nil {
			return true, err
		}
		if discovered, err := e.discoveredOnce(ctx, j); err != nil || !discovered {
			return true, cmp.Or(err, e.noteDelay(ctx, j, "the first search of DISCOVER_PREFIXES has not ended; `deltaledger doctor` may say why"))
		}
	}
	result, err := e.vacuum(ctx, j, mode, vacuum.Options{
		Automatic: true, Cleanup: j.Partition.Totals().CleanupDue(e.Settings.Cleanup),
		Search: e.appSearcher(mode), Actor: schema.Actor{By: "the app", Via: schema.ViaApp},
	})
	if err != nil && !isRefusal(err) {
		return false, err
	}
	if result.Stopped != "" && err == nil {
		if err := e.noteDelay(ctx, j, result.Stopped); err != nil || result.Waiting { // the timer tries again
			return true, err
		}
	}
	if result.Paused {
		return false, j.Partition.PauseVacuum(ctx, result.Run, result.Through)
	}
	after, stopped := j.Partition.Totals(), result.Stopped != "" || err != nil
	plan, published := schema.Plan{At: now, Count: result.Planned, Orphans: result.Orphans}, after.Vacuum.PublishedDigest
	switch {
	case stopped:
		plan = schema.Plan{}
	case mode != schema.Delete:
		if !after.VacuumSettings.Limited() { // it looked only at what is new, and took out of the rest whatever it would keep
			plan.Count, plan.Orphans = after.Due.Count, after.Due.Orphans
		}
		if err := j.Partition.AddPoint(ctx, schema.DryPlan, schema.Run{Planned: plan.Count, Orphans: plan.Orphans}); err != nil {
			return false, err
		}
		if mode == schema.Publish && published != after.Due.Digest {
			if err := e.publish(ctx, j, plan); err != nil {
				return false, err
			}
			published = after.Due.Digest
		}
	}
	restUntil, limited := now.Add(inForce.Interval), mode == schema.Delete && !result.LimitedUntil.IsZero()
	if limited {
		restUntil = classify.Latest(restUntil, result.LimitedUntil)
	}
	return true, j.Partition.Update(ctx, func(t *schema.Totals) { t.FinishVacuum(restUntil, stopped || limited, plan, published) })
}

func (e *Engine) noteDelay(ctx context.Context, j *job.Job, why string) error {
	return j.Partition.Update(ctx, func(t *schema.Totals) { t.NoteDelay(e.Now(), why) })
}

func (e *Engine) publish(ctx context.Context, j *job.Job, plan schema.Plan) error {
	if plan.Files == 0 {
		return nil
	}
	if e.Publish == nil {
		return errors.New("this instance has no VACUUM_TOPIC_ENDPOINT to publish to")
	}
	table, t := j.Root.Table, j.Partition.Totals()
	held, err := heldFromPlainVacuum(ctx, j)
	if err != nil {
		return err
	}
	id := fmt.Sprintf("%s-%d-%x", ledger.KeyOf(table.Account + "/" + table.String())[1:17], plan.Files, t.Due.Digest)
	return e.Publish(ctx, id, e.Now(), eventgrid.VacuumDue{
		TableURL: e.URL(table), Account: table.Account, Table: table.String(), Version: t.Delta.Cursor.Version,
		Files: plan.Files, Bytes: plan.Bytes, RetentionHours: t.Periods().Retention.Hours(), HeldFiles: held,
	})
}

// heldFromPlainVacuum counts the files that somebody needs and Spark's VACUUM would take, which goes by the table's own retention alone.
func heldFromPlainVacuum(ctx context.Context, j *job.Job) (int64, error) {
	t := j.Partition.Totals()
	if periods := t.Periods(); t.Delta.Retention >= max(periods.Retention, periods.Grace) {
		return t.Due.Held.Files, nil
	}
	plain := schema.VacuumSettings{Floor: t.VacuumSettings.Floor}
	result, err := vacuum.Run(ctx, j, vacuum.Options{Settings: &plain, Retention: &t.Delta.Retention, SkipRetentionCheck: true})
	if err == nil && result.Stopped != "" {
		err = errors.New(result.Stopped)
	}
	return result.Held, err
}

// URL is a table's address as Spark takes it: literal, not percent-encoded.
func (e *Engine) URL(table address.Table) string {
	return "abfss://" + table.Container + "@" + e.Accounts[table.Account].Host() + "/" + table.Path
}

// Request is a vacuum that a person asks for.
type Request struct {
	vacuum.Options
	// HandOff means that the plan of this dry run is for another engine to carry out.
	HandOff  bool
	Progress job.Progress
}

// forbids says why an exclusion or the policy keeps a command from deleting or handing off, if it does.
func (e *Engine) forbids(orders *ledger.Orders, table address.Table, handOff bool) string {
	if e.Settings.Exclude.Match(table) {
		return "VACUUM_EXCLUDE matches this table; take it out of that setting"
	}
	return orders.Forbids(table, handOff)
}

// forbidden returns the refusal of a command that an exclusion or the policy keeps from deleting.
func (e *Engine) forbidden(orders *ledger.Orders, table address.Table, request Request) error {
	reason := e.forbids(orders, table, !request.Delete)
	if reason == "" || !request.Delete && !request.HandOff {
		return nil
	}
	return &vacuum.Refusal{Reason: fmt.Sprintf("%s, or only look with `deltaledger vacuum %s --dry-run`", reason, schema.ShellQuote(table.String()))}
}

// Vacuum relists a table and vacuums it now, whatever the mode. The error is a
// [*vacuum.Refusal] if the table may not be vacuumed as asked.
func (e *Engine) Vacuum(ctx context.Context, table address.Table, request Request) (result vacuum.Result, err error) {
	root, err := e.existing(ctx, table)
	if err == nil && (request.Delete || request.HandOff) {
		err = e.requireCatalog(ctx)
	}
	if err != nil {
		return result, err
	}
	warnings, err := e.CheckOtherLedgers(ctx, table)
	if err != nil {
		return result, err
	}
	defer func() { result.Warnings = append(warnings, result.Warnings...) }()
	if request.Search == nil {
		request.Search = e.CommandSearcher()
	}
	mode := schema.DryRun
	if request.Delete {
		mode = schema.Delete
	}
	var refusal error // which is no failure of the job
	spec := jobSpec{root: root, progress: request.Progress, then: func(ctx context.Context, j *job.Job) (err error) {
		if err = e.forbidden(j.Orders, table, request); err == nil {
			request.Settings = new(e.runSettings(j.Orders, j.Partition.Totals()))
			request.StreamGrace = new(e.runStreamGrace(j.Orders, table.Account))
			result, err = e.vacuum(ctx, j, mode, request.Options)
		}
		if refusal = nil; isRefusal(err) {
			refusal, err = err, nil
		}
		return err
	}}
	err = e.runNow(ctx, spec)
	for turn := 0; err == nil && result.Waiting && turn < maxFollowUps; turn++ { // for a job that has now run
		err = e.runNow(ctx, spec)
	}
	return result, cmp.Or(err, refusal)
}
