package engine_test

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the heap is tiny, and collecting it took a quarter of the time
	rig.Main(m)
}

const day = rig.Day

var deleting = settings.Text{Mode: "delete"}

// scene is one instance on Azurite, and a table at "t" that has no commit yet.
type scene struct {
	*rig.Rig
	t        *testing.T
	emulator rig.Emulator
	engine   *engine.Engine
	table    *rig.Table
	calls    intercept.Recorder

	mu      sync.Mutex
	trigger func(intercept.Call) bool
	action  func()
}

func newScene(t *testing.T, text settings.Text) *scene {
	t.Helper()
	s := &scene{t: t}
	s.Rig, s.emulator = rig.OnAzurite(t)
	s.table = s.NewTable("t")
	s.restart(text)
	return s
}

func (s *scene) restart(text settings.Text) {
	s.Limits.QuietPeriod = time.Nanosecond // a scene's events come in one batch
	s.engine = s.Engine(text, func(ctx context.Context, call intercept.Call) intercept.Fault {
		s.mu.Lock()
		action := s.action
		if action != nil && s.trigger(call) {
			s.action = nil
		} else {
			action = nil
		}
		if s.mu.Unlock(); action != nil {
			action()
		}
		return s.calls.Hook(ctx, call)
	})
}

// before runs action once, just ahead of the first call with that verb whose target has the text.
func (s *scene) before(verb intercept.Verb, text string, action func()) {
	s.trigger = func(call intercept.Call) bool { return call.Verb == verb && strings.Contains(call.Target, text) }
	s.action = action
	s.t.Cleanup(func() {
		if s.action != nil {
			s.t.Errorf("no %s of %q was ever made", verb, text)
		}
	})
}

// afterPlanning runs action between a vacuum's plan and its deletes.
func (s *scene) afterPlanning(action func()) { s.before(intercept.Transact, "Audit", action) }

func (s *scene) deliver() { s.t.Helper(); s.Deliver(s.engine) }

// pass lets days go by, and then fires the timer.
func (s *scene) pass(days float64) {
	s.t.Helper()
	s.Skip(time.Duration(days * float64(day)))
	s.Sweep(s.engine)
}

func (s *scene) vacuum(options vacuum.Options) (map[string]vacuum.File, error) {
	files := map[string]vacuum.File{}
	options.SkipRetentionCheck = true
	options.Report = func(file vacuum.File) { files[file.Path] = file }
	_, err := s.engine.Vacuum(s.t.Context(), s.table.Table, engine.Request{Options: options})
	return files, err
}

func (s *scene) mustVacuum() map[string]vacuum.File {
	s.t.Helper()
	files, err := s.vacuum(vacuum.Options{Delete: true})
	s.Must(err)
	return files
}

func (s *scene) wantRefusal(texts ...string) {
	s.t.Helper()
	_, err := s.vacuum(vacuum.Options{Delete: true})
	if _, refused := errors.AsType[*vacuum.Refusal](err); !refused {
		s.t.Fatalf("the vacuum gave %v, want a refusal", err)
	}
	row := s.Row(s.table.Table)
	if row.Status != "blocked" || row.ReclaimableFiles != 0 {
		s.t.Errorf("the table is %s with %d reclaimable files, want blocked with none", row.Status, row.ReclaimableFiles)
	}
	s.wantText(err.Error(), texts...)
	s.wantText(row.Reason, texts...)
}

func (s *scene) wantText(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q does not say %q", text, part)
		}
	}
}

func (s *scene) wantStored(paths ...string) {
	s.t.Helper()
	slices.Sort(paths)
	if diff := cmp.Diff(append([]string{}, paths...), s.table.Stored()); diff != "" {
		s.t.Fatalf("stored files (-want +got):\n%s", diff)
	}
}

func (s *scene) why(path string) explain.Answer {
	s.t.Helper()
	partition, err := s.engine.Ledger.OpenKnown(s.t.Context(), s.table.Table)
	s.Must(err)
	answer, err := explain.Why(s.t.Context(), s.engine.Deps, partition, path)
	s.Must(err)
	return answer
}

func (s *scene) wantState(state classify.State, paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		if answer := s.why(path); answer.State != state {
			s.t.Errorf("%s is %s (%s), want %s", path, answer.State, answer.Reason, state)
		}
	}
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s is %v, want %v", what, got, wanted)
	}
}

// failing rejects every call about a blob under prefix.
func failing(prefix string) intercept.Hook {
	return func(_ context.Context, call intercept.Call) intercept.Fault {
		if strings.HasPrefix(call.Target, prefix) {
			return intercept.Reject
		}
		return intercept.None
	}
}
