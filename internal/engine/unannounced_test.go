package engine_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// vacuumers let days go by, and then vacuum the scene's table.
var vacuumers = map[string]func(s *scene, days float64){
	"the app": func(s *scene, days float64) {
		s.pass(days)
		s.pass(0.01) // for a vacuum that waited for the search
	},
	"the command": func(s *scene, days float64) {
		s.Skip(time.Duration(days * float64(day)))
		_, err := s.shell().Vacuum(s.t.Context(), s.table.Table, engine.Request{Options: vacuum.Options{Delete: true}})
		s.Must(err)
	},
}

// twoDead has the ledger follow a table whose two files have just been removed.
func (s *scene) twoDead() {
	s.table.Write("dead.parquet", "shared.parquet")
	s.table.Remove("dead.parquet", "shared.parquet")
	s.deliver()
}

// cloneQuietly makes a clone that needs one of those files, and of which no event tells.
func (s *scene) cloneQuietly(at, folder string) *rig.Table {
	clone := s.NewTable(at)
	s.Quietly(func() { clone.Commit("CLONE", rig.Add(folder+"shared.parquet", nil)) })
	return clone
}

func TestACloneThatNobodyAnnouncedIsFoundBeforeTheFirstDelete(t *testing.T) {
	for name, c := range map[string]struct{ at, folder string }{
		"in a sandbox":         {"sandbox/ada/copy", inMemoryLake + "t/"},
		"in a hidden folder":   {"_scratch/.ada/copy", inMemoryLake + "t/"},
		"inside an idle table": {"idle/backup", inMemoryLake + "t/"},
		"through a mount":      {"sandbox/copy", "dbfs:/mnt/gold/"},
	} {
		for by, vacuumAfter := range vacuumers {
			t.Run(name+" by "+by, func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.twoDead()
				clone, idle := s.cloneQuietly(c.at, c.folder), s.NewTable("idle")
				s.Quietly(func() {
					for _, table := range []*rig.Table{clone, idle} {
						table.Write("own.parquet")
						table.Remove("own.parquet")
					}
				})
				vacuumAfter(s, 8)
				s.wantStored("shared.parquet")
				s.wantKeptBy("shared.parquet", "clone")

				vacuumAfter(s, 2)
				s.wantKept("t/shared.parquet", "idle/own.parquet", c.at+"/own.parquet")
				for _, table := range []*rig.Table{clone, idle} {
					if _, err := s.engine.Ledger.Row(t.Context(), table.Account, table.String()); !errors.Is(err, ledger.ErrUnknownTable) {
						t.Errorf("the search adopted %s: %v", table, err)
					}
				}
			})
		}
	}
}

func TestACloneThatWasOnlyFoundKeepsFilesWhileItNeedsThem(t *testing.T) {
	for end, finish := range map[string]func(*scene, *rig.Table){
		"it is dropped":       func(s *scene, _ *rig.Table) { s.takeAway("sandbox/") },
		"it removes the file": func(_ *scene, clone *rig.Table) { clone.Replace() },
	} {
		for by, vacuumAfter := range vacuumers {
			t.Run(end+", and "+by+" vacuums", func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.table.Write("first.parquet")
				s.table.Remove("first.parquet")
				s.deliver()
				vacuumAfter(s, 8) // so the clone is younger than the first search
				s.wantStored()
				s.twoDead()
				clone := s.cloneQuietly("sandbox/copy", inMemoryLake+"t/")
				vacuumAfter(s, 8)
				s.wantStored("shared.parquet")
				s.Quietly(func() { finish(s, clone) })
				vacuumAfter(s, 1.1)
				if end == "it removes the file" { // its own time travel
					s.wantStored("shared.parquet")
				}
				vacuumAfter(s, 7.1)
				s.wantStored()
			})
		}
	}
}

