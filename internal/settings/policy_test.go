package settings

import (
	"crypto/rand"
	"io"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/schema"
)

func TestTheMostProtectiveValueWins(t *testing.T) {
	policy, err := ParsePolicy([]byte(`
rules:
  - {tables: [lake/fin, "**/hr"], owner: finance, minRetention: 90d, mode: publish, maxDeleteFilesPerDay: 100}
  - {tables: lake/fin/gl, owner: ledger, minRetention: 1d, orphanGrace: 14d, mode: delete, orphans: keep, maxDeleteFilesPerDay: 500, maxDeleteBytesPerDay: 5GB}
`))
	if err != nil {
		t.Fatal(err)
	}
	app := schema.VacuumSettings{Mode: schema.Delete, Floor: 7 * day, Grace: 7 * day, HasTopic: true}
	want := schema.VacuumSettings{Mode: schema.Publish, Floor: 90 * day, Grace: 14 * day, HasTopic: true, Owner: "ledger", KeepOrphans: true, MaxFiles: 100, MaxBytes: 5e9}
	if got := policy.Apply(address.Of("a", "lake/fin/gl"), app); got != want {
		t.Errorf("got %+v", got)
	}
	if got := policy.Apply(address.Of("a", "lake/finer"), app); got != app {
		t.Errorf("a table that no rule matches has %+v", got)
	}
	app.HasTopic = false
	if got := policy.Apply(address.Of("a", "lake/fin"), app); got.Mode != schema.DryRun {
		t.Errorf("with no topic to publish to, the mode is %s", got.Mode)
	}
}

func TestABadPolicyNamesItsLine(t *testing.T) {
	for text, says := range map[string]string{
		"":                                "it is empty",
		"rules:":                          "line 1: a policy begins",
		"rule: []":                        "line 1: rule: unknown key",
		"rules: []\n---\nrules: []":       "a second document",
		"rules:\n- owner: x":              "line 2: the rule names no tables",
		"rules:\n- tables: lake/[a":       "line 2: tables: \"lake/[a\": a [ or a { is not closed",
		"rules:\n- tables: lake/a;lake/b": "line 2: tables:",
		"rules:\n- tables: **/a":          "line 2",
		"rules:\n- tables: lake\n  minretention: 9d":            "line 3: minretention: unknown key",
		"rules:\n- tables: lake\n  minRetention: 90":            "line 3: minRetention: \"90\": write a duration",
		"rules:\n- tables: lake\n  minRetention:":               "line 3: minRetention: give it one value",
		"rules:\n- tables: lake\n  mode: off":                   "line 3: mode",
		"rules:\n- tables: lake\n  maxDeleteBytesPerDay: 1,5GB": "line 3: maxDeleteBytesPerDay",
		"rules:\n- tables: lake\n  maxDeleteFilesPerDay: -1":    "line 3: maxDeleteFilesPerDay",
		"rules:\n- tables: lake\n  owner: a\n  owner: b":        "line 4: owner: it is given twice",
	} {
		if _, err := ParsePolicy([]byte(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gives %v, want %q", text, err, says)
		}
	}
}

func TestAHugePolicyIsRefusedUnread(t *testing.T) {
	file := &io.LimitedReader{R: rand.Reader, N: 1 << 30}
	if _, err := ReadPolicy(file); err == nil || !strings.Contains(err.Error(), "over 2 MiB") || 1<<30-file.N > 3*maxPolicyBytes {
		t.Errorf("after %d bytes: %v", 1<<30-file.N, err)
	}
}

func TestAliasesAreRefusedOnlyWhenTheyMultiply(t *testing.T) {
	aliased := func(globs, rules int) string {
		return "rules:\n- &r {tables: [" + strings.Repeat("lake/a,", globs) + "]}\n" + strings.Repeat("- *r\n", rules)
	}
	if policy, err := ParsePolicy([]byte(aliased(100, 100))); err != nil || len(policy) != 101 {
		t.Errorf("got %d rules, %v", len(policy), err)
	}
	for _, text := range []string{aliased(4000, 6000), "rules: &r [*r]"} {
		if _, err := ParsePolicy([]byte(text)); err == nil || !strings.Contains(err.Error(), "aliases") {
			t.Errorf("%.40q gives %v", text, err)
		}
	}
}
