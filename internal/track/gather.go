package track

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/cleanup"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

var errTooLarge = errors.New("the table has too many files")

// list gathers the listing.
func (s *fullScan) list(ctx context.Context) (done bool, err error) {
	g := &s.gathered
	if g.Listed {
		return true, nil
	}
	listing, err := s.listing(ctx)
	if err != nil {
		return false, err
	}
	for page, err := range listing.Pages(ctx) {
		if err == nil {
			err = cmp.Or(s.meetInnerTables(ctx, page.Blobs), s.meetStreams(ctx, page.Blobs))
		}
		if err != nil {
			return false, err
		}
		for _, blob := range page.Blobs {
			if blob.Name != "" && s.owns(blob.Name) {
				job.See(&g.Seen, &s.layout, blob)
				s.buckets.add(&item{key: ledger.KeyOf(blob.Name), path: blob.Name, stored: job.Stored(blob)})
			}
		}
		g.Seen.EmptyFolders.Add(cleanup.FoldersOf(&s.layout, page))
		s.countRetained(page.Retained)
		s.Progress("listing", g.Seen.Files, 0)
		if g.Seen.Files > s.Limits.OrDefault().TableFiles {
			return false, errTooLarge
		}
		g.Place, g.Listed, g.RetainedListed = listing.Place(), listing.Done(), listing.HasRetained()
		if err := s.saveIfFull(ctx); err != nil || !g.Listed && !s.More() {
			return false, err
		}
	}
	return true, nil
}

// listing resumes the listing, or prepares one for as many files as the table is thought to have.
func (s *fullScan) listing(ctx context.Context) (*blobstore.Listing, error) {
	if place := s.gathered.Place; len(place) > 0 {
		listing, err := blobstore.ResumeListing(s.Root, place)
		if err != nil {
			return nil, errStartOver
		}
		return listing, nil
	}
	if s.gathered.Seen.Files > 0 { // its place was lost
		return nil, errStartOver
	}
	protection, err := s.Root.Protection(ctx)
	return blobstore.NewListing(s.Root, blobstore.ListingOptions{
		Pace:         blobstore.InJob(max(s.Partition.Totals().Rows, s.progress.Named)),
		WithRetained: err == nil && protection.ListsRetainedAlong(),
	}), ctx.Err()
}

func (s *fullScan) countRetained(files []blobstore.Retained) {
	billed := &s.gathered.Seen.Billed
	for _, file := range files {
		switch {
		case !s.owns(file.Name):
		case file.DeletedAt.IsZero():
			billed.Versioned += file.Bytes
		default:
			billed.SoftDeleted += file.Bytes
		}
	}
}

// listRetained adds up what is deleted and still billed, unless that came with the listing or the account is known to keep nothing.
func (s *fullScan) listRetained(ctx context.Context) (done bool, err error) {
	g := &s.gathered
	if g.RetainedListed {
		return true, nil
	}
	if protection, err := s.Root.Protection(ctx); err != nil || protection.KeepsNothing() {
		return true, ctx.Err() // a figure that cannot be had is no reason to stop
	}
	for page, err := range s.Root.RetainedPages(ctx, blobstore.Query{Marker: g.RetainedMarker}) {
		if err != nil {
			s.Log.Warn("what is deleted and still billed could not be listed", "table", s.Root.Table.String(), "error", err)
			return true, ctx.Err()
		}
		s.countRetained(page.Retained)
		if g.RetainedMarker, g.RetainedListed = page.Marker, page.Marker == ""; !g.RetainedListed && !s.More() {
			return false, nil
		}
	}
	return true, nil
}

