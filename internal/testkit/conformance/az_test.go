//go:build conformance

package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
)

var (
	recipeInDocs = regexp.MustCompile("(?s)```sh\n(az storage entity query .*?)```")
	filterInDocs = regexp.MustCompile("(?m)^\\| ([^|`]+) \\| `(\\w+ (?:eq|gt|ge|lt) [^`]+)` \\|$")
	filterFlag   = regexp.MustCompile(`--filter "[^"]*"`)
)

// TestAzureCLI runs the recipe and the filters of docs/querying.md as they are written, but for the account and the sign-in.
func TestAzureCLI(t *testing.T) {
	docs, err := os.ReadFile(filepath.Join(repository, "docs", "querying.md"))
	must(t, err)
	cli := newAzureCLI(t)
	w := newWorld(t)
	fillLedger(t, w)

	const signIn = "--account-name LEDGER --auth-mode login"
	found := recipeInDocs.FindSubmatch(docs)
	if found == nil || !strings.Contains(string(found[1]), signIn) {
		t.Fatal("the docs have no recipe with", signIn)
	}
	recipe := strings.Replace(string(found[1]), signIn, "--connection-string '"+w.azurite.ConnectionString()+"'", 1)
	if got := cli.query(t, recipe); len(got) != 1 || got[0].Table != "lake/broken" || got[0].Reason == "" {
		t.Errorf("the recipe gives %+v, and not the blocked table with its reason", got)
	}

	want := map[string][]string{
		"Over 1 GiB of drift":       {"lake/bloated"},
		"Three times the live size": {"lake/bloated", "other/churned"},
		"Tables that need a person": {"lake/broken"},
		"One container":             {"lake/bloated", "lake/broken"},
		"Not listed lately":         {"other/churned"},
	}
	filters := filterInDocs.FindAllStringSubmatch(string(docs), -1)
	if len(filters) != len(want) {
		t.Errorf("the docs have %d filters, and the test %d", len(filters), len(want))
	}
	for _, match := range filters {
		purpose, filter := match[1], strings.ReplaceAll(match[2], "acme", auth.DevelopmentAccount)
		var got []string
		for _, r := range cli.query(t, filterFlag.ReplaceAllLiteralString(recipe, `--filter "`+filter+`"`)) {
			got = append(got, r.Table)
		}
		if slices.Sort(got); !slices.Equal(got, want[purpose]) {
			t.Errorf("%s: %s gives %q, want %q", purpose, filter, got, want[purpose])
		}
	}
}

// fillLedger adopts three tables, one before the date in the docs and two after it.
func fillLedger(t *testing.T, w *world) {
	p := install(t, w)
	write := func(l *lake, table string, oldBytes, secondVersion int64) {
		first := []devlake.Action{
			{Protocol: &devlake.Protocol{MinReaderVersion: 1, MinWriterVersion: 2}},
			{MetaData: devlake.NewMetaData(table)},
			{Add: &devlake.Add{Path: "old.parquet", Size: oldBytes}},
		}
		second := []devlake.Action{{Remove: &devlake.Remove{Path: "old.parquet"}}, {Add: &devlake.Add{Path: "new.parquet", Size: 100}}}
		must(t, l.PutFiller(t.Context(), table+"/old.parquet", oldBytes))
		must(t, l.PutFiller(t.Context(), table+"/new.parquet", 100))
		must(t, l.Put(t.Context(), table+"/"+devlake.CommitPath(0), devlake.Lines(first)))
		must(t, l.Put(t.Context(), table+"/"+devlake.CommitPath(secondVersion), devlake.Lines(second)))
	}
	w.clock.skip(t, time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC).Sub(w.clock.now()))
	write(newLake(t, w, "other"), "churned", 300, 1)
	p.do("sync", "other")

	w.clock.skip(t, 60*day)
	l := newLake(t, w, "lake")
	write(l, "bloated", 1<<30+1, 1)
	write(l, "broken", 1, 2) // a gap in the log
	p.do("sync", "lake")
}

// azureCLI is the environment of an `az` that has no sign-in and calls nobody by itself.
type azureCLI []string

func newAzureCLI(t *testing.T) azureCLI {
	programs, home := tool(t, "az"), t.TempDir()
	_, version, _ := strings.Cut(filepath.Base(filepath.Dir(programs)), "-")
	t.Log("Azure CLI", version)
	// Without this record of its version, az asks Azure for the latest, whatever its settings say.
	record := fmt.Sprintf(`{"versions": {"core": {"local": %q}}}`, version)
	must(t, os.WriteFile(filepath.Join(home, "versionCheck.json"), []byte(record), 0o600))
	return azureCLI{
		"PATH=" + programs, "HOME=" + home, "AZURE_CONFIG_DIR=" + home,
		"AZURE_CORE_COLLECT_TELEMETRY=false", "AZURE_CORE_SURVEY_MESSAGE=false", "AZURE_EXTENSION_USE_DYNAMIC_INSTALL=no",
	}
}

func (cli azureCLI) query(t *testing.T, command string) []row {
	var complaints strings.Builder
	shell := exec.Command("sh", "-c", command)
	shell.Env, shell.Stderr = cli, &complaints
	output, err := shell.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &complaints)
	}
	var answer struct{ Items []row }
	must(t, json.Unmarshal(output, &answer))
	return answer.Items
}
