package engine_test

import (
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// softDelete takes away the blobs under prefix. Restore brings back those whose names have any of the texts, with the times that they had.
func (s *scene) softDelete(memory rig.Memory, prefix string) (restore func(texts ...string)) {
	contents, blobs := s.contents(prefix), []blobstore.Blob{}
	for _, name := range s.Names(prefix) {
		blob, err := memory.Blobs.Stat(s.t.Context(), name)
		s.Must(err)
		blobs = append(blobs, blob)
	}
	s.takeAway(prefix)
	return func(texts ...string) {
		for _, blob := range blobs {
			for _, text := range texts {
				if strings.Contains(blob.Name, text) {
					memory.Blobs.Restore(blob, contents[strings.TrimPrefix(blob.Name, prefix)])
					s.Raise(func(raiser *devlake.Raiser) devlake.Event { return raiser.Created(blob, s.Now()) })
				}
			}
		}
	}
}

func (s *scene) days(count int) {
	s.deliver()
	for range count {
		s.pass(1.01)
	}
}

// The second half of the log, which names two of the four files, is the last to come back.
func TestARestoreInAnyOrderLeavesARetentionToFinishIt(t *testing.T) {
	data, halfLog := ".parquet", []string{devlake.CommitPath(0), devlake.CommitPath(1)}
	for name, story := range map[string]func(*scene, rig.Memory) func(...string){
		"the data comes long before the log": func(s *scene, memory rig.Memory) func(...string) {
			restore := s.softDelete(memory, "t/")
			s.days(2)
			restore(data)
			s.days(10)
			restore(halfLog...)
			return restore
		},
		"the data comes to a path that has left the ledger": func(s *scene, memory rig.Memory) func(...string) {
			restore := s.softDelete(memory, "t/")
			s.days(10)
			restore(data)
			s.days(10)
			restore(halfLog...)
			return restore
		},
		"the log comes long before the data": func(s *scene, memory rig.Memory) func(...string) {
			restore := s.softDelete(memory, "t/")
			s.days(2)
			restore(halfLog...)
			s.days(10)
			restore(data)
			return restore
		},
		"only the log was away": func(s *scene, memory rig.Memory) func(...string) {
			restore := s.softDelete(memory, "t/_delta_log/")
			s.days(10)
			restore(halfLog...)
			return restore
		},
		"only the log was away, and the table was forgotten": func(s *scene, memory rig.Memory) func(...string) {
			restore := s.softDelete(memory, "t/_delta_log/")
			s.days(1)
			s.Must(s.shell().Forget(s.t.Context(), s.table.Table))
			s.days(3)
			restore(halfLog...)
			return restore
		},
		"the folder was forgotten at once": func(s *scene, memory rig.Memory) func(...string) {
			restore := s.softDelete(memory, "t/")
			s.deliver()
			s.Must(s.shell().Forget(s.t.Context(), s.table.Table))
			s.days(4)
			restore(append(halfLog, data)...)
			return restore
		},
		"the app was down all the while": func(s *scene, memory rig.Memory) func(...string) {
			restore := s.softDelete(memory, "t/")
			s.Skip(10 * day)
			restore(append(halfLog, data)...)
			s.TakeEvents()
			return restore
		},
		"the ledger is rebuilt in between": func(s *scene, memory rig.Memory) func(...string) {
			restore := s.softDelete(memory, "t/")
			s.days(4)
			restore(append(halfLog, data)...)
			s.deliver()
			s.rebuild(s.table)
			return restore
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, memory := rig.InMemory(t)
			s := &scene{Rig: r, t: t, table: r.NewTable("t")}
			s.restart(deleting)
			s.nights(3, func(night int) { s.table.Write(fileOf(night)) })
			s.pass(20)
			restore := story(s, memory)
			s.days(6)
			s.wantStored(filesOf(0, 3)...)
			restore(".json")
			s.days(9)
			s.wantStored(filesOf(0, 3)...)
			s.wantBlockers(s.table)
		})
	}
}
