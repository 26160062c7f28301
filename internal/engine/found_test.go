package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

func TestTheSearchFindsACloneOfAnyShape(t *testing.T) {
	const shared = inMemoryLake + "t/shared.parquet"
	for name, write := range map[string]func(*scene){
		"its log starts at a checkpoint": func(s *scene) {
			clone := s.cloneQuietly("sandbox/copy", inMemoryLake+"t/")
			clone.Write()
			clone.Checkpoint()
			clone.CleanLog(1)
		},
		"its first checkpoint lacks the source's files": func(s *scene) {
			clone := s.cloneQuietly("sandbox/copy", inMemoryLake+"t/")
			clone.CheckpointOf(clone.State()[:2])
		},
		"it became one in a later commit": func(s *scene) {
			clone := s.NewTable("sandbox/copy")
			clone.Write("own.parquet")
			clone.Replace(shared)
		},
		"it has just removed the file": func(s *scene) {
			clone := s.cloneQuietly("sandbox/copy", inMemoryLake+"t/")
			s.Skip(6 * day)
			clone.Replace()
			clone.Checkpoint()
		},
		"it spells the account's blob endpoint": func(s *scene) { s.cloneQuietly("sandbox/copy", "wasbs://lake@memory.blob.core.windows.net/t/") },
		"its name starts as the source's":       func(s *scene) { s.cloneQuietly("t-copy", inMemoryLake+"t/") },
		"its name follows the source's":         func(s *scene) { s.cloneQuietly("t0", inMemoryLake+"t/") },
		"it lies in another clone": func(s *scene) {
			s.NewTable("sandbox").Commit("CLONE", rig.Add(inMemoryLake+"elsewhere/a.parquet", nil))
			s.cloneQuietly("sandbox/p=1/copy", inMemoryLake+"t/")
		},
		"it lies in a table that the ledger follows": func(s *scene) {
			s.Quiet = false
			s.NewTable("zz").Write("own.parquet")
			s.deliver()
			s.cloneQuietly("zz/backup", inMemoryLake+"t/")
		},
		"it lies where a followed table was dropped": func(s *scene) {
			s.Quiet = false
			s.NewTable("zz").Write("own.parquet")
			s.deliver()
			s.takeAway("zz/_delta_log/")
			s.deliver()
			s.cloneQuietly("zz", inMemoryLake+"t/")
		},
		"it lies behind many pages of other files": func(s *scene) {
			for _, name := range rig.Numbered("raw/part", 5100) {
				s.PutFiller(name, 1)
			}
			s.cloneQuietly("raw/zz/copy", inMemoryLake+"t/")
		},
		"its last commit is torn": func(s *scene) {
			s.cloneQuietly("sandbox/copy", inMemoryLake+"t/")
			s.Put("sandbox/copy/"+devlake.CommitPath(1), []byte("{torn"))
		},
		"it has a feature that we do not know": func(s *scene) {
			clone := s.NewTable("sandbox/copy")
			clone.Protocol = &devlake.Protocol{MinReaderVersion: 3, MinWriterVersion: 7, ReaderFeatures: []string{"future"}}
			clone.Commit("CLONE", rig.Add(shared, nil))
		},
		"it is moved after it was found": func(s *scene) {
			s.cloneQuietly("sandbox/copy", inMemoryLake+"t/")
			s.pass(7.1)
			s.Rename("sandbox", "archive")
		},
	} {
		for _, byApp := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", by the app: ", byApp), func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.twoDead()
				s.Quietly(func() { write(s) })
				for _, days := range []float64{1.1, 5.95} {
					if byApp {
						vacuumers["the app"](s, days)
					} else {
						s.Skip(time.Duration(days * float64(day)))
						_, _ = s.vacuum(vacuum.Options{Delete: true}) // a refusal would do
					}
					if name == "it has just removed the file" {
						break
					}
				}
				s.wantKept("t/shared.parquet")
				if s.causes(s.table).Blockers != "other-table" {
					s.wantGone("t/dead.parquet")
				}
			})
		}
	}
}

