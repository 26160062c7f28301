package past

import (
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/deltaledger/deltaledger/delta"
)

// rowSet has a bit for each row.
type rowSet = uint64

// model is a table that knows which rows each file has. A version maps its files to the rows that their vectors hide.
type model struct {
	*rand.Rand
	rows     map[string]rowSet
	versions []map[string]rowSet
	commits  []*delta.Commit
	// deleted are the rows that each version deleted.
	deleted []rowSet
	written int
}

func (m *model) newFile(rows rowSet) string {
	name := fmt.Sprint("f", len(m.rows))
	m.rows[name] = rows
	return name
}

// step commits one random operation. Each of few predicates takes one row.
func (m *model) step() {
	old := m.versions[len(m.versions)-1]
	live, commit, deleted := maps.Clone(old), new(delta.Commit), rowSet(0)
	switch row := rowSet(1) << m.IntN(6); m.IntN(7) {
	case 0:
		if commit.Operation = "WRITE"; m.written < 6 {
			live[m.newFile(7<<m.written)], m.written = 0, m.written+3
		}
	case 1, 2, 3:
		commit.Operation, commit.Predicate = []string{"DELETE", "DELETE", "MERGE", "UPDATE"}[m.IntN(4)], fmt.Sprintf("id#%d = %d", m.IntN(99), row)
		for _, name := range slices.Sorted(maps.Keys(old)) {
			shown, keep := m.rows[name]&^old[name], rowSet(0)
			if shown&row == 0 {
				continue
			}
			if commit.ChangeData = []delta.Action{{Path: m.newFile(row)}}; commit.Operation == "UPDATE" {
				keep = row
			}
			if deleted = row &^ keep; m.IntN(2) == 0 {
				live[name] |= row
			} else {
				delete(live, name)
				keep |= shown &^ row
			}
			if keep != 0 {
				live[m.newFile(keep)] = 0
			}
		}
	case 4:
		var moved rowSet
		for _, name := range slices.Sorted(maps.Keys(old)) {
			if m.IntN(3) > 0 {
				moved |= m.rows[name] &^ old[name]
				delete(live, name)
			}
		}
		if commit.Operation = "OPTIMIZE"; moved != 0 {
			live[m.newFile(moved)] = 0
		}
	default:
		commit.Operation, live = "RESTORE", m.versions[m.IntN(len(m.versions))]
	}
	commit.Position.Version, commit.Removes, commit.Adds = int64(len(m.commits)), changed(old, live), changed(live, old)
	m.versions, m.commits, m.deleted = append(m.versions, live), append(m.commits, commit), append(m.deleted, deleted)
}

func changed(in, notIn map[string]rowSet) (actions []delta.Action) {
	for _, name := range slices.Sorted(maps.Keys(in)) {
		if hidden, has := notIn[name]; !has || hidden != in[name] {
			actions = append(actions, delta.Action{Path: name, MaskedRows: int64(bits.OnesCount64(in[name])), DataChange: true})
		}
	}
	return actions
}

// Files that were already dead, or masked, at the asked version count without the lineage. It must find all the others.
func TestTheLineageMissesNoFileThatHasADeletedRow(t *testing.T) {
	for seed := range uint64(4000) {
		m := &model{Rand: rand.New(rand.NewPCG(seed, 1)), rows: map[string]rowSet{}, versions: []map[string]rowSet{{}}}
		for range 14 {
			m.step()
		}
		asked, deleted := m.IntN(len(m.commits)), rowSet(0)
		for _, rows := range m.deleted[:asked+1] {
			deleted |= rows
		}
		then := m.versions[asked+1]
		l := &lineage{asked: int64(asked), overlapEnds: int64(asked), isColumn: map[string]bool{"id": true}, files: map[string]*trail{}}
		l.then = func(path string) (file delta.File, _ bool) {
			if _, live := then[path]; live {
				file.Uses = make([]delta.Use, 1)
			}
			return file, file.Live()
		}
		for _, commit := range m.commits {
			l.apply(commit)
		}
		for name, rows := range m.rows {
			_, wasLive := then[name]
			trail := l.of(name)
			counts := trail.holds() || !wasLive && !trail.later
			if rows&deleted != 0 && !counts {
				for _, c := range m.commits {
					t.Log(c.Position.Version, c.Operation, c.Predicate, c.Removes, c.Adds)
				}
				t.Fatalf("seed %d: %s has rows that were deleted by version %d", seed, name, asked)
			}
		}
	}
}
