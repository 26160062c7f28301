package delta

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// Metadata is the part of a table's metaData action that bears on its files.
type Metadata struct {
	ID               string
	PartitionColumns []string
	Properties       map[string]string
	CreatedAt        time.Time // zero if the writer gave no usable createdTime
	Name             string    // most writers give none
	Schema           string    // the schemaString, unparsed
}

func createdAt(millis int64) time.Time {
	if millis <= 0 || millis > maxMillis {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

const (
	retentionProperty   = "delta.deletedFileRetentionDuration"
	defaultRetention    = 7 * 24 * time.Hour
	defaultLogRetention = 30 * 24 * time.Hour
)

// Retention is how long the table keeps removed files. A value that does not
// parse is refused, since the default could be shorter than what was meant.
func (m *Metadata) Retention() (time.Duration, *Refusal) {
	// Spark ignores a key in the wrong case and other engines honour it, so such
	// a key can only lengthen the retention.
	var longest time.Duration
	if _, exact := m.Properties[retentionProperty]; !exact {
		longest = defaultRetention
	}
	for _, key := range slices.Sorted(maps.Keys(m.Properties)) {
		if !strings.EqualFold(key, retentionProperty) {
			continue
		}
		retention, err := ParseInterval(m.Properties[key])
		if err != nil {
			return defaultRetention, refuse(BadRetention, "the table's retention, %s = %.100q, does not parse (%v); "+
				"set it to a value such as 'interval 7 days'", key, m.Properties[key], err)
		}
		longest = max(longest, retention)
	}
	return longest, nil
}

// RandomPrefixLength is the length of the random folder names that writers put
// data files under, or 0 if they use none.
func (m *Metadata) RandomPrefixLength() int {
	mapping := strings.ToLower(m.Properties["delta.columnMapping.mode"])
	if mapping != "name" && mapping != "id" && !strings.EqualFold(m.Properties["delta.randomizeFilePrefixes"], "true") {
		return 0
	}
	return m.prefixLength()
}

// FormerPrefixLength is the length of the random folder names that the table
// must once have used and no longer does, or 0.
func (m *Metadata) FormerPrefixLength(p *Protocol) int {
	unmapped := strings.EqualFold(m.Properties["delta.columnMapping.mode"], "none") && p != nil && p.supportsColumnMapping()
	switchedOff := strings.EqualFold(m.Properties["delta.randomizeFilePrefixes"], "false") && m.Properties["delta.randomPrefixLength"] != ""
	if m.RandomPrefixLength() > 0 || !unmapped && !switchedOff {
		return 0
	}
	return m.prefixLength()
}

func (m *Metadata) prefixLength() int {
	if length, err := strconv.Atoi(m.Properties["delta.randomPrefixLength"]); err == nil && length > 0 {
		return length
	}
	return 2
}

// UniForm reports whether the table's writers also keep metadata in format,
// which is "iceberg" or "hudi".
func (m *Metadata) UniForm(format string) bool {
	for enabled := range strings.SplitSeq(m.Properties["delta.universalFormat.enabledFormats"], ",") {
		if format != "" && strings.EqualFold(strings.TrimSpace(enabled), format) {
			return true
		}
	}
	return false
}

// LogRetention is how long the table's writers keep its commits, and whether
// they clean up older ones at all. A value that does not parse gives the default.
func (m *Metadata) LogRetention() (retention time.Duration, cleaned bool) {
	retention, err := ParseInterval(m.Properties["delta.logRetentionDuration"])
	if err != nil {
		retention = defaultLogRetention
	}
	enabled, set := m.Properties["delta.enableExpiredLogCleanup"]
	return retention, !set || strings.EqualFold(enabled, "true")
}

// Redirect returns a refusal if the table sends its writers to another place, or is starting
// or ceasing to. The log there may name files here. A value that does not parse counts as a redirect.
func (m *Metadata) Redirect() *Refusal {
	for _, key := range slices.Sorted(maps.Keys(m.Properties)) {
		if !strings.HasPrefix(strings.ToLower(key), "delta.redirect") || m.Properties[key] == "" {
			continue
		}
		var redirect struct{ State string }
		if err := json.Unmarshal([]byte(m.Properties[key]), &redirect); err != nil || redirect.State != "NO-REDIRECT" {
			return refuse(Redirected, "the table has moved, and its log redirects to the new place (%.100s); vacuum it there", key)
		}
	}
	return nil
}
