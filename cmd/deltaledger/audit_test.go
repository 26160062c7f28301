package main

import (
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/report/audit"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// otherVacuum deletes one file as Spark does.
func (s *shell) otherVacuum(table *rig.Table, user, path string) {
	table.Commit("VACUUM START")
	s.Remove(table.Prefix() + path)
	table.Version++
	s.Put(table.Prefix()+devlake.CommitPath(table.Version), devlake.Lines([]devlake.Action{{CommitInfo: &devlake.CommitInfo{
		Timestamp: s.Now().UnixMilli(), Operation: "VACUUM END", UserName: user, OperationMetrics: map[string]string{"numDeletedFiles": "1"},
	}}}))
}

func TestTheAuditSaysWhoDeletedWhat(t *testing.T) {
	s := newShell(t).with("DELTALEDGER_USER=operator")
	lake := s.Container.Container
	ours, theirs := s.NewTable("sales/ours"), s.dueTable("theirs", "early.parquet", "late.parquet")
	ours.Write("dead.parquet", "live.parquet")
	ours.Remove("dead.parquet")
	s.otherVacuum(theirs, "before-adoption", "early.parquet")
	s.says(0, "sync "+lake)
	s.otherVacuum(theirs, "nightly-job", "late.parquet")
	s.says(0, "sync "+lake)
	s.says(0, "rebuild")
	s.says(0, "vacuum "+ours.String()+" --retain 0s --no-retention-check", "Deleted 1 file")
	s.says(0, "history "+theirs.String(), "other-vacuum")
	s.says(0, "history "+ours.String()+" --audit --csv", "Table", ours.String(), "operator", "below the retention of 7 days")

	month := "report --csv --month " + time.Now().UTC().Format("2006-01")
	before, _ := s.run(0, strings.Fields(month)...)
	for _, name := range s.Names(ours.Prefix()) {
		s.Remove(name)
	}
	s.says(0, "forget "+ours.String())
	if after, _ := s.run(0, strings.Fields(month)...); !strings.Contains(before, "(no owner),2,") || !strings.Contains(after, "(no owner),2,") {
		t.Errorf("the month had\n%s\nand after forget has\n%s", before, after)
	}

	entries := document[[]audit.Entry](s, 0, "audit", "--since", "1h")
	if len(entries) != 3 {
		t.Fatalf("the audit is %+v", entries)
	}
	if e := entries[0]; e.Table != ours.String() || e.Path != "dead.parquet" || e.Outcome != schema.Deleted ||
		e.Actor != (schema.Actor{By: "operator", Via: schema.ViaVacuum, Override: "0s"}) || strings.Contains(e.Reason, "retention has passed") {
		t.Errorf("our delete is %+v", e)
	}
	for _, e := range entries[1:] {
		if e.Table != theirs.String() || e.Via != schema.ViaOther || e.Files != 1 || e.By != "nightly-job" && e.By != "before-adoption" {
			t.Errorf("another engine's vacuum is %+v", e)
		}
	}
	for arguments, want := range map[string]int{lake + "/sales": 1, "**/the*": 2, lake + "/sal": 0, "--until 1h": 0} {
		if got := document[[]audit.Entry](s, 0, strings.Fields("audit "+arguments)...); len(got) != want {
			t.Errorf("audit %s has %d entries, want %d", arguments, len(got), want)
		}
	}
	s.says(0, "audit", "`vacuum` with --retain 0s run by operator", "a VACUUM run by nightly-job")
	s.says(0, "audit "+lake+"/typo", "has no table")
	s.says(2, "audit --since 1d --until 2d", "before --since")
	s.says(2, "hold "+theirs.String()+" --reason x --until 30d", "not a time")
}

func TestWhyAnswersInItsFirstLine(t *testing.T) {
	s := newShell(t).with(noFloor, "DELTALEDGER_USER=operator")
	lake := s.Container.Container
	url := "abfss://" + lake + "@" + s.Container.Account + ".dfs.core.windows.net/"
	table, clone := s.dueTable("sales/orders", "day=1 2/ours.parquet", "theirs.parquet"), s.NewTable("clone")
	table.Write("lost.parquet")
	clone.Commit("CLONE", rig.Add(url+"sales/orders/live.parquet", nil))
	s.dueTable("eu/twin", "a.parquet")
	s.dueTable("us/twin", "a.parquet")
	s.says(0, "sync "+lake)
	s.otherVacuum(table, "nightly-job", "theirs.parquet")
	s.says(0, "vacuum "+table.String(), "Deleted 1 file")
	s.Remove("sales/orders/lost.parquet")
	s.otherVacuum(s.dueTable("unadopted", "a.parquet"), "ad-hoc", "a.parquet")

	undelete := "`deltaledger undelete " + table.String()
	ours := []string{"deleted by deltaledger", "run by operator", undelete + " --since 20"}
	for _, c := range []struct{ arguments, want []string }{
		{[]string{url + "sales/orders/day=1%202/ours.parquet"}, ours},
		{[]string{lake + "/sales/orders/day=1 2/ours.parquet"}, ours},
		{[]string{"dbfs:/mnt/data/orders/day=1%202/ours.parquet."}, ours},
		{[]string{url + "sales/orders/theirs.parquet"}, []string{"did not delete", "a VACUUM run by nightly-job", undelete + " --version 0`"}},
		{[]string{url + "sales/orders/lost.parquet"}, []string{"did not delete", "is missing", undelete + "`"}},
		{[]string{table.String(), "lost.parquet"}, []string{"did not delete", "is missing"}},
		{[]string{clone.String(), "live.parquet"}, []string{"storage has it", "is live", "reads it in " + table.String()}},
		{[]string{clone.String(), url + "sales/orders/live.parquet"}, []string{"storage has it", "is live"}},
		{[]string{"/mnt/us/twin/a.parquet"}, []string{"storage has it", "is removed"}},
		{[]string{lake + "/unadopted/live.parquet"}, []string{"storage has it", "is live"}},
		{[]string{lake + "/unadopted/a.parquet"}, []string{"did not delete", "a VACUUM run by ad-hoc"}},
	} {
		stdout, _ := s.run(0, append([]string{"why"}, c.arguments...)...)
		first, _, _ := strings.Cut(stdout, "\n")
		for _, text := range c.want {
			if !strings.Contains(first, text) {
				t.Errorf("why %q begins %q, without %q", c.arguments, first, text)
			}
		}
	}
	if trace := document[explain.Trace](s, 0, "why", url+"sales/orders/lost.parquet"); trace.State != "missing" || trace.Stored || trace.Table != table.String() {
		t.Errorf("a file that storage has lost is %+v", trace)
	}
	s.says(2, "why /mnt/twin/a.parquet", "fits both")
	s.says(1, "why "+url+"sales/orders/never.parquet", "no record of deleting")
	s.says(1, "why "+url+"nowhere/a.parquet", "no folder above")
}
