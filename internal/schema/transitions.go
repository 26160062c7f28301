package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// A transition runs again when its write meets another's, and may then find
// itself already applied. So each gives the same result when it is repeated.

// Request asks for work. Version is the highest commit that an event announced, or 0.
func (t *Totals) Request(work PendingWork, version int64) {
	t.PendingWork.Add(work)
	t.AnnouncedVersion = max(t.AnnouncedVersion, version)
}

// maxDeaths is how many jobs in a row may die before the table is left alone for a while.
const maxDeaths = 3

// TakeLease starts a job, which will see every commit announced so far. A lease that was
// never released shows that its job died. If jobs keep dying, they may be taking others
// with them, so the lease is not taken until a pause has passed, unless a person insists.
func (t *Totals) TakeLease(lease Lease, now time.Time, relist, insist bool) {
	if t.Lease.Holder != "" && t.Lease.Holder != lease.Holder {
		if t.Deaths, t.Lease, t.PendingWork.Reconcile = t.Deaths+1, (Lease{}), true; t.FullScan.Active {
			t.FullScan.Deaths++
		}
		if t.Deaths >= maxDeaths {
			t.NotBefore = now.Add(min(10*time.Minute<<min(t.Deaths-maxDeaths, 8), 24*time.Hour))
			t.Failure = fmt.Sprintf("%d jobs in a row died while %s, most likely for lack of memory; the next starts %s",
				t.Deaths, t.activity(), classify.Moment(t.NotBefore))
		}
	}
	if now.Before(t.NotBefore) && !insist {
		return
	}
	t.Lease, t.JobAt, t.NotBefore = lease, now, time.Time{}
	t.PendingWork.Reconcile, t.PendingWork.Relist = false, t.PendingWork.Relist || relist
	t.Delta.Deferred = t.Delta.Unreadable() // until a step tries the log
}

func (t *Totals) activity() string {
	switch {
	case t.Vacuum.Pending != "":
		return "deleting files"
	case t.FullScan.Active:
		return "counting the table's files"
	}
	return "reading its log"
}

// ReleaseLease ends the holder's job. One that failed or was cancelled is asked for again.
func (t *Totals) ReleaseLease(holder string, outcome error) {
	if t.Lease.Holder != holder {
		return
	}
	t.Lease, t.Failure, t.Deaths = Lease{}, "", 0
	t.PendingWork.Reconcile = t.PendingWork.Reconcile || outcome != nil
	if outcome != nil && !errors.Is(outcome, context.Canceled) {
		t.Failure, t.Failures = outcome.Error(), t.Failures+1
	} else if outcome == nil {
		t.Failures = 0
	}
}

// Obey copies what is in force into the totals. If the orders are lost, the old
// copy stays, since it is all that is left of them.
func (t *Totals) Obey(f InForce, deployed bool) {
	if t.OrdersLost = f.Lost; f.Lost != "" {
		return
	}
	if f.Settings != t.VacuumSettings { // all that is due is looked at again
		t.Vacuum.RestUntil, t.Retained.Planned, t.Graced.Planned = time.Time{}, "", ""
		t.PendingWork.Reconcile = t.PendingWork.Reconcile || t.Lease.Holder == ""
	}
	if f.Pins != t.Pins { // a clone's pins also keep files of its source
		t.NotifiedPresence = ""
		t.Warn(Warning{Code: PinAtRisk})
	}
	mayCleanUpNow := f.Settings.Mode == Delete && t.VacuumSettings.Mode != Delete && t.Clutter != Clutter{}
	t.PendingWork.Relist = t.PendingWork.Relist || f.Pins != t.Pins || f.Settings.KeepOrphans != t.Layout.KeepOrphans || mayCleanUpNow
	t.VacuumSettings, t.Hold, t.Pins, t.Layout.KeepOrphans = f.Settings, f.Hold, f.Pins, f.Settings.KeepOrphans
	t.SettingsAreDeployed = t.SettingsAreDeployed || deployed
}

// Follow takes in the commits that a job has applied. A new layout judges old files
// differently, so it calls for a relist.
func (t *Totals) Follow(facts Delta, layout classify.Layout, relist bool) {
	t.PendingWork.Relist = t.PendingWork.Relist || relist || !layout.Equal(t.Layout)
	t.Delta, t.Layout = facts, layout
	t.FullScan.Disturbed = t.FullScan.Active
}

