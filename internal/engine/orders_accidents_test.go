package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

func TestOrdersFollowATableThatIsMoved(t *testing.T) {
	for _, kind := range []schema.OrderKind{schema.HoldOrder, schema.VersionPin} {
		t.Run(string(kind), func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("a.parquet")
			s.table.Remove("a.parquet")
			if s.deliver(); kind == schema.HoldOrder {
				s.hold(schema.Order{Reason: "litigation"})
			} else {
				s.pin(s.table, schema.Order{Kind: kind, Name: "month-end"})
			}
			s.move("t", "archive/t")
			s.deliver()
			s.pass(8)
			s.wantKept("archive/t/a.parquet")
		})
	}
}

func TestTheAppsExclusionsBindTheInventory(t *testing.T) {
	s := sceneInMemory(t, settings.Text{Mode: "publish", TopicEndpoint: "https://topic.invalid/api/events", Exclude: "lake/t"})
	s.table.Write("a.parquet")
	s.table.Remove("a.parquet")
	s.deliver()
	s.pass(8)
	result, err := s.shell().Vacuum(t.Context(), s.table.Table, engine.Request{HandOff: true})
	if result.Planned.Files > 0 {
		t.Errorf("the inventory of an excluded table has %d files, and the error is %v", result.Planned.Files, err)
	}
}

func TestAPolicyTableRestoredFromABackupLosesNoHold(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("a.parquet")
	s.table.Remove("a.parquet")
	s.deliver()
	var backup []tablestore.Op
	for row, err := range tablestore.Scan(t.Context(), s.Store(s.LedgerName+"Policy"), tablestore.Query{Partition: "orders"}) {
		s.Must(err)
		backup = append(backup, tablestore.Op{Kind: tablestore.Put, Entity: tablestore.Entity{Key: row.Key, Body: row.Body}})
	}
	s.hold(schema.Order{Reason: "litigation"})
	s.Wipe("Policy")
	_, err := s.Store(s.LedgerName+"Policy").Transact(t.Context(), "orders", backup)
	s.Must(err)
	s.pass(8)
	s.wantKept("t/a.parquet")
}

func TestAHoldOnACloneThatWasNeverReadProtectsItsSource(t *testing.T) {
	for _, by := range []string{"the app", "the command"} {
		t.Run(by, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write()
			s.deliver()
			s.Quiet = true
			clone := s.sharing("zclone", inMemoryLake+"t/shared.parquet")
			s.Quiet = false
			s.Skip(8 * day)
			_, err := s.shell().Hold(t.Context(), schema.Order{Account: clone.Account, Tables: clone.String(), Reason: "litigation"})
			if s.Must(err); by == "the app" {
				s.table.Write()
				s.deliver()
			} else {
				_, _ = s.vacuum(vacuum.Options{Delete: true}) // a refusal would do
			}
			s.wantKept("t/shared.parquet")
		})
	}
}

func TestAMountedClonesPinOutlivesItsRows(t *testing.T) {
	s := sceneInMemory(t, deleting)
	const logged = "dbfs:/mnt/gold/shared.parquet"
	clone := s.sharing("clone", logged)
	s.deliver()
	s.pin(clone, schema.Order{Kind: schema.VersionPin, Name: "keep"})
	clone.Commit("DELETE", clone.Tombstone(logged, nil))
	s.deliver()
	s.pass(40)
	clone.Write()
	clone.Checkpoint()
	clone.CleanLog(clone.Version)
	s.deliver()
	s.pass(1)
	s.wantStored("shared.parquet")
	s.Wipe("Files")
	s.pass(1)
	s.pass(1)
	s.wantKept("t/shared.parquet")
}

