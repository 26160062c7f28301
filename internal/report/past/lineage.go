package past

import (
	"math"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// lineage follows deleted rows from file to file, through commits that come oldest first.
// It does no I/O. Files go by the names under which Azure stores them.
type lineage struct {
	// asked is the version up to which deletes count.
	asked *delta.Snapshot
	// overlapEnds is the last version that may have been under way while that one was committed.
	overlapEnds int64
	files       map[string]*trail
	// undoneIn is the last version that put deleted rows back, and redoneIn the last that deleted from such files again.
	undoneIn, redoneIn int64
}

// trail is what the commits have shown of one file.
type trail struct {
	live bool
	// writtenIn is the version that brought it, or None if it is older than the log or came from another table.
	writtenIn int64
	// maskedRows is what its vector hid when it was last removed.
	maskedRows int64
	// deletedRows is how many of its rows a vector must hide for the deletes to stand, or allRows.
	deletedRows int64
	// holds means that it has deleted rows, whatever the asked version says of it.
	holds bool
	// restoredIn is the version by which it shows deleted rows again, or 0. If it was copied
	// from such a file, copiedRestore is that version too.
	restoredIn, copiedRestore int64
	// later means that a commit after the asked version added it.
	later bool
	// from is the rewrite that made it, and into the one that replaced it.
	from, into *rewrite
}

const allRows = math.MaxInt64

// hiddenRows is how many deleted rows its vector hides, or 0 if that is not known.
func (t trail) hiddenRows() int64 {
	if t.deletedRows == allRows || t.restoredIn > 0 {
		return 0
	}
	return t.deletedRows
}

// rewrite is a commit that moves rows into new files and deletes none, as OPTIMIZE does.
type rewrite struct {
	sources []*rewrite
	// deletedFrom means that some of those rows have since been deleted.
	deletedFrom bool
}

func (r *rewrite) noteDelete() {
	if r != nil && !r.deletedFrom {
		r.deletedFrom = true
		for _, source := range r.sources {
			source.noteDelete()
		}
	}
}

const restoreOperation = "RESTORE"

// movesRowsOnly reports whether an operation of that name is known to delete no row.
func movesRowsOnly(operation string) bool {
	return operation == "OPTIMIZE" || operation == "REORG" || operation == "UPDATE"
}

func deletesRows(commit *delta.Commit, remove delta.Action) bool {
	if commit.Operation == restoreOperation {
		return len(commit.Adds) == 0 // otherwise it only swaps files for their older selves
	}
	return remove.DataChange && !commit.OnlyUpserts && !movesRowsOnly(commit.Operation)
}

// of returns the zero trail for a file that no commit has named.
func (l *lineage) of(path string) trail {
	if t := l.files[classify.AsStored(path)]; t != nil {
		return *t
	}
	return trail{writtenIn: None}
}

// names reports whether a commit has named the file.
func (l *lineage) names(path string) bool { return l.files[classify.AsStored(path)] != nil }

// follow returns a file's trail, and starts one if need be.
func (l *lineage) follow(path string) (t *trail, known bool) {
	name := classify.AsStored(path)
	if t, known = l.files[name]; !known {
		t = &trail{writtenIn: None}
		l.files[name] = t
	}
	return t, known
}

// carried is what a commit's removes hand on to the files that it adds.
type carried struct {
	moved      *rewrite
	restoredIn int64
	// replacesHolder means that one of the removed files has deleted rows.
	replacesHolder bool
	// deleted has the files from which it deletes rows, as they were before.
	deleted map[*trail]trail
}

// apply takes in a whole commit.
func (l *lineage) apply(commit *delta.Commit) {
	c := &carried{moved: new(rewrite), deleted: map[*trail]trail{}}
	for _, remove := range commit.Removes {
		l.remove(commit, remove, c)
	}
	for _, add := range commit.Adds {
		l.add(commit, add, c)
	}
	for _, change := range commit.ChangeData {
		t, _ := l.follow(change.Path)
		t.later = l.isLater(commit)
	}
}

func (l *lineage) isLater(commit *delta.Commit) bool {
	return commit.Position.Version > l.asked.Position.Version
}

func (l *lineage) remove(commit *delta.Commit, remove delta.Action, c *carried) {
	t, known := l.follow(remove.Path)
	if !known {
		t.deletedRows = remove.MaskedRows
	}
	t.live, t.maskedRows = false, remove.MaskedRows
	c.replacesHolder = c.replacesHolder || t.holds || t.deletedRows > 0
	if !deletesRows(commit, remove) {
		if commit.Operation != restoreOperation {
			t.into, c.moved.sources, c.restoredIn = c.moved, append(c.moved.sources, t.from), max(c.restoredIn, t.restoredIn)
		}
		return
	}
	if c.deleted[t] = *t; t.restoredIn > 0 {
		t.restoredIn, l.redoneIn = 0, commit.Position.Version
	}
	if !l.isLater(commit) {
		t.deletedRows = allRows
		t.from.noteDelete()
	}
}

func (l *lineage) add(commit *delta.Commit, add delta.Action, c *carried) {
	version, isRestore := commit.Position.Version, commit.Operation == restoreOperation
	t, known := l.follow(add.Path)
	said, named := l.asked.File(add.Path)
	before, deletes := c.deleted[t]
	if deletes && add.MaskedRows <= before.maskedRows { // it hides no more rows, so that remove deleted none
		*t, deletes = before, false
		t.live = true
	}
	staysLive := !isRestore && (t.live || t.into == c.moved) && add.MaskedRows >= t.deletedRows
	switch removedBefore := isRestore || l.isLater(commit) && named && !said.Live(); {
	case deletes: // a vector hides the rows
		if !l.isLater(commit) {
			t.deletedRows = add.MaskedRows
		}
	case !known && removedBefore: // by a commit that is gone, which may have been a delete
		t.deletedRows = allRows
		l.putBack(t, version)
	case !known:
		l.noteNew(t, commit, add, c)
	case staysLive: // new statistics, or an UPDATE's vector
	case add.MaskedRows < t.deletedRows, t.into != nil && t.into.deletedFrom:
		l.putBack(t, version)
	default:
		t.restoredIn = t.copiedRestore
		t.holds = t.holds || t.deletedRows > 0
	}
	t.live, t.later = true, t.later || l.isLater(commit) && !said.Live()
}

func (l *lineage) putBack(t *trail, version int64) {
	t.holds, t.restoredIn, l.undoneIn = true, version, version
}

// noteNew starts the trail of a file that no commit has named before.
func (l *lineage) noteNew(t *trail, commit *delta.Commit, add delta.Action, c *carried) {
	version := commit.Position.Version
	describesOldFile := !add.DataChange && len(commit.Removes) == 0 || commit.Operation == "CLONE"
	if !describesOldFile {
		t.writtenIn = version
	}
	t.from, t.restoredIn, t.copiedRestore = c.moved, c.restoredIn, c.restoredIn
	// An OPTIMIZE that overlaps a DELETE has copied the rows already, and hides them with a vector.
	if c.replacesHolder || version <= l.overlapEnds {
		t.deletedRows = add.MaskedRows
	}
	t.holds = t.restoredIn > 0 || t.deletedRows > 0
}

// remember takes in what the ledger knows of a live file that commits before the log's first put back.
func (l *lineage) remember(f *classify.File, first int64) {
	cameBack := f.RemovedIn < f.AddedIn && !movesRowsOnly(f.Operation) || f.Operation == restoreOperation && f.Vector == ""
	if len(f.Uses) > 0 && f.RemovedIn > 0 && f.AddedIn < first && cameBack {
		t, _ := l.follow(f.Path)
		t.live, t.deletedRows = true, allRows
		l.putBack(t, f.AddedIn)
	}
}
