package track

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// stepFiles is how many files a full scan compares at once. After a kill it
// compares up to stepsPerSave of them again.
const (
	stepFiles    = 5000
	stepsPerSave = 20
)

// pair is one file as the scan found it and as the ledger has it. Either may lack it.
type pair struct {
	item
	row    ledger.Entry
	hasRow bool
}

// comparison is a walk through the buckets and the rows together.
type comparison struct {
	*fullScan
	share   *share
	pairs   []pair
	through string
	loaded  int64 // chunks of the buckets before that of through
	unsaved int   // steps
}

func (s *fullScan) compare(ctx context.Context) (done bool, err error) {
	state := s.progress
	c := &comparison{fullScan: s, share: new(share), through: state.Through, loaded: state.Loaded}
	nextRow, stop := iter.Pull2(s.Partition.FilesAhead(ctx, state.Through))
	defer stop()
	row, rowErr, moreRows := nextRow()
	loaded := state.Loaded
	for bucket := bucketOf(state.Through); bucket < bucketCount; bucket++ {
		if bucket >= c.share.end {
			if err := c.apply(ctx); err != nil || c.through != state.Through && !s.More() {
				return false, err
			}
			c.share = nil // so that two are never in memory at once
			if c.share, err = s.readShare(ctx, bucket); err != nil {
				return false, err
			}
		}
		items, chunks, err := s.itemsOf(ctx, bucket, c.share)
		if err != nil {
			return false, err
		}
		items = slices.DeleteFunc(items, func(it *item) bool { return it.key <= state.Through })
		for {
			if rowErr != nil {
				return false, rowErr
			}
			rowFirst := moreRows && bucketOf(row.Key) <= bucket && (len(items) == 0 || row.Key <= items[0].key)
			if !rowFirst && len(items) == 0 {
				break
			}
			var p pair
			if !rowFirst || len(items) > 0 && items[0].key == row.Key {
				p.item, items = *items[0], items[1:]
			}
			if rowFirst {
				if ledger.KeyOf(row.Path) == row.Key {
					p.key, p.path, p.row, p.hasRow = row.Key, row.Path, row, true
				} else if err := s.Partition.Discard(ctx, row); err != nil {
					return false, err
				}
				row, rowErr, moreRows = nextRow()
			}
			if p.path == "" { // only old commits name it
				continue
			}
			if c.pairs, c.through, c.loaded = append(c.pairs, p), p.key, loaded; len(c.pairs) == stepFiles {
				s.Progress("comparing", int64(bucket), bucketCount)
				if err := c.apply(ctx); err != nil || !s.More() {
					return false, err
				}
			}
		}
		loaded += chunks
	}
	if err := c.apply(ctx); err != nil {
		return false, err
	}
	if loaded != s.progress.Chunks { // some were lost
		return false, errStartOver
	}
	return true, c.finish(ctx)
}

func (c *comparison) finish(ctx context.Context) (err error) {
	t, now := c.Partition.Totals(), c.Now().UTC()
	risk, expiredLog := schema.Warning{Code: schema.PinAtRisk}, classify.Count{}
	if logs := c.share.evidence; logs != nil {
		if risk, err = logs.Pins().Risk(ctx, c.Root, t.Delta, now); err != nil {
			return err
		}
		logs.More = c.More
		if expiredLog, err = logs.CountExpiredLog(ctx, c.gathered.Seen.OldestLogAt); err != nil {
			return err
		}
	}
	if err := c.settleReferences(ctx, &t); err != nil {
		return err
	}
	return c.Partition.Update(ctx, func(t *schema.Totals) {
		progress := c.progress
		progress.Gathered = c.gathered
		t.FinishFullScan(now, progress, expiredLog)
		t.Warn(risk)
	})
}

