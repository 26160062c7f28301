//go:build conformance

package conformance

import (
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
)

// workload is one seeded history in a container and a ledger of its own.
type workload struct {
	*testing.T
	*suite
	random *rand.Rand
	// losses is apart from random, since the number of events varies from run to run.
	losses  *rand.Rand
	lake    *lake
	product *product
	webhook string
	// lostEvents is the share of events that never arrive.
	lostEvents float64

	tables  []*table // the source, then its clone
	pins    []pin
	stream  *stream
	pick    int
	deleted []string // by the product
	judged  int      // how many of those had gone when the engine last read everything
	ending  bool
	story   []string
}

// table is what the engine wrote.
type table struct {
	path                    string
	retention, logRetention time.Duration
	properties              map[string]string
	detail                  *reply    // the last DESCRIBE DETAIL
	versions                []version // by number
}

type version struct {
	at            time.Time // just before its commit
	rows, changes *reading
}

func choose[T any](w *workload, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *workload) tell(format string, args ...any) {
	w.story = append(w.story, w.clock.now().UTC().Format("2006-01-02 15:04:05 ")+fmt.Sprintf(format, args...))
}

func (w *workload) address(path string) string { return w.lake.name + "/" + path }

func (s *suite) play(t *testing.T, seed uint64) {
	s.clock.skip(t, -s.clock.skipped)
	w := &workload{T: t, suite: s, random: rand.New(rand.NewPCG(seed, 0)), losses: rand.New(rand.NewPCG(seed, 1))}
	w.lake = newLake(t, s.world, fmt.Sprint("lake", seed))
	t.Cleanup(func() {
		if t.Failed() || *tellStories {
			t.Log("\n" + strings.Join(w.story, "\n"))
		}
	})
	// The floors are low, so that only the table's own retention stands between a file and its delete.
	settings := []string{"VACUUM_MODE=delete", "VACUUM_MIN_RETENTION=1h", "VACUUM_ORPHAN_GRACE=1d"}
	settings = append(settings, fmt.Sprint("VACUUM_LOGS=", seed%3 != 0))
	w.lostEvents = choose(w, 0, 0, 0.3)
	steps := w.deal()
	installAfter := choose(w, 0, 0, len(steps)/2)
	if w.lostEvents > 0 || installAfter > 0 {
		settings = append(settings, "DISCOVER_PREFIXES="+w.address("sales"))
	}
	w.product = install(t, s.world, settings...)
	w.tell("%v, with %v of events lost", settings, w.lostEvents)

	w.create()
	for i, step := range steps {
		if i == installAfter {
			w.startApp()
		}
		if step.take(w) {
			s.counts[step.name]++
		}
		if w.random.IntN(3) == 0 {
			w.wait(w.pause())
		}
	}
	w.finish()
}

// pause is often just short of the retention, so that a delete that comes hours early breaks a version.
func (w *workload) pause() time.Duration {
	retention := w.tables[0].retention
	return choose(w, 26*time.Hour, retention/2+2*time.Hour, retention-3*time.Hour, retention-3*time.Hour, retention+day, 35*day)
}

// deal opens with the steps that leave something to protect, and then takes every step of the engine's once.
func (w *workload) deal() []step {
	deck := slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return s.sparkOnly && !w.isSpark })
	shuffle := func(steps []step) []step {
		w.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
		return steps
	}
	opening := slices.DeleteFunc(slices.Clone(deck), func(s step) bool { return !s.opens || w.random.IntN(4) == 0 })
	dealt := slices.Concat(shuffle(opening), shuffle(deck))
	return dealt[:min(len(dealt), *mostSteps)]
}

func (w *workload) create() {
	days, logDays := choose(w, 2, 7, 7, 14), choose(w, 2, 14, 30, 90)
	if w.isSpark { // which refuses a log that is kept for less than the files
		logDays = max(logDays, days)
	}
	t := &table{path: "sales/orders", retention: time.Duration(days) * day, logRetention: time.Duration(logDays) * day, properties: map[string]string{
		"delta.deletedFileRetentionDuration": fmt.Sprintf("interval %d days", days),
		"delta.logRetentionDuration":         fmt.Sprintf("interval %d days", logDays),
		"delta.checkpointInterval":           choose(w, "3", "10"),
	}}
	options := []string{"delta.enableChangeDataFeed=true"}
	if w.isSpark {
		options = append(options, "delta.enableDeletionVectors=true", "delta.columnMapping.mode=name", "delta.checkpointPolicy=v2", "delta.enableInCommitTimestamps=true")
	}
	for _, option := range options {
		if name, value, _ := strings.Cut(option, "="); choose(w, true, false) {
			t.properties[name] = value
		}
	}
	w.tables = []*table{t}
	w.tell("%v", t.properties)
	w.write(t, request{Op: "replace"})
}

