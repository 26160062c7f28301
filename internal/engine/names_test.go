package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestDeletionVectorsLiveAsLongAsAnyFileUsesThem(t *testing.T) {
	s := newScene(t, deleting)
	dead, deadFile := rig.Vector("", 1, 1)
	forA, sharedFile := rig.Vector("ab", 2, 1)
	forB, _ := rig.Vector("ab", 2, 50)
	s.table.Write("a.parquet", "b.parquet")
	s.deliver()
	s.table.Put(deadFile, sharedFile)
	s.table.Commit("DELETE", rig.Add("a.parquet", dead), s.table.Tombstone("a.parquet", nil))
	s.table.Commit("DELETE", s.table.Tombstone("a.parquet", dead), rig.Add("a.parquet", forA),
		s.table.Tombstone("b.parquet", nil), rig.Add("b.parquet", forB))
	s.deliver()
	s.table.Commit("DELETE", s.table.Tombstone("b.parquet", forB))
	s.deliver()
	s.wantState(classify.Live, "a.parquet", sharedFile)
	s.pass(8)
	s.wantStored("a.parquet", sharedFile)

	s.table.Commit("DELETE", s.table.Tombstone("a.parquet", forA))
	s.deliver()
	s.pass(6)
	s.wantStored("a.parquet", sharedFile)
	s.pass(2)
	s.wantStored()
	s.CheckExact(s.table.Table)
}

func TestWhatIsNotTheTablesOwnIsUntouchedAndCountedOnce(t *testing.T) {
	s := newScene(t, deleting)
	foreign := []string{
		"README.md", "checkpoint/offsets/0", "checkpoint/state/0/1.parquet", "metadata/v1.metadata.json", "metadata/x.parquet",
		"_SUCCESS", "._SUCCESS.crc", ".live.parquet.crc", "_hidden/p=1/x.parquet", "export/x.parquet", "_delta_index/x.parquet",
	}
	s.table.Put(append(foreign, "p=1/orphan.parquet")...)
	s.table.Write("live.parquet")
	s.deliver()
	inner := s.NewTable("t/p=2")
	inner.Write("inner.parquet")
	s.deliver()
	s.pass(8)
	s.wantStored(append(foreign, "live.parquet", "p=2/inner.parquet", "p=2/"+devlake.CommitPath(0))...)
	outerRow, innerRow := s.CheckExact(s.table.Table), s.CheckExact(inner.Table)
	want(t, "the outer table's ForeignFiles", outerRow.ForeignFiles, int64(len(foreign)))
	want(t, "the outer table's PhysicalFiles", outerRow.PhysicalFiles, int64(len(foreign)+1))
	want(t, "the inner table's PhysicalFiles", innerRow.PhysicalFiles, 1)
}

func TestANestedTableThatNobodyHasHeardOfIsSafe(t *testing.T) {
	for _, folders := range []int{0, 5} { // with several, the check lists the table
		s := newScene(t, settings.Text{Mode: "delete", RelistInterval: "100d"})
		s.table.Write("live.parquet")
		s.deliver()
		s.table.Put("p=2/converted.parquet")
		for i := range folders {
			s.table.Put(fmt.Sprintf("q=%d/orphan.parquet", i))
		}
		s.deliver()
		s.Quiet = true
		s.NewTable("t/p=2").Commit("CONVERT", rig.Add("converted.parquet", nil))
		s.pass(8)
		s.wantStored("live.parquet", "p=2/converted.parquet", "p=2/"+devlake.CommitPath(0))
	}
}

func TestAnUnderscorePartitionIsSweptAndItsLookalikeIsNot(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Meta.PartitionColumns = []string{"_g"}
	s.table.Put("_g=1/orphan.parquet", "_gx/a.parquet", "_gx=1/a.parquet")
	s.table.Write("_g=1/live.parquet")
	s.deliver()
	s.pass(8)
	s.wantStored("_g=1/live.parquet", "_gx/a.parquet", "_gx=1/a.parquet")
}

