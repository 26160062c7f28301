package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

var (
	cleaning = settings.Text{Mode: "delete", Logs: "true", Folders: "true"}
	logs     = schema.Cleanup{Logs: true}
	folders  = schema.Cleanup{Folders: true}
)

// oldLog writes versions 0 to 5 an hour apart, with checkpoints at 2 and 4. Each but the first replaces the file before it.
func (s *scene) oldLog() {
	for version := range 6 {
		s.table.Rewrite("WRITE", []string{fmt.Sprint("f", version-1, ".parquet")}[:min(version, 1)], []string{fmt.Sprint("f", version, ".parquet")})
		if version == 2 || version == 4 {
			s.table.Checkpoint()
		}
		s.Skip(time.Hour)
	}
}

// logStart returns the lowest version that has a file in the log.
func (s *scene) logStart() int64 {
	_, version, _ := delta.SplitLogPath(s.Names(s.table.Prefix() + "_delta_log/0")[0])
	return version
}

func (s *scene) cleanUp(options vacuum.Options) vacuum.Result {
	s.t.Helper()
	result, err := s.engine.Vacuum(s.t.Context(), s.table.Table, engine.Request{Options: options})
	s.Must(err)
	return result
}

func (s *scene) auditedDeletes(state classify.State) (paths []string) {
	partition, err := s.engine.Ledger.Open(s.t.Context(), s.table.Table)
	s.Must(err)
	for entry, err := range partition.Audit(s.t.Context(), "") {
		if s.Must(err); entry.State == state && entry.Outcome == schema.Deleted {
			paths = append(paths, entry.Path)
		}
	}
	return paths
}

func TestTheAppCleansUpAnIdleLogOnlyWhenAskedAndMovesNoDate(t *testing.T) {
	s := newScene(t, deleting)
	s.oldLog()
	s.deliver()
	s.Skip(28 * day)
	s.table.Remove("f5.parquet")
	s.deliver()
	s.pass(4)
	row := s.CheckExact(s.table.Table)
	report, err := inspect.Table(t.Context(), s.Root("t"), inspect.Options{Now: s.Now()})
	s.Must(err)
	want(t, "the expired log files", [2]int64{row.ExpiredLogFiles, report.ExpiredLogFiles}, [2]int64{5, 5})
	want(t, "their bytes", row.ExpiredLogBytes, report.ExpiredLogBytes)
	want(t, "the last commit", row.LastCommitAt, report.LastCommitAt)
	want(t, "the log's start without the setting", s.logStart(), 0)

	dueAt := s.why("f5.parquet").EligibleAt
	s.restart(settings.Text{Logs: "true"})
	s.pass(0.1)
	want(t, "the log's start in dry run", s.logStart(), 0)
	s.restart(cleaning)
	s.pass(0.1)
	want(t, "the log's start", s.logStart(), 4)
	want(t, "audited log files", len(s.auditedDeletes(classify.Log)), 5)
	s.rebuild(s.table)
	s.pass(1)
	after := s.CheckExact(s.table.Table)
	want(t, "the row", fmt.Sprint(after.Status, after.ExpiredLogFiles, after.ReclaimedBytes-row.ReclaimedBytes), fmt.Sprint("ok", 0, row.ExpiredLogBytes))
	want(t, "a removed file's date", s.why("f5.parquet").EligibleAt, dueAt)

	requests := func(text settings.Text) int {
		s.restart(text)
		s.pass(0.01)
		s.calls.Take()
		s.Skip(day)
		s.cleanUp(vacuum.Options{Delete: true, Cleanup: s.engine.Settings.Cleanup})
		return len(s.calls.Take())
	}
	s.pass(5)
	if more := requests(cleaning) - requests(deleting); more >= 5 {
		t.Errorf("a run with nothing to clean up takes %d requests more", more)
	}
}

func TestLogCleanupKeepsWhatIsNeeded(t *testing.T) {
	pin := func(kind schema.OrderKind, version int64) func(*scene) {
		return func(s *scene) { s.pin(s.table, schema.Order{Kind: kind, Name: "p", Version: version}) }
	}
	for title, c := range map[string]struct {
		protect func(*scene)
		start   int64
		note    string
	}{
		"a pin":           {pin(schema.VersionPin, 3), 2, `the pin "p" needs version 3`},
		"a reader":        {pin(schema.ReaderPin, 1), 0, `the pin "p" needs version 1`},
		"a stream":        {func(s *scene) { s.table.Stream("jobs/etl", 3, 4) }, 2, "the stream"},
		"the retention":   {func(s *scene) { s.table.SetRetention("interval 60 days", 60*day) }, 0, ""},
		"the daily limit": {func(s *scene) { s.apply("rules: [{tables: '**', maxDeleteFilesPerDay: 7}]") }, 2, ""},
	} {
		t.Run(title, func(t *testing.T) {
			s := newScene(t, settings.Text{})
			s.oldLog()
			s.Skip(32 * day)
			c.protect(s)
			s.Skip(time.Hour)
			result := s.cleanUp(vacuum.Options{Delete: true, Cleanup: logs})
			want(t, "the log's start", s.logStart(), c.start)
			s.wantText(strings.Join(result.Notes, ""), c.note)
		})
	}
}

