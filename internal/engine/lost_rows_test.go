package engine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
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
