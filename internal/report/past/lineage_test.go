package past_test

import (
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// play commits a history such as "WRITE +a; DELETE -a +a/2", where a/2 has a vector that hides 2 rows.
// A predicate may follow the operation, as in DELETE:id=1.
func (s *scene) play(history string) {
	for commit := range strings.SplitSeq(history, "; ") {
		words := strings.Fields(commit)
		var actions []devlake.Action
		for _, word := range words[1:] {
			name, rows, masked := strings.Cut(word[1:], "/")
			var vector *devlake.Vector
			if masked {
				vector = &devlake.Vector{StorageType: "i", PathOrInlineDv: rows, Cardinality: int64(rows[0] - '0')}
			}
			if name += ".parquet"; word[0] == '-' {
				actions = append(actions, s.table.Tombstone(name, vector))
				continue
			}
			if len(s.Names(s.table.Prefix()+name)) == 0 {
				s.table.Put(name)
			}
			actions = append(actions, rig.Add(name, vector))
		}
		if operation, predicate, has := strings.Cut(words[0], ":"); has {
			words[0] = operation
			info := &devlake.CommitInfo{Operation: operation, OperationParameters: map[string]string{"predicate": `["` + predicate + `"]`}}
			actions = append(actions, devlake.Action{CommitInfo: info})
		}
		if words[0] == "UPSERT" {
			words[0] = "MERGE"
			actions = append(actions, devlake.Action{CommitInfo: &devlake.CommitInfo{Operation: "MERGE", OperationMetrics: map[string]string{"numTargetRowsDeleted": "0"}}})
		}
		s.table.Commit(words[0], actions...)
	}
}

// afterVacuum asks once all that can go has gone.
func (s *scene) afterVacuum(version int64, obstacles string) past.Erasure {
	s.t.Helper()
	s.Deliver(s.engine)
	s.Skip(8 * rig.Day)
	s.vacuum()
	return s.ask(version, strings.ReplaceAll(obstacles, ":", ".parquet "), 0)
}

func TestErasureFollowsRowsThatComeBackOrAreCopied(t *testing.T) {
	const latest, undone = -1, "WRITE +a +b; DELETE -a +c; RESTORE -c +a"
	for _, c := range []struct {
		history   string
		version   int64
		obstacles string
	}{
		{undone, latest, "a:restored"},
		{undone + "; OPTIMIZE -a -b +d; UPDATE -d +e; UPSERT -e +f", latest, "f:restored"},
		{undone + "; OPTIMIZE -a +d", 2, "d:restored"},
		{undone + "; DELETE -b +d", latest, "a:restored"},
		{undone + "; DELETE -a +d", latest, ""},
		{undone + "; RESTORE -a +c", latest, ""},
		{"WRITE +a; DELETE -a; WRITE +a", latest, "a:restored"},
		{"WRITE +a; DELETE -a +a/2; RESTORE -a/2 +a", latest, "a:restored"},
		{"WRITE +a; DELETE -a +a/2; CLONE -a/2 +a", latest, "a:restored"},
		{"WRITE +a; DELETE -a +a/2; RESTORE -a/2 +a; DELETE -a +a/2", latest, "a:deletion-vector"},
		{"WRITE +a; DELETE -a +a/1; DELETE -a/1 +a/2; RESTORE -a/2 +a/1; REORG -a/1 +b", latest, "b:restored"},
		{"WRITE +a; DELETE -a +a/2; REORG -a/2 +b; RESTORE -b +a/2", 2, "a:deletion-vector"},
		{"WRITE +a +b; OPTIMIZE -a +c; OPTIMIZE -b +d; DELETE -c +e; RESTORE -d -e +a +b", latest, "a:restored"},
		{"WRITE +a; WRITE +b; OPTIMIZE -a -b +c; RESTORE -c +a", latest, ""},
		{"WRITE +a; UPSERT -a +b; RESTORE -b +a", latest, ""},
		{"WRITE +a; DELETE -a +b; DELETE -b +c; RESTORE -c +b", 1, ""},
		{"WRITE +a; OPTIMIZE -a +b; RESTORE -b +a; DELETE -a +c; RESTORE -c +b", latest, "b:restored"},
		// Only the same statement is taken to delete the same rows.
		{"WRITE +a; DELETE:id#7L=1 -a +c; RESTORE -c +a; DELETE:id#90L=1 -a +d", latest, ""},
		{"WRITE +a; DELETE:id#7L=1 -a +c; RESTORE -c +a; DELETE:id#90L=1 -a +d", 1, ""},
		{"WRITE +a; DELETE:id#7L=1 -a +c; RESTORE -c +a; DELETE:id#90L=2 -a +d", latest, "d:restored"},
		{"WRITE +a; DELETE:id=1 -a +a/1; RESTORE -a/1 +a; DELETE:id=2 -a +a/1; REORG -a/1 +b", latest, "b:restored"},
		{"WRITE +a; DELETE:id=1 -a +b; DELETE:id=2 -b +c; RESTORE -c +a; DELETE:id=1 -a +d", latest, "d:restored"},
		{"WRITE +a; DELETE:id=A#1 -a +c; RESTORE -c +a; DELETE:id=A#2 -a +d", latest, "d:restored"},
		{"WRITE +a; MERGE:id=id -a +c; RESTORE -c +a; MERGE:id=id -a +d", latest, "d:restored"},
		{"WRITE +a; DELETE:id=1 -a +c; RESTORE -c +a; WRITE -a +d", latest, "d:restored"},
		{"WRITE +a; DELETE:id=1 -a +c; RESTORE -c +a; DELETE -a; WRITE +d", latest, ""},
		{"WRITE +a; WRITE -a +c; RESTORE -c +a; WRITE -a +d", latest, ""},
		{"WRITE +a +b; OPTIMIZE -a -b +c; DELETE:id=1 -c +d; RESTORE -d +a +b; DELETE:id=1 -a +e", latest, ""},
		// An OPTIMIZE that overlaps the DELETE.
		{"WRITE +a +b; DELETE -a +a/2; OPTIMIZE -a/2 -b +c/2", 1, "c:deletion-vector"},
		{"WRITE +a +b; DELETE -a; OPTIMIZE -b +c/2", 1, "c:deletion-vector"},
		{"WRITE +a +b; DELETE -a +a/2; OPTIMIZE -a/2 -b +c/2; REORG -c/2 +d", 1, ""},
		{"WRITE +a +b; DELETE -a +c; DELETE -c +c/2", 1, ""},
	} {
		t.Run(c.history, func(t *testing.T) {
			r, _ := rig.InMemory(t)
			s := newScene(t, r)
			if s.play(c.history); c.version == latest {
				c.version = s.table.Version
			}
			want(t, "erased", s.afterVacuum(c.version, c.obstacles).Erased, c.obstacles == "")
		})
	}
}

func TestARestoreThatWasMeantCanBeAccepted(t *testing.T) {
	r, _ := rig.InMemory(t)
	s := newScene(t, r)
	s.play("WRITE +a +b; DELETE:oops -a; RESTORE +a; OPTIMIZE -a -b +c; DELETE:id=1 -c +d")
	remedy := s.afterVacuum(4, "d:restored").Files[0].Remedy
	want(t, "that the remedy has both ways", strings.Contains(remedy, "as version 1;") && strings.HasSuffix(remedy, "--accept-restore 2"), true)
	s.ask(4, "d.parquet restored", 0, 1, 3)
	want(t, "that the answer says so", strings.Contains(s.ask(4, "", 0, 2).Summary, ", apart from what version 2 restored, are erased"), true)
}

func TestAFileThatNoCommitNamesMayHoldTheRows(t *testing.T) {
	r, _ := rig.InMemory(t)
	s := newScene(t, r)
	s.play("WRITE +a; DELETE -a +b")
	s.Remove("t/a.parquet")
	s.Skip(time.Hour)
	s.table.Put("failed-optimize.parquet", "export/old.parquet")
	s.Skip(2 * rig.Day)
	s.table.Put("later.parquet")
	s.ask(1, "failed-optimize.parquet orphan", 5)

	r, _ = rig.InMemory(t)
	s = newScene(t, r)
	s.table.Write("x7/a.parquet")
	s.table.Rewrite("DELETE", []string{"x7/a.parquet"}, []string{"b.parquet"})
	s.Skip(40 * rig.Day)
	s.table.Write("c.parquet")
	s.table.Checkpoint()
	s.table.CleanLog(2)
	s.ask(2, "x7/a.parquet orphan", 0) // in a folder that the log no longer shows to be the table's
}

func TestTheLedgerRemembersARestoreThatTheLogHasLost(t *testing.T) {
	for _, history := range []string{"WRITE +a; DELETE -a +c; RESTORE -c +a", "WRITE +a; DELETE -a +a/2; RESTORE -a/2 +a", "WRITE +a; OPTIMIZE -a +c; DELETE -c; RESTORE +a"} {
		r, _ := rig.InMemory(t)
		s := newScene(t, r)
		s.play(history + "; WRITE +b")
		s.Deliver(s.engine)
		s.table.Checkpoint()
		s.table.CleanLog(s.table.Version)
		s.afterVacuum(s.table.Version, "a:restored")
	}
}
