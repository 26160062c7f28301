package past_test

import (
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestErasedByIsWhenTheDailyLimitLetsTheLastFileGo(t *testing.T) {
	for name, c := range map[string]struct {
		limit string
		dead  int
		since time.Duration // the vacuum that spent the limit
	}{
		"a day's files are left":    {"maxDeleteFilesPerDay: 2", 4, 0},
		"a day's bytes are left":    {"maxDeleteBytesPerDay: 2.5kB", 4, 0},
		"half of the day has gone":  {"maxDeleteFilesPerDay: 2", 3, 12 * time.Hour},
		"three days' worth is left": {"maxDeleteFilesPerDay: 2", 7, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := rig.InMemory(t)
			s, dead := newScene(t, r), rig.Numbered("dead", c.dead)
			_, _, err := s.engine.ApplyPolicy(t.Context(), []byte("rules: [{tables: lake/t, "+c.limit+"}]"), "test", false)
			s.Must(err)
			s.table.Write(dead...)
			s.table.Remove(dead...)
			s.Deliver(s.engine)
			s.Skip(8 * rig.Day)
			s.Sweep(s.engine)
			want(t, "the files left", len(s.table.Stored()), c.dead-2)
			s.Skip(c.since)

			partition, err := s.engine.Relist(t.Context(), s.table.Table, nil)
			s.Must(err)
			erasure, err := past.ReadErasure(t.Context(), s.engine.Deps, partition, s.table.Version, job.Silent)
			s.Must(err)
			for end := s.Now().Add(5 * rig.Day); len(s.table.Stored()) > 0 && s.Now().Before(end); {
				s.Skip(5 * time.Minute)
				s.Sweep(s.engine)
			}
			// Each day's vacuum may wait for its turn, for up to VACUUM_INTERVAL.
			days := (c.dead - 1) / 2
			if late := s.Now().Sub(erasure.ErasedBy); late.Abs() > time.Duration(days)*time.Hour+10*time.Minute {
				t.Errorf("ErasedBy was %v, and the last file went %v after that", erasure.ErasedBy, late.Round(time.Minute))
			}
		})
	}
}
