package engine_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestAFullScanGoesOnFromASplitListing(t *testing.T) {
	const files, pageSize, listingsPerJob = 600, 10, 25
	r, memory := rig.InMemory(t)
	memory.Blobs.PageSize, memory.Blobs.Hierarchical, r.Quiet = pageSize, true, true
	table := r.NewTable("t")
	var names []string
	for i := range files {
		names = append(names, fmt.Sprintf("id=%d/%d.parquet", i%30, i))
	}
	table.Write(names...)
	table.Remove(names[:100]...)
	r.Remove("t/" + names[files-1])

	var split atomic.Bool
	jobs := 0
	for tasks := []engine.Task{{Account: table.Account, Table: table.String()}}; len(tasks) > 0; r.Skip(time.Hour) {
		if jobs++; jobs > 20 {
			t.Fatal("the scan does not end")
		}
		var listings atomic.Int64
		e := r.Engine(settings.Text{}, func(_ context.Context, call intercept.Call) intercept.Fault {
			if call.Verb != intercept.List || strings.Contains(call.Target, "_delta_log") {
				return intercept.None
			}
			if split.CompareAndSwap(false, strings.HasPrefix(call.Target, "t/id=2")); listings.Add(1) > listingsPerJob {
				return intercept.Reject
			}
			return intercept.None
		})
		e.Limits.GatheredBytes = 1 // so that each page is saved
		if next, err := e.Work(t.Context(), tasks[0]); err == nil {
			tasks = next
		}
	}
	row := r.Row(table.Table)
	want(t, "whether the listing was split and resumed", split.Load() && jobs > 2, true)
	want(t, "the live, removed and missing files", [3]int64{row.LiveFiles, row.RemovedFiles, row.MissingFiles}, [3]int64{files - 101, 100, 1})
	want(t, "the listed bytes", row.HotBytes, row.PhysicalBytes+row.LogBytes)
}