// StopFollowing notes that the next commit cannot simply be applied, which calls for a full scan.
func (t *Totals) StopFollowing() { t.Delta.Following = false }

// ClonesNotified ends that part of the pending work.
func (t *Totals) ClonesNotified() { t.PendingWork.Clones = false }

// ForgetNotification is called before a table's registration changes. If the job
// dies and the next one reverses the change, the neighbours must still be relisted.
func (t *Totals) ForgetNotification() { t.NotifiedPresence = "" }

// forgetLog voids what is known of a broken log, in the totals and in the rows. Its ids, its birth
// and the shapes of its folders stay, so that what it left behind is known for the table's. So do the
// names that it reached through mounts, whose files wait like any others that it needed.
func (t *Totals) forgetLog(now time.Time) {
	t.Delta, t.Findings = Delta{Epoch: now.UnixNano(), IDs: t.Delta.IDs.With(t.Delta.ID).Broken(), Mounted: t.Delta.Mounted}, nil
	t.Layout.PartitionColumns, t.Layout.KnownFrom, t.Layout.KnownSince = nil, 0, time.Time{}
}

// RefuseLog keeps the last known state of a table whose log has become
// unreadable, and forgets that of one whose log is gone.
func (t *Totals) RefuseLog(refusal *delta.Refusal, now time.Time) {
	if refusal.Cause == delta.NoLog && !t.Delta.Dropped {
		t.forgetLog(now)
	}
	if t.Delta.RefusedAt.IsZero() {
		t.Delta.RefusedAt = now
	}
	d := &t.Delta
	if d.Following, d.Dropped, d.Deferred, t.Layout.NoLog = false, refusal.Cause == delta.NoLog, false, true; d.Dropped {
		return
	}
	// The pause doubles. Damage may be repaired any minute, but a protocol rarely changes.
	d.Blockers = d.Blockers.Replace(FromLog, BlockersOf(refusal)...)
	pause := min(now.Sub(d.RefusedAt), time.Hour)
	if refusal.Cause == delta.CatalogManaged || refusal.Cause == delta.ReaderFeature || refusal.Cause == delta.ProtocolVersion {
		pause = min(max(now.Sub(d.RefusedAt), time.Hour), 24*time.Hour)
	}
	d.RetryAt = now.Add(pause)
}

// AcceptLog moves the cursor to a snapshot, and makes a backlog of the commits that
// this skips. Replaced means that the snapshot does not continue the known log.
func (t *Totals) AcceptLog(snapshot *delta.Snapshot, view *delta.Refusal, replaced bool, now time.Time) {
	if replaced {
		t.forgetLog(now)
	}
	d := &t.Delta
	if !d.Backlog.Active && d.Version() < snapshot.Position.Version {
		d.Backlog = Backlog{Active: true, Known: d.known(), Until: d.Version()}
	}
	followed := *d
	d.Cursor, d.Following = snapshot.Position, true
	d.Dropped, d.Blockers, d.RefusedAt, d.RetryAt, d.Deferred = false, d.Blockers.Without(FromLog), time.Time{}, time.Time{}, false
	d.Describe(snapshot.Metadata, snapshot.Protocol)
	t.Names = t.Names.Described(snapshot.Metadata)
	if followed.Cursor == d.Cursor && d.Retention < followed.Retention && snapshot.Checkpoint != "" {
		d.Retention = followed.Retention
		d.Blockers = d.Blockers.With(FromMetadata, Blocker{Code: BadRetention, Reason: fmt.Sprintf("the checkpoint %s has a shorter retention "+
			"than the commits before it; set delta.deletedFileRetentionDuration again", snapshot.Checkpoint)})
	}
	if snapshot.Metadata.View() == nil {
		d.NoteView(view)
	}
	t.Layout = t.Layout.Under(snapshot.Metadata)
	t.Layout.LearnPrefix(snapshot.Metadata.FormerPrefixLength(snapshot.Protocol))
}

// DropAnnouncement forgets an announced commit that the whole log, read since, does not have.
func (t *Totals) DropAnnouncement(announced int64) {
	if t.ListedVersion = 0; t.AnnouncedVersion == announced {
		t.AnnouncedVersion = t.Delta.Cursor.Version
	}
}

