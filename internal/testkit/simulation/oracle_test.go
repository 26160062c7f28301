package simulation

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// Every delete is judged by what the writers committed and the people ordered, never by what the
// product believes. It is excused only where no program could have known:
//   - The commit or the order came inside the race window.
//   - A checkpoint lost the file, and the commits that show it are gone from both the log and the ledger.
//   - The ledger lost the file's row, and only versions between the oldest retained one and the current one need it.
//   - The file is needed by a clone or a stream that is newer than the last search, and was not announced (see mustKnow).

// raceWindow is the time from a vacuum's last look at the orders and the logs to its delete.
const raceWindow = (4 + 2*5) * maxLatency

// judgeDelete runs as the product deletes a blob.
func (w *world) judgeDelete(blob blobstore.Blob) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trace("the vacuum of", w.vacuum.place, "deleted", blob.Name)
	w.deletedAt[w.vacuum.place] = append(w.deletedAt[w.vacuum.place], time.Now())
	objections := []string{w.objection(blob), w.objectionByKind(blob)}
	if !strings.HasSuffix(blob.Name, "/") {
		w.deleted.Add(1, blob.Bytes)
		w.Raise(func(r *devlake.Raiser) devlake.Event { return r.Deleted(blob.Name, time.Now()) })
	}
	for _, place := range places {
		if t := w.tables[place]; t != nil {
			objections = append(objections, w.objectionOf(t, blob))
			t.broken = t.broken || t.has(t.versions[t.Version].needs, blob.Name)
		}
	}
	if why := cmp.Or(objections...); why != "" {
		w.violations = append(w.violations, fmt.Sprintf("the vacuum of %s deleted %s, %s", w.vacuum.place, blob.Name, why))
	}
}

func isData(name string) bool {
	return strings.Contains(name, "/part-") || strings.Contains(name, "/deletion_vector_")
}

// objectionByKind says why a data file, a log file or a folder may not go.
func (w *world) objectionByKind(blob blobstore.Blob) string {
	switch name := blob.Name; {
	case w.Cleanup && strings.HasSuffix(name, "/"):
		return w.judgeFolderDelete(blob)
	case w.Cleanup && strings.Contains(name, "/_delta_log/"):
		return w.judgeLogDelete(blob)
	case !isData(name):
		return "which no table wrote"
	case time.Since(blob.WrittenAt) < w.floorOf(w.vacuum.place, raceWindow):
		return "which is younger than the floor"
	}
	return ""
}

// objection says why the table that is being vacuumed may not delete a blob, whoever needs it.
func (w *world) objection(blob blobstore.Blob) string {
	place, name := w.vacuum.place, blob.Name
	switch {
	case !strings.HasPrefix(name, place+"/"):
		return "which is outside its root"
	case len(w.binding(schema.HoldOrder, place, raceWindow)) > 0:
		return "though the table is on hold"
	case len(w.binding(ordersLost, place, raceWindow)) > 0:
		return "though the orders are lost"
	case w.tables[place].redirects(raceWindow):
		return "though the table has moved"
	}
	for _, policy := range w.binding(schema.PolicyOrder, place, raceWindow) {
		// The day is counted from when a delete is announced, which is a moment before it is made.
		today := w.deletedWithin(place, rig.Day-time.Minute)
		switch t := w.tables[place]; {
		case policy.dryRun:
			return "though the policy asks for a dry run"
		case policy.maxFiles > 0 && today > policy.maxFiles:
			return "beyond the day's limit"
		case policy.keepOrphans && isData(name) && t != nil && !slices.ContainsFunc(t.versions, func(v version) bool { return t.has(v.names, name) }):
			return "though the policy keeps orphans"
		}
	}
	return ""
}

// redirects reports whether there is a table, and a redirect has been in force on it for at least lag.
func (t *table) redirects(lag time.Duration) bool {
	return t != nil && !t.redirectedAt.IsZero() && time.Since(t.redirectedAt) >= lag
}

func (w *world) deletedWithin(place string, period time.Duration) int {
	return len(slices.DeleteFunc(slices.Clone(w.deletedAt[place]), func(at time.Time) bool { return time.Since(at) > period }))
}

