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
}

// SharesOf takes what is reclaimable or held out of the removed and orphan bytes.
func SharesOf(row ledger.Row) Shares {
	if !row.DriftKnown {
		return Shares{Unknown: row.PhysicalBytes, Log: row.LogBytes}
	}
	removed := row.RemovedBytes - (row.ReclaimableBytes - row.ReclaimableOrphanBytes)
	// The row does not say how much of what is held is orphaned, so removed files come first.
	heldRemoved := min(row.HeldBytes, removed)
	return Shares{
		Live: row.LiveBytes, Held: row.HeldBytes, Reclaimable: row.ReclaimableBytes, Foreign: row.ForeignBytes, Log: row.LogBytes,
		Waiting: removed - heldRemoved,
		Orphan:  row.OrphanBytes - row.ReclaimableOrphanBytes - (row.HeldBytes - heldRemoved),
	}
}

// Plus adds up two tables' shares.
func (s Shares) Plus(o Shares) Shares {
	return Shares{s.Live + o.Live, s.Waiting + o.Waiting, s.Held + o.Held, s.Reclaimable + o.Reclaimable,
		s.Orphan + o.Orphan, s.Foreign + o.Foreign, s.Unknown + o.Unknown, s.Log + o.Log}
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
	case shares.Waiting <= 0:
	case row.Status == schema.StatusOK && row.RetainedUntil.After(now):
		parts = append(parts, Size(shares.Waiting)+" kept for time travel until "+Day(row.RetainedUntil, now))
	default:
		parts = append(parts, Size(shares.Waiting)+" removed but kept")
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

// Mode says what the automatic vacuum does in a mode, and how to make it delete.
func Mode(mode string) string {
	switch schema.Mode(mode) {
	case schema.DryRun:
		return "The automatic vacuum deletes nothing. To change that, set `VACUUM_MODE=delete`; " +
			"a table must also be within `VACUUM_INCLUDE`, and kept in dry run by neither `VACUUM_EXCLUDE` nor the policy"
	case schema.Publish:
		return "The automatic vacuum deletes nothing, and tells your own engine what is due. " +
			"To change that, set `VACUUM_MODE=delete`; the policy can also keep a table in this mode"
	}
	return "The automatic vacuum deletes files as they fall due"
}

// LastPlan says what the automatic vacuum last found, or nothing if it has not planned yet.
func LastPlan(row ledger.Row) string {
	if row.LastPlanAt.IsZero() {
		return ""
	}
	text := "The last plan, of " + classify.Moment(row.LastPlanAt) + ", found "
	if row.LastPlanFiles == 0 {
		return text + "nothing to delete"
	}
	text += Files(row.LastPlanFiles) + " (" + Size(row.LastPlanBytes) + ") to delete"
	if row.LastPlanOrphanFiles > 0 {
		text += ", including " + Count(row.LastPlanOrphanFiles, "orphan") + " (" + Size(row.LastPlanOrphanBytes) + ")"
	}
	return text
}

// attentionMeanings lacks "blocked", which the row's Reason explains.
var attentionMeanings = map[string]string{
	"failing":            "its jobs keep failing",
	"delete-failed":      "files could not be deleted",
	"behind":             "the ledger has fallen behind it",
	"leftovers":          "it was dropped, and its files are still stored",
	"stuck":              "dead files will not go by waiting",
	"pin-at-risk":        "a pin is at risk",
	"stream-behind":      "a stream needs files that are past the retention",
	"search-incomplete":  "part of its container could not be searched",
	"deleted-under-hold": "somebody else deleted files that a hold or a pin kept",
}

// Attention says since when a table needs a person and why, or nothing if it needs none.
func Attention(row ledger.Row) string {
	if row.Attention == "" {
		return ""
	}
	var causes []string
	for code := range strings.SplitSeq(row.Attention, ",") {
		if code == "delete-failed" && row.FailedFiles > 0 {
			causes = append(causes, Files(row.FailedFiles)+" could not be deleted")
		} else if meaning := attentionMeanings[code]; meaning != "" {
			causes = append(causes, meaning)
		}
	}
	since := ""
	if !row.AttentionSince.IsZero() {
		since = " since " + classify.Moment(row.AttentionSince)
	}
	return strings.TrimSuffix("Needs attention"+since+" ("+row.Attention+"): "+strings.Join(causes, "; "), ": ")
}
