package ledger

import (
	"context"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// ClearNextDue is the first write of [Partition.AdvanceWatermarks]. A caller that
// is writing the totals anyway can include it, and save that request.
func ClearNextDue(t *schema.Totals) { t.Retained.Next, t.Graced.Next = time.Time{}, time.Time{} }

// pagesPerRound bounds the entries that one round reads before it saves.
const pagesPerRound = 50

// AdvanceWatermarks counts what has fallen due since the last time. It reports
// false if more made it stop early. If events keep changing what it reads, it
// leaves the rest as overdue, for the timer to see.
func (b *Partition) AdvanceWatermarks(ctx context.Context, now time.Time, more func() bool) (bool, error) {
	prepare := func(t *schema.Totals) {
		for _, clock := range classify.Clocks {
			if through := t.Watermark(clock).Through; through != "" && !t.Periods().Due(waitOf(through), now) {
				t.ResetWatermarks() // the retention was raised
			}
		}
		ClearNextDue(t)
	}
	for spoiled := 0; spoiled < 3; {
		prepared := b.totals
		if prepare(&prepared); prepared.Retained != b.totals.Retained || prepared.Graced != b.totals.Graced {
			if err := b.Update(ctx, prepare); err != nil {
				return false, err
			}
		}
		valid, complete, err := b.advanceRound(ctx, now)
		if err == nil && valid && complete {
			err = b.FindRetainedUntil(ctx)
		}
		if err != nil || valid && (complete || !more()) {
			return complete, err
		}
		if !valid {
			spoiled++
		}
	}
	return true, nil
}

// stretch is the entries past a watermark that have fallen due.
type stretch struct {
	schema.Watermark
	due schema.Due
}

// advanceRound reads past the marks while events go on. Next was cleared before,
// so it shows whether an event wrote an entry in the stretch that was read.
func (b *Partition) advanceRound(ctx context.Context, now time.Time) (valid, complete bool, err error) {
	var stretches [len(classify.Clocks)]stretch
	valid, complete = true, true
	for i, clock := range classify.Clocks {
		if stretches[i], err = b.readFallenDue(ctx, clock, now); err != nil {
			return false, false, err
		}
		complete = complete && !b.totals.Periods().Due(classify.Wait{Clock: clock, Since: stretches[i].Next}, now)
	}
	err = b.Update(ctx, func(t *schema.Totals) {
		for i, clock := range classify.Clocks {
			mark, read := t.Watermark(clock), stretches[i]
			switch {
			case read.Through <= mark.Through:
			case !mark.Next.IsZero() && !mark.Next.After(waitOf(read.Through).Since):
				valid = false
			default:
				mark.Through, t.Due = read.Through, t.Due.Join(read.due)
			}
			mark.Lower(read.Next)
		}
		t.ReconciledAt = now
	})
	return valid, valid && complete, err
}

func (b *Partition) readFallenDue(ctx context.Context, clock classify.Clock, now time.Time) (s stretch, _ error) {
	t, read := &b.totals, 0
	if t.Removed.Files == 0 && (clock == classify.ByRetention || t.Orphan.Files == 0) {
		return s, nil
	}
	for entry, err := range b.waiting(ctx, clock, t.Watermark(clock).Through, fewEntries) {
		if err != nil {
			return s, err
		}
		if read++; !t.Periods().Due(entry.Wait(), now) || read > pagesPerRound*tablestore.MaxPageSize {
			s.Next = entry.Wait().Since
			break
		}
		s.due.Note(1, &entry.File.File, entry.State, fingerprint(entry.Key))
		s.Through = entry.Key
	}
	return s, nil
}

// FindRetainedUntil asks the index when the last removed file falls due, unless the totals know.
func (b *Partition) FindRetainedUntil(ctx context.Context) error {
	before, last := b.totals, schema.NothingRetained
	if !before.RetainedUntil.IsZero() || before.Removed.Files == 0 {
		return nil
	}
	// Table Storage cannot read backwards, so what is due is read only if nothing else is there.
	for _, marks := range []*schema.Totals{&before, new(schema.Totals)} {
		for _, clock := range classify.Clocks {
			for entry, err := range b.Waiting(ctx, clock, marks.Watermark(clock).Through) {
				if err != nil {
					return err
				}
				if entry.State == classify.Removed && !entry.Need.Keeps() {
					last = classify.Latest(last, before.Periods().DueAt(entry.Wait()))
				}
			}
		}
		if last.After(schema.NothingRetained) {
			break
		}
	}
	return b.Update(ctx, func(t *schema.Totals) {
		if t.Removed == before.Removed && t.Periods() == before.Periods() {
			t.RetainedUntil = last
		}
	})
}
