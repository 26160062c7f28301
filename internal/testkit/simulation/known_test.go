package simulation

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deltaledger/deltaledger/internal/job"
)

// do is a step that has ended before the next begins.
func do(kind, place string, n int) step { return step{kind, place, n, now, 5 * time.Second} }

// These histories once lost a file. They are too rare to leave to chance.
func TestKnownHistories(t *testing.T) {
	const (
		eightDays                    = 2
		deniedTwoHours, busyTwoHours = 4, 5
	)
	// A source whose old files are due, with a clone that is announced and has had no job.
	announced := []step{
		do("append", "a", 0), do("catch up", "", 0), do("fork", "b", 0), do("days", "", eightDays), do("deliver", "", 0),
	}
	for name, then := range map[string][]step{
		"a dry run meets a 403 on a new clone": {
			do("outage", "b", deniedTwoHours), do("dry run", "a", 0), do("days", "", 0), do("vacuum", "a", 0),
		},
		"a new clone's jobs keep meeting 403": {
			do("outage", "b", deniedTwoHours), do("catch up", "", 0), do("catch up", "", 0),
		},
		"a new clone's jobs keep meeting 503": {
			do("outage", "b", busyTwoHours), do("catch up", "", 0), do("catch up", "", 0),
		},
	} {
		t.Run(name, func(t *testing.T) {
			history := slices.Concat(announced, then)
			synctest.Test(t, func(t *testing.T) {
				w := playHistory(t, conditions{Instances: 1, Slice: time.Minute, FloorDays: 7}, history)
				if !w.seen["an outage"] {
					t.Error("the product never met the outage")
				}
			})
		})
	}
}

// The figures once counted such files as kept, while the vacuum took them.
func TestWhatAMountedCloneNeededWaitsOnceItIsMadeAnew(t *testing.T) {
	const eightDays, mountedInNewLog = 2, 13
	history := []step{
		do("append", "a", 0), do("clone", "b", mountedInNewLog), do("overwrite", "a", 0), do("catch up", "", 0), do("days", "", eightDays),
		do("catch up", "", 0), do("replace by clone", "b", mountedInNewLog), do("catch up", "", 0), do("vacuum", "a", 0),
	}
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, conditions{Instances: 1, Slice: time.Minute, FloorDays: 7})
		defer w.end(t)
		w.started = true
		for _, s := range history {
			w.play(s)
		}
		if w.deleted.Files > 0 {
			t.Errorf("%d files went at once", w.deleted.Files)
		}
		if w.checkAtRest(); w.deleted.Files == 0 {
			t.Error("no file went in the end")
		}
	})
}

// The search that served the first plan once had to serve every later one, so the vacuum never got past the pinned files.
func TestYoungerFilesBehindPinnedOnesGetASearchOfTheirOwn(t *testing.T) {
	const eightDays, threeFiles = 2, 2
	week := []step{do("overwrite", "a", 0), do("days", "", eightDays), do("catch up", "", 0)}
	pinned := []step{do("append", "a", threeFiles), do("catch up", "", 0), do("pin", "a", 0), do("append", "a", 0)} // the last file calls for the first search
	history := slices.Concat(pinned, week, []step{do("days", "", 0), do("overwrite", "a", 0), do("days", "", eightDays), do("deliver", "", 0), do("sync", "a", 0)})
	synctest.Test(t, func(t *testing.T) {
		playHistory(t, conditions{Instances: 1, Slice: time.Minute, FloorDays: 7, Limits: job.Limits{Candidates: 3}}, history)
	})
}

// Such a clone keeps all of its source's vectors. Why, which asks about one file, once passed over it.
func TestCommandsAgreeOnTheVectorsThatAMountedCloneMayHaveLost(t *testing.T) {
	const mounted = 12
	history := []step{
		do("append", "a", 0), do("clone", "b", mounted), do("lying checkpoint", "b", 0), do("delete by vector", "a", 0), do("overwrite", "a", 0),
	}
	synctest.Test(t, func(t *testing.T) {
		playHistory(t, conditions{Instances: 1, Slice: time.Minute, FloorDays: 7}, history)
	})
}

// A relist once took a table with another inside it to own no file at all, and then believed a checkpoint that lacked one.
func TestARegistryThatIsLostDuringARelistLosesNoFile(t *testing.T) {
	const threeFiles, policyTable = 2, 3
	history := []step{
		do("append", "b", threeFiles), do("append", "b/zz/k", 0), do("catch up", "", 0), do("catch up", "", 0), do("catch up", "", 0),
		do("catch up", "", 0), do("lying checkpoint", "b", 0), do("deliver", "", 0),
	}
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, conditions{Instances: 1, PageSize: 2, FloorDays: 7})
		defer w.end(t)
		w.started = true
		for _, s := range history {
			w.play(s)
		}
		w.comeToRest()
		w.locked(func() { w.relist("b", 0) })
		w.busy.Wait()
		w.round(0)
		w.locked(func() { w.loseTable(policyTable) })
		w.checkAtRest()
	})
}
