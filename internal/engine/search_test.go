package engine_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// crowded has two dead files, pages of other blobs, and after those a clone that needs one of the files.
func crowded(t *testing.T, text settings.Text) *scene {
	r, memory := rig.InMemory(t)
	memory.Blobs.PageSize = 10
	s := &scene{Rig: r, t: t, table: r.NewTable("t")}
	s.restart(text)
	s.twoDead()
	for i := range 200 {
		s.PutFiller(fmt.Sprintf("raw/%03d.csv", i), 1)
	}
	s.cloneQuietly("raw/zz", inMemoryLake+"t/")
	return s
}

// callsTo counts the calls since the last count that had that verb, and a target which begins so.
func (s *scene) callsTo(verb intercept.Verb, prefix string) (count int) {
	for _, call := range s.calls.Take() {
		if call.Verb == verb && strings.HasPrefix(call.Target, prefix) {
			count++
		}
	}
	return count
}

func TestTheSearchGoesOnFromSliceToSliceAndFromInstanceToInstance(t *testing.T) {
	whole, sliced := crowded(t, deleting), crowded(t, deleting)
	whole.pass(8)
	sliced.Skip(8 * day)
	tasks, err := sliced.engine.Sweep(t.Context())
	sliced.Must(err)
	jobs := 0
	for ; len(tasks) > 0 && jobs < 200; jobs++ {
		sliced.restart(deleting)
		sliced.engine.Slice = 0
		more, err := sliced.engine.Work(t.Context(), tasks[0])
		sliced.Must(err)
		tasks = append(tasks[1:], more...)
	}
	sliced.wantStored("shared.parquet")
	if pages := sliced.callsTo(intercept.List, "raw/"); jobs < 20 || pages > whole.callsTo(intercept.List, "raw/") {
		t.Errorf("%d jobs listed %d pages", jobs, pages)
	}
}

func TestOneSearchServesEveryTableUntilItIsOld(t *testing.T) {
	s := crowded(t, deleting)
	for _, name := range []string{"u", "v", "w"} { // which fall due ten hours apart
		s.Skip(10 * time.Hour)
		table := s.NewTable(name)
		table.Write("dead.parquet")
		table.Remove("dead.parquet")
		s.deliver()
	}
	s.Skip(7*day - 39*time.Hour)
	var searched []bool
	for range 4 {
		s.pass(10.0 / 24)
		searched = append(searched, s.callsTo(intercept.List, "raw/") > 20)
	}
	want(t, "whether each vacuum searched", fmt.Sprint(searched), "[true false false true]")
	s.wantGone("t/dead.parquet", "u/dead.parquet", "v/dead.parquet", "w/dead.parquet")
}

func TestAFileThatWasRemovedSinceTheSearchWaitsForAnother(t *testing.T) {
	s := sceneInMemory(t, deleting)
	now := vacuum.Options{Delete: true, Retention: new(time.Duration(0))}
	for _, round := range []string{"first", "second"} {
		s.table.Write(round + ".parquet")
		s.Quietly(func() { s.NewTable(round).Commit("CLONE", rig.Add(inMemoryLake+"t/"+round+".parquet", nil)) })
		s.table.Remove(round + ".parquet")
		s.Skip(time.Hour)
		files, err := s.vacuum(now)
		s.Must(err)
		want(t, "what keeps the "+round+" file", files[round+".parquet"].KeptBy, "clone")
	}
}

func TestACloneThatWasOnlyFoundIsLookedForAgainWhenItMoves(t *testing.T) {
	s := crowded(t, settings.Text{})
	s.Skip(8 * day)
	s.mustVacuum()
	for _, to := range [][2]string{{"raw/zz", "kept"}, {"kept", "raw/zz"}} {
		s.Quietly(func() { s.Rename(to[0], to[1]) })
		want(t, "what keeps the file", s.mustVacuum()["shared.parquet"].KeptBy, "clone")
	}
}

func TestACloneThatMovesAfterTheSearchIsLookedForAgain(t *testing.T) {
	for _, folder := range []string{inMemoryLake + "t/", "dbfs:/mnt/gold/t/", "dbfs:/mnt/gold/"} {
		for _, how := range []string{"found", "synced", "forgotten"} {
			t.Run(how+", naming "+folder, func(t *testing.T) {
				s := sceneInMemory(t, settings.Text{})
				s.twoDead()
				clone := s.cloneQuietly("sandbox/copy", folder)
				sync := func() {
					_, err := s.shell().Sync(t.Context(), s.Container.At("sandbox"), job.Silent)
					s.Must(err)
				}
				if how != "found" {
					sync()
				}
				vacuumers["the command"](s, 8)
				s.Quietly(func() { s.Rename("sandbox/copy", "team/copy") })
				switch how {
				case "synced":
					sync()
				case "forgotten":
					s.Must(s.shell().Forget(t.Context(), clone.Table))
				}
				vacuumers["the command"](s, 0.1)
				s.wantStored("shared.parquet")
			})
		}
	}
}

