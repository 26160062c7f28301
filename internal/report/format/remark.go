package format

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Remark is something that a person should know of a table. Text may have code between backticks.
type Remark struct {
	Label, Text string
	// Alarm means that something is wrong. A hold is not.
	Alarm bool
}

// Remarks say what is wrong with a table or keeps it from being vacuumed, and then what to do.
func Remarks(row ledger.Row) (remarks []Remark) {
	if row.Reason != "" {
		remarks = append(remarks, Remark{Label: statusLabels[row.Status], Text: row.Reason, Alarm: row.Status != schema.StatusSyncing && !onlyHeld(row)})
	}
	if text := Attention(row); text != "" {
		remarks = append(remarks, Remark{Text: text, Alarm: true})
	}
	for _, text := range Remedies(row) {
		remarks = append(remarks, Remark{Text: text})
	}
	return remarks
}

var statusLabels = map[string]string{
	schema.StatusOK: "Warning", schema.StatusBlocked: "Blocked", schema.StatusSyncing: "Syncing", schema.StatusDropped: "Dropped",
}

func onlyHeld(row ledger.Row) bool { return row.Blockers == string(schema.OnHold) }

// Location is where a row's table is. A row without an account is of a folder on this machine.
func Location(row ledger.Row) address.Table {
	if row.Account != "" {
		return row.Address()
	}
	path, err := filepath.Abs(row.Table)
	if err != nil {
		path = row.Table
	}
	return address.Table{Path: strings.TrimPrefix(filepath.ToSlash(path), "/")}
}

// Remedies has what to paste for each cause whose Reason does not say it.
func Remedies(row ledger.Row) (remedies []string) {
	name, table := schema.ShellQuote(row.Table), Location(row)
	add := func(applies bool, layout string, args ...any) {
		if applies {
			remedies = append(remedies, fmt.Sprintf(layout, args...))
		}
	}
	blocked := func(code schema.BlockerCode) bool { return schema.HasCode(row.Blockers, code) }
	needs := func(code schema.AttentionCode) bool { return schema.HasCode(row.Attention, code) }

	add(blocked(schema.BadRetention), "To set it, run in Spark: `%s`", table.SetProperty("delta.deletedFileRetentionDuration", "interval 7 days"))
	add(blocked(schema.UnknownFeature), "To vacuum it, run in the engine that writes it: `VACUUM %s;`", table.SQL())
	unsupported := slices.ContainsFunc(schema.Unsupported, blocked)
	add(unsupported && needs(schema.Blocked), "While that is so, no setting makes deltaledger vacuum it. To quiet it, add `%s` to VACUUM_EXCLUDE", row.Table)
	add(blocked(schema.UnreadableLog) && needs(schema.Blocked), "If a log file was deleted, `deltaledger undelete %s` brings back what soft delete still has", name)
	add(needs(schema.JobsFailing) || needs(schema.Behind), "`deltaledger doctor` checks the app's settings and rights, and `deltaledger sync %s` catches up now", name)
	add(needs(schema.DeleteFailed), "`deltaledger files %s --state reclaimable` gives storage's reason for each file", name)
	add(needs(schema.Leftovers), "To keep the files and quiet this, run `deltaledger forget %s`", name)
	return remedies
}

// attentionMeanings lacks "blocked", which the row's Reason explains.
var attentionMeanings = map[schema.AttentionCode]string{
	schema.JobsFailing:      "its jobs keep failing",
	schema.DeleteFailed:     "files could not be deleted",
	schema.Behind:           "the ledger has fallen behind it",
	schema.Leftovers:        "it was dropped, and its files are still stored",
	schema.Stuck:            "some files that no version needs will never be deleted automatically",
	schema.PinAtRisk:        "a pin is at risk",
	schema.StreamBehind:     "a stream needs files that are past the retention",
	schema.SearchIncomplete: "part of its container could not be searched",
	schema.DeletedUnderHold: "somebody else deleted files that a hold or a pin kept",
}

// Attention says since when a table needs a person and why, or nothing if it needs none.
func Attention(row ledger.Row) string {
	if row.Attention == "" {
		return ""
	}
	var causes []string
	for name := range strings.SplitSeq(row.Attention, ",") {
		if code := schema.AttentionCode(name); code == schema.DeleteFailed && row.FailedFiles > 0 {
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
