package engine_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// inspected is what inspect says of the scene's table now.
func (s *scene) inspected() inspect.Report {
	s.t.Helper()
	report, err := inspect.Table(s.t.Context(), s.Root(s.table.Path), inspect.Options{Now: s.Now(), VacuumSettings: s.engine.Settings.VacuumSettings})
	s.Must(err)
	return report
}

// checkpointOf writes a checkpoint with the given rows, in as many parts.
func checkpointOf(r *rig.Rig, table *rig.Table, parts ...[]devlake.Action) {
	parts[0] = append(parts[0], devlake.Action{Protocol: table.Protocol}, devlake.Action{MetaData: table.Meta})
	for i, rows := range parts {
		name := fmt.Sprintf("%s_delta_log/%020d.checkpoint.", table.Prefix(), table.Version)
		if len(parts) > 1 {
			name += fmt.Sprintf("%010d.%010d.", i+1, len(parts))
		}
		r.Put(name+"parquet", rig.Parquet(rows))
	}
}

func TestACheckpointThatContradictsTheCommitsBlocksTheTable(t *testing.T) {
	vector, vectorFile := rig.Vector("", 1, 1)
	a, b := rig.Add("a.parquet", nil), rig.Add("b.parquet", nil)
	masked := func(s *scene) devlake.Action {
		s.table.Put(vectorFile)
		s.table.Commit("DELETE", s.table.Tombstone("a.parquet", nil), rig.Add("a.parquet", vector))
		return s.table.Tombstone("a.parquet", nil)
	}
	for name, lie := range map[string]func(*scene){
		"it drops an add":              func(s *scene) { checkpointOf(s.Rig, s.table, []devlake.Action{b}) },
		"two parts hold the same file": func(s *scene) { checkpointOf(s.Rig, s.table, []devlake.Action{b}, []devlake.Action{b}) },
		"it keeps only the remove":     func(s *scene) { remove := masked(s); checkpointOf(s.Rig, s.table, []devlake.Action{b, remove}) },
		"it drops the vector":          func(s *scene) { masked(s); checkpointOf(s.Rig, s.table, []devlake.Action{a, b}) },
	} {
		for _, witness := range []string{"the commits", "the ledger", "both"} {
			t.Run(name+", known to "+witness, func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.table.Write("a.parquet")
				s.table.Write("b.parquet")
				lie(s)
				stored := s.table.Stored()
				if witness != "the commits" { // it follows the commits before the checkpoint is there
					s.hiding("t/_delta_log/", ".checkpoint.", s.deliver)
				}
				if witness == "the ledger" {
					s.table.CleanLog(s.table.Version)
					s.Remove("t/" + devlake.CommitPath(s.table.Version))
				}
				s.Skip(20 * day)
				s.deliver()
				s.pass(8)
				s.wantRefusal(fmt.Sprintf("the checkpoint %020d.checkpoint.", s.table.Version), `"a.parquet"`)
				s.wantStored(stored...)
				if report := s.inspected(); witness != "the ledger" && (report.Status != "blocked" || report.ReclaimableFiles > 0) {
					t.Errorf("inspect says %+v", report.Row)
				}
			})
		}
	}
}

// hiding runs act while the blobs under prefix that have text in their names are away.
func (s *scene) hiding(prefix, text string, act func()) {
	hidden := map[string][]byte{}
	for _, name := range s.Names(prefix) {
		if strings.Contains(name, text) {
			body, _, err := s.Account.Container(s.Container.Container).Open(s.t.Context(), name)
			s.Must(err)
			hidden[name], err = io.ReadAll(body)
			s.Must(errors.Join(err, body.Close()))
			s.Remove(name)
		}
	}
	act()
	for name, content := range hidden {
		s.Put(name, content)
	}
}

func TestACorrectedCheckpointUnblocksTheTable(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Write("a.parquet", "b.parquet", "dead.parquet")
	s.table.Remove("dead.parquet")
	checkpointOf(s.Rig, s.table, []devlake.Action{rig.Add("b.parquet", nil)})
	s.deliver()
	s.pass(8)
	s.wantRefusal("checkpoint")
	s.table.Checkpoint()
	s.pass(1)
	s.wantStored("a.parquet", "b.parquet")
	s.CheckExact(s.table.Table)
}

func TestARemoveThatOmitsItsVectorIsNoContradiction(t *testing.T) {
	s := newScene(t, deleting)
	vector, file := rig.Vector("", 1, 1)
	s.table.Write("b.parquet")
	s.table.Put("a.parquet", file)
	s.table.Commit("WRITE", rig.Add("a.parquet", vector))
	s.table.Remove("a.parquet")
	s.deliver()
	checkpointOf(s.Rig, s.table, []devlake.Action{rig.Add("b.parquet", nil)})
	s.pass(1)
	want(t, "Status", s.Row(s.table.Table).Status, "ok")
	s.pass(8)
	s.wantStored("b.parquet")
}

