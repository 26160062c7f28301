// Package explain answers questions from the ledger, without changing it.
package explain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Files returns the table's files that keep accepts, by path, and notes on what could not be read.
func Files(ctx context.Context, deps job.Deps, partition *ledger.Partition, keep func(verdict.Finding) bool) (findings []verdict.Finding, notes []string, _ error) {
	var rows []ledger.Entry
	for row, err := range partition.Files(ctx, "") {
		if err != nil {
			return nil, nil, err
		}
		rows = append(rows, row)
	}
	findings = []verdict.Finding{}
	notes, err := Judge(ctx, deps, partition, rows, func(v *verdict.Verdict) {
		if finding := v.Finding(); finding.State.Counted() && keep(finding) {
			findings = append(findings, finding)
		}
	})
	slices.SortFunc(findings, func(a, b verdict.Finding) int { return cmp.Compare(a.Path, b.Path) })
	return findings, notes, err
}

// Day is what falls due on one day, in UTC.
type Day struct {
	Day time.Time
	classify.Count
}

// forecastFiles bounds the work of one forecast, on each clock.
const forecastFiles = 20_000

// Forecast returns what falls due on each day from the last reconcile on, and
// whether that is all of it. It goes by the rows, so that the page never waits for the lake.
func Forecast(ctx context.Context, partition *ledger.Partition) (days []Day, complete bool, err error) {
	t, byDay := partition.Totals(), map[time.Time]classify.Count{}
	var cutOffAt time.Time
	for _, clock := range classify.Clocks {
		read := 0
		for entry, err := range partition.Waiting(ctx, clock, t.Watermark(clock).Through) {
			if err != nil {
				return nil, false, err
			}
			v := byRow(&t, entry, verdict.Rules{Periods: t.Periods()}, t.ReconciledAt)
			day := v.Finding().EligibleAt.Truncate(24 * time.Hour)
			if read++; read > forecastFiles {
				cutOffAt = classify.Earliest(cutOffAt, v.DueAt.Truncate(24*time.Hour))
				break
			}
			if !day.IsZero() {
				byDay[day] = byDay[day].Plus(classify.Count{Files: 1, Bytes: entry.Bytes})
			}
		}
	}
	days = []Day{}
	for _, day := range slices.SortedFunc(maps.Keys(byDay), time.Time.Compare) {
		if cutOffAt.IsZero() || !day.After(cutOffAt) {
			days = append(days, Day{day, byDay[day]})
		}
	}
	return days, cutOffAt.IsZero(), nil
}

// Audit returns the newest entries of the table's audit, or with a limit of 0 all.
func Audit(ctx context.Context, partition *ledger.Partition, limit int) ([]schema.Audit, error) {
	return AuditSince(ctx, partition, time.Time{}, limit)
}

// AuditSince is [Audit] without the entries from before since.
func AuditSince(ctx context.Context, partition *ledger.Partition, since time.Time, limit int) ([]schema.Audit, error) {
	entries := []schema.Audit{}
	for entry, err := range partition.AuditSince(ctx, since) {
		if err != nil {
			return nil, err
		}
		if entry.Via == schema.ViaOther { // another engine's vacuum, which names no file
			continue
		}
		if entries = append(entries, entry); len(entries) == limit {
			break
		}
	}
	return entries, nil
}
