package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestScanAContainerWithNoLedger(t *testing.T) {
	s := newShell(t)
	s.env = s.env[:1]
	lake, table := s.Container.Container, s.dueTable("sales/orders", "dead.parquet").String()
	s.NewTable("sales/quiet").Write("a.parquet")
	s.PutFiller("raw/<img>.csv", 70)
	s.PutFiller("<b>/a.csv", 5)
	before := len(s.Names(""))

	s.says(0, "scan "+lake+" --html page.html", "of which 1.0 kB is drift in 2 tables", table, lake+"/raw", "Wrote page.html")
	html, err := os.ReadFile(filepath.Join(s.dir, "page.html"))
	if text := string(html); err != nil || !strings.Contains(text, table) || !strings.Contains(text, "/&lt;b&gt;") || strings.Contains(text, "<a ") {
		t.Errorf("the page is %s, %v", html, err)
	}
	result := document[scan.Result](s, 0, "scan", lake+"/sales", "--as-of", "2999-01-01T00:00:00Z")
	if len(result.Tables) != 2 || result.Tables[0].Table != table || result.Tables[0].ReclaimableBytes != 1000 || len(result.Other) != 0 {
		t.Errorf("got %+v", result)
	}
	s.says(0, "scan "+lake+" --limit 1", "And 1 more")
	s.says(0, "scan "+lake+" --csv", "Account,Table,", "devstoreaccount1,"+table)
	s.says(0, "scan "+lake+"/nothing", "No file is stored here")
	s.says(3, "inspect "+lake+"/sales", "`deltaledger scan "+lake+"/sales`")
	s.says(1, "scan absent", "no such container")
	s.says(2, "scan ./absent", "not a folder")
	s.says(2, "scan "+lake+" --html absent/page.html", "a folder that exists")
	if after := len(s.Names("")); after != before {
		t.Errorf("the container went from %d blobs to %d", before, after)
	}
}

func TestScanAFolderWithNoSettings(t *testing.T) {
	s := newShell(t)
	s.env = nil
	commit := devlake.Lines([]devlake.Action{
		{Protocol: &devlake.Protocol{MinReaderVersion: 1, MinWriterVersion: 2}}, {MetaData: devlake.NewMetaData("id")}, rig.Add("a.parquet", nil),
	})
	for path, content := range map[string][]byte{
		"sales/orders/" + devlake.CommitPath(0): commit, "sales/orders/a.parquet": make([]byte, rig.FileBytes), "readme.txt": []byte("hello"),
		"job/offsets/0": []byte("v1\n{}\n" + `{"reservoirId":"id","reservoirVersion":0,"isStartingVersion":true}`),
	} {
		path = filepath.Join(s.dir, "lake", path)
		s.Must(os.MkdirAll(filepath.Dir(path), 0o750))
		s.Must(os.WriteFile(path, content, 0o600))
	}
	result := document[scan.Result](s, 0, "scan", "lake")
	if result.TotalFiles != 4 || len(result.Tables) != 1 || result.Tables[0].Table != "sales/orders" || result.Tables[0].LiveFiles != 1 ||
		len(result.Other) != 2 || result.Other[1] != (scan.Other{Path: ".", Files: 1, Bytes: 5, Loose: true}) {
		t.Errorf("got %+v", result)
	}
	s.says(0, "scan ./lake", "job reads sales/orders from version 0, and is 1 commit behind", "deltaledger pin CONTAINER/sales/orders --name job --stream CONTAINER/job")
	s.Must(os.Symlink("sales", filepath.Join(s.dir, "lake", "shortcut")))
	s.says(0, "scan ./lake", "The totals leave out shortcut")
	s.says(2, "scan laek", "not a folder on this machine", "LAKE_STORAGE")
	s.says(3, "inspect ./lake", "`deltaledger scan ./lake`")
}

func TestTheVacuumThatAScanOffersSavesWhatItSays(t *testing.T) {
	s := newShell(t)
	lake := s.Container.Container
	for _, name := range rig.Numbered("t", 11) {
		s.dueTable(name, "dead.parquet")
	}
	s.says(0, "scan "+lake, "You can save nothing today")
	s.says(2, "scan "+lake+" --retain soon", `--retain is "soon"`)
	s.says(2, "scan "+lake+" --idle never", `--idle is "never"`)
	text, _ := s.run(0, "scan", lake, "--retain", "0")
	if strings.Count(text, "deltaledger vacuum") != 10 || !strings.Contains(text, "you could save 11 kB") || !strings.Contains(text, "in 1 smaller saving") {
		t.Error(text)
	}
	saving := document[scan.Result](s, 0, "scan", lake, "--retain", "0").Savings[0]
	if done := document[vacuumReport](s, 0, strings.Fields(saving.Action)[1:]...); done.DeletedBytes != saving.Bytes {
		t.Errorf("%+v deleted %d bytes", saving, done.DeletedBytes)
	}
	s.with(noFloor).says(0, "scan "+lake, "You can save 10 kB", "`deltaledger plan "+lake+" --out plan.jsonl`")
}

func TestThePinThatAScanOffersRuns(t *testing.T) {
	s := newShell(t).with(noFloor)
	table := s.dueTable("orders", "unread.parquet")
	s.Put("jobs/billing/offsets/0", fmt.Appendf(nil, "v1\n{}\n"+`{"reservoirId":%q,"reservoirVersion":0,"isStartingVersion":true}`, table.Meta.ID))
	streams := document[scan.Result](s, 0, "scan", s.Container.Container).Streams
	if len(streams) != 1 || streams[0].BreaksAt.IsZero() {
		t.Fatalf("got %+v", streams)
	}
	s.says(0, strings.TrimPrefix(streams[0].Pin, "deltaledger "))
	s.says(0, "vacuum "+table.String(), "unread.parquet", "jobs-billing")
	if stored := table.Stored(); len(stored) != 2 {
		t.Errorf("the vacuum left %q", stored)
	}
}
