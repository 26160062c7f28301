package scan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/dev/sample"
	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// savings scans, and requires that they are ranked and that no table gives more than it has. The keys are "kind path".
func savings(t *testing.T, root blobstore.Root, options scan.Options) (*scan.Result, map[string]scan.Saving) {
	t.Helper()
	options.Settings = defaults(t)
	result, err := scan.Run(t.Context(), root, options)
	if err != nil {
		t.Fatal(err)
	}
	left, byKey := map[string]int64{}, map[string]scan.Saving{}
	for _, table := range result.Tables {
		left[table.Table] = table.PhysicalBytes + table.LogBytes
	}
	for i, saving := range result.Savings {
		if left[saving.Table] -= saving.Bytes; left[saving.Table] < 0 || i > 0 && saving.Bytes > result.Savings[i-1].Bytes {
			t.Errorf("saving %d is too large: %+v", i, result.Savings)
		}
		byKey[string(saving.Kind)+" "+strings.TrimPrefix(saving.Table, root.Table.Container+"/")] = saving
	}
	for _, saving := range result.Savings {
		if isWholeTable(saving) && left[saving.Table] != 0 {
			t.Errorf("%+v is not the rest of its table", saving)
		}
	}
	return result, byKey
}

// wantFiles requires exactly those savings, each of so many data files, whatever part of a log comes with them.
func wantFiles(t *testing.T, got map[string]scan.Saving, want map[string]int64) {
	t.Helper()
	files := map[string]int64{}
	for key, saving := range got {
		if files[key] = saving.Bytes / rig.FileBytes; isWholeTable(saving) || saving.Kind == scan.Log {
			files[key] = rest
		}
	}
	if diff := cmp.Diff(want, files); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

const rest = -1

func isWholeTable(saving scan.Saving) bool {
	return saving.Kind.NeedsDecision() && saving.Kind != scan.Retention
}

func wantAction(t *testing.T, saving scan.Saving, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(saving.Action, text) {
			t.Errorf("the action for %s lacks %q: %s", saving.Table, text, saving.Action)
		}
	}
}

func TestTheSampleLakeHasEachKindOfSaving(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	if _, err := sample.Write(dir, now); err != nil {
		t.Fatal(err)
	}
	root, err := blobstore.Folder(dir)
	if err != nil {
		t.Fatal(err)
	}
	_, got := savings(t, root, scan.Options{Now: now})
	want := []string{"copy scratch/customers", "idle archive/events", "log web/clicks", "moved old/stock", "retention sales/customers", "vacuum sales/orders"}
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(got))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	wantAction(t, got["vacuum sales/orders"], "VACUUM delta.`/", "/sales/orders`;")
	wantAction(t, got["log web/clicks"], "cleanup_metadata()' ", "/web/clicks")
	if _, err := sample.Write(dir, now); err == nil {
		t.Error("a folder that is not empty was written to")
	}
}

func TestRetentionAsASavingAndAsAWhatIf(t *testing.T) {
	r, _ := rig.InMemory(t)
	long, usual, clone := r.NewTable("my long"), r.NewTable("usual"), r.NewTable("clone")
	long.Meta.Configuration["delta.deletedFileRetentionDuration"] = "interval 30 days"
	long.Write("40d.parquet", "20d.parquet", "cloned.parquet", "skewed.parquet", "3d.parquet", "live.parquet")
	usual.Write("3d.parquet", "was-cloned.parquet", "live.parquet")
	clone.Commit("CLONE", rig.Add("../my%20long/cloned.parquet", nil), rig.Add("../usual/was-cloned.parquet", nil))
	long.Remove("40d.parquet")
	r.Skip(20 * rig.Day)
	long.Remove("20d.parquet", "cloned.parquet")
	usual.Remove("was-cloned.parquet")
	long.Put("orphan.parquet")
	backdated := long.Tombstone("skewed.parquet", nil)
	r.Skip(17 * rig.Day)
	long.Commit("DELETE", backdated, long.Tombstone("3d.parquet", nil))
	usual.Remove("3d.parquet")
	clone.Commit("DELETE", clone.Tombstone("../usual/was-cloned.parquet", nil))
	usual.Put("young-orphan.parquet")
	r.Skip(3 * rig.Day)

	result, got := savings(t, r.Root(""), scan.Options{Now: r.Now()})
	wantFiles(t, got, map[string]int64{"vacuum my long": 1, "retention my long": 2})
	wantAction(t, got["vacuum my long"], "deltaledger vacuum '"+long.String()+"'")
	wantAction(t, got["retention my long"], "ALTER TABLE delta.`abfss://"+long.Container+"@", "/my long` SET", "'interval 7 days'")
	if text := result.Sentence(); !strings.HasPrefix(text, "You can save 1.0 kB (<$0.01 a month) today, and 2.0 kB (<$0.01 a month) more by decision") {
		t.Error(text)
	}

	for retain, want := range map[time.Duration]map[string]int64{
		7 * rig.Day:  {"vacuum my long": 3},
		rig.Day:      {"vacuum my long": 5, "vacuum usual": 2}, // below the floor, and for the clone too; the grace still holds
		60 * rig.Day: {"retention my long": 3},
	} {
		result, got := savings(t, r.Root(""), scan.Options{Now: r.Now(), Retain: &retain})
		if wantFiles(t, got, want); tableOf(t, result, usual).RetentionHours != retain.Hours() {
			t.Errorf("under %v the row is %+v", retain, tableOf(t, result, usual))
		}
		if retain == rig.Day {
			wantAction(t, got["vacuum usual"], " --retain 1d --no-retention-check")
		}
	}
}

