package ledger

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// An index key is "i", the clock, the start of the wait in milliseconds, and the
// file's hash. So what is due on a clock is a range at the front of its keys.
const (
	indexTimeDigits = 12
	indexKeyLength  = 2 + indexTimeDigits + 32
)

func indexKey(fileKey string, v classify.Class) string {
	if v.Clock == classify.Never {
		return ""
	}
	return fmt.Sprintf("i%c%0*x%s", v.Clock, indexTimeDigits, v.Since.UnixMilli(), fileKey[len(filesAfter):])
}

func isIndexKey(key string) bool { return len(key) == indexKeyLength && key[0] == 'i' }

// waitOf returns the zero wait for a key that is malformed.
func waitOf(key string) classify.Wait {
	if !isIndexKey(key) {
		return classify.Wait{}
	}
	millis, _ := strconv.ParseInt(key[2:2+indexTimeDigits], 16, 64)
	return classify.Wait{Clock: classify.Clock(key[1]), Since: time.UnixMilli(millis).UTC()}
}

// Wait is the wait under which a row or an index entry was stored.
func (e Entry) Wait() classify.Wait {
	if isIndexKey(e.Key) {
		return waitOf(e.Key)
	}
	return waitOf(e.IndexKey)
}

// Waiting yields the index entries of a clock in the order that they fall due,
// starting behind the key after.
func (b *Partition) Waiting(ctx context.Context, clock classify.Clock, after string) iter.Seq2[Entry, error] {
	return b.waiting(ctx, clock, after, 0)
}

// fewEntries take a query hardly longer than one does.
const fewEntries = 32

// WaitingDueFirst is [Partition.Waiting] for a caller who stops at the first entry that is not due.
func (b *Partition) WaitingDueFirst(ctx context.Context, clock classify.Clock, after string) iter.Seq2[Entry, error] {
	return b.waiting(ctx, clock, after, int(min(max(b.totals.Due.Files, 0)+fewEntries, tablestore.MaxPageSize)))
}

func (b *Partition) waiting(ctx context.Context, clock classify.Clock, after string, firstPage int) iter.Seq2[Entry, error] {
	prefix := fmt.Sprintf("i%c", clock)
	return b.entries(ctx, tablestore.Query{After: max(after, prefix), Before: prefix + "~", Limit: firstPage})
}

// PurgeIndex deletes the index, and reports false if more made it stop early.
func (b *Partition) PurgeIndex(ctx context.Context, more func() bool) (done bool, err error) {
	query := tablestore.Query{Partition: b.partition, After: "i", Before: "j"}
	if done, err = prune(ctx, b.ledger.files, query, more, everything); done {
		err = b.Update(ctx, (*schema.Totals).ResetWatermarks)
	}
	return done, err
}

// fingerprint stands for an index entry in a digest. It is the end of the file's hash.
func fingerprint(key string) int64 {
	number, _ := strconv.ParseInt(key[max(len(key)-15, 0):], 16, 64)
	return number
}

// moveMark accounts for an index entry that is added, or with a sign of -1 taken out.
func moveMark(t *schema.Totals, sign int64, file schema.File) {
	if !isIndexKey(file.IndexKey) {
		return
	}
	wait := waitOf(file.IndexKey)
	mark := t.Watermark(wait.Clock)
	if file.IndexKey <= mark.Through {
		t.Due.Note(sign, &file.File, file.State, fingerprint(file.IndexKey))
	} else {
		mark.Lower(wait.Since)
	}
	if file.Need.Keeps() {
		return
	}
	if sign > 0 && file.IndexKey <= mark.Planned {
		mark.Planned = file.IndexKey[:indexKeyLength-1] // sorts just before it
	}
	switch dueAt := t.Periods().DueAt(wait); {
	case file.State != classify.Removed:
	case sign < 0 && !dueAt.Before(t.RetainedUntil):
		t.RetainedUntil = time.Time{}
	case sign > 0 && (!t.RetainedUntil.IsZero() || t.Removed.Files == 1):
		t.RetainedUntil = classify.Latest(t.RetainedUntil, dueAt)
	}
}

// OldestFirst is the order in which files are deleted, and so get what is left of a day's limit.
func OldestFirst(a, b Entry) int {
	return cmp.Or(waitOf(a.IndexKey).Since.Compare(waitOf(b.IndexKey).Since), cmp.Compare(a.IndexKey, b.IndexKey))
}
