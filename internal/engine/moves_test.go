package engine_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// protections keep all that version 0 of a table names, under the name "keep".
var protections = map[string]func(*scene, *rig.Table){
	"a hold": func(s *scene, table *rig.Table) {
		_, err := s.shell().Hold(s.t.Context(), schema.Order{Account: table.Account, Tables: table.String(), Name: "keep", Reason: "litigation"})
		s.Must(err)
	},
	"a hold on a glob": func(s *scene, table *rig.Table) {
		_, err := s.shell().Hold(s.t.Context(), schema.Order{Tables: "*/" + table.Path, Name: "keep", Reason: "litigation"})
		s.Must(err)
	},
	"a version's pin": func(s *scene, table *rig.Table) { s.pin(table, schema.Order{Kind: schema.VersionPin, Name: "keep"}) },
	"a reader's pin":  func(s *scene, table *rig.Table) { s.pin(table, schema.Order{Kind: schema.ReaderPin, Name: "keep"}) },
}

func (s *scene) releaseKeep() {
	s.t.Helper()
	_, _, err := s.shell().Release(s.t.Context(), address.Table{}, "keep", "test")
	s.Must(err)
}

// setAside renames a table to NAME_old, and makes a new one in its place.
func (s *scene) setAside(table *rig.Table) {
	path := table.Path
	s.Rename(path, path+"_old")
	table.Table = s.Container.At(path + "_old")
	s.NewTable(path).Write("new.parquet")
}

func TestHoldsAndPinsStayWithATableThatIsSetAside(t *testing.T) {
	for name, story := range map[string]func(s *scene, protect func()){
		"renamed": func(s *scene, protect func()) {
			s.deliver()
			protect()
			s.setAside(s.table)
		},
		"renamed with no event": func(s *scene, protect func()) {
			s.deliver()
			protect()
			s.Quietly(func() { s.setAside(s.table) })
		},
		"renamed twice": func(s *scene, protect func()) {
			s.deliver()
			protect()
			s.setAside(s.table)
			s.deliver()
			s.pass(1)
			s.setAside(s.table)
		},
		"renamed, and the script of orders is run again": func(s *scene, protect func()) {
			s.deliver()
			protect()
			s.setAside(s.table)
			s.deliver()
			s.pass(1)
			moved := s.table.Table
			s.table.Table = s.Container.At("t")
			protect()
			s.table.Table = moved
		},
		"copied, and deleted a day later": func(s *scene, protect func()) {
			s.deliver()
			protect()
			for name, content := range s.contents("t/") {
				s.Put("t_old/"+name, content)
			}
			s.deliver()
			s.pass(1)
			s.takeAway("t/")
			s.table.Table = s.Container.At("t_old")
			s.NewTable("t").Write("new.parquet")
		},
		"protected before adoption": func(s *scene, protect func()) {
			s.TakeEvents()
			protect()
			s.setAside(s.table)
		},
		"replaced and then renamed": func(s *scene, protect func()) {
			s.deliver()
			protect()
			s.table.Replace()
			s.table.Checkpoint()
			s.deliver()
			s.table.CleanLog(s.table.Version)
			s.setAside(s.table)
		},
		"replaced and renamed before the app looks": func(s *scene, protect func()) {
			s.deliver()
			protect()
			s.table.Replace()
			s.setAside(s.table)
			s.table.Replace()
			s.table.Checkpoint()
		},
		"renamed, and all that is derived is lost": func(s *scene, protect func()) {
			s.deliver()
			protect()
			s.Sweep(s.engine)
			s.setAside(s.table)
			s.Wipe("", "Files")
			s.restart(deleting)
		},
	} {
		for kind, protect := range protections {
			ledgerHasNoID := name == "protected before adoption" || name == "renamed, and all that is derived is lost"
			if ledgerHasNoID && kind == "a hold on a glob" { // which records none itself
				continue
			}
			t.Run(name+" with "+kind, func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				s.table.Write("a.parquet")
				s.table.Remove("a.parquet")
				story(s, func() { protect(s, s.table) })
				s.table.Write()
				s.deliver()
				s.pass(8)
				s.pass(8)
				_, _ = s.vacuum(vacuum.Options{Delete: true}) // a refusal would do
				s.wantStored("a.parquet")
				s.releaseKeep()
				s.pass(1.1)
				s.wantStored()
			})
		}
	}
}

