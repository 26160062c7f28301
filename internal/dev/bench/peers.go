package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/ledger"
)

//go:embed logs.py
var writeLogs string

// peer is another reader of Delta logs. Each command but start takes a table as its last argument.
type peer struct {
	name string
	// start does nothing, read is what is timed, and sum prints the live bytes.
	start, read, sum []string
}

func deltaRs(python string) peer {
	run := func(code string) []string { return []string{python, "-c", "import deltalake, sys; " + code} }
	const open = "deltalake.DeltaTable(sys.argv[1])"
	return peer{"delta-rs", run(""), run(open), run("print(sum(" + open + ".get_add_actions()['size_bytes'].to_pylist()))")}
}

func deltaKernel(classes string) peer {
	run := []string{"java", "-cp", classes + ":" + classes + "/*", "LiveBytes"}
	return peer{"Delta Kernel", run, run, run}
}

// reportInspect runs inspect and a peer by turns, so that each pair meets the same load.
func reportInspect(t rig.T, binary, python, dir string, p peer, runs int) {
	if _, err := os.Stat(filepath.Join(dir, "checkpoint")); err != nil {
		if output, err := exec.Command(python, "-c", writeLogs, dir).CombinedOutput(); err != nil {
			t.Fatalf("write the logs: %v: %s", err, output)
		}
		syscall.Sync() // or the first runs compete with writing the logs to disk
	}
	var starts []cost
	for range runs {
		starts = append(starts, timed(t, dir, p.start...))
	}
	start := medianCost(starts)
	fmt.Printf("%s starts in %v. That time is subtracted, and that memory is not\n", p.name, start)
	for _, log := range []string{"checkpoint", "commits"} {
		table := filepath.Join(dir, log)
		inspect := []string{binary, "inspect", table, "--json"}
		checkAgreement(t, dir, inspect, append(slices.Clip(p.sum), table))
		var ours, theirs []cost
		var faster, thriftier, smaller []float64
		for range runs {
			own, other := warmed(t, dir, inspect...), warmed(t, dir, append(slices.Clip(p.read), table)...)
			other.seconds, other.cpuSeconds = other.seconds-start.seconds, other.cpuSeconds-start.cpuSeconds
			ours, theirs = append(ours, own), append(theirs, other)
			faster, smaller = append(faster, other.seconds/own.seconds), append(smaller, other.megabytes/own.megabytes)
			thriftier = append(thriftier, other.cpuSeconds/own.cpuSeconds)
		}
		fmt.Printf("  %-10s inspect %v; %s %v (medians of %d)\n", log, medianCost(ours), p.name, medianCost(theirs), runs)
		fmt.Printf("  %-10s median pair: %.1f times as fast in 1/%.1f of the CPU time and 1/%.1f of the memory; worst: %.1f times in 1/%.1f and 1/%.1f; load %s\n",
			"", median(faster), median(thriftier), median(smaller), slices.Min(faster), slices.Min(thriftier), slices.Min(smaller), load(t))
	}
}

func checkAgreement(t rig.T, dir string, inspect, sum []string) {
	var ours, theirs bytes.Buffer
	timedInto(t, &ours, dir, inspect...)
	timedInto(t, &theirs, dir, sum...)
	var row ledger.Row
	must(t, json.Unmarshal(ours.Bytes(), &row))
	if got := strings.TrimSpace(theirs.String()); got != strconv.FormatInt(row.LogicalBytes, 10) {
		t.Fatalf("inspect finds %d live bytes, and the peer %s", row.LogicalBytes, got)
	}
}
