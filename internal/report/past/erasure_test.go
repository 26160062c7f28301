package past_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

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

type scene struct {
	*rig.Rig
	t      *testing.T
	engine *engine.Engine
	table  *rig.Table
}

func newScene(t *testing.T, r *rig.Rig) *scene {
	s := &scene{r, t, r.Engine(settings.Text{Mode: "delete"}, nil), r.NewTable("t")}
	_, err := s.engine.Sweep(t.Context()) // which shows that there is an app
	r.Must(err)
	return s
}

// ask requires each file's obstacle, and how many days of waiting erase them all: 0 if none do.
func (s *scene) ask(version int64, obstacles string, days int, accepted ...int64) past.Erasure {
	s.t.Helper()
	partition, err := s.engine.Relist(s.t.Context(), s.table.Table, nil)
	s.Must(err)
	erasure, err := past.ReadErasure(s.t.Context(), s.engine.Deps, partition, version, job.Silent, accepted...)
	s.Must(err)
	var got []string
	for _, file := range erasure.Files {
		got = append(got, file.Path+" "+string(file.Obstacle))
	}
	want(s.t, "the obstacles", strings.Join(got, ", "), obstacles)
	want(s.t, "erased", erasure.Erased, obstacles == "" && len(erasure.Doubts) == 0)
	if wait := erasure.ErasedBy.Sub(s.Now()).Round(rig.Day); days == 0 && !erasure.ErasedBy.IsZero() || days > 0 && wait != time.Duration(days)*rig.Day {
		s.t.Errorf("waiting erases them by %v, want %d days from %v", erasure.ErasedBy, days, s.Now())
	}
	return erasure
}

func (s *scene) vacuum() {
	s.t.Helper()
	_, err := s.engine.Vacuum(s.t.Context(), s.table.Table, engine.Request{Options: vacuum.Options{Delete: true}})
	s.Must(err)
}

// mask commits a vector that hides 400 rows of a file.
func (s *scene) mask(path string, more ...devlake.Action) *devlake.Vector {
	vector, file := rig.Vector("", 1, 1)
	vector.Cardinality = 400
	s.table.Put(file)
	s.table.Commit("DELETE", append(more, s.table.Tombstone(path, nil), rig.Add(path, vector))...)
	return vector
}

func TestErasureFollowsRowsToTheirLastCopy(t *testing.T) {
	r, _ := rig.OnRetainingAccount(t, rig.AccountKind{SoftDeleteDays: 3})
	s := newScene(t, r)
	s.table.Write("masked.parquet", "removed.parquet", "clean.parquet")
	s.ask(0, "", 0)
	s.table.Put("old.parquet", "_change_data/1.parquet", "notes.txt")
	vector := s.mask("masked.parquet", s.table.Tombstone("removed.parquet", nil), devlake.Action{CDC: &devlake.CDC{Path: "_change_data/1.parquet"}})
	erasure := s.ask(1, "_change_data/1.parquet change-data, masked.parquet deletion-vector, old.parquet orphan, removed.parquet retention", 0)
	want(t, "the masked rows", erasure.Files[1].MaskedRows, 400)

	s.Skip(2 * rig.Day)
	s.table.Put("purged.parquet", "new.parquet")
	s.table.Commit("REORG", s.table.Tombstone("masked.parquet", vector), rig.Add("purged.parquet", nil))
	s.table.Remove("clean.parquet", "purged.parquet")
	s.ask(1, "_change_data/1.parquet change-data, masked.parquet retention, old.parquet orphan, removed.parquet retention", 7+3)
	s.Skip(8 * rig.Day)
	s.ask(1, "_change_data/1.parquet change-data, masked.parquet due, old.parquet orphan, removed.parquet due", 3)
	s.vacuum()
	s.ask(1, "_change_data/1.parquet soft-delete, masked.parquet soft-delete, old.parquet soft-delete, removed.parquet soft-delete", 3)

	s.Skip(4 * rig.Day)
	var evidence []string
	for _, file := range s.ask(1, "", 0).Deleted {
		if file.RemovedIn != nil {
			evidence = append(evidence, fmt.Sprint(file.Path, " ", *file.RemovedIn, " ", s.Now().Sub(file.DeletedAt).Round(rig.Day)))
		}
	}
	want(t, "the evidence", strings.Join(evidence, ", "), "masked.parquet 2 96h0m0s, removed.parquet 1 96h0m0s")
}

func TestErasureNamesWhatKeepsAFile(t *testing.T) {
	r, _ := rig.OnRetainingAccount(t, rig.AccountKind{})
	s := newScene(t, r)
	s.table.Write("a.parquet", "b.parquet")
	s.table.Remove("a.parquet")
	s.Skip(8 * rig.Day)
	_, err := s.engine.Pin(t.Context(), s.table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.VersionPin, Name: "p", Until: s.Now().Add(2 * rig.Day)}})
	s.Must(err)
	want(t, "the remedy", s.ask(1, "a.parquet held", 2).Files[0].Remedy, "if they may go, run `deltaledger release "+s.table.String()+" --name p`")
	_, err = s.engine.Hold(t.Context(), schema.Order{Account: s.table.Account, Tables: s.table.String(), Reason: "audit", Until: s.Now().Add(5 * rig.Day)})
	s.Must(err)
	s.ask(1, "a.parquet held", 5)
	s.Skip(6 * rig.Day)

	clone := s.NewTable("clone")
	inSource := fmt.Sprintf("abfss://%s@%s.dfs.core.windows.net/t/a.parquet", s.table.Container, s.table.Account)
	clone.Commit("CLONE", rig.Add(inSource, nil))
	_, err = s.engine.Relist(t.Context(), clone.Table, nil)
	s.Must(err)
	s.ask(1, "a.parquet held", 0)
	s.Remove("t/b.parquet")
	s.ask(1, "a.parquet blocked", 0)

	s.table = clone
	clone.Commit("DELETE", clone.Tombstone(inSource, nil))
	s.ask(1, s.table.Container+"/t/a.parquet held", 0)
	s.Remove("t/a.parquet")
	s.ask(1, "", 0)
}

