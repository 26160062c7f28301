package ledger_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/ledger"
)

func TestMain(m *testing.M) { rig.Main(m) }

var freeze = flag.Bool("freeze", false, "write the fixture of a new format; that of a released one must never change")

// fixture is a stored ledger, the lake that it describes, and its rows as the
// release that wrote it read them.
type fixture struct {
	At     time.Time
	Rows   []storedRow
	Blobs  []storedBlob
	Tables []ledger.Row
	Said   testimony
}

type storedRow struct {
	Table, Partition, Key string
	Body                  json.RawMessage
}

type storedBlob struct {
	Name, ETag string
	Bytes      int64
	WrittenAt  time.Time
	Content    []byte `json:",omitempty"`
}

func (f fixture) restoreLedger(r *rig.Rig) {
	for _, row := range f.Rows {
		_, err := r.Store(r.LedgerName+row.Table).Transact(context.Background(), row.Partition, []tablestore.Op{tablestore.Guarded(row.Key, "", row.Body)})
		r.Must(err)
	}
}

// restore brings back the ledger, the lake and the time.
func (f fixture) restore(r *rig.Rig, memory rig.Memory) {
	r.Skip(time.Until(f.At))
	f.restoreLedger(r)
	for _, blob := range f.Blobs {
		memory.Blobs.Restore(blobstore.Blob{Name: blob.Name, ETag: blob.ETag, Bytes: blob.Bytes, WrittenAt: blob.WrittenAt}, blob.Content)
	}
}

func load(t *testing.T, name string) (f fixture) {
	text, err := os.ReadFile("testdata/" + name + ".json")
	if err == nil {
		err = json.Unmarshal(text, &f)
	}
	if err != nil {
		t.Fatal(err)
	}
	for i := range f.Tables {
		f.Tables[i].DriftKnown = f.Tables[i].DriftKnown || strings.HasPrefix(name, "format1") // which lacks the column; its logs are all readable
	}
	return f
}

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	for format := 1; format <= schema.Format; format++ {
		f := load(t, fmt.Sprint("format", format))
		r, _ := rig.OnAzurite(t)
		f.restoreLedger(r)
		books := ledger.New(r.Store, r.LedgerName, func() time.Time { return f.At }, nil)
		rows, err := books.Rows(t.Context())
		r.Must(err)
		if diff := cmp.Diff(f.Tables, rows); diff != "" {
			t.Errorf("the rows of format %d (-then +now):\n%s", format, diff)
		}
		for _, row := range rows {
			partition, err := books.OpenKnown(t.Context(), address.Of(row.Account, row.Table))
			r.Must(err)
			if diff := cmp.Diff(row, partition.Row(), cmpopts.IgnoreFields(row, "Reason", "Blockers", "LastCommitAt")); diff != "" {
				t.Errorf("the totals of format %d (-then +now):\n%s", format, diff)
			}
		}
	}
}

// The ledger goes on from where it was.
func TestFormat1IsCarriedOn(t *testing.T) {
	r, memory := rig.InMemory(t)
	load(t, "format1").restore(r, memory)
	e, table := r.Engine(fixtureSettings, nil), r.NewTable("t")
	r.CheckExact(table.Table)
	vector, _ := rig.Vector("", 1, 1)
	table.Version = 3
	table.Commit("DELETE", table.Tombstone("p=a%20b/live.parquet", vector))
	r.Deliver(e)
	r.Skip(8 * rig.Day)
	r.Sweep(e)
	if diff := cmp.Diff([]string{"README.md", "cloned.parquet"}, table.Stored()); diff != "" {
		t.Error(diff)
	}
	row := r.CheckExact(table.Table)
	partition, err := e.Ledger.OpenKnown(t.Context(), table.Table)
	r.Must(err)
	audit, err := explain.Audit(t.Context(), partition, 0)
	r.Must(err)
	history, err := partition.History(t.Context())
	if r.Must(err); row.ReclaimedFiles != 5 || len(audit) != 5 || audit[4].Path != "old.parquet" || history[0].Change != schema.Listing {
		t.Errorf("got %+v\n%+v\n%+v", row, audit, history)
	}
	if held := r.Row(r.Container.At("clone")); !strings.Contains(held.Reason, "on hold: audit") {
		t.Errorf("the clone is %+v", held)
	}
}

func TestFormat2IsCarriedOn(t *testing.T) {
	r, memory := rig.InMemory(t)
	load(t, "format2").restore(r, memory)
	e, table := r.Engine(fixtureSettings, nil), r.NewTable("t")
	_, vector := rig.Vector("", 1, 1)
	r.Skip(11 * rig.Day)
	r.Sweep(e)
	if diff := cmp.Diff([]string{"README.md", "cloned.parquet", vector, "p=a b/live.parquet", "waiting.parquet"}, table.Stored()); diff != "" {
		t.Error(diff)
	}
	if row := r.Row(table.Table); row.Owner != "finance" || row.RetentionHours != 240 || row.HeldFiles != 2 || row.ReclaimedFiles != 2 {
		t.Errorf("got %+v", row)
	}
	if held := r.Row(r.Container.At("clone")); !strings.Contains(held.Reason, "on hold: audit") {
		t.Errorf("the clone is %+v", held)
	}
}

