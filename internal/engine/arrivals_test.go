package engine_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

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