func TestHoldsAndPinsStayWithATableThatIsRenamedOverLastMonthsBackup(t *testing.T) {
	for kind, protect := range protections {
		if kind == "a hold on a glob" { // which records no id
			continue
		}
		t.Run(kind, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.NewTable("t_old").Write()
			s.table.Write("a.parquet")
			s.deliver()
			s.pass(1)
			protect(s, s.table)
			s.table.Write()
			s.table.Checkpoint()
			s.table.CleanLog(1) // so that no commit shows it to be another log than the backup's
			s.table.Remove("a.parquet")
			s.deliver()
			s.takeAway("t_old/")
			s.setAside(s.table)
			s.deliver()
			s.pass(8)
			s.pass(8)
			s.wantStored("a.parquet")
			s.releaseKeep()
			s.pass(1.1)
			s.wantStored()
		})
	}
}

func TestACopyOfAHeldTableIsNotHeld(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("a.parquet")
	s.table.Remove("a.parquet")
	s.deliver()
	s.hold(schema.Order{Reason: "litigation"})
	for name, content := range s.contents("t/") {
		s.Put("copy/"+name, content)
	}
	s.deliver()
	s.pass(8)
	s.wantKept("t/a.parquet")
	s.wantGone("copy/a.parquet")
}

func TestAProtectedCloneThatIsSetAsideStillKeepsItsSourcesFiles(t *testing.T) {
	for kind, protect := range protections {
		for _, quiet := range []bool{false, true} {
			t.Run(fmt.Sprint(kind, ", quietly ", quiet), func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				clone := s.sharing("clone", inMemoryLake+"t/shared.parquet")
				s.deliver()
				protect(s, clone)
				clone.Commit("DELETE", clone.Tombstone(inMemoryLake+"t/shared.parquet", nil))
				s.deliver()
				s.pass(1)
				s.Quiet = quiet
				s.setAside(clone)
				s.deliver()
				for range 3 {
					s.pass(8)
				}
				s.wantStored("shared.parquet")
				s.releaseKeep()
				s.pass(1.1)
				s.pass(1.1)
				s.wantStored()
			})
		}
	}
}

func TestAProtectedCloneThatWasDroppedIsNotForgotten(t *testing.T) {
	for kind, protect := range protections {
		t.Run(kind, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			clone := s.sharing("clone", inMemoryLake+"t/shared.parquet")
			s.deliver()
			protect(s, clone)
			s.takeAway("clone/")
			s.deliver()
			err := s.shell().Forget(t.Context(), clone.Table)
			if _, refused := errors.AsType[*vacuum.Refusal](err); !refused || !strings.Contains(err.Error(), "release") {
				t.Errorf("forget gave %v, want a refusal that says what to release", err)
			}
			for range 3 { // an empty table that was dropped would leave by itself
				s.pass(8)
			}
			s.wantStored("shared.parquet")
			s.releaseKeep()
			s.pass(8)
			s.pass(1.1)
			s.wantStored()
		})
	}
}

// staged has the ledger follow a table, beside which lies Parquet that is ten days old.
func staged(t *testing.T) *scene {
	s := sceneInMemory(t, deleting)
	s.table.Write("p=0/live.parquet")
	s.deliver()
	s.PutFiller("staging/p=1/late.parquet", rig.FileBytes)
	s.deliver()
	s.pass(10)
	return s
}

