package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// Each night leaves a dead file behind. However the table is treated, such files must not pile up.
func TestNothingThatHappensEveryNightPutsTheVacuumOff(t *testing.T) {
	const last, week = 24, 7
	for name, c := range map[string]struct {
		// waits is the most nights for which a file may stay once it is dead.
		waits int
		night func(s *scene, night int)
	}{
		"the schema changes": {week, func(s *scene, night int) {
			s.overwrite(night)
			s.table.ChangeSchema()
		}},
		"it is replaced with other partition columns": {week, func(s *scene, night int) {
			s.table.Meta.PartitionColumns = []string{fmt.Sprint("_p", night%2)}
			s.replace(night)
		}},
		"the retention changes back and forth": {week + 1, func(s *scene, night int) {
			s.overwrite(night)
			s.table.SetRetention(fmt.Sprintf("interval %d days", week+night%2), time.Duration(week+night%2)*day)
		}},
		"a hold is placed and released": {week, func(s *scene, night int) {
			s.overwrite(night)
			s.hold(schema.Order{Reason: "backup"})
			s.deliver()
			s.release("")
		}},
		"a pin moves to the newest version": {week, func(s *scene, night int) {
			s.overwrite(night)
			s.pin(s.table, schema.Order{Kind: schema.VersionPin, Name: "latest", Version: s.table.Version})
		}},
		"the log is unreadable for a while": {week, func(s *scene, night int) {
			s.overwrite(night)
			s.Put("t/"+devlake.CommitPath(s.table.Version+1), []byte("{torn"))
			s.deliver()
			s.table.Write()
		}},
		"a write fails, and a commit is cleaned up unread": {2*week + 1, func(s *scene, night int) {
			s.table.Put(fileOf(night))
			s.table.Write()
			s.table.Write()
			s.table.Checkpoint()
			s.table.CleanLog(s.table.Version)
		}},
		"a write fails, and the ledger is rebuilt": {week + 1, func(s *scene, night int) {
			s.table.Put(fileOf(night))
			s.table.Write()
			s.table.Checkpoint()
			s.deliver()
			s.table.CleanLog(s.table.Version)
			s.rebuild(s.table)
		}},
		"a table inside it is made anew": {week, func(s *scene, night int) {
			s.overwrite(night)
			s.takeAway("t/scratch/")
			s.deliver()
			s.NewTable("t/scratch").Write("own.parquet")
		}},
		"a clone of it is made under a new name, and the last one dropped": {2 * week, func(s *scene, night int) {
			s.overwrite(night)
			s.takeAway("clones/")
			s.NewTable(fmt.Sprint("clones/", night)).Commit("CLONE", rig.Add(inMemoryLake+"t/"+fileOf(night), nil))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.nights(last, func(night int) { c.night(s, night) })
			left := slices.DeleteFunc(s.table.Stored(), func(path string) bool { return !strings.HasPrefix(path, "night-") })
			if tooFew, tooMany := len(left) < week, len(left) > c.waits+1; tooFew || tooMany {
				t.Errorf("%d files are left, and of the oldest why says %q: %+v", len(left), s.why(left[0]).Reason, s.causes(s.table))
			}
		})
	}
}

func TestAFileThatUnreadCommitsBroughtBackWaitsAgain(t *testing.T) {
	for name, tombstones := range map[string]time.Duration{"its tombstone is there": 7 * day, "it is still live": 0} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("a.parquet")
			s.table.Remove("a.parquet")
			s.deliver()
			s.Skip(6 * day)
			s.Quiet = true
			if s.table.Commit("RESTORE", rig.Add("a.parquet", nil)); tombstones > 0 {
				s.table.Remove("a.parquet")
			}
			s.table.Write()
			s.table.Checkpoint()
			s.table.CleanLog(s.table.Version)
			for range 6 {
				s.pass(1.1)
			}
			s.wantStored("a.parquet")
		})
	}
}

