// Bench measures the figures of docs/performance.md. It runs on Linux, from the
// repository's root.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/deltaledger/deltaledger/internal/engine"
)

const workerMode = "worker"

// fatal stands in for a test.
type fatal struct{}

func (fatal) Helper() {}

func (fatal) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(1)
}

func main() {
	var t fatal
	only := flag.String("only", "start,scan,served,lake,inspect,kernel,requests,scale,three,kill,plan,log", "the parts to run")
	files := flag.Int("files", 1_000_000, "the size of the largest table")
	profiles := flag.String("profiles", "", "a folder for the CPU profiles of the part scale")
	logs := flag.String("logs", "", "a folder that keeps the logs of the part inspect from run to run")
	python := flag.String("python", "python", "an interpreter that has deltalake and pyarrow")
	kernel := flag.String("kernel", "", "the folder that .ci/tool kernel prints")
	built := flag.String("binary", "", "a deltaledger to measure, in place of a new build")
	if flag.Parse(); flag.Arg(0) == workerMode {
		work(t, flag.Arg(1))
		return
	}
	dir, err := os.MkdirTemp("", "bench")
	must(t, err)
	defer os.RemoveAll(dir)
	binary := sync.OnceValue(func() string {
		if *built != "" {
			return *built
		}
		path := filepath.Join(dir, "deltaledger")
		build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "./cmd/deltaledger")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		must(t, build.Run())
		return path
	})

	for part := range strings.SplitSeq(*only, ",") {
		switch part {
		case "start":
			reportStart(t, binary(), dir)
		case "inspect":
			reportInspect(t, binary(), *python, cmp.Or(*logs, dir), deltaRs(*python), 5)
		case "kernel":
			if *kernel == "" {
				fmt.Println("Delta Kernel is left out: -kernel is not given")
				continue
			}
			reportInspect(t, binary(), *python, cmp.Or(*logs, dir), deltaKernel(*kernel), 3)
		case "scan":
			reportScan(t, binary(), *python, dir)
		case "served":
			reportServedScan(t, binary(), dir, 300, 150_000)
		case "lake":
			reportServedScan(t, binary(), dir, 10_000, 0)
		case "requests":
			reportRequests(t, *files)
		case "scale":
			scale{files: *files, tables: 1, slice: engine.DefaultSlice, profiles: *profiles, thenRemove: *files <= 1_000_000}.report(t)
		case "three":
			scale{files: *files, tables: 3, slice: engine.DefaultSlice}.report(t)
		case "plan":
			for _, tables := range []int{1, 125} {
				reportPlan(t, dir, *files, tables)
			}
		case "log":
			reportLog(t, *files/2)
		case "kill":
			scale{files: *files, tables: 1, slice: 10 * time.Second, killAfter: 7 * time.Second, thenRemove: true}.report(t)
		default:
			t.Fatalf("there is no part %q", part)
		}
	}
}
