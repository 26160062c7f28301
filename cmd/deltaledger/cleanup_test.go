package main

import (
	"fmt"
	"testing"

	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestALogIsPlannedCleanedUpExplainedAndBroughtBack(t *testing.T) {
	s := &shell{t: t, dir: t.TempDir()}
	var account *rig.RetainingAccount
	s.Rig, account = rig.OnRetainingAccount(t, rig.AccountKind{SoftDeleteDays: 7, Hierarchical: true})
	s.env = []string{"LAKE_STORAGE=" + account.ConnectionString(), "AzureWebJobsStorage=" + account.ConnectionString(), "LEDGER_TABLE=" + s.LedgerName}
	table := s.NewTable("t")
	for version := range 4 {
		s.daysAgo(50-version, func() {
			if table.Write(fmt.Sprint(version, ".parquet")); version == 2 {
				table.Checkpoint()
				account.MakeFolder("t/day=1")
			}
		})
	}
	const first, last = "_delta_log/00000000000000000000.json", "_delta_log/00000000000000000003.json"
	name := table.String()
	s.says(0, "plan "+name+" --logs --folders --out plan.jsonl", "2 expired log files", "1 empty folder")
	s.says(0, "apply plan.jsonl", "Deleted 3 files")
	s.says(0, "vacuum "+name+" --logs", "No log file has expired")
	s.says(0, "why "+name+" "+first, "`apply`", "an expired log file", "undelete "+name+" --since")
	if folder := document[struct{ State, Undelete string }](s, 0, "why", name, "day=1/"); folder.State != "deleted" || folder.Undelete != "" {
		t.Errorf("why gives %+v for the folder", folder)
	}

	s.Remove("t/" + last)
	s.says(0, "why "+name+" "+last, "undelete "+name+" --version 3")
	s.says(0, "undelete "+name+" --since 1h", "Brought back 2 files", "undelete "+name+" --version 3")
	s.says(0, "vacuum "+name+" --logs --dry-run", "Older log files stay, because the pin")
}
