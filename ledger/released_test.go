package ledger_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// testimony is what the binary that wrote a fixture printed with --json, once it had finished its own jobs.
type testimony struct {
	Policy string
	Holds  []explain.Hold
	Tables []struct {
		Row   ledger.Row
		Audit []auditFacts
		Files []fileFacts
	}
}

type auditFacts struct {
	Path                   string
	Bytes, RemovedIn       int64
	At, RemovedAt          time.Time
	State, Reason, Outcome string
}

type fileFacts struct {
	Path, State, Operation string
	Bytes, RemovedIn       int64
	RemovedAt, EligibleAt  time.Time
}

var clonesOnly = []step{{2 * time.Hour, []string{"source/dead.parquet"}}, {60 * rig.Day, nil}}

// released says what goes from each ledger that a released binary wrote. The first step ends the migration.
var released = map[string][]step{
	// A held clone needs two files of "source", one of them through a mount. Another is announced, and its job has not run.
	"format1-clones": clonesOnly,
	"format2-clones": clonesOnly,
	// "gl" has a policy that keeps orphans, and a pin on a version whose log is gone.
	// "feed" has a stream's pin, and a reader's that lasts 20 days.
	"format2-pins": {{2 * time.Hour, nil}, {19 * rig.Day, []string{"gl/waiting.parquet"}}, {40 * rig.Day, []string{"feed/read.parquet"}}},
	// There are a hold on a glob, one for 20 days and one that was released. The vacuum of "killed" died after its deletes.
	"format2-killed": {{2 * time.Hour, nil}, {19 * rig.Day, nil}, {2 * rig.Day, []string{"timed/a.parquet"}}},
	// A torn commit, a missing file, an unknown feature, and a checkpoint that only the ledger knows to be wrong.
	"format2-blocked": {{2 * time.Hour, nil}, {60 * rig.Day, nil}},
	// One full scan is paused in its listing, and the first of another table was killed as it began.
	"format2-paused": {
		{2 * time.Hour, []string{"adopted/due.parquet", "relisted/due.parquet"}},
		{8 * rig.Day, []string{"adopted/waiting.parquet", "relisted/orphan.parquet", "relisted/waiting.parquet"}},
	},
}

var deleting = settings.Text{Mode: "delete"}

func TestEveryReleasedLedgerSurvivesAMigrationThatIsKilledAnywhere(t *testing.T) {
	t.Parallel()
	for name, steps := range released {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := load(t, name)
			for n, died := int64(1), true; died; n++ {
				r := f.inMemory(faultAt{t, "killed at write", n})
				before := r.Names("")
				died = sweepUntilKilled(r, deleting, n)
				f.finishMigration(r, before, steps)
			}
		})
	}
}

// A failed read must not be taken for a list with nothing in it.
func TestAMigrationThatMeetsAFailedReadLosesNoCloneAndNoHold(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"format1-clones", "format2-clones"} {
		f, steps := load(t, name), released[name]
		for n, failed := int64(1), true; failed; n++ {
			r := f.inMemory(faultAt{t, name + " with a failure at read", n})
			before := r.Names("")
			var reads atomic.Int64
			e := r.Engine(deleting, func(_ context.Context, call intercept.Call) intercept.Fault {
				if (call.Verb == intercept.Get || call.Verb == intercept.Query) && reads.Add(1) == n {
					return intercept.Reject
				}
				return intercept.None
			})
			for tasks, _ := e.Sweep(t.Context()); len(tasks) > 0; tasks = tasks[1:] {
				more, _ := e.Work(t.Context(), tasks[0])
				tasks = append(tasks, more...)
			}
			failed = reads.Load() >= n
			f.finishMigration(r, before, steps)
		}
	}
}

func (f fixture) finishMigration(r *rig.Rig, before []string, steps []step) {
	r.Helper()
	e := r.Engine(deleting, nil)
	r.Skip(steps[0].wait)
	r.Sweep(e)
	r.Sweep(e) // for a vacuum that waited for another table's job
	if gone := missing(before, r.Names("")); !slices.Equal(gone, steps[0].gone) {
		r.Fatalf("%v were deleted, want %v", gone, steps[0].gone)
	}
	f.Said.checkOrders(r, e)
	f.Said.checkTables(r, e, steps[0].gone)
	takeSteps(r, e, steps[1:])
}

// No app has migrated the ledger, and no job that was queued has run.
func TestACommandThatComesFirstDeletesNoMoreThanTheApp(t *testing.T) {
	for name, steps := range released {
		f := load(t, name)
		for _, said := range f.Said.Tables {
			r, table := f.inMemory(t), address.Of(said.Row.Account, said.Row.Table)
			r.Skip(steps[0].wait)
			before := r.Names("")
			_, err := r.Engine(settings.Text{}, nil).Vacuum(t.Context(), table, engine.Request{Options: vacuum.Options{Delete: true}})
			if refused := said.Row.Status != schema.StatusOK; refused != (err != nil) {
				t.Errorf("%s: the vacuum of %s, which was %s, gave %v", name, table, said.Row.Status, err)
			}
			if gone, want := missing(before, r.Names("")), under(table, steps[0].gone); !slices.Equal(gone, want) {
				t.Errorf("%s: the vacuum of %s deleted %v, want %v", name, table, gone, want)
			}
		}
	}
}

