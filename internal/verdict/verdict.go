package verdict

import (
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Verdict is the decision on one file.
type Verdict struct {
	File *File
	classify.Class
	// DueAt is when its own wait ends, or zero. Storage must say that it was last written before Cutoff.
	DueAt, Cutoff time.Time
	// Keeps are all the causes that keep it, and Keep is the one that lasts longest.
	Keeps []classify.Keep
	Keep  classify.Keep
	// StandIn is why the oldest retained version was not read, if it was not.
	StandIn string
}

func (v *Verdict) keep(keep classify.Keep) {
	v.Keeps, v.Keep = append(v.Keeps, keep), v.Keep.Longer(keep)
}

// MayGo reports whether it may be deleted now.
func (v *Verdict) MayGo() bool { return v.dated() && len(v.Keeps) == 0 }

func (v *Verdict) dated() bool { return !v.DueAt.IsZero() }

// Reclaimable reports whether nobody needs it any more, though the policy or its daily limit may keep it.
func (v *Verdict) Reclaimable() bool {
	return v.dated() && !slices.ContainsFunc(v.Keeps, func(keep classify.Keep) bool {
		return keep.By != classify.KeptByPolicy && keep.By != classify.KeptByLimit
	})
}

// Plannable reports whether a dry run lists it: it would go now, if the policy let deletes happen at all.
func (v *Verdict) Plannable() bool { return v.Reclaimable() && !v.Find(classify.KeptByLimit).Keeps() }

// held reports whether its own wait is over, and somebody needs it or has a hold on it.
func (v *Verdict) held() bool {
	waiting := slices.ContainsFunc(v.Keeps, func(keep classify.Keep) bool { return keep.Who == "" && keep.Until.Equal(v.DueAt) })
	return v.dated() && !waiting && (v.Need().Keeps() || v.Find(classify.KeptByHold).Keeps())
}

// Find returns the cause of that kind, or the zero one.
func (v *Verdict) Find(by classify.KeptBy) classify.Keep {
	if i := slices.IndexFunc(v.Keeps, func(keep classify.Keep) bool { return keep.By == by }); i >= 0 {
		return v.Keeps[i]
	}
	return classify.Keep{}
}

// Need is who needs it in spite of its age: a pin, a stream, another table or the oldest retained version.
func (v *Verdict) Need() classify.Keep {
	if byVersion := v.Find(classify.KeptByRetention); byVersion.Who != "" && !v.File.Need.Keeps() {
		return byVersion
	}
	return v.File.Need
}

// FreeAt is when it may go if nothing changes, or zero if waiting will not do it.
func (v *Verdict) FreeAt(now time.Time) time.Time {
	if v.MayGo() {
		return now
	}
	return v.Keep.Until
}
