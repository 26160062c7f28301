package simulation

import (
	"slices"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

type checkpoint struct {
	version int64
	// lacks are the files that it should have, and does not.
	lacks fileSet
}

func (t *table) checkpointed() bool {
	return len(t.checkpoints) > 0 && t.checkpoints[len(t.checkpoints)-1].version == t.Version
}

// lie writes a checkpoint that loses live files. Later ones are made from it, and so lack them too.
func (w *world) lie(t *table, n int) {
	live := t.live()
	if len(live) == 0 || t.checkpointed() {
		return
	}
	lost, repeatedPart := live[n%len(live):][:1], n%3 == 1
	if repeatedPart {
		lost = live[len(live)/2:]
	} else if i := slices.IndexFunc(live, func(add devlake.Add) bool { return add.DeletionVector != nil }); i >= 0 {
		lost = live[i:][:1] // the remove that came with it stays
	}
	for _, add := range lost {
		t.omitted[rig.KeyOf(add.Path, add.DeletionVector)] = true
	}
	w.checkpoint(t, repeatedPart)
}

func (w *world) checkpoint(t *table, repeatedPart bool) {
	if t.checkpointed() {
		return
	}
	written := checkpoint{t.Version, fileSet{}}
	rows := slices.DeleteFunc(t.State(), func(row devlake.Action) bool {
		omitted := row.Add != nil && t.omitted[rig.KeyOf(row.Add.Path, row.Add.DeletionVector)]
		if omitted {
			t.note(written.lacks, row.Add.Path, row.Add.DeletionVector)
		}
		return omitted
	})
	if t.checkpoints = append(t.checkpoints, written); repeatedPart {
		t.CheckpointOf(rows, rows[2:]) // without the protocol and the metadata
	} else {
		t.CheckpointOf(rows)
	}
}

// acceptCheckpoint takes in the rebuild of one table, by which a person gives up what only the ledger holds against its checkpoint.
func (w *world) acceptCheckpoint(place string) {
	if t := w.tables[place]; t != nil && t.misleads() {
		t.from = t.oldest
	}
}

func (t *table) cleanLog(n int) {
	if len(t.checkpoints) == 0 {
		return
	}
	t.oldest = max(t.oldest, t.checkpoints[n%len(t.checkpoints)].version)
	if t.CleanLog(t.oldest); t.through < t.oldest-1 { // with commits that the ledger had yet to read
		t.from = t.oldest
	}
}

// lacking returns what the checkpoint that a version is read from has lost.
func (t *table) lacking(version int64) (lacks fileSet) {
	for _, c := range t.checkpoints {
		if c.version <= version {
			lacks = c.lacks
		}
	}
	return lacks
}
