// Package simulation runs random table histories against several instances, under
// every fault that Event Grid, the queue and storage are known for.
package simulation

import (
	"cmp"
	"context"
	"flag"
	"maps"
	"math/bits"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

type step struct {
	Kind  string
	Place string
	N     int
	When  moment
	// Then is how long passes before the next step.
	Then time.Duration
}

// moment is when a write, an order or a loss happens.
type moment string

const (
	now     moment = "now"
	planned moment = "planned" // between the next vacuum's plan and its deletes
	midway  moment = "midway"  // at some call of the next jobs
)

// Kinds that are listed twice come up twice as often.
var (
	passing = []string{"deliver", "deliver", "deliver some", "work", "work", "work some", "sweep", "days", "days", "catch up", "catch up", "past", "scan"}
	writes  = []string{
		"append", "overwrite", "overwrite", "delete", "delete undated", "delete dated back", "delete by vector", "restore", "restore", "burst",
		"checkpoint", "checkpoint", "lying checkpoint", "clean log", "clone", "unannounced", "unannounced clone", "stage", "retention", "foreign",
		"drop", "rename", "other vacuum", "replace", "change schema", "replace by clone", "killed task", "delete dated ahead", "redirect", "unreadable", "expire log",
		"batch", "land",
	}
	commands = []string{"hold", "pin", "pin", "policy", "policy", "release"}
	manual   = []string{"dry run", "vacuum", "sync", "rebuild", "forget"}
	mishaps  = []string{"lose table", "lose rows", "outage"}
	kinds    = slices.Concat(passing, writes, commands, manual, mishaps)
)

// uniform undoes rapid's liking for small values, which would starve the later choices.
func uniform[T any](choices []T) *rapid.Generator[T] {
	return rapid.Custom(func(t *rapid.T) T {
		n := 0
		for range bits.Len(uint(len(choices))) + 2 {
			if n <<= 1; bit.Draw(t, "bit") {
				n++
			}
		}
		return choices[n%len(choices)]
	})
}

var (
	bit       = rapid.Bool()
	anyN      = uniform([]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
	anyMoment = uniform([]moment{now, now, now, now, now, now, planned, midway})
	anyPause  = uniform([]int{0, 3, 17, 41, 97, 211, 1009})
)

// stepsAbout draws histories in which about two steps in three are of the favoured kinds.
func stepsAbout(places []string, favoured ...string) *rapid.Generator[[]step] {
	anyKind, anyPlace := uniform(slices.Concat(kinds, slices.Repeat(favoured, 2*len(kinds)/max(len(favoured), 1)))), uniform(places)
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{anyKind.Draw(t, "kind"), anyPlace.Draw(t, "place"), anyN.Draw(t, "n"), anyMoment.Draw(t, "when"), time.Duration(anyPause.Draw(t, "then")) * time.Millisecond}
	}), 20, 70)
}

// A fault takes several steps on the same few tables, so most histories keep to one theme.
var themes = map[string]*rapid.Generator[[]step]{
	"any":      stepsAbout(places),
	"pair":     stepsAbout([]string{"a", "a", "b"}),
	"lies":     stepsAbout([]string{"a"}, "append", "lying checkpoint", "checkpoint", "clean log", "delete dated back", "restore", "lose rows", "days", "catch up"),
	"clones":   stepsAbout([]string{"b", "c d", "b/zz/k"}, "clone", "overwrite", "lose table", "lose table", "days", "catch up"),
	"outages":  stepsAbout([]string{"a", "b", "c d"}, "fork", "fork", "outage", "deliver", "dry run", "vacuum", "days", "catch up", "catch up"),
	"copies":   stepsAbout([]string{"b", "c d"}, "clone", "overwrite", "lying checkpoint", "pin", "lose rows", "days", "catch up"),
	"nested":   stepsAbout([]string{"a", "a/p=n"}, "unannounced", "unannounced", "overwrite", "restore", "days", "catch up"),
	"orders":   stepsAbout([]string{"a", "b"}, "clone", "overwrite", "overwrite", "pin", "policy", "hold", "release", "release", "days", "catch up"),
	"replaces": stepsAbout([]string{"a", "a", "b"}, "replace", "replace", "change schema", "replace by clone", "expire log", "pin", "days", "catch up"),
	"unasked":  stepsAbout([]string{"a", "a", "b"}, "unannounced clone", "batch", "batch", "overwrite", "overwrite", "land", "vacuum", "days", "days", "catch up"),
	"moves":    stepsAbout([]string{"a", "b", "c d"}, "rename", "rename", "drop", "hold", "pin", "clone", "replace", "overwrite", "days", "catch up"),
	"cleanup":  stepsAbout([]string{"a", "a", "b"}, "overwrite", "checkpoint", "checkpoint", "pin", "batch", "clone", "vacuum", "days", "days", "scan"),
	"scans":    stepsAbout([]string{"b"}, "overwrite", "delete", "restore", "scan", "pin", "checkpoint", "lose rows", "lose rows", "lose table", "days", "work"),
}

