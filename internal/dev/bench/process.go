package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/azurite"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

//go:embed logs.py
var writeLogs string

func must(t rig.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func self(t rig.T) string {
	path, err := os.Executable()
	must(t, err)
	return path
}

func ownPeakMB(t rig.T) int {
	status, err := os.ReadFile("/proc/self/status")
	must(t, err)
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	must(t, err)
	return kilobytes * 1024 / 1e6
}

// load is the machine's load average over the last five minutes.
func load(t rig.T) string {
	averages, err := os.ReadFile("/proc/loadavg")
	must(t, err)
	return strings.Fields(string(averages))[1]
}

func median[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

// cost is what one run of a program took.
type cost struct{ seconds, cpuSeconds, megabytes float64 }

// timed runs a command once. GNU time gives its peak memory.
func timed(t rig.T, dir string, command ...string) cost { return timedInto(t, nil, dir, command...) }

func timedInto(t rig.T, output io.Writer, dir string, command ...string) cost {
	var report strings.Builder
	run := exec.Command("time", append([]string{"-f", "%M"}, command...)...)
	run.Dir, run.Stdout, run.Stderr = dir, output, &report
	began := time.Now()
	if err := run.Run(); err != nil {
		t.Fatalf("%v: %v: %s", command, err, &report)
	}
	seconds := time.Since(began).Seconds()
	kilobytes, err := strconv.ParseFloat(strings.TrimSpace(report.String()), 64)
	must(t, err)
	return cost{seconds, (run.ProcessState.UserTime() + run.ProcessState.SystemTime()).Seconds(), kilobytes * 1024 / 1e6}
}

// warmed times the second of two runs. The first pays for the memory that the program before it gave back.
func warmed(t rig.T, dir string, command ...string) cost {
	timed(t, dir, command...)
	return timed(t, dir, command...)
}

func medianCost(runs []cost) cost {
	var seconds, cpuSeconds, megabytes []float64
	for _, run := range runs {
		seconds, cpuSeconds, megabytes = append(seconds, run.seconds), append(cpuSeconds, run.cpuSeconds), append(megabytes, run.megabytes)
	}
	return cost{median(seconds), median(cpuSeconds), median(megabytes)}
}

func (c cost) String() string {
	return fmt.Sprintf("%.3f s (%.2f s of CPU), %.0f MB", c.seconds, c.cpuSeconds, c.megabytes)
}

// reportInspect runs inspect and delta-rs by turns, so that each pair meets the same load.
func reportInspect(t rig.T, binary, python, dir string) {
	const runs = 5
	if _, err := os.Stat(filepath.Join(dir, "checkpoint")); err != nil {
		if output, err := exec.Command(python, "-c", writeLogs, dir).CombinedOutput(); err != nil {
			t.Fatalf("write the logs: %v: %s", err, output)
		}
		syscall.Sync() // or the first runs compete with writing the logs to disk
	}
	var starts []cost
	for range runs {
		starts = append(starts, timed(t, dir, python, "-c", "import deltalake"))
	}
	start := medianCost(starts)
	fmt.Printf("The peer's interpreter and import take %v. That time is subtracted, and that memory is not\n", start)
	for _, log := range []string{"checkpoint", "commits"} {
		table := filepath.Join(dir, log)
		var ours, peers []cost
		var faster, thriftier, smaller []float64
		for range runs {
			own := warmed(t, dir, binary, "inspect", table, "--json")
			peer := warmed(t, dir, python, "-c", "import deltalake, sys; deltalake.DeltaTable(sys.argv[1])", table)
			peer.seconds, peer.cpuSeconds = peer.seconds-start.seconds, peer.cpuSeconds-start.cpuSeconds
			ours, peers = append(ours, own), append(peers, peer)
			faster, smaller = append(faster, peer.seconds/own.seconds), append(smaller, peer.megabytes/own.megabytes)
			thriftier = append(thriftier, peer.cpuSeconds/own.cpuSeconds)
		}
		fmt.Printf("  %-10s inspect %v; delta-rs %v (medians of %d)\n", log, medianCost(ours), medianCost(peers), runs)
		fmt.Printf("  %-10s median pair: %.1f times as fast in 1/%.1f of the CPU time and 1/%.1f of the memory; worst: %.1f times in 1/%.1f and 1/%.1f; load %s\n",
			"", median(faster), median(thriftier), median(smaller), slices.Min(faster), slices.Min(thriftier), slices.Min(smaller), load(t))
	}
}

func reportStart(t rig.T, binary, dir string) {
	storage, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer storage.Close()
	var calls atomic.Int64
	go func() {
		for conn, err := storage.Accept(); err == nil; conn, err = storage.Accept() {
			calls.Add(1)
			_ = conn.Close()
		}
	}()
	at, _ := storage.Addr().(*net.TCPAddr)
	connection := (&azurite.Server{Ports: azurite.Ports{Blob: at.Port, Table: at.Port}}).ConnectionString()
	var times []time.Duration
	for range 31 {
		ports, err := azurite.FreePorts(1)
		must(t, err)
		serve := exec.Command(binary, "serve")
		serve.Dir, serve.Env = dir, []string{"LAKE_STORAGE=" + connection, "LEDGER_STORAGE=" + connection, fmt.Sprint("FUNCTIONS_CUSTOMHANDLER_PORT=", ports[0])}
		began := time.Now()
		must(t, serve.Start())
		for !azurite.Listening(ports[0]) && time.Since(began) < 5*time.Second {
			time.Sleep(200 * time.Microsecond)
		}
		times = append(times, time.Since(began))
		must(t, serve.Process.Kill())
		_ = serve.Wait() // it reports the kill
	}
	fmt.Printf("Start to listening: %.1f ms (median of 31), with %d storage calls\n", median(times).Seconds()*1000, calls.Load())
}
