package past

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// undo is a commit, usually a RESTORE, that put deleted rows back. They count until each of its deletes
// has been run again: any other delete from those files may have taken other rows.
type undo struct {
	version  int64
	accepted bool
	// deletes are those that it undid, and open those that have not been repeated. Each has its version, or None.
	deletes, open map[statement]int64
	// repeatedIn is the last version that repeated one of them, or 0.
	repeatedIn int64
}

func (u *undo) note(s statement, version int64) {
	if u.deletes[s] = version; !u.accepted {
		u.open[s] = version
	}
}

func unsettled(undos []*undo) []*undo {
	return slices.DeleteFunc(slices.Clone(undos), func(u *undo) bool { return len(u.open) == 0 })
}

// settle takes in a commit with a predicate, which has dealt with every file, even those that it did not touch.
func (l *lineage) settle(s *step) {
	for _, u := range l.undos {
		if _, repeats := u.open[s.statement]; repeats && s.statement.predicate != "" {
			delete(u.open, s.statement)
			u.repeatedIn = s.version
		}
	}
}

// surviving returns the undos whose rows a step carries into the files that it adds. A repeated delete
// without a predicate, such as an overwrite, speaks only for the files that it removes.
func surviving(undos []*undo, s *step) (left []*undo) {
	for _, u := range unsettled(undos) {
		_, repeats := u.open[s.statement]
		if repeats && s.deletes && len(u.open) == 1 && s.statement != (statement{}) {
			u.repeatedIn = s.version
		} else {
			left = append(left, u)
		}
	}
	return left
}

func (l *lineage) newUndo(version int64) *undo {
	u := &undo{version: version, accepted: slices.Contains(l.accepted, version), deletes: map[statement]int64{}, open: map[statement]int64{}}
	l.undos = append(l.undos, u)
	return u
}

// putBack takes in that a commit adds an earlier view of a file again. It returns that commit, if the view shows deleted rows.
func (l *lineage) putBack(c *change, t *trail, maskedRows int64) []*undo {
	if c.undo == nil {
		c.undo, c.leadsToDelete = l.newUndo(c.step.version), map[*step]bool{}
	}
	seen, showsDeleted := false, false
	for _, earlier := range t.earlier {
		if earlier.maskedRows != maskedRows {
			continue
		}
		seen, showsDeleted = true, l.searchSteps(c, earlier.step) || showsDeleted || len(earlier.back) > 0
		for _, u := range earlier.back {
			for s, version := range u.deletes {
				c.undo.note(s, version)
			}
		}
	}
	if !seen { // the commit that removed it is gone, and may have been a delete
		c.undo.note(lostDelete, None)
	} else if !showsDeleted {
		return nil
	}
	return unsettled([]*undo{c.undo})
}

// searchSteps notes as undone the deletes that a step made or led to, and reports whether there is one.
func (l *lineage) searchSteps(c *change, s *step) bool {
	found, searched := c.leadsToDelete[s]
	if searched || s == c.step || s.version > l.asked {
		return found
	}
	if found = s.deletes; found {
		c.undo.note(s.statement, s.version)
	} else if s.updates {
		l.revertedIn = c.step.version
	}
	for _, next := range s.next {
		found = l.searchSteps(c, next) || found
	}
	c.leadsToDelete[s] = found
	return found
}

// remember takes in what the ledger knows of a live file that commits before the log's first put back.
func (l *lineage) remember(f *classify.File, first int64) {
	cameBack := f.RemovedIn < f.AddedIn && f.Vector == "" || f.Operation == restoreOperation
	if len(f.Uses) == 0 || f.RemovedIn == 0 || f.AddedIn >= first || !cameBack {
		return
	}
	i := slices.IndexFunc(l.undos, func(u *undo) bool { return u.version == f.AddedIn })
	if i < 0 {
		i = len(l.undos)
		l.newUndo(f.AddedIn).note(lostDelete, None)
	}
	t, _ := l.follow(f.Path)
	t.live, t.back = true, unsettled(l.undos[i:i+1])
}

// remedy says how to be rid of the rows that it put back, or to say that they may stay.
func (u *undo) remedy() string {
	accept := fmt.Sprintf("once you have checked that the rows are gone, or if you meant them to come back, add --accept-restore %d", u.version)
	versions := slices.Sorted(maps.Values(u.open))
	if _, unrepeatable := u.open[statement{}]; unrepeatable || versions[0] == None {
		return "delete the rows again; " + accept
	}
	return fmt.Sprintf("delete the rows again with the same statement as %s; or %s", versionsText(versions), accept)
}

// versionsText names the first few.
func versionsText(versions []int64) string {
	const most = 5
	if len(versions) == 1 {
		return fmt.Sprint("version ", versions[0])
	}
	var names []string
	for _, version := range versions[:min(len(versions), most)] {
		names = append(names, fmt.Sprint(version))
	}
	if len(versions) > most {
		names = append(names, fmt.Sprint(len(versions)-most, " more"))
	}
	return "versions " + strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}
