package schema

import (
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Watermark splits one clock's index into the entries that are due and the rest,
// so that a reconcile reads only those that fell due since the last.
type Watermark struct {
	Through string `stored:"Through"` // the key of the last entry that is counted as due
	Planned string `stored:"Planned"` // the key of the last entry that the automatic vacuum has looked at
	// Next is the earliest start of a wait past Through, or earlier. Every write of
	// such an entry lowers it, which lets a reader of the index detect those writes.
	Next time.Time `stored:"Next"`
}

// Lower moves Next back to since.
func (w *Watermark) Lower(since time.Time) { w.Next = classify.Earliest(w.Next, since) }

// Watermark returns the mark of one clock's index.
func (t *Totals) Watermark(clock classify.Clock) *Watermark {
	if clock == classify.ByGrace {
		return &t.Graced
	}
	return &t.Retained
}

// ResetWatermarks has the index counted again from its start.
func (t *Totals) ResetWatermarks() { t.Retained, t.Graced, t.Due = Watermark{}, Watermark{}, Due{} }

// Due sums the files whose wait is over.
type Due struct {
	classify.Count
	// Orphans are the part of it that no commit names.
	Orphans classify.Count `stored:"Orphan"`
	// Held come on top: a pin, a stream or another table needs them.
	Held   classify.Count `stored:"Held"`
	Digest int64          `stored:"Digest"` // changes with the set of files
}

// Note counts a file, or with a sign of -1 takes it out.
func (d *Due) Note(sign int64, f *classify.File, state classify.State, fingerprint int64) {
	if f.Need.Keeps() {
		d.Held.Add(sign, f.Bytes)
		return
	}
	d.Add(sign, f.Bytes)
	d.Digest ^= fingerprint
	if state == classify.Orphan {
		d.Orphans.Add(sign, f.Bytes)
	}
}

// Join returns the sum of both.
func (d Due) Join(o Due) Due {
	return Due{d.Plus(o.Count), d.Orphans.Plus(o.Orphans), d.Held.Plus(o.Held), d.Digest ^ o.Digest}
}

// NothingRetained is the RetainedUntil of a table none of whose removed files has a date.
var NothingRetained = time.Unix(0, 0).UTC()
