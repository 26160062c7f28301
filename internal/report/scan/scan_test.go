package scan_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func defaults(t *testing.T) *settings.Settings {
	s, err := settings.Text{}.Parse(settings.Need{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// run scans, and requires that the parts add up.
func run(t *testing.T, root blobstore.Root, now time.Time) *scan.Result {
	t.Helper()
	result, err := scan.Run(t.Context(), root, scan.Options{Settings: defaults(t), Now: now})
	if err != nil {
		t.Fatal(err)
	}
	var files, bytes int64
	for _, table := range result.Tables {
		files, bytes = files+table.PhysicalFiles+table.LogFiles, bytes+table.PhysicalBytes+table.LogBytes
	}
	for _, other := range result.Other {
		files, bytes = files+other.Files, bytes+other.Bytes
	}
	if tiers := result.HotBytes + result.CoolBytes + result.ColdBytes + result.ArchiveBytes; files != result.TotalFiles || bytes != result.TotalBytes || tiers != bytes {
		t.Errorf("the parts have %d files and %d bytes, and the tiers %d bytes: %+v", files, bytes, tiers, result)
	}
	return result
}

func hooked(r *rig.Rig, path string, hook intercept.Hook) blobstore.Root {
	return blobstore.NewRoot(hook.Account(r.Account).Container(r.Container.Container), r.Container.At(path))
}

func tableOf(t *testing.T, result *scan.Result, table *rig.Table) scan.Table {
	t.Helper()
	i := slices.IndexFunc(result.Tables, func(row scan.Table) bool { return row.Table == table.String() })
	if i < 0 {
		t.Fatalf("%s is not among %+v", table, result.Tables)
	}
	return result.Tables[i]
}

func TestEveryByteIsAccountedFor(t *testing.T) {
	r, emulator := rig.OnAzurite(t)
	orders, nested, quiet, broken := r.NewTable("sales/orders"), r.NewTable("sales/orders/Archive"), r.NewTable("sales/orders-2"), r.NewTable("web/broken")
	orders.Write("a.parquet", "b.parquet")
	orders.Rewrite("OPTIMIZE", []string{"a.parquet", "b.parquet"}, []string{"c.parquet"})
	orders.Checkpoint()
	nested.Write("a.parquet", "b.parquet")
	nested.Remove("a.parquet")
	quiet.Write("a.parquet")
	broken.Write("a.parquet")
	r.Put(broken.Prefix()+devlake.CommitPath(2), []byte("{}"))
	for name, size := range map[string]int64{"raw/2020/a.csv": 500, "raw/b.csv": 400, "sales/notes.txt": 30, "sales/tmp/x": 20, "top.txt": 10} {
		r.PutFiller(name, size)
	}
	for name, tier := range map[string]blob.AccessTier{"sales/orders/a.parquet": blob.AccessTierCool, "raw/b.csv": blob.AccessTierArchive} {
		_, err := emulator.Client.NewBlobClient(name).SetTier(t.Context(), tier, nil)
		r.Must(err)
	}

	later := r.Now().Add(8 * rig.Day)
	result := run(t, r.Root(""), later)
	at := func(path string) string { return r.Container.At(path).String() }
	if diff := cmp.Diff([]scan.Other{
		{Path: at("raw"), Files: 2, Bytes: 900}, {Path: at("sales"), Files: 1, Bytes: 30, Loose: true},
		{Path: at("sales/tmp"), Files: 1, Bytes: 20}, {Path: at(""), Files: 1, Bytes: 10, Loose: true},
	}, result.Other); diff != "" {
		t.Error(diff)
	}
	if result.TotalFiles != int64(len(r.Names(""))) || result.CoolBytes != 1000 || result.ArchiveBytes != 400 ||
		result.DriftBytes != 3000 || result.ReclaimableBytes != 3000 || result.Sum.UnknownTables != 1 || !slices.Equal(result.Notes, []string{inspect.NoLedger}) {
		t.Errorf("got %+v", result)
	}
	for i, table := range []*rig.Table{orders, nested, quiet, broken} {
		want, err := inspect.Table(t.Context(), r.Root(table.Path), inspect.Options{VacuumSettings: defaults(t).VacuumSettings, Now: later})
		r.Must(err)
		got := result.Tables[i]
		want.HotBytes, want.CoolBytes = want.PhysicalBytes+want.LogBytes-got.CoolBytes, got.CoolBytes
		if diff := cmp.Diff(want.Row, got.Row); diff != "" || got.Refusal != want.Refusal {
			t.Errorf("%s differs from inspect: %s", table, diff)
		}
	}
	if part := run(t, r.Root("sales/orders"), later); len(part.Tables) != 2 || len(part.Other) != 0 || part.Tables[0].CoolBytes != 1000 {
		t.Errorf("a scan of one table gave %+v", part)
	}
}

func TestOneListingAndOneReadOfEachCommit(t *testing.T) {
	r, _ := rig.InMemory(t)
	for i := range 50 {
		table := r.NewTable(fmt.Sprintf("lake/team%d/t", i))
		table.Write("a.parquet", "b.parquet")
		table.Remove("a.parquet")
	}
	var calls intercept.Recorder
	result := run(t, hooked(r, "lake", calls.Hook), r.Now())
	verbs := map[intercept.Verb]int{}
	for _, call := range calls.Take() {
		verbs[call.Verb]++
	}
	// The second listing looks for a log above the scanned folder.
	if !maps.Equal(verbs, map[intercept.Verb]int{intercept.List: 2, intercept.Read: 100}) || len(result.Tables) != 50 {
		t.Errorf("%d tables took %v", len(result.Tables), verbs)
	}
}

func TestClonesAndOuterTablesProtectFiles(t *testing.T) {
	r, memory := rig.InMemory(t)
	memory.Blobs.PageSize = 2
	source, inner := r.NewTable("lake/m"), r.NewTable("lake/outer/inner")
	source.Write("early.parquet", "late.parquet", "free.parquet")
	source.Remove("early.parquet", "late.parquet", "free.parquet")
	r.NewTable("lake/a").Commit("CLONE", rig.Add("dbfs:/mnt/lake/m/early.parquet", nil))
	r.NewTable("lake/z").Commit("CLONE", rig.Add("../m/late.parquet", nil))
	inner.Write("shared.parquet", "free.parquet")
	inner.Remove("shared.parquet", "free.parquet")
	r.NewTable("lake/outer").Commit("WRITE", rig.Add("inner/shared.parquet", nil))
	r.Skip(8 * rig.Day)

	result := run(t, r.Root("lake"), r.Now())
	if got := tableOf(t, result, source); got.RemovedFiles != 3 || got.ReclaimableFiles != 1 {
		t.Errorf("the source is %+v", got)
	}
	for _, result := range []*scan.Result{result, run(t, r.Root(inner.Path), r.Now())} {
		if got := tableOf(t, result, inner); got.RemovedFiles != 2 || got.ReclaimableFiles != 1 {
			t.Errorf("the inner table is %+v", got)
		}
	}
}

func TestAFailingReadSpoilsOnlyItsTable(t *testing.T) {
	r, _ := rig.InMemory(t)
	sound, failing := r.NewTable("sound"), r.NewTable("failing")
	sound.Write("a.parquet")
	failing.Write("a.parquet")
	result := run(t, hooked(r, "", func(_ context.Context, call intercept.Call) intercept.Fault {
		if call.Verb == intercept.Read && strings.HasPrefix(call.Target, "failing/") {
			return intercept.Reject
		}
		return intercept.None
	}), r.Now())
	if got := tableOf(t, result, failing); got.DriftKnown || got.PhysicalBytes != rig.FileBytes || got.LogFiles != 1 || !strings.Contains(got.Reason, "ServerBusy") {
		t.Errorf("got %+v", got)
	}
	if got := tableOf(t, result, sound); got.Status != "ok" {
		t.Errorf("got %+v", got)
	}
	down := hooked(r, "", func(context.Context, intercept.Call) intercept.Fault { return intercept.Reject })
	if _, err := scan.Run(t.Context(), down, scan.Options{Settings: defaults(t)}); err == nil {
		t.Error("a listing that fails is no error")
	}
}

func TestAWriterDuringTheScanLeavesNoFileMissing(t *testing.T) {
	for page := 2; page <= 5; page++ {
		r, memory := rig.InMemory(t)
		memory.Blobs.PageSize = 1
		table := r.NewTable("t")
		table.Write("A=2/a.parquet", "A=3/a.parquet", "z.parquet")
		var mu sync.Mutex
		lists := 0
		result := run(t, hooked(r, "", func(_ context.Context, call intercept.Call) intercept.Fault {
			mu.Lock()
			defer mu.Unlock()
			if call.Verb == intercept.List {
				if lists++; lists == page {
					table.Write("A=1/behind-the-listing.parquet")
				}
			}
			return intercept.None
		}), r.Now())
		if got := tableOf(t, result, table); got.Status != "ok" || got.LiveFiles != 3+got.Version {
			t.Errorf("with a commit before page %d: %+v", page, got)
		}
	}
}

func TestWhatIsDeletedAndStillBilled(t *testing.T) {
	for name, c := range map[string]struct {
		kind               rig.AccountKind
		softDeleted, older int64
	}{
		"soft delete":  {rig.AccountKind{SoftDeleteDays: 7, DataRoleOnly: true}, 1, 0},
		"versioning":   {rig.AccountKind{Versioning: true}, 0, 1},
		"hierarchical": {rig.AccountKind{SoftDeleteDays: 7, Hierarchical: true}, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r, account := rig.OnRetainingAccount(t, c.kind)
			table := r.NewTable("t")
			table.Write("a.parquet")
			for name, size := range map[string]int64{"t/old.parquet": 100, "raw/old.csv": 20} {
				r.PutFiller(name, size)
				r.Remove(name)
			}
			if c.kind.Hierarchical {
				r.PutFiller("gone/hidden.csv", 5)
				account.RemoveFolder("gone")
			}
			result := run(t, r.Root(""), r.Now())
			want := bill.Billed{HotBytes: result.TotalBytes, SoftDeletedBytes: 120 * c.softDeleted, VersionedBytes: 120 * c.older}
			if got := tableOf(t, result, table); result.Billed != want || got.SoftDeletedBytes != 100*c.softDeleted || got.VersionedBytes != 100*c.older {
				t.Errorf("got %+v", result)
			}
			if c.kind.Hierarchical && !strings.Contains(fmt.Sprint(result.Notes), "lower bound") {
				t.Errorf("the notes are %q", result.Notes)
			}
		})
	}
}

func TestAScanGoesOnWithoutTheRightToListWhatIsDeleted(t *testing.T) {
	r, emulator := rig.OnAzurite(t)
	r.NewTable("t").Write("a.parquet")
	account, err := blobstore.Connect(auth.Development(rig.Proxy(t, emulator.Blob, func(w http.ResponseWriter, request *http.Request, azurite http.Handler) {
		if strings.Contains(request.URL.Query().Get("include"), "deleted") {
			rig.Refuse(w, http.StatusForbidden, "AuthorizationPermissionMismatch")
			return
		}
		azurite.ServeHTTP(w, request)
	})), auth.NewClient(""))
	r.Must(err)
	result := run(t, blobstore.NewRoot(account.Container(r.Container.Container), r.Container), r.Now())
	if len(result.Tables) != 1 || len(result.Notes) != 2 || !strings.Contains(result.Notes[0], "takes the role") {
		t.Errorf("got %+v", result)
	}
}

func TestStreams(t *testing.T) {
	r, _ := rig.InMemory(t)
	table, cleaned := r.NewTable("sales/my orders"), r.NewTable("cleaned")
	table.Meta.ID, cleaned.Meta.ID = "orders", "cleaned"
	table.Meta.Configuration["delta.deletedFileRetentionDuration"] = "interval 2 days"
	for _, table := range []*rig.Table{table, cleaned} {
		table.Write("a.parquet", "b.parquet")
	}
	var removals []time.Time
	for _, path := range []string{"a.parquet", "b.parquet"} {
		r.Skip(rig.Day)
		removals = append(removals, r.Now())
		table.Remove(path)
		cleaned.Remove(path)
	}
	table.Write("c.parquet")
	cleaned.Checkpoint()
	cleaned.CleanLog(2)
	checkpoint := func(folder, id string, versions ...int) {
		for batch, version := range versions {
			r.Put(fmt.Sprint(folder, "/offsets/", batch), fmt.Appendf(nil, "v1\n{}\n"+`{"sourceVersion":1,"reservoirId":%q,"reservoirVersion":%d}`, id, version))
			r.Put(fmt.Sprint(folder, "/commits/", batch), []byte("v1"))
		}
	}
	checkpoint("jobs/behind", "orders", 2, 3)
	checkpoint("jobs/new", "orders", 4)
	checkpoint("sales/my orders/_checkpoint", "orders", 3, 4)
	checkpoint("jobs/lost", "cleaned", 1, 2)
	checkpoint("jobs/elsewhere", "another", 1, 2)
	idle, replaced := r.NewTable("idle"), r.NewTable("replaced")
	idle.Meta.Configuration["delta.logRetentionDuration"] = "interval 1 hour"
	for _, table := range []*rig.Table{idle, replaced} {
		table.Write("a.parquet")
		table.Write("b.parquet")
		table.Stream("jobs/"+table.Path, 0, 1)
	}
	idle.Stream("jobs/caught-up", 1, 2)
	replaced.Replace()
	expiry := r.Now().Add(time.Hour).UTC().Format(time.DateOnly)
	r.Skip(2 * time.Hour)
	r.Put("jobs/damaged/offsets/0", []byte("v9"))

	result, lake := run(t, r.Root(""), r.Now()), r.Container.Container
	var got []string
	for _, s := range result.Streams {
		got = append(got, fmt.Sprintf("%s from %d, %d behind, %s %.16s", strings.TrimPrefix(s.Path, lake), s.Version, s.Behind, s.BreaksAt.Format(time.DateOnly), s.Problem))
	}
	due := func(removal int) string { return removals[removal].Add(2 * rig.Day).UTC().Format(time.DateOnly) }
	if diff := cmp.Diff([]string{
		"/jobs/lost from 1, 1 behind, 0001-01-01 The log has lost",
		"/jobs/replaced from 0, 2 behind, 0001-01-01 It is broken: th",
		"/jobs/idle from 0, 1 behind, " + expiry + " It will break wh",
		"/jobs/new from 0, 0 behind, " + due(0) + " ",
		"/jobs/behind from 2, 1 behind, " + due(1) + " ",
		"/jobs/caught-up from 1, 0 behind, 0001-01-01 ",
		"/sales/my orders/_checkpoint from 3, 0 behind, 0001-01-01 ",
	}, got); diff != "" {
		t.Fatal(diff)
	}
	if want := fmt.Sprintf("deltaledger pin '%[1]s/sales/my orders' --name %[1]s-jobs-behind --stream %[1]s/jobs/behind", lake); result.Streams[4].Pin != want {
		t.Errorf("got %s, want %s", result.Streams[4].Pin, want)
	}
	if len(result.Notes) != 3 || !strings.Contains(result.Notes[0], "jobs/damaged") || !strings.Contains(result.Notes[1], "jobs/elsewhere") {
		t.Errorf("the notes are %q", result.Notes)
	}
}

func TestTablesAndStreamsThatSparkWrote(t *testing.T) {
	root, err := blobstore.Folder(rig.SparkTables(t))
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now().AddDate(1, 0, 0)
	result := run(t, root, now)
	for _, got := range result.Tables {
		want, err := inspect.Table(t.Context(), root.At(root.Table.Prefix()+got.Table), inspect.Options{VacuumSettings: defaults(t).VacuumSettings, Now: now})
		want.Table, want.HotBytes = got.Table, want.PhysicalBytes+want.LogBytes
		if diff := cmp.Diff(want.Row, got.Row); diff != "" || err != nil {
			t.Errorf("%s differs from inspect: %s, %v", got.Table, diff, err)
		}
	}
	versions := map[string]int64{}
	for _, s := range result.Streams {
		if versions[s.Path] = s.Version; s.Table != "streams/table" || s.BreaksAt.IsZero() {
			t.Errorf("got %+v", s)
		}
	}
	if len(result.Tables) != 13 || !maps.Equal(versions, map[string]int64{"streams/plain": 4, "streams/changes": 4, "streams/initial": 2}) {
		t.Errorf("got %d tables, and the streams %v", len(result.Tables), versions)
	}
}