func TestACommandFindsAStreamThatBeganSinceTheLastSearch(t *testing.T) {
	s := newScene(t, settings.Text{})
	s.oldLog()
	s.Skip(32 * day)
	s.cleanUp(vacuum.Options{Cleanup: logs})
	s.Skip(time.Hour)
	s.table.Stream("jobs/backfill", 1, 2)
	s.cleanUp(vacuum.Options{Delete: true, Cleanup: logs})
	want(t, "the log's start", s.logStart(), 0)
}

func TestCleanupThatDeletesNothingDoesNotQueueItselfForEver(t *testing.T) {
	s, _ := onAccount(t, rig.AccountKind{Before: func(w http.ResponseWriter, r *http.Request) bool {
		immutable := r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "checkpoint") || r.URL.Query().Get("comp") == "batch"
		if immutable {
			w.Header().Set("X-Ms-Error-Code", "BlobImmutableDueToPolicy")
			w.WriteHeader(http.StatusConflict)
		}
		return immutable
	}})
	for _, file := range []string{"a.parquet", "b.parquet", "c.parquet"} {
		s.table.Write(file)
		s.table.Checkpoint()
		s.Skip(time.Hour)
	}
	s.Skip(32 * day)
	s.restart(cleaning)
	s.engine.Slice = 0
	tasks := s.Record(s.engine)
	for jobs := 0; len(tasks) > 0; jobs++ {
		more, err := s.engine.Work(t.Context(), tasks[0])
		if s.Must(err); jobs == 20 {
			t.Fatal("the jobs do not end")
		}
		tasks = append(tasks[1:], more...)
	}
	want(t, "deleted commits", len(s.auditedDeletes(classify.Log)), 2)
}

func TestLogCleanupStopsForAHoldOrAChangeThatComesLate(t *testing.T) {
	for title, change := range map[string]func(*scene){
		"a hold": func(s *scene) { s.hold(schema.Order{Kind: schema.HoldOrder, Reason: "audit"}) },
		"a new property": func(s *scene) {
			s.table.Meta.Configuration["delta.requireCheckpointProtectionBeforeVersion"] = "5"
			s.table.ChangeSchema()
		},
		"the checkpoint's end": func(s *scene) { s.Remove("t/_delta_log/00000000000000000004.checkpoint.parquet") },
	} {
		t.Run(title, func(t *testing.T) {
			s := newScene(t, settings.Text{})
			s.oldLog()
			s.Skip(32 * day)
			s.mustVacuum()
			s.afterPlanning(func() { change(s) })
			if result := s.cleanUp(vacuum.Options{Delete: true, Cleanup: logs}); result.Stopped == "" || s.logStart() != 0 {
				t.Errorf("the log starts at %d, and the vacuum stopped for %q", s.logStart(), result.Stopped)
			}
		})
	}
}

func TestCleanupCanBeKilledAtAnyRequest(t *testing.T) {
	for last := 1; ; last++ {
		r, memory := rig.InMemory(t)
		memory.Blobs.Hierarchical, memory.Blobs.PageSize = true, 3
		s := &scene{Rig: r, t: t, table: r.NewTable("t")}
		s.restart(cleaning)
		s.oldLog()
		s.table.Put("d=1/h=1/a.parquet")
		s.deliver()
		s.pass(8)
		s.table.Put("d=2/h=1/a.parquet")
		s.Remove("t/d=2/h=1/a.parquet")
		s.Skip(24 * day)

		var calls atomic.Int64
		dying := s.Engine(cleaning, func(context.Context, intercept.Call) intercept.Fault {
			if n := calls.Add(1); n == int64(last) {
				return intercept.LoseReply
			} else if n > int64(last) {
				return intercept.Reject
			}
			return intercept.None
		})
		_, _ = dying.Work(t.Context(), engine.Task{Account: s.table.Account, Table: s.table.String()})
		commits := slices.DeleteFunc(s.Names("t/_delta_log/0"), func(name string) bool { return !strings.HasSuffix(name, ".json") })
		if _, first, _ := delta.SplitLogPath(commits[0]); int(first)+len(commits) != 6 || first > 4 {
			t.Fatalf("killed at request %d, the log has %v", last, commits)
		}
		s.pass(0.1)
		s.pass(1)
		row := s.CheckExact(s.table.Table)
		got := fmt.Sprint(row.Status, s.logStart(), row.ExpiredLogFiles, row.EmptyFolders, len(s.auditedDeletes(classify.Log)), len(s.auditedDeletes(classify.Folder)))
		if want(t, fmt.Sprint("killed at request ", last, ", the end"), got, fmt.Sprint("ok", 4, 0, 0, 5, 4)); calls.Load() < int64(last) {
			return
		}
	}
}

