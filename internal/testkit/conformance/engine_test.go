//go:build conformance

package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
)

// request and reply are those of engines/protocol.py.
type request struct {
	Op         string            `json:"op"`
	Table      string            `json:"table"`
	Other      string            `json:"other"`
	Version    int64             `json:"version"`
	Pick       int               `json:"pick"`
	Properties map[string]string `json:"properties,omitempty"`
}

type reply struct {
	Error                 string
	Version, Files, Bytes int64
	Lines                 []string
}

// engine is one process, which serves all of that engine's workloads.
type engine struct {
	requests *json.Encoder
	replies  *json.Decoder
	spent    map[string]time.Duration // by operation
}

// tool installs a pinned tool if need be, and returns the folder of its programs.
func tool(t *testing.T, name string) string {
	install := exec.Command(filepath.Join(repository, ".ci", "tool"), name)
	install.Stderr = os.Stderr
	folder, err := install.Output()
	must(t, err)
	return strings.TrimSpace(string(folder))
}

func startEngine(t *testing.T, w *world, programs, script string) *engine {
	script, err := filepath.Abs(filepath.Join("engines", script))
	must(t, err)
	replies, theirEnd, err := os.Pipe()
	must(t, err)
	defer theirEnd.Close()

	process := exec.Command(filepath.Join(programs, "python"), "-B", script)
	process.Dir, process.Stderr, process.ExtraFiles = t.TempDir(), os.Stderr, []*os.File{theirEnd}
	// Nothing else is inherited, so the engine has no credential but Azurite's.
	process.Env = append(w.clock.environment(), "PATH="+programs+":"+os.Getenv("PATH"), "JAVA_HOME="+os.Getenv("JAVA_HOME"),
		"LANG=C.UTF-8", "SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=localhost",
		fmt.Sprint("AZURITE_ADDRESS=127.0.0.1:", w.azurite.Blob), "AZURITE_KEY="+auth.DevelopmentKey)
	requests, err := process.StdinPipe()
	must(t, err)
	must(t, process.Start())
	t.Cleanup(func() {
		must(t, requests.Close())
		must(t, process.Wait())
		t.Log("the engine's CPU time:", process.ProcessState.UserTime()+process.ProcessState.SystemTime())
	})
	return &engine{json.NewEncoder(requests), json.NewDecoder(replies), map[string]time.Duration{}}
}

func (e *engine) ask(t *testing.T, r request) (answer reply) {
	began := time.Now()
	must(t, e.requests.Encode(r))
	must(t, e.replies.Decode(&answer))
	e.spent[r.Op] += time.Since(began).Round(time.Millisecond)
	return answer
}
