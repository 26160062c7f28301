//go:build conformance

package conformance

import (
	"path"
	"slices"
	"strings"
	"time"
)

// reading is a request that must give the same rows for as long as they are promised.
// What is promised goes by what was written and pinned, and when. The product is never asked.
type reading struct {
	table *table
	request
	// The rows are noted at the last moment before we could delete, since most versions are gone by then.
	tried, readable bool
	rows            []string
}

// note reads the rows, once. It reports false if the engine refuses for reasons of its own, as with a change feed across a new schema.
func (w *workload) note(r *reading) bool {
	if r.tried {
		return r.readable
	}
	answer := w.try(r.table, r.request)
	r.tried, r.readable, r.rows = true, answer.Error == "", answer.Lines
	if r.readable {
		return true
	}
	for _, name := range w.deleted {
		if strings.Contains(answer.Error, path.Base(name)) {
			w.Fatalf("%s: %s of version %d needs a file that we deleted: %.3000s", r.table.path, r.Op, r.Version, answer.Error)
		}
	}
	w.tell("%s: the engine refuses %s of version %d: %.200q", r.table.path, r.Op, r.Version, answer.Error)
	w.counts["refused by the engine itself: "+r.Op]++
	return false
}

func (w *workload) compare(want *reading, got reply) {
	if !slices.Equal(got.Lines, want.rows) {
		w.Fatalf("%s: %s of version %d gave\n%q, and now gives\n%q", want.table.path, want.Op, want.Version, want.rows, got.Lines)
	}
	w.counts["the same rows: "+want.Op]++
}

// isRecent reports whether a commit is inside the retention.
func (t *table) isRecent(number int64, now time.Time) bool {
	return now.Sub(t.versions[number].at) < t.retention
}

// keptVersions are those that were current inside the retention or are pinned, as far back as the log goes.
func (w *workload) keptVersions(t *table, now time.Time) (kept []*reading) {
	for number := w.lake.logStart(t.path); number <= t.latest(); number++ {
		retained := number == t.latest() || t.isRecent(number+1, now)
		pinned := slices.ContainsFunc(w.pins, func(p pin) bool { return p.table == t && !p.feed && p.version == number })
		if retained || pinned {
			kept = append(kept, t.versions[number].rows)
		}
	}
	return kept
}

// keptChanges are the change feed of the commits that are inside the retention or ahead of a pinned reader.
func (w *workload) keptChanges(t *table, now time.Time) (kept []*reading) {
	if !t.hasFeed() {
		return nil
	}
	for number := w.lake.logStart(t.path); number <= t.latest(); number++ {
		pinned := slices.ContainsFunc(w.pins, func(p pin) bool { return p.table == t && p.feed && p.version <= number })
		if pinned || t.isRecent(number, now) {
			kept = append(kept, t.versions[number].changes)
		}
	}
	return kept
}

// promised is all that the engine must be able to read at a time, with its rows noted.
func (w *workload) promised(now time.Time) (readings []*reading) {
	for _, t := range w.tables {
		readings = slices.Concat(readings, w.keptVersions(t, now), w.keptChanges(t, now))
	}
	if w.canResume() {
		readings = append(readings, w.stream.next)
	}
	return slices.DeleteFunc(readings, func(r *reading) bool { return !w.note(r) })
}

// checkLogStart judges our log clean-up, which would otherwise excuse itself: what is promised ends where the log does.
func (w *workload) checkLogStart(t *table, before int64) {
	start := w.lake.logStart(t.path)
	if start == before {
		return
	}
	w.counts["logs that we cleaned up"]++
	if age := w.clock.now().Sub(t.versions[start].at); age < max(t.retention, t.logRetention) {
		w.Errorf("%s: the log now starts at version %d, which is only %v old", t.path, start, age)
	}
	for _, p := range w.pins {
		if p.table == t && before <= p.version && p.version < start {
			w.Errorf("%s: the log now starts at version %d, and %d is pinned", t.path, start, p.version)
		}
	}
}