func TestARemoveThatIsDatedBackWaitsFromItsCommit(t *testing.T) {
	for _, seen := range []string{"followed", "adopted", "adopted after a checkpoint"} {
		s := newScene(t, deleting)
		s.table.Protocol = &devlake.Protocol{MinReaderVersion: 1, MinWriterVersion: 7, WriterFeatures: []string{"icebergWriterCompatV3"}}
		if s.table.Write("a.parquet"); seen == "followed" {
			s.deliver()
		}
		remove := s.table.Tombstone("a.parquet", nil)
		s.Skip(30 * day)
		if s.table.Commit("DELETE", remove); seen == "adopted after a checkpoint" {
			s.table.Checkpoint()
		}
		s.deliver()
		want(t, "what inspect would reclaim", s.inspected().ReclaimableFiles, 0)
		s.pass(6.9)
		s.wantStored("a.parquet")
		s.pass(0.2)
		s.wantStored()
	}
}

func TestAViewOrAnotherWriterBlocksTheTable(t *testing.T) {
	property := func(key, value string) func(*scene) {
		return func(s *scene) {
			s.table.Meta.Configuration[key] = value
			s.table.Commit("SET TBLPROPERTIES", devlake.Action{MetaData: s.table.Meta})
		}
	}
	quietly := func(path string) func(*scene) {
		return func(s *scene) { s.Quiet = true; s.table.Put(path) }
	}
	for says, change := range map[string]func(*scene){
		"XTABLE_METADATA": property("XTABLE_METADATA", "{}"),
		"DuckLake": func(s *scene) {
			s.table.Version++
			s.Put("t/"+devlake.CommitPath(s.table.Version), []byte(`{"commitInfo":{"operationParameters":{"convertedFrom":"DuckLake"}}}`))
		},
		"ducklake-":       func(s *scene) { s.table.Put("ducklake-0198a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5b.parquet") },
		"Hudi":            quietly(".hoodie/20260101.commit"),
		"Iceberg":         quietly("metadata/00001-x.metadata.json"),
		"_spark_metadata": func(s *scene) { s.table.Put("p=1/_spark_metadata/0") },
	} {
		t.Run(says, func(t *testing.T) {
			s := sceneInMemory(t, settings.Text{Mode: "delete", RelistInterval: "100d"}).expire("dead.parquet")
			change(s)
			s.deliver()
			s.pass(8) // it still wrote after the last commit
			s.wantText(s.Row(s.table.Table).Reason, says)
			s.wantRefusal(says)
			s.wantText(s.inspected().Reason, says)
			s.wantState(classify.Removed, "dead.parquet")
		})
	}
}

func TestUniFormsMetadataAndThatOfAWriterLongGoneBlockNothing(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Meta.Configuration["delta.universalFormat.enabledFormats"] = "iceberg"
	s.table.Put("_spark_metadata/0")
	s.table.Write("dead.parquet")
	s.table.Remove("dead.parquet")
	s.deliver()
	s.wantText(s.Row(s.table.Table).Reason, "_spark_metadata")
	s.Skip(8 * day)
	s.table.Put("metadata/v2.metadata.json")
	s.deliver()
	s.pass(0.1)
	s.wantStored("_spark_metadata/0", "metadata/v2.metadata.json")
}

func TestATableAboveThatWasNeverAdoptedKeepsItsFiles(t *testing.T) {
	for _, by := range []string{"the app", "the command"} {
		s := newScene(t, deleting)
		s.Quiet = true
		outer := s.table
		outer.Write("d=1/outer.parquet")
		s.Quiet = by == "the command"
		s.table = s.NewTable("t/d=1")
		s.table.Write("inner.parquet", "dead.parquet")
		s.table.Remove("dead.parquet")
		s.Skip(8 * day)
		want(t, "what inspect would reclaim", s.inspected().ReclaimableFiles, 1)
		if by == "the command" {
			s.mustVacuum()
		}
		s.deliver()
		s.pass(0.01)
		s.wantStored("inner.parquet", "outer.parquet")
	}
}

