package cleanup

import (
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// start is a version at which the log could begin: it has its commit and a complete checkpoint,
// and its time rests on no earlier commit's.
type start struct {
	version int64
	at      time.Time
	// frees is what may go if the log begins here, on top of what the starts before it free.
	frees classify.Count
}

// starts finds them among the files of a log, by names and times alone. It holds one version's files at a time.
type starts struct {
	// cutoff is the latest time of a start, and litterCutoff that of a file which belongs to no commit.
	cutoff, litterCutoff time.Time
	// ceiling is the highest start that is wanted. Lowered means that there would have been a higher one.
	ceiling int64
	lowered bool
	// disordered is the highest version that would be a start but for an earlier commit's time, or 0.
	disordered int64

	found []start
	// first and last are the lowest and the highest commit, and no commit is missing from unbroken on. All are -1 without one.
	first, last, unbroken int64
	// lastAt is the time by which time travel selects the last commit.
	lastAt time.Time
	// newestClassic is the highest version with a complete checkpoint that old readers know, or -1.
	newestClassic int64

	version []logFile
	// waiting are the files that no start frees yet.
	waiting []freed
}

// freed is a file's size, and the lowest start that frees it.
type freed struct{ from, bytes int64 }

func newStarts(cutoff, litterCutoff time.Time, ceiling int64) *starts {
	return &starts{cutoff: cutoff, litterCutoff: litterCutoff, ceiling: ceiling, first: -1, last: -1, unbroken: -1, newestClassic: -1}
}

// freedFrom returns the lowest version that the log must begin at for a file to go, or false if it stays.
// For a sidecar that is a guess from its name, and no delete rests on it.
func (s *starts) freedFrom(f logFile) (version int64, goes bool) {
	old := !f.WrittenAt.After(s.litterCutoff)
	switch f.kind {
	case commit, classicCheckpoint, uuidCheckpoint:
		return f.version + 1, true
	case checksum:
		commitGone := s.first < 0 || f.version < s.first
		return f.version + 1, old || !commitGone
	case compaction, stagedCommit:
		return f.version, true
	case tempCommit:
		return f.version + 1, old
	case sidecar:
		return f.version + 1, f.version >= 0 && !f.WrittenAt.After(s.cutoff)
	default:
		return 0, false
	}
}

var errOutOfOrder = errors.New("storage did not list the log in order")

// add takes in the next file of the listing.
func (s *starts) add(f logFile) error {
	switch {
	case f.kind == sidecar: // only the checkpoints can tell
		return nil
	case !f.inOrder():
		s.count(f)
		return nil
	case len(s.version) > 0 && f.version < s.version[0].version:
		return errOutOfOrder
	case len(s.version) > 0 && f.version > s.version[0].version:
		s.endVersion()
	}
	s.version = append(s.version, f)
	return nil
}

// ended reports whether no later version can be a start.
func (s *starts) ended() bool { return s.lastAt.After(s.cutoff) || s.lowered }

// endVersion judges the files of one version together.
func (s *starts) endVersion() {
	files := s.version
	if s.version = s.version[:0]; len(files) == 0 {
		return
	}
	version, at, standsAlone := files[0].version, time.Time{}, false
	if i := slices.IndexFunc(files, func(f logFile) bool { return f.kind == commit }); i >= 0 {
		at = files[i].WrittenAt
		standsAlone = s.addCommit(version, at)
	} else if slices.ContainsFunc(files, logFile.isCheckpoint) { // so its commit is missing
		s.unbroken = version + 1
	}
	for _, f := range files {
		s.count(f)
	}
	checkpoints := completeCheckpoints(files)
	if slices.ContainsFunc(checkpoints, func(parts []logFile) bool { return parts[0].kind == classicCheckpoint }) {
		s.newestClassic = version
	}
	switch {
	case len(checkpoints) == 0 || at.IsZero() || at.After(s.cutoff):
	case version > s.ceiling:
		s.lowered = true
	case !standsAlone:
		s.disordered = version
	default:
		s.addStart(start{version: version, at: at})
	}
}

// addCommit reports whether a commit is later than all before it. One that is not counts as a millisecond
// after the last, so deleting those would change which version a timestamp selects.
func (s *starts) addCommit(version int64, at time.Time) (standsAlone bool) {
	if s.first < 0 {
		s.first = version
	}
	if s.last < 0 || version != s.last+1 {
		s.unbroken = version
	}
	standsAlone = at.After(s.lastAt)
	s.last, s.lastAt = version, classify.Latest(at, s.lastAt.Add(time.Millisecond))
	return standsAlone
}

func (s *starts) addStart(next start) {
	s.waiting = slices.DeleteFunc(s.waiting, func(f freed) bool {
		if f.from <= next.version {
			next.frees.Add(1, f.bytes)
		}
		return f.from <= next.version
	})
	s.found = append(s.found, next)
}

func (s *starts) count(f logFile) {
	from, goes := s.freedFrom(f)
	switch i := s.firstFrom(from); {
	case !goes:
	case i < len(s.found):
		s.found[i].frees.Add(1, f.Bytes)
	case !s.ended():
		s.waiting = append(s.waiting, freed{from, f.Bytes})
	}
}

// firstFrom returns the index of the first start at or above a version.
func (s *starts) firstFrom(version int64) int {
	return sort.Search(len(s.found), func(i int) bool { return s.found[i].version >= version })
}

// completeCheckpoints sorts the files of one version into checkpoints, and leaves out those that lack a part.
func completeCheckpoints(files []logFile) (complete [][]logFile) {
	inParts := map[int64][]logFile{}
	for _, f := range files {
		switch {
		case !f.isCheckpoint() || f.Bytes == 0 || f.part < 1 || f.part > f.parts:
		case f.parts == 1:
			complete = append(complete, []logFile{f})
		default:
			if inParts[f.parts] = append(inParts[f.parts], f); int64(len(inParts[f.parts])) == f.parts {
				complete = append(complete, inParts[f.parts])
			}
		}
	}
	return complete
}