var (
	// Months take much longer than any other history.
	anyTheme  = uniform(append(slices.Repeat(slices.Sorted(maps.Keys(themes)), 5), months))
	onlyTheme = flag.String("theme", "", "run only histories of this theme")
)

var anyConditions = rapid.Custom(func(t *rapid.T) conditions {
	return conditions{
		Seed:       rapid.Uint64().Draw(t, "seed"),
		Instances:  uniform([]int{1, 2, 3}).Draw(t, "instances"),
		FaultRate:  uniform([]float64{0, 0.01, 0.03, 0.1}).Draw(t, "faults"),
		LoseEvents: uniform([]bool{false, false, true}).Draw(t, "lose events"),
		PageSize:   uniform([]int{0, 0, 7}).Draw(t, "page size"),
		Slice:      uniform([]time.Duration{time.Minute, 0, 100 * time.Millisecond}).Draw(t, "slice"),
		FloorDays:  uniform([]int{7, 0, 20}).Draw(t, "floor"),
		Limits: job.Limits{
			ShareFiles:    uniform([]int64{0, 0, 0, 12}).Draw(t, "share"),
			GatheredBytes: uniform([]int{0, 0, 0, 0, 0, 600}).Draw(t, "gathered"),
			Candidates:    uniform([]int{0, 0, 3}).Draw(t, "candidates"),
		},
		Relist:   uniform([]time.Duration{0, 0, rig.Day}).Draw(t, "relist"),
		Discover: bit.Draw(t, "discover"),
		Cleanup:  bit.Draw(t, "cleanup"), Hierarchical: bit.Draw(t, "hierarchical"),
		Before: uniform([]int{0, 0, 5, 10}).Draw(t, "before"),
	}
})

func TestMain(m *testing.M) {
	// A history is a chain of tiny steps on a tiny heap: more threads and frequent collections only cost time.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(800)
	m.Run()
}

func TestHistories(t *testing.T) {
	var histories, deleted int64
	reached := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		conditions, theme := anyConditions.Draw(t, "conditions"), cmp.Or(*onlyTheme, anyTheme.Draw(t, "theme"))
		conditions.Cleanup = conditions.Cleanup || theme == "cleanup"
		var history []step
		switch {
		case theme == months:
			conditions, history = anyRoutine.Draw(t, "routine").history(conditions)
		case themes[theme] != nil:
			history = themes[theme].Draw(t, "history")
		default:
			t.Fatalf("there is no theme %q; use %s or one of %v", theme, months, slices.Sorted(maps.Keys(themes)))
		}
		t.Logf("%s %+v", theme, conditions)
		rapid.SyncTest(t, func(t *rapid.T) {
			w := playHistory(t, conditions, history)
			histories, deleted = histories+1, deleted+w.deleted.Files
			for situation := range w.seen {
				reached[situation]++
			}
		})
	})
	if t.Logf("%d histories, in which the product deleted %d files; they reached %v", histories, deleted, reached); deleted == 0 {
		t.Error("nothing was ever vacuumed, so the histories prove nothing")
	}
}

// playHistory must run in a synctest bubble.
func playHistory(t tester, c conditions, history []step) *world {
	w := newWorld(t, c)
	defer w.end(t)
	for _, step := range history[:w.Before] {
		w.playBeforeInstalling(step)
	}
	w.started, w.installedAt = true, time.Now()
	for _, step := range history[w.Before:] {
		w.play(step)
	}
	w.checkAtRest()
	return w
}

func (w *world) locked(act func()) {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.violations) > 0 {
		w.Fatalf("%s", w.violations[0])
	}
	act()
}

// end lets every goroutine finish, as the bubble requires even after a failure.
func (w *world) end(t tester) {
	w.busy.Wait()
	for _, place := range places {
		if !t.Failed() {
			break
		}
		if partition, err := w.observer().OpenKnown(context.Background(), w.Container.At(place)); err == nil {
			t.Logf("totals: %s", tablestore.Encode(new(partition.Totals())))
		}
	}
	time.Sleep(time.Hour)
}

