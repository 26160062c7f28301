package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestVersionsAndVacuumAgreeOnTimeTravel(t *testing.T) {
	s := newShell(t).with(noFloor)
	table := s.dueTable("t", "a.parquet")
	table.Rewrite("OPTIMIZE", []string{"live.parquet"}, []string{"b.parquet"})
	name := table.String()
	s.with("AzureWebJobsStorage=").says(0, "versions "+name, "is at version 2", "back to version 0 (", "would reach back to version 2 (")
	s.says(0, "pin "+name+" --name p --version 1")
	s.says(0, "versions "+name, "would reach back to version 1 (")
	s.says(0, "hold "+name+" --reason audit")
	s.says(0, "versions "+name, "A vacuum now would not change that")
	s.says(0, "release "+name)
	s.says(0, "vacuum "+name+" --dry-run", "After this, time travel reaches back to version 1 (")
	s.says(0, "vacuum "+name, "After this, time travel reaches back to version 1 (")
	s.says(0, "versions "+name, "back to version 1 (", `version 0 needs "a.parquet"`)
	s.Remove("t/b.parquet")
	s.says(0, "versions "+name, "cannot be read in full", "deltaledger undelete")
	s.says(3, "versions "+name+"x", "no commit or checkpoint")
}

func TestVersionsReadsTheFoldersThatSparkWrote(t *testing.T) {
	s := newShell(t)
	s.env = nil
	folders, err := filepath.Glob(filepath.Join(rig.SparkTables(t), "*", "table"))
	s.Must(err)
	for _, folder := range folders {
		v := document[past.Versions](s, 0, "versions", folder)
		// Reading every version is the slow way to the same answer.
		root, err := blobstore.Folder(folder)
		s.Must(err)
		oldest := int64(past.None)
		for version := v.Version; version >= 0; version-- {
			snapshot, err := root.Log().SnapshotAt(t.Context(), version)
			if err != nil || slices.ContainsFunc(slices.Collect(snapshot.Files()), func(file delta.File) bool {
				_, err := os.Stat(filepath.Join(folder, file.Path))
				return file.Live() && err != nil
			}) {
				break
			}
			oldest = version
		}
		if v.OldestVersion != oldest {
			t.Errorf("%s: got %+v, want the oldest version to be %d", folder, v, oldest)
		}
	}
}

func TestUndeleteAndErasureAfterAVacuum(t *testing.T) {
	s := &shell{t: t, dir: t.TempDir()}
	var account *rig.RetainingAccount
	s.Rig, account = rig.OnRetainingAccount(t, rig.AccountKind{SoftDeleteDays: 7})
	s.env = []string{"LAKE_STORAGE=" + account.ConnectionString(), "AzureWebJobsStorage=" + account.ConnectionString(), "LEDGER_TABLE=" + s.LedgerName, noFloor}
	table := s.dueTable("t", "a.parquet", "b.parquet")
	name := table.String()
	s.says(0, "erasure "+name+" --version 0", "are erased", "backups")
	s.says(0, "erasure "+name+" --version 0 --strict --csv", "Table,Version,CheckedAt,Verdict", name+",0,20", ",erased,", "backups")
	s.says(4, "erasure "+name, "are not erased", "due, 2 files", "vacuum mode is dry-run")
	s.Remove("t/b.parquet")
	s.says(0, "vacuum "+name, "Deleted 1 file")
	s.says(0, "why "+name+" b.parquet", "somebody else deleted it, and deltaledger learnt of that 20")
	s.says(4, "erasure "+name+" --csv", "RemovedIn,RemovedAt,DeletedAt", "a.parquet,1000,soft-delete,0,1,20")

	s.says(0, "undelete "+name, "version 1 lacks no file")
	s.says(0, "undelete "+name+" --since 2020-01-01 --dry-run", "Would bring back 1 file", "soft delete keeps it")
	s.says(0, "undelete "+name+" --version 0", "Brought back 2 files (2.0 kB)", "--name undelete-")
	s.says(0, "vacuum "+name, "all that is past the retention is kept")
	s.says(0, "history "+name+" --audit --since 2020-01-01", "restored", "deleted")
	s.says(0, "history "+name+" --audit --since 2999-01-01", "no file that was deleted since")
	s.says(3, "undelete "+name+" --version 9", "the latest is 1")
	s.says(3, "erasure "+name+" --before 2020-01-01", "check the time")
	s.says(2, "undelete "+name+" --version 1 --since 2020-01-01", "can't be used together")

	vector, _ := rig.Vector("", 1, 1)
	vector.Cardinality = 400
	table.Commit("DELETE", table.Tombstone("live.parquet", nil), rig.Add("live.parquet", vector))
	s.says(1, "undelete "+name, "lost", "a longer retention would have kept it")
	s.says(0, "why "+name+" live.parquet", "hides 400 rows")
}
