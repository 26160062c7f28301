package verdict

import (
	"fmt"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Evidence is what has been read about a table and some of its files.
type Evidence struct {
	Layout classify.Layout
	Checks
	// OldestVersion is the one that [File.InOldest] is about.
	OldestVersion int64
	// Files get what is left of a day's limit in this order.
	Files []File
}

// File is what storage, the table's log and the other tables say of one file.
type File struct {
	classify.File
	// InOldest means that the oldest version which time travel must reach needs it.
	InOldest bool
	// NamedSince means that a commit has named it which the rest does not know yet.
	NamedSince bool
}

// Checks are what a delete must have proved.
type Checks struct {
	// Table: it is fully counted, and has no fault.
	Table Check
	// Folder: no other writer is alive in it or above it, and the tables around it and inside it are known.
	Folder Check
	// Latest: the current version, read afresh, can be trusted and agrees with what was known.
	Latest Check
	// Oldest: the oldest retained version was read. It is the only one that may be
	// unavailable, since each commit's own time stands in for it.
	Oldest Check
	// Commits: every commit that named one of the files has been read.
	Commits Check
	// Others: every pin, and every table that may need the files, has been read.
	Others Check
}

// Proof is the outcome of a check. One that was never made is unavailable.
type Proof int

// The outcomes.
const (
	Unavailable Proof = iota
	Proved
	Contradicted
)

// Check is an outcome, and unless that is Proved the reason for it.
type Check struct {
	Proof
	schema.Blocker
}

// Failed returns the first check that keeps every file, or false if there is none.
func (c Checks) Failed() (Check, bool) {
	required := []Check{c.Table, c.Folder, c.Latest, c.Commits, c.Others}
	if c.Oldest.Proof == Contradicted {
		required = slices.Insert(required, 4, c.Oldest)
	}
	for _, check := range required {
		if check.Proof != Proved {
			return check, true
		}
	}
	return Check{}, false
}

func (e *Evidence) oldestVersion() string {
	return fmt.Sprintf("version %d, the oldest that time travel must reach,", e.OldestVersion)
}

// Rules are what the settings, the policy and the holds ask.
type Rules struct {
	classify.Periods
	Hold schema.Hold
	// OlderFiles lets go of would-be orphans that are older than the table, and ignores a removal's date in the future.
	OlderFiles bool
	// Forbidden is why the policy lets nothing be deleted from the table, if it does not.
	Forbidden string
	// Limit is the most that may go in any 24 hours, where 0 is no limit. Deleted is what went in the last 24, oldest first.
	Limit   classify.Count
	Deleted []Deletion
}

// Deletion is a file that counts against the daily limit.
type Deletion struct {
	At    time.Time
	Bytes int64
}
