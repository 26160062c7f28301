package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/azurite"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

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
	words := strings.Fields(report.String()) // the command's own warnings come first
	kilobytes, err := strconv.ParseFloat(words[len(words)-1], 64)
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