func TestATableThatQuietlyBecomesACloneIsSeenBeforeItsSourceIsVacuumed(t *testing.T) {
	for _, was := range []string{"a clone", "plain"} {
		for _, how := range []string{"replaced", "dropped and made at once"} {
			for by, vacuumAfter := range vacuumers {
				t.Run(fmt.Sprintf("%s, %s, vacuumed by %s", was, how, by), func(t *testing.T) {
					s := sceneInMemory(t, deleting)
					other := s.NewTable("zz") // whose job comes after its source's
					if s.table.Write("live.parquet"); was == "plain" {
						other.Write()
					} else {
						other.Commit("CLONE", rig.Add(inMemoryLake+"t/live.parquet", nil))
					}
					s.twoDead()
					s.pass(0.1)
					s.Quietly(func() { remakes[how](s, other, inMemoryLake+"t/shared.parquet") })
					vacuumAfter(s, 8)
					s.wantKept("t/shared.parquet")
					vacuumAfter(s, 8)
					s.wantStored("live.parquet", "shared.parquet")
				})
			}
		}
	}
}

func TestTheAppDeletesNothingWhilePartOfTheContainerCannotBeSearched(t *testing.T) {
	for outage, start := range outages {
		for _, discover := range []bool{false, true} {
			t.Run(fmt.Sprint(outage, ", discovering ", discover), func(t *testing.T) {
				var down atomic.Bool
				s, text := start(t, deleting, "sandbox/", &down), deleting
				s.twoDead()
				s.cloneQuietly("sandbox/copy", "../../t/")
				if discover {
					text.Discover = s.Container.Container
					s.engine.Settings = s.Engine(text, nil).Settings
				}
				down.Store(true)
				s.stumble(8 * day)
				s.stumble(2 * time.Hour)
				s.wantStored("dead.parquet", "shared.parquet")
				s.wantAttention(s.table, "search-incomplete", true)
				s.wantText(s.causes(s.table).Reason, "sandbox")

				down.Store(false)
				s.pass(0.05)
				s.pass(0.05)
				s.wantStored("shared.parquet")
				s.wantAttention(s.table, "search-incomplete", false)
			})
		}
	}
}

func TestACommandIsRefusedWhilePartOfTheContainerIsDown(t *testing.T) {
	var down atomic.Bool
	s := outages["503"](t, settings.Text{}, "sandbox/", &down)
	s.twoDead()
	s.cloneQuietly("sandbox/copy", "../../t/")
	s.Skip(8 * day)
	down.Store(true)
	_, err := s.vacuum(vacuum.Options{Delete: true})
	if _, refused := errors.AsType[*vacuum.Refusal](err); !refused {
		t.Errorf("the vacuum gave %v, want a refusal", err)
	}
	s.wantStored("dead.parquet", "shared.parquet")
	down.Store(false)
	s.mustVacuum()
	s.wantStored("shared.parquet")
}

func TestACommandsPartialSearchDoesNotCountForTheApp(t *testing.T) {
	var denied atomic.Bool
	s := outages["403"](t, settings.Text{}, "sandbox/", &denied)
	s.table.Write("shared.parquet")
	s.table.Remove("shared.parquet")
	s.cloneQuietly("sandbox/copy", "../../t/")
	s.Skip(8 * day)
	denied.Store(true)
	own := s.NewTable("own")
	own.Write("dead.parquet")
	own.Remove("dead.parquet")
	_, err := s.engine.Sync(t.Context(), s.table.Table, job.Silent)
	s.Must(err)
	_, err = s.engine.Vacuum(t.Context(), own.Table, engine.Request{Options: vacuum.Options{Delete: true, Retention: new(time.Duration(0)), SkipRetentionCheck: true}})
	s.Must(err)
	want(t, "the files that the command left", len(own.Stored()), 0)

	s.restart(deleting)
	vacuumers["the app"](s, 0.01)
	s.wantStored("shared.parquet")
}

// pausedStream has a stream stop after it has passed the removal of one file, and before that of another.
func (s *scene) pausedStream(folder string) {
	s.table.Write("passed.parquet", "unread.parquet")
	s.table.Remove("passed.parquet")
	s.Quietly(func() { s.table.Stream(folder, 2, 2) })
	s.table.Remove("unread.parquet")
	s.deliver()
}

func (s *scene) wantGone(names ...string) {
	s.t.Helper()
	for _, name := range names {
		if len(s.Names(name)) > 0 {
			s.t.Errorf("%s is still there: %+v", name, s.causes(s.table))
		}
	}
}

