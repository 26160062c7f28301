package simulation

import (
	"context"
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
	// inSearch means that the app's first search, which comes before its first delete, must meet it.
	inSearch bool
	// These parts of the ledger have been lost since. Any one of them is enough to find the table again.
	lostRegistry, lostSummary, lostTotals bool
}

// run is one job or command, as the host and storage see it.
type run struct {
	place             string
	startedAt         time.Time
	search, byCommand bool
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

// mustKnow reports whether a run has no excuse for overlooking a clone.
func (r *run) mustKnow(t *table) bool {
	if t.lostRegistry && t.lostSummary && t.lostTotals {
		return false
	}
	// A vacuum that is under way may have looked for clones a moment ago.
	told := !t.toldAt.IsZero() && (t.toldAt.Before(r.startedAt) || time.Since(t.toldAt) > 2*time.Second)
	return told || t.inSearch && !r.byCommand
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
	denied := fault == intercept.Deny && call.InLake()
	w.denied = w.denied || denied
	if !denied || !r.search {
		return
	}
	// The search passes over a folder that is closed to it.
	folder, _, _ := strings.Cut(call.Target, delta.LogFolder)
	for _, t := range w.tables {
		t.inSearch = t.inSearch && !strings.HasPrefix(t.Prefix(), folder)
	}
}

// noteFinished takes in a job that left nothing to do. It has had every commit, unless the table changed under it.
func (w *world) noteFinished(r *run) {
	if t := w.tables[r.place]; t != nil && r.askedForLog && t.changedAt.Before(r.startedAt) {
		t.through = t.Version
	}
}
