package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

//go:embed tables.py
var smallTables string

func reportScan(t rig.T, binary, python, dir string) {
	lake := filepath.Join(dir, "lake")
	output := func(command ...string) []byte {
		text, err := exec.Command(command[0], command[1:]...).Output()
		must(t, err)
		return text
	}
	output(python, "-c", smallTables, "write", lake)
	ours, loop := []string{binary, "scan", lake, "--json"}, []string{python, "-c", smallTables, "loop", lake}
	var result scan.Result
	must(t, json.Unmarshal(output(ours...), &result))
	if drift := strings.TrimSpace(string(output(loop...))); drift != strconv.FormatInt(result.DriftBytes, 10) {
		t.Fatalf("scan finds %d bytes of drift, and the loop %s", result.DriftBytes, drift)
	}
	start, mine, peer := timed(t, dir, python, "-c", "import deltalake"), []cost{}, []cost{}
	for range 5 { // in turns, so that a busy machine slows both
		mine, peer = append(mine, timed(t, dir, ours...)), append(peer, timed(t, dir, loop...))
	}
	scanned, looped := medianCost(mine), medianCost(peer)
	fmt.Printf("%d local tables, %d files: scan %v; the delta-rs loop %v: %.1f times as fast, and %.1f times without the loop's start\n",
		len(result.Tables), result.TotalFiles, scanned, looped, looped.seconds/scanned.seconds, (looped.seconds-start.seconds)/scanned.seconds)
}
