package cleanup

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
)

const day = 24 * time.Hour

// Rules are what a table's properties say of cleaning up its log.
type Rules struct {
	Retention time.Duration
	// ProtectedBefore is the version below which the history must go all at once, or not at all.
	ProtectedBefore int64
	// InCommitTimestamps means that a commit's time is written in it.
	InCommitTimestamps bool
	// Forbidden is why nothing may go, if so.
	Forbidden string
}

// RulesOf reads the properties. Engines disagree about a key in another case, so such a key can only protect.
func RulesOf(metadata *delta.Metadata) (rules Rules) {
	const retentionKey = "delta.logRetentionDuration"
	if _, exact := metadata.Properties[retentionKey]; !exact {
		rules.Retention = 30 * day
	}
	for _, key := range slices.Sorted(maps.Keys(metadata.Properties)) {
		value, understood := metadata.Properties[key], true
		switch {
		case strings.EqualFold(key, retentionKey):
			retention, err := delta.ParseInterval(value)
			rules.Retention, understood = max(rules.Retention, retention), err == nil
		case strings.EqualFold(key, "delta.requireCheckpointProtectionBeforeVersion"):
			version, err := strconv.ParseInt(value, 10, 64)
			rules.ProtectedBefore, understood = max(rules.ProtectedBefore, version), err == nil
		case strings.EqualFold(key, "delta.enableInCommitTimestamps"):
			rules.InCommitTimestamps = rules.InCommitTimestamps || strings.EqualFold(value, "true")
		case strings.EqualFold(key, "delta.enableExpiredLogCleanup") && !strings.EqualFold(value, "true"):
			rules.Forbidden = fmt.Sprintf("the table has %s = %.100q; set it to 'true' to allow log clean-up", key, value)
		}
		if !understood {
			rules.Forbidden = fmt.Sprintf("the table's %s = %.100q does not parse; correct it, or unset it for the default", key, value)
		}
	}
	return rules
}

// Cutoff is the time up to which commits have expired. A vacuum reads old commits, so the retention of data files counts too.
func (r Rules) Cutoff(fileRetention time.Duration, now time.Time) time.Time {
	return now.Add(-max(r.Retention, fileRetention)).UTC().Truncate(day)
}

// expiresAt is the inverse of Cutoff.
func (r Rules) expiresAt(fileRetention time.Duration, committedAt time.Time) time.Time {
	return committedAt.Add(day - 1).UTC().Truncate(day).Add(max(r.Retention, fileRetention))
}
