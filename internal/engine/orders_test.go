package engine_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

func (s *scene) apply(policy string) {
	s.t.Helper()
	_, _, err := s.shell().ApplyPolicy(s.t.Context(), []byte(strings.ReplaceAll(policy, "TABLE", s.table.String())), "test", false)
	s.Must(err)
}

func (s *scene) pin(table *rig.Table, order schema.Order) {
	s.t.Helper()
	_, err := s.shell().Pin(s.t.Context(), table.Table, engine.PinRequest{Order: order})
	s.Must(err)
}

func TestHoldsStack(t *testing.T) {
	s := expired(t, deleting, "a.parquet")
	s.hold(schema.Order{Reason: "litigation"})
	s.hold(schema.Order{Reason: "stream", Until: s.Now().Add(time.Minute)})
	s.hold(schema.Order{Reason: "audit", Name: "audit"})
	s.pass(1)
	s.wantRefusal("litigation", "audit")
	want(t, "HeldFiles", s.Row(s.table.Table).HeldFiles, 1)
	want(t, "Attention", s.Row(s.table.Table).Attention, "")
	s.release("")
	s.hold(schema.Order{Reason: "audit, nearly done", Name: "audit", Until: s.Now().Add(2 * day)})
	s.pass(1)
	s.wantRefusal("nearly done", "--name audit")
	s.pass(1.1)
	s.wantStored("live.parquet")
}

func TestAHoldOnAGlobCoversTablesAdoptedLater(t *testing.T) {
	s := newScene(t, deleting)
	_, err := s.shell().Hold(t.Context(), schema.Order{Tables: s.Container.Container + "/fin", Name: "case", Reason: "litigation"})
	s.Must(err)
	s.table = s.NewTable("fin/gl")
	s.table.Write("a.parquet")
	s.table.Remove("a.parquet")
	s.Skip(8 * day)
	s.deliver()
	s.wantRefusal("litigation", "`deltaledger release --name case`")
	_, _, err = s.shell().Release(t.Context(), address.Table{}, "case", "test")
	s.Must(err)
	s.pass(0.1)
	s.wantStored()
}

func TestOrdersAndClonesOutliveAllThatIsDerived(t *testing.T) {
	for _, lost := range []string{"totals", "", "Files", "Registry", ",Files,Registry"} {
		for _, warm := range []bool{false, true} {
			t.Run(fmt.Sprint(lost, " warm ", warm), func(t *testing.T) {
				start := sceneInMemory
				if warm && lost == ",Files,Registry" { // only Azurite answers that a table is not there
					start = newScene
				}
				s := start(t, settings.Text{}).expire("a.parquet")
				source, idle := s.NewTable("source"), s.NewTable("idle")
				idle.Write("a.parquet")
				source.Write("shared.parquet", "dead.parquet")
				s.NewTable("clone").Commit("CLONE", rig.Add("../source/shared.parquet", nil))
				s.hold(schema.Order{Reason: "litigation"})
				s.restart(settings.Text{Mode: "delete", RelistInterval: "100d"})
				s.deliver()
				if lost == "totals" {
					_, err := s.Store(s.LedgerName+"Files").Transact(t.Context(), rig.Partition(s.table.Table), []tablestore.Op{{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: "totals"}}})
					s.Must(err)
				} else {
					s.Wipe(strings.Split(lost, ",")...)
				}
				if !warm {
					s.restart(settings.Text{Mode: "delete", RelistInterval: "100d"})
				}
				source.Remove("shared.parquet", "dead.parquet")
				s.Skip(8 * day)
				s.table.Write()
				s.deliver()
				s.pass(0.1)
				s.wantRefusal("litigation")
				want(t, "the source's files", fmt.Sprint(source.Stored()), "[shared.parquet]")
				want(t, "the idle table's LiveFiles", s.CheckExact(idle.Table).LiveFiles, 1)
			})
		}
	}
}

func TestNothingIsDeletedWithoutTheOrders(t *testing.T) {
	for _, lost := range []string{"Policy", "Policy,Registry", "Policy,Registry,", "one order"} {
		t.Run(lost, func(t *testing.T) {
			start := sceneInMemory
			if lost == "Policy" { // only Azurite answers that a table is not there
				start = newScene
			}
			s := start(t, deleting)
			held := s.NewTable("held")
			held.Write("a.parquet")
			held.Remove("a.parquet")
			s.table.Write("shared.parquet", "dead.parquet")
			s.NewTable("clone").Commit("CLONE", rig.Add("../t/shared.parquet", nil))
			s.table.Remove("shared.parquet", "dead.parquet")
			s.deliver()
			s.apply("rules: [{tables: TABLE, minRetention: 30d}]")
			_, err := s.shell().Hold(t.Context(), schema.Order{Account: held.Account, Tables: held.String(), Reason: "litigation"})
			s.Must(err)
			if lost == "one order" {
				_, err := s.Store(s.LedgerName+"Policy").Transact(t.Context(), "orders", []tablestore.Op{{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: "0000000002"}}})
				s.Must(err)
				s.restart(deleting)
			} else {
				s.Wipe(strings.Split(lost, ",")...)
			}
			s.pass(40)
			s.wantRefusal("policy apply")
			s.wantStored("shared.parquet", "dead.parquet")
			s.apply("rules: []")
			s.pass(0.1)
			s.pass(0.1)
			s.wantStored("shared.parquet")
			s.wantText(s.Row(held.Table).Reason, "litigation")
		})
	}
}

