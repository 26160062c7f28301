package past

import (
	"slices"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// lineage follows deleted rows from file to file, through commits that come oldest first.
// It does no I/O. Files go by the names under which Azure stores them.
type lineage struct {
	// asked is the version up to which deletes count, and then is what that version says of a file.
	asked int64
	then  func(path string) (_ delta.File, named bool)
	// overlapEnds is the last version that may have been under way while that one was committed.
	overlapEnds int64
	isColumn    map[string]bool
	// accepted are the versions whose restored rows are not to count.
	accepted []int64

	files map[string]*trail
	undos []*undo
	// revertedIn is the last version that undid an update.
	revertedIn int64
}

// trail is what the commits have shown of one file.
type trail struct {
	path string
	// writtenIn is the version that brought it, or None if it is older than the log or came from another table.
	writtenIn int64
	// view is its latest, and earlier are those that commits have removed.
	view
	earlier []view
	live    bool
	// later means that a commit after the asked version added it.
	later bool
	// tainted means that it has shown deleted rows again, or that a vector has hidden some.
	tainted bool
}

// view is a file as one deletion vector shows it, or none.
type view struct {
	maskedRows int64
	// back are the commits by which it has shown deleted rows again.
	back []*undo
	// step is the commit that added it, and in an earlier view the one that removed it.
	step *step
}

// step is a commit that removes files. Their rows are deleted, or go on in the files that it adds.
type step struct {
	version          int64
	statement        statement
	deletes, updates bool
	// next are the steps that removed what it added.
	next []*step
}

func (s *step) leadTo(next *step) {
	if s != nil && (len(s.next) == 0 || s.next[len(s.next)-1] != next) {
		s.next = append(s.next, next)
	}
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

// holds reports whether a file has deleted rows, whatever the asked version says of it.
func (t trail) holds() bool {
	showsAllItHas := t.live && t.maskedRows == 0
	return len(unsettled(t.back)) > 0 || t.tainted && !showsAllItHas
}

// follow returns a file's trail, and starts one if need be.
func (l *lineage) follow(path string) (t *trail, known bool) {
	name := classify.AsStored(path)
	if t, known = l.files[name]; !known {
		t = &trail{path: path, writtenIn: None}
		l.files[name] = t
	}
	return t, known
}

// change is a commit while it is applied.
type change struct {
	*delta.Commit
	step  *step
	later bool
	// shown are the deleted rows that its removed files showed, and replacesHolder means that one of them had any.
	shown          []*undo
	replacesHolder bool
	// undo is set once it adds a file again, and leadsToDelete has the steps that were searched for that.
	undo          *undo
	leadsToDelete map[*step]bool
}

// apply takes in a whole commit, and returns the files that it names.
func (l *lineage) apply(commit *delta.Commit) (named []*trail) {
	version := commit.Position.Version
	c := &change{Commit: commit, step: &step{version: version, statement: statementOf(commit, l.isColumn)}, later: version > l.asked}
	addedWith := map[string]int64{}
	for _, add := range commit.Adds {
		addedWith[add.Path] = add.MaskedRows
	}
	for _, remove := range commit.Removes {
		t, known := l.follow(remove.Path)
		if !known {
			t.live, t.maskedRows, t.tainted = true, remove.MaskedRows, remove.MaskedRows > 0
		}
		maskedRows, staysLive := addedWith[remove.Path]
		unchanged := staysLive && maskedRows == t.maskedRows && commit.Operation != restoreOperation
		if named = append(named, t); t.live && !unchanged {
			l.remove(c, t, remove)
		}
	}
	l.settle(c.step)
	for _, add := range commit.Adds {
		named = append(named, l.add(c, add))
	}
	for _, changeData := range commit.ChangeData {
		t, _ := l.follow(changeData.Path)
		t.later, t.tainted, named = c.later, t.tainted || len(c.shown) > 0, append(named, t)
	}
	return named
}

func (l *lineage) remove(c *change, t *trail, remove delta.Action) {
	if deletesRows(c.Commit, remove) {
		c.step.deletes = true
	} else if remove.DataChange && c.Operation != restoreOperation {
		c.step.updates = true
	}
	for _, u := range unsettled(t.back) {
		if !slices.Contains(c.shown, u) {
			c.shown = append(c.shown, u)
		}
	}
	t.tainted = t.holds()
	c.replacesHolder = c.replacesHolder || t.tainted
	t.step.leadTo(c.step)
	t.live, t.step = false, c.step
	t.earlier = append(t.earlier, t.view)
}

func (l *lineage) add(c *change, add delta.Action) *trail {
	t, known := l.follow(add.Path)
	isRestore := c.Operation == restoreOperation
	wasLive := t.live || t.step == c.step
	said, named := l.then(add.Path)
	switch comesBack := isRestore || c.later && named && !said.Live(); {
	case !known && !comesBack:
		l.noteNew(c, t, add)
	case !isRestore && t.live && add.MaskedRows == t.maskedRows: // new statistics
		return t
	case !isRestore && wasLive && add.MaskedRows > t.maskedRows:
		t.back = surviving(t.back, c.step)
	default:
		t.back = l.putBack(c, t, add.MaskedRows)
		t.tainted = t.tainted || !known && add.MaskedRows > 0
	}
	t.tainted = t.tainted || len(t.back) > 0 || add.MaskedRows > 0 && !c.later
	t.live, t.maskedRows, t.step = true, add.MaskedRows, c.step
	t.later = t.later || c.later && !said.Live()
	return t
}

// noteNew starts the trail of a file that no commit has named before.
func (l *lineage) noteNew(c *change, t *trail, add delta.Action) {
	describesOldFile := !add.DataChange && len(c.Removes) == 0 || c.Operation == cloneOperation
	if !describesOldFile {
		t.writtenIn = c.step.version
	}
	t.back = surviving(c.shown, c.step)
	// An OPTIMIZE that overlaps a DELETE has copied the rows already, and hides them with a vector.
	t.tainted = add.MaskedRows > 0 && (c.replacesHolder || c.step.version <= l.overlapEnds)
}
