package past_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

func TestMain(m *testing.M) { rig.Main(m) }

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s is %v, want %v", what, got, wanted)
	}
}

func versions(t *testing.T, r *rig.Rig, hook intercept.Hook) past.Versions {
	t.Helper()
	e := r.Engine(settings.Text{}, hook)
	root := e.Lake.Root(r.Container.At("t"))
	options := past.Options{Progress: job.Silent}
	options.Lake, options.Totals.VacuumSettings, options.At = e.Lake, e.Settings.VacuumFor(root.Table), r.Now()
	v, err := past.ReadVersions(t.Context(), root, options)
	r.Must(err)
	return v
}

func floors(v past.Versions) [3]int64 {
	return [3]int64{v.OldestVersion, v.OldestAfterVacuum, v.OldestChangeFeedVersion}
}

// overwrite commits n versions, each of which has only the file named after it.
func overwrite(table *rig.Table, n int) {
	for range n {
		var old []string
		for path := range table.Live {
			old = append(old, path)
		}
		table.Rewrite("WRITE", old, []string{fmt.Sprintf("%d.parquet", table.Version+1)})
	}
}

func TestTheFloorsFollowStorageAndTheLog(t *testing.T) {
	r, _ := rig.OnAzurite(t)
	table := r.NewTable("t")
	overwrite(table, 5)
	table.Checkpoint()
	want(t, "a new table's floors", floors(versions(t, r, nil)), [3]int64{0, 0, -1})
	r.Skip(8 * rig.Day)
	overwrite(table, 2)
	want(t, "the floors with files due", floors(versions(t, r, nil)), [3]int64{0, 4, -1})

	r.Remove("t/1.parquet")
	table.Remove("never-added.parquet", "1.parquet")
	v := versions(t, r, nil)
	want(t, "the floors after another vacuum", floors(v), [3]int64{2, 4, -1})
	want(t, "the reason", v.Reason, `version 1 needs "1.parquet", which is not in storage`)
	want(t, "its age in days", r.Now().Sub(v.OldestAt).Round(rig.Day), 8*rig.Day)

	table.CleanLog(3)
	want(t, "the floors once only the checkpoint helps", floors(versions(t, r, nil)), [3]int64{4, 4, -1})
	r.Remove("t/6.parquet")
	want(t, "the floors without a live file", floors(versions(t, r, nil)), [3]int64{-1, -1, -1})
}

func TestADamagedCheckpointIsNoFloor(t *testing.T) {
	r, _ := rig.InMemory(t)
	table := r.NewTable("t")
	for range 3 {
		overwrite(table, 2)
		table.Checkpoint()
	}
	table.CleanLog(1)
	want(t, "the oldest version", versions(t, r, nil).OldestVersion, 1)
	r.Put("t/_delta_log/00000000000000000001.checkpoint.parquet", []byte("torn"))
	want(t, "the oldest version", versions(t, r, nil).OldestVersion, 3)
}

func TestVectorsAndTheChangeFeedHaveTheirOwnFloors(t *testing.T) {
	r, _ := rig.InMemory(t)
	table := r.NewTable("t")
	table.Write("a.parquet")
	table.Meta.Configuration["delta.enableChangeDataFeed"] = "true"
	table.Commit("SET TBLPROPERTIES", devlake.Action{MetaData: table.Meta})
	first, firstFile := rig.Vector("", 1, 1)
	second, secondFile := rig.Vector("", 2, 1)
	table.Put(firstFile, secondFile, "_change_data/2.parquet", "_change_data/3.parquet")
	cdc := func(n string) devlake.Action {
		return devlake.Action{CDC: &devlake.CDC{Path: "_change_data/" + n + ".parquet"}}
	}
	table.Commit("DELETE", table.Tombstone("a.parquet", nil), rig.Add("a.parquet", first), cdc("2"))
	table.Commit("DELETE", table.Tombstone("a.parquet", first), rig.Add("a.parquet", second), cdc("3"))
	want(t, "the floors", floors(versions(t, r, nil)), [3]int64{0, 0, 1})
	r.Remove("t/" + firstFile)
	want(t, "the floors without a vector", floors(versions(t, r, nil)), [3]int64{3, 3, 1})
	r.Remove("t/_change_data/2.parquet")
	want(t, "the floors without change data", floors(versions(t, r, nil)), [3]int64{3, 3, 3})
}

func TestAClonesFilesAreLookedUpInItsSource(t *testing.T) {
	r, _ := rig.OnAzurite(t)
	r.NewTable("source").Write("a.parquet")
	table, inSource := r.NewTable("t"), fmt.Sprintf("abfss://%s@%s.dfs.core.windows.net/source/a.parquet", r.Container.Container, r.Container.Account)
	table.Commit("CLONE", rig.Add(inSource, nil), rig.Add("dbfs:/mnt/x/b.parquet", nil))
	table.Commit("DELETE", table.Tombstone(inSource, nil))
	v := versions(t, r, nil)
	want(t, "the oldest version and the unchecked files", [2]int64{v.OldestVersion, v.UncheckedFiles}, [2]int64{0, 1})
	r.Remove("source/a.parquet")
	want(t, "the oldest version", versions(t, r, nil).OldestVersion, 1)
}

// longLog has 1,000 commits. Another vacuum took all that was removed up to version 899, and left an orphan.
func longLog(t *testing.T) (*rig.Rig, *rig.Table) {
	r, _ := rig.InMemory(t)
	r.Quiet = true
	table := r.NewTable("t")
	table.Retention = 0
	table.Put("orphan.parquet")
	for range 100 {
		overwrite(table, 10)
		table.Checkpoint()
	}
	for i := range 899 {
		r.Remove(fmt.Sprintf("t/%d.parquet", i))
	}
	return r, table
}

func wantCommitReads(t *testing.T, calls *intercept.Recorder, most int) {
	t.Helper()
	reads := 0
	for _, call := range calls.Take() {
		if call.Verb == intercept.Read && strings.HasSuffix(call.Target, ".json") {
			reads++
		}
	}
	if reads > most || reads == 0 {
		t.Errorf("%d commits were read, want at most %d", reads, most)
	}
}

func TestVersionsReadsBackOnlyToTheLastVacuum(t *testing.T) {
	r, _ := longLog(t)
	var calls intercept.Recorder
	want(t, "the oldest version", versions(t, r, calls.Hook).OldestVersion, 899)
	wantCommitReads(t, &calls, 100+64+20) // with the read-ahead, and the commits after a checkpoint
}

func TestAVacuumKnowsItsFloorWithoutReadingCommits(t *testing.T) {
	r, table := longLog(t)
	var calls intercept.Recorder
	e := r.Engine(settings.Text{}, calls.Hook)
	_, err := e.Pin(t.Context(), table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.VersionPin, Name: "p", Version: 950}})
	r.Must(err)
	r.Skip(8 * rig.Day)
	_, err = e.Vacuum(t.Context(), table.Table, engine.Request{Options: vacuum.Options{Delete: true}})
	r.Must(err)
	calls.Take()
	root := e.Lake.Root(table.Table)
	oldest, _, err := past.AfterVacuum(t.Context(), e.Ledger, root, 951)
	r.Must(err)
	want(t, "the floor once the pinned file goes too", oldest, 999)
	wantCommitReads(t, &calls, 2)
}
