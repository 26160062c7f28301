package past

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// readVersion takes a later version in place of one that the log has lost. What was deleted by then includes what was asked about.
func (in *inquiry) readVersion(ctx context.Context) error {
	in.progress("reading the log", 0, 0)
	log, latest := in.root.Log(), in.totals.Delta.Version()
	version, err := log.FirstReadable(ctx, in.Version, latest)
	if err != nil {
		return err
	}
	if version == None {
		version = latest
	}
	if in.then, err = log.Read(ctx, delta.Query{Version: version, Near: latest}); err != nil {
		return err
	}
	in.respelled, in.lineage = map[string]string{}, &lineage{asked: in.then, files: map[string]*trail{}}
	for said := range in.then.Files() {
		if stored := classify.AsStored(said.Path); stored != said.Path {
			in.respelled[stored] = said.Path
		}
	}
	if version != in.Version {
		in.Limits = append(in.Limits, fmt.Sprintf("The log no longer has version %d, so this is about all that was deleted up to version %d", in.Version, version))
	}
	commit, err := firstPart(ctx, log, version)
	if in.madeAt = in.deps.Now(); commit != nil {
		in.madeAt = classify.Latest(commit.Time, commit.Modified)
	}
	if !in.totals.Delta.Complete() || in.totals.FullScan.Active {
		in.Doubts = append(in.Doubts, "The ledger has not finished counting the table's files; run this again")
	}
	if in.totals.Findings.Has(schema.Contradiction) {
		in.Doubts = append(in.Doubts, "The log contradicts itself: "+in.totals.Findings.Reason())
	}
	return err
}

// longestWrite is how long after a DELETE an OPTIMIZE that began before it may still commit.
const longestWrite = 24 * time.Hour

// readCommits follows the deleted rows through every commit that is left.
func (in *inquiry) readCommits(ctx context.Context) error {
	asked, latest := in.then.Position.Version, in.totals.Delta.Version()
	in.lineage.overlapEnds, in.namedIn = asked, map[int64][]string{}
	for next := in.firstCommit; next <= latest; next++ {
		var whole delta.Commit
		for part, err := range in.root.Log().Commits(ctx, next, latest) {
			if errors.Is(err, fs.ErrNotExist) || isRefusal(err) {
				in.doubtCommit(next)
				break
			}
			if err != nil {
				return err
			}
			if join(&whole, part); part.More {
				continue
			}
			if whole.Time.Before(in.madeAt.Add(longestWrite)) {
				in.lineage.overlapEnds = max(next, asked)
			}
			in.lineage.apply(&whole)
			in.dropped.note(&whole)
			in.namedIn[next] = pathsOf(&whole)
			whole, next = delta.Commit{}, next+1
			in.progress("reading commits", next-in.firstCommit, latest-in.firstCommit+1)
		}
		if next > asked { // what follows a gap there would settle nothing
			break
		}
	}
	in.noteRestores()
	return nil
}

func pathsOf(commit *delta.Commit) (paths []string) {
	for _, action := range slices.Concat(commit.Adds, commit.Removes, commit.ChangeData) {
		paths = append(paths, action.Path)
	}
	return paths
}

func (in *inquiry) doubtCommit(version int64) {
	remedy := "restore or rehydrate it, or wait for log clean-up to take it"
	if version > in.then.Position.Version {
		remedy = "ask about the latest version"
	}
	in.Doubts = append(in.Doubts, fmt.Sprintf("The commit of version %d cannot be read, and may have put the rows back; %s", version, remedy))
}

func (in *inquiry) noteRestores() {
	switch l := in.lineage; {
	case l.undoneIn > in.then.Position.Version:
		in.Doubts = append(in.Doubts, fmt.Sprintf("Version %d put deleted rows back, and later files may have copies of them; "+
			"delete them again, and ask about that version", l.undoneIn))
	case l.redoneIn > 0:
		in.Limits = append(in.Limits, fmt.Sprintf("Version %d put deleted rows back, and version %d deleted from those files again. "+
			"The log does not say whether it took the same rows, so query the table for them", l.undoneIn, l.redoneIn))
	}
	if in.firstCommit > 0 {
		in.Limits = append(in.Limits, fmt.Sprintf("The log begins at version %d, so an earlier RESTORE may not show; query the table for the rows", in.firstCommit))
	}
}

// masked reports whether a deletion vector hides some of a file's rows.
func masked(file delta.File) bool {
	return len(file.Uses) > 0 && (file.MaskedRows > 0 || len(file.Vectors) > 0)
}

// holds reports whether a file may hold rows that were deleted by then. It goes by files, not by their
// contents: one that OPTIMIZE removed counts, since a later delete may have taken its rows.
func (in *inquiry) holds(f *classify.File) bool {
	said, tombstoned := in.logged(f.Path)
	trail := in.lineage.of(f.Path)
	switch name := path.Base(f.Path); {
	case strings.HasPrefix(f.Path, delta.LogFolder+"/"), strings.HasPrefix(name, "deletion_vector_") && strings.HasSuffix(name, ".bin"), said.VectorUses > 0:
		return false // a vector has only the positions of rows
	case trail.holds:
		return true
	case said.Live():
		return masked(said) || !f.Needed() && in.dropped.mayBeIn(trail)
	case trail.later:
		return false
	case tombstoned, !f.RemovedAt.IsZero(), !f.ChangedAt.IsZero():
		return true
	case f.Aliased: // live, under a mount's name, which searchOutside doubts if it is masked
		return false
	case f.WrittenAt.Truncate(time.Second).After(in.madeAt):
		return false
	}
	return in.totals.Layout.Owns(f.Path) && in.totals.Layout.CouldHaveWritten(f.Path)
}

// logged is what the version says of a stored file.
func (in *inquiry) logged(path string) (delta.File, bool) {
	return in.then.File(cmp.Or(in.respelled[path], path))
}
