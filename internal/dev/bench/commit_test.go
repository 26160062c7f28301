package main

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func adds(names []string) (actions []devlake.Action) {
	for _, name := range names {
		actions = append(actions, rig.Add(name, nil))
	}
	return actions
}

// acknowledge posts the waiting events in one batch, and returns the messages that are queued with its answer.
func (h *host) acknowledge() ([]string, usage) {
	messages := h.post(h.TakeEvents())
	return messages, h.take()
}

func TestWorkloadACommitOfTenFiles(t *testing.T) {
	for _, c := range []struct{ files, orphans, requests int }{{size(2000, 120_000), 0, 15}, {300, 100, 16}, {2000, 400, 16}} {
		synctest.Test(t, func(t *testing.T) {
			l, files := newLake(t), c.files
			table, h := l.tableOf(policy, fileNames(0, files)), l.host(policy)
			table.Put(rig.Numbered("orphan", c.orphans)...)
			h.settle()
			for _, instance := range []string{"new", "warm"} {
				l.Skip(time.Minute)
				names := fileNames(files, files+10)
				files += len(names)
				table.Put(names...)
				h.settle()
				table.Commit("WRITE", adds(names)...)
				messages, used := h.acknowledge()
				report(t, fmt.Sprintf("a commit of 10 files to a table of %d with %d orphans, on a %s instance", c.files, c.orphans, instance), used)
				pinned(t, "the live files", l.Row(table.Table).LiveFiles, int64(files))
				pinned(t, "its queue messages", len(messages), 0)
				pinned(t, "its requests", used.requests(), c.requests)
			}
		})
	}
}

func TestWorkloadACommitThatSparkRenamesIntoPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLake(t)
		table, h := l.tableOf(policy, fileNames(0, 300)), l.host(policy)
		table.Publish = func(name string, content []byte) {
			l.Put("t/_delta_log/.commit.tmp", content)
			h.settle()
			l.Rename("t/_delta_log/.commit.tmp", name)
		}
		table.Rewrite("MERGE", fileNames(0, 5), fileNames(300, 305))
		messages, used := h.acknowledge()
		atMost(t, "its requests", report(t, "a commit of 5 adds and 5 removes, renamed into place", used).requests(), 20)
		pinned(t, "its queue messages", len(messages), 0)
		pinned(t, "the removed files", l.CheckExact(table.Table).RemovedFiles, 5)
	})
}

func TestLargerWorkAndEveryVacuumGoToTheQueue(t *testing.T) {
	for title, change := range map[string]func(lake, *rig.Table){
		"a large commit": func(_ lake, table *rig.Table) { table.Write(fileNames(10, 1500)...) },
		"many commits": func(_ lake, table *rig.Table) {
			for range 101 {
				table.Write()
			}
		},
		"a vacuum": func(l lake, table *rig.Table) {
			table.Remove(fileName(0))
			l.Skip(8 * rig.Day)
			table.Write()
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLake(t)
			table, h := l.tableOf(policy, fileNames(0, 10)), l.host(policy)
			change(l, table)
			messages, used := h.acknowledge()
			if len(messages) != 1 || used.deletes+used.listings > 0 || used.reads > 10 {
				t.Errorf("%s queues %v, and takes %v", title, messages, used)
			}
			h.queue(messages)
			h.settle()
			if row := l.CheckExact(table.Table); row.Version != table.Version || row.RemovedFiles != 0 {
				t.Errorf("after %s the row is %+v", title, row)
			}
		})
	}
}

func TestWorkloadABatchOfCommitsAnswersInTime(t *testing.T) {
	for _, c := range []struct {
		tables int
		read   time.Duration
	}{{size(300, 1000), smallCall}, {3, 1200 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			l, tables := idleTables(t, c.tables)
			h := l.host(settings.Text{})
			for _, table := range tables {
				table.Remove("a.parquet")
			}
			h.read = c.read
			messages, used := h.acknowledge()
			report(t, fmt.Sprintf("a batch of commits to %d tables with %v reads, of which %d are queued", c.tables, c.read, len(messages)), used)
			atMost(t, "its answer", used.busy, 5*time.Second)
			atMost(t, "the least that is queued", 1, len(messages))
			for _, table := range tables {
				if row := l.Row(table.Table); row.Status != schema.StatusOK || row.Reason != "" {
					t.Fatalf("a commit that was left to the queue shows as %+v", row)
				}
			}
			h.queue(messages)
			h.settle()
			for _, table := range tables {
				pinned(t, "the removed files", l.Row(table.Table).RemovedFiles, 1)
			}
		})
	}
}
