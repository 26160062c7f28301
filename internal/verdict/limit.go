package verdict

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// LimitPeriod is the time for which a delete counts against the limit.
const LimitPeriod = 24 * time.Hour

// applyLimit plays the deletes through in the order in which the files become free, and
// keeps each file until the 24 hours before it have room.
func applyLimit(verdicts []Verdict, rules Rules, now time.Time) {
	if rules.Limit == (classify.Count{}) {
		return
	}
	limit := classify.Count{Files: cmp.Or(rules.Limit.Files, math.MaxInt64), Bytes: cmp.Or(rules.Limit.Bytes, math.MaxInt64)}
	var queue []*Verdict
	for i := range verdicts {
		if v := &verdicts[i]; v.dated() && v.File.Bytes > limit.Bytes { // it must not hold up the rest for ever
			v.keep(classify.Keep{By: classify.KeptByLimit})
		} else if !v.FreeAt(now).IsZero() {
			queue = append(queue, v)
		}
	}
	slices.SortStableFunc(queue, func(a, b *Verdict) int { return a.FreeAt(now).Compare(b.FreeAt(now)) })

	window, at := slices.Clip(rules.Deleted), now
	var spent classify.Count
	for _, deletion := range window {
		spent.Add(1, deletion.Bytes)
	}
	for _, v := range queue {
		freeAt := v.FreeAt(now)
		for at = classify.Latest(at, freeAt); spent.Files >= limit.Files || spent.Bytes > limit.Bytes-v.File.Bytes; window = window[1:] {
			at = classify.Latest(at, window[0].At.Add(LimitPeriod))
			spent.Add(-1, window[0].Bytes)
		}
		window = append(window, Deletion{at, v.File.Bytes})
		if spent.Add(1, v.File.Bytes); at.After(freeAt) {
			v.keep(classify.Keep{By: classify.KeptByLimit, Until: at})
		}
	}
}
