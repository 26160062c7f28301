package engine_test

import (
	"bytes"
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/planfile"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func planOf(t *testing.T, r *rig.Rig, e *engine.Engine) (*planfile.Plan, []engine.TableRun) {
	t.Helper()
	writer, err := planfile.NewWriter(t.TempDir())
	r.Must(err)
	defer writer.Close()
	runs, err := e.Plan(t.Context(), engine.Selection{Folders: []address.Table{r.Container}, Match: engine.Every}, planfile.Options{}, writer, job.Silent)
	r.Must(err)
	header, err := e.PlanHeader(t.Context())
	r.Must(err)
	var file bytes.Buffer
	_, _, err = writer.Finish(&file, header)
	r.Must(err)
	plan, err := planfile.Read(bytes.NewReader(file.Bytes()))
	r.Must(err)
	return plan, runs
}

func TestAnApplyCanBeRunAgainAfterACrashAtAnyCall(t *testing.T) {
	for crashAt, crashed := int64(1), true; crashed; crashAt++ {
		r, _ := rig.InMemory(t)
		table := r.NewTable("t")
		table.Write("a.parquet", "b.parquet", "unplanned.parquet", "live.parquet")
		table.Remove("a.parquet", "b.parquet")
		r.Skip(8 * day)
		plan, _ := planOf(t, r, r.Engine(settings.Text{}, nil))
		table.Remove("unplanned.parquet")
		r.Skip(8 * day)

		var calls atomic.Int64
		dying := r.Engine(settings.Text{}, func(context.Context, intercept.Call) intercept.Fault {
			if calls.Add(1) >= crashAt {
				return intercept.Reject
			}
			return intercept.None
		})
		request := engine.ApplyRequest{By: "operator", Progress: job.Silent}
		_, _ = dying.Apply(t.Context(), plan, request) // what it left is what counts
		crashed = calls.Load() >= crashAt
		r.Skip(time.Hour) // its lease runs out

		e := r.Engine(settings.Text{}, nil)
		tables, err := e.Apply(t.Context(), plan, request)
		r.Must(err)
		r.Must(tables[0].Err)
		deletes := 0
		r.Must(e.Ledger.EachAudited(t.Context(), time.Time{}, time.Time{}, func(_ address.Table, entry schema.Audit) {
			if entry.Outcome == schema.Deleted && entry.Plan == plan.Digest && entry.By == "operator" {
				deletes++
			}
		}))
		done := tables[0].Deleted.Files+tables[0].GoneFiles == 2 && tables[0].KeptFiles == 0
		if stored := table.Stored(); len(stored) != 2 || deletes != 2 || !done || r.Row(table.Table).ReclaimedFiles != 2 {
			t.Fatalf("after a crash at call %d: stored %q, %d deletes in the audit, %+v", crashAt, stored, deletes, tables[0])
		}
	}
}

func TestAPlanKeepsWhatClonesNeedThoughTheyAreAdoptedAtOnce(t *testing.T) {
	for range 10 {
		r, _ := rig.InMemory(t)
		for _, name := range rig.Numbered("t", 6) {
			source := r.NewTable(name + "/source")
			source.Write("cloned.parquet", "dead.parquet", "live.parquet")
			r.NewTable(name+"/clone").Commit("CLONE", rig.Add("abfss://lake@memory.dfs.core.windows.net/"+source.Path+"/cloned.parquet", nil))
			source.Remove("cloned.parquet", "dead.parquet")
		}
		r.Skip(8 * day)
		plan, runs := planOf(t, r, r.Engine(settings.Text{}, nil))
		for _, run := range runs {
			r.Must(run.Err)
		}
		want(t, "the number of tables", len(runs), 12)
		want(t, "the number of planned files", plan.PlannedFiles, 6)
	}
}

func TestFilesOutsideAPlanSpendNoneOfTheDailyLimit(t *testing.T) {
	r, _ := rig.InMemory(t)
	e, table := r.Engine(settings.Text{}, nil), r.NewTable("t")
	table.Write("older.parquet", "planned.parquet", "live.parquet")
	table.Remove("older.parquet")
	_, _, err := e.ApplyPolicy(t.Context(), []byte("rules: [{tables: lake, maxDeleteFilesPerDay: 1}]"), "operator", false)
	r.Must(err)
	_, err = e.Pin(t.Context(), table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.VersionPin, Name: "first", Version: -1}, Paths: []string{"older.parquet"}, Restoring: true})
	r.Must(err)
	r.Skip(day)
	table.Remove("planned.parquet")
	r.Skip(8 * day)
	plan, _ := planOf(t, r, e)
	_, _, err = e.Release(t.Context(), table.Table, "first", "operator")
	r.Must(err)
	tables, err := e.Apply(t.Context(), plan, engine.ApplyRequest{Progress: job.Silent})
	r.Must(err)
	want(t, "deleted", tables[0].Deleted.Files, 1)
	want(t, "what is stored", strings.Join(table.Stored(), " "), "live.parquet older.parquet")
}
