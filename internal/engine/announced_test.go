package engine_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// outages start a scene whose calls about the blobs under prefix fail while down is set.
var outages = map[string]func(t *testing.T, text settings.Text, prefix string, down *atomic.Bool) *scene{
	"403": func(t *testing.T, text settings.Text, prefix string, down *atomic.Bool) *scene {
		s := newScene(t, text)
		account, err := blobstore.Connect(auth.Development(s.Denying(t, s.emulator, prefix, down)), auth.NewClient(""))
		s.Must(err)
		s.reaching(account, text)
		return s
	},
	"503": func(t *testing.T, text settings.Text, prefix string, down *atomic.Bool) *scene {
		s := sceneInMemory(t, text)
		hook := intercept.Hook(func(ctx context.Context, call intercept.Call) intercept.Fault {
			if down.Load() {
				return failing(prefix)(ctx, call)
			}
			return intercept.None
		})
		s.reaching(hook.Account(s.Account), text)
		return s
	},
}

// reaching restarts the instance on another way to the lake. The test's own writers keep theirs.
func (s *scene) reaching(account blobstore.Account, text settings.Text) {
	direct := s.Account
	s.Account = account
	s.restart(text)
	s.Account = direct
}

// stumble lets time go by and fires the timer, as the host does: a job that fails stops no other.
func (s *scene) stumble(wait time.Duration) {
	s.Skip(wait)
	tasks, _ := s.engine.Sweep(s.t.Context())
	for jobs := 0; len(tasks) > 0; jobs++ {
		if jobs > 100 {
			s.t.Fatalf("the queue never empties: %v", tasks)
		}
		more, _ := s.engine.Work(s.t.Context(), tasks[0])
		tasks = append(tasks[1:], more...)
	}
}

// announceClone leaves two files due, and a clone of one of them whose job is still queued.
func (s *scene) announceClone() (queued []engine.Task) {
	s.table.Write("shared.parquet", "dead.parquet")
	s.table.Remove("shared.parquet", "dead.parquet")
	s.deliver()
	s.Skip(8 * day)
	s.NewTable("clone").Commit("CLONE", rig.Add("../t/shared.parquet", nil))
	return s.Record(s.engine)
}

func TestAFailedReadOfAnAnnouncedCloneIsNotTakenForARead(t *testing.T) {
	for outage, start := range outages {
		for run, options := range map[string]vacuum.Options{"a dry run": {}, "a vacuum": {Delete: true}} {
			t.Run(outage+" in "+run, func(t *testing.T) {
				var down atomic.Bool
				s := start(t, settings.Text{}, "clone/", &down)
				s.announceClone()
				down.Store(true)
				_, _ = s.vacuum(options) // an error would do
				s.wantKept("t/shared.parquet")
				down.Store(false)
				s.mustVacuum()
				s.wantStored("shared.parquet")
			})
		}
	}
}

func TestDeletesWaitForAnAnnouncedCloneWhoseJobsKeepFailing(t *testing.T) {
	for outage, start := range outages {
		t.Run(outage, func(t *testing.T) {
			var down atomic.Bool
			s := start(t, deleting, "clone/", &down)
			queued := s.announceClone()
			down.Store(true)
			for range 3 {
				if _, err := s.engine.Work(t.Context(), queued[0]); err == nil {
					t.Fatal("the clone's job did not fail")
				}
			}
			for range 3 {
				s.stumble(2 * time.Hour)
			}
			s.wantStored("shared.parquet", "dead.parquet")
			s.wantBlockers(s.table, "other-table")
			row := s.causes(s.table)
			s.wantText(row.Reason, "/clone")
			if row.Attention == "" {
				t.Errorf("the wait raises no attention: %+v", row)
			}

			down.Store(false)
			s.pass(1.1)
			s.pass(0.1)
			s.wantStored("shared.parquet")
			s.wantBlockers(s.table)
			want(t, "Attention", s.causes(s.table).Attention, "")
		})
	}
}

func TestAnAnnouncedTableThatIsGoneKeepsNothingWaiting(t *testing.T) {
	s := sceneInMemory(t, deleting)
	s.announceClone()
	s.Quiet = true
	s.takeAway("clone/")
	s.pass(0.1)
	s.pass(1.1)
	s.wantStored()
}

func TestTheRemedyForAnAnnouncedTableThatNobodyMayReadWorks(t *testing.T) {
	var down atomic.Bool
	unsearched := deleting // as if the table lay in another container
	unsearched.Search = "false"
	s := outages["403"](t, unsearched, "clone/", &down)
	s.announceClone()
	down.Store(true)
	s.stumble(2 * time.Hour)
	s.wantText(s.causes(s.table).Reason, "deltaledger forget")
	s.Must(s.engine.Forget(t.Context(), s.Container.At("clone")))
	s.pass(1.1)
	s.wantBlockers(s.table)
	s.wantStored()
}
