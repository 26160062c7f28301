// Package schema defines what the ledger stores. The `stored` tags are the
// format: add new ones, and never change the name or meaning of a released one.
package schema

import (
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Format is the version of the stored ledger that this release writes.
const Format = 3

// Totals is a table's state and sums. Every transaction on the table's rows also
// writes it, guarded by its ETag. Apart from the sums, it changes only through
// the methods of transitions.go.
type Totals struct {
	Format   int64  `stored:"Format"`
	Sequence int64  `stored:"Sequence"`
	Account  string `stored:"Account"`
	Table    string `stored:"Table"`

	classify.Tally
	Rows      int64          `stored:"Rows"` // of files, counted or not; it only decides how they are read
	Reclaimed classify.Count `stored:"Reclaimed"`
	// Restoring names the batch in the audit whose files are back, and have yet to leave Reclaimed.
	Restoring string `stored:"Restoring"`
	// Retained and Graced cover the index of files on each [classify.Clock].
	Retained Watermark `stored:"Retained"`
	Graced   Watermark `stored:"Graced"`
	// Due is what lies behind both watermarks.
	Due Due `stored:"Due"`
	// RetainedUntil is when the last removed file falls due. It is zero while the index has yet to be asked.
	RetainedUntil time.Time `stored:"RetainedUntil"`
	// HasSideFiles means that a checksum or an index of a data file has been seen.
	HasSideFiles bool `stored:"HasSideFiles"`

	Layout         classify.Layout `stored:"Layout"`
	Delta          Delta           `stored:"Delta"`
	VacuumSettings VacuumSettings  `stored:"Terms"`
	// SettingsAreDeployed is set once the functions have worked on the table.
	SettingsAreDeployed bool `stored:"TermsAreDeployed"`
	Hold                Hold `stored:"Hold"`
	// OrdersLost is why the stored orders cannot be trusted, which blocks the table.
	OrdersLost string `stored:"OrdersLost"`
	// Pins names the pins in force.
	Pins     string    `stored:"Pins"`
	Warnings []Warning `stored:"Warnings"`
	// Findings are the blockers that full scans and other tables have shown.
	Findings Blockers         `stored:"Findings"`
	Writers  classify.Writers `stored:"Writers"`
	Names    Names            `stored:"Names"`
	// Failure is why the last job failed.
	Failure string `stored:"Failure"`
	// Failures is how many in a row have failed.
	Failures int64 `stored:"Failures"`
	// Deaths is how many in a row ended without releasing the lease. After three, the next waits until NotBefore.
	Deaths    int64     `stored:"Deaths"`
	NotBefore time.Time `stored:"NotBefore"`
	// AttentionSince is since when a person has been needed.
	AttentionSince time.Time `stored:"AttentionSince"`
	// Billed is as of ListedAt.
	Billed  Billed  `stored:"Billed"`
	Clutter Clutter `stored:""`
	// StreamsNoted means that the last listing stored every stream checkpoint in the folder.
	StreamsNoted bool `stored:"StreamsNoted"`
	// JobAt is when the last job started.
	JobAt time.Time `stored:"JobAt"`

	Lease       Lease       `stored:"Lease"`
	PendingWork PendingWork `stored:"Wanted"`
	// AnnouncedVersion is the highest version that an event announced, and ListedVersion that a listing showed.
	AnnouncedVersion int64 `stored:"HeardVersion"`
	ListedVersion    int64 `stored:"ListedVersion"`
	// NotifiedPresence is the [Presence] that the neighbouring tables were last relisted for.
	NotifiedPresence Presence `stored:"Announced"`
	FullScan         FullScan `stored:"Survey"`
	Vacuum           Vacuum   `stored:"Vacuum"`

	ReconciledAt time.Time `stored:"ReconciledAt"`
	ListedAt     time.Time `stored:"ListedAt"`
	LastVacuumAt time.Time `stored:"LastVacuumAt"`
}

// Lease lets one job at a time work on a table.
type Lease struct {
	Holder string    `stored:"Holder"`
	Until  time.Time `stored:"Until"`
}

// Live reports whether a job is at work.
func (l Lease) Live(now time.Time) bool { return l.Holder != "" && now.Before(l.Until) }

// PendingWork is what the next job must do.
type PendingWork struct {
	Reconcile bool `stored:"Reconcile"`
	Relist    bool `stored:"Relist"`
	// Rebuild is a relist that also reads every commit again, and makes the index anew.
	Rebuild bool `stored:"Rebuild"`
	// Clones means that files vanished, which this table's clones may need.
	Clones bool `stored:"Clones"`
}

// Add merges in more work. All work also sets Reconcile: a full scan that is just
// starting clears Relist, and without Reconcile no further job would be queued.
func (w *PendingWork) Add(other PendingWork) {
	w.Reconcile = w.Reconcile || other != PendingWork{}
	w.Relist, w.Rebuild, w.Clones = w.Relist || other.Relist || other.Rebuild, w.Rebuild || other.Rebuild, w.Clones || other.Clones
}

// Vacuum is the state of the automatic vacuum.
type Vacuum struct {
	// RestUntil is the earliest time for the next one.
	RestUntil time.Time `stored:"RestUntil"`
	// PublishedDigest identifies the plan that was last published.
	PublishedDigest int64 `stored:"PublishedDigest"`
	// Pending names the batch in the audit whose outcome is not recorded yet.
	Pending string `stored:"Pending"`
	// Paused means that one ran out of time, and left its [Run] in a row of its own.
	Paused   bool `stored:"Paused"`
	LastPlan Plan `stored:"Plan,json"`
}

// Plan is what a vacuum found that it could delete.
type Plan struct {
	At time.Time `stored:"At"`
	classify.Count
	// Orphans are the part of it that no commit names.
	Orphans classify.Count `stored:"Orphan"`
}

// Run is the sums of one vacuum, which may span several jobs.
type Run struct {
	Planned classify.Count `stored:"Planned"`
	// Orphans are the part of Planned that no commit names.
	Orphans classify.Count `stored:"Orphan"`
	Deleted classify.Count `stored:"Deleted"`
	Failed  classify.Count `stored:"Failed"`
	Kept    classify.Count `stored:"Kept"`
}
