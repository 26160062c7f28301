package main

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/ledger"
)

// sandboxed has two dead files in sales/orders, of which a clone in the sandbox needs one.
func sandboxed(t *testing.T) (*shell, *rig.Table) {
	s := newShell(t).with(noFloor)
	orders := s.dueTable("sales/orders", "dead.parquet", "shared.parquet")
	s.NewTable("sandbox/copy").Commit("CLONE", rig.Add("../../sales/orders/shared.parquet", nil))
	s.run(0, "sync", s.Container.Container+"/sales")
	return s, orders
}

func TestAVacuumFindsACloneOutsideTheFolderThatWasSynced(t *testing.T) {
	t.Parallel()
	s, orders := sandboxed(t)
	idle := s.dueTable("sandbox/idle", "dead.parquet")
	for _, args := range [][]string{{"vacuum", orders.String(), "--dry-run"}, {"vacuum", orders.String()}} {
		if got := document[judgement](s, 0, args...); len(got.Files) != 1 || fileNamed(got.Held, "shared.parquet").KeptBy != "clone" {
			t.Errorf("%s gives %+v", args, got)
		}
	}
	if left := fmt.Sprint(orders.Stored(), idle.Stored()); left != "[live.parquet shared.parquet] [dead.parquet live.parquet]" {
		t.Errorf("%s are left", left)
	}
	if rows := document[[]ledger.Row](s, 0, "drift"); len(rows) != 1 {
		t.Errorf("the search adopted a table: %+v", rows)
	}
}

func TestTheSearchCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	s, orders := sandboxed(t)
	if got := document[judgement](s.with("VACUUM_SEARCH=false"), 0, "vacuum", orders.String()); got.DeletedFiles != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestACommandGoesOnPastAFolderThatItsCallerMayNotList(t *testing.T) {
	t.Parallel()
	s, orders := sandboxed(t)
	s.PutFiller("hr/salaries.csv", 1)
	var denied atomic.Bool
	denied.Store(true)
	direct, proxied := fmt.Sprint(":", s.emulator.Blob, "/"), fmt.Sprint(":", s.Denying(t, s.emulator, "hr/", &denied), "/")
	limited := s.with("LAKE_STORAGE=" + strings.Replace(s.emulator.ConnectionString(), direct, proxied, 1))
	got := document[struct{ Warnings []string }](limited, 0, "vacuum", orders.String())
	if left := fmt.Sprint(orders.Stored()); left != "[live.parquet shared.parquet]" || !strings.Contains(strings.Join(got.Warnings, " "), "/hr") {
		t.Errorf("%s are left, and the warnings are %q", left, got.Warnings)
	}
}

func TestScanAndVacuumJudgeAPausedStreamAlike(t *testing.T) {
	s := newShell(t)
	table := s.NewTable("orders")
	s.daysAgo(12, func() {
		table.Write("passed.parquet", "unread.parquet")
		table.Remove("passed.parquet")
		table.Stream("jobs/billing", 2, 2)
		table.Remove("unread.parquet")
	})
	for grace, free := range map[string]int{"": 1, "STREAM_GRACE=10d": 2, "STREAM_GRACE=0": 2} {
		scanned := document[struct{ Tables []judgement }](s.with(grace), 0, "scan", s.Container.Container).Tables[0]
		planned := document[judgement](s.with(grace), 0, "vacuum", table.String(), "--dry-run")
		if scanned.ReclaimableFiles != int64(free) || len(planned.Files) != free {
			t.Errorf("with %q, scan gives %+v and vacuum %+v; want %d files free", grace, scanned, planned, free)
		}
	}
	if got := document[judgement](s, 0, "vacuum", table.String()); got.DeletedFiles != 1 || fileNamed(got.Held, "unread.parquet").KeptBy != "stream" {
		t.Errorf("the vacuum gives %+v", got)
	}
	s.says(4, "drift --attention", "stream-behind")

	_, advice, _ := strings.Cut(document[ledger.Row](s, 0, "drift", table.String()).Reason, "`deltaledger pin ")
	arguments, _, _ := strings.Cut(advice, "`")
	s.says(0, "pin "+arguments)
	if got := document[judgement](s.with("STREAM_GRACE=0"), 0, "vacuum", table.String()); got.DeletedFiles != 0 || got.Attention != "" {
		t.Errorf("after the pin that was offered, the vacuum gives %+v", got)
	}
}
