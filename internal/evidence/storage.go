package evidence

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Storage says which of the files that a table's log names exist.
type Storage struct {
	// Listed is what [Storage.List] found under the root.
	Listed map[string]blobstore.Blob

	root blobstore.Root
	lake blobstore.Lake
	// outside has every other file that was asked about. One that is absent has no name.
	outside map[string]blobstore.Blob
	unknown map[string]bool
}

// NewStorage contacts only the root's container and the accounts of lake.
func NewStorage(root blobstore.Root, lake blobstore.Lake) *Storage {
	return &Storage{root: root, lake: lake, outside: map[string]blobstore.Blob{}, unknown: map[string]bool{}}
}

// List lists the root.
func (s *Storage) List(ctx context.Context, progress job.Progress) error {
	s.Listed = map[string]blobstore.Blob{}
	for page, err := range s.root.All(ctx) {
		if err != nil {
			return err
		}
		for _, blob := range page.Blobs {
			s.Listed[blob.Name] = blob
		}
		progress("listing", int64(len(s.Listed)), 0)
	}
	return nil
}

// Locate returns the container of a file that a log names and its name there, or false if it is out of reach.
func (s *Storage) Locate(path string) (container blobstore.Root, name string, reachable bool) {
	at, outside := delta.Outside(path)
	if !outside {
		return s.root.At(""), s.root.Table.Prefix() + classify.AsStored(path), true
	}
	if home := address.Table(at).At(""); home == s.root.Table.At("") {
		container, reachable = s.root.At(""), true
	} else if home.Valid() {
		container, reachable = s.lake.Root(home), s.lake.Has(home.Account)
	}
	if at.Account != "" {
		at.Path = classify.AsStored(at.Path)
	}
	return container, at.Path, reachable
}

// LookUp asks about those of the paths that no listing covers, once each.
func (s *Storage) LookUp(ctx context.Context, paths []string) error {
	roots, byName := map[address.Table]blobstore.Root{}, map[address.Table]map[string]string{}
	for _, path := range paths {
		_, asked := s.outside[path]
		if _, outside := delta.Outside(path); !outside && s.Listed != nil || asked {
			continue
		}
		s.outside[path] = blobstore.Blob{}
		container, name, reachable := s.Locate(path)
		if !reachable {
			s.unknown[path] = true
			continue
		}
		if byName[container.Table] == nil {
			roots[container.Table], byName[container.Table] = container, map[string]string{}
		}
		byName[container.Table][name] = path
	}
	for table, pathOf := range byName {
		for names := range slices.Chunk(s.findByListing(ctx, roots[table], pathOf), blobstore.MaxPageSize/2) {
			found, err := roots[table].Look(ctx, names)
			denied := auth.Denied(err) || errors.Is(err, fs.ErrPermission)
			if err != nil && !denied {
				return err
			}
			for _, name := range names {
				if s.outside[pathOf[name]] = found[name]; denied {
					s.unknown[pathOf[name]] = true
				}
			}
		}
	}
	return nil
}

// lookUpsPerPage is about how many look-ups cost as much as one page of a listing.
const lookUpsPerPage = 100

// findByListing lists what many names begin with, for as long as that is cheaper than asking for each.
// It returns, in order, the names that it did not come across.
func (s *Storage) findByListing(ctx context.Context, container blobstore.Root, pathOf map[string]string) []string {
	names := slices.Sorted(maps.Keys(pathOf))
	folder, pages := names[0], len(names)/lookUpsPerPage
	for folder != "" && !strings.HasPrefix(names[len(names)-1], folder+"/") {
		folder, _ = address.Parent(folder)
	}
	if folder == "" || pages < 2 { // Look itself tries one page
		return names
	}
	for page := range container.Pages(ctx, blobstore.Query{Prefix: folder + "/"}) { // after a failure the look-ups report it
		for _, blob := range page.Blobs {
			if path, wanted := pathOf[blob.Name]; wanted {
				s.outside[path] = blob
			}
		}
		if pages--; pages == 0 {
			break
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return s.outside[pathOf[name]].Name != "" })
}

// Find returns a file that was listed or looked up.
func (s *Storage) Find(path string) (blob blobstore.Blob, found bool) {
	if blob, found = s.Listed[path]; !found {
		blob, found = s.Listed[classify.AsStored(path)]
	}
	if !found {
		blob = s.outside[path]
	}
	return blob, blob.Name != ""
}

// Lacks reports whether a file is known to be absent.
func (s *Storage) Lacks(path string) bool {
	_, found := s.Find(path)
	return !found && !s.unknown[path]
}

// Unknown is how many files could not be looked up.
func (s *Storage) Unknown() int64 { return int64(len(s.unknown)) }

// Shown is a path as people can find it: relative to the root, or with its container.
func Shown(path string) string {
	if at, outside := delta.Outside(path); outside {
		return at.Container + "/" + at.Path
	}
	return path
}

// Count returns what a listing and the latest snapshot say of a table as a whole, for those who have no
// ledger. It leaves the sums of files to the caller. Without a snapshot, refusal says why there is none.
func Count(ctx context.Context, sources Sources, snapshot *delta.Snapshot, refusal *delta.Refusal, listing iter.Seq[blobstore.Blob]) (schema.Totals, error) {
	t := sources.Totals
	t.Account, t.Table, t.ReconciledAt, t.ListedAt = sources.Root.Table.Account, sources.Root.Table.String(), sources.At, sources.At
	t.Layout.KeepOrphans = t.VacuumSettings.KeepOrphans
	if refusal != nil {
		t.Delta.Blockers, t.Layout.NoLog = schema.Blockers{}.With(schema.FromLog, schema.BlockersOf(refusal)...), true
	} else {
		view, err := snapshot.View(ctx)
		if err != nil {
			return t, err
		}
		t.AcceptLog(snapshot, view, false, sources.At)
		t.Delta.Backlog = schema.Backlog{}
	}
	nested := map[string]bool{}
	for blob := range listing {
		if inner, _, isLog := delta.SplitLogPath(blob.Name); isLog && inner != "" {
			nested[inner+"/"] = true
		}
	}
	t.Layout.Nested = slices.Sorted(maps.Keys(nested))
	var seen schema.Seen
	for blob := range listing {
		if t.Layout.Owns(blob.Name) {
			job.See(&seen, &t.Layout, blob)
		}
	}
	t.Layout.NoteCreation(seen.OldestLogAt)
	t.Writers, t.Delta.CommittedAt, t.Billed = seen.Writers, seen.CommittedAt, seen.Billed
	return t, nil
}
