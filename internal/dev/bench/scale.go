package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// order is what a worker process is told, and outcome what it answers.
type order struct {
	Stores, Profile string
	Tables          []address.Table
	Ahead, Slice    time.Duration
	// Plan is a file to plan the tables into, or to apply, in place of their queues.
	Plan  string
	Apply bool
	// Logs is VACUUM_LOGS.
	Logs bool
}

type outcome struct {
	Requests, Slices int64
	Longest          time.Duration
	PeakMB           int
}

// work is the worker process: one instance that works off each table's queue, all at once.
func work(t rig.T, text string) {
	debug.SetGCPercent(engine.GCPercent)
	r, _ := rig.InMemory(t)
	var o order
	r.Must(json.Unmarshal([]byte(text), &o))
	if o.Profile != "" {
		file, err := os.Create(o.Profile)
		r.Must(err)
		r.Must(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	client, err := rpc.Dial("tcp", o.Stores)
	r.Must(err)
	r.Account, r.Store = remote{client: client}, func(name string) tablestore.Table { return remote{client, name} }
	r.Skip(o.Ahead)

	var requests atomic.Int64
	instance := r.Engine(policy, func(context.Context, intercept.Call) intercept.Fault {
		requests.Add(1)
		return intercept.None
	})
	instance.Slice, instance.Settings.Cleanup.Logs = o.Slice, o.Logs
	var result outcome
	var mu sync.Mutex
	var jobs sync.WaitGroup
	if o.Plan != "" {
		workOnPlan(r, instance, o)
		o.Tables = nil
	}
	for _, table := range o.Tables {
		jobs.Go(func() {
			for tasks := taskFor(table); len(tasks) > 0; {
				began := time.Now()
				next, err := instance.Work(context.Background(), tasks[0])
				r.Must(err)
				mu.Lock()
				tasks, result.Slices, result.Longest = next, result.Slices+1, max(result.Longest, time.Since(began))
				mu.Unlock()
			}
		})
	}
	jobs.Wait()
	result.Requests, result.PeakMB = requests.Load(), ownPeakMB(t)
	r.Must(json.NewEncoder(os.Stdout).Encode(result))
}

func serve(t rig.T, stores *Stores) net.Listener {
	server := rpc.NewServer()
	must(t, server.Register(stores))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go server.ServeConn(conn)
		}
	}()
	return listener
}

// scale adopts, relists and vacuums large tables, each stage in a process of its own. Half of the files are removed.
type scale struct {
	files, tables int
	slice         time.Duration
	// killAfter has a first process killed after that long, and a second take up its work.
	killAfter time.Duration
	// thenRemove adds a stage, for one commit that removes every live file.
	thenRemove bool
	// profiles is a folder for the CPU profile of each stage, or empty.
	profiles string
}

func (s scale) inWorker(r *rig.Rig, stage string, o order) {
	if s.profiles != "" {
		o.Profile = filepath.Join(s.profiles, stage+".pprof")
	}
	command := func(ctx context.Context) *exec.Cmd {
		o.Ahead = time.Until(r.Now())
		text, err := json.Marshal(o)
		r.Must(err)
		worker := exec.CommandContext(ctx, self(r), workerMode, string(text))
		worker.Stderr = os.Stderr
		return worker
	}
	began := time.Now()
	if s.killAfter > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), s.killAfter)
		defer cancel()
		if command(ctx).Run() == nil {
			stage += " (ended before the kill)"
		}
		r.Skip(time.Minute) // its lease runs out
	}
	worker := command(context.Background())
	text, err := worker.Output()
	r.Must(err)
	var result outcome
	r.Must(json.Unmarshal(text, &result))
	fmt.Printf("  %-8s %6.1f s (%.1f s of CPU, load %s), %4d MB, %6d requests, %2d slices, the longest %.1f s; the stores have %d MB\n",
		stage, time.Since(began).Seconds(), (worker.ProcessState.UserTime() + worker.ProcessState.SystemTime()).Seconds(), load(r),
		result.PeakMB, result.Requests, result.Slices, result.Longest.Seconds(), ownPeakMB(r))
}

func (s scale) report(t rig.T) {
	fmt.Printf("%d × %d files, in slices of %v", s.tables, s.files, s.slice)
	if s.killAfter > 0 {
		fmt.Printf(", with the first process of each stage killed after %v", s.killAfter)
	}
	fmt.Println()
	debug.SetMemoryLimit(13e9)
	r, memory := rig.InMemory(t)
	r.Quiet, r.Store = true, compress(r.Store)
	// The tables share one log, and each has its own files.
	log, stores, o := r.NewTable("t"), &Stores{r.Store, map[string]blobstore.Container{}}, order{Slice: s.slice}
	for i := range s.tables {
		table := address.Of(r.Container.Account, fmt.Sprintf("lake%d/t", i))
		o.Tables = append(o.Tables, table)
		stores.containers[table.Container] = &numberedFiles{Container: memory.Blobs, writtenAt: r.Now().UTC().Truncate(time.Second), deleted: make([]bool, s.files)}
	}
	listener := serve(t, stores)
	defer listener.Close()
	o.Stores = listener.Addr().String()
	stage := func(name string, live, physical int) {
		s.inWorker(r, name, o)
		for _, table := range o.Tables {
			if row := r.Row(table); row.LiveFiles != int64(live) || row.PhysicalFiles != int64(physical) ||
				row.ReclaimedFiles != int64(s.files-physical) || row.Status != schema.StatusOK {
				r.Fatalf("after %s the ledger says %+v", name, row)
			}
		}
	}

	checkpoint := func(live int, removedAt time.Time) {
		writeCheckpoint(r, log, s.files, func(i int) devlake.Action {
			if i < live {
				return rig.Add(fileName(i), nil)
			}
			return devlake.Action{Remove: &devlake.Remove{Path: fileName(i), DeletionTimestamp: removedAt.UnixMilli(), DataChange: true}}
		})
	}

	live := s.files / 2
	log.Commit("CREATE TABLE")
	log.Commit("WRITE") // it stands for the commits that were cleaned up
	checkpoint(live, r.Now())
	log.CleanLog(log.Version)
	stage("adopt", live, s.files)

	for _, table := range o.Tables {
		_, err := r.Engine(policy, nil).Ledger.RequestWork(context.Background(), table, schema.PendingWork{Relist: true})
		r.Must(err)
	}
	stage("relist", live, s.files)

	r.Skip(8 * rig.Day)
	stage("vacuum", live, live)
	if !s.thenRemove {
		return
	}

	var commit []byte
	for i := range live {
		commit = fmt.Appendf(commit, `{"remove":{"path":"%s","deletionTimestamp":%d,"dataChange":true}}`+"\n", fileName(i), r.Now().UnixMilli())
	}
	r.Put(log.Prefix()+devlake.CommitPath(log.Version+1), commit)
	stage("remove", 0, live)
}
