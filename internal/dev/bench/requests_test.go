package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// Counts are deterministic, so they are pinned exactly: a rise should be a decision.
func pin(t *testing.T, work string, calls []intercept.Call, want int) {
	t.Helper()
	if len(calls) != want {
		t.Errorf("%s takes %d requests, want %d; they end %v", work, len(calls), want, calls[max(len(calls)-40, 0):])
	}
}

func TestCostFollowsTheChangeAndNotTheTable(t *testing.T) {
	for _, files := range []int{1000, 12_000} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorkload(t, files).adopted()
			pin(t, "one table's drift", w.drift(), 1)
			calls := w.commit(10, 0, true)
			if pin(t, "a commit of 10 files", calls, 16); len(listings(calls)) > 0 {
				t.Errorf("a commit lists %v", listings(calls))
			}
			pin(t, "a commit of 10 files without their events", w.commit(10, 0, false), 35)
			pin(t, "a batch of 1,000 events", w.batchOfEvents(1000), 25)
			pin(t, "1,000 single events", w.singleEvents(1000), 25)
		})
	}
}

func TestALargerCommitStaysWithinItsBudget(t *testing.T) {
	w := newWorkload(t, 12_000).adopted()
	for _, k := range []int{1, 32, 100, 1000} {
		if calls := w.commit(k-k/2, k/2, true); float64(len(calls)) > 30+1.1*float64(k) {
			t.Errorf("a commit of %d files takes %d requests", k, len(calls))
		}
	}
	pin(t, "a commit that removes 11,000 of 12,000 files", w.commit(0, 11_000, true), 257)
}

func TestAVacuumOfAThousandFiles(t *testing.T) {
	pin(t, "the timer's vacuum, with the day's search", newWorkload(t, 2000).adopted().vacuum(false), 103)
	pin(t, "the command, with its relist", newWorkload(t, 2000).adopted().vacuum(true), 120)
}

func TestASweepOfIdleTablesQueuesNothing(t *testing.T) {
	calls, queued := idleSweep(t, 2500)
	if pin(t, "a sweep of 2,500 tables", calls, 13); queued > 0 {
		t.Errorf("%d jobs were queued", queued)
	}
}

func TestEightInstancesFeedOneTableInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if slowest := newWorkload(t, 10).adopted().contention(8, 1, 10*time.Millisecond, false); slowest > 10*time.Second {
			t.Errorf("the slowest batch takes %v of simulated time", slowest)
		}
	})
}

func TestWorkGoesInSlicesThatResumeOnAnotherInstance(t *testing.T) {
	w := newWorkload(t, 11_000)
	slices := func() (n int) {
		for tasks := w.task(); len(tasks) > 0; n++ {
			instance := w.Engine(policy, nil)
			instance.Slice = 0
			var err error
			tasks, err = instance.Work(t.Context(), tasks[0])
			w.Must(err)
		}
		return n
	}
	if n := slices(); n < 5 || w.CheckExact(w.table.Table).LiveFiles != 11_000 {
		t.Errorf("adoption took %d slices and gave %+v", n, w.Row(w.table.Table))
	}
	w.table.Remove(w.live[:3500]...)
	w.Record(w.engine)
	w.Skip(8 * rig.Day)
	if n := slices(); n < 4 || w.CheckExact(w.table.Table).ReclaimedFiles != 3500 {
		t.Errorf("the vacuum took %d slices and gave %+v", n, w.Row(w.table.Table))
	}
}
