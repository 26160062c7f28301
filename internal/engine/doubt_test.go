package engine_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// expired returns a scene whose table has one live file, and others that are due.
func expired(t *testing.T, text settings.Text, due ...string) *scene {
	t.Helper()
	return newScene(t, text).expire(due...)
}

func (s *scene) expire(due ...string) *scene {
	s.t.Helper()
	s.table.Write(append(due, "live.parquet")...)
	s.table.Remove(due...)
	s.deliver()
	s.Skip(8 * day)
	return s
}

func TestAFileThatACommitAddsAfterThePlanIsKept(t *testing.T) {
	s := expired(t, deleting, "restored.parquet", "brief.parquet", "dead.parquet")
	s.afterPlanning(func() {
		s.table.Commit("RESTORE", rig.Add("restored.parquet", nil), rig.Add("brief.parquet", nil))
		s.table.Remove("brief.parquet")
	})
	files := s.mustVacuum()
	want(t, "the restored file's outcome", files["restored.parquet"].Outcome, schema.Kept)
	s.wantStored("live.parquet", "restored.parquet", "brief.parquet")
	s.deliver()
	want(t, "ReclaimedFiles", s.CheckExact(s.table.Table).ReclaimedFiles, 1)
}

func TestARetentionRaisedAfterThePlanStopsTheVacuum(t *testing.T) {
	s := expired(t, deleting, "a.parquet")
	s.afterPlanning(func() { s.table.SetRetention("30 days", 30*day) })
	s.Sweep(s.engine)
	s.wantStored("live.parquet", "a.parquet")
	want(t, "RetentionHours", s.Row(s.table.Table).RetentionHours, 720)
}

func TestARestoreThatRacesTheDeleteItselfIsReported(t *testing.T) {
	s := expired(t, deleting, "a.parquet")
	s.before(intercept.Delete, "a.parquet", func() { s.table.Commit("RESTORE", rig.Add("a.parquet", nil)) })
	result, err := s.engine.Vacuum(t.Context(), s.table.Table, engine.Request{Options: vacuum.Options{Delete: true}})
	s.Must(err)
	want(t, "the lost files", strings.Join(result.Lost, " "), "a.parquet")
	s.wantRefusal("missing from storage")
}

func TestDoubtBlocksTheTableWithCauseAndRemedy(t *testing.T) {
	features := func(reader, writer []string) func(*scene) {
		return func(s *scene) {
			s.table.Commit("UPGRADE", devlake.Action{Protocol: &devlake.Protocol{
				MinReaderVersion: 3, MinWriterVersion: 7, ReaderFeatures: reader, WriterFeatures: writer,
			}})
		}
	}
	for name, c := range map[string]struct {
		damage func(*scene)
		says   []string
	}{
		"missing file":    {func(s *scene) { s.Remove("t/live.parquet") }, []string{"missing from storage", "FSCK"}},
		"catalog-managed": {features([]string{"catalogManaged"}, []string{"catalogManaged"}), []string{"catalog-managed", "through its catalog"}},
		"reader feature":  {features([]string{"teleport"}, nil), []string{`reader feature "teleport"`, "engine that writes it"}},
		"writer feature":  {features(nil, []string{"teleport"}), []string{`writer feature "teleport"`, "engine that writes it"}},
		"gap":             {func(s *scene) { s.table.Version++; s.table.Write() }, []string{"version 2 is missing", "restore"}},
		"torn commit":     {func(s *scene) { s.Put("t/"+devlake.CommitPath(2), []byte(`{"add":{"pa`)) }, []string{"02.json cannot be read", "restore"}},
		"wrong checksum": {func(s *scene) {
			s.table.Write()
			s.Put("t/_delta_log/00000000000000000002.crc", []byte(`{"numFiles":2,"tableSizeBytes":2000}`))
		}, []string{"counts 2 files", "restore"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, settings.Text{Mode: "delete", RelistInterval: "100d"}).expire("dead.parquet")
			healthy := s.NewTable("healthy")
			c.damage(s)
			healthy.Write("a.parquet")
			s.deliver()
			want(t, "the status after the events alone", s.Row(s.table.Table).Status, "blocked")
			s.Sweep(s.engine)
			s.wantRefusal(c.says...)
			s.wantState(classify.Removed, "dead.parquet")
			want(t, "the other table's status", s.CheckExact(healthy.Table).Status, "ok")
		})
	}
}

func TestATableMadeAnewIsRebuilt(t *testing.T) {
	for _, commits := range []int{1, 2, 5} { // below, at and above the old version
		s := expired(t, settings.Text{Mode: "delete", RelistInterval: "100d"}, "reused.parquet")
		s.Quiet = true
		for _, name := range s.Names("t/_delta_log/") {
			s.Remove(name)
		}
		s.table = s.NewTable("t")
		s.table.Commit("CONVERT", rig.Add("reused.parquet", nil), rig.Add("live.parquet", nil))
		for range commits - 1 {
			s.table.Write()
		}
		s.Sweep(s.engine)
		s.wantStored("reused.parquet", "live.parquet")
		want(t, "LiveFiles", s.CheckExact(s.table.Table).LiveFiles, 2)
	}
}