func TestACloneInsideAnotherTableIsKnownBeforeItsSourceIsVacuumed(t *testing.T) {
	for name, c := range map[string]struct{ source, clone, stray string }{
		"inside its source":    {"t", "t/zz/clone", ""},
		"under a stray log":    {"db/a", "db/z", "db"},
		"inside a third table": {"a", "z/clone", "z"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, settings.Text{})
			s.Quiet, s.table = true, s.NewTable(c.source)
			if c.stray != "" {
				s.NewTable(c.stray).Write()
			}
			s.table.Write("shared.parquet", "dead.parquet")
			s.NewTable(c.clone).Commit("CLONE", rig.Add("abfss://"+s.Container.Container+"@devstoreaccount1.dfs.core.windows.net/"+c.source+"/shared.parquet", nil))
			s.table.Remove("shared.parquet", "dead.parquet")
			s.restart(settings.Text{Mode: "delete", Discover: s.Container.Container})
			s.pass(8)
			s.pass(0.1)
			want(t, "the files left", fmt.Sprint(s.Names(c.source+"/shared"), s.Names(c.source+"/dead")), "["+c.source+"/shared.parquet] []")
		})
	}
}

func TestWhatIsOlderThanTheTableIsForeign(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Put("old.parquet")
	s.Skip(700 * day)
	s.table.Put("orphan.parquet")
	s.table.Write("live.parquet")
	s.deliver()
	s.pass(8)
	s.wantStored("old.parquet", "live.parquet")
	want(t, "ForeignFiles", s.CheckExact(s.table.Table).ForeignFiles, 1)
}

func TestAFileThatIsStoredUnderAnotherNameIsLiveAndThenWaits(t *testing.T) {
	for logged, stored := range map[string]string{
		"co=Acme%20Inc./b.parquet":                                            "co=Acme Inc/b.parquet",
		"dbfs:/mnt/lake/t/p=1/b.parquet":                                      "p=1/b.parquet",
		"abfss://devstoreaccount1.dfs.core.windows.net/CONTAINER/t/b.parquet": "b.parquet",
	} {
		s := newScene(t, deleting)
		logged = strings.Replace(logged, "CONTAINER", s.Container.Container, 1)
		s.table.Write()
		s.deliver()
		s.table.Put(stored)
		s.table.Commit("WRITE", rig.Add(logged, nil))
		s.deliver()
		if row := s.CheckExact(s.table.Table); row.LiveFiles != 1 || row.Status != "ok" {
			t.Errorf("%s gives %+v", logged, row)
		}
		s.pass(20)
		s.table.Commit("DELETE", s.table.Tombstone(logged, nil))
		s.deliver()
		s.pass(6.9)
		s.wantStored(stored)
		s.pass(1.2)
		s.wantStored()
	}
}

func TestTheFilesOfManyDroppedNestedTablesAreKept(t *testing.T) {
	r, _ := rig.InMemory(t)
	e, outer := r.Engine(deleting, nil), r.NewTable("t")
	outer.Write()
	var inner []*rig.Table
	for i := range 40 {
		inner = append(inner, r.NewTable(fmt.Sprintf("t/p=%0900d", i)))
		inner[i].Write("a.parquet")
	}
	r.Deliver(e)
	for _, table := range inner {
		table.CleanLog(99)
	}
	r.Deliver(e)
	r.Skip(8 * day)
	r.Sweep(e)
	if row := r.Row(outer.Table); len(outer.Stored()) != 40 || row.ForeignFiles != 40 {
		t.Errorf("%d files are left, and the row is %+v", len(outer.Stored()), row)
	}
}

func TestFilesOfUnusualNamesAreReclaimed(t *testing.T) {
	const trino = "20260102_030405_00007_abcde_0198a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5"
	for _, followed := range []bool{false, true} {
		s := newScene(t, deleting)
		if s.table.Write("data/live.parquet", "000000_0", "p=1/"+trino+"0"); followed {
			s.deliver()
		}
		kept := []string{"data/live.parquet", "data/.live.parquet.crc", "data/_delta_index/live.parquet.index.v1.parquet", "export/x.parquet"}
		s.table.Put(kept[1:]...)
		s.table.Put(trino+"1", "_change_data/"+trino+"2", "data/orphan.parquet", "p=1/.gone.parquet.crc", "_delta_index/gone.parquet.index.v1.parquet")
		s.table.Put("data/.orphan.parquet.crc")
		s.table.Remove("000000_0", "p=1/"+trino+"0")
		s.Skip(8 * day)
		s.table.Checkpoint() // which drops the tombstones
		s.deliver()
		s.pass(1)
		s.wantStored(kept...)
		s.CheckExact(s.table.Table)
	}
}

func TestADueDateNeverSlides(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Write("live.parquet")
	s.table.Put("orphan.parquet")
	s.table.SetRetention("90 days", 90*day)
	s.Skip(200 * day)
	step := func() { // an identity column makes every commit a metadata change
		s.table.Commit("WRITE", devlake.Action{MetaData: s.table.Meta})
		s.table.Checkpoint()
		s.table.CleanLog(s.table.Version - 1)
		s.deliver()
	}
	s.Quiet = true
	step()
	s.Skip(30 * day)
	s.Quiet = false
	step()
	due := s.why("orphan.parquet").EligibleAt
	for range 2 {
		s.pass(29)
		step()
		want(t, "the due date", s.why("orphan.parquet").EligibleAt, due)
	}
	s.pass(2.1)
	s.wantStored("live.parquet")
}

