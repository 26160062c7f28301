//go:build conformance

package conformance

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// step is something that an engine or its operator does. Take reports whether the moment allowed it.
type step struct {
	name             string
	take             func(*workload) bool
	sparkOnly, opens bool
}

var steps = []step{
	{name: "append", take: plain("append"), opens: true},
	{name: "overwrite", take: plain("overwrite")},
	{name: "MERGE", take: plain("merge"), opens: true},
	{name: "DELETE", take: plain("delete")},
	{name: "DELETE with vectors", take: plain("delete_with_vectors"), sparkOnly: true, opens: true},
	{name: "OPTIMIZE", take: plain("optimize")},
	{name: "REPLACE", take: plain("replace")},
	{name: "schema change", take: plain("change_schema")},
	{name: "failed write", take: plain("fail")},
	{name: "log clean-up", take: plain("clean_log")},
	{name: "RESTORE", take: (*workload).restore},
	{name: "own VACUUM", take: (*workload).ownVacuum},
	{name: "shallow clone", take: (*workload).clone, sparkOnly: true, opens: true},
	{name: "stream", take: (*workload).runStream, sparkOnly: true, opens: true},
	{name: "stream", take: (*workload).runStream, sparkOnly: true},
	{name: "pin", take: (*workload).pinVersion, opens: true},
	{name: "feed reader", take: (*workload).moveReader, opens: true},
	{name: "release", take: (*workload).releaseOne},
}

// pin is on one version, or on the change feed from that version on.
type pin struct {
	name    string
	table   *table
	version int64
	feed    bool
}

// stream is a Spark stream that is stopped.
type stream struct {
	table      *table
	checkpoint string
	// next is what it would read on resuming.
	next *reading
}

// anyTable favours the source, whose dead files are those that a clone may need.
func (w *workload) anyTable() *table {
	return choose(w, w.tables[0], w.tables[0], choose(w, w.tables...))
}

func plain(op string) func(*workload) bool {
	return func(w *workload) bool {
		return w.write(w.anyTable(), request{Op: op})
	}
}

func (w *workload) restore() bool {
	t := w.anyTable()
	older := slices.DeleteFunc(w.keptVersions(t, w.clock.now()), func(r *reading) bool { return r.Version == t.latest() })
	if len(older) == 0 {
		return false
	}
	// With a feed and column mapping, Spark does not go back past a change of columns.
	return w.write(t, request{Op: "restore", Version: choose(w, older...).Version}, "DELTA_BLOCK_COLUMN_MAPPING_AND_CDC_OPERATION")
}

// ownVacuum spares a table that has a clone or a stream, which the engine would break.
func (w *workload) ownVacuum() bool {
	t := w.tables[len(w.tables)-1]
	if w.stream != nil && w.stream.table == t {
		return false
	}
	w.release(func(p pin) bool { return p.table == t })
	w.write(t, request{Op: "vacuum"})
	for _, v := range t.versions { // delta-rs may take change data of any age
		v.changes.tried = false
	}
	return true
}

// clone makes the clone, or makes it anew.
func (w *workload) clone() bool {
	source := w.tables[0]
	if len(w.tables) == 1 {
		properties := maps.Clone(source.properties)
		if properties["delta.columnMapping.mode"] != "" { // Spark does not clone both
			delete(properties, "delta.enableChangeDataFeed")
		}
		w.tables = append(w.tables, &table{path: "sales/clone", retention: source.retention, properties: properties})
	}
	clone := w.tables[1]
	if len(clone.versions) > 0 { // Spark clones only over an empty table
		w.write(clone, request{Op: "empty"})
	}
	w.write(clone, request{Op: "clone", Other: w.address(source.path)})
	return true
}

// runStream resumes the stream or starts one, and stops it once it has caught up.
func (w *workload) runStream() bool {
	if w.webhook == "" {
		return false
	}
	if w.canResume() {
		w.resumeStream()
		return true
	}
	s := &stream{table: w.anyTable(), checkpoint: fmt.Sprint("checkpoints/", len(w.story))}
	s.next = &reading{table: s.table, request: request{Op: "peek", Other: w.address(s.checkpoint)}}
	w.stream = s
	w.runBatch()
	w.order("pin", w.address(s.table.path), "--name", "stream", "--stream", w.address(s.checkpoint))
	if choose(w, true, true, false) { // a checkpoint of one batch does not say where it began, so everything is kept for it
		w.write(s.table, request{Op: "append"})
		if w.canResume() { // the append may have set off a log clean-up
			w.resumeStream()
		}
	}
	return true
}

func (w *workload) runBatch() reply {
	s := w.stream
	w.tell("%s: the stream %s runs", s.table.path, s.checkpoint)
	got := w.need(s.table, request{Op: "resume", Other: w.address(s.checkpoint)})
	s.next.tried = false
	w.lake.look()
	return got
}

func (w *workload) resumeStream() {
	w.compare(w.stream.next, w.runBatch())
	w.counts["stream resumed"]++
}

// canResume reports whether there is a stream. It ends one that its own engine has broken, as by REPLACE or log clean-up.
func (w *workload) canResume() bool {
	if w.stream != nil && !w.note(w.stream.next) {
		w.endStream()
	}
	return w.stream != nil
}

func (w *workload) endStream() {
	w.order("release", "--name", "stream")
	w.lake.removeFolder(w.stream.checkpoint)
	w.stream = nil
}

func (w *workload) pinVersion() bool {
	t := w.anyTable()
	return w.pin(pin{name: fmt.Sprint("pin", len(w.story)), table: t, version: choose(w, w.keptVersions(t, w.clock.now())...).Version}, "--version")
}

// moveReader is a batch reader of the change feed, which has caught up but for the last commit.
func (w *workload) moveReader() bool {
	t := w.anyTable()
	if !t.hasFeed() || !t.isRecent(t.latest(), w.clock.now()) {
		return false
	}
	return w.pin(pin{name: "reader", table: t, version: t.latest(), feed: true}, "--from-version")
}

func (w *workload) pin(p pin, flag string) bool {
	if w.webhook == "" {
		return false
	}
	w.release(func(other pin) bool { return other.name == p.name && other.table != p.table })
	w.order("pin", w.address(p.table.path), "--name", p.name, flag, strconv.FormatInt(p.version, 10))
	w.pins = append(slices.DeleteFunc(w.pins, func(other pin) bool { return other.name == p.name }), p)
	return true
}

func (w *workload) releaseOne() bool {
	if len(w.pins) == 0 {
		return false
	}
	chosen := choose(w, w.pins...)
	w.release(func(p pin) bool { return p == chosen })
	return true
}

func (w *workload) release(matches func(pin) bool) {
	for _, p := range w.pins {
		if matches(p) {
			w.order("release", "--name", p.name)
		}
	}
	w.pins = slices.DeleteFunc(w.pins, matches)
}

func (w *workload) order(args ...string) {
	w.tell("deltaledger %v", args)
	w.product.do(args...)
}
