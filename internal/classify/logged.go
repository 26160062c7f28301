package classify

import (
	"cmp"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/delta"
)

// Logged is what the log says of a file: who uses it now, and the last commit of
// each kind that named it. A version of 0 may also mean that it is not known.
type Logged struct {
	Uses       []delta.Use `stored:"Uses"`
	VectorUses int64       `stored:"VectorUses"`
	// AddedIn is the version of its latest add, and Vector that add's deletion vector.
	AddedIn int64  `stored:"AddedIn"`
	Vector  string `stored:"Vector"`
	// RemovedAt is the later of its remove's deletionTimestamp and that commit's time.
	RemovedAt time.Time `stored:"RemovedAt"`
	RemovedIn int64     `stored:"RemovedIn"`
	Operation string    `stored:"Operation"`
	// RemovalSeenAt is set only if RemovedAt lay in the future, and is when the removal was really made at the latest.
	RemovalSeenAt time.Time `stored:"RemovalSeenAt"`
	// ChangedAt and ChangedIn are of the commit whose cdc action names it.
	ChangedAt time.Time `stored:"ChangedAt"`
	ChangedIn int64     `stored:"ChangedIn"`
	// PossiblyNeededUntil is a time until which it may have been needed, though no remove says so.
	PossiblyNeededUntil time.Time `stored:"BlindUntil"`
	// DeadIn is a version at which its wait was already running. Commits before it that were never read do not move its date.
	DeadIn int64 `stored:"DeadIn"`
}

// Needed reports whether the current version needs the file.
func (l *Logged) Needed() bool { return len(l.Uses) > 0 || l.VectorUses > 0 }

// Named reports whether a commit removed the file or has it as change data, or may have.
func (l *Logged) Named() bool {
	return !Latest(l.RemovedAt, l.ChangedAt, l.PossiblyNeededUntil).IsZero()
}

// Added reports whether a commit is known to have had it as a data file.
func (l *Logged) Added() bool { return len(l.Uses) > 0 || !l.RemovedAt.IsZero() }

// Unremoved reports whether the file was added, and no later commit is known to
// remove it. It goes by path, so a remove that omits its deletion vector counts.
func (l *Logged) Unremoved() bool { return len(l.Uses) > 0 && l.AddedIn >= l.RemovedIn }

// RemovedBy is RemovedAt, unless the writer dated that ahead.
func (l *Logged) RemovedBy() time.Time { return cmp.Or(l.RemovalSeenAt, l.RemovedAt) }

// Ahead reports whether a writer's timestamp is later than its clock can explain.
func Ahead(stamp, now time.Time) bool { return stamp.After(now.Add(clockSkew)) }

// Merge takes in what other commits say. Order and repetition do not matter.
// It leaves VectorUses alone, which only a snapshot can count.
func (l *Logged) Merge(other Logged) {
	if len(other.Uses) > 0 && (other.AddedIn > l.AddedIn || other.AddedIn == l.AddedIn && len(l.Uses) == 0) {
		l.Uses, l.AddedIn, l.Vector = other.Uses, other.AddedIn, other.Vector
	}
	if other.RemovedIn > l.RemovedIn || other.RemovedIn == l.RemovedIn && l.Operation == "" {
		l.RemovedIn, l.Operation = other.RemovedIn, other.Operation
	}
	if !l.RemovalSeenAt.IsZero() || !other.RemovalSeenAt.IsZero() {
		l.RemovalSeenAt = Latest(l.RemovedBy(), other.RemovedBy())
	}
	l.RemovedAt, l.PossiblyNeededUntil = Latest(l.RemovedAt, other.RemovedAt), Latest(l.PossiblyNeededUntil, other.PossiblyNeededUntil)
	l.ChangedAt, l.ChangedIn = Latest(l.ChangedAt, other.ChangedAt), max(l.ChangedIn, other.ChangedIn)
}

// Unconfirmed keeps only the time of a removal or a change, for a file that it may not be about.
func (l Logged) Unconfirmed() Logged {
	return Logged{PossiblyNeededUntil: Latest(l.RemovedAt, l.ChangedAt)}
}

// Tombstone is what a snapshot says of a file's removal.
func Tombstone(file delta.File) Logged {
	return Logged{RemovedAt: file.RemovedAt, RemovedIn: max(file.RemovedIn, 0), Operation: file.Operation}
}

// Latest returns the latest of the times.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
