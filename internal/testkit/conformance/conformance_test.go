//go:build conformance

// Package conformance has real engines write Delta tables to Azurite, lets the real
// app vacuum them over months of skipped time, and has the same engines judge it.
//
// Run it with `make conformance`. It needs Linux, a C compiler, Python and Java, and installs
// the rest. A failed workload prints its history; `-run Spark -seed 7 -spark 1` plays it again.
package conformance

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
)

var (
	firstSeed        = flag.Uint64("seed", 1, "the seed of each engine's first workload")
	sparkWorkloads   = flag.Uint64("spark", 2, "the number of workloads for Spark")
	deltaRsWorkloads = flag.Uint64("deltars", 20, "the number of workloads for delta-rs")
	mostSteps        = flag.Int("steps", 100, "cut each workload short after this many steps")
	tellStories      = flag.Bool("stories", false, "print the history of workloads that pass, too")
)

// suite is one engine's run.
type suite struct {
	*world
	engine  *engine
	isSpark bool
	counts  map[string]int // what was done and checked
}

func TestDeltaRs(t *testing.T) { playAll(t, "delta-rs", "deltars.py", *deltaRsWorkloads) }

func TestSpark(t *testing.T) { playAll(t, "spark", "spark.py", *sparkWorkloads) }

func playAll(t *testing.T, toolName, script string, workloads uint64) {
	if workloads == 0 {
		t.Skip("no workloads were asked for")
	}
	programs := tool(t, toolName)
	s := &suite{world: newWorld(t), isSpark: toolName == "spark", counts: map[string]int{}}
	s.engine = startEngine(t, s.world, programs, script)
	t.Log(s.engine.ask(t, request{Op: "name"}).Lines)
	for seed := *firstSeed; seed < *firstSeed+workloads; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { s.play(t, seed) })
	}
	for _, name := range slices.Sorted(maps.Keys(s.counts)) {
		t.Logf("%6d %s", s.counts[name], name)
	}
	t.Log("time in the engine:", s.engine.spent)
}
