package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// streamGrace is the default of STREAM_GRACE.
const streamGrace = 30 * rig.Day

// stream is a Spark query that reads a table, and that nobody pins.
type stream struct {
	folder  string
	table   *table
	tableID string
	// read is the table's version at the end of each batch.
	read []int64
	// shownSince is since when its checkpoint has lain where it is, with a batch inside the grace.
	shownSince, lastBatchAt time.Time
}

// runBatch has a table's stream read all that is new. Its checkpoint lies apart, or inside the table.
func (w *world) runBatch(t *table, n int) {
	i := slices.IndexFunc(w.streams, func(s *stream) bool { return s.table == t && w.canResume(s) })
	if i < 0 {
		folder := fmt.Sprintf("%s%d", []string{"streams/", t.Prefix() + "_checkpoints/"}[n%2], w.next())
		i, w.streams = len(w.streams), append(w.streams, &stream{folder: folder, table: t, tableID: t.Meta.ID, shownSince: time.Now()})
	}
	s := w.streams[i]
	batch := len(s.read)
	version, index := t.Version+1, -1
	if batch == 0 {
		version, index = t.Version, 0
	}
	const offsets = "v1\n{}\n" + `{"sourceVersion":1,"reservoirId":%q,"reservoirVersion":%d,"index":%d,"isStartingVersion":%t}`
	w.Put(fmt.Sprintf("%s/offsets/%d", s.folder, batch), fmt.Appendf(nil, offsets, s.tableID, version, index, batch == 0))
	w.Put(fmt.Sprintf("%s/commits/%d", s.folder, batch), []byte("v1\n{}"))
	s.read, s.lastBatchAt = append(s.read, t.Version), time.Now()
}

// canResume reports whether a stream is within its grace, and still has its table.
func (w *world) canResume(s *stream) bool {
	sameTable := w.tables[s.table.Path] == s.table && s.table.Meta.ID == s.tableID
	return sameTable && time.Since(s.lastBatchAt) < streamGrace-time.Second
}

// needsFrom is the first version whose files a restart reads: it plans its last batch again, perhaps as a change feed.
func (s *stream) needsFrom() int64 { return s.read[max(len(s.read)-2, 0)] }

// objectionOfStreams says which stream needs a blob.
func (w *world) objectionOfStreams(t *table, blob string) string {
	for _, s := range w.streams {
		if s.table != t || !w.canResume(s) || !w.mustHaveFound(s.folder, s.shownSince) {
			continue
		}
		if v, needed := t.needSince(max(s.needsFrom(), t.evidenceFrom(blob)), blob, raceWindow); needed {
			return fmt.Sprintf("which the stream %s needs for version %d of %s", s.folder, v, t.Path)
		}
	}
	return ""
}

// moveStreams takes along the checkpoints inside a folder that is renamed.
func (w *world) moveStreams(from, to string) {
	for _, s := range w.streams {
		if rest, inside := strings.CutPrefix(s.folder, from+"/"); inside {
			s.folder, s.shownSince = to+"/"+rest, time.Now()
		}
	}
}
