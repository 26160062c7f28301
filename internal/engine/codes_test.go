package engine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// causes are a row's codes, as a script reads them.
type causes struct{ Status, Reason, Blockers, Attention string }

func (s *scene) causes(table *rig.Table) causes {
	s.t.Helper()
	return rig.AsJSON[causes](s.Rig, s.Row(table.Table))
}

func (c causes) raises(code string) bool {
	return slices.Contains(strings.Split(c.Attention, ","), code)
}

// wantBlockers requires exactly those codes, in any order.
func (s *scene) wantBlockers(table *rig.Table, codes ...string) {
	s.t.Helper()
	row := s.causes(table)
	got := strings.FieldsFunc(row.Blockers, func(r rune) bool { return r == ',' })
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(codes))) {
		s.t.Errorf("%s is %+v, want the blockers %v", table, row, codes)
	}
}

func (s *scene) wantAttention(table *rig.Table, code string, raised bool) {
	s.t.Helper()
	if row := s.causes(table); row.raises(code) != raised {
		s.t.Errorf("%s is %+v; should it raise %s? %v", table, row, code, raised)
	}
}

func (s *scene) wantKeptBy(path, code string) {
	s.t.Helper()
	if file := rig.AsJSON[struct{ KeptBy, Reason string }](s.Rig, s.why(path)); file.KeptBy != code {
		s.t.Errorf("%s is kept by %q (%s), want %q", path, file.KeptBy, file.Reason, code)
	}
}

func TestAHoldHidesNoFault(t *testing.T) {
	for blocker, c := range map[string]struct {
		fault  func(*scene)
		remedy string
	}{
		"missing-files":  {func(s *scene) { s.Remove("t/live.parquet") }, "undelete"},
		"bad-retention":  {func(s *scene) { s.table.SetRetention("1 month", 0) }, `"1 month"`},
		"unreadable-log": {func(s *scene) { s.Put("t/"+devlake.CommitPath(2), []byte("{torn")) }, "00000000000000000002.json"},
		"other-writer":   {func(s *scene) { s.table.Put(".hoodie/20260101.commit") }, "Hudi"},
		"unknown-feature": {func(s *scene) {
			s.table.Commit("UPGRADE", devlake.Action{Protocol: &devlake.Protocol{MinReaderVersion: 1, MinWriterVersion: 7, WriterFeatures: []string{"future"}}})
		}, `"future"`},
	} {
		t.Run(blocker, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("a.parquet", "live.parquet")
			s.table.Remove("a.parquet")
			s.deliver()
			s.hold(schema.Order{Reason: "litigation"})
			s.wantBlockers(s.table, "hold")
			c.fault(s)
			s.deliver()
			s.pass(1)
			s.wantBlockers(s.table, blocker, "hold")
			s.wantAttention(s.table, "blocked", true)
			reason := s.causes(s.table).Reason
			if fault := strings.Index(reason, c.remedy); fault < 0 || fault > strings.Index(reason, "litigation") {
				t.Errorf("%q does not give the fault, and then the hold", reason)
			}
			s.release("")
			s.wantBlockers(s.table, blocker)
		})
	}
}

func TestAnExclusionQuietsAnUnsupportedTableButNotDamage(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("live.parquet")
	s.table.Commit("UPGRADE", devlake.Action{Protocol: &devlake.Protocol{MinReaderVersion: 1, MinWriterVersion: 7, WriterFeatures: []string{"future"}}})
	s.deliver()
	s.wantAttention(s.table, "blocked", true)
	s.restart(settings.Text{Mode: "delete", Exclude: "lake/t"})
	s.pass(1)
	s.wantBlockers(s.table, "unknown-feature")
	s.wantAttention(s.table, "blocked", false)
	s.Remove("t/live.parquet")
	s.deliver()
	s.pass(1)
	s.wantAttention(s.table, "blocked", true)
}

func TestTwoFaultsAreBothShown(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.table.Write("live.parquet")
	s.table.SetRetention("1 month", 0)
	s.Remove("t/live.parquet")
	s.deliver()
	s.wantBlockers(s.table, "bad-retention", "missing-files")
	s.wantText(s.causes(s.table).Reason, "undelete", `"1 month"`)
}

func TestTheVerdictSaysWhatStandsInForAnOldestVersionThatIsRefused(t *testing.T) {
	for name, damage := range map[string]func(*scene){
		"its checkpoint is torn": func(s *scene) { s.Put("t/_delta_log/00000000000000000001.checkpoint.parquet", []byte("PAR1 torn")) },
		"it has a feature that was since dropped": func(s *scene) {
			rows := s.table.State()
			rows[0].Protocol = &devlake.Protocol{MinReaderVersion: 3, MinWriterVersion: 7, ReaderFeatures: []string{"future"}, WriterFeatures: []string{"future"}}
			s.table.CheckpointOf(rows)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("dead.parquet", "retained.parquet")
			s.table.Remove("dead.parquet")
			s.table.Checkpoint()
			s.deliver()
			damage(s)
			s.table.CleanLog(1)
			s.Skip(8 * day)
			backdated := s.table.Tombstone("retained.parquet", nil)
			backdated.Remove.DeletionTimestamp -= (30 * day).Milliseconds()
			s.table.Commit("DELETE", backdated, devlake.Action{Protocol: s.table.Protocol})
			s.table.Checkpoint()

			files, err := s.vacuum(vacuum.Options{})
			s.Must(err)
			s.wantText(files["dead.parquet"].Reason, "oldest", "commit")
			s.mustVacuum()
			s.wantStored("retained.parquet")
		})
	}
}
