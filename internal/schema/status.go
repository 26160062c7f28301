package schema

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The values of the Status column.
const (
	StatusOK      = "ok"
	StatusSyncing = "syncing"
	StatusBlocked = "blocked"
	StatusDropped = "dropped"
)

// Syncing reports whether the rows are still being made.
func (t Totals) Syncing() bool {
	return t.ListedAt.IsZero() || t.Delta.Following && t.Delta.Backlog.Active
}

// Status says whether the table may be vacuumed, and if not, why.
func (t Totals) Status(now time.Time) (status, reason string) {
	if t.Failure != "" {
		reason = "the last job failed and will be tried again: " + t.Failure
	}
	switch blockers := t.Blockers(now); {
	case len(blockers) > 0 && t.Delta.Dropped:
		return StatusBlocked, joinReasons(noLog, blockers.Reason())
	case len(blockers) > 0:
		return StatusBlocked, blockers.Reason()
	case t.Syncing():
		return StatusSyncing, cmp.Or(reason, "the table's files are being counted; its figures are incomplete until that ends")
	case t.Delta.Dropped:
		return StatusDropped, noLog
	}
	for _, warning := range t.warnings(now) {
		reason = joinReasons(reason, warning.Text)
	}
	return StatusOK, reason
}

const noLog = "no commit or checkpoint is left, as when a table is dropped, so nothing here is deleted; `deltaledger undelete` may restore the log, or remove the folder yourself if no other table needs its files"

// Failing reports whether the table's jobs keep failing or dying.
func (t Totals) Failing() bool { return t.Failures >= 3 || t.Deaths >= maxDeaths }

// AttentionCode is a reason why a table needs somebody's attention.
type AttentionCode string

// The values of the Attention column.
const (
	Blocked          AttentionCode = "blocked"
	JobsFailing      AttentionCode = "failing"
	DeleteFailed     AttentionCode = "delete-failed"
	Behind           AttentionCode = "behind"
	Leftovers        AttentionCode = "leftovers"
	PinAtRisk        AttentionCode = "pin-at-risk"
	Stuck            AttentionCode = "stuck"
	StreamBehind     AttentionCode = "stream-behind"
	SearchIncomplete AttentionCode = "search-incomplete"
	DeletedUnderHold AttentionCode = "deleted-under-hold"
)

// Warning calls for attention once From has come. It does not block the table. The zero value is none.
type Warning struct {
	Code   AttentionCode `stored:"Code"`
	Source Source        `json:",omitzero" stored:"Source"`
	From   time.Time     `stored:"From"`
	Text   string        `stored:"Text"`
}

// Warn replaces the warning that has the same code and source. One without a text clears it.
func (t *Totals) Warn(warning Warning) {
	t.Warnings = slices.DeleteFunc(slices.Clone(t.Warnings), func(w Warning) bool { return w.Code == warning.Code && w.Source == warning.Source })
	if warning.From = warning.From.UTC(); warning.Text != "" {
		t.Warnings = append(t.Warnings, warning)
	}
}

func (t Totals) warnings(now time.Time) []Warning {
	return slices.DeleteFunc(slices.Clone(t.Warnings), func(w Warning) bool {
		explained := w.Code == Stuck && (t.Hold.Active(now) || w.Source == FromVacuum && t.Due.Files == 0)
		nothingWaits := w.Code == SearchIncomplete && t.Due.Files == 0 // so no vacuum would come to clear it
		return now.Before(w.From) || explained || nothingWaits
	})
}

// Attention says why a person is needed, comma-separated.
func (t Totals) Attention(now time.Time) string {
	var codes []string
	note := func(code AttentionCode, applies bool) {
		if applies && !slices.Contains(codes, string(code)) {
			codes = append(codes, string(code))
		}
	}
	for _, fault := range t.Faults(now) {
		accepted := t.VacuumSettings.Excluded && slices.Contains(Unsupported, fault.Code)
		note(Blocked, !accepted)
	}
	note(JobsFailing, t.Failing())
	note(DeleteFailed, t.Failed > 0)
	note(Behind, t.FullScan.Active && now.Sub(t.FullScan.StartedAt) > 24*time.Hour)
	note(Leftovers, t.Delta.Dropped && !t.Syncing() && t.Physical().Bytes > 0)
	for _, warning := range t.warnings(now) {
		note(warning.Code, true)
	}
	return strings.Join(codes, ",")
}

// NoteAttention keeps AttentionSince true. It is part of every write.
func (t *Totals) NoteAttention(now time.Time) {
	if t.Attention(now) != "" {
		t.AttentionSince = cmp.Or(t.AttentionSince, now)
	} else if !t.Syncing() { // a rebuild only hides the cause
		t.AttentionSince = time.Time{}
	}
}

var plainWord = regexp.MustCompile(`^[\w/.=:@+-]+$`)

// ShellQuote makes one argument of a text, for a command that people will paste.
func ShellQuote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
