//go:build conformance

package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/deltaledger/deltaledger/internal/dev/azurite"
	"github.com/deltaledger/deltaledger/internal/dev/funchost"
)

// buildCommand builds the real command, but for one thing: where it says time.Now, it reads the suite's clock.
func buildCommand(t *testing.T) string {
	dir := t.TempDir()
	source, err := filepath.Abs(filepath.Join(repository, "cmd", "deltaledger"))
	must(t, err)
	clock, err := filepath.Abs("testdata/clock.go")
	must(t, err)
	overlay := struct{ Replace map[string]string }{map[string]string{filepath.Join(source, "skipped_clock.go"): clock}}
	names, err := filepath.Glob(filepath.Join(source, "*.go"))
	must(t, err)
	for _, name := range names {
		text, err := os.ReadFile(name)
		must(t, err)
		if bytes.Contains(text, []byte("time.Now")) {
			overlay.Replace[name] = filepath.Join(dir, filepath.Base(name))
			edited := strings.ReplaceAll(string(text), "time.Now", "skippedNow") + "\nvar _ time.Time // keeps the import in use\n"
			must(t, os.WriteFile(overlay.Replace[name], []byte(edited), 0o600))
		}
	}
	text, err := json.Marshal(overlay)
	must(t, err)
	overlayFile, command := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "deltaledger")
	must(t, os.WriteFile(overlayFile, text, 0o600))
	run(t, "go", "build", "-overlay", overlayFile, "-o", command, source)
	return command
}

// product is one installation: a ledger, the app behind a stand-in for the Functions host, and a shell.
type product struct {
	t        *testing.T
	world    *world
	dir      string
	settings []string
	host     *funchost.Host
}

// row and file are the parts of the commands' JSON that are judged.
type row struct {
	Table, Status, Reason, Attention    string
	Blockers                            string
	Version, LogicalFiles, LogicalBytes int64
	Files                               []file
}

type file struct{ Path, State, KeptBy, Reason string }

func install(t *testing.T, w *world, settings ...string) *product {
	storage := w.azurite.ConnectionString()
	settings = append(settings, "LAKE_STORAGE="+storage, "LEDGER_STORAGE="+storage, "CONFORMANCE_CLOCK="+w.clock.file.Name())
	t.Cleanup(func() { dropLedger(t, storage) })
	return &product{t: t, world: w, dir: t.TempDir(), settings: settings}
}

func dropLedger(t *testing.T, storage string) {
	service, err := aztables.NewServiceClientFromConnectionString(storage, nil)
	must(t, err)
	page, err := service.NewListTablesPager(nil).NextPage(context.Background())
	must(t, err)
	for _, table := range page.Tables {
		_, err := service.DeleteTable(context.Background(), *table.Name, nil)
		must(t, err)
	}
}

func (p *product) process(args ...string) *exec.Cmd {
	process := exec.Command(p.world.command, args...)
	process.Dir, process.Env = p.dir, p.settings
	return process
}

// serve starts the app. An error in its log fails the test.
func (p *product) serve() {
	t := p.t
	ports, err := azurite.FreePorts(1)
	must(t, err)
	var log bytes.Buffer
	app := p.process("serve")
	app.Env = append(app.Environ(), fmt.Sprint("FUNCTIONS_CUSTOMHANDLER_PORT=", ports[0]))
	app.Stdout, app.Stderr = &log, &log
	must(t, app.Start())
	t.Cleanup(func() {
		_ = app.Process.Kill()
		_ = app.Wait() // which reports the kill
		if strings.Contains(log.String(), `"level":"ERROR"`) {
			t.Error("the app logged an error")
		}
		if t.Failed() {
			t.Logf("the app's log:\n%s", &log)
		}
	})
	for began := time.Now(); !azurite.Listening(ports[0]); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("the app did not start")
		}
	}
	p.host = funchost.New(funchost.Builtin(), fmt.Sprint("127.0.0.1:", ports[0]))
}

// do runs a command that must succeed, and returns its JSON.
func (p *product) do(args ...string) []byte {
	p.t.Helper()
	var complaints strings.Builder
	process := p.process(append(args, "--json")...)
	process.Stderr = &complaints
	output, err := process.Output()
	if err != nil {
		p.t.Fatalf("deltaledger %q: %v\n%s%s", args, err, output, &complaints)
	}
	return output
}

func (p *product) files(table string) (answer row) {
	p.t.Helper()
	must(p.t, json.Unmarshal(p.do("files", table), &answer))
	return answer
}