func TestErasureSeesVersionsAndDeletedFolders(t *testing.T) {
	r, _ := rig.OnRetainingAccount(t, rig.AccountKind{Versioning: true})
	s := newScene(t, r)
	s.table.Write("a.parquet")
	s.table.Remove("a.parquet")
	s.ask(1, "a.parquet retention", 0)
	s.Remove("t/a.parquet")
	s.ask(1, "a.parquet versioning", 0)

	r, account := rig.OnRetainingAccount(t, rig.AccountKind{Hierarchical: true, SoftDeleteDays: 3})
	s = newScene(t, r)
	s.table.Write("day=1/a.parquet")
	s.table.Remove("day=1/a.parquet")
	account.RemoveFolder("t/day=1")
	s.ask(1, "day=1/ soft-delete", 3)
}

func TestErasureNeverSaysErasedOnDoubt(t *testing.T) {
	r, _ := rig.OnRetainingAccount(t, rig.AccountKind{Before: func(w http.ResponseWriter, r *http.Request) bool {
		denied := strings.Contains(r.URL.Query().Get("include"), "deleted")
		if denied {
			rig.Refuse(w, http.StatusForbidden, "AuthorizationPermissionMismatch")
		}
		return denied
	}})
	s := newScene(t, r)
	s.table.Write("a.parquet")
	want(t, "erased, though deleted files cannot be listed", s.ask(0, "", 0).Erased, false)

	r, _ = rig.InMemory(t)
	s = newScene(t, r)
	s.table.Commit("CLONE", rig.Add("dbfs:/mnt/x/a.parquet", nil))
	s.table.Commit("DELETE", s.table.Tombstone("dbfs:/mnt/x/a.parquet", nil))
	want(t, "erased, though the file is behind a mount", s.ask(1, "", 0).Erased, false)

	r, _ = rig.InMemory(t)
	s = newScene(t, r)
	s.table.Write("a.parquet", "b.parquet")
	vector := s.mask("b.parquet", s.table.Tombstone("a.parquet", nil))
	s.table.Commit("RESTORE", rig.Add("a.parquet", nil), s.table.Tombstone("b.parquet", vector), rig.Add("b.parquet", nil))
	s.ask(1, "a.parquet restored, b.parquet restored", 0)
	s.table.Rewrite("OPTIMIZE", []string{"a.parquet", "b.parquet"}, []string{"c.parquet"})
	s.Skip(8 * rig.Day)
	s.vacuum()
	want(t, "erased, though the rows were restored and compacted", s.ask(1, "c.parquet restored", 0).Erased, false)
}

func TestErasurePromisesOnlyWhatAnAppWillDo(t *testing.T) {
	r, _ := rig.InMemory(t)
	s := &scene{r, t, r.Engine(settings.Text{Mode: "delete"}, nil), r.NewTable("t")}
	s.table.Write("a.parquet", "b.parquet", "c.parquet")
	s.table.Remove("a.parquet", "b.parquet", "c.parquet")
	under := func(rule, obstacle string, days int) past.Erasure {
		t.Helper()
		_, _, err := s.engine.ApplyPolicy(t.Context(), []byte("rules: [{tables: lake/t, "+rule+"}]"), "ann", false)
		r.Must(err)
		return s.ask(1, strings.ReplaceAll("a.parquet X, b.parquet X, c.parquet X", "X", obstacle), days)
	}
	want(t, "the outlook names the app", strings.HasPrefix(under("owner: crm", "retention", 0).Outlook, "No app"), true)
	_, err := s.engine.Sweep(t.Context())
	r.Must(err)
	under("owner: crm", "retention", 7)
	under("maxDeleteFilesPerDay: 1", "retention", 9)
	under(fmt.Sprint("maxDeleteBytesPerDay: ", 2*rig.FileBytes), "retention", 8)
	under(fmt.Sprint("maxDeleteBytesPerDay: ", rig.FileBytes-1), "blocked", 0)
	want(t, "the remedy names the rule", strings.Contains(under("mode: dry-run", "retention", 0).Files[0].Remedy, "change that rule"), true)
}

func TestErasureOpensACommitAgainOnlyIfItNamesAFileConcerned(t *testing.T) {
	r, table := longLog(t)
	r.Remove("t/orphan.parquet")
	var calls intercept.Recorder
	s := &scene{r, t, r.Engine(settings.Text{Mode: "delete"}, calls.Hook), table}
	r.Sweep(s.engine)
	_, err := s.engine.Relist(t.Context(), table.Table, nil)
	r.Must(err)
	calls.Take()
	s.ask(100, "", 0)
	wantCommitReads(t, &calls, 1000+101+20)
}
