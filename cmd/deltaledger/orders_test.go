package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/report/explain"
)

func TestHoldsAndPinsAtTheKeyboard(t *testing.T) {
	s := newShell(t).with(noFloor, "DELTALEDGER_USER=ops")
	table := s.dueTable("fin/gl", "dead.parquet")
	name, tomorrow := table.String(), time.Now().AddDate(0, 0, 2).Format(time.DateOnly)
	s.says(0, "pin "+name+" --name month-end --version 0", "keeps the files of version 0", "another engine's VACUUM", "Spark refuses time travel")
	s.says(0, "vacuum "+name, `the pin "month-end"`, "Nothing to delete")
	s.says(3, "pin "+name+" --name late --version 9", "there is no version 9")
	s.says(3, "pin "+name+" --name early --at 2001-01-01", "no version from 2001-01-01")
	s.says(3, "pin "+name+" --name job --stream "+s.Container.Container+"/nowhere", "no offsets/N file")
	s.says(2, "pin "+name+" --name what", "say what to keep")
	s.says(2, "hold "+name+" --name month-end --reason x", "taken here by a pin")
	s.says(2, "hold "+name+" --reason x --until tomorrow", `"tomorrow" is not a time; write a date`)
	s.says(2, "hold --tables lake/** --reason x", "needs a --name")

	s.says(0, "hold "+name+" --reason litigation", "on hold: litigation")
	s.says(0, "hold --tables "+s.Container.Container+"/fin --name case --reason audit --until "+tomorrow, "match now: 1")
	holds := document[[]explain.Hold](s, 0, "holds", name)
	if len(holds) != 3 || holds[0].Kind != "version" || *holds[0].Version != 0 || holds[1].By != "ops" || holds[2].Until.Format(time.DateOnly) != tomorrow {
		t.Errorf("holds gives %+v", holds)
	}
	s.says(0, "release "+name, "Released the hold", "Still in force", "case", "month-end")
	s.says(2, "release "+name+" --name case", "not on this table by itself", "`deltaledger release --name case`")
	s.says(0, "hold --tables "+s.Container.Container+"/hr --name case --reason audit", "match now: 0", "replaces the hold", "no longer covers 1 table, such as "+name)
	s.says(1, "release --name typo", "no hold or pin in force")
	s.says(0, "release --name case")
	if out, _ := s.run(0, "pin", name, "--name", "feed", "--from-version", "2"); strings.Contains(out, "month-end") {
		t.Errorf("a new pin warns of another:\n%s", out)
	}
	s.says(0, "release --name feed")
	s.says(0, "release --name month-end", "may be vacuumed")
	s.says(0, "holds", "no hold and no pin")
	s.says(0, "holds --all", "litigation", "by ops")
	s.says(0, "vacuum "+name, "Deleted 1 file")
	s.says(3, "pin "+name+" --name again --version 0", "cannot be read any more", "deltaledger undelete")
	s.says(0, "pin "+name+" --name feed --from-version 0", "a reader at version 0 may fail", "undelete "+name+" --version 0")
	for _, args := range [][]string{{"pin", name, "--name", "again", "--version", "0"}, {"erasure", name, "--version", "9"}, {"release", name + "/nope"}} {
		if refusal := document[struct {
			Refused bool
			Reason  string
		}](s, 3, args...); !refusal.Refused || refusal.Reason == "" {
			t.Errorf("%s gives %+v", args, refusal)
		}
	}
}