// settleReferences stores those that the rows have shown, and ends the rest if the scan has seen all that the table needs.
func (c *comparison) settleReferences(ctx context.Context, t *schema.Totals) error {
	seenAll := !t.FullScan.Disturbed && (t.Delta.Following || t.Delta.Dropped) && len(c.Orders.On(c.Root.Table, c.Now())) == 0 && c.Orders.Lost() == ""
	settle := func(entry *schema.Registration) {
		if entry.Refer(c.progress.Targets, true); seenAll {
			entry.ReferOnly(c.progress.Targets)
		}
		entry.Unread = false
	}
	before := c.registry.Entry(c.Root.Table)
	after := before
	if settle(&after); after.Equal(before) {
		return nil
	}
	_, err := c.Ledger.Amend(ctx, c.Root.Table, settle)
	return err
}

// apply repairs the rows of the pairs, and saves the place.
func (c *comparison) apply(ctx context.Context) (err error) {
	if len(c.pairs) == 0 {
		return nil
	}
	found := c.lostAtSource(ctx)
	detached, err := c.detached(ctx)
	if err != nil {
		return err
	}
	t, batch := c.Partition.Totals(), c.Batch()
	if c.gathered.Seen.Files > blobstore.MaxPageSize { // a step's files lie all over the table
		batch = c.Partition.Batch(job.LookupBy(c.Root.LookEach))
	}
	repaired := make([]classify.File, len(c.pairs))
	for i := range c.pairs {
		p := &c.pairs[i]
		if p.hasRow {
			batch.Know(p.row)
		} else {
			batch.KnowAbsent(p.path)
		}
		batch.Edit(p.path, func(d *ledger.Draft) {
			if c.repairStored(d, p.stored); c.progress.Returned && d.Present && d.ArrivedAt.IsZero() {
				d.ArrivedAt = t.FullScan.StartedAt.Truncate(time.Millisecond)
			}
			d.Detached, d.Abandoned = detached[p.path], len(c.layout.Abandoned) > 0 && c.registry.Abandoned(c.Root.Table, p.path)
			if reason := c.repairLogged(d, p, &t); reason != "" {
				found = found.With(schema.FromFullScan, schema.Blocker{Code: schema.Contradiction, Reason: reason})
			}
			repaired[i] = d.File
			if d.Expire(); t.FullScan.Reindex && p.row.IndexKey != "" {
				d.Touch() // which writes its index entry too
			}
		})
	}
	if err := batch.Commit(ctx, nil); err != nil {
		return err
	}
	if len(t.Findings.With(schema.FromFullScan, found...)) > len(t.Findings) {
		if err := c.Partition.Update(ctx, func(t *schema.Totals) { t.Findings = t.Findings.With(schema.FromFullScan, found...) }); err != nil {
			return err
		}
	}
	p := &c.progress
	p.Through, p.Loaded, p.Recount, p.Findings = c.through, c.loaded, p.Recount.Plus(batch.Sum()), p.Findings.With(schema.FromFullScan, found...)
	c.noteRepaired(&t, repaired)
	isFull := len(c.pairs) == stepFiles
	if c.pairs, c.unsaved = c.pairs[:0], c.unsaved+1; !t.FullScan.Saved || isFull && c.unsaved < stepsPerSave {
		return nil
	}
	c.unsaved = 0
	return c.Partition.SaveScan(ctx, p, nil, p.Gathered, func(*schema.Totals) {})
}

// noteRepaired adds what the rows show of the table as a whole to the scan's progress.
func (c *comparison) noteRepaired(t *schema.Totals, files []classify.File) {
	p, now := &c.progress, c.Now()
	var needed evidence.Outside
	cutoff := t.Periods().Cutoff(classify.ByRetention, now)
	for i := range files {
		f := &files[i]
		c.noteStream(f, t)
		retained := f.Named() && !t.Layout.LastNeeded(&f.Logged).Before(cutoff)
		if f.Needed() || retained || f.Need.By == classify.KeptByStream {
			needed.Note(f.Path)
		}
		if f.Present && f.Added() {
			p.FirstFileAt = classify.Earliest(p.FirstFileAt, f.WrittenAt)
		}
		p.Undated.Note(&t.Layout, f, now)
	}
	var references schema.Registration
	references.Refer(slices.Concat(p.Targets, needed.Targets()), true)
	p.Targets = references.Targets()
}

