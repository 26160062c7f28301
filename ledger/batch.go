package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Lookup asks storage about files, and returns those that exist.
type Lookup func(ctx context.Context, paths []string) (map[string]classify.Stored, error)

// Batch edits file rows in as few transactions as they fit. Each transaction
// moves the totals by the difference between its new rows and its old ones.
//
// An edit runs again on fresh rows after any conflict, so it must be a function
// of the rows alone, and change nothing when it is applied twice.
type Batch struct {
	partition *Partition
	lookup    Lookup
	slots     map[string]*slot
	edits     []edit
}

type edit struct {
	paths []string
	apply func(drafts []*Draft)
}

// Batch starts an empty batch.
func (b *Partition) Batch(lookup Lookup) *Batch {
	return &Batch{partition: b, lookup: lookup, slots: map[string]*slot{}}
}

// Know supplies a row or an index entry that was just read.
func (b *Batch) Know(entry Entry) {
	s := &slot{Entry: entry, source: fromRow}
	if isIndexKey(entry.Key) {
		s.source, s.IndexKey = fromIndex, entry.Key
	}
	b.slots[entry.Path] = s
}

// KnowRecent saves a read for each of a commit's files. A small table's rows take one query. In a larger
// one, the new files that were written since then are in the index, as orphans until their commit is applied.
func (b *Batch) KnowRecent(ctx context.Context, since time.Time, added int) error {
	const few, smallTable = 2, tablestore.MaxPageSize / 2
	t := &b.partition.totals
	if len(b.slots) > few && t.Rows <= smallTable {
		return b.knowAll(ctx)
	}
	if added <= few || t.Orphan.Files <= few || !t.Delta.Complete() {
		return nil
	}
	after := fmt.Sprintf("i%c%0*x", classify.ByGrace, indexTimeDigits, max(since.UnixMilli(), 0))
	query := tablestore.Query{Partition: b.partition.partition, After: after, Before: after[:2] + "~", Limit: min(2*added+smallTable, tablestore.MaxPageSize)}
	for pages := added/tablestore.MaxPageSize + 1; pages > 0; pages-- {
		page, err := b.partition.ledger.files.Query(ctx, query)
		for _, row := range page.Entities {
			if entry := decodeEntry(row); b.slots[entry.Path] != nil {
				b.Know(entry)
			}
		}
		if query.Continue = page.Continue; err != nil || query.Continue == "" {
			return err
		}
	}
	return nil
}

func (b *Batch) knowAll(ctx context.Context) error {
	paths := make(map[string]string, len(b.slots))
	for path := range b.slots {
		paths[KeyOf(path)] = path
		b.KnowAbsent(path)
	}
	for entry, err := range b.partition.Files(ctx, "") {
		if err != nil {
			return err
		}
		if entry.Path = paths[entry.Key]; entry.Path != "" {
			b.Know(entry)
		}
	}
	return nil
}

// KnowAbsent says that a scan has just found no row for path.
func (b *Batch) KnowAbsent(path string) { b.slot(path).source = fromRow }

// AssumeNew has the row inserted without a read, and read only on a conflict.
func (b *Batch) AssumeNew(path string) {
	if b.slots[path] == nil {
		b.slot(path).source = assumedNew
	}
}

func (b *Batch) slot(path string) *slot {
	s := b.slots[path]
	if s == nil {
		s = new(slot)
		s.Path = path
		b.slots[path] = s
	}
	return s
}

// Edit changes one row.
func (b *Batch) Edit(path string, apply func(*Draft)) {
	b.slot(path)
	b.edits = append(b.edits, edit{[]string{path}, func(drafts []*Draft) { apply(drafts[0]) }})
}

// EditPair changes two rows in one transaction.
func (b *Batch) EditPair(first, second string, apply func(first, second *Draft)) {
	if first == second {
		b.Edit(first, func(d *Draft) { apply(d, d) })
		return
	}
	b.slot(first)
	b.slot(second)
	b.edits = append(b.edits, edit{[]string{first, second}, func(drafts []*Draft) { apply(drafts[0], drafts[1]) }})
}

