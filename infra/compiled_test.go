//go:build bicep

package infra_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// bicep runs the compiler that is on the PATH. It exits with 0 on a warning, so any message at all is a failure.
func bicep(t *testing.T, arguments ...string) []byte {
	t.Helper()
	var messages bytes.Buffer
	command := exec.CommandContext(t.Context(), "bicep", append(arguments, "--no-restore", "--stdout")...)
	command.Env = append(os.Environ(), "DOTNET_ROLL_FORWARD=Major", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_CLI_TELEMETRY_OPTOUT=1")
	command.Stderr = &messages
	out, err := command.Output()
	if err != nil || messages.Len() > 0 {
		t.Fatalf("bicep %v: %v\n%s", arguments, err, &messages)
	}
	return out
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

type template struct {
	Parameters map[string]struct{ DefaultValue json.RawMessage }
	Resources  map[string]resource
}

type resource struct {
	Type       string
	Existing   bool
	DependsOn  []string
	Properties json.RawMessage
}

// module is the resources of one that names none of them.
type module struct {
	Template struct{ Resources []resource }
}

func wantText(t *testing.T, what string, text []byte, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !bytes.Contains(text, []byte(part)) {
			t.Errorf("%s lacks %s", what, part)
		}
	}
}

func TestTheCompiledApp(t *testing.T) {
	main := decode[template](t, bicep(t, "build", "main.bicep"))
	for name, r := range main.Resources {
		if isTheUsers := name == "lakes" || name == "topic"; r.Existing && !isTheUsers {
			t.Errorf("%s is read before a first deployment has made it", name)
		}
	}
	monitoring := decode[module](t, main.Resources["monitoring"].Properties).Template.Resources
	if !slices.ContainsFunc(monitoring, func(r resource) bool {
		return r.Type == "Microsoft.Authorization/roleAssignments" && strings.Contains(strings.Join(r.DependsOn, " "), "Microsoft.Insights/components")
	}) {
		t.Error("no role assignment waits for Application Insights")
	}
	if !slices.Contains(main.Resources["appSettings"].DependsOn, "lakeAccess") {
		t.Error("the mode is set before its role is assigned")
	}
	wantText(t, "the app", main.Resources["app"].Properties, `"alwaysReady": "[if(greater(parameters('alwaysReady'), 0)`, "'function:BlobEvents'")
	wantText(t, "the settings", main.Resources["appSettings"].Properties,
		"if(parameters('vacuumLogs'), createObject('VACUUM_LOGS'", "if(parameters('vacuumFolders'), createObject('VACUUM_FOLDERS'")
	for name, want := range map[string]string{"alwaysReady": "0", "vacuumLogs": "false", "vacuumFolders": "false"} {
		if got := string(main.Parameters[name].DefaultValue); got != want {
			t.Errorf("%s is %s by default, want %s", name, got, want)
		}
	}
}

func TestTheCompiledSubscription(t *testing.T) {
	delivery := decode[template](t, bicep(t, "build", "events.bicep")).Resources["delivery"].Properties
	wantText(t, "the module", delivery, "subjectsUnder(parameters('excludedPrefixes'))")
	wantText(t, "the subscription", decode[module](t, delivery).Template.Resources[0].Properties,
		"'StringNotIn', 'key', 'data.api', 'values', createArray('CreateFile', 'SftpCreate')",
		"'StringNotBeginsWith', 'key', 'subject', 'values', parameters('excludedSubjects')")
}

func TestAnExcludedPrefixIsAWholeFolder(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"subjects.bicep": read(t, "modules/subjects.bicep"),
		"t.bicep":        "param subjects array\noutput same array = subjects\n",
		"t.bicepparam": "using 't.bicep'\nimport { subjectsUnder } from 'subjects.bicep'\n" +
			"param subjects = subjectsUnder(['lake/sales/clicks', '/lake/a b/', 'raw', '', '/'])\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	built := decode[struct{ ParametersJSON string }](t, bicep(t, "build-params", filepath.Join(dir, "t.bicepparam")))
	got := decode[struct {
		Parameters struct{ Subjects struct{ Value []string } }
	}](t, []byte(built.ParametersJSON)).Parameters.Subjects.Value
	const containers = "/blobServices/default/containers/"
	if diff := cmp.Diff([]string{containers + "lake/blobs/sales/clicks/", containers + "lake/blobs/a b/", containers + "raw/blobs/"}, got); diff != "" {
		t.Error(diff)
	}
}
