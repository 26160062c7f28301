package scan

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// place is where a table is, and the outermost table around it, which may be itself.
type place struct{ prefix, outermost string }

// inspected is what is kept of a table once its listing is let go.
type inspected struct {
	place
	ledger.Row
	Refusal    delta.Cause
	listed     tally
	references schema.Registration
	id         string
	// createdAt is by its writer's clock, which a copy keeps, and oldestLogAt by that of storage.
	createdAt, oldestLogAt time.Time
	// ownRetention is what other engines' vacuums go by. The row's has our floor.
	ownRetention time.Duration
	// logRetention is 0 if its writers never clean up the log.
	logRetention time.Duration
	breakdown    inspect.Breakdown
	// moved means that its log redirects to another place.
	moved bool
}

// dependants are those who may need a table's files.
type dependants struct {
	clones  []blobstore.Root
	streams []schema.FoundStream
}

// inspectAll starts on every table of a listing, waiting for room where need be.
func (s *scanner) inspectAll(ctx context.Context, l *listing) error {
	for prefix := range l.tables {
		err := s.start(ctx, int64(len(under(l.blobs, prefix))), func() *inspected {
			at := place{prefix, l.prefix}
			table, err := s.inspect(ctx, at, l, dependants{})
			// A writer or a vacuum that worked during the listing can make a sound table look damaged.
			if err != nil || table.MissingFiles > 0 || table.Refusal == delta.VersionGap {
				return s.inspectAfresh(ctx, table, dependants{})
			}
			return table
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) start(ctx context.Context, files int64, inspect func() *inspected) error {
	weight := min(files, parallelFiles)
	if err := s.room.Acquire(ctx, weight); err != nil {
		return err
	}
	s.inspections.Go(func() error {
		defer s.room.Release(weight)
		table := inspect()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tables[table.prefix] = table
		return ctx.Err()
	})
	return nil
}

var errMiscounted = errors.New("its path is one that a Delta reader cannot address")

// inspect returns a table even with an error: one of which only the size is known.
func (s *scanner) inspect(ctx context.Context, at place, l *listing, needs dependants) (*inspected, error) {
	reader := &listedReader{Reader: s.root.Reader(), listing: l, outermost: at.outermost, scanned: s.root.Table.Prefix(), above: &s.above}
	root := blobstore.NewRoot(reader, s.at(at.prefix))
	vacuumSettings := s.Settings.VacuumFor(root.Table)
	all, log := l.count(at.prefix)
	options := inspect.Options{VacuumSettings: vacuumSettings, Now: s.Now, Retain: s.Retain, Lake: s.Lake, Others: needs.clones, Name: s.Names.Name(root.Table)}
	if len(needs.streams) > 0 {
		options.Streams, options.StreamGrace = needs.streams, s.Settings.StreamGrace
	}
	report, err := inspect.Table(ctx, root, options)
	if err == nil && report.PhysicalFiles+report.LogFiles != all.files {
		err = errMiscounted
	}
	if err != nil {
		files, bytes := all.files-log.files, all.bytes()-log.bytes()
		report = inspect.Report{Row: ledger.Row{
			Account: root.Table.Account, Version: -1, VacuumMode: string(vacuumSettings.Mode), ReconciledAt: s.Now.UTC(), ListedAt: s.Now.UTC(),
			PhysicalFiles: files, PhysicalBytes: bytes, ForeignFiles: files, ForeignBytes: bytes, LogFiles: log.files, LogBytes: log.bytes(),
			Status: schema.StatusBlocked, Blockers: string(schema.UnreadableLog), Reason: "the table could not be read: " + err.Error(),
		}}
	}
	for _, note := range report.Notes {
		if note != inspect.NoLedger { // which the scan says last
			s.note(note)
		}
	}
	t := &inspected{place: at, Row: report.Row, Refusal: report.Refusal, listed: all, references: report.References, breakdown: report.Breakdown}
	t.Table = s.name(at.prefix)
	t.HotBytes, t.CoolBytes, t.ColdBytes, t.ArchiveBytes = all.tiers[blobstore.Hot], all.tiers[blobstore.Cool], all.tiers[blobstore.Cold], all.tiers[blobstore.Archive]
	if report.Metadata != nil {
		t.id, t.createdAt, t.oldestLogAt = strings.Clone(report.Metadata.ID), report.Metadata.CreatedAt, report.OldestLogAt
		t.ownRetention, _ = report.Metadata.Retention() // a bad one is already the row's Reason
		t.ownRetention, t.moved = *cmp.Or(s.Retain, &t.ownRetention), redirectsElsewhere(report.Metadata, root.Table)
		if retention, cleaned := report.Metadata.LogRetention(); cleaned {
			t.logRetention = max(retention, 1)
		}
	}
	return t, err
}

// inspectAfresh lists a table again: first its log, so that no file which that names is too new to be listed.
func (s *scanner) inspectAfresh(ctx context.Context, known *inspected, needs dependants) *inspected {
	var listed contents
	logPrefix := known.prefix + delta.LogFolder + "/"
	for _, prefix := range []string{logPrefix, known.prefix} {
		for page, err := range s.lister(prefix, false).Pages(ctx) {
			if err != nil {
				s.note("The figures of " + known.Table + " are in doubt, since it could not be listed a second time: " + err.Error())
				return known
			}
			if prefix == logPrefix {
				listed.add(contents{blobs: page.Blobs})
			} else {
				inLog := func(blob blobstore.Blob) bool { return strings.HasPrefix(blob.Name, logPrefix) }
				listed.add(contents{blobs: slices.DeleteFunc(page.Blobs, inLog), directories: page.Directories})
			}
		}
	}
	table, _ := s.inspect(ctx, known.place, newListing(known.prefix, listed), needs) // an error is in its Reason
	return table
}

// protectSources inspects again each table whose files another one or a stream may need, now that all are known.
func (s *scanner) protectSources(ctx context.Context) error {
	tables := slices.SortedFunc(maps.Values(s.tables), func(a, b *inspected) int { return strings.Compare(a.prefix, b.prefix) })
	referrers := slices.DeleteFunc(slices.Clone(tables), func(table *inspected) bool { return len(table.references.References) == 0 })
	for i, source := range tables {
		if source.RemovedFiles+source.OrphanFiles == 0 {
			continue
		}
		needs := dependants{streams: slices.Clone(s.places[source.id])}
		for _, clone := range referrers {
			if evidence.ReachOf(clone.references, s.at(source.prefix)) == evidence.Likely {
				needs.clones, needs.streams = append(needs.clones, s.root.At(clone.references.Table.Path)), append(needs.streams, s.places[clone.id]...)
			}
		}
		if len(needs.clones)+len(needs.streams) == 0 {
			continue
		}
		s.Progress("reading clones", int64(i), int64(len(tables)))
		if s.start(ctx, source.listed.files, func() *inspected { return s.inspectAfresh(ctx, source, needs) }) != nil {
			break
		}
	}
	return cmp.Or(s.inspections.Wait(), ctx.Err())
}
