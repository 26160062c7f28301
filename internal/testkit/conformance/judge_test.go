//go:build conformance

package conformance

import (
	"path"
	"slices"
	"strings"
	"time"
)

func (w *workload) try(t *table, r request) reply {
	r.Table, r.Properties = w.address(t.path), t.properties
	return w.engine.ask(w.T, r)
}

func (w *workload) need(t *table, r request) reply {
	w.Helper()
	answer := w.try(t, r)
	if answer.Error != "" {
		w.Fatalf("%s: %s of version %d failed: %.3000s", t.path, r.Op, r.Version, answer.Error)
	}
	return answer
}

// judge reads everything again if we have deleted something. The dry run, Spark's slowest request, also waits for that or for the end.
func (w *workload) judge() {
	vacuumed := w.judged < len(w.deleted)
	if vacuumed {
		w.judged = len(w.deleted)
		w.counts["vacuums judged"]++
		w.rereadAll()
	}
	for _, t := range w.adopted() {
		ours := w.product.files(w.address(t.path))
		if strings.Contains(ours.Blockers, "moved") && w.bringPins(t) {
			w.order("sync", w.address(t.path))
			w.counts["pins brought to a moved table"]++
			w.wait(time.Hour) // sync deletes nothing, so the app has its turn, and is judged then
			return
		}
		w.checkFigures(t, ours)
		if vacuumed || w.ending {
			w.checkDryRun(t, ours)
		}
	}
}

func (w *workload) adopted() []*table {
	return slices.DeleteFunc(slices.Clone(w.tables), func(t *table) bool { return inSandbox(t.path) })
}

func (w *workload) rereadAll() {
	for _, r := range w.promised(w.clock.now()) {
		w.compare(r, w.need(r.table, r.request))
	}
}

func (w *workload) checkFigures(t *table, ours row) {
	if t.detail == nil || t.detail.Version != t.latest() {
		t.detail = new(w.need(t, request{Op: "detail"}))
	}
	theirs := *t.detail
	same := ours.Version == theirs.Version && ours.LogicalFiles == theirs.Files && ours.LogicalBytes == theirs.Bytes
	if !same || ours.Status != "ok" {
		w.Fatalf("%s: the engine says %+v, and the ledger %+v", t.path, theirs, ours)
	}
	w.counts["figures compared"]++
}

// checkDryRun wants a cause for each file that the engine would delete and we have not.
func (w *workload) checkDryRun(t *table, ours row) {
	stored := w.unneeded(t, t)
	if len(stored) == 0 {
		return
	}
	listed := fileNames(w.need(t, request{Op: "dry_run"}).Lines)
	for _, name := range stored {
		if !slices.Contains(listed, path.Base(name)) {
			continue
		}
		f := ours.find(t, name)
		if f.KeptBy == "" {
			w.Errorf("the engine would delete %s, which we keep for no cause: %+v", name, f)
		}
		unpinned := f.KeptBy == "stream" && (w.stream == nil || !w.stream.isPinned())
		if unpinned && !strings.Contains(ours.Attention, "stream-behind") {
			w.Errorf("%s is kept for a stream that has no pin, and the attention is %q", name, ours.Attention)
		}
		w.counts["in the engine's dry run, and kept by "+f.KeptBy]++
	}
}

// unneeded returns the files in a table's folder that the current version of none of the readers needs.
func (w *workload) unneeded(t *table, readers ...*table) []string {
	var needed []string
	for _, reader := range readers {
		needed = append(needed, fileNames(w.need(reader, request{Op: "needs"}).Lines)...)
	}
	return slices.DeleteFunc(w.lake.data(t.path), func(name string) bool { return slices.Contains(needed, path.Base(name)) })
}

// fileNames cuts paths down to their last part, which has a UUID and no character that an engine would escape.
func fileNames(paths []string) (names []string) {
	for _, p := range paths {
		names = append(names, path.Base(p))
	}
	return names
}

func (r row) find(t *table, name string) file {
	for _, f := range r.Files {
		if t.path+"/"+f.Path == name {
			return f
		}
	}
	return file{}
}

// finish ends every pin and stream and waits out every period. Then only what the current versions need may be left.
func (w *workload) finish() {
	w.ending = true
	w.wait(w.tables[0].retention + day)
	w.release(func(pin) bool { return true })
	if w.canResume() {
		w.resumeStream()
		w.endStream()
	}
	rest := 2*w.tables[0].retention + 2*day
	if len(w.lake.under(sandbox+"checkpoints")) > 0 {
		rest = max(rest, streamGrace+day)
	}
	w.wait(rest)

	for _, t := range w.adopted() {
		dead := w.unneeded(t, w.tables...)
		ours := w.product.files(w.address(t.path))
		older := slices.ContainsFunc(dead, func(name string) bool { return ours.find(t, name).KeptBy == "older-than-table" })
		if older && strings.Contains(ours.Attention, "stuck") { // a person has been told, and takes the way out
			w.order("vacuum", w.address(t.path), "--older-files")
			w.counts["freed by --older-files"]++
			w.noteDeletes()
			w.rereadAll()
			dead = w.unneeded(t, w.tables...)
		}
		for _, name := range dead {
			w.Errorf("the dead file %s is left, with the attention %q: %+v", name, ours.Attention, ours.find(t, name))
		}
	}
}
