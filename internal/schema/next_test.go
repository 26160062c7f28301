package schema

import (
	"testing"
	"time"
)

func TestWhatComesNext(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	all := Done{Followed: true, Counted: true}
	due := func(t *Totals) { t.Retained.Through, t.Due.Files = "ir1", 1 }
	for title, c := range map[string]struct {
		change func(*Totals)
		done   Done
		want   Step
	}{
		"a job's first step":          {func(*Totals) {}, Done{}, FollowCommits},
		"after the commits":           {func(*Totals) {}, Done{Followed: true}, CountDue},
		"nothing due":                 {func(*Totals) {}, all, Idle},
		"a crash amid deletes":        {func(t *Totals) { t.StartDeletes("batch") }, Done{}, RecordOutcomes},
		"a relist":                    {func(t *Totals) { t.Request(PendingWork{Relist: true}, 0) }, all, StartFullScan},
		"a commit that cannot follow": {(*Totals).StopFollowing, all, StartFullScan},
		"a scan under way":            {func(t *Totals) { t.FullScan.Active = true }, all, ContinueFullScan},
		"files due":                   {due, all, RunVacuum},
		"files due, and planned":      {func(t *Totals) { due(t); t.FinishVacuum(now, false, Plan{}, 0) }, all, Idle},
		"files due, and a stop":       {func(t *Totals) { due(t); t.FinishVacuum(now, true, Plan{}, 0) }, all, RunVacuum},
		"files due, in the interval":  {func(t *Totals) { due(t); t.Vacuum.RestUntil = now.Add(1) }, all, Idle},
		"files due, on hold":          {func(t *Totals) { due(t); t.Hold.Reason = "audit" }, all, Idle},
	} {
		totals := Totals{ListedAt: now, Delta: Delta{Following: true}}
		if c.change(&totals); totals.Next(now, c.done, false, Cleanup{}) != c.want {
			t.Errorf("%s: got step %d, want %d", title, totals.Next(now, c.done, false, Cleanup{}), c.want)
		}
	}
}
