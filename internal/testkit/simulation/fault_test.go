package simulation

import (
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// outage fails each of the product's calls below a folder for a while. Writers are not affected.
type outage struct {
	folder string
	fault  intercept.Fault
	until  time.Time
}

// startOutage closes a table's folder, or only its log, with 403 or 503.
func (w *world) startOutage(place string, n int) {
	o := outage{folder: place + "/", fault: []intercept.Fault{intercept.Deny, intercept.Reject}[n%2]}
	if n%3 == 0 {
		o.folder += delta.LogFolder + "/"
	}
	lasts := []time.Duration{time.Second, 2 * time.Hour, 9 * rig.Day, 60 * rig.Day}[n/4]
	o.until = time.Now().Add(lasts)
	w.trace("outage", o.folder, "denied", o.fault == intercept.Deny, "for", lasts)
	w.outages = append(w.outages, o)
}

// fault picks what happens to a call. Chance is in [0, 1).
func (w *world) fault(in *instance, call intercept.Call, chance float64) intercept.Fault {
	if in.crashed.Load() {
		return intercept.Reject
	}
	if w.calm.Load() {
		return intercept.None
	}
	for _, o := range w.outages {
		if call.Under(o.folder) && time.Now().Before(o.until) {
			w.note("an outage", true)
			return o.fault
		}
	}
	if chance >= w.FaultRate {
		return intercept.None
	}
	faults := [...]intercept.Fault{
		intercept.Reject, intercept.LoseReply, intercept.Reject, intercept.LoseReply,
		intercept.Repeat, intercept.Repeat, intercept.EmptyPage, intercept.EmptyPage, intercept.Deny,
	}
	kind := int(chance / w.FaultRate * float64(len(faults)))
	in.crashed.Store(kind < 2) // before the call, or just after it
	return faults[kind]
}

func announcesDeletes(call intercept.Call) bool {
	return call.Verb == intercept.Transact && strings.HasSuffix(call.Target, "Audit")
}