func TestOnlyWhenEverythingIsGoneIsItANewInstallation(t *testing.T) {
	s := expired(t, deleting, "a.parquet")
	s.Wipe("", "Files", "Registry", "Policy")
	s.table.Write()
	s.deliver()
	s.wantStored("live.parquet")
}

func TestTheAppsExclusionsAndAuditRetentionBindCommands(t *testing.T) {
	s := expired(t, settings.Text{Mode: "delete", AuditRetention: "2555d"}, "a.parquet")
	s.Sweep(s.engine)
	s.Skip(200 * day)
	_, err := s.shell().Sync(t.Context(), s.Container, job.Silent)
	s.Must(err)
	s.wantState(explain.Deleted, "a.parquet")

	s.table.Remove("live.parquet")
	s.restart(settings.Text{Mode: "delete", Exclude: s.Container.Container + "/"})
	s.pass(8)
	s.restart(settings.Text{})
	_, err = s.vacuum(vacuum.Options{Delete: true})
	s.wantText(fmt.Sprint(err), "the app's VACUUM_EXCLUDE")
	s.wantStored("live.parquet")
}

func TestThePolicyBindsTheAppAndTheCommandAlike(t *testing.T) {
	s := expired(t, deleting, "a.parquet")
	s.table.Put("orphan.parquet")
	s.apply("rules: [{tables: TABLE, owner: sales, minRetention: 20d, orphans: keep}]")
	s.pass(8)
	s.restart(settings.Text{MinRetention: "0"})
	s.mustVacuum()
	s.wantStored("a.parquet", "live.parquet", "orphan.parquet")
	_, err := s.engine.Vacuum(t.Context(), s.table.Table, engine.Request{Options: vacuum.Options{Delete: true, Retention: new(10 * day)}})
	s.wantText(fmt.Sprint(err), "the retention in force, 480h")
	s.restart(deleting)
	s.pass(30)
	s.wantStored("live.parquet", "orphan.parquet")
	want(t, "Owner", s.CheckExact(s.table.Table).Owner, "sales")

	s.apply("rules: [{tables: TABLE, mode: dry-run}]")
	s.pass(0.1)
	_, err = s.vacuum(vacuum.Options{Delete: true})
	s.wantText(fmt.Sprint(err), "mode to dry-run")
	if row := s.Row(s.table.Table); row.VacuumMode != "dry-run" || row.LastPlanFiles != 1 || row.LastPlanOrphanBytes != rig.FileBytes || row.LastPlanAt.IsZero() {
		t.Errorf("got %+v", row)
	}
	s.apply("rules: []")
	s.pass(0.1)
	s.wantStored("live.parquet")
}

func TestAPolicyStopsARunningVacuumAtItsNextBatch(t *testing.T) {
	s := sceneInMemory(t, deleting).expire(rig.Numbered("dead", 260)...)
	s.before(intercept.Delete, "dead", func() { s.apply("rules: [{tables: TABLE, minRetention: 1y}]") })
	s.Sweep(s.engine)
	want(t, "RemovedFiles", s.CheckExact(s.table.Table).RemovedFiles, 4)
}

func TestTheDailyLimitTakesTheOldestFirst(t *testing.T) {
	for _, limit := range []string{"maxDeleteFilesPerDay: 2", "maxDeleteBytesPerDay: 2.5kB"} {
		s := newScene(t, deleting)
		s.table.Write("3.parquet", "4.parquet", "5.parquet", "1.parquet")
		for _, path := range []string{"1.parquet", "", "3.parquet", "4.parquet", "5.parquet"} {
			if s.Skip(time.Hour); path == "" {
				s.table.Put("2.parquet")
			} else {
				s.table.Remove(path)
			}
		}
		s.deliver()
		s.apply("rules: [{tables: TABLE, " + limit + "}]")
		s.pass(8)
		s.pass(0.5)
		s.wantText(s.mustVacuum()["3.parquet"].Reason, "limit")
		s.wantStored("3.parquet", "4.parquet", "5.parquet")
		s.pass(0.6)
		s.wantStored("5.parquet")
	}
}

