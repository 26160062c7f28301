package simulation

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// places are where tables can be. The last two lie inside others, and one of them in a partition that "a" writes to.
var places = []string{"a", "b", "c d", "a/p=n", "b/zz/k"}

// A clone names its source's files in one of these ways.
const (
	lakeURL  = "abfss://lake@memory.dfs.core.windows.net"
	mountURL = "dbfs:/mnt/lake"
)

// table is a writer's table, with the truth about its files.
type table struct {
	*rig.Table
	versions    []version
	oldest      int64 // the first version that the log can still rebuild
	checkpoints []checkpoint
	// omitted are the keys of the live files that its checkpoints have lost.
	omitted  map[string]bool
	written  []string
	vectors  map[string]string // file, by pathOrInlineDv
	staged   []string          // written, not yet committed
	stagedAt time.Time
	// landed is a file that was written elsewhere, to be renamed into the table.
	landed string
	// stagedUnseen means that nothing can show when the staged files arrived.
	stagedUnseen bool
	// ruledAt is when the retention last changed, and source what it was cloned from.
	ruledAt time.Time
	source  string
	// changedAt is when anybody last did anything to it.
	changedAt time.Time
	// silent means that it has raised no event yet.
	silent bool
	// broken means that a file of it went in a way that no vacuum could prevent.
	broken    bool
	droppedAt time.Time
	// ids are the metaData ids that its log has had.
	ids []string
	// datedAhead are the files whose removal has a time years ahead.
	datedAhead fileSet
	// redirectedAt is when the redirect came into force, if one is.
	redirectedAt time.Time
	record
	notice
}

type version struct {
	at   time.Time
	live []devlake.Add
	// needs are the files that it is read from, and names those in its commit.
	needs, names fileSet
}

// fileSet has paths below a table's root, and with a leading slash those below the container's.
type fileSet map[string]bool

func (t *table) has(files fileSet, blob string) bool {
	path, inside := strings.CutPrefix(blob, t.Prefix())
	return inside && files[path] || t.source != "" && files["/"+blob]
}

func (t *table) note(files fileSet, spelled string, vector *devlake.Vector) {
	path, _ := url.PathUnescape(strings.TrimPrefix(strings.TrimPrefix(spelled, lakeURL), mountURL))
	if files[path] = true; vector != nil {
		files[t.vectors[vector.PathOrInlineDv]] = true
	}
}

func (t *table) blob(file string) string {
	if name, absolute := strings.CutPrefix(file, "/"); absolute {
		return name
	}
	return t.Prefix() + file
}

func (t *table) live() []devlake.Add {
	var adds []devlake.Add
	for _, key := range slices.Sorted(maps.Keys(t.Live)) {
		adds = append(adds, t.Live[key])
	}
	return adds
}

func (t *table) commit(operation string, actions ...devlake.Action) {
	t.Commit(operation, actions...)
	v := version{time.Now(), t.live(), fileSet{}, fileSet{}}
	for _, add := range v.live {
		t.note(v.needs, add.Path, add.DeletionVector)
	}
	for _, action := range actions {
		if a := action.Add; a != nil {
			t.note(v.names, a.Path, a.DeletionVector)
			delete(t.omitted, rig.KeyOf(a.Path, a.DeletionVector))
		} else if r := action.Remove; r != nil {
			t.note(v.names, r.Path, r.DeletionVector)
			delete(t.omitted, rig.KeyOf(r.Path, r.DeletionVector))
		}
	}
	t.versions = append(t.versions, v)
}

func (t *table) removing(adds []devlake.Add) (actions []devlake.Action) {
	for _, add := range adds {
		actions = append(actions, t.Tombstone(add.Path, add.DeletionVector))
	}
	return actions
}

