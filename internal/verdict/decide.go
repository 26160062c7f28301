// Package verdict says whether a file may go, when, and what keeps it. Every command, page and
// event shows this answer, and the deleter acts on no other. It does no I/O and reads no clock.
package verdict

import (
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Decide gives each file of the evidence its verdict. A file may go if it is removed or
// an orphan, and nothing below keeps it.
func Decide(evidence Evidence, rules Rules, now time.Time) []Verdict {
	judge := evidence.Layout.Judge
	if rules.OlderFiles {
		judge = evidence.Layout.JudgeDespiteDates
	}
	verdicts := make([]Verdict, len(evidence.Files))
	for i := range evidence.Files {
		file, v := &evidence.Files[i], &verdicts[i]
		*v = Verdict{File: file, Class: judge(&file.File), StandIn: evidence.Oldest.Reason}
		if !v.State.Unneeded() {
			continue // the current version needs it, it is part of the log, or it is not stored here
		}
		v.DueAt, v.Cutoff = rules.DueAt(v.Wait), rules.Cutoff(v.Clock, now)

		switch {
		case v.Undated != "": // it is not known to be the table's, so no wait ever ends
			v.keep(classify.Keep{By: v.Undated})
		case !rules.Due(v.Wait, now):
			v.keep(classify.Keep{By: waitsFor(v, rules.Periods), Until: v.DueAt})
		case file.NamedSince:
			v.keep(classify.Keep{By: classify.KeptByRetention, Who: "a new commit", Until: now.Add(rules.Retention)})
		case file.InOldest: // whatever time its writer gave the removal
			v.keep(classify.Keep{By: classify.KeptByRetention, Who: evidence.oldestVersion(), Until: now.Add(rules.Retention)})
		}
		if file.Need.Keeps() { // a pin, a stream or another table
			v.keep(file.Need)
		}
	}
	protect(verdicts, &evidence, rules, now)
	return verdicts
}

// DecideExpired is Decide for the log files or the empty folders that package cleanup has found. Each must not have been written since cutoff.
func DecideExpired(evidence Evidence, state classify.State, cutoff time.Time, rules Rules, now time.Time) []Verdict {
	verdicts := make([]Verdict, len(evidence.Files))
	for i := range verdicts {
		verdicts[i] = Verdict{File: &evidence.Files[i], Class: classify.Class{State: state}, DueAt: now, Cutoff: cutoff}
	}
	protect(verdicts, &evidence, rules, now)
	return verdicts
}

// protect adds the causes that are about the whole table.
func protect(verdicts []Verdict, evidence *Evidence, rules Rules, now time.Time) {
	keepAll := func(keep classify.Keep) {
		for i := range verdicts {
			if v := &verdicts[i]; v.State.Unneeded() || v.dated() {
				v.keep(keep)
			}
		}
	}
	if rules.Hold.Active(now) {
		keepAll(classify.Keep{By: classify.KeptByHold, Who: rules.Hold.String(), Until: rules.Hold.Until})
	}
	if check, failed := evidence.Failed(); failed { // a fault of the table, or a check that is not proved
		keepAll(classify.Keep{By: classify.KeptByBlocker, Who: check.Reason})
	}
	// The last two causes say that a file is reclaimable, and that deltaledger may not take it today.
	applyLimit(verdicts, rules, now)
	if rules.Forbidden != "" {
		keepAll(classify.Keep{By: classify.KeptByPolicy, Who: rules.Forbidden})
	}
}

// waitsFor names the wait of a file that is not due yet.
func waitsFor(v *Verdict, periods classify.Periods) classify.KeptBy {
	switch {
	case v.Since.After(v.File.LastTouched()):
		return classify.KeptByUnknownPast
	case v.Clock == classify.ByGrace && periods.Grace >= periods.Retention:
		return classify.KeptByGrace
	}
	return classify.KeptByRetention
}