// Learn takes in what a full scan has learnt from the log.
func (t *Totals) Learn(layout classify.Layout, mounted []uint32, view *delta.Refusal, ids ...string) {
	t.Delta.IDs = t.Delta.IDs.With(ids...)
	t.Layout.Absorb(layout)
	t.Delta.Mounted = t.Delta.Mounted.With(mounted)
	t.Delta.NoteView(view)
}

// RereadLog makes a backlog of every commit, for rows that may lack what those say.
func (t *Totals) RereadLog() {
	if b := &t.Delta.Backlog; b.Active {
		b.Until = -1
	} else if t.Delta.Version() >= 0 {
		*b = Backlog{Active: true, Known: t.Delta.known(), Until: -1}
	}
}

// StartFullScan begins a full scan at the cursor, in place of any that is under way.
func (t *Totals) StartFullScan(now time.Time, presence Presence, nested, abandoned []string) {
	reindex := t.PendingWork.Rebuild || t.FullScan.Reindex
	if reindex {
		t.RereadLog()
	}
	t.FullScan = FullScan{Active: true, StartedAt: now, Deaths: t.FullScan.Deaths, Reindex: reindex, Saved: t.FullScan.Saved}
	t.NotifiedPresence, t.PendingWork.Relist, t.PendingWork.Rebuild = presence, false, false
	t.Layout.Nested, t.Layout.Abandoned = nested, abandoned
}

// AbandonFullScan has the scan start over, from the latest version.
func (t *Totals) AbandonFullScan() {
	t.FullScan.Active, t.Delta.Following, t.PendingWork.Relist = false, false, true
}

// RefuseSize blocks a table that has more files than limit.
func (t *Totals) RefuseSize(limit int64, now time.Time) {
	t.RefuseLog(new(delta.Refusal), now)
	t.Delta.Blockers = t.Delta.Blockers.Replace(FromLog, Blocker{Code: TooLarge, Reason: fmt.Sprintf("the table has more than %d files, which is "+
		"the limit; compact and vacuum it with its own engine, then run `deltaledger rebuild %s`", limit, ShellQuote(t.Table))})
	t.FullScan.Active, t.PendingWork, t.ListedAt = false, PendingWork{Reconcile: t.PendingWork.Reconcile}, now
}

// EndGathering takes in what the whole listing and backlog have shown. If commits
// were cleaned up before they were read, the unbroken record starts after them.
func (t *Totals) EndGathering(g Gathered) {
	t.Layout.NoteCreation(g.Seen.OldestLogAt)
	switch b := t.Delta.Backlog; {
	case !b.Active || !t.Delta.Following:
	case g.History.Next < 0:
		t.Layout.KnownFrom, t.Layout.KnownSince = 0, time.Time{}
	case g.History.Next > b.Known:
		t.Layout.KnownFrom, t.Layout.KnownSince = g.History.Next+1, cmp.Or(g.History.OldestAt, t.FullScan.StartedAt)
	}
}

// FinishFullScan ends a full scan. What is due is then counted afresh, so that
// the vacuum looks again at what it kept or failed to delete.
func (t *Totals) FinishFullScan(now time.Time, progress ScanProgress, expiredLog classify.Count) {
	s, seen := t.FullScan, progress.Seen
	if !s.Active {
		return
	}
	if !s.Disturbed && t.Tally != progress.Recount { // rows were lost or edited
		t.Tally = progress.Recount
		t.Request(PendingWork{Rebuild: !s.Reindex}, 0)
	}
	if t.Delta.Following {
		t.Delta.Backlog, t.Delta.CommittedAt = Backlog{}, classify.Latest(t.Delta.CommittedAt, seen.CommittedAt)
		t.ListedVersion = seen.Version
	}
	t.FullScan = FullScan{StartedAt: s.StartedAt, Saved: s.Saved}
	t.ListedAt, t.Findings, t.Writers, t.Billed = now, progress.Findings, seen.Writers, seen.Billed
	stalled := now.Sub(s.StartedAt) > 24*time.Hour // so a stream may have begun since the folder was listed
	t.StreamsNoted, t.Clutter = !seen.StreamUnread && !stalled, Clutter{expiredLog, seen.EmptyFolders.Count()}
	t.Warn(cmp.Or(progress.StreamBehind, Warning{Code: StreamBehind}))
	t.ResetWatermarks()
	t.Warn(progress.Undated.Warning(t.Table))
	if t.Layout.NoteFirstFile(progress.FirstFileAt) && t.Foreign.Files > 0 { // which may no longer be older than the table
		t.Request(PendingWork{Relist: true}, 0)
	}
}

