package engine_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

const inMemoryLake = "abfss://lake@memory.dfs.core.windows.net/"

func sceneInMemory(t *testing.T, text settings.Text) *scene {
	t.Helper()
	s := &scene{t: t}
	s.Rig, _ = rig.InMemory(t)
	s.table = s.NewTable("t")
	s.restart(text)
	return s
}

// wantKept takes names in the container.
func (s *scene) wantKept(names ...string) {
	s.t.Helper()
	for _, name := range names {
		if !slices.Contains(s.Names(name), name) {
			s.t.Errorf("%s was deleted", name)
		}
	}
}

// takeAway deletes the blobs under prefix, and returns what they held by the rest of their names.
func (s *scene) takeAway(prefix string) map[string][]byte {
	taken := map[string][]byte{}
	for _, name := range s.Names(prefix) {
		body, _, err := s.Root("").Open(s.t.Context(), name)
		s.Must(err)
		taken[strings.TrimPrefix(name, prefix)], err = io.ReadAll(body)
		s.Must(errors.Join(err, body.Close()))
		s.Remove(name)
	}
	return taken
}

func (s *scene) move(from, to string) {
	for name, content := range s.takeAway(from + "/") {
		s.Put(to+"/"+name, content)
	}
}

// sharing gives the table a removed file that only a clone still needs.
func (s *scene) sharing(at, logged string) *rig.Table {
	s.table.Write("shared.parquet")
	clone := s.NewTable(at)
	clone.Commit("CLONE", rig.Add(logged, nil))
	s.table.Remove("shared.parquet")
	return clone
}

func TestALogThatIsHalfRestoredCostsNoLiveFile(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("a.parquet")
	s.table.Write("b.parquet")
	s.table.Write("c.parquet")
	s.deliver()
	s.pass(20)
	log := s.takeAway("t/_delta_log/")
	s.deliver()
	first := fmt.Sprintf("%020d.json", 0)
	s.Put("t/_delta_log/"+first, log[first])
	s.deliver()
	s.wantKept("t/a.parquet", "t/b.parquet", "t/c.parquet")
}

func TestACloneWhoseLogIsAwayKeepsItsSourcesFiles(t *testing.T) {
	for name, away := range map[string]func(*scene, *rig.Table){
		"its log is deleted": func(s *scene, _ *rig.Table) { s.takeAway("clone/_delta_log/") },
		"it is held, and its log is deleted": func(s *scene, clone *rig.Table) {
			_, err := s.shell().Hold(s.t.Context(), schema.Order{Account: clone.Account, Tables: clone.String(), Reason: "litigation"})
			s.Must(err)
			s.takeAway("clone/_delta_log/")
		},
		"it is moved, and the new place's events are late": func(s *scene, _ *rig.Table) {
			files := s.takeAway("clone/")
			s.Quiet = true
			for name, content := range files {
				s.Put("moved/"+name, content)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			clone := s.sharing("clone", inMemoryLake+"t/shared.parquet")
			s.deliver()
			s.pass(20)
			s.wantStored("shared.parquet")
			away(s, clone)
			s.deliver()
			s.wantKept("t/shared.parquet")
		})
	}
}

func TestTheCommandWaitsForTheTablesThatTheSearchFound(t *testing.T) {
	s := sceneInMemory(t, settings.Text{Discover: "lake"})
	s.Quiet = true
	s.sharing("clone", inMemoryLake+"t/shared.parquet")
	s.Skip(8 * day)
	searches, err := s.engine.Sweep(t.Context())
	s.Must(err)
	queued, err := s.engine.Work(t.Context(), searches[0])
	s.Must(err)
	want(t, "the number of tables queued", len(queued), 2)
	_, _ = s.shell().Vacuum(t.Context(), s.table.Table, engine.Request{Options: vacuum.Options{Delete: true}}) // a refusal would do
	s.wantKept("t/shared.parquet")
}

func TestAWarmInstanceSearchesAgainAfterTheWholeLedgerIsLost(t *testing.T) {
	for _, warm := range []bool{false, true} {
		t.Run(fmt.Sprint("warm ", warm), func(t *testing.T) {
			text := settings.Text{Mode: "delete", Discover: "lake"}
			s := sceneInMemory(t, text)
			s.sharing("clone", inMemoryLake+"t/shared.parquet")
			s.table.Write("dead.parquet")
			s.table.Remove("dead.parquet")
			s.deliver()
			s.pass(8)
			s.pass(0.1)
			s.wantStored("shared.parquet")
			if s.Wipe("", "Files", "Registry", "Policy"); !warm {
				s.restart(text)
			}
			s.table.Write()
			s.deliver()
			s.wantKept("t/shared.parquet")
		})
	}
}

func TestACheckpointThatLosesThePropertiesShortensNoRetention(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("a.parquet")
	s.table.SetRetention("90 days", 90*day)
	s.table.Remove("a.parquet")
	s.deliver()
	s.pass(10)
	s.wantStored("a.parquet")
	clear(s.table.Meta.Configuration)
	s.table.Checkpoint()
	s.deliver()
	s.pass(1)
	s.wantKept("t/a.parquet")
}

