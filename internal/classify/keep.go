package classify

import (
	"slices"
	"time"
)

// KeptBy is the kind of cause that keeps a file which the current version does not need.
type KeptBy string

// The causes.
const (
	KeptByRetention   KeptBy = "retention"
	KeptByGrace       KeptBy = "grace"
	KeptByUnknownPast KeptBy = "unknown-past"
	KeptByLimit       KeptBy = "limit"
	KeptByStream      KeptBy = "stream"
	KeptByClone       KeptBy = "clone"
	KeptByPin         KeptBy = "pin"
	KeptByPolicy      KeptBy = "policy"
	KeptByHold        KeptBy = "hold"
	KeptByBlocker     KeptBy = "blocked"
	KeptAsOlder       KeptBy = "older-than-table"
	KeptAsForeign     KeptBy = "foreign"
)

// usualOrder ranks causes that end at the same time, or never, by how long they tend to last.
var usualOrder = []KeptBy{
	KeptByRetention, KeptByGrace, KeptByUnknownPast, KeptByLimit, KeptByStream, KeptByClone,
	KeptByPin, KeptByPolicy, KeptByHold, KeptByBlocker, KeptAsOlder, KeptAsForeign,
}

// Keep is one cause that keeps a file. The zero value keeps nothing.
type Keep struct {
	By KeptBy `stored:"As"`
	// Who names the pin, table or rule, for people. Order is the ID of a pin.
	Who   string `stored:"By"`
	Order string `stored:"Order"`
	// Until is when it ends by itself, or zero for never.
	Until time.Time `stored:"Until"`
}

// Keeps reports whether there is a cause. Rows of formats 1 and 2 have only Who.
func (k Keep) Keeps() bool { return k.By != "" || k.Who != "" }

// Longer returns the cause that lasts longer.
func (k Keep) Longer(other Keep) Keep {
	switch {
	case !k.Keeps():
		return other
	case !other.Keeps():
		return k
	case k.Until.Equal(other.Until):
		if slices.Index(usualOrder, other.By) > slices.Index(usualOrder, k.By) {
			return other
		}
	case Earliest(k.Until, other.Until).Equal(k.Until):
		return other
	}
	return k
}
