// Package vacuum deletes the files whose retention has passed. The ledger
// supplies the names; the log, freshly read, and storage itself decide.
package vacuum

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/search"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Options choose a vacuum. The zero value is a dry run of all that is due.
type Options struct {
	Delete bool
	// Settings replace those that the table's totals have, for this run.
	Settings *schema.VacuumSettings
	// Retention replaces the retention in force. A shorter one needs SkipRetentionCheck.
	Retention          *time.Duration
	SkipRetentionCheck bool
	// OlderFiles also takes the files that only their dates keep; see [verdict.Rules].
	OlderFiles bool
	// Cleanup also takes expired log files, or empty folders.
	schema.Cleanup
	// AsOf plans for another moment. It never deletes.
	AsOf time.Time
	// Automatic goes on from where the last automatic vacuum stopped, and leaves out
	// the files whose delete failed a short while ago.
	Automatic bool
	// Search, if given, looks for clones and streams before anything is planned.
	Search *search.Searcher
	// StreamGrace replaces the one that the table's rows go by.
	StreamGrace *time.Duration
	// Only, if given, says which files may be candidates.
	Only func(path string, bytes int64, etag string) bool
	// Actor is who the audit names. Its Override is Retention as it was typed, and is dropped unless that is shorter.
	Actor schema.Actor
	// Report, if given, is told of every file that was planned or kept.
	Report func(File)
}

// File is a candidate and what became of it. One that was never planned has no outcome.
type File struct {
	verdict.Finding
	Outcome   schema.Outcome `json:",omitzero"`
	WrittenAt time.Time      `json:"-"`
	ETag      string         `json:"-"`
	// RemovedIn is the version that removed it, or 0.
	RemovedIn int64 `json:"-"`
}

// Result is how far a vacuum came.
type Result struct {
	schema.Run
	// Through is the last index key dealt with on each clock.
	Through map[classify.Clock]string
	// Paused means that time ran out, and Stopped says why it ended early otherwise.
	Paused  bool
	Stopped string
	// Waiting means that it stopped for another table's job, and can go on after that.
	Waiting bool
	// LimitedUntil is set if the day's limit kept files that are due, and is when it lets the next one go.
	LimitedUntil time.Time
	// Held are the kept files that a pin, a stream, another table or the oldest version needs.
	Held int64
	// NextDue is when the first file falls due that was too young to be a candidate.
	NextDue time.Time
	// Lost are files that a commit added just as they were deleted.
	Lost []string
	// Warnings are what the vacuum had to go on without.
	Warnings []string
	// Clutter is the part of Planned that is no data file.
	Clutter schema.Clutter
	// LogStart is the version that the log begins with after its clean-up, or 0.
	LogStart int64
	// Notes say what keeps expired log files or empty folders.
	Notes []string
}

// Refusal means that the table may not be vacuumed as asked.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

type run struct {
	*job.Job
	Options
	result  Result
	sources evidence.Sources
	rules   verdict.Rules
	// asStored means that files are judged by the same clock and periods as in the ledger.
	asStored bool
	// resumable means that another job can go on from where this one stops.
	resumable bool
	startedAt time.Time
	// leftSome means that candidates were left for a later search.
	leftSome bool
	// overridden is the retention in force, if this run goes below it.
	overridden time.Duration
	// halted means that a file of a plan that goes in order has stayed.
	halted bool
	// taken counts the planned data files of each folder, if empty folders go too.
	taken map[string]int
}

// moveGrace is how long Event Grid may take to tell of a clone's new place.
const moveGrace = 24 * time.Hour

func newRun(ctx context.Context, j *job.Job, options Options) (r *run, err error) {
	r = &run{Job: j, Options: options, result: Result{Through: map[classify.Clock]string{}}, sources: evidence.SourcesOf(j.Deps, j.Partition, j.Orders)}
	sources, t := &r.sources, &r.sources.Totals
	r.startedAt, r.taken, sources.Asked = sources.At, map[string]int{}, new(evidence.AskedFolders)
	storedGrace := sources.StreamGrace
	sources.StreamGrace = *cmp.Or(options.StreamGrace, &storedGrace)
	settings := *cmp.Or(options.Settings, &t.VacuumSettings)
	sources.Periods, sources.Floor, sources.More = t.PeriodsUnder(settings), settings.Floor, j.More
	if retention := options.Retention; retention != nil {
		if *retention < sources.Periods.Retention && !options.SkipRetentionCheck {
			return r, cmp.Or(r.checkStatus(true), error(&Refusal{fmt.Sprintf("--retain %.6gh is shorter than the retention in force, %.6gh: readers, time travel and RESTORE may "+
				"still need those files; add --no-retention-check if you are sure that none does", retention.Hours(), sources.Periods.Retention.Hours())}))
		}
		if inForce := sources.Periods.Retention; *retention < inForce {
			r.Actor.Override, r.overridden = cmp.Or(r.Actor.Override, retention.String()), inForce
		} else {
			r.Actor.Override = ""
		}
		sources.Periods.Retention = *retention
	}
	if !options.AsOf.IsZero() {
		sources.At, r.Delete = options.AsOf, false
	}
	if r.Report == nil {
		r.Report = func(File) {}
	}
	r.asStored = options.AsOf.IsZero() && sources.Periods == t.Periods() && sources.StreamGrace == storedGrace
	// What a limit lets through can only be told from the oldest file on.
	r.resumable = options.Automatic && (r.Delete || !settings.Limited())
	if options.Automatic {
		sources.DropGrace = moveGrace
	}
	if r.rules, err = evidence.ReadRules(ctx, *sources, j.Partition, settings); err != nil || !r.resumable {
		return r, err
	}
	for _, clock := range classify.Clocks {
		r.result.Through[clock] = t.Watermark(clock).Planned
	}
	r.result.Run, err = j.Partition.PausedVacuum(ctx)
	return r, err
}