func TestAVacuumDoesNotReadAnUnrelatedFoundCloneThatUsesAMount(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.twoDead()
	s.cloneQuietly("sandbox/copy", "dbfs:/mnt/gold/")
	s.pass(8)
	s.table.Write("later.parquet")
	s.table.Remove("later.parquet")
	s.deliver()
	s.Skip(8 * day)
	s.Must(s.Bucket.Remove(t.Context(), "t/shared.parquet"))
	s.calls.Take()
	s.pass(0)
	s.wantStored()
	want(t, "the reads of its log", s.callsTo(intercept.Read, "sandbox/"), 0)
}

func TestTheSearchListsATableWhoseOwnListingIsOverdue(t *testing.T) {
	s := sceneInMemory(t, settings.Text{})
	s.NewTable("sink").Write()
	s.deliver()
	s.pausedStream("sink/state/billing")
	s.Skip(8 * day)
	want(t, "what keeps the file", s.mustVacuum()["unread.parquet"].KeptBy, "stream")
}

func TestAKnownStreamThatCannotBeReadStaysWhereItWas(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.pausedStream("jobs/billing")
	s.pass(8)
	for _, name := range s.Names("jobs/billing/offsets/") {
		s.Put(name, []byte("damaged"))
	}
	s.pass(2)
	s.wantStored("unread.parquet")
	s.pass(21)
	s.wantStored()
}

func TestFilesThatOnlyLookLikeACheckpointStopNothing(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.twoDead()
	s.Put("kafka/offsets/7", []byte("42"))
	s.pass(8)
	s.wantStored()
}

func TestALastingGapIsTriedHourlyAndADryRunGoesOnWithAWarning(t *testing.T) {
	for mode, searches := range map[string]int{"delete": 3, "dry-run": 0} {
		t.Run(mode, func(t *testing.T) {
			var down atomic.Bool
			s := outages["503"](t, settings.Text{Mode: mode}, "hr/", &down)
			s.twoDead()
			s.PutFiller("hr/salaries.csv", 1)
			s.PutFiller("raw/a.csv", 1)
			down.Store(true)
			s.stumble(8 * day)
			s.stumble(6 * time.Hour)
			s.calls.Take()
			for range 40 {
				s.stumble(5 * time.Minute)
			}
			want(t, "the searches in 200 minutes", s.callsTo(intercept.List, "raw/"), searches)
			s.wantAttention(s.table, "search-incomplete", true)
			s.wantStored("dead.parquet", "shared.parquet")
		})
	}
}

func TestACommandShowsTheSearchsProgress(t *testing.T) {
	s := crowded(t, settings.Text{})
	s.Skip(8 * day)
	var listed int64
	_, err := s.engine.Vacuum(t.Context(), s.table.Table, engine.Request{Progress: func(stage string, done, _ int64) {
		if stage == "searching lake for clones and streams" {
			listed = done
		}
	}})
	if err != nil || listed < 190 {
		t.Errorf("it showed %d names: %v", listed, err)
	}
}

func TestATableThatOnlyAHoldMadeKnownIsCheckedForBecomingAClone(t *testing.T) {
	s := sceneInMemory(t, settings.Text{})
	s.Quiet = true
	other := s.NewTable("zz")
	other.Write()
	protections["a hold"](s, other)
	s.table.Write("first.parquet")
	s.table.Remove("first.parquet")
	vacuumers["the command"](s, 8) // which reads it while it is plain
	s.table.Write("dead.parquet", "shared.parquet")
	other.Replace(inMemoryLake + "t/shared.parquet")
	s.table.Remove("dead.parquet", "shared.parquet")
	vacuumers["the command"](s, 8)
	s.wantStored("shared.parquet")
}

func TestAStreamThatMovesKeepsItsFilesInEveryPlanOfAVacuum(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.engine.Limits.Candidates = 1
	s.table.Write("passed.parquet", "a.parquet", "b.parquet")
	s.table.Remove("passed.parquet")
	s.Quietly(func() { s.table.Stream("jobs/billing", 2, 2) })
	s.Skip(4 * time.Hour)
	s.table.Remove("a.parquet", "b.parquet")
	s.deliver()
	vacuumers["the app"](s, 6.9)
	s.wantGone("t/passed.parquet")
	s.Rename("jobs", "pipelines")
	s.deliver()
	vacuumers["the app"](s, 0.2) // within a day of the search and of the listing
	s.wantStored("a.parquet", "b.parquet")
}
