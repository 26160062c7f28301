package engine_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// forgetting leaves five dead files whose tombstones have expired, and then resets the table's createdTime.
func (s *scene) forgetting() {
	s.nights(5, s.overwrite)
	s.Skip(10 * day)
	s.table.Checkpoint()
	s.Skip(10 * day)
	s.table.ChangeSchema()
}

func TestASchemaChangeDoesNotHideWhenATableWasBorn(t *testing.T) {
	cleanAll := func(s *scene) {
		s.table.Write()
		s.table.Checkpoint()
		s.table.CleanLog(s.table.Version)
	}
	for witness, history := range map[string]func(*scene){
		"its first commit": func(s *scene) { s.forgetting() },
		"an older checkpoint": func(s *scene) {
			s.forgetting()
			s.table.CleanLog(5)
			s.table.Checkpoint()
		},
		"the time of a file that it added": func(s *scene) {
			first := rig.Add("first.parquet", nil)
			first.Add.ModificationTime = s.Now().UnixMilli()
			s.table.Put("first.parquet")
			s.table.Commit("WRITE", first)
			s.forgetting()
			cleanAll(s)
		},
		"the ledger, through a rebuild": func(s *scene) {
			s.apply("rules: [{tables: TABLE, mode: dry-run}]")
			s.Quiet = false
			s.table.Put("orphan.parquet")
			s.forgetting()
			s.deliver()
			cleanAll(s)
			s.rebuild(s.table)
			s.apply("rules: []")
		},
	} {
		t.Run(witness, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.Quiet = true
			history(s)
			s.Quiet = false
			s.table.Write()
			s.deliver()
			s.pass(8)
			if row := s.Row(s.table.Table); row.DriftBytes != 0 || row.Attention != "" {
				t.Errorf("%v are left, of which %d are foreign: %+v", s.table.Stored(), row.ForeignFiles, s.causes(s.table))
			}
		})
	}
}

func TestFilesThatAreKeptOnlyForBeingOlderThanTheTableAreStuck(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.Quietly(s.forgetting)
	s.table.Rewrite("OPTIMIZE", []string{fileOf(5)}, []string{"live.parquet"})
	s.table.Checkpoint()
	s.table.CleanLog(s.table.Version)
	s.deliver()
	s.pass(15)
	s.wantStored(append(filesOf(0, 4), "live.parquet")...)
	s.wantKeptBy(fileOf(0), "older-than-table")
	s.wantAttention(s.table, "stuck", true)
	s.wantText(s.causes(s.table).Reason, "--older-files")
}

func TestWhatIsKeptOnPurposeIsNotStuck(t *testing.T) {
	for keeper, keep := range map[string]func(*scene){
		"hold":    func(s *scene) { s.hold(schema.Order{Reason: "litigation"}) },
		"pin":     func(s *scene) { s.pin(s.table, schema.Order{Kind: schema.ReaderPin, Name: "feed"}) },
		"policy":  func(s *scene) { s.apply("rules: [{tables: TABLE, mode: dry-run}]") },
		"clone":   func(s *scene) { s.NewTable("clone").Commit("CLONE", rig.Add("../t/kept.parquet", nil)) },
		"foreign": func(s *scene) { s.Remove("t/kept.parquet"); s.table.Put("README.md") },
	} {
		t.Run(keeper, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("kept.parquet")
			s.table.Remove("kept.parquet")
			keep(s)
			s.deliver()
			s.pass(20)
			s.pass(1.1)
			s.wantKeptBy(s.table.Stored()[0], keeper)
			s.wantAttention(s.table, "stuck", false)
		})
	}
}

func TestARemovalThatIsDatedYearsAheadIsStuck(t *testing.T) {
	for name, c := range map[string]struct {
		stamp   func(now time.Time) int64
		cleaned bool
	}{
		"five years ahead":           {stamp: func(now time.Time) int64 { return now.AddDate(5, 0, 0).UnixMilli() }},
		"in microseconds":            {stamp: time.Time.UnixMicro},
		"known only to a checkpoint": {stamp: func(now time.Time) int64 { return now.AddDate(5, 0, 0).UnixMilli() }, cleaned: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("ahead.parquet", "dead.parquet")
			remove := s.table.Tombstone("ahead.parquet", nil)
			remove.Remove.DeletionTimestamp = c.stamp(s.Now())
			s.table.Commit("DELETE", remove)
			if s.table.Remove("dead.parquet"); c.cleaned {
				s.table.Checkpoint()
				s.table.CleanLog(s.table.Version)
			}
			s.deliver()
			s.pass(8)
			s.pass(7)
			s.wantStored("ahead.parquet")
			s.wantAttention(s.table, "stuck", true)
			s.wantText(s.causes(s.table).Reason, "`deltaledger ")
		})
	}
}

func TestAPinnedCloneThatUsesAMountAndIsMadeAnewAffectsOnlyItsSource(t *testing.T) {
	for how, remake := range remakes {
		for _, kind := range []schema.OrderKind{schema.ReaderPin, schema.VersionPin} {
			t.Run(fmt.Sprint(how, " with a ", kind, " pin"), func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				clone, unrelated := s.sharing("clone", "dbfs:/mnt/gold/t/shared.parquet"), s.NewTable("unrelated")
				s.deliver()
				s.pin(clone, schema.Order{Kind: kind, Name: "keep"})
				s.pass(1)
				s.table.Write("newer.parquet")
				remake(s, clone, "dbfs:/mnt/gold/t/newer.parquet")
				unrelated.Write("dead.parquet")
				unrelated.Remove("dead.parquet")
				unrelated.Put("orphan.parquet")
				s.deliver()
				s.pass(7.1)
				want(t, "what is left of the unrelated table", fmt.Sprint(unrelated.Stored()), "[]")
				s.wantBlockers(unrelated)
				if how == "replaced" || kind == schema.VersionPin {
					s.wantKept("t/shared.parquet")
				}
			})
		}
	}
}

