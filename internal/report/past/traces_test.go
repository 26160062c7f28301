package past_test

import (
	"path"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

func shortNames(files []past.File) string {
	var names []string
	for _, file := range files {
		names = append(names, strings.TrimPrefix(path.Base(file.Path), "0000000000000000000"))
	}
	return strings.Join(names, " ")
}

func TestValuesOutliveTheirRowsInTheLogAndInFolderNames(t *testing.T) {
	r, memory := rig.InMemory(t)
	memory.Blobs.Hierarchical = true
	s := newScene(t, r)
	s.table.Meta.PartitionColumns = []string{"who"}
	write := func(path string) {
		add := rig.Add(path, nil)
		add.Add.Stats = `{"minValues":{"mail":"a@example.com"}}`
		s.Skip(time.Minute) // clean-up stops at commits of the same second
		s.table.Put(path)
		s.table.Commit("WRITE", add)
	}
	write("who=ann/a.parquet")
	write("who=bob/b.parquet")
	s.table.Checkpoint()
	s.Put("t/_delta_log/00000000000000000000.crc", []byte(`{"numFiles":1}`))
	s.Put("t/_delta_log/00000000000000000001.crc", []byte(`{"allFiles":[{"path":"who=ann/a.parquet","partitionValues":{"who":"ann"}}]}`))
	quoted := &devlake.CommitInfo{Operation: "DELETE", OperationParameters: map[string]string{"predicate": `["(who = ann)"]`}}
	s.table.Commit("DELETE", s.table.Tombstone("who=ann/a.parquet", nil), devlake.Action{CommitInfo: quoted})
	want(t, "the log files before the delete", shortNames(s.ask(1, "", 0).LogFiles), "")

	erasure := s.afterVacuum(2, "")
	want(t, "the log files", shortNames(erasure.LogFiles), "0.json 1.checkpoint.parquet 1.crc 2.json")
	want(t, "the folders", shortNames(erasure.EmptyFolders), "who=ann")
	want(t, "erased, and without trace", [2]bool{erasure.Erased, erasure.LeavesNoTrace()}, [2]bool{true, false})
	want(t, "that the answer names both", strings.Contains(erasure.Summary, "4 log files and the name of 1 empty folder"), true)
	want(t, "that the remedy asks for a checkpoint", strings.Contains(erasure.LogFiles[3].Remedy, "write a checkpoint"), true)
	want(t, "the evidence's verdicts", erasure.Records(false)[0].Verdict+", "+erasure.Records(true)[0].Verdict, "erased, not erased")

	write("who=bob/c.parquet")
	s.table.Checkpoint()
	var options vacuum.Options
	options.Delete, options.Logs, options.Folders = true, true, true
	clean := func() past.Erasure {
		_, err := s.engine.Vacuum(t.Context(), s.table.Table, engine.Request{Options: options})
		s.Must(err)
		return s.ask(2, "", 0)
	}
	s.Skip(s.ask(2, "", 0).LogFiles[3].EligibleAt.Sub(s.Now()) - rig.Day/2)
	want(t, "the log files just before their day", shortNames(clean().LogFiles), "1.checkpoint.parquet 1.crc 2.json")
	s.Skip(rig.Day)
	erasure = clean()
	want(t, "what is left after the remedies", shortNames(erasure.LogFiles)+shortNames(erasure.EmptyFolders), "")
	want(t, "without trace", erasure.LeavesNoTrace(), true)
}

func TestADeletedLogFileCountsWhileSoftDeleteKeepsIt(t *testing.T) {
	r, _ := rig.OnRetainingAccount(t, rig.AccountKind{SoftDeleteDays: 3})
	s := newScene(t, r)
	s.play("WRITE +a; WRITE +b")
	s.table.Checkpoint()
	s.table.CleanLog(1)
	want(t, "the log files", shortNames(s.ask(1, "", 0).LogFiles), "0.json")
}

func TestAPartitionValueShowsInABarePathAndBesideOtherFiles(t *testing.T) {
	r, _ := rig.InMemory(t)
	s := newScene(t, r)
	s.table.Write("who=ann/a.parquet", "who=bob/b.parquet")
	s.table.Remove("who=ann/a.parquet")
	s.table.Put("who=ann/notes.txt", "_change_data/who=bob/_SUCCESS")
	erasure := s.afterVacuum(1, "")
	want(t, "the traces", shortNames(erasure.LogFiles)+" "+shortNames(erasure.EmptyFolders), "0.json 1.json who=ann")
}

func TestAnEmptyFolderThatWeDeletedHoldsNoRows(t *testing.T) {
	r, _ := rig.OnRetainingAccount(t, rig.AccountKind{Hierarchical: true, SoftDeleteDays: 3})
	s := newScene(t, r)
	s.table.Write("who=ann/a.parquet", "who=bob/b.parquet")
	s.table.Remove("who=ann/a.parquet")
	var options vacuum.Options
	options.Delete, options.Folders = true, true
	for range 2 { // the file, and then the folder
		s.Skip(8 * rig.Day)
		_, err := s.engine.Vacuum(t.Context(), s.table.Table, engine.Request{Options: options})
		s.Must(err)
	}
	folders := s.ask(1, "", 0).EmptyFolders
	if len(folders) != 1 || folders[0].Obstacle != past.SoftDelete {
		t.Errorf("the folders are %+v", folders)
	}
}