// StartDeletes notes the batch of the audit whose files are about to be deleted.
func (t *Totals) StartDeletes(batch string) { t.Vacuum.Pending = batch }

// FinishDeletes counts a batch, once.
func (t *Totals) FinishDeletes(batch string, reclaimed classify.Count, gone Clutter, now time.Time) {
	if t.Vacuum.Pending == batch {
		t.Vacuum.Pending, t.Reclaimed, t.LastVacuumAt = "", t.Reclaimed.Plus(reclaimed), now
		t.Clutter = t.Clutter.Less(gone)
	}
}

// PauseVacuum notes how far the automatic vacuum has come: the last key on each clock.
func (t *Totals) PauseVacuum(planned map[classify.Clock]string) {
	t.Vacuum.Paused = true
	for clock, key := range planned {
		t.Watermark(clock).Planned = key
	}
}

// FinishVacuum ends the automatic vacuum, and has it rest. Unless it was
// stopped, it has looked at all that is due.
func (t *Totals) FinishVacuum(restUntil time.Time, stopped bool, plan Plan, published int64) {
	t.Vacuum.Paused = false
	if !stopped {
		t.Warn(Warning{Code: Stuck, Source: FromVacuum})
		t.Retained.Planned, t.Graced.Planned = t.Retained.Through, t.Graced.Through
	}
	if !plan.At.IsZero() {
		plan.At = plan.At.Truncate(100 * time.Nanosecond) // as Table Storage keeps the row's copy
		t.Vacuum.LastPlan = plan
	}
	t.Vacuum.RestUntil, t.Vacuum.PublishedDigest = restUntil, published
}

// NoteDelay says why the automatic vacuum could not go ahead. It is stuck once that has lasted as long as a file's wait.
func (t *Totals) NoteDelay(now time.Time, why string) {
	t.warnOfDelay(now.Add(max(t.Periods().Retention, 24*time.Hour)), why)
}

// NoteDenial has the automatic vacuum try again in minutes at first, and hourly if storage goes on denying its deletes.
// It is stuck once a new role would long have begun to work.
func (t *Totals) NoteDenial(now time.Time, why string) {
	deadline := now.Add(4 * time.Hour)
	deniedFor := deadline.Sub(t.warnOfDelay(deadline, why))
	t.Vacuum.RestUntil = now.Add(min(max(deniedFor/8, 2*time.Minute), time.Hour))
}

// warnOfDelay returns when the vacuum counts as stuck: the earliest deadline of the delays in a row.
func (t *Totals) warnOfDelay(deadline time.Time, why string) time.Time {
	for _, earlier := range t.Warnings {
		if earlier.Code == Stuck && earlier.Source == FromVacuum {
			deadline = classify.Earliest(deadline, earlier.From)
		}
	}
	t.Warn(Warning{Code: Stuck, Source: FromVacuum, From: deadline, Text: "files are overdue, because " + why})
	return deadline
}

// NoteLoss takes in that somebody else has deleted a data file, which a clone may need.
func (t *Totals) NoteLoss(f *classify.File, now time.Time) {
	t.Request(PendingWork{Clones: true}, 0)
	keeper := "a hold"
	if pinned := f.Need.By == classify.KeptByPin && (f.Need.Until.IsZero() || now.Before(f.Need.Until)); pinned {
		keeper = f.Need.Who
	} else if !t.Hold.Active(now) {
		return
	}
	t.Warn(Warning{Code: DeletedUnderHold, Text: fmt.Sprintf("somebody else deleted files that %s kept, such as %.200q; stop other engines' VACUUM, "+
		"try `deltaledger undelete %[3]s --version V`, and clear this with `deltaledger rebuild %[3]s`", keeper, f.Path, ShellQuote(t.Table))})
}