func TestAPinnedVersionKeepsItsFilesAfterTheLogAndTheLedgerForgetIt(t *testing.T) {
	s := newScene(t, deleting)
	vector, file := rig.Vector("", 1, 1)
	s.table.Write("before.parquet")
	s.table.Put("pinned.parquet", file)
	s.table.Commit("WRITE", s.table.Tombstone("before.parquet", nil), rig.Add("pinned.parquet", vector))
	s.pin(s.table, schema.Order{Kind: schema.VersionPin, Name: "month-end", Version: 1})
	s.table.Write("after.parquet")
	s.table.Commit("DELETE", s.table.Tombstone("after.parquet", nil), s.table.Tombstone("pinned.parquet", vector))
	s.deliver()
	s.wantText(s.why("pinned.parquet").Reason, `the pin "month-end"`)
	s.pass(8)
	s.wantStored("pinned.parquet", file)
	if row := s.CheckExact(s.table.Table); row.Status != "ok" || row.HeldFiles != 2 || row.ReclaimableFiles != 0 || row.Attention != "" {
		t.Errorf("got %+v", row)
	}
	_, err := s.shell().Pin(t.Context(), s.table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.VersionPin, Name: "late"}})
	s.wantText(fmt.Sprint(err), "version 0 cannot be read any more")
	s.pass(8)
	want(t, "Attention", s.Row(s.table.Table).Attention, "pin-at-risk")
	s.wantText(s.Row(s.table.Table).Reason, "delta.logRetentionDuration")

	s.table.Checkpoint()
	s.table.CleanLog(s.table.Version)
	s.Wipe("Files")
	s.pass(100)
	s.wantStored("pinned.parquet", file)
	s.release("month-end")
	s.pass(0.1)
	s.wantStored()
}

func TestAClonesPinsProtectItsSource(t *testing.T) {
	for _, kind := range []schema.OrderKind{schema.VersionPin, schema.ReaderPin} {
		for _, shared := range []string{"../t/shared.parquet", "dbfs:/mnt/gold/shared.parquet"} {
			s := sceneInMemory(t, deleting)
			s.table.Write("shared.parquet", "dead.parquet")
			clone := s.NewTable("clone")
			clone.Commit("CLONE", rig.Add(shared, nil))
			s.deliver()
			s.pin(clone, schema.Order{Kind: kind, Name: "keep"})
			clone.Commit("DELETE", clone.Tombstone(shared, nil))
			s.table.Remove("shared.parquet", "dead.parquet")
			s.deliver()
			s.Skip(20 * day)
			clone.Checkpoint()
			clone.CleanLog(clone.Version)
			s.pass(20)
			s.wantStored("shared.parquet")
			s.wantText(s.why("shared.parquet").Reason, `the pin "keep"`)
		}
	}
}

func TestAStreamPinKeepsWhatSparkNeededInOrderToResume(t *testing.T) {
	dir := filepath.Join(rig.SparkTables(t), "streams")
	for _, name := range []string{"plain", "changes", "initial"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, deleting)
			var spark map[string]json.RawMessage
			var stream struct{ Needs []string }
			text, err := os.ReadFile(filepath.Join(dir, "expected.json"))
			s.Must(errors.Join(err, json.Unmarshal(text, &spark), json.Unmarshal(spark[name], &stream)))
			s.Upload(filepath.Join(dir, "table"), "t/")
			s.Upload(filepath.Join(dir, name), "streams/job/")
			s.pin(s.table, schema.Order{Kind: schema.StreamPin, Name: "job", StreamAccount: s.table.Account, Stream: s.Container.At("streams/job").String()})
			for _, blob := range s.Names("streams/job/offsets/") { // from here on it keeps its last version
				s.Put(blob, []byte("v9"))
			}
			s.pass(8)
			s.wantState(classify.Removed, stream.Needs...)
			s.wantText(s.Row(s.table.Table).Reason, "cannot be read")
			s.release("job")
			s.pass(0.1)
			s.wantState(explain.Deleted, stream.Needs...)
		})
	}
}

func TestAStreamPinFollowsItsStream(t *testing.T) {
	s := newScene(t, deleting)
	reach := func(batch, version int) {
		s.Put(fmt.Sprint("job/offsets/", batch), fmt.Appendf(nil, "v1\n{}\n"+`{"sourceVersion":1,"reservoirId":%q,"reservoirVersion":%d,"index":-1,"isStartingVersion":false}`, s.table.Meta.ID, version))
		s.Put(fmt.Sprint("job/commits/", batch), []byte("v1\n{}"))
	}
	s.table.Write("1.parquet", "2.parquet", "3.parquet")
	for _, path := range []string{"1.parquet", "2.parquet", "3.parquet"} {
		s.table.Remove(path)
	}
	reach(0, 2)
	reach(1, 3)
	s.pin(s.table, schema.Order{Kind: schema.StreamPin, Name: "job", StreamAccount: s.table.Account, Stream: s.Container.At("job").String()})
	s.pass(8)
	s.wantStored("2.parquet", "3.parquet")
	reach(2, 4)
	s.mustVacuum()
	s.wantStored("3.parquet")
}