func TestAnUnreadableTableInAForgottenClonesPlaceDoesNotBlockTheOldSource(t *testing.T) {
	for name, write := range map[string]func(*scene, *rig.Table){
		"it is torn": func(s *scene, next *rig.Table) {
			next.Write("own.parquet")
			s.Put("clone/"+devlake.CommitPath(1), []byte("{torn"))
		},
		"it has a gap": func(s *scene, _ *rig.Table) { s.Put("clone/"+devlake.CommitPath(3), []byte("{}")) },
		"a catalog manages it": func(_ *scene, next *rig.Table) {
			next.Protocol = &devlake.Protocol{MinReaderVersion: 3, MinWriterVersion: 7, ReaderFeatures: []string{"catalogManaged"}}
			next.Write("own.parquet")
		},
	} {
		for _, by := range []string{"the command", "the app"} {
			t.Run(name+", forgotten by "+by, func(t *testing.T) {
				s := sceneInMemory(t, deleting)
				clone := s.sharing("clone", inMemoryLake+"t/shared.parquet")
				s.deliver()
				s.takeAway("clone/")
				if s.deliver(); by == "the command" {
					s.Must(s.shell().Forget(t.Context(), clone.Table))
				} else {
					s.pass(7.1)
					s.pass(1.1)
				}
				write(s, s.NewTable("clone"))
				s.table.Write("dead.parquet")
				s.table.Remove("dead.parquet")
				s.deliver()
				s.pass(8)
				want(t, "the new table's status", s.causes(clone).Status, "blocked")
				s.wantStored()
				s.wantBlockers(s.table)
			})
		}
	}
}

func TestARebuildClearsWhatALostRowAndALostCommitLeave(t *testing.T) {
	for jobs, adopting := 1, true; adopting; jobs++ {
		r, memory := rig.InMemory(t)
		s := &scene{Rig: r, t: t, table: r.NewTable("t")}
		s.restart(deleting)
		s.table.Write("a.parquet", "b.parquet", "c.parquet", "lost.parquet")
		s.engine.Slice, s.engine.Limits.ShareFiles = 0, 1
		task := s.Record(s.engine)[0]
		work := func() {
			_, err := s.engine.Work(t.Context(), task)
			s.Must(err)
		}
		for range jobs {
			work()
		}
		adopting = s.Row(s.table.Table).ListedAt.IsZero()
		s.table.Remove("lost.parquet")
		work()
		loseRow(memory, s.table, "lost.parquet")
		s.Skip(8 * day)
		s.table.Checkpoint()
		s.Remove("t/" + devlake.CommitPath(0))
		s.Remove("t/" + devlake.CommitPath(1))
		s.restart(deleting)
		s.deliver()
		s.pass(1.1)

		s.rebuild(s.table)
		want(t, fmt.Sprint("the status, when the row is lost after job ", jobs), s.causes(s.table).Status, "ok")
		s.pass(8)
		s.wantStored("a.parquet", "b.parquet", "c.parquet")
		s.CheckExact(s.table.Table)
	}
}

var adviceToDelete = regexp.MustCompile(`(?i)([;,.:]|or|and|then) (delete|remove) (it|that|this|the checkpoint)\b`)

func TestNoRemedyDeletesALogsOnlyCheckpoint(t *testing.T) {
	for name, damage := range map[string]func(*scene){
		"it drops a file": func(s *scene) { checkpointOf(s.Rig, s.table, []devlake.Action{rig.Add("b.parquet", nil)}) },
		"its parts repeat": func(s *scene) {
			checkpointOf(s.Rig, s.table, []devlake.Action{rig.Add("b.parquet", nil)}, []devlake.Action{rig.Add("b.parquet", nil)})
		},
		"it is torn": func(s *scene) { s.Put("t/_delta_log/00000000000000000001.checkpoint.parquet", []byte("PAR1 torn")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, deleting)
			s.table.Write("b.parquet")
			s.table.Write("a.parquet")
			s.deliver()
			damage(s)
			s.table.CleanLog(1)
			s.deliver()
			s.pass(8)
			_, refusal := s.vacuum(vacuum.Options{Delete: true})
			want(t, "Status", s.causes(s.table).Status, "blocked")
			for _, reason := range []string{s.causes(s.table).Reason, s.inspected().Reason, fmt.Sprint(refusal)} {
				if adviceToDelete.MatchString(reason) {
					t.Errorf("the advice would destroy the table: %s", reason)
				}
			}
		})
	}
}

func TestAnIndexEntryThatOutlivedItsRowDoesNotPassForAnOrphan(t *testing.T) {
	r, memory := rig.InMemory(t)
	s := &scene{Rig: r, t: t, table: r.NewTable("t")}
	s.restart(settings.Text{Mode: "delete", RelistInterval: "365d"})
	s.engine.Limits.Candidates = 1
	s.table.Write()
	s.deliver()
	s.pin(s.table, schema.Order{Kind: schema.ReaderPin, Name: "reader", Version: 1})
	s.table.Put("unread.parquet")
	s.deliver()
	memory.Tables.Lose("DeltaLedgerFiles", func(_, key string) bool { return key == ledger.KeyOf("unread.parquet") })
	s.Skip(time.Hour)
	s.table.Commit("WRITE", rig.Add("unread.parquet", nil))
	s.table.Remove("unread.parquet")
	s.table.Checkpoint()
	s.deliver()
	s.pass(8)
	s.pass(0.1)
	s.wantKept("t/unread.parquet")
}