func TestAReaderPinKeepsFilesStoredWithoutTheirDots(t *testing.T) {
	start := func(t *testing.T) *scene {
		s := sceneInMemory(t, deleting)
		s.table.Write("live.parquet")
		s.deliver()
		s.pin(s.table, schema.Order{Kind: schema.ReaderPin, Name: "feed", Version: 1})
		return s
	}
	t.Run("change data", func(t *testing.T) {
		s := start(t)
		s.table.Put("_change_data/"+storedFolder+"c.parquet", "_change_data/co=Plain/c.parquet")
		s.Put("t/"+devlake.CommitPath(1), []byte(`{"cdc":{"path":"_change_data/`+dottedFolder+`c.parquet","size":1000}}`+"\n"+
			`{"cdc":{"path":"_change_data/co=Plain/c.parquet","size":1000}}`))
		s.deliver()
		s.pass(8)
		s.wantKept("t/_change_data/co=Plain/c.parquet", "t/_change_data/"+storedFolder+"c.parquet")
	})
	t.Run("added and removed between two jobs", func(t *testing.T) {
		s := start(t)
		s.table.Put(storedFolder + "a.parquet")
		s.table.Commit("WRITE", rig.Add(dottedFolder+"a.parquet", nil))
		s.table.Commit("OPTIMIZE", s.table.Tombstone(dottedFolder+"a.parquet", nil))
		s.deliver()
		s.pass(8)
		s.wantKept("t/" + storedFolder + "a.parquet")
	})
}

func TestAVersionPinIsNotTakenFromACheckpointKnownToLie(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("a.parquet")
	s.table.Write("b.parquet")
	checkpointOf(s.Rig, s.table, []devlake.Action{rig.Add("b.parquet", nil)})
	s.deliver()
	s.wantText(s.Row(s.table.Table).Reason, "the checkpoint")
	if _, err := s.shell().Pin(t.Context(), s.table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.VersionPin, Name: "keep", Version: 1}}); err != nil {
		return // a refusal would do
	}
	s.table.Checkpoint()
	s.table.Remove("a.parquet")
	s.deliver()
	s.pass(8)
	s.wantKept("t/a.parquet")
}

func TestAnInstanceObeysItsOwnExclusionsBesideAnOlderOne(t *testing.T) {
	s := sceneInMemory(t, settings.Text{Mode: "delete", Exclude: "lake/t"})
	s.table.Write("a.parquet")
	s.table.Remove("a.parquet")
	s.deliver()
	s.pass(8)
	tasks, err := s.Engine(deleting, nil).Sweep(t.Context()) // the last timer of the settings before
	s.Must(err)
	s.Drain(s.engine, tasks)
	s.wantKept("t/a.parquet")
}

func TestAHoldWhoseRowIsLostOutlivesPolicyApply(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("a.parquet")
	s.table.Remove("a.parquet")
	s.deliver()
	s.hold(schema.Order{Reason: "litigation"})
	_, err := s.Store(s.LedgerName+"Policy").Transact(t.Context(), "orders", []tablestore.Op{{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: "0000000002"}}})
	s.Must(err)
	s.restart(deleting)
	s.pass(8)
	s.wantStored("a.parquet")
	s.apply("rules: []")
	s.pass(0.1)
	s.wantKept("t/a.parquet")
}

func TestThePublishedEventWarnsOfPinnedFiles(t *testing.T) {
	s := sceneInMemory(t, settings.Text{Mode: "publish", TopicEndpoint: "https://topic.invalid/api/events"})
	var told eventgrid.VacuumDue
	s.engine.Publish = func(_ context.Context, _ string, _ time.Time, due eventgrid.VacuumDue) error {
		told = due
		return nil
	}
	s.table.Write("pinned.parquet")
	s.table.Write("dead.parquet")
	s.table.Remove("pinned.parquet", "dead.parquet")
	s.deliver()
	s.pin(s.table, schema.Order{Kind: schema.VersionPin, Name: "keep"})
	s.pass(8)
	want(t, "the files due and held", [2]int64{told.Files, told.HeldFiles}, [2]int64{1, 1})
}

func TestIdleTablesReturnIfOnlyTheRegistryIsLeft(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("a.parquet")
	s.deliver()
	s.Wipe("", "Files", "Registry")
	s.restart(deleting)
	s.Sweep(s.engine)
	want(t, "LiveFiles", s.CheckExact(s.table.Table).LiveFiles, 1)
}