func TestATableMadeAnewAfterThePlanLosesNothing(t *testing.T) {
	s := expired(t, deleting, "reused.parquet")
	s.afterPlanning(func() {
		s.table.CleanLog(99)
		s.table = s.NewTable("t")
		s.table.Commit("CONVERT", rig.Add("reused.parquet", nil), rig.Add("live.parquet", nil))
		s.table.Write()
	})
	s.Sweep(s.engine)
	s.wantStored("reused.parquet", "live.parquet")
}

func TestADroppedTableIsCountedAndLeftAlone(t *testing.T) {
	s := expired(t, deleting, "dead.parquet")
	s.table.CleanLog(99)
	s.deliver()
	s.pass(30)
	s.wantStored("dead.parquet", "live.parquet")
	row := s.CheckExact(s.table.Table)
	want(t, "Status", row.Status, "dropped")
	want(t, "ForeignFiles", row.ForeignFiles, 2)
}

func TestARowAlteredByHandIsMendedAndItsFileSurvives(t *testing.T) {
	for _, altered := range []string{"the row", "the row and the index", "the index alone", "the row's path", "the row's types"} {
		t.Run(altered, func(t *testing.T) {
			s := expired(t, settings.Text{Mode: "delete", RelistInterval: "20d"}, "dead.parquet")
			files, partition, key := s.Store(s.LedgerName+"Files"), rig.Partition(s.table.Table), ledger.KeyOf("live.parquet")
			stored, err := files.Get(t.Context(), partition, key)
			s.Must(err)
			row, err := tablestore.Decode[schema.File](stored.Body)
			s.Must(err)
			row.Uses, row.State, row.RemovedAt = nil, classify.Removed, row.WrittenAt
			row.IndexKey = "ir000000000001" + key[1:]
			forged := tablestore.Encode(&row)
			rows := map[string][]byte{key: forged}
			switch altered {
			case "the row and the index":
				rows[row.IndexKey] = forged
			case "the index alone":
				rows = map[string][]byte{row.IndexKey: forged}
			case "the row's path":
				rows[key] = []byte(strings.Replace(string(forged), "live.parquet", "../other.parquet", 1))
			case "the row's types":
				rows[key], _ = json.Marshal(map[string]string{"Path": "live.parquet", "Bytes": "many", "Uses": "none", "Present": "?"})
			}
			for key, body := range rows {
				_, err := files.Transact(t.Context(), partition, []tablestore.Op{{Kind: tablestore.Put, Entity: tablestore.Entity{Key: key, Body: body}}})
				s.Must(err)
			}
			s.Sweep(s.engine)
			s.wantStored("live.parquet")
			s.pass(20)
			s.wantStored("live.parquet")
			s.wantState(classify.Live, "live.parquet")
			want(t, "ReclaimableFiles", s.CheckExact(s.table.Table).ReclaimableFiles, 0)
		})
	}
}

func TestTotalsDeletedByHandAreRebuilt(t *testing.T) {
	s := expired(t, deleting, "dead.parquet")
	_, err := s.Store(s.LedgerName+"Files").Transact(t.Context(), rig.Partition(s.table.Table), []tablestore.Op{{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: "totals"}}})
	s.Must(err)
	s.Sweep(s.engine)
	s.wantStored("live.parquet")
	want(t, "LiveFiles", s.CheckExact(s.table.Table).LiveFiles, 1)
}

func TestABlobThatCannotBeDeletedFailsAloneAndRests(t *testing.T) {
	s := expired(t, deleting, "leased.parquet", "snapshots.parquet", "free.parquet")
	leased, err := lease.NewBlobClient(s.emulator.Client.NewBlobClient("t/leased.parquet"), nil)
	s.Must(err)
	_, err = leased.AcquireLease(t.Context(), -1, nil)
	s.Must(err)
	_, err = s.emulator.Client.NewBlobClient("t/snapshots.parquet").CreateSnapshot(t.Context(), nil)
	s.Must(err)

	files := s.mustVacuum()
	want(t, "the leased blob's outcome", files["leased.parquet"].Outcome, schema.Failed)
	s.wantText(files["leased.parquet"].Reason, "break the lease")
	s.wantText(files["snapshots.parquet"].Reason, "has snapshots")
	s.wantStored("live.parquet", "leased.parquet", "snapshots.parquet")
	want(t, "ReclaimedFiles", s.CheckExact(s.table.Table).ReclaimedFiles, 1)

	_, err = leased.ReleaseLease(t.Context(), nil)
	s.Must(err)
	s.calls.Take()
	for range 5 {
		s.table.Write()
		s.deliver()
		s.pass(0.1)
	}
	for _, call := range s.calls.Take() {
		if call.Verb == intercept.Delete {
			t.Errorf("%s was tried again within hours", call.Target)
		}
	}
	s.pass(1)
	s.wantStored("live.parquet", "snapshots.parquet")
}

func TestTheSameVacuumTwiceCountsOnce(t *testing.T) {
	s := expired(t, deleting, "a.parquet", "b.parquet", "taken.parquet")
	s.afterPlanning(func() { s.Remove("t/taken.parquet") })
	want(t, "the outcome of a file that somebody else deleted", s.mustVacuum()["taken.parquet"].Outcome, schema.Gone)
	want(t, "the files of the second vacuum", len(s.mustVacuum()), 0)
	row := s.CheckExact(s.table.Table)
	want(t, "ReclaimedFiles", row.ReclaimedFiles, 2)
	want(t, "ReclaimedBytes", row.ReclaimedBytes, 2*rig.FileBytes)
}