func TestTheAppFinishesALogThatNoJobHasTimeToList(t *testing.T) {
	r, memory := rig.InMemory(t)
	memory.Blobs.PageSize = 2
	s := &scene{Rig: r, t: t, table: r.NewTable("t")}
	for version := range 205 {
		if s.table.Commit("WRITE"); version%20 == 0 {
			s.table.Checkpoint()
		}
		s.Skip(time.Minute)
	}
	s.Skip(32 * day)
	s.restart(cleaning)
	s.engine.Slice = 0
	s.deliver()
	want(t, "the log's start", s.logStart(), 200)
}

func onAccount(t *testing.T, kind rig.AccountKind) (*scene, *rig.RetainingAccount) {
	s := &scene{t: t}
	r, account := rig.OnRetainingAccount(t, kind)
	s.Rig, s.table = r, r.NewTable("t")
	s.restart(settings.Text{})
	return s, account
}

func TestEmptyFoldersGoOnceNothingNeedsThem(t *testing.T) {
	s, account := onAccount(t, rig.AccountKind{Hierarchical: true, SoftDeleteDays: 3})
	s.table.Write("d=1/h=1/a.parquet", "d=2/b.parquet")
	s.table.Remove("d=1/h=1/a.parquet")
	for _, folder := range []string{"t/d=3/h=1", "t/d=4", "t/d=5/_temporary", "t/_delta_log/_sidecars", "other"} {
		account.MakeFolder(folder)
	}
	s.Skip(8 * day)
	account.MakeFolder("t/d=6")
	left := func() string { return strings.Join(account.Folders("t/d="), " ") }

	planned := s.cleanUp(vacuum.Options{Cleanup: folders})
	want(t, "folders in a dry run, and counted", [2]int64{planned.Clutter.EmptyFolders, s.Row(s.table.Table).EmptyFolders}, [2]int64{3, 4})
	s.before(intercept.Delete, "d=4/", func() { s.table.Put("d=4/late.parquet") })
	result := s.cleanUp(vacuum.Options{Delete: true, Cleanup: folders})
	want(t, "the folders", left(), "t/d=1 t/d=1/h=1 t/d=2 t/d=4 t/d=5 t/d=5/_temporary t/d=6")
	s.wantText(strings.Join(result.Notes, " "), "soft delete may need them to restore a file (2)", "orphan grace stay (1)")

	s.Skip(5 * day)
	s.cleanUp(vacuum.Options{Delete: true, Cleanup: folders})
	want(t, "the folders after soft delete", left(), "t/d=2 t/d=4 t/d=5 t/d=5/_temporary t/d=6")
	want(t, "folders in the audit", len(s.auditedDeletes(classify.Folder)), 4)
	want(t, "reclaimed files", s.CheckExact(s.table.Table).ReclaimedFiles, 1)
}

func TestADryRunShowsTheFoldersThatTheVacuumWouldEmpty(t *testing.T) {
	for title, c := range map[string]struct {
		kind    rig.AccountKind
		folders int64
	}{
		"no soft delete":              {rig.AccountKind{Hierarchical: true}, 2},
		"soft delete that is unknown": {rig.AccountKind{Hierarchical: true, DataRoleOnly: true}, 0},
	} {
		s, _ := onAccount(t, c.kind)
		s.table.Write("d=1/h=1/a.parquet", "d=2/b.parquet", "d=2/c.parquet")
		s.table.Remove("d=1/h=1/a.parquet", "d=2/c.parquet")
		s.Skip(8 * day)
		planned, done := s.cleanUp(vacuum.Options{Cleanup: folders}), s.cleanUp(vacuum.Options{Delete: true, Cleanup: folders})
		want(t, "with "+title+", planned and deleted", [2]int64{planned.Planned.Files, done.Deleted.Files}, [2]int64{2 + c.folders, 2 + c.folders})
	}
}

func TestAFlatAccountsMarkersAreOnlyCounted(t *testing.T) {
	s := newScene(t, settings.Text{})
	s.table.Write("d=1/a.parquet")
	s.Quietly(func() {
		s.Put("t/d=1/", nil)
		s.Put("t/d=2/", nil)
	})
	s.Skip(8 * day)
	result := s.cleanUp(vacuum.Options{Delete: true, Cleanup: folders})
	want(t, "planned and counted", [2]int64{result.Planned.Files, s.Row(s.table.Table).EmptyFolders}, [2]int64{0, 1})
	s.wantText(strings.Join(result.Notes, ""), "hierarchical namespace")
}