func TestAwkwardPartitionValuesAreExactEverywhere(t *testing.T) {
	var live, dead []string
	for _, value := range []string{"a b", "100%25", "a+b", "a#b", "10%3A00", "10:00", "A%2FA", "żółć 表😀", "it's", "a?b&c", `{"x"}`, "50%"} {
		live, dead = append(live, "p="+value+"/live.parquet"), append(dead, "p="+value+"/dead.parquet")
	}
	for _, adopted := range []string{"before", "after"} {
		t.Run("adopted "+adopted, func(t *testing.T) {
			s := newScene(t, deleting)
			s.table = s.NewTable("odd name+%41/é")
			if s.table.Write(); adopted == "before" {
				s.deliver()
			}
			s.table.Write(slices.Concat(live, dead)...)
			s.table.Remove(dead...)
			s.deliver()
			want(t, "RemovedFiles", s.CheckExact(s.table.Table).RemovedFiles, int64(len(dead)))
			s.pass(8)
			s.wantStored(live...)
			want(t, "ReclaimedFiles", s.CheckExact(s.table.Table).ReclaimedFiles, int64(len(dead)))
		})
	}
}

func TestAnEventWithAnEncodedNameFindsItsFile(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Write()
	s.deliver()
	s.table.Put("p=a b/x.parquet")
	event := s.TakeEvents()[0]
	event.Subject = strings.ReplaceAll(event.Subject, " ", "%20")
	s.Raise(func(*devlake.Raiser) devlake.Event { return event })
	s.deliver()
	want(t, "OrphanFiles", s.CheckExact(s.table.Table).OrphanFiles, 1)
}

func TestAbsolutePathsProtectFilesInsideAndNeverReachOutside(t *testing.T) {
	s := newScene(t, settings.Text{Mode: "delete", Search: "false"}) // which would list the folder beside it
	here := "abfss://" + s.Container.Container + "@devstoreaccount1.dfs.core.windows.net/"
	s.table.Put("abfss.parquet", "wasbs.parquet", "p=1/mounted.parquet", "respelled.parquet", "sibling.parquet")
	s.PutFiller("t2/sibling.parquet", 1)
	s.PutFiller("t2/removed.parquet", 1)
	s.table.Commit("WRITE", rig.Add(here+"t/abfss.parquet", nil), rig.Add("dbfs:/mnt/lake/t/p=1/mounted.parquet", nil),
		rig.Add("wasbs://"+s.Container.Container+"@devstoreaccount1.blob.core.windows.net/t/wasbs.parquet", nil),
		rig.Add("respelled.parquet", nil), rig.Add(here+"t2/sibling.parquet", nil), rig.Add("../t2/removed.parquet", nil))
	s.table.Commit("DELETE", s.table.Tombstone(here+"t/respelled.parquet", nil), s.table.Tombstone("../t2/removed.parquet", nil))
	s.deliver()
	s.pass(8)
	s.wantStored("abfss.parquet", "wasbs.parquet", "p=1/mounted.parquet", "respelled.parquet")
	want(t, "the files beside the table", len(s.Names("t2/")), 2)
	s.wantState(classify.Live, "p=1/mounted.parquet")
	for _, call := range s.calls.Take() {
		if call.Verb != intercept.Query && strings.HasPrefix(call.Target, "t2") {
			t.Errorf("a path from the log was contacted: %v", call)
		}
	}
}

func TestWhatANestedTableLeavesBehindIsForeign(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Write()
	inner := s.NewTable("t/region=eu")
	inner.Write("a.parquet")
	s.deliver()
	s.Skip(8 * day)
	inner.CleanLog(99)
	s.deliver()
	s.pass(8)
	s.wantStored("region=eu/a.parquet")
	want(t, "the outer table's ForeignFiles", s.CheckExact(s.table.Table).ForeignFiles, 1)
	want(t, "the dropped table's PhysicalFiles", s.Row(inner.Table).PhysicalFiles, 0)
}

func TestARemovedFileWithAnUnusualNameOutlivesItsTombstone(t *testing.T) {
	s := newScene(t, deleting)
	s.table.Write("data/a.parquet", "000000_0")
	s.table.SetRetention("1 day", day)
	s.table.Remove("data/a.parquet", "000000_0")
	s.deliver()
	s.Skip(2 * day)
	s.table.Checkpoint()
	s.deliver()
	s.wantState(classify.Removed, "data/a.parquet", "000000_0")
	s.pass(6)
	s.wantStored()
}