func (w *world) newTable(place string, sparkStyle bool) *table {
	t := &table{Table: w.NewTable(place), vectors: map[string]string{}, omitted: map[string]bool{}, datedAhead: fileSet{}, record: record{through: -1, lostRows: map[string]bool{}}}
	t.Meta.PartitionColumns, t.ids = []string{"p"}, []string{t.Meta.ID}
	if w.clearUnreadable(place); w.Cleanup {
		t.Meta.Configuration["delta.logRetentionDuration"] = fmt.Sprintf("interval %d hours", logRetention/time.Hour)
	}
	if sparkStyle {
		t.Publish = w.publishByRename
	}
	w.tables[place] = t
	return t
}

func (w *world) publishByRename(name string, content []byte) {
	temporary := fmt.Sprintf("%s/.%d.tmp", name[:strings.LastIndexByte(name, '/')], w.next())
	w.Put(temporary, content)
	w.blobs.Move(temporary, name)
	w.Raise(func(r *devlake.Raiser) devlake.Event { return r.Renamed(temporary, name, time.Now()) })
}

func (w *world) next() int {
	w.counter++
	return w.counter
}

func (w *world) newFiles(t *table, n int) (adds []devlake.Action) {
	for range n {
		number := w.next()
		path := fmt.Sprintf("%spart-%d.parquet", []string{"", "p=1/", "p=a b%2F+#é/", "p=n/"}[number%4], number)
		t.Put(path)
		t.written = append(t.written, path)
		adds = append(adds, rig.Add(rig.Spell(path), nil))
	}
	return adds
}

func (w *world) exists(name string) bool {
	_, err := w.blobs.Stat(context.Background(), name)
	return err == nil
}

// write does one thing that people do to a table. N varies how.
func (w *world) write(kind, place string, n int) {
	t, isNew := w.tables[place], w.tables[place] == nil
	if isNew {
		t = w.newTable(place, n%2 == 0)
	}
	t.silent = !w.started || isNew && strings.HasPrefix(kind, "unannounced") || t.silent && n%6 != 0
	t.changedAt = time.Now()
	w.trace(kind, place, n, "version", t.Version, "silent", t.silent)
	w.Quiet, w.eventsMissed = t.silent, w.eventsMissed || t.silent
	defer func() { w.Quiet = false }()
	sources := slices.DeleteFunc(slices.Clone(places), func(from string) bool { return w.tables[from] == nil || from == place })
	switch {
	case kind == "unreadable":
		w.makeUnreadable(t)
	case !isNew:
		w.change(t, kind, n)
	case strings.HasSuffix(kind, "clone") && len(sources) > 0:
		w.clone(t, w.tables[sources[n%len(sources)]], n >= 12)
	default:
		t.commit("CREATE", w.newFiles(t, 1+n%3)...)
	}
}