// objectionOf says why a table needs a blob.
func (w *world) objectionOf(t *table, blob blobstore.Blob) string {
	name := blob.Name
	// Storage shows the tables around a file. A clone counts once it is known, and a retention once a vacuum can have read it.
	around := strings.HasPrefix(name, t.Prefix())
	if !around && !strings.HasPrefix(w.vacuum.place, t.Prefix()) && !w.mustKnow(t) {
		return ""
	}
	if time.Since(t.ruledAt) < raceWindow || t.hides(name) {
		return ""
	}
	isStaged := slices.Contains(t.staged, rig.Spell(strings.TrimPrefix(name, t.Prefix())))
	if isStaged && (time.Since(blob.WrittenAt) < grace || !t.stagedUnseen && time.Since(t.stagedAt) < grace-time.Second) {
		return "which belongs to a write in flight"
	}
	oldest := w.oldestRetained(t, raceWindow)
	if v, needed := t.needSince(oldest, name, raceWindow); needed && !t.onlyLostRowShows(name, oldest) {
		return fmt.Sprintf("which version %d of %s needs", v, t.Path)
	}
	if v, needed := t.needSince(t.oldest, name, raceWindow); needed && len(w.binding(schema.HoldOrder, t.Path, raceWindow)) > 0 {
		return fmt.Sprintf("which version %d of the held table %s needs", v, t.Path)
	}
	for _, pin := range w.binding(schema.VersionPin, t.Path, raceWindow) {
		// What is pinned is the version that readers get, so without what its checkpoint has lost.
		if pin.table == t && t.has(t.versions[pin.version].needs, name) && !t.has(t.lacking(pin.version), name) {
			return fmt.Sprintf("which the pinned version %d of %s needs", pin.version, t.Path)
		}
	}
	for _, pin := range w.binding(schema.ReaderPin, t.Path, raceWindow) {
		// A change feed also reads what its first version removed.
		if _, needed := t.needSince(max(pin.version-1, t.evidenceFrom(name)), name, raceWindow); needed && pin.table == t {
			return fmt.Sprintf("which a reader of %s needs from version %d on", t.Path, pin.version)
		}
	}
	return w.objectionOfStreams(t, name)
}

// onlyLostRowShows reports whether a file's row was lost, and neither the current version nor the oldest retained one needs it.
func (t *table) onlyLostRowShows(blob string, oldest int64) bool {
	return t.lostRows[path.Base(blob)] && !t.has(t.versions[t.Version].needs, blob) && !t.has(t.versions[oldest].needs, blob)
}

// hides reports whether the oldest evidence that is left of a file is a checkpoint which lost it.
func (t *table) hides(blob string) bool {
	from := t.evidenceFrom(blob)
	return t.has(t.lacking(from), blob) && !slices.ContainsFunc(t.versions[from:], func(v version) bool {
		return t.has(v.names, blob) && time.Since(v.at) >= raceWindow
	})
}

func (w *world) floorOf(place string, lag time.Duration) time.Duration {
	floor := w.floor
	for _, policy := range w.binding(schema.PolicyOrder, place, lag) {
		floor = max(floor, policy.minRetention)
	}
	return floor
}

// oldestRetained is the first version that time travel must reach.
func (w *world) oldestRetained(t *table, lag time.Duration) int64 {
	cutoff := time.Now().Add(time.Second - max(t.Retention, w.floorOf(t.Path, lag))) // storage keeps whole seconds
	v := t.Version
	for v > t.oldest && t.versions[v].at.After(cutoff) {
		v--
	}
	return v
}

// needSince looks for a version from first on that needs a blob, and was committed at least lag ago.
func (t *table) needSince(first int64, blob string, lag time.Duration) (int64, bool) {
	for v := t.Version; v >= first; v-- {
		if time.Since(t.versions[v].at) >= lag && t.has(t.versions[v].needs, blob) {
			return v, true
		}
	}
	return 0, false
}

// needed reports whether a version inside any table's retention needs the blob.
func (w *world) needed(blob string) bool {
	for _, t := range w.tables {
		if _, needed := t.needSince(w.oldestRetained(t, 0), blob, 0); needed {
			return true
		}
	}
	return false
}

// judgeTransaction checks the totals against the rows, and notes when an order arrives.
func (w *world) judgeTransaction(table, partition string, rows []tablestore.Entity) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(rows) == 0 || partition == "identity":
	case table == w.LedgerName+"Files":
		totals, err := w.checker.Check(rows)
		// An index that is being made anew, and a table that is being forgotten, are between two states.
		if err != nil && !w.damaged[partition] && !totals.FullScan.Reindex && !totals.Expired(time.Now()) {
			w.violations = append(w.violations, err.Error())
		}
		w.note("a commit followed during a full scan", totals.FullScan.Active && totals.Delta.Complete() && totals.Delta.CommittedAt.After(totals.FullScan.StartedAt))
		w.note("saved chunks", totals.FullScan.Saved)
		w.note("a contradiction", totals.Findings.Has(schema.Contradiction))
	case partition == "orders":
		order, _ := tablestore.Decode[schema.Order](rows[len(rows)-1].Body)
		w.noteOrder(order)
	}
}

func (w *world) note(situation string, reached bool) {
	if reached {
		w.seen[situation] = true
	}
}
