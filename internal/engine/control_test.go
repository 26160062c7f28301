package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// shell is a command's engine, with no settings of its own.
func (s *scene) shell() *engine.Engine { return s.Engine(settings.Text{}, nil) }

func (s *scene) hold(order schema.Order) {
	order.Account, order.Tables = s.table.Account, s.table.String()
	_, err := s.shell().Hold(s.t.Context(), order)
	s.Must(err)
}

func (s *scene) release(name string) {
	_, _, err := s.shell().Release(s.t.Context(), s.table.Table, name, "test")
	s.Must(err)
}

func TestADryRunPlansOnceAndAChangeOfModeDeletes(t *testing.T) {
	s := expired(t, settings.Text{}, "a.parquet")
	s.Sweep(s.engine)
	s.wantStored("a.parquet", "live.parquet")
	want(t, "ReclaimableFiles", s.Row(s.table.Table).ReclaimableFiles, 1)
	s.wantText(s.why("a.parquet").HeldBy, "dry-run")
	s.Skip(5 * time.Hour)
	want(t, "the jobs while nothing changes", s.Sweep(s.engine), 0)

	s.restart(deleting)
	s.Sweep(s.engine)
	s.wantStored("live.parquet")
}

func TestAutomaticVacuumsKeepTheirInterval(t *testing.T) {
	s := newScene(t, settings.Text{Mode: "delete", VacuumInterval: "6h"})
	s.table.Write("a.parquet", "b.parquet")
	s.table.Remove("a.parquet")
	s.Skip(time.Hour)
	s.table.Remove("b.parquet")
	s.deliver()
	s.pass(6.98)
	s.wantStored("b.parquet")
	s.pass(0.2)
	s.wantStored("b.parquet")
	s.pass(0.1)
	s.wantStored()
}

func TestTablesOutsideTheScopeStayInDryRun(t *testing.T) {
	for name, text := range map[string]settings.Text{
		"not included": {Mode: "delete", Include: "*/other/**"},
		"excluded":     {Mode: "delete", Include: "**", Exclude: "*/t"},
	} {
		t.Run(name, func(t *testing.T) {
			s := expired(t, text, "a.parquet")
			s.Sweep(s.engine)
			s.wantStored("a.parquet", "live.parquet")
			want(t, "VacuumMode", s.Row(s.table.Table).VacuumMode, "dry-run")
			_, err := s.vacuum(vacuum.Options{Delete: true})
			_, refused := errors.AsType[*vacuum.Refusal](err)
			want(t, "whether the command is refused", refused, name == "excluded")
		})
	}
}

func TestAHoldBlocksUntilItEnds(t *testing.T) {
	s := expired(t, settings.Text{Mode: "delete", RelistInterval: "100d"}, "a.parquet")
	s.hold(schema.Order{Reason: "audit", Until: s.Now().Add(2 * day)})
	s.pass(1)
	s.wantRefusal("on hold until", "audit")
	s.wantText(s.why("a.parquet").HeldBy, "audit")
	s.pass(1.1)
	s.wantStored("live.parquet")
}

func TestAHoldStopsARunningVacuumAtItsNextBatch(t *testing.T) {
	s := sceneInMemory(t, deleting).expire(rig.Numbered("dead", 260)...)
	s.before(intercept.Delete, "dead", func() { s.hold(schema.Order{Reason: "stop"}) })
	s.Sweep(s.engine)
	want(t, "RemovedFiles", s.CheckExact(s.table.Table).RemovedFiles, 4)
	s.release("")
	s.pass(0.1)
	s.wantStored("live.parquet")
	want(t, "ReclaimedFiles", s.CheckExact(s.table.Table).ReclaimedFiles, 260)
}

func TestACancelledVacuumRecordsWhatItDid(t *testing.T) {
	s := expired(t, deleting, rig.Numbered("dead", 260)...)
	ctx, cancel := context.WithCancel(t.Context())
	s.before(intercept.Delete, "dead", cancel)
	result, err := s.engine.Vacuum(ctx, s.table.Table, engine.Request{Options: vacuum.Options{Delete: true}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the vacuum gave %v, want it cancelled", err)
	}
	want(t, "the files reported deleted", result.Deleted.Files, 256)
	want(t, "ReclaimedFiles", s.CheckExact(s.table.Table).ReclaimedFiles, 256)
}

func TestPublishModeTellsOncePerChangeAndDeletesNothing(t *testing.T) {
	s := expired(t, settings.Text{Mode: "publish", TopicEndpoint: "https://topic.invalid/api/events"}, "a.parquet")
	var told []eventgrid.VacuumDue
	outage := errors.New("the topic is down")
	s.engine.Publish = func(_ context.Context, _ string, _ time.Time, due eventgrid.VacuumDue) error {
		if outage == nil {
			told = append(told, due)
		}
		return outage
	}
	if _, err := s.engine.Work(t.Context(), engine.Task{Account: s.table.Account, Table: s.table.String()}); !errors.Is(err, outage) {
		t.Fatalf("the job gave %v, want it to fail with the topic", err)
	}
	outage = nil
	s.Sweep(s.engine)
	s.table.Remove("live.parquet")
	s.deliver()
	s.pass(2)
	s.pass(2)
	want(t, "the events so far", len(told), 1)
	s.pass(4)
	s.wantStored("a.parquet", "live.parquet")
	want(t, "the last event", told[len(told)-1], eventgrid.VacuumDue{
		TableURL: "abfss://" + s.table.Container + "@devstoreaccount1.dfs.core.windows.net/t", Account: "devstoreaccount1",
		Table: s.table.String(), Version: 2, Files: 2, Bytes: 2000, RetentionHours: 168,
	})
}

func TestHistoryAndAuditAreKeptThinnedAndPruned(t *testing.T) {
	s := newScene(t, settings.Text{Mode: "delete", HistoryRetention: "20d", AuditRetention: "10d"})
	s.Skip(s.Now().Truncate(day).Add(day).Sub(s.Now())) // to midnight
	for i := range 4 {
		s.table.Write(fmt.Sprintf("%d.parquet", i))
		s.deliver()
		s.Skip(time.Hour)
	}
	s.table.Rewrite("OPTIMIZE", []string{"0.parquet", "1.parquet"}, []string{"big.parquet"})
	s.deliver()
	partition, err := s.engine.Ledger.OpenKnown(t.Context(), s.table.Table)
	s.Must(err)
	days, complete, err := explain.Forecast(t.Context(), partition)
	if s.Must(err); !complete || len(days) != 1 || days[0].Files != 2 || !days[0].Day.Equal(s.Now().Truncate(day).Add(7*day)) {
		t.Errorf("the forecast is %v, want 2 files in 7 days", days)
	}
	recorded := func() string {
		points, err := partition.History(t.Context())
		s.Must(err)
		audit, err := explain.Audit(t.Context(), partition, 0)
		s.Must(err)
		var text strings.Builder
		for _, point := range points {
			fmt.Fprintf(&text, "%s %d/%d, ", point.Change, point.LogicalFiles, point.PhysicalFiles)
		}
		return fmt.Sprintf("%s%d audited", text.String(), len(audit))
	}
	want(t, "the first day", recorded(), "listing 1/1, write 2/2, write 3/3, write 4/4, optimize 3/5, 0 audited")
	s.pass(8)
	want(t, "after the vacuum", recorded(), "listing 1/1, write 4/4, optimize 3/5, listing 3/5, vacuum 3/3, 2 audited")
	s.pass(13)
	want(t, "after three weeks", recorded(), "listing 3/5, vacuum 3/3, listing 3/3, 0 audited")
}