// playBeforeInstalling takes only the steps of writers, with a clone or a long past in place of any other.
func (w *world) playBeforeInstalling(s step) {
	switch {
	case slices.Contains(writes, s.Kind), s.Kind == "night":
	case slices.Contains(passing, s.Kind) && s.N%2 == 0:
		s.Kind = "past"
	default:
		s.Kind = "clone"
	}
	s.When = now
	w.play(s)
}

func (w *world) play(s step) {
	switch s.Kind {
	case "deliver":
		w.locked(func() { w.deliver(s.N, 1) })
	case "deliver some":
		w.locked(func() { w.deliver(s.N, 0.5) })
	case "work":
		w.locked(func() { w.work(s.N, 1) })
	case "work some":
		w.locked(func() { w.work(s.N, 0.5) })
	case "sweep":
		w.locked(func() { w.sweep(s.N) })
	case "days":
		time.Sleep(time.Duration([]int{1, 3, 8, 22}[s.N%4]) * rig.Day)
	case "night":
		w.night()
	case "catch up":
		for range 3 {
			w.round(s.N)
		}
	case "past": // what a table may have been through before anybody looks
		w.locked(func() { w.write("append", s.Place, s.N) })
		time.Sleep(25 * rig.Day)
		w.locked(func() { w.write([]string{"delete", "delete undated", "delete dated back"}[s.N%3], s.Place, s.N) })
		time.Sleep(time.Duration(s.N) * rig.Day)
		w.locked(func() { w.write("checkpoint", s.Place, s.N) })
	case "fork": // a new clone, which alone goes on needing the files that its source had
		w.locked(func() {
			if w.fork(s.Place, s.N); s.N >= 10 { // where the product has no role yet, or storage is in trouble
				w.startOutage(s.Place, w.random.IntN(16))
			}
		})
	case "scan": // a relist, with a commit after each of its first slices
		w.locked(func() { w.relist(s.Place, s.N) })
		w.busy.Wait()
		for i := range 2 {
			w.round(s.N)
			w.locked(func() {
				w.write([]string{"delete by vector", "overwrite", "restore", "append"}[(s.N+i)%4], s.Place, s.N)
			})
		}
	default:
		w.schedule(s)
	}
	time.Sleep(s.Then)
}

func (w *world) schedule(s step) {
	act := func() {
		switch {
		case slices.Contains(commands, s.Kind):
			w.command(s.Kind, s.Place, s.N)
		case slices.Contains(manual, s.Kind):
			w.runManually(s.Kind, s.Place, s.N)
		case s.Kind == "outage":
			w.startOutage(s.Place, s.N)
		case s.Kind == "lose table":
			w.loseTable(s.N)
		case s.Kind == "lose rows":
			w.loseRows(s.Place, s.N)
		default:
			w.write(s.Kind, s.Place, s.N)
		}
	}
	switch calls := 7 * s.N; s.When {
	case now:
		w.locked(act)
		return
	case planned:
		time.Sleep(8 * rig.Day)
		w.locked(func() { w.ambush = &ambush{announcesDeletes, act} })
	case midway:
		w.locked(func() { w.ambush = &ambush{func(intercept.Call) bool { calls--; return calls < 0 }, act} })
	}
	w.round(s.N)
}

// relist asks for a full scan of a known table, as the timer does every so often.
func (w *world) relist(place string, number int) {
	w.invoke(number, func(in *instance) ([]engine.Task, error) {
		table := w.Container.At(place)
		if _, err := in.Ledger.OpenKnown(context.Background(), table); err == nil {
			_, _ = in.Ledger.RequestWork(context.Background(), table, schema.PendingWork{Relist: true}) // after a fault there is simply no scan
		}
		return nil, nil
	}, nil)
}

// round delivers, sweeps and works once, and reports whether there was nothing to do.
func (w *world) round(n int) (idle bool) {
	w.locked(func() {
		w.collectEvents()
		idle = len(w.undelivered) == 0
		w.deliver(n, 1)
		w.sweep(n + 1)
	})
	w.busy.Wait()
	w.locked(func() {
		idle = idle && !slices.ContainsFunc(w.queue, func(task engine.Task) bool { return !w.waitsForTomorrow(task) && !w.waitsForOthers(task) })
		w.work(n, 1)
	})
	w.busy.Wait()
	return idle
}