func TestAPausedStreamThatNobodyPinnedKeepsItsFilesForTheGrace(t *testing.T) {
	for _, folder := range []string{"jobs/billing", "t/_checkpoints/billing", "t/checkpoint", "sink/_checkpoint", "pipeline/checkpoints/flow/0"} {
		for by, vacuumAfter := range vacuumers {
			t.Run(folder+" by "+by, func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.NewTable("sink").Write()
				s.pausedStream(folder)
				ends := s.Now().UTC().Add(30 * day).Format(time.DateOnly)
				s.pass(2)
				s.wantAttention(s.table, "stream-behind", false)
				vacuumAfter(s, 10)
				s.wantGone("t/passed.parquet")
				s.wantKept("t/unread.parquet")
				s.wantKeptBy("unread.parquet", "stream")
				s.wantAttention(s.table, "stream-behind", true)
				s.wantText(s.causes(s.table).Reason, ends, "deltaledger pin", "--stream lake/"+folder)

				vacuumAfter(s, 17.5)
				s.wantKept("t/unread.parquet")
				s.wantAttention(s.table, "stuck", false)
				vacuumAfter(s, 1.6)
				s.wantGone("t/unread.parquet")
				want(t, "Attention", s.causes(s.table).Attention, "")
			})
		}
	}
}

func TestAStreamThatNeedsNothingKeepsNothing(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"it has caught up":       func(s *scene) { s.table.Stream("p/checkpoints/flow/0", 2, 2, 3, 3) },
		"its folder is deleted":  func(s *scene) { s.takeAway("p/") },
		"it reads another table": func(s *scene) { s.NewTable("other").Stream("p/checkpoints/flow/0", 2, 2) },
		"it is retired":          func(s *scene) { s.table.Stream("p/checkpoints/flow/1", 3, 3) },
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.pausedStream("p/checkpoints/flow/0")
			vacuumers["the app"](s, 12)
			s.wantStored("unread.parquet")
			s.Quietly(func() { change(s) })
			vacuumers["the app"](s, 1.1)
			s.wantStored()
			want(t, "Attention", s.causes(s.table).Attention, "")
		})
	}
}

func TestARelistThatStallsForDaysDoesNotHideAStreamInsideItsTable(t *testing.T) {
	for jobs, stalled := 1, true; stalled; jobs++ {
		r, memory := rig.InMemory(t)
		memory.Blobs.PageSize = 2
		s := &scene{Rig: r, t: t, table: r.NewTable("t")}
		s.restart(deleting)
		s.table.Write("a.parquet", "b.parquet", "unread.parquet")
		s.deliver()
		s.Skip(day + time.Hour)
		s.engine.Slice, s.engine.Limits.GatheredBytes = 0, 1
		for range jobs {
			next, err := s.engine.Work(t.Context(), engine.Task{Account: s.table.Account, Table: s.table.String()})
			s.Must(err)
			stalled = len(next) > 0
		}
		s.Quietly(func() { s.table.Stream("t/_checkpoints/billing", 1, 1) })
		s.table.Remove("unread.parquet")
		s.Skip(12 * day)
		s.deliver()
		vacuumers["the app"](s, 0.1)
		s.wantKept("t/unread.parquet")
	}
}

func TestAPausedStreamOfACloneKeepsTheSourcesFiles(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.twoDead()
	clone := s.NewTable("clone")
	clone.Commit("CLONE", rig.Add(inMemoryLake+"t/shared.parquet", nil))
	s.Quietly(func() { clone.Stream("jobs/billing", 0, 0) })
	clone.Commit("DELETE", clone.Tombstone(inMemoryLake+"t/shared.parquet", nil))
	s.deliver()
	vacuumers["the app"](s, 12)
	s.wantStored("shared.parquet")
}

func TestTheSearchDoesNotListATableThatTheLedgerFollows(t *testing.T) {
	listings := func(files int) (count int) {
		r, memory := rig.InMemory(t)
		memory.Blobs.PageSize = 20
		s := &scene{Rig: r, t: t, table: r.NewTable("t")}
		s.restart(settings.Text{})
		s.NewTable("sales/large").Write(rig.Numbered("p=1/part", files)...)
		s.twoDead()
		s.Skip(8 * day)
		_, err := s.engine.Sync(t.Context(), s.Container, job.Silent) // a table whose listing is overdue is not followed
		s.Must(err)
		s.calls.Take()
		s.mustVacuum()
		s.wantStored()
		for _, call := range s.calls.Take() {
			if call.Verb == intercept.List {
				count++
			}
		}
		return count
	}
	want(t, "the number of listings beside a table of 1,000 files", listings(1000), listings(100))
}
