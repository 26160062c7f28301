//go:build conformance

package conformance

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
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
	{name: "move", take: (*workload).move},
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
	givenAt string // the table's path at the time
}

// stream is a Spark stream that is stopped.
type stream struct {
	table      *table
	checkpoint string
	pinnedAt   string // the table's path at the time, or empty if nobody pinned it
	// next is what it would read on resuming.
	next *reading
}

// streamGrace is how long after its last batch a stream that nobody pinned is protected.
const streamGrace = 30 * day

func (s *stream) isPinned() bool { return s.pinnedAt != "" }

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
		w.tables = append(w.tables, &table{path: choose(w, "sales/", sandbox, sandbox) + "clone", retention: source.retention, logRetention: source.logRetention, properties: properties})
	}
	clone := w.tables[1]
	if len(clone.versions) > 0 { // Spark clones only over an empty table
		w.write(clone, request{Op: "empty"})
	}
	w.write(clone, request{Op: "clone", Other: w.address(source.path)})
	if inSandbox(clone.path) {
		w.counts["shallow clone, unannounced"]++
	}
	return true
}

// move takes the clone elsewhere, or the source if no clone names its path. Nobody tells us, and the pins stay as they were given.
func (w *workload) move() bool {
	t, folder := w.tables[0], "sales/"
	if len(w.tables) > 1 {
		t, folder = w.tables[1], choose(w, "sales/", sandbox)
	}
	to := fmt.Sprint(folder, "moved", w.pick)
	w.tell("%s moves to %s", t.path, to)
	w.lake.moveFolder(t.path, to)
	t.path = to
	return true
}

// runStream resumes the stream or starts one, and stops it once it has caught up.
func (w *workload) runStream() bool {
	if w.canResume() {
		w.resumeStream()
		return true
	}
	s := &stream{table: w.anyTable(), checkpoint: fmt.Sprint("checkpoints/", len(w.story))}
	if w.webhook == "" || inSandbox(s.table.path) || choose(w, true, false) {
		s.checkpoint = sandbox + s.checkpoint
		w.counts["stream, with no pin"]++
	}
	s.next = &reading{table: s.table, request: request{Op: "peek", Other: w.address(s.checkpoint)}}
	w.stream = s
	w.runBatch()
	if !inSandbox(s.checkpoint) {
		w.pinStream()
	}
	if choose(w, true, true, false) { // a checkpoint of one batch does not say where it began, so everything is kept for it
		w.write(s.table, request{Op: "append"})
		if w.canResume() { // the append may have set off a log clean-up
			w.resumeStream()
		}
	}
	return true
}

func (w *workload) pinStream() {
	s := w.stream
	s.pinnedAt = s.table.path
	w.order("pin", w.address(s.pinnedAt), "--name", "stream", "--stream", w.address(s.checkpoint))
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

// outlivesGrace reports whether the stream will have lost its protection by then.
func (w *workload) outlivesGrace(then time.Time) bool {
	s := w.stream
	return s != nil && !s.isPinned() && then.Sub(w.lake.lastWrite(s.checkpoint+"/offsets")) > streamGrace
}

// endStream leaves the checkpoint of a stream that has no pin where it is, as people do.
func (w *workload) endStream() {
	w.tell("the stream %s ends", w.stream.checkpoint)
	if w.stream.isPinned() {
		w.order("release", "--name", "stream")
		w.lake.removeFolder(w.stream.checkpoint)
	}
	w.stream = nil
}

func (w *workload) pinVersion() bool {
	t := w.anyTable()
	return w.pin(pin{name: fmt.Sprint("pin", len(w.story)), table: t, version: choose(w, w.keptVersions(t, w.clock.now())...).Version})
}

// moveReader is a batch reader of the change feed, which has caught up but for the last commit.
func (w *workload) moveReader() bool {
	t := w.anyTable()
	if !t.hasFeed() || !t.isRecent(t.latest(), w.clock.now()) {
		return false
	}
	return w.pin(pin{name: "reader", table: t, version: t.latest(), feed: true})
}

func (w *workload) pin(p pin) bool {
	if w.webhook == "" || inSandbox(p.table.path) {
		return false
	}
	p.givenAt = p.table.path
	w.release(func(other pin) bool { return other.name == p.name && other.givenAt != p.givenAt })
	w.give(p)
	w.pins = append(slices.DeleteFunc(w.pins, func(other pin) bool { return other.name == p.name }), p)
	return true
}

func (w *workload) give(p pin) {
	flag := "--version"
	if p.feed {
		flag = "--from-version"
	}
	w.order("pin", w.address(p.givenAt), "--name", p.name, flag, strconv.FormatInt(p.version, 10))
}

// bringPins does what the reason of a moved table says, if it left any pin behind.
func (w *workload) bringPins(t *table) (brought bool) {
	end := func(path, name string) {
		w.order("release", w.address(path), "--name", name)
		brought = true
	}
	for i, p := range w.pins {
		if p.table != t || p.givenAt == t.path {
			continue
		}
		w.pins[i].givenAt = t.path
		if p.version >= w.lake.logStart(t.path) {
			w.give(w.pins[i])
		} else {
			w.pins[i].table = nil
		}
		end(p.givenAt, p.name)
	}
	w.pins = slices.DeleteFunc(w.pins, func(p pin) bool { return p.table == nil })
	if s := w.stream; s != nil && s.table == t && s.isPinned() && s.pinnedAt != t.path {
		old := s.pinnedAt
		w.pinStream()
		end(old, "stream")
	}
	return brought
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
