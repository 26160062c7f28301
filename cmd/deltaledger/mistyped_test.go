package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/deltaledger/deltaledger/internal/report/explain"
)

func (s *shell) writePolicy(text string) {
	s.Must(os.WriteFile(filepath.Join(s.dir, "policy.yaml"), []byte(text), 0o600))
}

// mistyped returns a shell whose LEDGER_TABLE names a ledger that does not exist.
func (s *shell) mistyped() *shell { return s.with("LEDGER_TABLE=Typo" + s.Container.Container) }

func (s *shell) mistypedLedgerExists() bool {
	service, err := aztables.NewServiceClientFromConnectionString(s.emulator.ConnectionString(), nil)
	s.Must(err)
	for pager := service.NewListTablesPager(nil); pager.More(); {
		page, err := pager.NextPage(s.t.Context())
		s.Must(err)
		for _, table := range page.Tables {
			if suffix, found := strings.CutPrefix(*table.Name, "Typo"+s.Container.Container); found && (suffix == "" || suffix[0] > '9') {
				return true
			}
		}
	}
	return false
}

func TestAVacuumOnAMistypedLedgerIsRefusedWhereTheRightOneProtects(t *testing.T) {
	t.Parallel()
	for name, protect := range map[string]string{
		"a hold":           "hold TABLE --reason litigation",
		"a hold on a glob": "hold --tables TABLE* --name case --reason litigation",
		"a pin":            "pin TABLE --name month-end --version 0",
		"a rule":           "policy apply policy.yaml",
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t).with(noFloor)
			table, free := s.dueTable("orders", "dead.parquet"), s.dueTable("free", "dead.parquet")
			s.writePolicy(fmt.Sprintf("rules: [{tables: %s, minRetention: 90d}, {tables: %s, owner: sales}]", table, free))
			s.says(0, strings.ReplaceAll(protect, "TABLE", table.String()))
			s.mistyped().says(3, "vacuum "+table.String(), s.LedgerName)
			s.mistyped().says(0, "vacuum "+free.String(), "Deleted 1 file")
			s.mistyped().says(3, "vacuum "+table.String(), s.LedgerName)
			if left := fmt.Sprint(table.Stored()); left != "[dead.parquet live.parquet]" {
				t.Errorf("%s are left", left)
			}
		})
	}
}

func TestALookThroughAMistypedLedgerDoesNotLetTheVacuumPass(t *testing.T) {
	t.Parallel()
	s := newShell(t).with(noFloor)
	table := s.dueTable("orders", "dead.parquet").String()
	s.run(0, "hold", table, "--reason", "litigation")
	for _, look := range [][]string{{"vacuum", table, "--dry-run"}, {"erasure", table, "--version", "1"}, {"files", table, "--inventory", "due.parquet"}} {
		_ = s.mistyped().command(look...).Run() // a refusal would do
		s.mistyped().says(3, "vacuum "+table, s.LedgerName)
	}
	s.run(0, "release", table)
	s.mistyped().says(0, "vacuum "+table, "Deleted 1 file")
}

func TestACommandThatOnlyReadsSaysThatAMistypedLedgerIsNotThere(t *testing.T) {
	t.Parallel()
	s := newShell(t).mistyped()
	table := s.dueTable("orders", "dead.parquet").String()
	for commandLine, status := range map[string]int{"drift": 0, "drift --attention": 1, "holds": 0, "policy show": 0} {
		if _, stderr := s.run(status, strings.Fields(commandLine)...); !strings.Contains(stderr, "Typo") {
			t.Errorf("%s does not name the ledger on standard error: %q", commandLine, stderr)
		}
	}
	for _, commandLine := range []string{
		"inspect TABLE", "versions TABLE", "files TABLE", "why TABLE dead.parquet", "history TABLE", "policy show TABLE", "policy history",
		"report", "scan " + s.Container.Container,
	} {
		_ = s.command(strings.Fields(strings.ReplaceAll(commandLine, "TABLE", table))...).Run() // an error would do
		if s.mistypedLedgerExists() {
			t.Fatalf("the ledger is there after %s", commandLine)
		}
	}
}

func TestMonthsAfterYearsAreMonths(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	table := s.dueTable("orders").String()
	wantAYearAndAHalf := func(s *shell, source string) {
		if days := document[explain.InForce](s, 0, "policy", "show", table).RetentionHours / 24; days < 549 || days > 553 { // 549 is the longest in any calendar
			t.Errorf("1y6m in %s is %v days", source, days)
		}
	}
	wantAYearAndAHalf(s.with("VACUUM_MIN_RETENTION=1y6m"), "a setting")
	s.writePolicy("rules: [{tables: " + table + ", minRetention: 1y6m}]")
	s.run(0, "policy", "apply", "policy.yaml")
	wantAYearAndAHalf(s, "the policy")
}

func TestARetentionOfSixMinutesIsWarnedOf(t *testing.T) {
	t.Parallel()
	s := newShell(t).with("VACUUM_MIN_RETENTION=6m")
	table := s.dueTable("orders").String()
	s.says(0, "vacuum "+table, "VACUUM_MIN_RETENTION", "6 minutes")
	if hours := document[explain.InForce](s, 0, "policy", "show", table).RetentionHours; hours != 0.1 {
		t.Errorf("6m is %v hours", hours)
	}
	if output, _ := s.command("doctor").Output(); !strings.Contains(string(output), "6 minutes") {
		t.Errorf("doctor says:\n%s", output)
	}
	app := s.with("FUNCTIONS_CUSTOMHANDLER_PORT=0").start("serve")
	s.await("the app's warning", func() bool { return strings.Contains(app.output(), "6 minutes") })
}

func TestAPolicyMayHaveFiveThousandRulesAndNoEndlessOnes(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	table := s.dueTable("finance/table-4999").String()
	var policy strings.Builder
	policy.WriteString("rules:\n")
	for i := range 5000 {
		fmt.Fprintf(&policy, "  - tables: %s/finance/table-%04d\n    owner: team-%d\n    minRetention: 90d\n    mode: dry-run\n", s.Container.Container, i, i)
	}
	s.writePolicy(policy.String())
	s.run(0, "policy", "apply", "policy.yaml")

	s.writePolicy("rules:\n- &rule {tables: [" + strings.Repeat("a/b,", 7500) + "a/b]}\n" + strings.Repeat("- *rule\n", 3700))
	s.says(2, "policy apply policy.yaml", "alias")
	s.writePolicy("rules: []\n")
	s.Must(os.Truncate(filepath.Join(s.dir, "policy.yaml"), 1<<30))
	s.says(2, "policy apply policy.yaml", "is over")

	if shown, _ := s.run(0, "policy", "show"); shown != policy.String() {
		t.Errorf("policy show gives %d bytes of %d", len(shown), policy.Len())
	}
	if owner := document[explain.InForce](s, 0, "policy", "show", table).Owner; owner != "team-4999" {
		t.Errorf("the last rule's table is owned by %q", owner)
	}
}