// meetInnerTables has any table adopted whose log shows up in the listing. That table's
// job then relists this one. It may be a clone, so until it has been read nothing is deleted.
func (s *fullScan) meetInnerTables(ctx context.Context, blobs []blobstore.Blob) error {
	table, met := s.Root.Table, ""
	for _, blob := range blobs {
		root, _, isLog := delta.SplitLogPath(blob.Name)
		if !isLog || root == "" || root == met {
			continue
		}
		met = root
		if inner := s.Root.At(table.Prefix() + root); inner.Table.Valid() && s.registry.Presence(inner.Table.Path) != schema.Active {
			if _, err := s.Ledger.Amend(ctx, inner.Table, (*schema.Registration).MarkUnread); err != nil {
				return err
			}
			if err := s.Wake(ctx, inner.Table, schema.PendingWork{Reconcile: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

// owns also asks the registry, which knows nested tables that the layout has no room for.
func (s *fullScan) owns(path string) bool {
	if owned := s.layout.Owns(path); !owned || len(s.layout.Nested) == 0 {
		return owned
	}
	owner, _ := s.registry.Owner(s.Root.Table.Prefix() + path)
	return len(owner) <= len(s.Root.Table.Path) // a registry that was lost meanwhile lacks this table too
}

// commitsPerSlice is the least that a slice reads, however little time it has.
const commitsPerSlice = 100

// readBacklog gathers what the commits that were never followed say.
func (s *fullScan) readBacklog(ctx context.Context) (done bool, err error) {
	place, facts := &s.gathered.History, s.Partition.Totals().Delta
	if place.Ended {
		return true, nil
	}
	first := place.Next
	err = evidence.ReadHistory(ctx, s.Root.Log(), place, facts.Backlog.Until, facts.Cursor.Version, func(commit *delta.Commit) error {
		if err := s.Partition.AuditCommit(ctx, commit); err != nil {
			return err
		}
		s.layout.Learn(commit)
		s.ids.Note(commit)
		s.outside.NoteCommit(commit)
		s.view = cmp.Or(s.view, commit.View())
		for path, fact := range evidence.Facts(s.Root.Table, commit) {
			it := item{key: ledger.KeyOf(path), logged: fact}
			if !s.owns(path) {
				it.path = path // no listing will supply it
			}
			s.buckets.add(&it)
		}
		s.Progress("reading old commits", facts.Cursor.Version-place.Next, facts.Cursor.Version-facts.Backlog.Until)
		return s.saveIfFull(ctx)
	}, func() bool { return first-place.Next < commitsPerSlice || s.More() })
	return place.Ended, err
}

// endGathering settles the layout, by which the rows will be judged.
func (s *fullScan) endGathering(ctx context.Context) (done bool, err error) {
	if err := s.recordReferences(ctx); err != nil {
		return false, err
	}
	end := func(t *schema.Totals) {
		t.Learn(s.layout, s.outside.Mounted, s.view, s.ids...)
		t.EndGathering(s.gathered)
	}
	before := s.Partition.Totals()
	after := before
	end(&after)
	learnt := !after.Layout.Equal(before.Layout) || !slices.Equal(after.Delta.IDs, before.Delta.IDs)
	if learnt || len(s.outside.Mounted) > 0 || s.view != nil {
		err = s.Partition.Update(ctx, end)
	}
	s.layout = s.Partition.Totals().Layout
	return true, err
}

func (s *fullScan) recordReferences(ctx context.Context) error {
	added, err := s.outside.Record(ctx, s.Ledger, s.Root.Table, false)
	if err == nil && added {
		err = s.wakeNeighbours(ctx)
	}
	return err
}

func (s *fullScan) saveIfFull(ctx context.Context) error {
	if s.buckets.bytes < s.Limits.OrDefault().GatheredBytes {
		return nil
	}
	return s.save(ctx)
}

// save stores what has been gathered, and the place where that resumes.
func (s *fullScan) save(ctx context.Context) error {
	if err := s.recordReferences(ctx); err != nil {
		return err
	}
	chunks := s.buckets.take(bucketOf(s.progress.Through))
	return s.Partition.SaveScan(ctx, &s.progress, chunks, s.gathered, func(t *schema.Totals) { t.Learn(s.layout, s.outside.Mounted, s.view, s.ids...) })
}
