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
	in.lineage = &lineage{asked: version, then: in.then.File, accepted: in.accepted, isColumn: columnNames(in.then.Metadata), files: map[string]*trail{}}
	in.respelled = map[string]string{}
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
	for _, fault := range in.totals.Faults(in.CheckedAt) {
		if fault.Code == schema.OtherWriter || fault.Code == schema.Moved && in.then.Metadata.Redirect() != nil {
			in.Doubts = append(in.Doubts, "This log does not show all that happens to the rows: "+fault.Reason)
		}
	}
	return err
}

// longestWrite is how long after a DELETE an OPTIMIZE that began before it may still commit.
const longestWrite = 24 * time.Hour

// readCommits follows the deleted rows through every commit that is left.
func (in *inquiry) readCommits(ctx context.Context) error {
	asked, latest := in.then.Position.Version, in.totals.Delta.Version()
	in.lineage.overlapEnds, in.namedIn = asked, map[int64][]*trail{}
	if in.firstCommit > asked { // only a checkpoint is left of it
		in.lastDeleteAt = in.madeAt
	}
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
			if next <= asked && mayHaveDeleted(&whole, in.firstCommit) {
				in.lastDeleteAt = classify.Latest(whole.Time, whole.Modified)
			}
			in.namedIn[next] = in.lineage.apply(&whole)
			in.dropped.note(&whole)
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

// mayHaveDeleted is also true of the first commit that is left, which dates those that are gone.
func mayHaveDeleted(commit *delta.Commit, first int64) bool {
	changesRows := func(remove delta.Action) bool { return remove.DataChange }
	mayDropColumn := commit.Metadata != nil && mapsColumns(commit.Metadata)
	version := commit.Position.Version
	return version > 0 && (version == first || mayDropColumn || slices.ContainsFunc(commit.Removes, changesRows))
}

func (in *inquiry) doubtCommit(version int64) {
	remedy := "restore or rehydrate it, or wait for log clean-up to take it"
	if version > in.then.Position.Version {
		remedy = "ask about the latest version"
	}
	in.Doubts = append(in.Doubts, fmt.Sprintf("The commit of version %d cannot be read, and may have put the rows back; %s", version, remedy))
}

// noteRestores says what the answer takes on trust.
func (in *inquiry) noteRestores() {
	limit := func(format string, args ...any) { in.Limits = append(in.Limits, fmt.Sprintf(format, args...)) }
	for _, u := range in.lineage.undos {
		if u.accepted && len(u.deletes) > 0 {
			in.AcceptedRestores = append(in.AcceptedRestores, u.version)
		} else if u.repeatedIn > 0 {
			limit("Version %d put deleted rows back, and version %d repeated the delete. "+
				"The log does not prove that it took the same rows, so query the table for them", u.version, u.repeatedIn)
		}
	}
	if version := in.lineage.revertedIn; version > 0 {
		limit("Version %d undid an UPDATE or a MERGE, so the values that it had replaced are back", version)
	}
	if in.firstCommit > 0 {
		limit("The log begins at version %d, so an earlier RESTORE may not show; query the table for the rows", in.firstCommit)
	}
}

// masked reports whether a deletion vector hides some of a file's rows.
func masked(file delta.File) bool {
	return len(file.Uses) > 0 && (file.MaskedRows > 0 || len(file.Vectors) > 0)
}

// stillMasked is false once a later commit has taken the vector away, which the trail then accounts for.
func stillMasked(said delta.File, t trail) bool {
	unmaskedSince := said.MaskedRows > 0 && t.live && t.maskedRows == 0
	return masked(said) && !unmaskedSince
}

// holds reports whether a file may hold rows that were deleted by then. It goes by files, not by their
// contents: one that OPTIMIZE removed counts, since a later delete may have taken its rows.
func (in *inquiry) holds(f *classify.File) bool {
	said, tombstoned := in.logged(f.Path)
	trail := in.lineage.of(f.Path)
	name := path.Base(f.Path)
	isVector := said.VectorUses > 0 || strings.HasPrefix(name, "deletion_vector_") && strings.HasSuffix(name, ".bin")
	switch {
	case isVector, strings.HasPrefix(f.Path, delta.LogFolder+"/"):
		return false // a vector has only the positions of rows
	case trail.holds():
		return true
	case said.Live():
		return stillMasked(said, trail) || !f.Needed() && in.dropped.mayBeIn(trail)
	case trail.later:
		return false
	case tombstoned, !f.RemovedAt.IsZero(), !f.ChangedAt.IsZero():
		return true
	case f.Aliased: // live, under a mount's name, which searchOutside doubts if it is masked
		return false
	case in.isTooNew(f.WrittenAt):
		return false
	}
	layout := &in.totals.Layout
	// The commit that removed an old file may be gone, so its folder need not be one that the table is known to use.
	forgotten := layout.KnownFrom > 0 && strings.HasSuffix(f.Path, ".parquet") && !layout.Spares(f.Path)
	return forgotten || layout.Owns(f.Path) && layout.CouldHaveWritten(f.Path)
}

// isTooNew reports whether a file that no commit names was written too late to have the rows. An OPTIMIZE
// that read them before their delete goes on writing, and leaves its files behind when its commit fails.
func (in *inquiry) isTooNew(writtenAt time.Time) bool {
	return writtenAt.Truncate(time.Second).After(classify.Latest(in.madeAt, in.lastDeleteAt.Add(longestWrite)))
}

// logged is what the version says of a stored file.
func (in *inquiry) logged(path string) (delta.File, bool) {
	return in.then.File(cmp.Or(in.respelled[path], path))
}