// With the search off, only the fixture can know of the clone and the stream of "u".
func TestFormat3IsCarriedOn(t *testing.T) {
	r, memory := rig.InMemory(t)
	load(t, "format3").restore(r, memory)
	e := r.Engine(settings.Text{Mode: "delete", Search: "false"}, nil)
	r.Rename("t", "t_old")
	r.Deliver(e)
	takeSteps(r, e, []step{
		{6 * rig.Day, nil}, {2 * rig.Day, []string{"u/arrived.parquet"}}, {13 * rig.Day, nil}, {2 * rig.Day, []string{"u/unread.parquet"}},
	})
	for path, blockers := range map[string]string{"t_old": "moved", "clone": "hold", "u": ""} {
		if row := r.Row(r.Container.At(path)); row.Blockers != blockers {
			t.Errorf("%s is blocked by %q, want %q", path, row.Blockers, blockers)
		}
	}
	if row := r.Row(r.Container.At("u")); row.ReclaimedFiles != 3 || row.HeldFiles != 1 {
		t.Errorf("got %+v", row)
	}
}

func TestANewerFormatIsRefusedAndHoldsUpNoOtherTable(t *testing.T) {
	r, _ := rig.OnAzurite(t)
	table := r.Container.At("t")
	_, err := r.Store(r.LedgerName+"Files").Transact(t.Context(), rig.Partition(table),
		[]tablestore.Op{tablestore.Guarded("totals", "", tablestore.Encode(&schema.Totals{Format: schema.Format + 1}))})
	r.Must(err)
	if _, err := r.Engine(settings.Text{}, nil).Ledger.Open(t.Context(), table); err == nil || !strings.Contains(err.Error(), "upgrade deltaledger") {
		t.Errorf("got %v", err)
	}
	r.NewTable("t").Write()
	other := r.NewTable("other")
	other.Write()
	r.Deliver(r.Engine(settings.Text{}, nil))
	r.CheckExact(other.Table)
}

var fixtureSettings = settings.Text{Mode: "delete", RelistInterval: "100d", Discover: "lake"}

// leaveUnannounced makes a table "u" that is replaced once, and of whose clone and stream only the search knows.
func leaveUnannounced(r *rig.Rig, e *engine.Engine) {
	table := r.NewTable("u")
	table.Write("dead.parquet", "cloned.parquet")
	table.Replace()
	table.Write("unread.parquet")
	r.PutFiller("staging/arrived.parquet", rig.FileBytes)
	r.Quietly(func() {
		r.NewTable("sandbox/copy").Commit("CLONE", rig.Add("../../u/cloned.parquet", nil))
		table.Stream("jobs/billing", 3, 3)
	})
	table.Remove("unread.parquet")
	r.Deliver(e)
	r.Skip(8 * rig.Day)
	r.Sweep(e)
	r.Rename("staging/arrived.parquet", "u/arrived.parquet")
	r.Deliver(e)
}

func TestFreeze(t *testing.T) {
	if !*freeze {
		t.Skip("run with -freeze when the format changes")
	}
	r, memory := rig.InMemory(t)
	text := fixtureSettings
	text.Discover = "" // which would adopt what the search is to find
	e, table := r.Engine(text, nil), r.NewTable("t")
	partitions := map[[2]string][]tablestore.Entity{}
	memory.Tables.AfterTransact = func(name, partition string, rows []tablestore.Entity) {
		partitions[[2]string{strings.TrimPrefix(name, r.LedgerName), partition}] = slices.Clone(rows)
	}
	table.Write("old.parquet", "cloned.parquet", "waiting.parquet", "p=a b/live.parquet")
	clone := r.NewTable("clone")
	clone.Commit("CLONE", rig.Add("../t/cloned.parquet", nil))
	table.Remove("old.parquet", "cloned.parquet")
	r.Deliver(e)
	r.Skip(8 * rig.Day)
	r.Sweep(e)
	vector, file := rig.Vector("", 1, 1)
	table.Put(file, "orphan.parquet", "README.md")
	table.Commit("DELETE", table.Tombstone("p=a%20b/live.parquet", nil), rig.Add("p=a%20b/live.parquet", vector))
	table.Rewrite("OPTIMIZE", []string{"waiting.parquet"}, nil)
	r.Deliver(e)
	_, err := e.Hold(t.Context(), schema.Order{Account: clone.Account, Tables: clone.String(), Reason: "audit"})
	r.Must(err)
	_, err = e.Pin(t.Context(), table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.VersionPin, Name: "month-end", Version: 2}})
	r.Must(err)
	_, _, err = e.ApplyPolicy(t.Context(), []byte("rules: [{tables: lake/t, owner: finance, minRetention: 10d}]"), "ada", false)
	r.Must(err)
	r.Sweep(e)
	leaveUnannounced(r, e)

	f := fixture{At: r.Now().UTC()}
	f.Tables, err = e.Ledger.Rows(t.Context())
	r.Must(err)
	for _, place := range slices.SortedFunc(maps.Keys(partitions), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		for _, row := range partitions[place] {
			f.Rows = append(f.Rows, storedRow{place[0], place[1], row.Key, row.Body})
		}
	}
	for _, name := range r.Names("") {
		body, blob, err := memory.Blobs.Open(t.Context(), name)
		r.Must(err)
		content, err := io.ReadAll(body)
		r.Must(err)
		f.Blobs = append(f.Blobs, storedBlob{name, blob.ETag, blob.Bytes, blob.WrittenAt, content})
	}
	encoded, err := json.MarshalIndent(f, "", " ")
	r.Must(err)
	r.Must(os.WriteFile(fmt.Sprintf("testdata/format%d.json", schema.Format), append(encoded, '\n'), 0o600))
	if frozen := load(t, fmt.Sprint("format", schema.Format)); len(frozen.Rows) != len(f.Rows) {
		t.Errorf("%d of %d rows were written", len(frozen.Rows), len(f.Rows))
	}
}
