package format

import (
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

func TestSentences(t *testing.T) {
	now := time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC)
	for want, row := range map[string]ledger.Row{
		"7.31 GB stored: 2.44 GB live, 4.87 GB kept for time travel until 1 January, nothing reclaimable now": {
			Status: "ok", DriftKnown: true, PhysicalBytes: 7_310_992_685, LiveBytes: 2_436_898_235, RemovedBytes: 4_874_094_450, RetainedUntil: now.AddDate(0, 0, 7)},
		"10 MB stored: 1.0 MB live, 3.0 MB that no commit names, 1.0 MB not the table's own, 5.0 MB reclaimable now": {
			Status: "ok", DriftKnown: true, PhysicalBytes: 10e6, LiveBytes: 1e6, RemovedBytes: 4e6, OrphanBytes: 4e6, ForeignBytes: 1e6,
			ReclaimableFiles: 2, ReclaimableBytes: 5e6, ReclaimableOrphanBytes: 1e6},
		"3 B stored: 1 B live, 2 B that commits have removed, nothing reclaimable while the table is blocked": {
			Status: "blocked", DriftKnown: true, PhysicalBytes: 3, LiveBytes: 1, RemovedBytes: 2},
		"9 B stored: 1 B live, 6 B held, 2 B that no commit names, nothing reclaimable now": {
			Status: "ok", DriftKnown: true, PhysicalBytes: 9, LiveBytes: 1, RemovedBytes: 5, OrphanBytes: 3, HeldBytes: 6},
		"3 B stored: how much of it is live is unknown, since the log cannot be read": {Status: "blocked", Version: 4, PhysicalBytes: 3},
	} {
		if got := Sentence(row, now); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestDollars(t *testing.T) {
	for dollars, want := range map[float64]string{0: "$0.00", 1e-9: "<$0.01", 0.02: "$0.02", 2048: "$2,048.00"} {
		if got := Dollars(dollars); got != want {
			t.Errorf("%v is %s, want %s", dollars, got, want)
		}
	}
}

func TestANameIsOneWordToAShell(t *testing.T) {
	for name, want := range map[string]string{"lake/a=1/b": "lake/a=1/b", "lake/a b": "'lake/a b'", "a/$(it's)": `'a/$(it'\''s)'`, "": "''"} {
		if got := schema.ShellQuote(name); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNamesStayTextInASpreadsheet(t *testing.T) {
	type row struct {
		Path    string
		Version int64
		At      time.Time
	}
	var out strings.Builder
	err := CSV(&out, []row{{Path: `=HYPERLINK("x")`, Version: -1}, {Path: " +1"}, {Path: "@a"}, {Path: "\t=1"}, {Path: "p=1/a,b\n-2"}})
	const want = "Path,Version,At\n\"'=HYPERLINK(\"\"x\"\")\",-1,\n' +1,0,\n'@a,0,\n\\t=1,0,\n\"p=1/a,b\\n-2\",0,\n"
	if err != nil || out.String() != want {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestNamesStayTextAndAlignedOnATerminal(t *testing.T) {
	table := NewTable("PATH", "SIZE>")
	table.Add("表é", "1")
	table.Add("\x1b[2J\u202e", "1,000")
	if want := "PATH            SIZE\n表é                1\n\\x1b[2J\\u202e  1,000\n"; table.String() != want {
		t.Errorf("got\n%swant\n%s", table, want)
	}
}

func TestSizesHaveThreeSignificantDigits(t *testing.T) {
	for bytes, want := range map[int64]string{
		-1: "0 B", 999: "999 B", 1000: "1.0 kB", 5_400e6: "5.4 GB", 9_200e6: "9.2 GB", 14_600e6: "14.6 GB", 2_437e6: "2.44 GB",
		9_996: "10 kB", 99_960: "100 kB", 123_456: "123 kB", 999_600: "1.0 MB", 1<<63 - 1: "9.22 EB",
	} {
		if got := Size(bytes); got != want {
			t.Errorf("%d is %s, want %s", bytes, got, want)
		}
	}
}
