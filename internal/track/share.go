package track

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// A share is the evidence about the files of some consecutive buckets.
type share struct {
	end      int            // the first bucket that it does not cover
	evidence *evidence.Logs // nil without a readable log
	// live counts the files that the current version needs. Their paths take more
	// memory than the snapshot, so livePaths is made only if the listing lacks one.
	live      [bucketCount]int
	livePaths *[bucketCount][]string
}

// shareFiles halves with each job that died in this scan, in case memory was the cause.
func (r *Tracker) shareFiles() int64 {
	return max(r.Limits.OrDefault().ShareFiles>>min(r.Partition.Totals().FullScan.Deaths, 4), 1)
}

// readShare reads the snapshot at the cursor for as many buckets from first on as fit in memory.
func (s *fullScan) readShare(ctx context.Context, first int) (*share, error) {
	t, table := s.Partition.Totals(), s.Root.Table
	sh := &share{end: bucketCount}
	if !t.Delta.Following {
		return sh, nil
	}
	snapshot, interest := s.whole, evidence.Interest{Has: func(string) bool { return true }}
	if snapshot == nil {
		files := max(s.gathered.Seen.Files, t.Rows, s.progress.Named, 1)
		sh.end = min(first+int(max(bucketCount*s.shareFiles()/files, 1)), bucketCount)
		query := delta.Query{Version: t.Delta.Cursor.Version, Near: t.Delta.Cursor.Version}
		if first > 0 || sh.end < bucketCount {
			interest.Has = func(path string) bool {
				bucket := ledger.BucketOf(path)
				return first <= bucket && bucket < sh.end
			}
			query.Keep = interest.Keep(table, table)
		}
		var err error
		snapshot, err = s.Root.Log().Read(ctx, query)
		if _, refused := errors.AsType[*delta.Refusal](err); refused || err == nil && snapshot.Position != t.Delta.Cursor {
			return nil, errStartOver
		}
		if err != nil {
			return nil, err
		}
	}
	for file := range snapshot.Files() {
		if file.Live() {
			sh.live[ledger.BucketOf(file.Path)]++
		}
	}
	sh.evidence = evidence.NewLogs(evidence.SourcesOf(s.Deps, s.Partition, s.Orders), snapshot, interest)
	blockers, err := sh.evidence.ReadForFigures(ctx)
	s.progress.Findings = s.progress.Findings.With(schema.FromOthers, blockers...)
	return sh, cmp.Or(err, sh.evidence.Repairs.Apply(ctx, s.Job))
}

// itemsOf returns what is known of a bucket's files, in the order of their keys, and
// how many saved chunks that took.
func (s *fullScan) itemsOf(ctx context.Context, bucket int, sh *share) (sorted []*item, chunks int64, _ error) {
	items := map[string]*item{}
	if s.progress.Chunks > 0 {
		for chunk, err := range s.Partition.Chunks(ctx, bucket) {
			if err != nil {
				return nil, 0, err
			}
			if chunks++; !unpackChunk(chunk.Data, items) {
				return nil, 0, errStartOver
			}
		}
	}
	for _, block := range s.buckets.blocks[bucket] {
		unpack(block, items)
	}
	sh.addUnlisted(bucket, items)
	return slices.SortedFunc(maps.Values(items), func(a, b *item) int { return cmp.Compare(a.key, b.key) }), chunks, nil
}

// addUnlisted adds the bucket's live files that storage lacks, since each needs a row.
func (sh *share) addUnlisted(bucket int, items map[string]*item) {
	unlisted := sh.live[bucket]
	for _, it := range items {
		if unlisted == 0 {
			break
		}
		if file, _ := sh.evidence.Snapshot.File(it.path); it.path != "" && file.Live() {
			unlisted--
		}
	}
	if unlisted == 0 {
		return
	}
	if sh.livePaths == nil {
		sh.livePaths = new([bucketCount][]string)
		for file := range sh.evidence.Snapshot.Files() {
			if file.Live() {
				paths := &sh.livePaths[ledger.BucketOf(file.Path)]
				*paths = append(*paths, file.Path)
			}
		}
	}
	for _, path := range sh.livePaths[bucket] {
		merge(items, &item{path: path})
	}
}
