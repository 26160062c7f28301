package ledger_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// inMemory restores a ledger that a released binary wrote on Azurite.
func (f fixture) inMemory(t rig.T) *rig.Rig {
	r, memory := rig.InMemory(t)
	r.Container = address.Of("devstoreaccount1", "lake1")
	f.restore(r, memory)
	return r
}

// format1-killed has a floor of 30 days. Two tables are on hold, a clone needs a file
// of "orders", and the vacuum of "killed" died after its deletes.
var upgraded = settings.Text{Mode: "delete", MinRetention: "30d", RelistInterval: "1d"}

// sweepUntilKilled runs the timer and its jobs on an instance that dies once its nth write is applied.
// That stands for a death at any request, since a read leaves nothing behind.
func sweepUntilKilled(r *rig.Rig, text settings.Text, n int64) (died bool) {
	var writes atomic.Int64
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	e := r.Engine(text, func(_ context.Context, call intercept.Call) intercept.Fault {
		count := writes.Load()
		if call.Verb == intercept.Transact || call.Verb == intercept.Delete {
			count = writes.Add(1)
			if count == n {
				return intercept.LoseReply
			}
		}
		if count < n {
			return intercept.None
		}
		cancel()
		return intercept.Reject
	})
	for tasks, _ := e.Sweep(ctx); len(tasks) > 0 && writes.Load() < n; tasks = tasks[1:] {
		more, _ := e.Work(ctx, tasks[0])
		tasks = append(tasks, more...)
	}
	return writes.Load() >= n
}

// A step is a wait, and the files that the timer then deletes.
type step struct {
	wait time.Duration
	gone []string
}

func missing(before, after []string) []string {
	return slices.DeleteFunc(slices.Clone(before), func(name string) bool { return slices.Contains(after, name) })
}

func takeSteps(r *rig.Rig, e *engine.Engine, steps []step) {
	r.Helper()
	for _, step := range steps {
		before := r.Names("")
		r.Skip(step.wait)
		r.Sweep(e)
		if gone := missing(before, r.Names("")); !slices.Equal(gone, step.gone) {
			r.Fatalf("after %s more, %v were deleted, want %v", step.wait, gone, step.gone)
		}
	}
}

// faultAt names the fault and its request in a test's failure.
type faultAt struct {
	*testing.T
	fault   string
	request int64
}

func (f faultAt) Fatalf(format string, args ...any) {
	f.Helper()
	f.T.Fatalf("%s %d: %s", f.fault, f.request, fmt.Sprintf(format, args...))
}

func TestAMigrationThatIsKilledAnywhereLosesNothing(t *testing.T) {
	t.Parallel()
	f := load(t, "format1-killed")
	for n, died := int64(1), true; died; n++ {
		r := f.inMemory(faultAt{t, "killed at write", n})
		died = sweepUntilKilled(r, upgraded, n)
		e := r.Engine(upgraded, nil)
		takeSteps(r, e, []step{{29 * rig.Day, nil}, {2 * rig.Day, []string{"orders/live.parquet"}}, {30 * rig.Day, []string{"timed/a.parquet"}}})
		if diff := cmp.Diff(map[string]migrated{
			"clone":  {},
			"held":   {Holds: []string{"litigation"}},
			"killed": {Reclaimed: 2, Deleted: []string{"a.parquet", "b.parquet"}},
			"orders": {Reclaimed: 2, Deleted: []string{"live.parquet", "old.parquet"}},
			"timed":  {Reclaimed: 1, Deleted: []string{"a.parquet"}},
		}, afterMigration(t, r, e)); diff != "" {
			r.Fatalf("(-want +got):\n%s", diff)
		}
	}
}

type migrated struct {
	Reclaimed      int64
	Holds, Deleted []string
}

func afterMigration(t *testing.T, r *rig.Rig, e *engine.Engine) map[string]migrated {
	orders, err := e.Ledger.Orders(t.Context())
	r.Must(err)
	known, err := e.KnownTables(t.Context())
	r.Must(err)
	tables := map[string]migrated{}
	for _, table := range known {
		m := migrated{Reclaimed: r.CheckExact(table).ReclaimedFiles}
		for _, order := range orders.On(table, r.Now()) {
			m.Holds = append(m.Holds, order.Reason)
		}
		partition, err := e.Ledger.OpenKnown(t.Context(), table)
		r.Must(err)
		audit, err := explain.Audit(t.Context(), partition, 0)
		r.Must(err)
		for _, entry := range audit {
			if entry.Outcome == schema.Deleted {
				m.Deleted = append(m.Deleted, entry.Path)
			}
		}
		slices.Sort(m.Deleted)
		history, err := partition.History(t.Context())
		if r.Must(err); partition.Totals().Format != schema.Format || history[0].At.After(r.Now().Add(-60*rig.Day)) {
			t.Fatalf("%s is of format %d, and its history starts with %+v", table, partition.Totals().Format, history[0])
		}
		tables[table.Path] = m
	}
	return tables
}

func TestACommandOnAFormat1LedgerObeysItsHoldsAndItsFloor(t *testing.T) {
	r := load(t, "format1-killed").inMemory(t)
	r.Skip(8 * rig.Day)
	before, command := r.Names(""), r.Engine(settings.Text{}, nil)
	for table, refused := range map[string]bool{"held": true, "timed": true, "orders": false} {
		if _, err := command.Vacuum(t.Context(), r.Container.At(table), engine.Request{}); (err != nil) != refused {
			t.Errorf("the vacuum of %s: %v", table, err)
		}
	}
	if diff := cmp.Diff(before, r.Names("")); diff != "" {
		t.Error(diff)
	}
}
