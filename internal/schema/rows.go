package schema

import (
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// File is a file's row. A file that waits for deletion has a copy under
// IndexKey, so that a vacuum reads its candidates by the thousand.
type File struct {
	classify.File
	// State is what the row is counted as in the totals.
	State    classify.State `stored:"State"`
	IndexKey string         `stored:"IndexKey"`
	// Epoch is the [Delta.Epoch] that the row's facts of the log belong to.
	Epoch int64 `stored:"Epoch"`
	// GoneAt is when its file was found missing, or the row stopped counting. The row stays
	// for a while after that, so that a late event cannot revive the file.
	GoneAt time.Time `stored:"GoneAt"`
}

// Outcome is what a vacuum did with a file.
type Outcome string

// The outcomes.
const (
	Planned Outcome = "planned" // a dry run would delete it
	Pending Outcome = "pending" // its delete is under way
	Deleted Outcome = "deleted"
	Gone    Outcome = "gone" // somebody else had deleted it
	Kept    Outcome = "kept"
	Failed  Outcome = "failed"
	// These two are of an undelete.
	Restored Outcome = "restored"
	Lost     Outcome = "lost" // storage keeps no copy of it
)

// Audit is one file that a vacuum set out to delete, or that an undelete brought back.
type Audit struct {
	Path    string         `stored:"Path"`
	Bytes   int64          `stored:"Bytes"`
	State   classify.State `stored:"State"`
	Reason  string         `stored:"Reason"`
	Outcome Outcome        `stored:"Outcome"`
	At      time.Time      `stored:"At"`
	// RemovedIn and RemovedAt are of the commit that removed it, if one is known.
	RemovedIn int64     `stored:"RemovedIn" json:",omitzero"`
	RemovedAt time.Time `stored:"RemovedAt" json:",omitzero"`
	// DeletedAt is, for a file that was restored, the At of the delete of ours that this undid.
	DeletedAt time.Time `stored:"DeletedAt" json:",omitzero"`
	Actor
	// Files is the count of another engine's vacuum, whose entry has no path.
	Files int64 `stored:"Files" json:",omitzero"`
}

// Actor is who deleted or restored files, and how. Entries of formats 1 and 2 have none.
type Actor struct {
	By  string `stored:"By"`
	Via Via    `stored:"Via"`
	// Override is the --retain that went below the retention, and Plan the digest of the plan that was applied.
	Override string `stored:"Override"`
	Plan     string `stored:"Plan"`
}

// Via is the way by which files were deleted or restored.
type Via string

// The ways.
const (
	ViaApp      Via = "app"
	ViaVacuum   Via = "vacuum"
	ViaApply    Via = "apply"
	ViaUndelete Via = "undelete"
	ViaOther    Via = "other" // another engine's VACUUM
)

// Change is the kind of a [Point].
type Change string

// The changes.
const (
	Listing  Change = "listing"
	Write    Change = "write"
	Optimize Change = "optimize"
	Vacuumed Change = "vacuum"
	// DryPlan is a vacuum that deleted nothing, because of its mode.
	DryPlan Change = "plan"
	// WentMissing is the loss of a file that the current version needs.
	WentMissing Change = "missing"
	// OtherVacuum is another engine's VACUUM.
	OtherVacuum Change = "other-vacuum"
	// Forgot ends the history of a table that has left the ledger.
	Forgot Change = "forget"
)

// Point is a table's size after a change.
type Point struct {
	At            time.Time `stored:"At"`
	Change        Change    `stored:"Change"`
	Version       int64     `stored:"Version"`
	LogicalFiles  int64     `stored:"LogicalFiles"`
	LogicalBytes  int64     `stored:"LogicalBytes"`
	PhysicalFiles int64     `stored:"PhysicalFiles"`
	PhysicalBytes int64     `stored:"PhysicalBytes"`
	// For a vacuum: what it deleted, and how many files it could not.
	DeletedFiles int64 `stored:"DeletedFiles"`
	DeletedBytes int64 `stored:"DeletedBytes"`
	FailedFiles  int64 `stored:"FailedFiles"`
	// For a vacuum or a plan: what could be deleted, and the orphans among that.
	PlannedFiles       int64 `stored:"PlannedFiles"`
	PlannedBytes       int64 `stored:"PlannedBytes"`
	PlannedOrphanFiles int64 `stored:"PlannedOrphanFiles"`
	PlannedOrphanBytes int64 `stored:"PlannedOrphanBytes"`
}

// Discovery is the progress of searching one prefix for tables.
type Discovery struct {
	Account    string    `stored:"Account"`
	Prefix     string    `stored:"Prefix"`
	TouchedAt  time.Time `stored:"TouchedAt"`
	FinishedAt time.Time `stored:"FinishedAt"`
	// Gap is a folder that the last search had to pass over, and why.
	Gap string `stored:"Gap"`
}

// Chunk is part of a saved listing.
type Chunk struct {
	Data []byte `stored:"Data"`
}

// LoggedIn is what the row says of the log in that epoch. The new log may be an old one that is only
// half restored, so what a broken log needed waits from when that was noticed. It waits only once,
// but the time without any log does not count.
func (f *File) LoggedIn(epoch int64) classify.Logged {
	start := func(epoch int64) time.Time { return time.Unix(0, epoch).UTC().Truncate(time.Millisecond) }
	cameSince := f.PossiblyNeededUntil.IsZero() && f.LastTouched().After(start(f.Epoch))
	neverWaited := f.State == classify.Foreign && (cameSince || f.PossiblyNeededUntil.Equal(start(f.Epoch)))
	switch {
	case f.Epoch == epoch:
		return f.Logged
	case f.Needed() || f.Aliased || neverWaited:
		return classify.Logged{PossiblyNeededUntil: start(epoch)}
	}
	return classify.Logged{PossiblyNeededUntil: classify.Latest(f.PossiblyNeededUntil, f.RemovedBy(), f.ChangedAt)}
}