func TestAClonesCheckpointThatDropsAVectorCostsItsSourceNothing(t *testing.T) {
	s := sceneInMemory(t, deleting)
	vector, file := rig.Vector("", 1, 1)
	s.table.Put("a.parquet", file)
	s.table.Commit("WRITE", rig.Add("a.parquet", vector))
	clone := s.NewTable("clone")
	clone.Commit("CLONE", rig.Add(inMemoryLake+"t/a.parquet", &devlake.Vector{StorageType: "p", PathOrInlineDv: inMemoryLake + "t/" + file, Offset: 1}))
	s.table.Commit("DELETE", s.table.Tombstone("a.parquet", vector))
	s.deliver()
	checkpointOf(s.Rig, clone, nil)
	s.pass(1.1)
	s.wantText(s.Row(clone.Table).Reason, "the checkpoint")
	s.pass(8)
	s.wantKept("t/a.parquet", "t/"+file)
}

const (
	dottedFolder = "co=Acme%20Inc./"
	storedFolder = "co=Acme Inc/"
)

func TestACheckpointThatDropsAFileStoredWithoutItsDotBlocksTheTable(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Put(storedFolder + "a.parquet")
	s.table.Commit("WRITE", rig.Add(dottedFolder+"a.parquet", nil))
	s.table.Write("b.parquet")
	s.deliver()
	checkpointOf(s.Rig, s.table, []devlake.Action{rig.Add("b.parquet", nil)})
	s.pass(8)
	s.pass(8)
	s.wantKept("t/" + storedFolder + "a.parquet")
}

func TestAnotherWriterAroundATableKeepsItsFiles(t *testing.T) {
	for _, marker := range []string{"_spark_metadata/7", ".hoodie/20260101.commit"} {
		t.Run(marker, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.NewTable("t/d=1").Write("inner.parquet")
			s.table.Put("d=1/theirs.parquet", marker)
			s.deliver()
			s.pass(8)
			s.wantKept("t/d=1/theirs.parquet")
		})
	}
}

func TestAMovedTableWhoseLogHasAbsolutePathsKeepsItsFiles(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Put("a.parquet")
	s.table.Commit("WRITE", rig.Add(inMemoryLake+"old/t/a.parquet", nil)) // where it lay when it was written
	s.deliver()
	s.pass(8)
	s.wantKept("t/a.parquet")
}

func TestChangeDataThatNoCommitNamesIsJudgedAsAnOrphan(t *testing.T) {
	t.Run("orphans: keep", func(t *testing.T) {
		s := sceneInMemory(t, deleting)
		s.table.Write("live.parquet")
		s.table.Put("_change_data/c.parquet", "orphan.parquet")
		s.deliver()
		s.apply("rules: [{tables: TABLE, orphans: keep}]")
		s.pass(8)
		s.wantKept("t/orphan.parquet", "t/_change_data/c.parquet")
	})
	t.Run("older than the table", func(t *testing.T) {
		s := sceneInMemory(t, deleting)
		s.table.Put("_change_data/c.parquet", "old.parquet")
		s.Skip(700 * day)
		s.table.Write("live.parquet")
		s.deliver()
		s.wantKept("t/old.parquet", "t/_change_data/c.parquet")
	})
}

func TestInspectReadsACloneInsideTheTable(t *testing.T) {
	s := sceneInMemory(t, settings.Text{})
	s.sharing("t/backup", inMemoryLake+"t/shared.parquet")
	s.Skip(8 * day)
	want(t, "what inspect would reclaim", s.inspected().ReclaimableFiles, 0)
}

func TestALiveFileOfATableAboveOutlivesThatTablesLog(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.NewTable("t/d=1").Write("inner.parquet")
	s.table.Write("d=1/outer.parquet")
	s.deliver()
	s.pass(20)
	s.wantKept("t/d=1/outer.parquet")
	s.takeAway("t/_delta_log/")
	s.deliver()
	s.pass(1.1)
	s.wantKept("t/d=1/outer.parquet")
}

func TestACloneMadeWhileItsSourceIsDueIsReadOnceItIsAnnounced(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("shared.parquet")
	s.table.Remove("shared.parquet")
	s.deliver()
	s.Skip(8 * day)
	s.NewTable("zclone").Commit("CLONE", rig.Add(inMemoryLake+"t/shared.parquet", nil)) // of version 0
	s.table.Write()
	s.deliver()
	s.wantKept("t/shared.parquet")
}

func TestWhySaysWhenALiveFileWasFoundMissing(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("a.parquet")
	s.deliver()
	s.Remove("t/a.parquet")
	s.deliver()
	found := s.Now()
	s.pass(3)
	partition, err := s.engine.Ledger.Open(t.Context(), s.table.Table)
	s.Must(err)
	answer, err := explain.Why(t.Context(), s.engine.Deps, partition, "a.parquet")
	if s.Must(err); found.Sub(answer.GoneAt).Abs() > day {
		t.Errorf("it went missing at %v, and the answer is %+v", found, answer)
	}
}
