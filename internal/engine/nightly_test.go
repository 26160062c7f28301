package engine_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// nights runs a job on the night 0 and each night until last. The app works after each, and a few hours later.
func (s *scene) nights(last int, run func(night int)) {
	s.t.Helper()
	for night := 0; night <= last; night++ {
		if night > 0 {
			s.Skip(21 * time.Hour)
		}
		run(night)
		s.deliver()
		s.Skip(3 * time.Hour)
		s.Sweep(s.engine)
	}
}

func fileOf(night int) string { return fmt.Sprintf("night-%03d.parquet", night) }

func filesOf(first, last int) (paths []string) {
	for night := first; night <= last; night++ {
		paths = append(paths, fileOf(night))
	}
	return paths
}

// overwrite puts a night's file in place of the one before.
func (s *scene) overwrite(night int) {
	s.table.Rewrite("WRITE", filesOf(max(night-1, 0), night-1), filesOf(night, night))
}

func (s *scene) replace(night int) {
	s.table.Put(fileOf(night))
	s.table.Replace(fileOf(night))
}

// tidy keeps a log as Spark does by default.
func tidy(table *rig.Table) {
	if table.Version%10 == 9 {
		table.Checkpoint()
		table.ExpireLog(30 * day)
	}
}

func (s *scene) rebuild(table *rig.Table) {
	s.t.Helper()
	s.Must(s.shell().Rebuild(s.t.Context(), []address.Table{table.Table}, job.Silent))
}

// wantAWeekLeft requires that nightly overwrites have left only what the retention keeps.
func (s *scene) wantAWeekLeft(last int) {
	s.t.Helper()
	row := s.Row(s.table.Table)
	if row.ReclaimedFiles != int64(last-7) || row.ForeignFiles != 0 || row.Status != "ok" || row.Attention != "" {
		s.t.Fatalf("%d of %d files were reclaimed and %d are foreign: %+v", row.ReclaimedFiles, last-7, row.ForeignFiles, s.causes(s.table))
	}
	s.wantStored(filesOf(last-7, last)...)
}

func TestATableThatIsReplacedEveryNightIsVacuumed(t *testing.T) {
	for name, c := range map[string]struct {
		nights int
		after  func(s *scene, night int)
	}{
		"for 240 nights":           {240, func(s *scene, _ int) { tidy(s.table) }},
		"with no checkpoint":       {20, func(*scene, int) {}},
		"with no event after one":  {20, func(s *scene, _ int) { s.Quiet = true }},
		"with a log of two days":   {20, func(s *scene, _ int) { s.table.Checkpoint(); s.table.ExpireLog(2 * day) }},
		"with a rebuild each time": {20, func(s *scene, _ int) { s.rebuild(s.table) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.nights(c.nights, func(night int) {
				s.replace(night)
				c.after(s, night)
			})
			s.wantAWeekLeft(c.nights)
			s.CheckExact(s.table.Table)
		})
	}
}

func TestATableThatWasReplacedEveryNightIsVacuumedWhenItIsAdopted(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.Quiet = true
	s.nights(20, func(night int) {
		s.Quiet = night < 20
		s.replace(night)
		tidy(s.table)
	})
	s.wantAWeekLeft(20)
}

func TestAReadersPinFreesWhatItHasPassedOfATableThatIsReplaced(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.nights(30, func(night int) {
		if s.replace(night); night == 5 {
			s.pin(s.table, schema.Order{Kind: schema.ReaderPin, Name: "feed", Version: 4})
		}
	})
	s.wantStored(filesOf(3, 30)...)
	s.wantKeptBy(fileOf(3), "pin")
	s.pin(s.table, schema.Order{Kind: schema.ReaderPin, Name: "feed", Version: 16})
	s.pass(0.1)
	s.wantStored(filesOf(15, 30)...)
}

// remakes are the ways to make a clone anew, with the files that its log spells so.
var remakes = map[string]func(s *scene, old *rig.Table, spelled ...string) *rig.Table{
	"replaced": func(_ *scene, clone *rig.Table, spelled ...string) *rig.Table {
		clone.Replace(spelled...)
		return clone
	},
	"dropped and made at once": func(s *scene, old *rig.Table, spelled ...string) *rig.Table {
		s.takeAway(old.Prefix())
		clone := s.NewTable(old.Path)
		clone.Replace(spelled...)
		return clone
	},
	"seen dropped, and made": func(s *scene, old *rig.Table, spelled ...string) *rig.Table {
		s.takeAway(old.Prefix())
		s.deliver()
		clone := s.NewTable(old.Path)
		clone.Replace(spelled...)
		return clone
	},
}

