package main

import (
	"fmt"
	"runtime/debug"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// reportLog cleans up a log of that many expired commits, each with a checksum, and a checkpoint after every hundred.
func reportLog(t rig.T, commits int) {
	const slice = 10 * time.Second
	fmt.Printf("A log of %d commits, in slices of %v\n", commits, slice)
	debug.SetMemoryLimit(13e9)
	r, memory := rig.InMemory(t)
	r.Quiet, r.Store = true, compress(r.Store)
	table := r.NewTable("t")
	table.Write("a.parquet")
	for table.Version < int64(commits) {
		r.Skip(5 * time.Second)
		r.Put(fmt.Sprintf("%s_delta_log/%020d.crc", table.Prefix(), table.Version), []byte("{}"))
		if table.Commit("WRITE"); table.Version%100 == 0 {
			table.Checkpoint()
		}
	}
	listener := serve(t, &Stores{r.Store, map[string]blobstore.Container{table.Container: memory.Blobs}})
	defer listener.Close()
	o := order{Stores: listener.Addr().String(), Tables: []address.Table{table.Table}, Slice: slice}
	r.Skip(32 * rig.Day)
	scale{}.inWorker(r, "adopt", o)

	o.Logs = true
	before := r.Row(table.Table)
	scale{}.inWorker(r, "clean up", o)
	left := len(r.Names(table.Prefix() + "_delta_log/"))
	if row := r.Row(table.Table); left > 300 || row.LogFiles != int64(left) || row.ReclaimedFiles != before.LogFiles-row.LogFiles || row.ExpiredLogFiles > 0 {
		r.Fatalf("%d log files are left, and the ledger says %+v", left, row)
	}
}