func TestABrokenTableThatTheSearchMeetsStopsNoOther(t *testing.T) {
	for name, write := range map[string]func(*scene){
		"a torn commit": func(s *scene) {
			s.NewTable("junk").Write("own.parquet")
			s.Put("junk/"+devlake.CommitPath(1), []byte("{torn"))
		},
		"an archived commit": func(s *scene) {
			s.NewTable("junk").Write("own.parquet")
			s.SetTier("junk/"+devlake.CommitPath(0), blobstore.Archive)
		},
		"a torn checkpoint":               func(s *scene) { s.Put("junk/_delta_log/00000000000000000010.checkpoint.parquet", []byte("PAR1 torn")) },
		"a clone of a table that is gone": func(s *scene) { s.cloneQuietly("junk", inMemoryLake+"gone/") },
		"a torn clone through a mount": func(s *scene) {
			s.NewTable("junk").Commit("CLONE", rig.Add("dbfs:/mnt/gold/other/a.parquet", nil))
			s.Put("junk/"+devlake.CommitPath(1), []byte("{torn"))
		},
		"a log with no commit": func(s *scene) { s.Put("junk/_delta_log/_last_checkpoint", []byte("{}")) },
		"a torn stream":        func(s *scene) { s.Put("junk/offsets/0", []byte("v1\n{")); s.Put("junk/metadata", []byte("{}")) },
		"a stream from Kafka": func(s *scene) {
			s.Put("junk/offsets/0", []byte("v1\n{}\n{\"topic\":{\"0\":7}}"))
			s.Put("junk/commits/0", []byte("v1\n{}"))
		},
	} {
		for by, vacuumAfter := range vacuumers {
			t.Run(name+" by "+by, func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.twoDead()
				s.Quietly(func() { write(s) })
				vacuumAfter(s, 8)
				s.wantStored()
			})
		}
	}
}

func TestAStreamThatNobodyPinnedKeepsItsFilesWhateverBecomesOfItsTable(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"it is replaced": func(s *scene) { s.table.Replace() },
		"it is replaced, and its log cleaned": func(s *scene) {
			s.table.Replace()
			s.table.Checkpoint()
			s.deliver()
			s.table.CleanLog(s.table.Version)
		},
		"it is renamed":               func(s *scene) { s.setAside(s.table) },
		"its ledger is rebuilt":       func(s *scene) { s.pass(8); s.rebuild(s.table) },
		"all that is derived is lost": func(s *scene) { s.pass(8); s.Wipe("", "Files", "Registry"); s.restart(deleting) },
		"the stream's folder moves":   func(s *scene) { s.pass(8); s.Rename("jobs", "paused") },
		"it is relisted just after the stream's folder moves": func(s *scene) {
			s.pass(8)
			s.Rename("jobs", "paused")
			s.rebuild(s.table)
			s.pass(0.1)
		},
		"the stream's next offset is torn": func(s *scene) {
			s.pass(8)
			s.Put("jobs/billing/offsets/2", []byte("v1\n{"))
		},
		"another stream has caught up": func(s *scene) { s.table.Stream("jobs/alerts", 3, 3) },
	} {
		for by, vacuumAfter := range vacuumers {
			t.Run(name+", and "+by+" vacuums", func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.pausedStream("jobs/billing")
				change(s)
				s.deliver()
				vacuumAfter(s, 0.01)
				vacuumAfter(s, 12)
				s.wantStored("unread.parquet")
				vacuumAfter(s, 30)
				s.wantStored()
			})
		}
	}
}

func TestAStreamThatResumesAndStopsAgainHasANewGrace(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.pausedStream("jobs/billing")
	vacuumers["the app"](s, 25)
	s.table.Write("later.parquet")
	s.Quietly(func() { s.table.Stream("jobs/billing", 2, 2, 4, 4) })
	s.table.Remove("later.parquet")
	s.deliver()
	vacuumers["the app"](s, 20)
	s.wantStored("later.parquet")
}

func TestWhatProtectsATableStaysWithItHoweverItMoves(t *testing.T) {
	kinds := map[string]func(*scene, *rig.Table){
		"a hold":          protections["a hold"],
		"a version's pin": protections["a version's pin"],
		"a stream's pin": func(s *scene, table *rig.Table) {
			table.Stream("job", 0, 0)
			s.pin(table, s.streamPin("keep"))
		},
		"a retention of the policy": func(s *scene, _ *rig.Table) { s.apply("rules: [{tables: TABLE, minRetention: 7y}]") },
		"a dry run of the policy":   func(s *scene, _ *rig.Table) { s.apply("rules: [{tables: TABLE, mode: dry-run}]") },
	}
	for name, move := range map[string]func(*scene) (to string){
		"it is set aside":       func(s *scene) string { s.setAside(s.table); return s.table.Path },
		"its parent is renamed": func(s *scene) string { s.Rename("sales", "archive/2030"); return "archive/2030/orders" },
		"it moves into a table": func(s *scene) string { s.Rename("sales/orders", "other/old"); return "other/old" },
		"it moves there and back": func(s *scene) string {
			s.Rename("sales/orders", "away")
			s.deliver()
			s.Rename("away", "sales/orders")
			return "sales/orders"
		},
		"it swaps places with another": func(s *scene) string {
			s.Rename("sales/orders", "swap")
			s.Rename("other", "sales/orders")
			s.Rename("swap", "other")
			return "other"
		},
		"it is away for a month": func(s *scene) string {
			contents := s.contents("sales/orders/")
			s.takeAway("sales/orders/")
			s.deliver()
			for range 4 {
				s.pass(8)
			}
			for name, content := range contents {
				s.Put("restored/"+name, content)
			}
			return "restored"
		},
	} {
		for kind, protect := range kinds {
			t.Run(name+" with "+kind, func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.table = s.NewTable("sales/orders")
				s.table.Write("a.parquet")
				s.table.Remove("a.parquet")
				s.NewTable("other").Write("own.parquet")
				s.deliver()
				protect(s, s.table)
				s.Sweep(s.engine)
				s.table.Table = s.Container.At(move(s))
				s.deliver()
				s.pass(8)
				s.pass(32)
				_, _ = s.vacuum(vacuum.Options{Delete: true}) // a refusal would do
				s.wantStored("a.parquet")
				if strings.Contains(kind, "policy") {
					s.apply("rules: []")
				} else {
					s.releaseKeep()
				}
				s.pass(1.1)
				s.wantStored()
			})
		}
	}
}

