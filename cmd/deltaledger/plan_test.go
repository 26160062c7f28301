package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/report/audit"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// The reports as a script reads them.
type (
	planJSON struct {
		Tables []struct {
			Table, Blockers, Reason string
			PlannedFiles            int64
		}
		PlannedFiles, PlannedBytes int64
		MonthlySaving              float64
		Digest                     string
	}
	applyJSON struct{ PlannedFiles, DeletedFiles, DeletedBytes, KeptFiles, GoneFiles, FailedFiles int64 }
)

func (s *shell) write(name, content string) {
	s.Must(os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

func (s *shell) read(name string) string {
	content, err := os.ReadFile(filepath.Join(s.dir, name))
	s.Must(err)
	return string(content)
}

func (s *shell) stores(table *rig.Table, want ...string) {
	s.t.Helper()
	if got := table.Stored(); !slices.Equal(got, want) {
		s.t.Errorf("%s has %q, want %q", table.Path, got, want)
	}
}

func TestApplyDeletesNoMoreThanWasPlanned(t *testing.T) {
	s := newShell(t).with(noFloor, "DELTALEDGER_USER=reviewer")
	lake := s.Container.Container
	large := s.dueTable("sales/large", "a.parquet", "rewritten.parquet", "restored.parquet")
	small, held := s.dueTable("sales/small", "a.parquet"), s.dueTable("sales/held", "a.parquet", "b.parquet")
	nested, outside := s.dueTable("sales/small/inner", "a.parquet"), s.dueTable("salesforce", "a.parquet")
	broken := s.dueTable("sales/broken", "a.parquet")
	s.Remove("sales/broken/live.parquet")

	plan := document[planJSON](s, 0, "plan", lake+"/sales", "--out", "plan.jsonl")
	var ranked []string
	for _, table := range plan.Tables {
		ranked = append(ranked, strings.TrimPrefix(table.Table, lake+"/sales/")+":"+table.Blockers)
	}
	if want := []string{"large:", "held:", "small:", "small/inner:", "broken:missing-files"}; !slices.Equal(ranked, want) {
		t.Errorf("the plan ranks %q, want %q", ranked, want)
	}
	if plan.PlannedFiles != 7 || plan.PlannedBytes != 7*rig.FileBytes || plan.MonthlySaving <= 0 {
		t.Errorf("the plan is %+v", plan)
	}
	s.says(0, "plan "+lake+"/sales --out again.jsonl", "7 files (7.0 kB) from 4 of 5 tables", plan.Digest, "deltaledger apply again.jsonl")
	if s.read("again.jsonl") != s.read("plan.jsonl") {
		t.Error("two plans of the same files differ")
	}

	large.Put("rewritten.parquet")
	large.Commit("RESTORE", rig.Add("restored.parquet", nil))
	small.Rewrite("OPTIMIZE", []string{"live.parquet"}, []string{"new.parquet"})
	s.says(0, "hold "+held.String()+" --reason audit")
	for _, run := range []struct {
		flag string
		want applyJSON
	}{
		{"--dry-run=true", applyJSON{PlannedFiles: 3, KeptFiles: 4}},
		{"--dry-run=false", applyJSON{PlannedFiles: 3, DeletedFiles: 3, DeletedBytes: 3 * rig.FileBytes, KeptFiles: 4}},
		{"--dry-run=false", applyJSON{KeptFiles: 4, GoneFiles: 3}},
	} {
		if got := document[applyJSON](s, 0, "apply", "plan.jsonl", run.flag); got != run.want {
			t.Errorf("apply %s gives %+v, want %+v", run.flag, got, run.want)
		}
	}
	s.says(0, "apply plan.jsonl", "1 file changed after the plan was made", "on hold")
	s.stores(large, "live.parquet", "restored.parquet", "rewritten.parquet")
	s.stores(nested, "live.parquet")
	s.stores(held, "a.parquet", "b.parquet", "live.parquet")
	s.stores(broken, "a.parquet")
	s.stores(outside, "a.parquet", "live.parquet")
	if stored := small.Stored(); !slices.Contains(stored, "live.parquet") || slices.Contains(stored, "a.parquet") {
		t.Errorf("a file that fell due after the plan must stay, and the planned one go: %q", stored)
	}
	entries := document[[]audit.Entry](s, 0, "audit")
	for _, entry := range entries {
		if entry.Actor != (schema.Actor{By: "reviewer", Via: schema.ViaApply, Plan: plan.Digest}) {
			t.Errorf("the audit has %+v", entry)
		}
	}
	if len(entries) != 3 {
		t.Errorf("the audit has %d entries, want 3", len(entries))
	}

	// A fault needs a person, and stops only its own table.
	s.says(0, "release "+held.String())
	s.Remove("sales/large/live.parquet")
	s.says(3, "apply plan.jsonl", "missing from storage")
	s.stores(held, "live.parquet")
}

func TestABadPlanIsRefusedWhole(t *testing.T) {
	s := newShell(t).with(noFloor)
	lake, table := s.Container.Container, s.dueTable("t", "a.parquet", "b.parquet")
	s.says(0, "plan "+lake+" --out plan.jsonl", "2 files")
	plan := s.read("plan.jsonl")
	s.write("edited.jsonl", strings.Replace(plan, "b.parquet", "c.parquet", 1))
	s.write("short.jsonl", strings.Join(strings.SplitAfter(plan, "\n")[:2], ""))
	s.says(3, "apply edited.jsonl", "changed after it was made")
	s.says(3, "apply short.jsonl", "cut short")
	s.with("LEDGER_TABLE=Other"+s.LedgerName).says(3, "apply plan.jsonl", "another ledger", s.LedgerName)
	s.says(2, "apply absent.jsonl", "no such file")
	s.says(2, "plan "+lake+" --out absent/plan.jsonl", "cannot write")
	s.says(1, "plan no-such-container --out plan.jsonl", "no such container")
	s.stores(table, "a.parquet", "b.parquet", "live.parquet")
	s.says(0, "apply plan.jsonl", "Deleted 2 files")

	for _, command := range []string{"plan ", "plan --json ", "sync ", "sync --csv "} {
		s.says(0, command+lake+"/typo", "no Delta table")
	}
}

func TestExceptRollsDeletesOut(t *testing.T) {
	s := newShell(t).with(noFloor)
	lake := s.Container.Container
	first, second, other := s.dueTable("a/orders", "a.parquet"), s.dueTable("b/orders", "a.parquet"), s.dueTable("a/other", "a.parquet")
	wave := func(except string) {
		s.write("policy.yaml", "rules:\n- tables: "+lake+"/**\n  mode: dry-run\n  except: ["+except+"]\n")
		s.says(0, "policy apply policy.yaml")
	}
	wave(lake + "/a")
	s.says(0, "plan "+lake+"/*/orders --out plan.jsonl", "from 2 of 2 tables", "1.0 kB is in tables where the policy")
	s.says(0, "apply plan.jsonl --dry-run", "Would delete 1 file", "Kept: 1")
	s.says(0, "apply plan.jsonl", "Deleted 1 file", "Kept: 1")
	s.stores(first, "live.parquet")
	s.stores(second, "a.parquet", "live.parquet")

	wave(lake + "/a, " + lake + "/b")
	s.says(0, "policy show --json", `"except"`)
	s.with("VACUUM_EXCLUDE="+lake+"/b").says(0, "apply plan.jsonl", "Deleted 0 files", "VACUUM_EXCLUDE")
	s.says(0, "apply plan.jsonl", "Deleted 1 file")
	s.says(0, "plan */a/oth*", "from 1 of 1 table")
	s.stores(second, "live.parquet")
	s.stores(other, "a.parquet", "live.parquet")
}

func TestAPlanOfOlderFilesTakesOnlyItsOwn(t *testing.T) {
	s := newShell(t).with(noFloor)
	table := s.dueTable("t", "a.parquet")
	postdated := func(path string) {
		table.Write(path)
		remove := table.Tombstone(path, nil)
		remove.Remove.DeletionTimestamp += (1000 * rig.Day).Milliseconds()
		table.Commit("DELETE", remove)
	}
	postdated("planned.parquet")
	s.says(0, "plan "+table.String(), "deletes 1 file")
	s.says(0, "plan "+table.String()+" --older-files --out plan.jsonl", "deletes 2 files")
	postdated("later.parquet")
	s.says(0, "apply plan.jsonl", "Deleted 2 files")
	s.stores(table, "later.parquet", "live.parquet")
}

func TestAPlanOnTheWrongLedgerIsRefusedEveryTime(t *testing.T) {
	s := newShell(t).with(noFloor)
	s.dueTable("outer", "a.parquet")
	inner := s.dueTable("outer/inner", "a.parquet")
	s.says(0, "hold "+inner.String()+" --reason litigation")
	for range 2 {
		s.with("LEDGER_TABLE=Typo"+s.LedgerName).says(3, "plan "+s.Container.Container+" --out plan.jsonl", "LEDGER_TABLE="+s.LedgerName)
	}
	if left, _ := os.ReadDir(s.dir); len(left) > 0 {
		t.Errorf("a refused plan left %v", left)
	}
}
