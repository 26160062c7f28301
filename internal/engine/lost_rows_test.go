package engine_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/ledger"
)

// These take more faults at once than a simulated history often has.

func loseRow(memory rig.Memory, table *rig.Table, path string) {
	memory.Tables.Lose("DeltaLedgerFiles", func(partition, key string) bool {
		return partition == rig.Partition(table.Table) && strings.HasSuffix(key, ledger.KeyOf(path)[1:])
	})
}

func TestACloneThatLostARowIsReadFromItsLog(t *testing.T) {
	r, memory := rig.InMemory(t)
	e, source, clone := r.Engine(settings.Text{Mode: "delete", RelistInterval: "100d"}, nil), r.NewTable("source"), r.NewTable("clone")
	source.Write("shared.parquet", "dead.parquet")
	clone.Commit("CLONE", rig.Add("abfss://lake@memory.dfs.core.windows.net/source/shared.parquet", nil))
	r.Deliver(e)
	source.Remove("shared.parquet", "dead.parquet")
	clone.CheckpointOf([]devlake.Action{{Protocol: clone.Protocol}, {MetaData: clone.Meta}})
	r.Deliver(e)
	loseRow(memory, clone, "../memory|lake|source/shared.parquet")
	r.Skip(8 * day)
	r.Sweep(e)
	if stored := source.Stored(); !slices.Equal(stored, []string{"shared.parquet"}) {
		t.Errorf("the source holds %v, want only the file that the clone's commit adds", stored)
	}
}

func TestALateEventDoesNotMakeAnOrphanOfALostRow(t *testing.T) {
	r, memory := rig.InMemory(t)
	e, table := r.Engine(settings.Text{Mode: "delete", RelistInterval: "100d"}, nil), r.NewTable("t")
	table.Write("live.parquet")
	r.Deliver(e)
	_, err := e.Pin(t.Context(), table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.ReaderPin, Name: "feed", Version: 1}})
	r.Must(err)
	table.Write("read.parquet")
	table.Remove("read.parquet")
	table.Checkpoint()
	events, err := rig.Decode(r.TakeEvents())
	r.Must(err)
	deliver := func() {
		tasks, err := e.Record(t.Context(), events)
		r.Must(err)
		r.Drain(e, tasks)
	}
	deliver()
	loseRow(memory, table, "read.parquet")
	r.Skip(day / 2)
	deliver()
	r.Skip(8 * day)
	r.Sweep(e)
	if stored := table.Stored(); !slices.Contains(stored, "read.parquet") {
		t.Errorf("the table holds %v, without the file that the reader needs", stored)
	}
	r.CheckExact(table.Table)
}

// removedAgain has an old file come back and go again, with a remove that is dated back.
func removedAgain(table *rig.Table, path string) {
	table.Commit("RESTORE", rig.Add(path, nil))
	remove := table.Tombstone(path, nil)
	remove.Remove.DeletionTimestamp -= (40 * day).Milliseconds()
	table.Commit("DELETE", remove)
}

func TestAnIndexEntryThatOutlivedItsRowDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		adopted bool
		wait    time.Duration
		stored  int
	}{
		"lost during adoption":     {false, day, 2},
		"due with the row's entry": {true, 8 * day, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r, memory := rig.InMemory(t)
			e, table := r.Engine(settings.Text{Mode: "delete", RelistInterval: "100d"}, nil), r.NewTable("t")
			table.Write("live.parquet", "old.parquet")
			table.Remove("old.parquet")
			e.Slice, e.Limits.ShareFiles = 0, 1
			for tasks := r.Record(e); len(tasks) > 0 && (c.adopted || r.Row(table.Table).RemovedFiles == 0); {
				var err error
				tasks, err = e.Work(t.Context(), tasks[0])
				r.Must(err)
			}
			want(t, "adopted", !r.Row(table.Table).ListedAt.IsZero(), c.adopted)
			r.Skip(20 * day)
			removedAgain(table, "old.parquet")
			r.Record(e)
			memory.Tables.Lose("DeltaLedgerFiles", func(_, key string) bool { return key == ledger.KeyOf("old.parquet") })
			e.Slice = time.Minute
			r.Skip(c.wait)
			r.Sweep(e)
			r.Skip(2 * time.Hour)
			r.Sweep(e)
			want(t, "stored files", len(table.Stored()), c.stored)
			r.CheckExact(table.Table)
		})
	}
}

func TestARowThatIsLostDuringAdoptionKeepsTheCommitsFollowedMeanwhile(t *testing.T) {
	for jobs := 1; ; jobs++ {
		r, memory := rig.InMemory(t)
		e, table := r.Engine(settings.Text{Mode: "delete"}, nil), r.NewTable("t")
		table.Write(append(rig.Numbered("live", 5), "old.parquet")...)
		table.Remove("old.parquet")
		r.Skip(20 * day)
		e.Slice, e.Limits.ShareFiles = 0, 1
		task := r.Record(e)[0]
		work := func() (adopting bool) {
			_, err := e.Work(t.Context(), task)
			r.Must(err)
			return r.Row(table.Table).ListedAt.IsZero()
		}
		for range jobs {
			if !work() {
				return
			}
		}
		removedAgain(table, "old.parquet")
		work()
		loseRow(memory, table, "old.parquet")
		e.Slice = time.Minute
		r.Drain(e, []engine.Task{task})
		want(t, "stored files", len(table.Stored()), 6)
	}
}

func TestAClonesLostRowDoesNotEndTheWaitAfterBothRegistriesWereLost(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.sharing("clone", inMemoryLake+"t/shared.parquet")
	s.deliver()
	s.Wipe("Registry", "Policy")
	s.restart(deleting)
	s.apply("rules: []")
	s.Wipe("")
	s.Skip(8 * day)
	s.Drain(s.engine, []engine.Task{{Account: s.table.Account, Table: s.table.String()}})
	s.pass(0.1)
	s.wantStored("shared.parquet")
}