func TestAFileThatIsRenamedIntoATableWaitsFromItsArrival(t *testing.T) {
	for how, arrive := range map[string]func(*scene){
		"by itself":     func(s *scene) { s.Rename("staging/p=1/late.parquet", "t/p=1/late.parquet") },
		"in its folder": func(s *scene) { s.Rename("staging/p=1", "t/p=1") },
		"with no event": func(s *scene) { s.Quietly(func() { s.Rename("staging/p=1", "t/p=1") }) },
		"over an old orphan": func(s *scene) {
			s.hold(schema.Order{Reason: "so that the orphan stays"})
			s.table.Put("p=1/late.parquet")
			s.deliver()
			s.pass(8)
			s.Rename("staging/p=1/late.parquet", "t/p=1/late.parquet")
			s.deliver()
			s.release("")
		},
		"under the name of a file that was vacuumed": func(s *scene) {
			s.table.Put("p=1/late.parquet")
			s.deliver()
			s.pass(8)
			s.Rename("staging/p=1/late.parquet", "t/p=1/late.parquet")
		},
		"out of another table": func(s *scene) {
			other := s.NewTable("other")
			other.Write("p=1/late.parquet")
			s.deliver()
			s.pass(10)
			other.Remove("p=1/late.parquet")
			s.Rename("other/p=1", "t/p=1")
		},
		"while the log is torn": func(s *scene) {
			s.Put("t/"+devlake.CommitPath(1), []byte("{torn"))
			s.deliver()
			s.Quietly(func() { s.Rename("staging/p=1", "t/p=1") })
			s.table.Write()
		},
		"from a hidden folder of the table": func(s *scene) {
			s.Rename("staging", "t/_temporary")
			s.deliver()
			s.pass(8)
			s.Rename("t/_temporary/p=1/late.parquet", "t/p=1/late.parquet")
		},
	} {
		for by, vacuumAfter := range vacuumers {
			t.Run(how+", vacuumed by "+by, func(t *testing.T) {
				s := staged(t)
				arrive(s)
				s.deliver()
				vacuumAfter(s, 1.1)
				s.wantKept("t/p=1/late.parquet")
				s.wantKeptBy("p=1/late.parquet", "grace")
				s.rebuild(s.table)
				vacuumAfter(s, 5.5)
				s.wantKept("t/p=1/late.parquet")
				vacuumAfter(s, 1.6) // no commit came
				s.wantStored("p=0/live.parquet")
			})
		}
	}
}

func TestAFileThatIsRenamedInAMinuteBeforeItsCommitIsThereForIt(t *testing.T) {
	s := staged(t)
	s.Rename("staging/p=1/late.parquet", "t/p=1/late.parquet")
	s.table.Write()
	s.deliver()
	s.mustVacuum()
	s.Skip(time.Minute)
	s.table.Commit("WRITE", rig.Add("p=1/late.parquet", nil))
	s.deliver()
	s.wantStored("p=0/live.parquet", "p=1/late.parquet")
	s.wantBlockers(s.table)
}

func TestAnOldOrphanInATablesFirstListingGoesAtOnce(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("live.parquet")
	s.table.Put("orphan.parquet")
	s.Skip(10 * day)
	s.mustVacuum()
	s.wantStored("live.parquet")
}

// contents returns what the blobs under prefix hold, by the rest of their names.
func (s *scene) contents(prefix string) map[string][]byte {
	held := map[string][]byte{}
	for _, name := range s.Names(prefix) {
		body, blob, err := s.Root("").Open(s.t.Context(), name)
		s.Must(err)
		content, err := io.ReadAll(body)
		s.Must(errors.Join(err, body.Close()))
		held[strings.TrimPrefix(name, prefix)] = append(content, make([]byte, int(blob.Bytes)-len(content))...)
	}
	return held
}

func TestAFolderThatIsHalfRestoredLosesNothingForAWholeRetention(t *testing.T) {
	for _, away := range []int{1, 4, 10} {
		for _, quiet := range []bool{false, true} {
			t.Run(fmt.Sprint("after ", away, " days, quietly ", quiet), func(t *testing.T) {
				r, memory := rig.InMemory(t)
				s := &scene{Rig: r, t: t, table: r.NewTable("t")}
				s.restart(deleting)
				s.nights(3, func(night int) { s.table.Write(fileOf(night)) })
				s.pass(20)
				restore := s.softDelete(memory, "t/")
				s.deliver()
				for range away {
					s.pass(1)
				}

				s.Quiet = quiet
				restore(".parquet", devlake.CommitPath(0), devlake.CommitPath(1))
				s.deliver()
				for range 6 {
					s.pass(1.1)
					_, _ = s.vacuum(vacuum.Options{Delete: true}) // a refusal would do
					s.wantStored(filesOf(0, 3)...)
				}
				s.pass(2)
				s.wantStored(filesOf(0, 1)...)
			})
		}
	}
}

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