func TestTheSourceOfACloneThatIsMadeAnewEveryNightIsVacuumed(t *testing.T) {
	for how, remake := range remakes {
		for _, folder := range []string{inMemoryLake + "t/", "dbfs:/mnt/gold/"} {
			nights := 20
			if how == "replaced" && folder == inMemoryLake+"t/" {
				nights = 120
			}
			t.Run(how+" from "+folder, func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				clone := s.NewTable("clone")
				s.nights(nights, func(night int) {
					s.overwrite(night)
					clone = remake(s, clone, folder+fileOf(night))
					tidy(s.table)
					tidy(clone)
				})
				s.wantAWeekLeft(nights)
			})
		}
	}
}

// A shortLog is a table whose log is cleaned up long before its retention ends.
type shortLog struct {
	retention, log, nights int
	// every is the number of nights between two upsets.
	every int
}

// play requires that no date moves, and returns how often the app read each commit.
func (c shortLog) play(t *testing.T, upset func(s *scene, night int)) (reads map[string]int) {
	s, reads := sceneInMemory(t, deleting), map[string]int{}
	s.table.Retention = time.Duration(c.retention) * day
	s.table.Meta.Configuration["delta.deletedFileRetentionDuration"] = fmt.Sprintf("interval %d days", c.retention)
	var watched string
	var due time.Time
	s.nights(c.nights, func(night int) {
		if night > 1 && !slices.Contains(s.table.Stored(), watched) {
			watched = fileOf(night - 2)
			due = s.why(watched).EligibleAt
		}
		if night > 1 && !s.why(watched).EligibleAt.Equal(due) {
			t.Fatalf("on night %d, the date of %s has moved from %v to %v", night, watched, due, s.why(watched).EligibleAt)
		}
		if s.overwrite(night); night%min(c.log, 10) == 0 {
			s.table.Checkpoint()
			s.table.ExpireLog(time.Duration(c.log) * day)
		}
		if night%c.every == c.every-1 {
			upset(s, night)
		}
	})
	left := slices.DeleteFunc(s.table.Stored(), func(path string) bool { return !strings.HasPrefix(path, "night-") })
	if !slices.Equal(left, filesOf(c.nights-c.retention, c.nights)) {
		t.Errorf("%d of %d files were reclaimed: %+v", c.nights+1-len(left), c.nights-c.retention, s.causes(s.table))
	}
	s.pass(float64(c.retention) + 1.1)
	s.wantStored(fileOf(c.nights))
	for _, call := range s.calls.Take() {
		if call.Verb == intercept.Read && path.Ext(call.Target) == ".json" {
			reads[call.Target]++
		}
	}
	return reads
}

var shortLogs = map[string]shortLog{
	"90 days and a log of 30": {retention: 90, log: 30, nights: 130, every: 30},
	"7 days and a log of 2":   {retention: 7, log: 2, nights: 60, every: 3},
}

// A vacuum reads the commits after a checkpoint for its snapshots, so the measure is a history with no killed task.
func TestAKilledTasksFileMovesNoDateAndHasNoCommitReadAgain(t *testing.T) {
	for name, c := range shortLogs {
		t.Run(name, func(t *testing.T) {
			killed := func(s *scene, night int) { s.table.Put(fmt.Sprint("killed-", night, ".parquet")) }
			announced := c.play(t, killed)
			silent := c.play(t, func(s *scene, night int) { s.Quietly(func() { killed(s, night) }) })
			for commit, reads := range silent {
				if reads > announced[commit] {
					t.Fatalf("%s was read %d times, and %d when every file raised its event", commit, reads, announced[commit])
				}
			}
		})
	}
}

func TestARebuildMovesNoDate(t *testing.T) {
	for name, c := range shortLogs {
		t.Run(name, func(t *testing.T) { c.play(t, func(s *scene, _ int) { s.rebuild(s.table) }) })
	}
}

func TestALogThatIsAlwaysCleanedUpUnreadPutsADateOffOnlyOnce(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.nights(30, func(night int) {
		s.overwrite(night)
		s.table.Write()
		s.table.Checkpoint()
		s.table.CleanLog(s.table.Version)
	})
	s.wantStored(filesOf(22, 30)...)
}

func TestWhatABrokenLogLeftWaitsOnlyOnce(t *testing.T) {
	for _, seenDropped := range []bool{false, true} {
		s := sceneInMemory(t, deleting)
		s.nights(20, func(night int) {
			if s.takeAway("t/_delta_log/"); seenDropped {
				s.deliver()
			}
			s.table = s.NewTable("t")
			s.table.Write(fileOf(night))
		})
		s.wantAWeekLeft(20)
	}
}