// checkStatus refuses a table that is blocked or held. If a plan follows, that asks about other tables afresh.
func (r *run) checkStatus(planFollows bool) error {
	t := r.Partition.Totals()
	status, reason := t.Status(r.Now())
	onlyByOthers := status == schema.StatusBlocked && len(t.Blockers(r.Now()).Without(schema.FromOthers)) == 0
	if status == schema.StatusOK || planFollows && onlyByOthers {
		return nil
	}
	return &Refusal{reason}
}

// Run vacuums a reconciled table. The result counts what was done even when there is an error too.
func Run(ctx context.Context, j *job.Job, options Options) (Result, error) {
	r, err := newRun(ctx, j, options)
	for more := true; more && err == nil; {
		more, err = r.next(ctx)
	}
	if err == nil && options.OlderFiles {
		err = r.takeOlderFiles(ctx)
	}
	if err == nil && options.Logs && !r.ended() {
		err = r.cleanLog(ctx)
	}
	if err == nil && options.Folders && !r.ended() {
		err = r.removeFolders(ctx)
	}
	return r.result, err
}

// next plans and carries out the oldest candidates that are left, and reports whether to go on.
func (r *run) next(ctx context.Context) (goOn bool, _ error) {
	candidates, more, err := r.candidates(ctx)
	if err = cmp.Or(err, r.checkStatus(len(candidates) > 0)); err != nil || len(candidates) == 0 {
		return false, err
	}
	if candidates, err = r.searchFirst(ctx, candidates); err != nil || len(candidates) == 0 {
		return false, err
	}
	plan, err := r.newPlan(ctx, candidates)
	if err == nil {
		err = r.execute(ctx, plan)
	}
	if r.leftSome && r.result.Stopped == "" && !r.result.Paused {
		r.result.Stopped = leftForNextSearch
	}
	if err != nil || r.ended() || !more {
		return false, err
	}
	r.result.Paused = r.resumable && !r.More()
	return !r.result.Paused, nil
}

func (r *run) ended() bool {
	return r.result.Stopped != "" || r.result.Paused || !r.result.LimitedUntil.IsZero()
}

// candidates returns the next index entries that are due, oldest first, and
// whether there are more.
func (r *run) candidates(ctx context.Context) (due []ledger.Entry, more bool, err error) {
	maxCandidates := r.Limits.OrDefault().Candidates
	for _, clock := range classify.Clocks {
		read := 0
		for entry, err := range r.Partition.WaitingDueFirst(ctx, clock, r.result.Through[clock]) {
			if err != nil {
				return nil, false, err
			}
			if !r.rules.Due(entry.Wait(), r.sources.At) {
				r.result.NextDue = classify.Earliest(r.result.NextDue, r.rules.DueAt(entry.Wait()))
				break
			}
			resting := r.Automatic && entry.RetryAt.After(r.sources.At)
			if resting || r.leftOut(entry) {
				continue
			}
			if read++; read > maxCandidates {
				more = true
				break
			}
			due = append(due, entry)
		}
	}
	slices.SortFunc(due, ledger.OldestFirst)
	first := evidence.Affordable(&r.sources.Totals, due[:min(len(due), maxCandidates)])
	return first, more || len(first) < len(due), nil
}

func (r *run) leftOut(entry ledger.Entry) bool {
	return r.Only != nil && !r.Only(entry.Path, entry.Bytes, entry.BlobETag)
}

// stop ends the vacuum early, and asks for the job that can clear the cause.
func (r *run) stop(ctx context.Context, why string, work schema.PendingWork) error {
	r.result.Stopped = why
	return r.Partition.Update(ctx, func(t *schema.Totals) { t.Request(work, 0) })
}