func TestAnUnreadableTableHasUnknownDriftAndNoOrphans(t *testing.T) {
	s := expired(t, settings.Text{}, "dead.parquet")
	s.table.Commit("UPGRADE", devlake.Action{Protocol: &devlake.Protocol{MinReaderVersion: 3, MinWriterVersion: 7, ReaderFeatures: []string{"catalogManaged"}}})
	s.table.Write("newer.parquet")
	s.deliver()
	if row := s.Row(s.table.Table); row.DriftKnown || row.DriftBytes != 0 || row.DriftRatio != nil || row.OrphanFiles != 0 || row.PhysicalFiles != 3 {
		t.Errorf("got %+v", row)
	}
	s.calls.Take()
	s.table.Write("newest.parquet")
	s.deliver()
	for _, call := range s.calls.Take() {
		if call.Verb == intercept.List || call.Verb == intercept.Read {
			t.Errorf("its next commit caused %v", call)
		}
	}
}

func TestAnArchivedCommitBlocksOnlyItsTable(t *testing.T) {
	s := newScene(t, settings.Text{})
	s.Quiet = true
	s.table.Write("dead.parquet")
	s.table.Remove("dead.parquet")
	archived := s.NewTable("archived")
	archived.Write("a.parquet")
	s.SetTier("archived/"+devlake.CommitPath(0), blobstore.Archive)
	s.restart(settings.Text{Mode: "delete", Discover: s.Container.Container})
	s.pass(8)
	s.pass(0.1)
	s.wantStored()
	if row := s.Row(archived.Table); row.Status != "blocked" || !strings.Contains(row.Reason, "Archive") || row.PhysicalFiles != 1 {
		t.Errorf("got %+v", row)
	}
}

func TestAnUnreadableCloneBlocksItsSourceAndNotItsSiblings(t *testing.T) {
	s := newScene(t, deleting)
	s.table = s.NewTable("db/sibling")
	s.table.Write("dead.parquet")
	s.table.Remove("dead.parquet")
	source, adds := s.NewTable("db/source"), []devlake.Action{rig.Add("../db/source/root.parquet", nil)}
	source.Write("root.parquet")
	for i := range 40 {
		adds = append(adds, rig.Add(fmt.Sprintf("../db/source/%02d/a.parquet", i), nil))
	}
	s.NewTable("clone").Commit("CLONE", adds...)
	s.Put("clone/"+devlake.CommitPath(1), []byte("{torn"))
	s.deliver()
	s.pass(8)
	s.wantStored()
	s.wantText(s.Row(source.Table).Reason, "/clone may need files")
}

func TestACloneSaysThatItsSourceLostAFile(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Write("shared.parquet")
	clone := s.NewTable("clone")
	clone.Commit("CLONE", rig.Add("../t/shared.parquet", nil))
	s.table.Remove("shared.parquet")
	s.deliver()
	want(t, "the clone's status", s.Row(clone.Table).Status, "ok")
	s.Remove("t/shared.parquet")
	s.deliver()
	s.wantText(s.Row(clone.Table).Reason, "its source has lost", "t/shared.parquet")
}

func TestAClonesOwnLiesCostItsSourceNothing(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Write("dropped.parquet", "backdated.parquet", "dead.parquet")
	s.table.Remove("dropped.parquet", "backdated.parquet", "dead.parquet")
	clone := s.NewTable("clone")
	clone.Commit("CLONE", rig.Add("../t/dropped.parquet", nil))
	checkpointOf(s.Rig, clone, nil)
	remove := clone.Tombstone("../t/backdated.parquet", nil)
	s.Skip(20 * day)
	clone.Commit("CLONE", rig.Add("../t/backdated.parquet", nil))
	clone.Commit("DELETE", remove)
	checkpointOf(s.Rig, clone, nil)
	events := s.TakeEvents()
	s.redeliver(events[len(events)-3:]) // the clone's
	s.redeliver(events)
	s.wantStored("dropped.parquet", "backdated.parquet")
}

func TestADeleteEventForALiveFileIsCheckedAgainstStorage(t *testing.T) {
	s := newScene(t, settings.Text{})
	s.table.Write("a.parquet")
	s.deliver()
	s.Raise(func(r *devlake.Raiser) devlake.Event { return r.Deleted("t/a.parquet", s.Now()) }) // as a snapshot's delete may raise
	s.deliver()
	want(t, "Status", s.CheckExact(s.table.Table).Status, "ok")
}
