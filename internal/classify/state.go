package classify

import (
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
)

// State is what a file is to its table.
type State string

// The states. The first five are of stored files.
const (
	Live    State = "live"
	Removed State = "removed"
	Orphan  State = "orphan"
	Foreign State = "foreign"
	Log     State = "log"
	Missing State = "missing" // needed, and not stored
	Gone    State = "gone"    // neither stored nor needed
	Outside State = "outside" // outside the root, or another table's to count
	Folder  State = "folder"  // an empty one, which only a vacuum reports
)

// Counted reports whether a file in this state appears in the table's figures.
func (s State) Counted() bool { return s != Gone && s != Outside }

// Unneeded reports whether it is of a stored file that the current version does not need.
func (s State) Unneeded() bool { return s == Removed || s == Orphan || s == Foreign }

// Class is a file's state, and what it has been waiting for since when.
type Class struct {
	State State
	Wait
	// Undated is why a stored file that the current version does not need has no wait at all.
	Undated KeptBy
}

// clockSkew allows for a first write that began before its table was created, and for writers' clocks.
const clockSkew = 24 * time.Hour

// Judge gives a file its state.
func (l *Layout) Judge(f *File) Class {
	switch {
	case !l.Owns(f.Path):
		return Class{State: Outside}
	case !f.Present && f.Needed() && AsStored(f.Path) != f.Path:
		return Class{State: Outside} // it is counted under the name that Azure gave it
	case !f.Present && f.Needed():
		return Class{State: Missing}
	case !f.Present:
		return Class{State: Gone}
	case strings.HasPrefix(f.Path, delta.LogFolder+"/"):
		return Class{State: Log}
	case f.Needed() || f.Aliased:
		return Class{State: Live}
	}
	since := Latest(f.WrittenAt, f.ArrivedAt, l.LastNeeded(&f.Logged))
	// A name of any kind is the table's if a commit says so, unless somebody wrote it anew long after.
	namedAt := Latest(f.RemovedAt, f.ChangedAt)
	named := !namedAt.IsZero() && (!f.WrittenAt.After(namedAt.Add(clockSkew)) || l.CouldHaveWritten(f.Path))
	undated := KeptAsForeign
	if l.NoLog {
		undated = KeptByBlocker
	}
	switch protected := l.NoLog || l.protected(f.Path) && !f.Detached; {
	case protected && named:
		return Class{State: Removed, Undated: undated}
	case protected:
		return Class{State: Foreign, Undated: undated}
	case named && (isChangeData(f.Path) || !f.ChangedAt.IsZero()):
		return waiting(Removed, ByGrace, since)
	case named:
		return waiting(Removed, ByRetention, since)
	case f.Abandoned, under(l.Abandoned, f.Path), !f.Detached && !l.CouldHaveWritten(f.Path):
		return Class{State: Foreign, Undated: KeptAsForeign}
	case l.predates(f):
		return Class{State: Foreign, Undated: KeptAsOlder}
	}
	state := Orphan
	if isChangeData(f.Path) {
		state = Removed
	}
	if l.KeepOrphans {
		return Class{State: state, Undated: KeptByPolicy}
	}
	return waiting(state, ByGrace, since)
}

// JudgeDespiteDates is Judge for a person who has looked at the files that are older than the
// table, or whose removal is dated ahead, and wants them gone.
func (l *Layout) JudgeDespiteDates(f *File) Class {
	layout, file := *l, *f
	layout.CreatedAt, file.RemovedAt = time.Time{}, f.RemovedBy()
	return layout.Judge(&file)
}

func (l *Layout) predates(f *File) bool { return f.WrittenAt.Before(l.CreatedAt.Add(-clockSkew)) }

// PastUnknown reports whether the last commit that named a file may be one that was never read.
func (l *Layout) PastUnknown(f *Logged) bool {
	return max(f.RemovedIn, f.ChangedIn, f.DeadIn) < l.KnownFrom
}

// LastNeeded is the latest time at which a version may have needed a file that is not needed now.
func (l *Layout) LastNeeded(f *Logged) time.Time {
	last := Latest(f.RemovedAt, f.ChangedAt, f.PossiblyNeededUntil)
	if l.PastUnknown(f) {
		return Latest(last, l.KnownSince)
	}
	return last
}

func waiting(state State, clock Clock, since time.Time) Class {
	return Class{State: state, Wait: Wait{clock, time.UnixMilli(max(since.UnixMilli(), 1)).UTC()}}
}
