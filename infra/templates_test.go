// These tests hold the templates to what the code reads and logs. With the tag bicep they also compile them.
package infra_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/settings"
)

// read joins the files that match the patterns, but for tests.
func read(t *testing.T, patterns ...string) string {
	t.Helper()
	var text strings.Builder
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if !strings.HasSuffix(path, "_test.go") {
				text.Write(data)
			}
		}
	}
	return text.String()
}

// matches returns the groups of each match, of which there must be some.
func matches(t *testing.T, pattern, text string) [][]string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

func TestNoTemplateBuildsAStorageHost(t *testing.T) {
	if found := regexp.MustCompile(`windows\.net|suffixes\.storage|__accountName`).FindString(read(t, "*.bicep", "modules/*")); found != "" {
		t.Errorf("%s is wrong in a sovereign cloud or a DNS zone; read primaryEndpoints", found)
	}
}

func TestTheAppFindsItsLedgerFromTheTemplatesSettings(t *testing.T) {
	template := read(t, "main.bicep")
	t.Chdir(t.TempDir())
	t.Setenv("AzureWebJobsStorage", "")
	t.Setenv("LEDGER_STORAGE", "")
	for _, setting := range matches(t, `(\w+): storage\.properties\.primaryEndpoints\.(\w+)`, template) {
		if setting[1] != "AzureWebJobsStorage__"+setting[2]+"ServiceUri" {
			t.Errorf("%s is given the %s endpoint", setting[1], setting[2])
		}
		t.Setenv(setting[1], "https://own."+setting[2]+".core.usgovcloudapi.net/")
	}
	t.Setenv("LAKE_STORAGE", "https://one.blob.core.usgovcloudapi.net/,https://two.z3.blob.storage.azure.net/")
	text, err := settings.Read()
	if err != nil {
		t.Fatal(err)
	}
	s, err := text.Parse(settings.Everything)
	if err != nil || s.Ledger.Endpoint != "https://own.table.core.usgovcloudapi.net" || len(s.Lake) != 2 || s.Lake[1].Name != "two" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestEachContainerHasItsOwnSubscription(t *testing.T) {
	template := read(t, "events.bicep")
	names := matches(t, `var ownName = empty\(container\) \? (.*) : (.*)`, template)[0]
	if names[1] != "name" {
		t.Errorf("the whole account's subscription is named %s, which would double the one that is deployed", names[1])
	}
	if !strings.Contains(names[2], "container") {
		t.Errorf("a container's subscription is named %s, which would replace another's", names[2])
	}
	if scope := matches(t, `(?s)resource deadLetterAccess .*?scope: (\S+)`, template)[0][1]; scope != "storage" {
		t.Errorf("the dead-letter role is on %s, not on the account", scope)
	}
}

func TestAlertsLookForWhatIsLogged(t *testing.T) {
	logged := read(t, "../internal/vacuum/*.go") + matches(t, `"queueName": "([^"]+)"`, read(t, "../TableWork/function.json"))[0][1] + "-poison"
	for _, text := range matches(t, `message contains "([^"]+)"`, read(t, "modules/monitoring.bicep")) {
		if !strings.Contains(logged, text[1]) {
			t.Errorf("nothing logs %q", text[1])
		}
	}
}

func TestQueriesUseOnlyDocumentedFields(t *testing.T) {
	var workbook struct {
		Items []struct{ Content struct{ Query string } }
	}
	if err := json.Unmarshal([]byte(read(t, "modules/workbook.json")), &workbook); err != nil {
		t.Fatal(err)
	}
	queries := read(t, "modules/monitoring.bicep")
	for _, item := range workbook.Items {
		queries += "\n" + item.Content.Query
	}
	manual := read(t, "../docs/deploy.md")
	for _, field := range matches(t, `\bline(?:\.|\[")(\w+)`, queries) {
		if !strings.Contains(manual, "`"+field[1]+"`") {
			t.Errorf("no log line is documented to have %s", field[1])
		}
	}
}

func TestTheHostLogsOurLinesAndNotEachInvocation(t *testing.T) {
	var host struct {
		Logging struct{ LogLevel map[string]string }
	}
	if err := json.Unmarshal([]byte(read(t, "../host.json")), &host); err != nil {
		t.Fatal(err)
	}
	// Any default would either let in the queue's polling or silence the handler.
	want := map[string]string{"Function": "Warning", "Host.Results": "Error", "Host.Function.Console": "Information"}
	if got := host.Logging.LogLevel; !maps.Equal(got, want) {
		t.Errorf("the levels are %v, want %v", got, want)
	}
}