// eventLag is how far an event's time may be from the blob's own.
const eventLag = time.Minute

// repairStored makes a row agree with the listing.
func (c *comparison) repairStored(d *ledger.Draft, listed classify.Stored) {
	switch {
	case !c.owns(d.Path):
		d.Stored = classify.Stored{}
	case !d.Exists():
		d.Stored = listed
	case !d.Same(listed):
		// A listing has no sequencer, and may be older than the row.
		d.AskStorage()
	case d.Present && d.WrittenAt.Sub(listed.WrittenAt).Abs() > eventLag:
		d.WrittenAt = listed.WrittenAt
	}
}

// repairLogged makes a row agree with the backlog and the snapshot, unless those two disagree.
func (c *comparison) repairLogged(d *ledger.Draft, p *pair, t *schema.Totals) (contradiction string) {
	if c.share.evidence == nil {
		return ""
	}
	if b := t.Delta.Backlog; b.Active && t.Layout.KnownFrom > b.Known+1 && d.AddedIn < t.Layout.KnownFrom {
		keepDate(d, p.row, t)
		d.Uses, d.VectorUses = nil, 0 // a commit that was cleaned up unread may have removed it
	}
	d.Merge(p.logged)
	d.File, contradiction = c.share.evidence.Describe(d.File)
	if onlyLedgerObjects := contradiction != "" && !p.logged.Unremoved(); onlyLedgerObjects && c.TrustCheckpoint {
		d.Uses, d.PossiblyNeededUntil = nil, c.Now().UTC().Truncate(time.Millisecond)
		d.File, contradiction = c.share.evidence.Describe(d.File)
	}
	return contradiction
}

// keepDate lets commits that were cleaned up unread put a file's date off only once. Otherwise a log that is
// always cleaned early would do so for ever. A tombstone still shows if they brought the file back for a while.
func keepDate(d *ledger.Draft, before ledger.Entry, t *schema.Totals) {
	since := before.Wait().Since
	alreadyPutOff := since.After(before.LastTouched())
	if alreadyPutOff && before.Epoch == t.Delta.Epoch && !d.Needed() {
		d.DeadIn, d.PossiblyNeededUntil = t.Layout.KnownFrom, classify.Latest(d.PossiblyNeededUntil, since)
	}
}

// detached finds the checksums and indexes whose files are gone.
func (c *comparison) detached(ctx context.Context) (map[string]bool, error) {
	if c.share.evidence == nil {
		return nil, nil
	}
	var paths []string
	for _, p := range c.pairs {
		if p.stored.Present {
			paths = append(paths, p.path)
		}
	}
	return c.share.evidence.Detached(ctx, paths)
}

// lostAtSource looks for the files that this table needs in other known tables.
func (c *comparison) lostAtSource(ctx context.Context) schema.Blockers {
	if c.share.evidence == nil {
		return nil
	}
	byContainer := map[address.Table][]string{}
	for _, p := range c.pairs {
		if at, outside := delta.Outside(p.path); outside && c.Lake.Has(at.Account) {
			if file, _ := c.share.evidence.Snapshot.File(p.path); file.Live() && address.Table(at).At("").Valid() {
				byContainer[address.Table(at).At("")] = append(byContainer[address.Table(at).At("")], classify.AsStored(at.Path))
			}
		}
	}
	for _, container := range slices.SortedFunc(maps.Keys(byContainer), address.Compare) {
		registry := c.registry.In(container)
		names := slices.DeleteFunc(byContainer[container], func(name string) bool { return len(registry.Around(name)) == 0 })
		root := c.Lake.Root(container)
		stored, err := root.Look(ctx, names)
		if err != nil {
			return nil // another table's outage must not stop this one's count
		}
		for _, name := range names {
			if _, exists := stored[name]; !exists {
				return schema.Blockers{evidence.SourceLost(c.Root.Table, container.At(name))}
			}
		}
	}
	return nil
}
