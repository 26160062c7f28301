package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
)

// These writes change what a table is, or seem to.

// newIdentity is what a REPLACE writes into the same log.
func (w *world) newIdentity(t *table) []devlake.Action {
	t.Meta.ID, t.Meta.CreatedTime = fmt.Sprintf("replaced-%d", w.next()), time.Now().UnixMilli()
	t.ids = append(t.ids, t.Meta.ID)
	return []devlake.Action{{MetaData: t.Meta}}
}

// replaceByClone makes a table a clone of its source, or else of the first place's table: in the same log, or in a new one.
func (w *world) replaceByClone(t *table, n int) {
	source := w.tables[cmp.Or(t.source, places[0])]
	if source == nil || t.Contains(source.Table.Table) {
		return
	}
	if mounted := n >= 12; n%2 == 0 {
		w.clone(t, source, mounted, append(w.newIdentity(t), t.removing(t.live())...)...)
	} else {
		w.drop(t, 1)
		anew := w.newTable(t.Path, false)
		anew.silent, anew.changedAt = t.silent, t.changedAt
		w.clone(anew, source, mounted)
	}
}

// redirect gives a table the feature, and puts a redirect in force or takes it away.
func (t *table) redirect(inForce bool) {
	const feature = "redirectWriterOnly-preview"
	delete(t.Meta.Configuration, "delta."+feature)
	if t.redirectedAt = (time.Time{}); inForce {
		t.Meta.Configuration["delta."+feature] = `{"type":"PathBasedRedirect","state":"REDIRECT-READY","spec":"{\"destPath\":\"` + lakeURL + `/elsewhere\"}"}`
		t.redirectedAt = time.Now()
	}
	protocol := &devlake.Protocol{MinReaderVersion: 1, MinWriterVersion: 7, WriterFeatures: []string{feature}}
	t.commit("SET TBLPROPERTIES", devlake.Action{MetaData: t.Meta}, devlake.Action{Protocol: protocol})
}

// makeUnreadable drops a table, and leaves a log in its place that no engine can read.
func (w *world) makeUnreadable(t *table) {
	w.drop(t, 1)
	w.Put(t.Prefix()+devlake.CommitPath(0), []byte("not a commit"))
}

func (w *world) isUnreadable(place string) bool {
	return w.tables[place] == nil && w.exists(place+"/"+devlake.CommitPath(0))
}

// clearUnreadable makes room for a new log. Only now can anybody tell that the earlier ones are gone.
func (w *world) clearUnreadable(place string) {
	if !w.isUnreadable(place) {
		return
	}
	w.Remove(place + "/" + devlake.CommitPath(0))
	w.denied = true
	for _, t := range w.dropped {
		if t.Path == place {
			t.droppedAt = time.Now()
		}
	}
}

// expireLog writes a checkpoint, and cleans up as an engine with that log retention does.
func (w *world) expireLog(t *table, retention time.Duration) {
	w.checkpoint(t, false)
	for i, c := range slices.Backward(t.checkpoints) {
		if time.Since(t.versions[c.version].at) >= retention {
			t.cleanLog(i)
			return
		}
	}
}
