package simulation

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
)

// What the product must know follows from what Event Grid, the host and storage saw it do.
// Nothing here reads the ledger.

// notice is how the product has been led to a table.
type notice struct {
	// clonedAt is when it came to need its source's files.
	clonedAt time.Time
	// toldAt is when the event of that commit or a later one was acknowledged, or a sync ended.
	toldAt time.Time
	// These parts of the ledger have been lost since. Any one of them is enough to find the table again.
	lostRegistry, lostSummary, lostTotals bool
}

// run is one job or command, as the host and storage see it.
type run struct {
	place     string
	startedAt time.Time
	byCommand bool
	forEvents bool
	// denied are the folders that were closed to it.
	denied []string
	// askedForLog means that it got past the table's lease.
	askedForLog bool
}

type runKey struct{}

func (r *run) context() context.Context {
	r.startedAt = time.Now()
	return context.WithValue(context.Background(), runKey{}, r)
}

func runOf(ctx context.Context) *run {
	if r, ok := ctx.Value(runKey{}).(*run); ok {
		return r
	}
	return new(run)
}

// mustKnow reports whether the vacuum under way has no excuse for overlooking a clone.
func (w *world) mustKnow(t *table) bool {
	forgotten := t.lostRegistry && t.lostSummary && t.lostTotals
	// A vacuum that is under way may have looked for clones a moment ago.
	told := !t.toldAt.IsZero() && (t.toldAt.Before(w.vacuum.startedAt) || time.Since(t.toldAt) > 2*time.Second)
	return told && !forgotten || w.mustHaveFound(t.Path, t.clonedAt)
}

// mustHaveFound reports whether the search that the vacuum under way relies on has met a folder which appeared at that time.
func (w *world) mustHaveFound(folder string, since time.Time) bool {
	// A command goes on without the part to which its caller has no right.
	isClosed := slices.ContainsFunc(w.vacuum.denied, func(closed string) bool {
		return strings.HasPrefix(folder+"/", closed) || strings.HasPrefix(closed, folder+"/")
	})
	if w.vacuum.byCommand && isClosed {
		return false
	}
	return since.Before(w.installedAt) || w.Relist > 0 && w.vacuum.startedAt.Sub(since) > w.Relist
}

func (t *table) tell() {
	if t.toldAt.IsZero() {
		t.toldAt = time.Now()
	}
}

// noteAcknowledged takes in events that Event Grid will not send again.
func (w *world) noteAcknowledged(events []eventgrid.Event) {
	for _, event := range events {
		place, _, isLog := delta.SplitLogPath(event.Blob.Path)
		isCommit := isLog && event.Kind == eventgrid.Created && strings.HasSuffix(event.Blob.Path, ".json")
		if event.Kind == eventgrid.FolderArrived {
			place, isCommit = strings.TrimSuffix(event.Blob.Path, "/"), true
		}
		if t := w.tables[place]; isCommit && t != nil && !event.At.Before(t.clonedAt.Truncate(time.Millisecond)) {
			t.tell()
		}
	}
}

// noteSynced takes in a sync of the whole container that reported no failure.
func (w *world) noteSynced(r *run) {
	for _, t := range w.tables {
		if t.clonedAt.Before(r.startedAt) {
			t.tell()
		}
	}
}

// noteCall takes in a call that has reached storage, and its fate.
func (w *world) noteCall(r *run, call intercept.Call, fault intercept.Fault) {
	r.askedForLog = r.askedForLog || call.Under(r.place+"/"+delta.LogFolder+"/")
	if call.Verb == intercept.Delete {
		w.vacuum = r
	}
	if r.forEvents && call.Verb == intercept.Read {
		w.seen["a commit followed with its event"] = true
	} else if r.forEvents && call.Verb == intercept.Delete {
		w.violations = append(w.violations, "deleted while events waited: "+call.Target)
	}
	if fault == intercept.Deny && call.InLake() {
		w.denied, r.denied = true, append(r.denied, call.Target)
	}
}

// noteFinished takes in a job that left nothing to do. It has had every commit, unless the table changed under it.
func (w *world) noteFinished(r *run) {
	if t := w.tables[r.place]; t != nil && r.askedForLog && t.changedAt.Before(r.startedAt) {
		t.through = t.Version
	}
}
