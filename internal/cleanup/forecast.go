package cleanup

import (
	"math"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// Forecast says when log clean-up may take each file, if no hold, pin or stream keeps it.
type Forecast struct {
	rules         Rules
	fileRetention time.Duration
	now           time.Time
	starts        *starts
}

// NewForecast takes a listing of the table, of which it uses the log.
func NewForecast(listing []blobstore.Blob, rules Rules, fileRetention time.Duration, now time.Time) Forecast {
	never := now.AddDate(1000, 0, 0)
	var log []blobstore.Blob
	for _, blob := range listing {
		if strings.HasPrefix(blob.Name, logPrefix) {
			log = append(log, blob)
		}
	}
	s := newStarts(never, never, math.MaxInt64)
	for _, f := range parseAll(log) {
		_ = s.add(f) // they are in order
	}
	s.endVersion()
	return Forecast{rules, fileRetention, now, s}
}

// DueAt is zero for a file that never goes. If the file needs a checkpoint that has yet to be
// written, awaitsCheckpoint is set, and the time is for one that is written now.
func (f Forecast) DueAt(blob blobstore.Blob) (_ time.Time, awaitsCheckpoint bool) {
	s, file := f.starts, parse(blob)
	from, goes := s.freedFrom(file)
	if file.kind == sidecar && file.version < 0 { // any checkpoint may name it
		from, goes = s.last+1, true
	}
	if !goes || f.rules.Forbidden != "" {
		return time.Time{}, false
	}
	at, i := s.lastAt, s.firstFrom(max(from, s.unbroken, f.rules.ProtectedBefore))
	if awaitsCheckpoint = i == len(s.found); !awaitsCheckpoint {
		at = s.found[i].at
	} else if from > s.last { // it awaits a commit too
		at = classify.Latest(at, f.now)
	}
	return f.rules.expiresAt(f.fileRetention, at), awaitsCheckpoint
}