func TestATableThatMovesAwayFromARuleIsBlockedUntilItHasItsOwn(t *testing.T) {
	const rules = "rules: [{tables: lake/t, minRetention: 7y}, {tables: lake/t_*, owner: archive}"
	for name, c := range map[string]struct {
		more string
		left []string
	}{
		"as strict": {", {tables: lake/t_old, minRetention: 7y}]", []string{"a.parquet"}},
		"looser":    {", {tables: lake/t_old, owner: nobody}]", nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.apply(rules + "]")
			s.table.Write("a.parquet")
			s.deliver()
			s.table.Replace()
			s.deliver()
			for name, content := range s.contents("t/") {
				s.Put("copy/"+name, content)
			}
			s.deliver()
			s.pass(8)
			s.wantGone("copy/a.parquet")

			s.setAside(s.table)
			s.deliver()
			s.pass(8)
			s.wantStored("a.parquet")
			s.wantBlockers(s.table, "moved")
			s.apply(rules + c.more)
			s.pass(1.1)
			s.wantBlockers(s.table)
			s.wantStored(c.left...)
		})
	}
}

func TestWhatIsFoundKeepsVectorsAndChangeDataToo(t *testing.T) {
	for by, vacuumAfter := range vacuumers {
		t.Run(by, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			vector, vectorFile := rig.Vector("", 1, 1)
			s.table.Put("a.parquet", vectorFile, "_change_data/read.parquet", "_change_data/unread.parquet")
			s.table.Commit("MERGE", rig.Add("a.parquet", vector), devlake.Action{CDC: &devlake.CDC{Path: "_change_data/read.parquet"}})
			s.table.Commit("DELETE", s.table.Tombstone("a.parquet", vector))
			s.table.Commit("MERGE", devlake.Action{CDC: &devlake.CDC{Path: "_change_data/unread.parquet"}})
			s.Quietly(func() {
				s.table.Stream("jobs/feed", 2, 2)
				absolute := &devlake.Vector{StorageType: "p", PathOrInlineDv: inMemoryLake + "t/" + vectorFile, Offset: 1}
				s.NewTable("sandbox/copy").Commit("CLONE", rig.Add(inMemoryLake+"t/a.parquet", absolute))
			})
			s.deliver()
			vacuumAfter(s, 12)
			s.wantStored("a.parquet", vectorFile, "_change_data/unread.parquet")
		})
	}
}

func TestAnAppThatDeletesNothingItselfStillTellsOfWhatItFinds(t *testing.T) {
	for _, mode := range []string{"dry-run", "publish"} {
		t.Run(mode, func(t *testing.T) {
			s := sceneInMemory(t, settings.Text{Mode: mode, TopicEndpoint: "https://topic.invalid/api/events"})
			var told eventgrid.VacuumDue
			s.engine.Publish = func(_ context.Context, _ string, _ time.Time, due eventgrid.VacuumDue) error {
				told = due
				return nil
			}
			s.table.Put("shared.parquet")
			s.cloneQuietly("sandbox/copy", inMemoryLake+"t/")
			s.pausedStream("jobs/billing")
			vacuumers["the app"](s, 12)
			s.wantAttention(s.table, "stream-behind", true)
			row := s.Row(s.table.Table)
			want(t, "the files planned, reclaimable and held", [3]int64{row.LastPlanFiles, row.ReclaimableFiles, row.HeldFiles}, [3]int64{1, 1, 2})
			if mode == "publish" {
				want(t, "the files published as due and held", [2]int64{told.Files, told.HeldFiles}, [2]int64{1, 2})
			}
		})
	}
}
