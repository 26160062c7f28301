package format

import (
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Shares are the parts of a table's storage. They do not overlap.
type Shares struct {
	Live, Waiting, Held, Reclaimable, Orphan, Foreign, Unknown, Log int64
	// Blocked stands in for Waiting in a table that cannot be vacuumed, where waiting frees nothing.
	Blocked int64
	// Outside is in no table. Only a scan knows of any.
	Outside int64
}

// SharesOf takes what is reclaimable or held out of the removed and orphan bytes.
func SharesOf(row ledger.Row) Shares {
	if !row.DriftKnown {
		return Shares{Unknown: row.PhysicalBytes, Log: row.LogBytes}
	}
	removed := row.RemovedBytes - (row.ReclaimableBytes - row.ReclaimableOrphanBytes)
	// The row does not say how much of what is held is orphaned, so removed files come first.
	heldRemoved := min(row.HeldBytes, removed)
	shares := Shares{
		Live: row.LiveBytes, Held: row.HeldBytes, Reclaimable: row.ReclaimableBytes, Foreign: row.ForeignBytes, Log: row.LogBytes,
		Waiting: removed - heldRemoved,
		Orphan:  row.OrphanBytes - row.ReclaimableOrphanBytes - (row.HeldBytes - heldRemoved),
	}
	if (row.Status == schema.StatusBlocked || row.Status == schema.StatusDropped) && !onlyHeld(row) {
		shares.Waiting, shares.Blocked = 0, shares.Waiting
	}
	return shares
}

// Plus adds up two tables' shares.
func (s Shares) Plus(o Shares) Shares {
	return Shares{s.Live + o.Live, s.Waiting + o.Waiting, s.Held + o.Held, s.Reclaimable + o.Reclaimable,
		s.Orphan + o.Orphan, s.Foreign + o.Foreign, s.Unknown + o.Unknown, s.Log + o.Log, s.Blocked + o.Blocked, s.Outside + o.Outside}
}

// Sentence says where a table's bytes are.
func Sentence(row ledger.Row, now time.Time) string {
	stored := Size(row.PhysicalBytes) + " stored"
	switch {
	case row.Status == schema.StatusSyncing:
		return stored + " so far: the table is still being counted"
	case row.Status == schema.StatusDropped:
		return stored + ", left over from a table that was dropped"
	case row.Version < 0 || !row.DriftKnown:
		return stored + ": how much of it is live is unknown, since the log cannot be read"
	}
	shares := SharesOf(row)
	parts := []string{Size(shares.Live) + " live"}
	switch {
	case shares.Blocked > 0:
		parts = append(parts, Size(shares.Blocked)+" that commits have removed")
	case shares.Waiting <= 0:
	case row.Status == schema.StatusOK && row.RetainedUntil.After(now):
		parts = append(parts, Size(shares.Waiting)+" kept for time travel until "+Day(row.RetainedUntil, now))
	default:
		parts = append(parts, Size(shares.Waiting)+" kept for time travel")
	}
	if shares.Held > 0 {
		parts = append(parts, Size(shares.Held)+" held")
	}
	if shares.Orphan > 0 {
		parts = append(parts, Size(shares.Orphan)+" that no commit names")
	}
	if shares.Foreign > 0 {
		parts = append(parts, Size(shares.Foreign)+" not the table's own")
	}
	switch {
	case row.Status == schema.StatusBlocked:
		parts = append(parts, "nothing reclaimable while the table is blocked")
	case row.ReclaimableFiles == 0:
		parts = append(parts, "nothing reclaimable now")
	default:
		parts = append(parts, Size(shares.Reclaimable)+" reclaimable now")
	}
	return stored + ": " + strings.Join(parts, ", ")
}

// IfKnown is text, unless the table's log cannot be read.
func IfKnown(known bool, text string) string {
	if !known {
		return "unknown"
	}
	return text
}

// LastPlan says what the app's last vacuum plan found, or nothing if that no longer holds.
func LastPlan(row ledger.Row) string {
	overtaken := !row.LastVacuumAt.Before(row.LastPlanAt) || row.LastPlanFiles > row.ReclaimableFiles
	if row.LastPlanFiles == 0 || overtaken {
		return ""
	}
	text := "The last plan, of " + classify.Moment(row.LastPlanAt) + ", found " + Files(row.LastPlanFiles) + " (" + Size(row.LastPlanBytes) + ") to delete"
	if row.LastPlanOrphanFiles > 0 {
		text += ", including " + Count(row.LastPlanOrphanFiles, "orphan") + " (" + Size(row.LastPlanOrphanBytes) + ")"
	}
	return text
}
