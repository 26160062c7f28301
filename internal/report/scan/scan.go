// Package scan accounts for every byte under a folder or a container: the Delta
// tables there, and all that is not in one. It needs no ledger, and writes nothing.
package scan

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/evidence/stream"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// Options are what a scan judges by.
type Options struct {
	Settings *settings.Settings
	Now      time.Time
	Names    ledger.Catalog
	// Lake reaches the sources of clones in other containers.
	Lake blobstore.Lake
	// Retain, if given, judges as if it were every table's retention.
	Retain *time.Duration
	// Idle is how long a table has had no commit when it is called idle. Zero means [DefaultIdle].
	Idle time.Duration
	// Progress, if given, is called from one goroutine.
	Progress job.Progress
}

// Tables are inspected while the listing goes on, as many at once as have this many files together.
const (
	parallelTables = 48
	parallelFiles  = 100_000
)

type scanner struct {
	Options
	root     blobstore.Root
	above    above
	retained retainedSums

	inspections errgroup.Group
	room        *semaphore.Weighted
	mu          sync.Mutex
	tables      map[string]*inspected // by prefix
	notes       []string

	// These are known once the listing has ended. The places are those that keep files, by table id.
	checkpoints []stream.Found
	places      map[string][]schema.FoundStream
}

// Run scans root. A table or a stream checkpoint that cannot be read is reported in the result, and is no error.
func Run(ctx context.Context, root blobstore.Root, options Options) (*Result, error) {
	s := &scanner{Options: options, root: root, tables: map[string]*inspected{}, room: semaphore.NewWeighted(parallelFiles)}
	if s.Progress == nil {
		s.Progress = job.Silent
	}
	s.above.answers = map[blobstore.Query]answer{}
	s.inspections.SetLimit(parallelTables)
	outside, checkpoints, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.readCheckpoints(ctx, checkpoints); err != nil {
		return nil, err
	}
	if err := s.protectSources(ctx); err != nil {
		return nil, err
	}
	result := s.sum(outside)
	if err := s.addRetained(ctx, result); err != nil {
		return nil, err
	}
	if result.Streams, err = s.streams(ctx); err != nil {
		return nil, err
	}
	s.addSavings(ctx, result)
	s.rank(result)
	return result, nil
}

func (s *scanner) note(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes = append(s.notes, text)
}

// local reports whether the scan is of a folder on this machine.
func (s *scanner) local() bool { return s.root.Table.Account == "" }

func (s *scanner) at(prefix string) address.Table {
	return s.root.Table.At(strings.TrimSuffix(prefix, "/"))
}

// name is "container/path", or for a folder on this machine the path below it.
func (s *scanner) name(prefix string) string {
	if !s.local() {
		return s.at(prefix).String()
	}
	return cmp.Or(strings.TrimSuffix(strings.TrimPrefix(prefix, s.root.Table.Prefix()), "/"), ".")
}

// sum takes the totals from the listing, and not from the tables' rows.
func (s *scanner) sum(outside []plainFolder) *Result {
	result := &Result{AsOf: s.Now.UTC(), Retain: s.Retain, Tables: []Table{}, Other: []Other{}}
	var all tally
	for _, table := range s.tables {
		all.add(table.listed)
	}
	for _, folder := range outside {
		all.add(folder.tally)
		result.Other = append(result.Other, Other{Path: s.name(folder.prefix), Files: folder.files, Bytes: folder.bytes(), Loose: folder.loose})
	}
	result.TotalFiles, result.TotalBytes, result.MonthlyCost = all.files, all.bytes(), s.Settings.Prices.Monthly(all.tiers)
	result.HotBytes, result.CoolBytes = all.tiers[blobstore.Hot], all.tiers[blobstore.Cool]
	result.ColdBytes, result.ArchiveBytes = all.tiers[blobstore.Cold], all.tiers[blobstore.Archive]
	return result
}

func (s *scanner) rank(result *Result) {
	for _, table := range s.tables {
		result.Tables = append(result.Tables, s.describe(table))
	}
	slices.SortFunc(result.Tables, func(a, b Table) int {
		return cmp.Or(cmp.Compare(b.DriftBytes, a.DriftBytes), cmp.Compare(a.Table, b.Table))
	})
	slices.SortFunc(result.Other, func(a, b Other) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Path, b.Path)) })
	for _, table := range result.Tables {
		result.Sum.Add(table.Row, s.Settings.Prices)
	}
	result.DriftBytes, result.ReclaimableBytes, result.DriftCost = result.Sum.DriftBytes, result.Sum.ReclaimableBytes, result.Sum.DriftCost
	slices.Sort(s.notes)
	result.Notes = append(slices.Compact(s.notes), inspect.NoLedger)
}

func (s *scanner) describe(table *inspected) Table {
	row := table.Row
	row.Attention = "" // only the ledger knows since when, or can quiet it
	if s.local() {
		row.Table = "/" + s.at(table.prefix).Path // as a statement needs it
	}
	described := Table{Row: table.Row, Refusal: table.Refusal, Advice: bill.Advice(row), Costs: bill.CostsOf(row, s.Settings.Prices)}
	row.ReclaimableBytes = 0 // the savings tell people of that
	described.Remarks = bill.Remarks(row)
	if s.Retain != nil { // a what-if does not show that a table is never vacuumed
		described.Advice = bill.Advice(row)
	}
	if text := table.breakdown.IcebergNote(); text != "" {
		described.Advice, described.Remarks = append(described.Advice, text), append(described.Remarks, format.Remark{Text: text})
	}
	return described
}