func (t *table) hasFeed() bool { return t.properties["delta.enableChangeDataFeed"] != "" }

func (t *table) latest() int64 { return int64(len(t.versions)) - 1 }

// write has the engine change a table. It reports false if the engine gave one of the expected refusals.
func (w *workload) write(t *table, r request, refusals ...string) bool {
	w.pick += 1 + w.random.IntN(6)
	r.Pick = w.pick
	began := w.clock.now()
	failure := w.try(t, r).Error
	expected := slices.ContainsFunc(refusals, func(refusal string) bool { return strings.Contains(failure, refusal) })
	if failure != "" && !expected {
		w.Fatalf("%s: %s failed: %.3000s", t.path, r.Op, failure)
	}
	if w.stream != nil && w.stream.table == t {
		w.stream.next.tried = false
	}
	if mayRepartition := r.Op == "replace" || r.Op == "restore"; mayRepartition && w.isSpark {
		for _, v := range t.versions { // Spark reads old changes by the latest partition columns
			v.changes.tried = false
		}
	}
	w.lake.look()
	for latest := w.lake.logEnd(t.path); t.latest() < latest; {
		of := func(op string) *reading { return &reading{table: t, request: request{Op: op, Version: t.latest() + 1}} }
		t.versions = append(t.versions, version{began, of("read"), of("changes")})
	}
	w.tell("%s: %s (pick %d) leads to version %d", t.path, r.Op, r.Pick, t.latest())
	return failure == ""
}

func (w *workload) startApp() {
	w.tell("the app starts")
	w.product.serve()
	host := httptest.NewServer(w.product.host)
	w.Cleanup(host.Close)
	w.webhook = host.URL
}

// wait delivers the events so far, lets time pass, fires the timer, and has the engine judge the outcome.
func (w *workload) wait(d time.Duration) {
	const sweeps, between = 2, 65 * time.Minute // the first may only find or relist a table
	if w.outlivesGrace(w.clock.now().Add(d + sweeps*between)) {
		w.endStream()
	}
	if w.webhook != "" {
		w.promised(w.clock.now().Add(d)) // which notes the rows
	}
	w.deliver()
	w.clock.skip(w.T, d)
	w.tell("%v have passed", d)
	if w.webhook == "" {
		return
	}
	for range sweeps {
		must(w.T, w.product.host.Fire(w.Context()))
		w.deliver()
		w.clock.skip(w.T, between)
	}
	w.judge()
}

// deliver gives the app its events and lets it work, until its own deletes raise no more.
func (w *workload) deliver() {
	if w.webhook == "" {
		w.lake.events = nil
		return
	}
	for busy := true; busy; {
		events := slices.DeleteFunc(w.lake.events, w.loses)
		w.lake.events = nil
		must(w.T, devlake.Post(w.Context(), w.webhook, events))
		must(w.T, w.product.host.Drain(w.Context()))
		busy = w.noteDeletes()
	}
}

func (w *workload) loses(devlake.Event) bool { return w.losses.Float64() < w.lostEvents }

func (w *workload) noteDeletes() bool {
	var starts []int64
	for _, t := range w.tables {
		starts = append(starts, w.lake.logStart(t.path))
	}
	gone := w.lake.look()
	for i, t := range w.tables {
		w.checkLogStart(t, starts[i])
	}
	for _, name := range gone {
		if strings.Contains(name, "/_delta_log/") {
			w.counts["log files that we deleted"]++
		}
		w.tell("deltaledger deleted %s", name)
		if inSandbox(name) {
			w.Errorf("%s was deleted, though nothing there was adopted", name)
		}
	}
	w.deleted = append(w.deleted, gone...)
	w.counts["files that we deleted"] += len(gone)
	return len(gone) > 0
}
