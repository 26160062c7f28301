package engine_test

import (
	"fmt"
	"testing"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

const (
	redirectWriters = "redirectWriterOnly-preview"
	redirectAll     = "redirectReaderWriter-preview"
)

// redirectable has a live file and a dead one.
func redirectable(t *testing.T, feature string) *scene {
	s := sceneInMemory(t, deleting)
	s.table.Protocol = &devlake.Protocol{MinReaderVersion: 1, MinWriterVersion: 7, WriterFeatures: []string{feature}}
	if feature == redirectAll {
		s.table.Protocol.MinReaderVersion, s.table.Protocol.ReaderFeatures = 3, []string{feature}
	}
	s.table.Write("dead.parquet", "live.parquet")
	s.table.Remove("dead.parquet")
	return s
}

// redirect commits the property as Spark writes it, or without a state takes it away.
func (s *scene) redirect(feature, state string) {
	const spec = `{"sourcePath":"` + inMemoryLake + `t","destPath":"` + inMemoryLake + `elsewhere"}`
	delete(s.table.Meta.Configuration, "delta."+feature)
	if state != "" {
		s.table.Meta.Configuration["delta."+feature] = fmt.Sprintf(`{"type":"PathBasedRedirect","state":%q,"spec":%q,"noRedirectRules":[]}`, state, spec)
	}
	s.table.Commit("SET TBLPROPERTIES", devlake.Action{MetaData: s.table.Meta})
}

func TestATableThatCouldRedirectAndDoesNotIsVacuumed(t *testing.T) {
	for _, feature := range []string{redirectWriters, redirectAll} {
		t.Run(feature, func(t *testing.T) {
			s := redirectable(t, feature)
			s.deliver()
			s.pass(8)
			s.wantBlockers(s.table)
			s.wantStored("live.parquet")
		})
	}
}

func TestATableThatRedirectsIsCountedAndCalledMoved(t *testing.T) {
	for _, feature := range []string{redirectWriters, redirectAll} {
		for _, state := range []string{"ENABLE-REDIRECT-IN-PROGRESS", "REDIRECT-READY", "DROP-REDIRECT-IN-PROGRESS"} {
			t.Run(feature+" "+state, func(t *testing.T) {
				s := redirectable(t, feature)
				if state == "REDIRECT-READY" { // the others are adopted from a checkpoint
					s.deliver()
				}
				s.redirect(feature, state)
				s.table.Checkpoint()
				s.deliver()
				s.pass(8)
				s.wantStored("dead.parquet", "live.parquet")
				s.wantBlockers(s.table, "moved")
				if row := s.Row(s.table.Table); !row.DriftKnown || row.LiveFiles != 1 || row.RemovedFiles != 1 {
					t.Errorf("it is not counted: %+v", row)
				}
				want(t, "inspect's Blockers", rig.AsJSON[causes](s.Rig, s.inspected()).Blockers, "moved")

				s.redirect(feature, "")
				s.deliver()
				s.pass(0.1)
				s.wantStored("live.parquet")
			})
		}
	}
}

func TestACloneThatRedirectsKeepsItsOwnFilesAndDoesNotBlockItsSource(t *testing.T) {
	for _, feature := range []string{redirectWriters, redirectAll} {
		t.Run(feature, func(t *testing.T) {
			s := redirectable(t, feature)
			source := s.NewTable("source")
			source.Write("dead.parquet", "shared.parquet")
			s.table.Commit("CLONE", rig.Add("../source/shared.parquet", nil))
			source.Remove("dead.parquet", "shared.parquet")
			s.redirect(feature, "REDIRECT-READY")
			s.deliver()
			s.pass(8)
			want(t, "the source's files", fmt.Sprint(source.Stored()), "[shared.parquet]")
		})
	}
}
