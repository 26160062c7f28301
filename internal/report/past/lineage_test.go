package past_test

import (
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// play commits a history such as "WRITE +a; DELETE -a +a/2", where a/2 has a vector that hides 2 rows.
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

func TestTheLedgerRemembersARestoreThatTheLogHasLost(t *testing.T) {
	for _, history := range []string{"WRITE +a; DELETE -a +c; RESTORE -c +a", "WRITE +a; DELETE -a +a/2; RESTORE -a/2 +a"} {
		r, _ := rig.InMemory(t)
		s := newScene(t, r)
		s.play(history + "; WRITE +b")
		s.Deliver(s.engine)
		s.table.Checkpoint()
		s.table.CleanLog(3)
		s.afterVacuum(3, "a:restored")
	}
}
