package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/planfile"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// reportPlan plans and applies that many paths, spread over some tables that the ledger has never seen.
func reportPlan(t rig.T, dir string, paths, tables int) {
	fmt.Printf("A plan of %d paths in %d tables\n", paths, tables)
	debug.SetMemoryLimit(13e9)
	r, memory := rig.InMemory(t)
	r.Quiet, r.Store = true, compress(r.Store)
	log, stores, o := r.NewTable("t"), &Stores{r.Store, map[string]blobstore.Container{}}, order{Plan: filepath.Join(dir, "plan.jsonl")}
	removed := paths / tables
	live := removed / 10
	for i := range tables {
		table := address.Of(r.Container.Account, fmt.Sprintf("lake%d/t", i))
		o.Tables = append(o.Tables, table)
		stores.containers[table.Container] = &numberedFiles{Container: memory.Blobs, writtenAt: r.Now().UTC().Truncate(time.Second), deleted: make([]bool, live+removed)}
	}
	listener := serve(t, stores)
	defer listener.Close()
	o.Stores = listener.Addr().String()
	log.Commit("CREATE TABLE")
	log.Commit("WRITE")
	writeCheckpoint(r, log, live+removed, func(i int) devlake.Action {
		if i < live {
			return rig.Add(fileName(i), nil)
		}
		return log.Tombstone(fileName(i), nil)
	})
	log.CleanLog(log.Version)
	r.Skip(8 * rig.Day)

	scale{}.inWorker(r, "plan", o)
	info, err := os.Stat(o.Plan)
	r.Must(err)
	o.Apply = true
	scale{}.inWorker(r, "apply", o)
	for _, table := range o.Tables {
		if row := r.Row(table); row.ReclaimedFiles != int64(removed) || row.PhysicalFiles != int64(live) {
			r.Fatalf("after the apply the ledger says %+v", row)
		}
	}
	fmt.Printf("  the file has %d MB\n", info.Size()/1e6)
}

// workOnPlan is the worker's part, which does what the commands do.
func workOnPlan(r *rig.Rig, instance *engine.Engine, o order) {
	ctx := context.Background()
	if o.Apply {
		file, err := os.Open(o.Plan)
		r.Must(err)
		defer file.Close()
		plan, err := planfile.Read(file)
		r.Must(err)
		_, err = instance.Apply(ctx, plan, engine.ApplyRequest{Progress: job.Silent})
		r.Must(err)
		return
	}
	writer, err := planfile.NewWriter(filepath.Dir(o.Plan))
	r.Must(err)
	defer writer.Close()
	_, err = instance.Plan(ctx, engine.Selection{Folders: o.Tables, Match: engine.Every}, planfile.Options{}, writer, job.Silent)
	r.Must(err)
	header, err := instance.PlanHeader(ctx)
	r.Must(err)
	file, err := os.Create(o.Plan)
	r.Must(err)
	_, _, err = writer.Finish(file, header)
	r.Must(err)
	r.Must(file.Close())
}
