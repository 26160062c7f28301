package ledger

import (
	"reflect"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// slot is what a batch knows of one row.
type slot struct {
	Entry
	source source
	// answer is what storage said after the row was read. It holds only as long
	// as the row does not change, or a stale answer could overwrite a newer one.
	answer *classify.Stored
	// unindexed is the ETag of a row whose index entry turned out to be missing.
	unindexed string
}

type source int

const (
	unread source = iota
	assumedNew
	fromRow
	fromIndex // the entry is a copy, and its ETag guards the row
)

// Draft is a file's row while it is being edited.
type Draft struct {
	classify.File

	totals                    *schema.Totals // that the row will be written with
	slot                      *slot
	touched, unanswered, drop bool
}

// Exists reports whether the ledger has a row for the file.
func (d *Draft) Exists() bool { return d.slot.exists() || d.touched }

// Owned reports whether this table counts the file.
func (d *Draft) Owned() bool { return d.totals.Layout.Owns(d.Path) }

// ListedSince reports whether a listing has begun since then.
func (d *Draft) ListedSince(at time.Time) bool { return at.Before(d.totals.FullScan.StartedAt) }

// Touch has the row written even if it does not change. A concurrent writer who
// holds an older answer from storage then meets a conflict, and asks again.
func (d *Draft) Touch() { d.touched = true }

// AskStorage replaces what the row says of storage with a fresh answer.
func (d *Draft) AskStorage() {
	d.touched = true
	if d.unanswered = d.slot.answer == nil; !d.unanswered {
		d.Stored = *d.slot.answer
	}
}

// tombstoneLife outlasts the day for which Event Grid retries.
const tombstoneLife = 48 * time.Hour

// Expire deletes the row if its file was long gone when the full scan began. That is
// safe because a late event about it is older than the scan, and so is checked against storage.
func (d *Draft) Expire() {
	goneAt := d.slot.GoneAt
	d.drop = !goneAt.IsZero() && d.totals.FullScan.StartedAt.Sub(goneAt) > tombstoneLife && !d.Present && !d.Needed() &&
		(d.Owned() || !d.Named()) // the table that owns the file asks this row whether it is still needed
}

// arrivalLag is how much later than its write a file may be seen without having come from elsewhere.
const arrivalLag = time.Minute

// noteArrival keeps a rename or a restore, which leave a blob's time as it was, from making a file look old.
func (d *Draft) noteArrival(now time.Time) {
	old, listedAt := d.slot, d.totals.ListedAt
	sameBlob := old.Present && old.BlobETag == d.BlobETag
	switch {
	case !d.Present:
		d.ArrivedAt = time.Time{}
	case listedAt.IsZero(): // in the first listing nothing is new
	case sameBlob && old.WrittenAt.Sub(d.WrittenAt) > arrivalLag: // its event came long after its write
		d.ArrivedAt = classify.Latest(d.ArrivedAt, old.WrittenAt)
	case sameBlob, d.Sequencer != "", now.Sub(d.WrittenAt) <= arrivalLag:
	case (d.Needed() || d.Named()) && d.WrittenAt.After(listedAt.Add(-arrivalLag)):
		// A commit has had it, and the last listing was too early to show it.
	case !strings.HasPrefix(d.Path, delta.LogFolder+"/"):
		d.ArrivedAt = now.UTC().Truncate(time.Millisecond)
	}
}

// change is a row before and after.
type change struct {
	slot *slot
	next schema.File
	drop bool
	// cost is the number of operations that it takes, 0 if the row stays as it is.
	cost int
}

func (d *Draft) change(fileKey string, now time.Time) change {
	old := d.slot
	d.noteArrival(now)
	class := d.totals.Layout.Judge(&d.File)
	c := change{slot: old, drop: d.drop, next: schema.File{File: d.File, State: class.State, IndexKey: indexKey(fileKey, class), Epoch: d.totals.Delta.Epoch}}
	if !class.State.Counted() && !d.Needed() || class.State == classify.Missing {
		if c.next.GoneAt = old.GoneAt; c.next.GoneAt.IsZero() {
			c.next.GoneAt = now.UTC()
		}
	}
	switch {
	case d.drop:
		c.next = schema.File{}
	case d.touched || old.source == assumedNew:
	case old.exists() && reflect.DeepEqual(c.next, old.File), !old.exists() && reflect.DeepEqual(d.File, old.File.File):
		return c
	}
	c.cost = 1
	if c.next.IndexKey != "" {
		c.cost++
	}
	if c.leavesIndexEntry() {
		c.cost++
	}
	return c
}

// oldIndexKey is the key of the row's index entry, if it has one.
func (c change) oldIndexKey() string {
	switch old := c.slot; {
	case old.source == fromIndex:
		return old.Key
	case isIndexKey(old.IndexKey) && old.unindexed != old.etag:
		return old.IndexKey
	}
	return ""
}

func (c change) leavesIndexEntry() bool {
	return c.oldIndexKey() != "" && c.oldIndexKey() != c.next.IndexKey
}

// ops returns the writes, the file's own row first.
func (c change) ops(fileKey string) []tablestore.Op {
	body := tablestore.Encode(&c.next)
	row, indexETag := tablestore.Guarded(fileKey, c.slot.etag, body), ""
	if c.slot.source == fromIndex {
		row.ETag, indexETag = "", c.slot.etag
	}
	if c.drop {
		row.Kind, row.Body = tablestore.Delete, nil
	}
	ops := []tablestore.Op{row}
	if c.leavesIndexEntry() {
		ops = append(ops, tablestore.Op{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: c.oldIndexKey(), ETag: indexETag}})
		indexETag = ""
	}
	if c.next.IndexKey != "" {
		ops = append(ops, tablestore.Op{Kind: tablestore.Put, Entity: tablestore.Entity{Key: c.next.IndexKey, ETag: indexETag, Body: body}})
	}
	return ops
}

// move takes the old row out of the totals and puts the new one in.
func (c change) move(t *schema.Totals, now time.Time) {
	old := c.slot.File
	if c.slot.exists() {
		t.Rows--
		t.Add(-1, &old.File, old.State)
	}
	t.HasSideFiles = t.HasSideFiles || c.next.State == classify.Foreign && t.Layout.Described(c.next.Path) != ""
	t.Delta.Aliased = t.Delta.Aliased || c.next.Aliased
	if c.next.State == classify.Foreign || c.next.State == classify.Orphan || c.next.State == classify.Live {
		t.Writers.Note(&t.Layout, c.next.Path, c.next.WrittenAt)
	}
	if absent := !c.next.Present && c.next.State != classify.Outside; absent && t.Vacuum.Pending == "" { // so somebody else deleted it
		// A writer clears up after its own failed tasks.
		switch heldOrphan := old.State == classify.Orphan && t.Hold.Active(now) && now.Sub(old.WrittenAt) > 24*time.Hour; {
		case old.State == classify.Live, old.State == classify.Removed, heldOrphan:
			t.NoteLoss(&old.File, now)
		case old.State == classify.Missing && c.next.Need.By == classify.KeptByPin: // before its removal was read
			t.NoteLoss(&c.next.File, now)
		}
	}
	if !c.drop {
		t.Rows++
		t.Add(1, &c.next.File, c.next.State)
	}
	countsAlike := old.Bytes == c.next.Bytes && old.Need.Keeps() == c.next.Need.Keeps() && old.State == c.next.State
	if old.IndexKey != c.next.IndexKey || !countsAlike {
		moveMark(t, -1, old)
		moveMark(t, 1, c.next)
	}
}
