package schema

import (
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Step is one thing that a job does to a table.
type Step int

// The steps, in the order of their priority.
const (
	Idle Step = iota
	RecordOutcomes
	FollowCommits
	ContinueFullScan
	StartFullScan
	NotifyClones
	CountDue
	RunVacuum
)

// Done is the steps that a job has taken and need not repeat.
type Done struct {
	Followed, Refused, Counted, Vacuumed bool
	Scans                                int
}

// maxScans ends a job whose full scans keep calling for another. The next job goes on.
const maxScans = 3

// Next says what a job does next. NeighboursChanged means that the registry and
// the totals disagree about this table or those inside it. Cleanup is what the app's settings ask for.
func (t Totals) Next(now time.Time, done Done, neighboursChanged bool, cleanup Cleanup) Step {
	vacuumHasWork := t.Unplanned() || t.CleanupDue(cleanup) != Cleanup{}
	tryLog := !t.Delta.Following && !done.Refused && !now.Before(t.Delta.RetryAt)
	switch {
	case t.Vacuum.Pending != "":
		return RecordOutcomes
	case t.Delta.Blockers.Has(TooLarge) && done.Refused:
		return Idle
	case t.Delta.Following && !done.Followed:
		return FollowCommits
	case t.FullScan.Active && (t.Delta.Following || t.Layout.NoLog):
		return ContinueFullScan
	case done.Scans < maxScans && (t.NeedsListing(neighboursChanged) || tryLog):
		return StartFullScan
	case t.PendingWork.Clones:
		return NotifyClones
	case !done.Counted:
		return CountDue
	case !done.Vacuumed && t.mayPlan(now) && vacuumHasWork && !now.Before(t.Vacuum.RestUntil):
		return RunVacuum
	}
	return Idle
}

// mayPlan lets a table through that only other tables block, since a plan asks about those afresh.
func (t Totals) mayPlan(now time.Time) bool {
	return t.Delta.Complete() && !t.Syncing() && !t.PendingWork.Relist && len(t.Blockers(now).Without(FromOthers)) == 0
}

// NeedsListing reports whether the rows must be compared with storage.
func (t Totals) NeedsListing(neighboursChanged bool) bool {
	return t.PendingWork.Relist || t.FullScan.Active || t.ListedAt.IsZero() || neighboursChanged
}

// Unplanned reports whether files are due that the automatic vacuum has not looked at.
func (t Totals) Unplanned() bool {
	return t.Due.Files > 0 && (t.Retained.Planned < t.Retained.Through || t.Graced.Planned < t.Graced.Through)
}

// NextVacuumAt is when the automatic vacuum will next have work, or zero.
func (t Totals) NextVacuumAt() time.Time {
	next := t.nextDueAt()
	if t.Unplanned() {
		next = classify.Earliest(next, t.ReconciledAt)
	}
	if !next.IsZero() && next.Before(t.Vacuum.RestUntil) {
		return t.Vacuum.RestUntil
	}
	return next
}

func (t Totals) nextDueAt() (next time.Time) {
	for _, clock := range classify.Clocks {
		next = classify.Earliest(next, t.Periods().DueAt(classify.Wait{Clock: clock, Since: t.Watermark(clock).Next}))
	}
	return next
}

// Unfinished reports whether a job has something left to do.
func (t Totals) Unfinished() bool {
	return t.PendingWork != PendingWork{} || t.FullScan.Active || t.Vacuum.Pending != "" ||
		!t.Delta.Following && !t.Layout.NoLog
}

// BusyWithoutEvents reports whether the last job found the table in a run of commits that no
// event announced. The timer then follows it, until it has been quiet for a while.
func (t Totals) BusyWithoutEvents() bool {
	return t.Delta.Cursor.Version-t.AnnouncedVersion >= runOfCommits && t.committedWithin(15*time.Minute)
}

// listedWhileBusy earns a table one more look, since adoption cannot tell whether it raises events.
// One that was written in a single burst is not busy.
func (t Totals) listedWhileBusy() bool {
	isStream := t.Delta.Cursor.Version >= runOfCommits && t.Delta.CommittedAt.Sub(t.Layout.CreatedAt) > 30*time.Second
	return isStream && !t.ListedAt.Before(t.JobAt) && t.committedWithin(time.Minute)
}

const runOfCommits = 10

// committedWithin counts back from the start of the last job.
func (t Totals) committedWithin(d time.Duration) bool {
	return t.Delta.Following && t.JobAt.Sub(t.Delta.CommittedAt) < d
}

// WorkAt is when the table needs a job, apart from relists and vacuums, or zero.
func (t Totals) WorkAt(now time.Time) (at time.Time) {
	switch {
	case t.Lease.Holder != "":
		return t.Lease.Until
	case t.Unfinished():
		return classify.Latest(now, t.NotBefore)
	case t.Delta.Deferred:
		at = t.Delta.RetryAt
	case t.BusyWithoutEvents(), t.listedWhileBusy():
		at = t.JobAt.Add(time.Minute)
	}
	if t.Hold.Active(now) { // what falls due meanwhile is counted as held
		if next := t.nextDueAt(); !next.IsZero() {
			at = classify.Earliest(at, classify.Latest(next, t.JobAt.Add(time.Hour)))
		}
	}
	if len(t.Findings) > 0 && t.mayPlan(now) { // a blocked row shows no NextVacuumAt
		at = classify.Earliest(at, t.NextVacuumAt())
	}
	for _, warning := range t.Warnings {
		if warning.From.After(now) {
			at = classify.Earliest(at, warning.From)
		}
	}
	return at
}

// Expired reports whether the table was dropped a week ago and holds nothing, so that it can leave the ledger.
func (t Totals) Expired(now time.Time) bool {
	droppedAWeekAgo := t.Delta.Dropped && !now.Before(t.Delta.RefusedAt.Add(7*24*time.Hour))
	return droppedAWeekAgo && !t.Hold.Active(now) && t.Physical().Files+t.Log.Files == 0
}
