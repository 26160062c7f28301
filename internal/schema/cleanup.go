package schema

import (
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Cleanup is what a vacuum deletes besides data files.
type Cleanup struct {
	Logs    bool `stored:"Logs" json:",omitzero"`
	Folders bool `stored:"Folders" json:",omitzero"`
}

// Clutter is what the last listing found to clean up, less what has been deleted since.
type Clutter struct {
	ExpiredLog   classify.Count `stored:"ExpiredLog"`
	EmptyFolders int64          `stored:"EmptyFolders"`
}

// Add counts a log file or a folder, and passes over any other file.
func (c *Clutter) Add(state classify.State, bytes int64) {
	switch state {
	case classify.Log:
		c.ExpiredLog.Add(1, bytes)
	case classify.Folder:
		c.EmptyFolders++
	default:
	}
}

// Less never goes below zero, since a vacuum may find more than the listing did.
func (c Clutter) Less(gone Clutter) Clutter {
	log := classify.Count{Files: c.ExpiredLog.Files - gone.ExpiredLog.Files, Bytes: max(c.ExpiredLog.Bytes-gone.ExpiredLog.Bytes, 0)}
	if log.Files <= 0 {
		log = classify.Count{}
	}
	return Clutter{log, max(c.EmptyFolders-gone.EmptyFolders, 0)}
}

// Of returns the part of the clean-up for which there is work.
func (c Clutter) Of(on Cleanup) Cleanup {
	return Cleanup{Logs: on.Logs && c.ExpiredLog.Files > 0, Folders: on.Folders && c.EmptyFolders > 0}
}

// CleanupDue returns the clean-up that the automatic vacuum has yet to do. It does that once after each listing.
func (t Totals) CleanupDue(on Cleanup) Cleanup {
	if t.VacuumSettings.Mode != Delete || !t.Vacuum.LastPlan.At.Before(t.ListedAt) {
		return Cleanup{}
	}
	due := t.Clutter.Of(on)
	due.Logs = due.Logs || on.Logs && t.Vacuum.Paused // a job may have had time to count only the start of a long log
	return due
}

// CleanupAt is when the automatic vacuum would next clean up if its settings asked for that, or zero.
func (t Totals) CleanupAt(now time.Time) time.Time {
	if t.CleanupDue(Cleanup{Logs: true, Folders: true}) == (Cleanup{}) || !t.mayPlan(now) {
		return time.Time{}
	}
	return classify.Latest(t.ListedAt, t.Vacuum.RestUntil)
}