func TestWholeTablesThatMayNotBeWanted(t *testing.T) {
	r, _ := rig.InMemory(t)
	write := func(path, id string) *rig.Table {
		table := r.NewTable(path)
		table.Meta.ID = id
		table.Write("a.parquet", "b.parquet")
		return table
	}
	write("idle *", "idle").Remove("a.parquet")
	write("idle */inner", "inner")
	write("copy", "orders")
	write("view", "view")
	uniForm := r.NewTable("uniform")
	uniForm.Meta.Configuration["delta.universalFormat.enabledFormats"] = "iceberg"
	r.Put("job/offsets/0", []byte("v1\n{}\n"+`{"sourceVersion":1,"reservoirId":"inner","reservoirVersion":0}`))
	r.Skip(181 * rig.Day)
	r.Put("view/metadata/v9.metadata.json", []byte("{}")) // Iceberg writes it now
	uniForm.Write("a.parquet")
	uniForm.Put("metadata/v1.metadata.json", "metadata/snap-1.avro", "export.csv")
	write("orders", "orders").Write("c.parquet")
	r.NewTable("clone").Commit("CLONE", rig.Add("../copy/a.parquet", nil))
	after, before := write("after", "stock"), write("before", "stock")
	redirect := fmt.Sprintf(`{"state":"REDIRECT-READY","spec":"{\"destPath\":\"abfss://%s@%s.dfs.core.windows.net/after\"}"}`, after.Container, after.Account)
	for _, table := range []*rig.Table{after, before} { // the old place has the later commit
		r.Skip(time.Hour)
		table.Meta.Configuration["delta.redirectWriterOnly-preview"] = redirect
		table.Commit("SET TBLPROPERTIES", devlake.Action{MetaData: table.Meta})
	}

	result, got := savings(t, r.Root(""), scan.Options{Now: r.Now()})
	wantFiles(t, got, map[string]int64{"vacuum idle *": 1, "idle idle *": rest, "idle idle */inner": rest, "copy copy": rest, "moved before": rest})
	wantAction(t, got["idle idle *"], "cannot see", "idle */inner inside it", "/idle%20%2A' --recursive")
	wantAction(t, got["idle idle */inner"], "would break the stream at")
	wantAction(t, got["copy copy"], "a copy of "+r.Container.At("orders").String(), "would break its clone")
	if advice := fmt.Sprint(tableOf(t, result, uniForm).Advice); !strings.Contains(advice, "2.0 kB of its foreign files is Iceberg's metadata, in `metadata/`. UniForm") {
		t.Errorf("the advice is %s", advice)
	}
	_, got = savings(t, r.Root(""), scan.Options{Now: r.Now(), Idle: 365 * rig.Day})
	wantFiles(t, got, map[string]int64{"vacuum idle *": 1, "copy copy": rest, "moved before": rest})
}

func TestCopyingAFolderIsNoWrite(t *testing.T) {
	r, _ := rig.InMemory(t)
	original, copies := r.NewTable("original"), []*rig.Table{r.NewTable("fresh"), r.NewTable("stale")}
	original.Write("a.parquet")
	original.Write("b.parquet")
	r.Skip(3 * rig.Day)
	for _, copied := range copies {
		copied.Put("a.parquet")
		copied.Commit("WRITE", devlake.Action{MetaData: original.Meta}, rig.Add("a.parquet", nil))
	}
	copies[0].Write("b.parquet")
	_, got := savings(t, r.Root(""), scan.Options{Now: r.Now()})
	wantFiles(t, got, map[string]int64{"copy fresh": rest, "copy stale": rest})

	copies[0].Write("c.parquet") // so the writers have moved there
	_, got = savings(t, r.Root(""), scan.Options{Now: r.Now()})
	wantFiles(t, got, map[string]int64{"copy original": rest, "copy stale": rest})
}

func TestSavingsAllowForTiersAndSoftDelete(t *testing.T) {
	r, _ := rig.OnRetainingAccount(t, rig.AccountKind{SoftDeleteDays: 7})
	for _, path := range []string{"hot", "cool"} {
		table := r.NewTable(path)
		table.Write("a.parquet")
		table.Remove("a.parquet")
	}
	for _, name := range r.Names("cool/") {
		r.SetTier(name, blobstore.Cool)
	}
	result, got := savings(t, r.Root(""), scan.Options{Now: r.Now().Add(8 * rig.Day)})
	if share := got["vacuum cool"].MonthlySaving / got["vacuum hot"].MonthlySaving; !(0.549 < share && share < 0.551) {
		t.Errorf("a cool file saves %v of a hot one", share)
	}
	if !strings.Contains(result.Saving, "soft delete keeps deleted files, and bills them, for 7 days") || !strings.Contains(result.Saving, "in Cool") {
		t.Error(result.Saving)
	}
}

func TestALongRetentionCostsNoRead(t *testing.T) {
	r, _ := rig.InMemory(t)
	table := r.NewTable("t")
	table.Meta.Configuration["delta.deletedFileRetentionDuration"] = "interval 90 days"
	table.Write("a.parquet")
	for _, name := range rig.Numbered("part", 20) {
		r.Skip(rig.Day)
		table.Write(name)
	}
	table.Remove("a.parquet")
	table.Checkpoint()
	reads := func(now time.Time) (map[string]bool, int) {
		var calls intercept.Recorder
		_, got := savings(t, hooked(r, "", calls.Hook), scan.Options{Now: now})
		read := map[string]bool{}
		for _, call := range calls.Take() {
			read[call.Target] = true
		}
		return read, len(got)
	}
	without, none := reads(r.Now())
	with, one := reads(r.Now().Add(8 * rig.Day))
	if none != 0 || one != 1 || !maps.Equal(with, without) || without["t/"+devlake.CommitPath(14)] { // that of seven days ago
		t.Errorf("%d savings took %v, and %d took %v", none, without, one, with)
	}
}
