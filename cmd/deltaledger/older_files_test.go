package main

import (
	"fmt"
	"testing"
)

func TestOlderFilesFreesOnlyWouldBeOrphansThatNothingElseKeeps(t *testing.T) {
	s := newShell(t)
	table := s.NewTable("t")
	name := table.String()
	s.daysAgo(60, func() {
		table.Write("dead.parquet")
		table.Remove("dead.parquet")
		table.Put("README.md", "export/report.parquet")
	})
	s.daysAgo(20, func() {
		table.ChangeSchema()
		table.Write("live.parquet")
		table.Checkpoint()
		table.CleanLog(table.Version)
	})
	s.run(0, "vacuum", name)
	if got := document[judgement](s, 0, "files", name); got.Attention != "stuck" || fileNamed(got.Files, "dead.parquet").KeptBy != "older-than-table" {
		t.Errorf("files gives %+v", got)
	}
	if plan := document[judgement](s, 0, "vacuum", name, "--older-files", "--dry-run"); len(plan.Files) != 1 || plan.Files[0].Path != "dead.parquet" {
		t.Errorf("the plan is %+v", plan)
	}
	s.run(0, "hold", name, "--reason", "audit")
	s.run(3, "vacuum", name, "--older-files")
	s.run(0, "release", name)
	if got := document[judgement](s, 0, "vacuum", name, "--older-files"); got.DeletedFiles != 1 || got.Attention != "" {
		t.Errorf("the vacuum gives %+v", got)
	}
	if left := fmt.Sprint(table.Stored()); left != "[README.md export/report.parquet live.parquet]" {
		t.Errorf("%s are left", left)
	}
	s.says(0, "history "+name+" --audit", "dead.parquet")
}
