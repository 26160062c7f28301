package schema

import (
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// FullScan is what others need to know of the comparison of every row with a
// listing, a snapshot and the backlog of commits.
type FullScan struct {
	Active bool `stored:"Active"`
	// StartedAt is kept after the scan ends. An older event may be about a file
	// that the listing found gone, so it is checked against storage.
	StartedAt time.Time `stored:"StartedAt"`
	// Deaths is how many jobs died in this scan.
	Deaths int64 `stored:"Deaths"`
	// Reindex has the index made anew.
	Reindex bool `stored:"Reindex"`
	// Disturbed means that something else changed rows meanwhile, which voids the scan's sums.
	Disturbed bool `stored:"Disturbed"`
	// Saved means that a scan has left its [ScanProgress], and perhaps chunks, in the ledger.
	Saved bool `stored:"Saved"`
}

// ScanProgress is the place that a full scan has reached. It has a row of its own,
// which only a large or slow scan writes.
type ScanProgress struct {
	// Named is how many paths the snapshot had.
	Named int64 `stored:"Named"`
	// Returned means that the table had left the ledger as empty or dropped, so that it may be only half restored.
	Returned bool `stored:"Returned"`
	// Purged means that the old index is gone.
	Purged bool `stored:"Purged"`
	// What is gathered is saved in Chunks, of which Loaded lie before Through.
	Gathered
	Chunks int64 `stored:"Chunks"`
	Loaded int64 `stored:"Loaded"`
	// Through is the key of the last row compared. The rest is about the rows up to it.
	Through  string         `stored:"Through"`
	Recount  classify.Tally `stored:"Recount"`
	Findings Blockers       `stored:"Findings"`
	Undated  Undated        `stored:"Undated"`
	// FirstFileAt is when the oldest file was written that the log names.
	FirstFileAt time.Time `stored:"FirstFileAt"`
	// StreamBehind is the earliest such warning.
	StreamBehind Warning `stored:"StreamBehind"`
	// Targets are the folders outside the root in which the table still needs files.
	Targets []address.Table `stored:"Targets"`
}

// Gathered is how far a full scan has come with the listing and the backlog.
type Gathered struct {
	Listed bool `stored:"Listed"`
	// Place is where a listing that has begun goes on.
	Place []byte `stored:"Place"`
	// Likewise for the listing of what is deleted and still billed, where that is one of its own.
	RetainedListed bool    `stored:"RetainedListed"`
	RetainedMarker string  `stored:"RetainedMarker"`
	Seen           Seen    `stored:"Seen"`
	History        History `stored:"History"`
}

// History is the place reached in reading commits from the newest back.
type History struct {
	// Next is the version to read. Once Ended is set, it is the first that was not read.
	Next  int64 `stored:"Next"`
	Ended bool  `stored:"Ended"`
	// OldestAt is the time of the oldest log file that was read.
	OldestAt time.Time `stored:"OldestAt"`
}

// Seen is what a listing shows of a table as a whole.
type Seen struct {
	Files int64 `stored:"Files"`
	// Version is the highest that a log file speaks of, and CommittedAt the newest commit's time.
	Version      int64                 `stored:"Version"`
	CommittedAt  time.Time             `stored:"CommittedAt"`
	OldestLogAt  time.Time             `stored:"OldestLogAt"`
	Writers      classify.Writers      `stored:"Writers"`
	Billed       Billed                `stored:"Billed"`
	EmptyFolders classify.EmptyFolders `stored:"EmptyFolders"`
	// StreamUnread means that a stream checkpoint could not be stored.
	StreamUnread bool `stored:"StreamUnread"`
}

// Billed is a table's bytes by tier, and what is billed on top of those though it was deleted or overwritten.
type Billed struct {
	Hot         int64 `stored:"Hot"`
	Cool        int64 `stored:"Cool"`
	Cold        int64 `stored:"Cold"`
	Archive     int64 `stored:"Archive"`
	SoftDeleted int64 `stored:"SoftDeleted"`
	Versioned   int64 `stored:"Versioned"`
}

// Add takes in one of the table's own files.
func (s *Seen) Add(layout *classify.Layout, path string, writtenAt time.Time) {
	s.Files++
	s.Writers.Note(layout, path, writtenAt)
	if root, version, isLog := delta.SplitLogPath(path); isLog && root == "" {
		s.Version, s.OldestLogAt = max(s.Version, version), classify.Earliest(s.OldestLogAt, writtenAt)
		if !strings.Contains(path, ".checkpoint.") {
			s.CommittedAt = classify.Latest(s.CommittedAt, writtenAt)
		}
	}
}