func TestThePolicyAtTheKeyboard(t *testing.T) {
	s := newShell(t).with(noFloor, "DELTALEDGER_USER=ops")
	table := s.dueTable("fin/gl", "dead.parquet").String()
	s.run(0, "sync", s.Container.Container)
	write := func(text string) { s.Must(os.WriteFile(filepath.Join(s.dir, "p.yaml"), []byte(text), 0o600)) }
	policy := "# why\nrules:\n  - tables: [" + s.Container.Container + "/fin/, lake/typo]\n    owner: finance\n    minRetention: 7y\n    maxDeleteBytesPerDay: 500GB\n"
	write("\ufeff" + policy)
	s.says(0, "policy apply p.yaml --dry-run", table, "2557d", "lake/typo matches no known table", "Nothing was stored")
	s.says(0, "policy show", "rules: []")
	s.says(0, "policy apply p.yaml", "changes 1 table")
	if shown, _ := s.run(0, "policy", "show"); shown != policy {
		t.Errorf("policy show gives %q", shown)
	}
	asJSON, _ := s.run(0, "policy", "show", "--json")
	write(asJSON)
	s.says(0, "policy apply p.yaml", "changes 0 tables")
	write("rules:\n  - tables: lake\n    keep: 1d\n")
	s.says(2, "policy apply p.yaml", "line 3: keep: unknown key")
	write("rules:\n  - tables: lake\n    minRetention: 6m\n")
	s.says(2, "policy apply p.yaml", "line 3", "write months in days")
	write("rules:\n  - tables: **/gl\n")
	s.says(2, "policy apply p.yaml", "line 2", "quote any glob")

	if f := document[explain.InForce](s, 0, "policy", "show", table); f.Owner != "finance" || f.RetentionHours != 2557*24 || f.MaxDeleteBytesPerDay != 500e9 || f.Orphans != "delete" {
		t.Errorf("in force is %+v", f)
	}
	s.says(0, "policy show "+table, "rule 1 of the policy", "the settings of this shell")
	s.says(0, "policy history", "ops changed the policy", `+ {"tables"`)
	s.says(0, "drift", "finance", "dry")
	s.says(0, "vacuum "+table, "Nothing to delete yet")
	s.says(0, "files "+table+" --inventory due.parquet", "Wrote 0 files")
	s.says(3, "vacuum "+table+" --retain 1d", "the retention in force")
	s.says(0, "vacuum "+table+" --retain 0 --no-retention-check", "Deleted 1 file")
	write("rules: [{tables: '" + s.Container.Container + "/**', mode: dry-run}]")
	s.says(0, "policy apply p.yaml", "vacuum command", "refused")
	if f := document[explain.InForce](s, 0, "policy", "show", table); !strings.HasPrefix(f.Sources[1].From, "rule 1") {
		t.Errorf("the mode is credited to %+v", f.Sources[1])
	}
	s.says(3, "vacuum "+table, "mode to dry-run")
	s.says(3, "files "+table+" --inventory due.parquet", "mode to dry-run", "vacuum "+table+" --dry-run")
}

func TestLookingAfterTheLedgerAtTheKeyboard(t *testing.T) {
	s := newShell(t)
	table := s.dueTable("sales/orders", "dead.parquet")
	name := table.String()
	s.run(0, "sync", s.Container.Container)
	s.says(0, "drift --attention", "No table needs attention")
	s.says(1, "drift "+s.Container.Container+"/sales/ordres", "did you mean "+name+"?")
	s.says(3, "vacuum "+s.Container.Container+"/orders", "did you mean "+name+"?")
	for _, command := range []string{"holds", "inspect", "versions"} {
		s.says(3, command+" "+s.Container.Container+"/sales/ordres", "did you mean "+name+"?")
	}
	s.says(0, "policy show "+s.Container.Container+"/sales/ordres", "has no Delta log")
	s.says(3, "inspect "+name+"/_delta_log", "give the folder above it")
	s.says(1, "scan nosuchcontainer", "check its name")
	s.with(noFloor).says(0, "vacuum "+name, "Deleted 1 file")
	s.says(0, "completion bash", "complete -o default -C deltaledger")
	s.with("COMP_LINE=deltaledger va").says(0, "", "vacuum")
	s.with("COMP_LINE=deltaledger vacuum --dr").says(0, "", "--dry-run")
	s.with("COMP_LINE=deltaledger why "+s.Container.Container).says(0, "", name)

	s.Wipe("", "Files")
	s.says(0, "rebuild", name)
	s.CheckExact(table.Table)
	s.says(3, "forget "+name, "has a Delta log")
	table.CleanLog(99)
	s.says(0, "rebuild "+name, "dropped")
	s.says(4, "drift --attention", "leftovers")
	s.says(0, "forget "+name, "has left the ledger")
	s.says(0, "drift", "The ledger is empty")
	s.says(0, "history "+name+" --audit", "dead.parquet")
	s.says(0, "why "+name+" dead.parquet", "deleted by deltaledger")
	s.says(1, "history "+name+"/never", "not in the ledger")
}
