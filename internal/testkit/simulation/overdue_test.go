package simulation

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

// Every dead file goes in the end, or a person is told why not. When it must go follows from
// what the writers did. The ledger is asked only for what people are shown: a date and a warning.

// wait is what the nights have seen of a stored file.
type wait struct {
	// wantedAt is the last night on which it was rightly kept.
	wantedAt time.Time
	shown    verdict.Finding
}

// night lets the product do a day's work, at first under faults. It checks what is left, and moves on to the next day.
func (w *world) night() {
	tomorrow := time.Now().Add(rig.Day)
	if w.started {
		if w.FaultRate > 0 || w.LoseEvents {
			w.round(0)
			w.round(1)
			time.Sleep(lostMessage)
		}
		w.calm.Store(true)
		w.comeToRest()
		w.locked(w.checkOverdue)
		w.calm.Store(false)
	}
	time.Sleep(time.Until(tomorrow))
}

func (w *world) checkOverdue() {
	before := w.waiting
	w.waiting = map[string]wait{}
	for _, t := range w.tables {
		shown := w.shownFiles(t)
		for _, file := range t.written {
			name := t.blob(file)
			last, seen := before[name]
			blob, err := w.blobs.Stat(context.Background(), name)
			if err != nil {
				w.note("a file that went in time", seen)
				continue
			}
			tonight := wait{last.wantedAt, find(shown, file)}
			if !seen || time.Since(blob.WrittenAt) < max(grace, w.retentionOf(t)) || w.wanted(name) {
				tonight.wantedAt = time.Now()
			}
			w.waiting[name] = tonight
			w.checkDate(t, last.shown, tonight.shown)
			if time.Since(tonight.wantedAt) > w.patience(t, blob) && (!t.undatable(blob) || !w.calledStuck(t)) {
				w.Fatalf("%s has not been needed since %v, and is still there: %+v", name, moments(tonight.wantedAt), tonight.shown)
			}
		}
	}
}

func (w *world) shownFiles(t *table) []verdict.Finding {
	partition, err := w.observer().Open(context.Background(), t.Table.Table)
	w.Must(err)
	files, _, err := explain.Files(context.Background(), w.Engine(settings.Text{}, nil).Deps, partition, func(f verdict.Finding) bool { return f.KeptBy != "" || f.Reclaimable })
	w.Must(err)
	return files
}

// checkDate relies on no habit restoring a file or raising a retention.
func (w *world) checkDate(t *table, last, tonight verdict.Finding) {
	// An event's time is not exactly its blob's.
	if last.State == tonight.State && !last.EligibleAt.IsZero() && tonight.EligibleAt.Sub(last.EligibleAt) > 2*time.Second {
		w.Fatalf("%s: a date has moved, though nothing needs the file again\n%+v\n%+v", t.Path, last, tonight)
	}
}

func (w *world) retentionOf(t *table) time.Duration { return max(t.Retention, w.floorOf(t.Path, 0)) }

// wanted reports whether a pin needs a blob, or a version that was current within its table's retention.
// A log that is gone may yet be restored, so what it needed waits once more.
func (w *world) wanted(blob string) bool {
	for _, t := range w.dropped {
		// Nor can anybody say that a reader had no use for it, until that has moved on to a later commit.
		readerIsNear := slices.ContainsFunc(w.binding(schema.ReaderPin, t.Path, 0), func(pin *order) bool {
			return pin.table != nil && pin.table.versions[pin.version].at.Sub(t.droppedAt) < w.Relist
		})
		// An unreadable log may be the same one, damaged, unless the table was forgotten first. A fault or a pin can prevent that.
		mayBeDamaged := w.isUnreadable(t.Path) && (w.FaultRate > 0 || w.LoseEvents || len(w.binding(schema.ReaderPin, t.Path, 0)) > 0)
		if mayBeDamaged && t.source != "" && strings.HasPrefix(blob, t.source+"/") {
			return true
		}
		if (readerIsNear || time.Since(t.droppedAt) < w.retentionOf(t)) && t.has(t.versions[t.Version].needs, blob) {
			return true
		}
	}
	for _, t := range w.tables {
		first := t.Version
		for first > 0 && time.Since(t.versions[first].at) < w.retentionOf(t) {
			first--
		}
		for _, pin := range w.binding(schema.ReaderPin, t.Path, 0) {
			if pin.table == t {
				first = min(first, max(pin.version-1, 0))
			} else if t.source != "" && strings.HasPrefix(blob, t.source+"/") { // nobody can say what a reader of the old log needs
				return true
			}
		}
		for _, s := range w.streams {
			if s.table == t && time.Since(s.lastBatchAt) < streamGrace {
				first = min(first, max(s.needsFrom()-1, 0)) // its checkpoint does not say whether it reads the change feed
			}
		}
		if _, needed := t.needSince(first, blob, 0); needed {
			return true
		}
	}
	return false
}

// patience is how long a file may outstay its need: until a listing has shown it, and the next night.
func (w *world) patience(t *table, blob blobstore.Blob) time.Duration {
	patience := w.Relist + rig.Day + time.Hour
	// One more wait: for the warning, or because the commits that show when it was last needed are gone.
	if t.undatable(blob) || t.from > 0 && blob.WrittenAt.Before(t.versions[t.from].at) {
		patience += max(grace, w.retentionOf(t))
	}
	return patience
}

// undatable reports whether the writers have left no true date for a file: its removal lies
// years ahead, or it seems older than its table, whose first commits nobody could read.
func (t *table) undatable(blob blobstore.Blob) bool {
	birthLost := t.from > 0 || len(t.lostRows) > 0
	return t.has(t.datedAhead, blob.Name) || birthLost && blob.WrittenAt.Before(time.UnixMilli(t.Meta.CreatedTime))
}

// seemsNeededElsewhere reports whether another table has dated a file's removal ahead, or has the file under the path that it had
// before a move. It goes by the name alone, which is all that a mount leaves certain.
func (w *world) seemsNeededElsewhere(t *table, file string) bool {
	hasName := func(files fileSet) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(files)), func(other string) bool { return path.Base(other) == path.Base(file) })
	}
	for _, other := range w.tables {
		mayNameIt := other != t || t.source != "" // a clone inside its source can reach its own folder through a mount
		if mayNameIt && hasName(other.datedAhead) || other != t && hasName(other.versions[other.Version].needs) {
			return true
		}
	}
	return slices.ContainsFunc(w.dropped, func(other *table) bool { return hasName(other.datedAhead) })
}

func (w *world) calledStuck(t *table) bool {
	return schema.HasCode(w.Row(t.Table.Table).Attention, "stuck")
}

// freeStuckFiles does what the warning says.
func (w *world) freeStuckFiles(t *table) {
	hasUndatable := slices.ContainsFunc(w.blobs.Names(t.Prefix()), func(name string) bool {
		blob, err := w.blobs.Stat(context.Background(), name)
		return err == nil && t.undatable(blob)
	})
	if !hasUndatable || !w.calledStuck(t) || w.Row(t.Table.Table).Status != schema.StatusOK {
		return
	}
	w.trace("vacuum --older-files", t.Path)
	w.note("stuck files", true)
	r := &run{place: t.Path, byCommand: true}
	_, err := w.instance(0).Vacuum(r.context(), t.Table.Table, engine.Request{Options: vacuum.Options{Delete: true, OlderFiles: true}})
	w.Must(err)
	w.comeToRest()
}