func under(table address.Table, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, table.Prefix()) })
}

func (said testimony) checkOrders(r *rig.Rig, e *engine.Engine) {
	r.Helper()
	if said.Policy == "" { // format 1 could not list them; its holds show in each table's status
		return
	}
	orders, err := e.AllOrders(context.Background())
	r.Must(err)
	policy := "rules: []\n"
	if orders.PolicyOrder != nil {
		policy = string(orders.PolicyOrder.Policy)
	}
	if policy != said.Policy {
		r.Fatalf("the policy is %q, and was %q", policy, said.Policy)
	}
	neitherHoldNorPin := func(order *ledger.Order) bool { return order.Kind != schema.HoldOrder && !order.Kind.IsPin() }
	holds, err := explain.Holds(context.Background(), e.Deps, slices.DeleteFunc(slices.Clone(orders.All), neitherHoldNorPin), false)
	r.Must(err)
	if diff := cmp.Diff(said.Holds, holds, cmpopts.EquateEmpty()); diff != "" {
		r.Fatalf("holds and pins (-then +now):\n%s", diff)
	}
}

// sums are the figures of a row that neither a migration nor a vacuum may move.
func sums(row ledger.Row) ledger.Row {
	return ledger.Row{
		Version: row.Version, Status: row.Status, Owner: row.Owner, RetentionHours: row.RetentionHours,
		LogicalFiles: row.LogicalFiles, LogicalBytes: row.LogicalBytes, LiveFiles: row.LiveFiles, LiveBytes: row.LiveBytes,
		LogFiles: row.LogFiles, LogBytes: row.LogBytes, MissingFiles: row.MissingFiles, MissingBytes: row.MissingBytes,
		OrphanFiles: row.OrphanFiles, OrphanBytes: row.OrphanBytes, ForeignFiles: row.ForeignFiles, ForeignBytes: row.ForeignBytes,
		PhysicalFiles: row.PhysicalFiles + row.ReclaimedFiles, PhysicalBytes: row.PhysicalBytes + row.ReclaimedBytes,
		RemovedFiles: row.RemovedFiles + row.ReclaimedFiles, RemovedBytes: row.RemovedBytes + row.ReclaimedBytes,
	}
}

func (said testimony) checkTables(r *rig.Rig, e *engine.Engine, gone []string) {
	r.Helper()
	ctx := context.Background()
	for _, then := range said.Tables {
		table := address.Of(then.Row.Account, then.Row.Table)
		if was, is := sums(then.Row), sums(r.Row(table)); was != is {
			r.Fatalf("the row of %s (-then +now):\n%s", table, cmp.Diff(was, is))
		}
		partition, err := e.Ledger.OpenKnown(ctx, table)
		r.Must(err)
		if format := partition.Totals().Format; format != schema.Format {
			r.Fatalf("%s is still of format %d", table, format)
		}

		for _, was := range then.Files {
			answer, err := explain.Why(ctx, e.Deps, partition, was.Path)
			r.Must(err)
			is := rig.AsJSON[fileFacts](r, answer)
			row, _, err := partition.File(ctx, was.Path)
			r.Must(err)
			if newOrphan := row.State == classify.Orphan && !row.ArrivedAt.IsZero(); newOrphan && is.EligibleAt.After(was.EligibleAt) {
				is.EligibleAt = was.EligibleAt // the old ledger had no row for it, so it waits from the listing that shows it
			}
			if slices.Contains(gone, table.Prefix()+was.Path) {
				was.State, was.EligibleAt = "deleted", time.Time{}
			}
			if was.EligibleAt.IsZero() {
				is.EligibleAt = time.Time{}
			}
			if was != is {
				r.Fatalf("a file of %s (-then +now):\n%s", table, cmp.Diff(was, is))
			}
		}

		entries, err := explain.Audit(ctx, partition, 0)
		r.Must(err)
		audit := map[string]auditFacts{}
		for _, entry := range rig.AsJSON[[]auditFacts](r, entries) {
			if entry.Outcome == string(schema.Deleted) {
				audit[table.Prefix()+entry.Path] = entry
			}
		}
		for _, was := range then.Audit {
			if is := audit[table.Prefix()+was.Path]; was != is {
				r.Fatalf("the audit of %s (-then +now):\n%s", table, cmp.Diff(was, is))
			}
			delete(audit, table.Prefix()+was.Path)
		}
		if added, want := slices.Sorted(maps.Keys(audit)), under(table, gone); !slices.Equal(added, want) {
			r.Fatalf("the audit of %s has gained %v, want %v", table, added, want)
		}
	}
}
