package main

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// Workloads run in virtual time, so their times and counts do not depend on the machine.
var full = flag.Bool("full", false, "run the workloads at the sizes of docs/performance.md, and print what they take")

func size[N any](quick, whole N) N {
	if *full {
		return whole
	}
	return quick
}

func report(t *testing.T, work string, used usage) usage {
	t.Helper()
	if *full {
		fmt.Printf("  %s: %v\n", work, used)
	} else {
		t.Logf("%s: %v", work, used)
	}
	return used
}

func atMost[N cmp.Ordered](t *testing.T, what string, got, limit N) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: %v, want at most %v", what, got, limit)
	}
}

func pinned[N comparable](t *testing.T, what string, got, want N) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

func fileNames(from, to int) []string {
	var names []string
	for i := from; i < to; i++ {
		names = append(names, fileName(i))
	}
	return names
}

// tableOf adopts the table t, with those files and a checkpoint.
func (l lake) tableOf(text settings.Text, files []string) *rig.Table {
	table := l.NewTable("t")
	l.quietly(func() {
		table.Write(files...)
		table.Checkpoint()
	})
	l.adopt(text, table)
	l.Skip(time.Hour)
	return table
}

func TestWorkloadADryRunOfManyFolders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hours = 3
		l, dry, files := newLake(t), settings.Text{RelistInterval: "1000d"}, size(6000, 100_000)
		var names []string
		for i := range files + hours {
			names = append(names, fmt.Sprintf("id=%06d/part-0.parquet", i))
		}
		table, removedAt := l.NewTable("t"), l.Now()
		l.quietly(func() {
			table.Write(names...)
			table.Remove(names[:files]...)
			for _, name := range names[files:] {
				l.Skip(time.Hour + time.Minute)
				table.Remove(name)
			}
			table.Checkpoint()
		})
		l.adopt(dry, table)
		h := l.host(dry)
		for hour := range hours + 1 {
			l.Skip(removedAt.Add(retention + time.Duration(hour)*(time.Hour+5*time.Minute) + time.Minute).Sub(l.Now()))
			used := report(t, fmt.Sprintf("a dry run of %d files in as many folders, hour %d", files, hour), h.timersJobs())
			pinned(t, "the files that are due", l.Row(table.Table).ReclaimableFiles, int64(files+hour))
			if hour == 0 {
				atMost(t, "the blobs that it lists", used.listed, files+100)
				atMost(t, "its listings", used.listings, files/5000+10)
			} else {
				atMost(t, "its requests", used.requests(), 99)
			}
		}
	})
}

func TestWorkloadOneDeleteBesideClonesByMount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, clones := newLake(t), size(20, 200)
		table := l.tableOf(policy, fileNames(0, 2))
		for i := range clones {
			clone := l.NewTable(fmt.Sprintf("clones/%d", i))
			l.quietly(func() {
				for version := range size(20, 2000) {
					clone.Commit("CLONE", rig.Add(fmt.Sprintf("dbfs:/mnt/other%d/%s", i, fileName(10+i*2000+version)), nil))
				}
			})
			l.adopt(policy, clone)
		}
		table.Remove(fileName(0))
		h := l.host(unsearched)
		h.settle()
		l.Skip(8 * rig.Day)
		used := report(t, fmt.Sprintf("delete one file beside %d clones by mount", clones), h.timersJobs())
		pinned(t, "the files deleted", l.Row(table.Table).ReclaimedFiles, 1)
		atMost(t, "its requests", used.requests(), 3*clones+70)
	})
}

func TestWorkloadBatchesOfEvents(t *testing.T) {
	for _, files := range size([]int{12_000}, []int{120_000, 1_000_000}) {
		synctest.Test(t, func(t *testing.T) {
			l := newLake(t)
			table, h := l.tableOf(policy, fileNames(0, files)), l.host(policy)
			var last []devlake.Event
			batch := func(kind string, change func(i int), wantFiles int) {
				if change != nil {
					for i := range 1000 {
						change(i)
					}
					last = l.TakeEvents()
				}
				h.post(last)
				used := report(t, fmt.Sprintf("1,000 %s on %d files", kind, files), h.take())
				atMost(t, kind, used.busy, 5*time.Second)
				pinned(t, "the files after "+kind, l.Row(table.Table).PhysicalFiles, int64(wantFiles))
			}
			batch("new files", func(i int) { table.Put(fileName(files + i)) }, files+1000)
			batch("repeats", nil, files+1000)
			batch("names with %3A", func(i int) { table.Put(fmt.Sprintf("day=%05d/at=12%%3A00/part-%d.parquet", i, i)) }, files+2000)
			batch("repeats of those", nil, files+2000)
			batch("deletes", func(i int) { l.Remove("t/" + fileName(i*(files/1000))) }, files+1000)
		})
	}
}

// idleTables adopts that many tables of one file.
func idleTables(t *testing.T, n int) (lake, []*rig.Table) {
	l, tables := newLake(t), make([]*rig.Table, n)
	l.quietly(func() {
		for i := range tables {
			tables[i] = l.NewTable(fmt.Sprintf("idle/%d", i))
			tables[i].Write("a.parquet")
		}
	})
	l.adopt(settings.Text{}, tables...)
	return l, tables
}

func TestWorkloadASweepOfTablesThatAreQueued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, tables := idleTables(t, size(300, 10_000))
		l.Skip(rig.Day)
		h := l.host(settings.Text{})
		pinned(t, "the jobs that the first sweep queues", len(h.sweep()), len(tables))
		report(t, fmt.Sprintf("a sweep that queues %d tables", len(tables)), h.take())
		var later usage
		for range 11 {
			l.Skip(sweepInterval)
			pinned(t, "the jobs that a later sweep queues", len(h.sweep()), 0)
			later = h.take()
		}
		report(t, "each later sweep of that hour", later)
	})
}

func TestWorkloadDroppedTables(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := idleTables(t, size(10, 100))
		for _, name := range l.Names("") {
			l.Remove(name)
		}
		h := l.host(settings.Text{})
		h.settle()
		for day := 1; day <= 9; day++ {
			for range 24 {
				l.Skip(time.Hour)
				h.queue(h.sweep())
				h.running.Wait()
			}
			if used := h.take(); day == 2 {
				report(t, "dropped, empty tables on day 2, with 24 sweeps", used)
			} else if day == 9 {
				pinned(t, "the jobs on day 9", report(t, "the same on day 9", used).messages, 0)
			}
		}
		rows, err := l.Engine(settings.Text{}, nil).Ledger.Rows(t.Context())
		l.Must(err)
		pinned(t, "the tables in the ledger", len(rows), 0)
	})
}

func TestWorkloadJunkEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLake(t)
		var log bytes.Buffer
		l.Log = slog.New(slog.NewJSONHandler(&log, nil))
		h := l.host(policy)
		h.invoke("BlobEvents", "events", fmt.Appendf(nil, "[%s1]", bytes.Repeat([]byte("1,"), size(1<<12, 1<<19)-2)))
		lines := bytes.Count(log.Bytes(), []byte("\n"))
		report(t, fmt.Sprintf("a batch of junk, which logs %d bytes in %d lines", log.Len(), lines), h.take())
		pinned(t, "the lines", lines, 6)
	})
}