func (w *world) change(t *table, kind string, n int) {
	live := t.live()
	some := live[:min(len(live), 1+n%3)]
	switch kind {
	case "append", "clone", "unannounced", "unannounced clone":
		t.commit("WRITE", w.newFiles(t, 1+n%3)...)
	case "burst": // more than one transaction holds
		t.commit("WRITE", w.newFiles(t, 35+n)...)
	case "overwrite":
		t.commit("OPTIMIZE", append(t.removing(live), w.newFiles(t, 1+n%2)...)...)
	case "delete":
		t.commit("DELETE", t.removing(some)...)
	case "delete undated":
		actions := t.removing(some)
		for _, action := range actions {
			action.Remove.DeletionTimestamp = 0
		}
		t.commit("DELETE", actions...)
	case "delete dated back":
		if n%2 == 0 { // of old files that were live only for a moment, which no snapshot shows
			w.restore(t, t.versions[n/2%len(t.versions)])
			some = t.live()
		}
		actions := t.removing(some)
		for _, action := range actions {
			action.Remove.DeletionTimestamp -= (40 * rig.Day).Milliseconds()
		}
		t.commit("DELETE", actions...)
	case "delete by vector":
		actions, number := t.removing(some), uint32(w.next())
		for i, add := range some {
			vector, file := rig.Vector([]string{"", "x7"}[n%2], number, int32(i+1))
			if t.vectors[vector.PathOrInlineDv] = file; i == 0 {
				t.Put(file)
			}
			actions = append(actions, rig.Add(add.Path, vector))
		}
		t.commit("DELETE", actions...)
	case "delete dated ahead":
		actions := t.removing(some)
		for _, action := range actions {
			action.Remove.DeletionTimestamp += (1000 * rig.Day).Milliseconds()
			t.note(t.datedAhead, action.Remove.Path, action.Remove.DeletionVector)
		}
		t.commit("DELETE", actions...)
	case "replace":
		t.commit("CREATE OR REPLACE TABLE", slices.Concat(w.newIdentity(t), t.removing(live), w.newFiles(t, 1+n%2))...)
	case "change schema": // as delta-rs does it
		t.Meta.CreatedTime = time.Now().UnixMilli()
		t.commit("WRITE", append(w.newFiles(t, 1), devlake.Action{MetaData: t.Meta})...)
	case "replace by clone":
		w.replaceByClone(t, n)
	case "killed task":
		w.Quiet, w.eventsMissed = true, true
		w.newFiles(t, 1)
	case "redirect":
		t.redirect(n%2 == 1)
	case "expire log":
		w.expireLog(t, time.Duration(n)*rig.Day)
	case "batch":
		w.runBatch(t, n)
	case "restore":
		w.restore(t, t.versions[n%len(t.versions)])
	case "land":
		w.land(t)
	case "stage":
		w.stage(t)
	case "foreign":
		path := fmt.Sprintf([]string{"notes-%d.txt", "checkpoint/state/%d.parquet", "_hidden/%d.parquet", "metadata/%d.parquet"}[n%4], w.next())
		t.Put(path)
	case "checkpoint":
		w.checkpoint(t, false)
	case "lying checkpoint":
		w.lie(t, n)
	case "clean log":
		t.cleanLog(n)
	case "retention":
		days := []int{0, 1, 7, 30, 90}[n%5]
		t.Meta.Configuration["delta.deletedFileRetentionDuration"] = fmt.Sprintf("interval %d days", days)
		t.Retention, t.ruledAt = time.Duration(days)*rig.Day, time.Now()
		t.commit("SET TBLPROPERTIES", devlake.Action{MetaData: t.Meta})
	case "other vacuum":
		w.otherVacuum(t)
	case "drop":
		w.drop(t, n%3)
	case "rename":
		w.rename(t, places[n%3])
	}
}

func (w *world) clone(t, source *table, mounted bool, first ...devlake.Action) {
	adds, root := first, lakeURL
	if mounted {
		root = mountURL
	}
	for _, add := range source.live() {
		if path, _ := url.PathUnescape(add.Path); source.source == "" && w.exists(source.blob(path)) {
			adds = append(adds, rig.Add(root+"/"+rig.Spell(source.blob(path)), nil))
		}
	}
	t.source, t.clonedAt, t.toldAt = source.Path, time.Now(), time.Time{}
	t.commit("CLONE", adds...)
}

// fork makes a clone of the first place's table in place of whatever is there, and then overwrites that source.
func (w *world) fork(place string, n int) {
	source := places[0]
	w.write("append", source, n)
	if place != source {
		if t := w.tables[place]; t != nil {
			w.drop(t, 1+n%2)
		}
		w.write("clone", place, 0)
	}
	w.write("overwrite", source, n)
}

// restore, like Spark's, only checks that the files are there now, however old the version.
func (w *world) restore(t *table, target version) {
	for file := range target.needs {
		if !w.exists(t.blob(file)) {
			return
		}
	}
	actions := t.removing(t.live())
	for _, add := range target.live {
		actions = append(actions, rig.Add(add.Path, add.DeletionVector))
	}
	t.commit("RESTORE", actions...)
}