// Commit applies the edits in order. Finish, if given, changes the totals in the
// last transaction; its tally is the sum of the batch's rows as they then stand.
func (b *Batch) Commit(ctx context.Context, finish func(t *schema.Totals, rows classify.Tally)) error {
	prepared, conflicts, stalls := false, 0, 0
	for len(b.edits) > 0 || finish != nil {
		if !prepared {
			if err := b.prepare(ctx); err != nil {
				return err
			}
		}
		var next *transaction
		etags, err := b.partition.transact(ctx, func(t *schema.Totals) ([]tablestore.Op, error) {
			next = b.build(t)
			if next.edits == len(b.edits) && finish != nil {
				finish(t, b.tally(next))
			} else if len(next.ops) == 0 {
				return nil, errNothingToWrite
			}
			return next.ops, nil
		})
		conflict, contested := errors.AsType[*tablestore.Conflict](err)
		switch {
		case contested:
			conflicts++
			b.reread(next, conflict.Index, conflicts)
		case err != nil && !errors.Is(err, errNothingToWrite):
			return err
		default:
			next.applied(etags)
			if b.edits = b.edits[next.edits:]; len(b.edits) == 0 {
				return nil
			}
		}
		if prepared = !contested && next.edits > 0; prepared {
			stalls = 0
		} else if stalls++; stalls > maxAttempts {
			return fmt.Errorf("the rows of %s keep changing", b.partition.table)
		}
	}
	return nil
}

// Sum is that of the batch's rows, once it is committed.
func (b *Batch) Sum() classify.Tally { return b.tally(new(transaction)) }

// prepare reads the rows that are not known, and then asks storage whatever the
// edits will want to know.
func (b *Batch) prepare(ctx context.Context) error {
	if err := b.read(ctx); err != nil {
		return err
	}
	var asked []string
	drafts := map[string]*Draft{}
	for _, e := range b.edits {
		var arguments []*Draft
		for _, path := range e.paths {
			if drafts[path] == nil {
				drafts[path] = b.draft(path, &b.partition.totals)
			}
			arguments = append(arguments, drafts[path])
		}
		e.apply(arguments)
		for _, d := range arguments {
			if d.unanswered {
				asked = append(asked, d.Path)
				d.unanswered, d.slot.answer = false, new(classify.Stored)
			}
		}
	}
	if len(asked) == 0 {
		return nil
	}
	found, err := b.lookup(ctx, asked)
	for _, path := range asked {
		*b.slots[path].answer = found[path]
	}
	return err
}

func (b *Batch) draft(path string, t *schema.Totals) *Draft {
	d := &Draft{File: b.slots[path].File.File, totals: t, slot: b.slots[path]}
	if d.slot.Epoch != t.Delta.Epoch { // the row is of an earlier table at this path
		d.File = classify.File{Path: d.Path, Stored: d.Stored, ArrivedAt: d.ArrivedAt, Logged: d.slot.LoggedIn(t.Delta.Epoch)}
	}
	return d
}

func (b *Batch) read(ctx context.Context) error {
	var paths []string
	for _, e := range b.edits {
		for _, path := range e.paths {
			if s := b.slots[path]; s.source == unread {
				s.Entry, s.source, s.answer = Entry{}, fromRow, nil
				s.Path, paths = path, append(paths, path)
			}
		}
	}
	for row, err := range b.partition.Rows(ctx, paths) {
		if err != nil {
			return err
		}
		b.slots[row.Path].Entry = row
	}
	return nil
}

// reread marks rows to be read again after the operation at index failed. One
// conflict is usually one row; more of them mean a redelivery or a racing writer.
func (b *Batch) reread(failed *transaction, index, conflicts int) {
	s := failed.owners[index]
	if op := failed.ops[index]; op.Kind == tablestore.Delete && op.ETag == "" {
		s.unindexed = s.etag
	}
	s.source = unread
	if conflicts <= 2 {
		return
	}
	for _, s := range failed.owners {
		s.source = unread
	}
	for _, s := range b.slots {
		if s.source == assumedNew || s.source == fromIndex {
			s.source = unread
		}
	}
}
