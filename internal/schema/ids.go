package schema

import (
	"bytes"
	"crypto/sha256"
	"iter"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
)

// LogIDs are 64-bit hashes of the metaData ids that the logs at one path have had, oldest
// first. A zero stands between two logs. It is never changed in place.
type LogIDs []byte

// maxIDs lasts a table that is replaced every night for five years.
const maxIDs = 2000

const idBytes = 8

var logBreak = make([]byte, idBytes)

func hashID(id string) []byte {
	sum := sha256.Sum256([]byte(id))
	return sum[:idBytes]
}

func (l LogIDs) has(hash []byte) bool {
	for known := range slices.Chunk(l, idBytes) {
		if bytes.Equal(known, hash) {
			return true
		}
	}
	return false
}

// Current returns those of the log that is there now.
func (l LogIDs) Current() LogIDs {
	for end := len(l); end >= idBytes; end -= idBytes {
		if bytes.Equal(l[end-idBytes:end], logBreak) {
			return l[end:]
		}
	}
	return l
}

// Len is the number of entries.
func (l LogIDs) Len() int { return len(l) / idBytes }

// Newest yields the hashes of the last n ids.
func (l LogIDs) Newest(n int) iter.Seq[LogIDs] {
	return slices.Chunk(l[max(len(l)-n*idBytes, 0):], idBytes)
}

// Has reports whether any of the logs has had that id.
func (l LogIDs) Has(id string) bool { return l.has(hashID(id)) }

// Overlaps reports whether both have an id.
func (l LogIDs) Overlaps(other LogIDs) bool {
	known := make(map[string]bool, len(l)/idBytes)
	for hash := range slices.Chunk(l, idBytes) {
		known[string(hash)] = !bytes.Equal(hash, logBreak)
	}
	for hash := range slices.Chunk(other, idBytes) {
		if known[string(hash)] {
			return true
		}
	}
	return false
}

// With adds ids of the current log.
func (l LogIDs) With(ids ...string) LogIDs {
	for _, id := range ids {
		if id != "" && !l.Current().Has(id) {
			l = append(slices.Clip(l), hashID(id)...)
		}
	}
	return l[max(len(l)-maxIDs*idBytes, 0):]
}

// Broken returns the list once its current log has ended.
func (l LogIDs) Broken() LogIDs {
	if len(l.Current()) == 0 {
		return l
	}
	return append(slices.Clip(l), logBreak...)
}

// IDHistory gathers the ids of commits that are read from the newest back.
type IDHistory []string

// Note takes in a commit.
func (h *IDHistory) Note(commit *delta.Commit) {
	if m := commit.Metadata; m != nil && len(*h) < maxIDs/2 && !slices.Contains(*h, m.ID) {
		*h = slices.Insert(*h, 0, strings.Clone(m.ID))
	}
}
