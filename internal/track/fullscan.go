package track

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// A fullScan compares every row with a listing, a snapshot and any backlog of commits.
// Adopting a table, relisting it and rebuilding it are all the same full scan.
type fullScan struct {
	*Tracker
	// whole is the snapshot at the cursor, if it was small enough to keep.
	whole *delta.Snapshot
	// progress is what is saved, or would be. Gathered and buckets run ahead of it.
	progress schema.ScanProgress
	gathered schema.Gathered
	buckets  buckets
	layout   classify.Layout
	outside  evidence.Outside
	view     *delta.Refusal
	ids      schema.IDHistory
}

// logRead is the outcome of reading a snapshot for a full scan.
type logRead struct {
	snapshot *delta.Snapshot
	refusal  *delta.Refusal
	outside  evidence.Outside
	layout   classify.Layout
	paths    int64
	tooLarge bool
}

// readSnapshot keeps the files only while they are few, and learns from all of them.
func (r *Tracker) readSnapshot(ctx context.Context, query delta.Query, layout classify.Layout) (read logRead, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	share, limit := r.shareFiles(), r.Limits.OrDefault().TableFiles
	query.Keep = func(path string) bool {
		read.outside.Note(path)
		if read.paths++; read.paths > 3*limit { // a file may be added and removed, and have a vector
			read.tooLarge = true
			cancel()
		}
		return read.paths <= share
	}
	read.snapshot, err = r.Root.Log().Read(ctx, query)
	if read.refusal, _ = errors.AsType[*delta.Refusal](err); read.refusal != nil || read.tooLarge {
		return read, nil
	}
	if err == nil {
		read.layout = classify.Layout{PrefixLengths: layout.PrefixLengths}.Under(read.snapshot.Metadata)
		for file := range read.snapshot.Files() {
			if len(file.Uses) > 0 {
				read.layout.LearnFolder(file.Path)
			}
		}
	}
	return read, err
}

// readLog reads the table at its cursor if that can be followed from, and else at its
// latest version. Replaced means that this does not continue the log that the ledger knows.
func (r *Tracker) readLog(ctx context.Context, t schema.Totals) (read logRead, replaced bool, err error) {
	cursor := t.Delta.Cursor
	if t.Delta.Following {
		read, err = r.readSnapshot(ctx, delta.Query{Version: cursor.Version, Near: cursor.Version}, t.Layout)
		if err != nil || read.tooLarge || read.refusal == nil && read.snapshot.Position == cursor {
			return read, false, err
		}
	}
	read, err = r.readSnapshot(ctx, delta.Query{Version: -1, Near: max(cursor.Version, t.AnnouncedVersion, t.ListedVersion)}, t.Layout)
	if err != nil || read.snapshot == nil {
		return read, false, err
	}
	if read.snapshot.Position.Version < cursor.Version || cursor.File == "" {
		return read, true, nil
	}
	// The cursor's file may have been cleaned up, but another in its place is of another log.
	name := delta.LogFolder + "/" + cursor.File
	found, err := r.Root.Look(ctx, []string{name})
	return read, len(found) > 0 && found[name].ETag != cursor.ETag, err
}

// StartFullScan reads the log, registers the table, and scans as far as time allows.
func (r *Tracker) StartFullScan(ctx context.Context) (done bool, err error) {
	t := r.Partition.Totals()
	if r.Done.Scans++; t.Delta.Blockers.Has(schema.TooLarge) && !t.PendingWork.Rebuild {
		return true, r.refuseSize(ctx)
	}
	r.Progress("reading the log", 0, 0)
	read, replaced, err := r.readLog(ctx, t)
	if err != nil {
		return false, err
	}
	// References come first, so that no table is ever known without them.
	logChanged := read.snapshot == nil || read.snapshot.Position != t.Delta.Cursor
	referred, err := read.outside.Record(ctx, r.Ledger, r.Root.Table, logChanged)
	if err != nil {
		return false, err
	}
	if read.tooLarge {
		return true, r.refuseSize(ctx)
	}
	now, presence := r.Now().UTC(), schema.Active
	if r.Done.Refused = read.refusal != nil; r.Done.Refused && read.refusal.Cause == delta.NoLog {
		presence = schema.Dropped
	}
	if r.Done.Refused && t.Layout.NoLog && presence == t.NotifiedPresence && !referred && !t.NeedsListing(r.NeighboursChanged()) {
		// There is still no log to compare with, and events keep the rest up to date.
		return true, r.Partition.Update(ctx, func(t *schema.Totals) { t.RefuseLog(read.refusal, now) })
	}
	var view *delta.Refusal
	if !r.Done.Refused {
		if view, err = read.snapshot.View(ctx); err != nil {
			return false, err
		}
	}
	// The listing follows the registration, so that it covers every event dropped before.
	if err := r.register(ctx, presence, referred); err != nil {
		return false, err
	}
	if err := r.Partition.DropChunks(ctx, r.More); err != nil {
		return false, err
	}
	now = r.Now().UTC()
	nested, abandoned := r.neighbours()
	err = r.Partition.Update(ctx, func(next *schema.Totals) {
		if read.refusal != nil {
			next.RefuseLog(read.refusal, now)
		} else {
			next.AcceptLog(read.snapshot, view, replaced, now)
			next.Learn(read.layout, read.outside.Mounted, nil)
			if !t.Delta.Following {
				next.DropAnnouncement(t.AnnouncedVersion)
			}
		}
		next.StartFullScan(now, presence, nested, abandoned)
	})
	if err == nil && !r.Partition.Totals().Delta.Complete() {
		err = r.Partition.Publish(ctx)
	}
	if err != nil {
		return false, err
	}
	// A log read before the table was registered may have lost files whose events were dropped.
	r.Done.Refused = r.Done.Refused && t.NotifiedPresence != ""
	if read.snapshot != nil && read.snapshot.Partial {
		read.snapshot = nil
	}
	progress := schema.ScanProgress{Named: read.paths}
	facts := r.Partition.Totals().Delta
	progress.History = schema.History{Next: facts.Cursor.Version, Ended: !facts.Backlog.Active || !facts.Following}
	if t.ListedAt.IsZero() {
		last, found, err := r.Partition.LastPoint(ctx)
		if err != nil {
			return false, err
		}
		progress.Returned = found && (last.PhysicalFiles == 0 || last.Version < 0)
	}
	return r.scan(ctx, read.snapshot, progress)
}

