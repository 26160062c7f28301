package past

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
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
	return err
}

// readLaterCommits finds the files that are too new to hold the rows, and any commit that put old ones back.
func (in *inquiry) readLaterCommits(ctx context.Context) error {
	in.later, in.unmasked = map[string]bool{}, map[string]bool{}
	from, latest := in.then.Position.Version+1, in.totals.Delta.Version()
	if from > latest {
		return nil
	}
	undoneIn := int64(None)
	for commit, err := range in.root.Log().Commits(ctx, from, latest) {
		if errors.Is(err, fs.ErrNotExist) || isRefusal(err) {
			in.Doubts = append(in.Doubts, fmt.Sprintf("A commit after version %d cannot be read, and may have put the rows back; ask about the latest version", from-1))
			break
		}
		if err != nil {
			return err
		}
		for _, change := range commit.ChangeData {
			in.later[classify.AsStored(change.Path)] = false
		}
		for _, add := range commit.Adds {
			name := classify.AsStored(add.Path)
			said, named := in.then.File(add.Path)
			if _, seen := in.later[name]; !seen && !said.Live() {
				in.later[name] = named || commit.Operation == "RESTORE"
			}
			if masked(said) {
				in.unmasked[name] = add.MaskedRows < said.MaskedRows
			}
			if in.later[name] || in.unmasked[name] {
				undoneIn = commit.Position.Version
			}
		}
		in.progress("reading commits", commit.Position.Version-from+1, latest-from+1)
	}
	if undoneIn != None {
		in.Doubts = append(in.Doubts, fmt.Sprintf("Version %d put back rows that had been deleted, and later files may have copies of them; "+
			"delete them again, and ask about that version", undoneIn))
	}
	return nil
}

// masked reports whether a deletion vector hides some of a file's rows.
func masked(file delta.File) bool {
	return len(file.Uses) > 0 && (file.MaskedRows > 0 || len(file.Vectors) > 0)
}

// holds reports whether a file may hold rows that were deleted by then. It goes by files, not by their
// contents: one that OPTIMIZE removed counts, since a later delete may have taken its rows.
func (in *inquiry) holds(f *classify.File) bool {
	said, tombstoned := in.logged(f.Path)
	broughtBack, isLater := in.later[classify.AsStored(f.Path)]
	switch name := path.Base(f.Path); {
	case strings.HasPrefix(f.Path, delta.LogFolder+"/"), strings.HasPrefix(name, "deletion_vector_") && strings.HasSuffix(name, ".bin"), said.VectorUses > 0:
		return false // a vector has only the positions of rows
	case said.Live():
		return masked(said)
	case isLater:
		return broughtBack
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
