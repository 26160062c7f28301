package classify

import "time"

// Clock is the period that a file has to wait out before it may be deleted.
type Clock byte

// The clocks. Their values are part of the ledger's keys.
const (
	Never       Clock = 0
	ByRetention Clock = 'r'
	ByGrace     Clock = 'g' // the longer of retention and grace: the file may belong to a write in flight
)

// Clocks are those that end.
var Clocks = [...]Clock{ByRetention, ByGrace}

// Wait is a clock and when it started.
type Wait struct {
	Clock Clock
	Since time.Time
}

// Earliest returns the earlier time, taking zero for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Periods are the lengths of the clocks.
type Periods struct {
	Retention, Grace time.Duration
}

// Cutoff is the time before which a wait on that clock must have started to be over at now.
func (p Periods) Cutoff(clock Clock, now time.Time) time.Time {
	if clock == ByGrace {
		return now.Add(-max(p.Retention, p.Grace))
	}
	return now.Add(-p.Retention)
}

// DueAt is when a wait ends, or zero if it never does or never started.
func (p Periods) DueAt(w Wait) time.Time {
	if w.Clock == Never || w.Since.IsZero() {
		return time.Time{}
	}
	return w.Since.Add(w.Since.Sub(p.Cutoff(w.Clock, w.Since)))
}

// Due reports whether a wait is over. Everything that asks whether a file is due asks here.
func (p Periods) Due(w Wait, now time.Time) bool {
	at := p.DueAt(w)
	return !at.IsZero() && at.Before(now)
}

// Moment is a time as reasons spell it.
func Moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