func (r *Tracker) refuseSize(ctx context.Context) error {
	r.Done.Refused = true
	return r.Partition.Update(ctx, func(t *schema.Totals) { t.RefuseSize(r.Limits.OrDefault().TableFiles, r.Now().UTC()) })
}

func (r *Tracker) register(ctx context.Context, presence schema.Presence, referred bool) (err error) {
	if r.Partition.Totals().NotifiedPresence != "" && r.registry.Presence(r.Root.Table.Path) != presence {
		if err := r.Partition.Update(ctx, (*schema.Totals).ForgetNotification); err != nil {
			return err
		}
	}
	if presence == schema.Dropped {
		if err := r.Ledger.NoteLogGone(ctx, r.registry.Entry(r.Root.Table)); err != nil {
			return err
		}
	}
	// A table that was listed before may have references that only its rows know.
	_, err = r.Ledger.Amend(ctx, r.Root.Table, func(entry *schema.Registration) {
		entry.Presence, entry.Unread = presence, entry.Unread && !r.Partition.Totals().ListedAt.IsZero()
	})
	if err == nil && (referred || r.Partition.Totals().NotifiedPresence != presence) {
		err = r.wakeNeighbours(ctx)
	}
	return err
}

// ContinueFullScan goes on from where the last job saved its place.
func (r *Tracker) ContinueFullScan(ctx context.Context) (done bool, err error) {
	progress, err := r.Partition.ScanProgress(ctx)
	if errors.Is(err, tablestore.ErrNotFound) { // that job died before it had anything to save
		return r.StartFullScan(ctx)
	}
	if err != nil {
		return false, err
	}
	return r.scan(ctx, nil, progress)
}

// errStartOver means that the scan cannot go on from where it is.
var errStartOver = errors.New("the full scan must start over")

func (r *Tracker) scan(ctx context.Context, whole *delta.Snapshot, progress schema.ScanProgress) (done bool, err error) {
	s := &fullScan{Tracker: r, whole: whole, progress: progress, gathered: progress.Gathered, layout: r.Partition.Totals().Layout}
	for _, stage := range []func(context.Context) (bool, error){s.purgeIndex, s.list, s.listRetained, s.readBacklog, s.endGathering, s.compare} {
		switch done, err = stage(ctx); {
		case errors.Is(err, errStartOver):
			return true, r.Partition.Update(ctx, (*schema.Totals).AbandonFullScan)
		case errors.Is(err, errTooLarge):
			return true, r.refuseSize(ctx)
		case err != nil:
			return false, err
		case !done:
			return false, s.save(ctx)
		}
	}
	return true, s.tidy(ctx)
}

func (s *fullScan) purgeIndex(ctx context.Context) (done bool, err error) {
	if !s.Partition.Totals().FullScan.Reindex || s.progress.Purged {
		return true, nil
	}
	s.progress.Purged, err = s.Partition.PurgeIndex(ctx, s.More)
	return s.progress.Purged, err
}

// tidy follows a finished scan.
func (s *fullScan) tidy(ctx context.Context) error {
	s.change = cmp.Or(s.change, schema.Listing)
	now := s.Now()
	// Commits may have been made, or the log deleted, while the table was not yet registered.
	s.Done.Followed, s.Done.Counted = false, false
	if err := s.Partition.DropChunks(ctx, s.More); err != nil {
		return err
	}
	if s.keep == (Keep{}) {
		return nil
	}
	if err := s.Partition.PruneHistory(ctx, now.Add(-s.keep.History), s.More); err != nil {
		return err
	}
	// The daily limits are counted from the audit.
	return s.Partition.PruneAudit(ctx, now.Add(-max(s.keep.Audit, 24*time.Hour)), s.More)
}