func (s *scene) undeleteAll(request engine.UndeleteRequest) engine.Undeleted {
	s.t.Helper()
	result, err := s.engine.Undelete(s.t.Context(), s.table.Table, request)
	s.Must(err)
	want(s.t, "files that stay gone", result.Count(schema.Lost).Files+result.Count(schema.Failed).Files, 0)
	return result
}

func TestUndeleteBringsBackLogFilesWhoeverDeletedThem(t *testing.T) {
	for title, kind := range map[string]rig.AccountKind{"flat": {SoftDeleteDays: 7}, "hierarchical": {SoftDeleteDays: 7, Hierarchical: true}} {
		t.Run(title, func(t *testing.T) {
			s, account := onAccount(t, kind)
			s.oldLog()
			s.Skip(32 * day)
			since := s.Now().Add(-time.Minute)
			s.table.CleanLog(2)
			s.cleanUp(vacuum.Options{Delete: true, Cleanup: logs})

			plan := s.undeleteAll(engine.UndeleteRequest{Version: new(int64(3)), DryRun: true})
			want(t, "a dry run", fmt.Sprint(plan.OnlyLog, len(plan.Files), s.logStart()), "true 3 4")
			s.undeleteAll(engine.UndeleteRequest{Version: new(int64(3))})
			s.cleanUp(vacuum.Options{Delete: true, Cleanup: logs})
			want(t, "the log's start for version 3", s.logStart(), 2)
			s.wantStored("f3.parquet", "f5.parquet")

			s.undeleteAll(engine.UndeleteRequest{Since: since})
			s.cleanUp(vacuum.Options{Delete: true, Cleanup: logs})
			want(t, "the log's start after --since", s.logStart(), 0)

			if kind.Hierarchical {
				account.RemoveFolder("t/_delta_log")
			} else {
				s.table.CleanLog(6)
			}
			s.undeleteAll(engine.UndeleteRequest{})
			row := s.CheckExact(s.table.Table)
			want(t, "the table after its log is back", fmt.Sprintln(row.Status, row.Version, row.ReclaimedBytes), "ok 5 0\n")
		})
	}
}

func TestUndeleteNeverShowsALostLogAtAnEarlierVersion(t *testing.T) {
	var failing atomic.Bool
	s, _ := onAccount(t, rig.AccountKind{SoftDeleteDays: 7, Before: func(w http.ResponseWriter, r *http.Request) bool {
		fails := failing.Load() && r.URL.Query().Get("comp") == "undelete" && strings.HasSuffix(r.URL.Path, "5.json")
		if fails {
			w.WriteHeader(http.StatusBadRequest)
		}
		return fails
	}})
	s.oldLog()
	s.deliver()
	s.table.CleanLog(6)
	failing.Store(true)
	if _, err := s.engine.Undelete(t.Context(), s.table.Table, engine.UndeleteRequest{}); err == nil || len(s.Names("t/_delta_log/0")) > 0 {
		t.Errorf("without the latest commit, undelete gave %v and left %q", err, s.Names("t/_delta_log/0"))
	}
	failing.Store(false)
	s.undeleteAll(engine.UndeleteRequest{})
	want(t, "the version", s.Row(s.table.Table).Version, 5)
}

func TestUndeleteSaysThatVersioningRedatesCommits(t *testing.T) {
	s, _ := onAccount(t, rig.AccountKind{Versioning: true})
	s.oldLog()
	s.table.CleanLog(4)
	result := s.undeleteAll(engine.UndeleteRequest{Version: new(int64(3))})
	want(t, "the warning and the log's start", fmt.Sprint(result.Redates, s.logStart()), "true 2")
}

func TestUndeleteLeavesTheLogOfAnEarlierTable(t *testing.T) {
	s, _ := onAccount(t, rig.AccountKind{SoftDeleteDays: 7, Hierarchical: true})
	s.oldLog()
	since := s.Now().Add(-time.Minute)
	s.table.CleanLog(6)
	s.Skip(time.Hour)
	s.table = s.NewTable("t")
	for _, file := range []string{"a.parquet", "b.parquet", "c.parquet", "d.parquet"} {
		s.table.Write(file)
	}
	s.Remove("t/_delta_log/00000000000000000001.json")
	result := s.undeleteAll(engine.UndeleteRequest{Since: since})
	want(t, "what came back", strings.Join(result.Paths(), " "), "_delta_log/00000000000000000001.json")
	if _, err := s.engine.Undelete(t.Context(), s.table.Table, engine.UndeleteRequest{Version: new(int64(4))}); err == nil {
		t.Error("version 4 of the earlier table came back")
	}
}