func TestADeadFileWithAWrongTimeInItsCommitGoesOrIsStuck(t *testing.T) {
	ahead := func(s *scene) int64 { return s.Now().AddDate(5, 0, 0).UnixMilli() }
	commit := func(s *scene, info devlake.CommitInfo, action devlake.Action) {
		s.table.Publish = func(name string, _ []byte) { s.Put(name, devlake.Lines([]devlake.Action{{CommitInfo: &info}, action})) }
		s.table.Commit("DELETE", action)
	}
	for name, story := range map[string]func(*scene){
		"the commit's timestamp is ahead": func(s *scene) {
			s.table.Write("dead.parquet")
			commit(s, devlake.CommitInfo{Timestamp: ahead(s)}, s.table.Tombstone("dead.parquet", nil))
		},
		"its in-commit timestamp is ahead": func(s *scene) {
			s.table.Write("dead.parquet")
			commit(s, devlake.CommitInfo{InCommitTimestamp: ahead(s)}, s.table.Tombstone("dead.parquet", nil))
		},
		"the commit of change data is ahead": func(s *scene) {
			s.table.Write()
			s.table.Put("_change_data/dead.parquet")
			commit(s, devlake.CommitInfo{InCommitTimestamp: ahead(s)}, devlake.Action{CDC: &devlake.CDC{Path: "_change_data/dead.parquet"}})
		},
		"the table's createdTime is ahead": func(s *scene) {
			s.table.Write()
			s.table.Meta.CreatedTime = ahead(s)
			s.table.Commit("ADD COLUMN", devlake.Action{MetaData: s.table.Meta})
			s.table.Put("dead.parquet")
		},
		"the remove has no time": func(s *scene) {
			s.table.Write("dead.parquet")
			commit(s, devlake.CommitInfo{}, devlake.Action{Remove: &devlake.Remove{Path: "dead.parquet"}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			story(s)
			s.deliver()
			s.pass(8)
			s.pass(7)
			if len(s.table.Stored()) == 0 {
				return
			}
			s.wantAttention(s.table, "stuck", true)
			s.takeOlderFiles()
			s.wantStored()
		})
	}
}

func (s *scene) takeOlderFiles() {
	s.t.Helper()
	_, err := s.vacuum(vacuum.Options{Delete: true, OlderFiles: true})
	s.Must(err)
}

func TestOlderFilesStillWaitsOutTheRetentionOfARemovalThatIsDatedAhead(t *testing.T) {
	for _, cleaned := range []bool{false, true} {
		t.Run(fmt.Sprint("with the commit cleaned up: ", cleaned), func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("ahead.parquet")
			s.Skip(30 * day)
			remove := s.table.Tombstone("ahead.parquet", nil)
			remove.Remove.DeletionTimestamp = s.Now().AddDate(5, 0, 0).UnixMilli()
			s.table.Commit("DELETE", remove)
			s.table.Write()
			if s.table.Checkpoint(); cleaned {
				s.table.CleanLog(s.table.Version)
			}
			s.deliver()
			s.pass(6)
			s.takeOlderFiles()
			s.wantStored("ahead.parquet")
			s.table.Checkpoint()
			s.pass(1.1)
			s.takeOlderFiles()
			s.wantStored()
			s.wantAttention(s.table, "stuck", false)
		})
	}
}

func TestFilesThatADryRunLeavesAreNotStuck(t *testing.T) {
	for name, text := range map[string]settings.Text{"the mode": {}, "an exclusion": {Mode: "delete", Exclude: "lake/t"}} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, text).expire("dead.parquet")
			for range 3 {
				s.pass(8)
			}
			s.wantStored("dead.parquet", "live.parquet")
			s.wantAttention(s.table, "stuck", false)
		})
	}
}

func TestAPinKeepsItsVersionThroughAReplace(t *testing.T) {
	for kind, pin := range map[string]func(*scene){
		"a version": func(s *scene) { s.pin(s.table, schema.Order{Kind: schema.VersionPin, Name: "keep", Version: 3}) },
		"a reader":  func(s *scene) { s.pin(s.table, schema.Order{Kind: schema.ReaderPin, Name: "keep", Version: 4}) },
		"a stream": func(s *scene) {
			s.table.Stream("job", 4, 4)
			s.pin(s.table, s.streamPin("keep"))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.nights(20, func(night int) {
				if s.replace(night); night == 3 {
					pin(s)
				}
				s.table.Checkpoint()
				s.table.ExpireLog(2 * day)
			})
			want(t, "the oldest file", s.table.Stored()[0], fileOf(3))
			s.wantBlockers(s.table)
			s.takeAway("job/") // or it would go on keeping files as a stream that was found
			s.release("keep")
			s.pass(0.01)
			s.wantStored(filesOf(13, 20)...)
		})
	}
}
