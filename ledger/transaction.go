package ledger

import (
	"maps"
	"slices"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// transaction is as many of a batch's edits as fit beside the totals.
type transaction struct {
	edits   int
	changes map[string]change // by row key
	ops     []tablestore.Op
	owners  []*slot // of each operation
}

// build applies edits to drafts until the transaction is full, or one of them
// needs an answer from storage, and moves t accordingly.
func (b *Batch) build(t *schema.Totals) *transaction {
	next := &transaction{changes: map[string]change{}}
	drafts := map[string]*Draft{}
	now, room := b.partition.ledger.now(), tablestore.MaxOps-1
	var keys [2]string // an edit has one row or two
	var changes [2]change
	for _, e := range b.edits {
		trial := make([]*Draft, len(e.paths))
		for i, path := range e.paths {
			if trial[i] = b.draft(path, t); drafts[path] != nil {
				*trial[i] = *drafts[path]
			}
		}
		e.apply(trial)
		for i, d := range trial {
			keys[i] = KeyOf(d.Path)
			changes[i] = d.change(keys[i], now)
			room -= changes[i].cost - next.changes[keys[i]].cost
		}
		if room < 0 || slices.ContainsFunc(trial, func(d *Draft) bool { return d.unanswered }) {
			break
		}
		for i, d := range trial {
			if drafts[d.Path] = d; changes[i].cost > 0 {
				next.changes[keys[i]] = changes[i]
			} else {
				delete(next.changes, keys[i])
			}
		}
		next.edits++
	}

	for _, key := range sortedKeys(next.changes) {
		c := next.changes[key]
		c.move(t, now)
		for _, op := range c.ops(key) {
			next.ops, next.owners = append(next.ops, op), append(next.owners, c.slot)
		}
	}
	if len(next.ops) > 0 && b.partition.holder == "" && t.FullScan.Active {
		t.FullScan.Disturbed = true
	}
	return next
}

// applied brings the batch's rows up to date once the transaction is applied.
func (next *transaction) applied(etags []string) {
	for i, op := range next.ops {
		if c, isRow := next.changes[op.Key]; isRow {
			path := c.slot.Path
			c.slot.Entry, c.slot.source = Entry{File: c.next, Key: op.Key, etag: etags[i]}, fromRow
			c.slot.Path = path
		}
	}
}

// tally sums the batch's rows as they will stand after next.
func (b *Batch) tally(next *transaction) (sum classify.Tally) {
	for _, s := range b.slots {
		sum.Add(1, &s.File.File, s.State)
	}
	for _, c := range next.changes {
		sum.Add(-1, &c.slot.File.File, c.slot.State)
		sum.Add(1, &c.next.File, c.next.State)
	}
	return sum
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
