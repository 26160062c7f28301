package main

import (
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

func TestReport(t *testing.T) {
	s := newShell(t).with(noFloor)
	s.says(0, "report", "The ledger is empty")
	vacuumed := s.dueTable("sales/orders", "a.parquet").String()
	s.dueTable("sales/eu/returns", "a.parquet", "b.parquet")
	s.NewTable("web/clicks").Write("a.parquet")
	s.run(0, "sync", s.Container.Container)
	s.run(0, "vacuum", vacuumed)

	month := time.Now().UTC().Format("2006-01")
	for _, line := range []string{"report --by folder", "report --by Folder --month " + month} {
		groups := document[[]bill.Group](s, 0, strings.Fields(line)...)
		if len(groups) != 2 {
			t.Fatalf("%s gave %+v", line, groups)
		}
		if g := groups[0]; g.Group != s.Container.At("sales").String() || g.Tables != 2 || g.PhysicalBytes != 4000 || g.DriftBytes != 2000 ||
			g.ReclaimedBytes != 1000 || g.DriftCost <= 0 || g.MonthlyCost <= g.DriftCost {
			t.Errorf("%s gave %+v", line, g)
		}
	}
	s.says(0, "report", "(no owner)", "total", "5.0 kB", "estimates at $0.02")
	s.says(0, "report --by container --csv", "Group,Tables,PhysicalBytes,DriftBytes,ReclaimableBytes,ReclaimedBytes,MonthlyCost,DriftCost,UnknownTables\n"+s.Container.Container+",3,5000,2000,")
	s.says(0, "report --month "+month, "Drift is an estimate", "3 tables begins inside the month")
	s.says(0, "report --month 2020-01", "No table's history reaches back to January 2020")
	s.says(2, "report --month 2999-01", "this month or an earlier one")
	s.says(2, "report --month January", "such as "+month)
	s.says(2, "report --by team", "owner, container or folder")
}

func TestDriftAsText(t *testing.T) {
	since := time.Date(2026, 12, 18, 9, 30, 0, 0, time.UTC)
	rows := []ledger.Row{
		{Account: "acme", Table: "lake/held", Status: "ok", VacuumMode: "dry-run", Owner: "finance", DriftKnown: true, PhysicalBytes: 4 << 30, LiveBytes: 1 << 30, DriftBytes: 3 << 30,
			RemovedBytes: 3 << 30, HeldFiles: 2, HeldBytes: 2e9, LogicalFiles: 500, LogicalBytes: 1e9, LastPlanAt: since, LastPlanFiles: 3, LastPlanBytes: 3e6},
		{Account: "acme", Table: "lake/broken", Status: "blocked", Reason: "the log has a gap", VacuumMode: "delete", PhysicalBytes: 9e9, Attention: "blocked", AttentionSince: since},
	}
	rows[1].Table += strings.Repeat("/and-long", 12)
	want := `TABLE       STORED     LIVE    DRIFT  RECLAIMABLE    HELD  A MONTH  OF IT DRIFT  STATUS   MODE     OWNER
lake/held  4.29 GB  1.07 GB  3.22 GB          0 B  2.0 GB    $4.00        $3.00  ok       dry-run  finance
BROKEN
            9.0 GB  unknown  unknown          0 B     0 B    $8.38      unknown  blocked  delete   -

BROKEN: the log has a gap.
BROKEN: Needs attention since 2026-12-18 09:30 UTC (blocked).
lake/held: Its 500 files average 2.0 MB: OPTIMIZE would merge the small files of each partition. In Spark: 'OPTIMIZE delta.'abfss://lake@acme.dfs.core.windows.net/held';'.

13.3 GB stored in 2 tables, for an estimated $12.38 a month. Of that, 3.22 GB ($3.00 a month) is drift: files that no table's current version needs.
The drift of 1 table (9.0 GB) is unknown and left out, because the log cannot be read.
`
	want = strings.NewReplacer("BROKEN", rows[1].Table, "'s", "'s", "'", "`").Replace(want)
	if got := rowsText(rows, settings.Prices{1}); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	rows[0].ReclaimableFiles = 3
	one := rowText(rows[0], settings.Prices{1}, since)
	for _, text := range []string{"2.0 GB held", "Its owner is finance", "found 3 files (3.0 MB) to delete"} {
		if !strings.Contains(one, text) {
			t.Errorf("it lacks %q:\n%s", text, one)
		}
	}
}
