package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/address"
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
