//go:build conformance

package conformance

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/azurite"
)

const (
	repository = "../../.."
	day        = 24 * time.Hour
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, name string, args ...string) {
	t.Helper()
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

// world is what a test's workloads share: one clock, and the Azurite and the command that go by it.
type world struct {
	clock   *clock
	azurite *azurite.Server
	command string
}

func newWorld(t *testing.T) *world {
	w := &world{clock: newClock(t), command: buildCommand(t)}
	for _, setting := range w.clock.environment() { // for Azurite to inherit
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	var err error
	w.azurite, err = azurite.Start(t.Context(), azurite.Options{Notice: os.Stderr})
	must(t, err)
	t.Cleanup(w.azurite.Stop)
	return w
}

// clock is the real time plus the seconds in a file, which every process reads.
type clock struct {
	file    *os.File
	library string
	skipped time.Duration
}

func newClock(t *testing.T) *clock {
	dir := t.TempDir()
	file, err := os.Create(filepath.Join(dir, "skipped"))
	must(t, err)
	c := &clock{file: file, library: filepath.Join(dir, "clock.so")}
	run(t, "cc", "-shared", "-fPIC", "-O2", "-o", c.library, "testdata/clock.c", "-ldl")
	c.skip(t, 0)
	return c
}

func (c *clock) environment() []string {
	return []string{"CONFORMANCE_CLOCK=" + c.file.Name(), "LD_PRELOAD=" + c.library}
}

func (c *clock) now() time.Time { return time.Now().Add(c.skipped) }

func (c *clock) skip(t *testing.T, d time.Duration) {
	c.skipped += d
	_, err := c.file.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(c.skipped/time.Second)), 0)
	must(t, err)
}