// stage starts a write, or ends one. One that outlasted the orphan grace has failed.
func (w *world) stage(t *table) {
	if t.staged == nil {
		for _, action := range w.newFiles(t, 2) {
			t.staged, t.stagedAt = append(t.staged, action.Add.Path), time.Now()
		}
		return
	}
	var adds []devlake.Action
	for _, path := range t.staged {
		adds = append(adds, rig.Add(path, nil))
	}
	if t.staged, t.stagedUnseen = nil, false; time.Since(t.stagedAt) < grace-time.Minute {
		t.commit("WRITE", adds...)
	}
}

// land writes a file outside any table, or stages the one that has lain there by renaming it.
func (w *world) land(t *table) {
	if t.landed == "" {
		t.landed = fmt.Sprintf("part-%d.parquet", w.next())
		w.PutFiller("landing/"+t.landed, rig.FileBytes)
	} else if t.staged == nil {
		from, to := "landing/"+t.landed, t.blob(t.landed)
		w.blobs.Move(from, to)
		w.Raise(func(r *devlake.Raiser) devlake.Event { return r.Renamed(from, to, time.Now()) })
		t.staged, t.stagedAt, t.stagedUnseen = []string{t.landed}, time.Now(), t.through < 0
		t.written, t.landed = append(t.written, t.landed), ""
	}
}

func (w *world) otherVacuum(t *table) {
	for _, v := range t.versions {
		for _, file := range slices.Sorted(maps.Keys(v.names)) {
			if name := t.blob(file); strings.HasPrefix(name, t.Prefix()) && w.exists(name) && !w.needed(name) {
				w.Remove(name)
				w.othersDeleted = true
			}
		}
	}
}

// breakOthers notes that the files under a table are about to leave their clones, and any table above.
func (w *world) breakOthers(t *table) {
	for _, name := range w.blobs.Names(t.Prefix()) {
		for _, other := range w.tables {
			if other != t && other.Version >= 0 && other.has(other.versions[other.Version].needs, name) {
				other.broken = true
			}
		}
	}
}

func (w *world) drop(t *table, how int) {
	prefix := t.Prefix()
	if how == 0 {
		prefix += "_delta_log/"
	} else {
		w.breakOthers(t)
	}
	for _, name := range w.blobs.Names(prefix) {
		if how == 2 {
			w.Must(w.blobs.Remove(context.Background(), name))
		} else {
			w.Remove(name)
		}
	}
	if how == 2 {
		w.Raise(func(r *devlake.Raiser) devlake.Event { return r.FolderDeleted(t.Path, time.Now()) })
	}
	if t.Version >= 0 {
		t.droppedAt, w.dropped = time.Now(), append(w.dropped, t)
	}
	maps.DeleteFunc(w.tables, func(_ string, other *table) bool { return other == t || how > 0 && t.Contains(other.Table.Table) })
	w.othersDeleted = true
}

func (w *world) rename(t *table, to string) {
	from := t.Path
	nests := slices.ContainsFunc(places, func(place string) bool { return w.tables[place] != nil && strings.HasPrefix(place, t.Prefix()) })
	if len(w.blobs.Names(to+"/")) > 0 || nests {
		return
	}
	w.breakOthers(t)
	for _, name := range w.blobs.Names(t.Prefix()) {
		t.broken = t.broken || t.versions[t.Version].needs["/"+name] // a clone takes along what its source wrote into its folder
		w.blobs.Move(name, to+strings.TrimPrefix(name, from))
	}
	w.Raise(func(r *devlake.Raiser) devlake.Event { return r.FolderRenamed(from, to, time.Now()) })
	w.carryOrders(t)
	delete(w.tables, from)
	t.Path, w.tables[to], w.othersDeleted = to, t, true
	t.loseRecord() // the ledger knows a table by its place
	t.clonedAt, t.toldAt = time.Now(), time.Time{}
	w.moveStreams(from, to)
}
