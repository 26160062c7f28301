package schema

import (
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
)

// Search is how far the search of one container for clones and streams has come.
type Search struct {
	// The last complete search saw all that was there at Covers, and ended at FinishedAt.
	Covers     time.Time `stored:"Covers"`
	FinishedAt time.Time `stored:"FinishedAt"`
	// Pass is the search that is under way, if any. A job of the app is at it until BusyUntil.
	Pass      SearchPass `stored:"Pass"`
	BusyUntil time.Time  `stored:"BusyUntil"`
	// Gap is what the app's last search could not see. They have been incomplete from GapSince to GapAt.
	Gap      string    `stored:"Gap"`
	GapSince time.Time `stored:"GapSince"`
	GapAt    time.Time `stored:"GapAt"`
}

// SearchPass is a place from which anybody can go on.
type SearchPass struct {
	StartedAt time.Time `stored:"StartedAt"`
	SavedAt   time.Time `stored:"SavedAt"`
	// Cursor is the listing's. The followed tables come after it, and Checked is the last of those that is done.
	Cursor  string        `stored:"Cursor"`
	Checked address.Table `stored:"Checked"`
	// Gap is the first part that could not be searched.
	Gap string `stored:"Gap"`
}

// FoundTable is what the search has read of a table that is not followed, so that it need not be read again.
type FoundTable struct {
	Table   address.Table  `stored:"Table"`
	Through delta.Position `stored:"Through"`
	ReadAt  time.Time      `stored:"ReadAt"`
	// Refers means that the registry has references of it. Mounted are the files that it names through mounts.
	Refers  bool    `stored:"Refers"`
	Mounted NameSet `stored:"Mounted"`
}

// FoundStream is where a stream that a listing came across stood in one table, when it was last read.
type FoundStream struct {
	Folder      address.Table `stored:"Folder"`
	TableID     string        `stored:"TableID"`
	Version     int64         `stored:"Version"`
	LastBatchAt time.Time     `stored:"LastBatchAt"`
}

// NoteSearch shows what the search could not see, or nothing if gap is empty.
func (t *Totals) NoteSearch(gap string, now time.Time) {
	if t.Warning(SearchIncomplete).Text != gap {
		t.Warn(Warning{Code: SearchIncomplete, From: now, Text: gap})
	}
}

// Rest puts the automatic vacuum off.
func (t *Totals) Rest(until time.Time) { t.Vacuum.RestUntil = until }

// Warning returns the one with that code, or the zero one.
func (t Totals) Warning(code AttentionCode) Warning {
	for _, warning := range t.Warnings {
		if warning.Code == code {
			return warning
		}
	}
	return Warning{}
}
