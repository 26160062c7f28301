package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestAFileThatSomebodyElseDeletesUnderAHoldOrPinRaisesAttention(t *testing.T) {
	for kind, protect := range protections {
		for _, quiet := range []bool{false, true} {
			t.Run(fmt.Sprint(kind, ", quietly ", quiet), func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.table.Write("kept.parquet", "live.parquet")
				s.table.Remove("kept.parquet")
				s.deliver()
				protect(s, s.table)
				s.pass(8)
				s.wantAttention(s.table, "deleted-under-hold", false)
				s.Quiet = quiet
				s.Remove("t/kept.parquet")
				s.deliver()
				for range 2 {
					s.pass(1.1)
					s.wantAttention(s.table, "deleted-under-hold", true)
				}
				s.rebuild(s.table)
				s.pass(1.1)
				s.wantAttention(s.table, "deleted-under-hold", false)
			})
		}
	}
}

func TestADeleteOfWhatNoHoldOrPinKeptRaisesNothing(t *testing.T) {
	for name, story := range map[string]func(*scene){
		"a file that the pin does not need": func(s *scene) {
			protections["a version's pin"](s, s.table)
			s.Remove("t/later.parquet")
		},
		"the log's clean-up under a hold": func(s *scene) {
			protections["a hold"](s, s.table)
			s.table.Checkpoint()
			s.table.CleanLog(s.table.Version)
		},
		"a file whose hold was released": func(s *scene) {
			protections["a hold"](s, s.table)
			s.pass(1)
			s.releaseKeep()
			s.Remove("t/later.parquet")
		},
		"our own vacuum, whose events come after the hold": func(s *scene) {
			s.pass(8)
			s.wantStored("live.parquet")
			deleted := s.Now()
			s.Skip(time.Minute)
			protections["a hold"](s, s.table)
			s.Raise(func(raiser *devlake.Raiser) devlake.Event { return raiser.Deleted("t/later.parquet", deleted) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("live.parquet")
			s.table.Write("later.parquet")
			s.table.Remove("later.parquet")
			s.deliver()
			story(s)
			s.deliver()
			s.pass(1.1)
			s.wantAttention(s.table, "deleted-under-hold", false)
		})
	}
}

func TestEveryWayToLoseAProtectedFileRaisesAttention(t *testing.T) {
	for name, story := range map[string]func(*scene){
		"a clone's pin kept it": func(s *scene) {
			clone := s.NewTable("clone")
			clone.Commit("CLONE", rig.Add("../t/p=1/kept.parquet", nil))
			clone.Replace()
			protections["a version's pin"](s, clone)
			s.deliver()
			s.pass(8)
			s.Remove("t/p=1/kept.parquet")
		},
		"a stream's pin kept it": func(s *scene) {
			s.table.Stream("job", 0, 0)
			s.pin(s.table, s.streamPin("keep"))
			s.pass(8)
			s.Remove("t/p=1/kept.parquet")
		},
		"it goes right after the pin": func(s *scene) {
			protections["a version's pin"](s, s.table)
			s.Remove("t/p=1/kept.parquet")
		},
		"it goes right after the commit that removes it": func(s *scene) {
			protections["a version's pin"](s, s.table)
			s.pass(1)
			s.table.Remove("live.parquet")
			s.Remove("t/live.parquet")
		},
		"its folder is renamed away": func(s *scene) {
			protections["a hold"](s, s.table)
			s.Rename("t/p=1", "trash")
		},
		"it is an orphan under a hold": func(s *scene) {
			s.table.Put("orphan.parquet")
			s.deliver()
			s.pass(1.1) // a younger one may be a failed task's, which its writer clears up
			protections["a hold"](s, s.table)
			s.Remove("t/orphan.parquet")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("p=1/kept.parquet", "live.parquet")
			s.table.Remove("p=1/kept.parquet")
			s.deliver()
			story(s)
			s.deliver()
			s.pass(1.1)
			s.wantAttention(s.table, "deleted-under-hold", true)
		})
	}
}
