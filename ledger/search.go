package ledger

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// What the search has found lies beside the registry, and so does its record. None outlives the others.
const (
	searchPartition  = "search"
	streamsPartition = "streams"
)

// Search is the record of one container's search.
type Search struct {
	schema.Search
	key, etag string
}

// Search reads that record. One that is absent or damaged shows no search.
func (l *Ledger) Search(ctx context.Context, container address.Table) (Search, error) {
	s := Search{key: partitionOf(container)}
	row, err := l.policy.Get(ctx, searchPartition, s.key)
	if errors.Is(err, tablestore.ErrNotFound) {
		return s, nil
	}
	if stored, damage := tablestore.Decode[schema.Search](row.Body); damage == nil {
		s.Search = stored
	}
	s.etag = row.ETag
	return s, err
}

// SaveSearch reports false, and stores nothing, if somebody else has written the record since it was read or saved.
func (l *Ledger) SaveSearch(ctx context.Context, s *Search) (saved bool, _ error) {
	etags, err := l.policy.Transact(ctx, searchPartition, []tablestore.Op{tablestore.Guarded(s.key, s.etag, tablestore.Encode(&s.Search))})
	if err != nil {
		return false, ignoreConflict(err)
	}
	s.etag = etags[0]
	return true, nil
}

// VoidSearch has a container searched anew before the next delete.
func (l *Ledger) VoidSearch(ctx context.Context, container address.Table) error {
	return write(ctx, l.policy, searchPartition, []tablestore.Op{upsert(partitionOf(container), tablestore.Encode(new(schema.Search)))})
}

// NoteLogGone comes before the registry learns that a table has no log. If that was a clone, it may have moved.
func (l *Ledger) NoteLogGone(ctx context.Context, entry schema.Registration) error {
	if entry.Presence == schema.Dropped || len(entry.References) == 0 {
		return nil
	}
	return l.VoidSearch(ctx, entry.Table.At(""))
}

func ignoreConflict(err error) error {
	if _, conflict := errors.AsType[*tablestore.Conflict](err); conflict {
		return nil
	}
	return err
}

func foundPartition(container address.Table) string { return "found-" + partitionOf(container.At("")) }

// FoundTable reads what the search has read of a table that is not followed. It is zero if that is nothing.
func (l *Ledger) FoundTable(ctx context.Context, table address.Table) (schema.FoundTable, error) {
	row, err := l.policy.Get(ctx, foundPartition(table), partitionOf(table))
	if errors.Is(err, tablestore.ErrNotFound) {
		return schema.FoundTable{}, nil
	}
	if err != nil {
		return schema.FoundTable{}, err
	}
	return tablestore.Decode[schema.FoundTable](row.Body)
}

// SaveFoundTables is the inverse of FoundTable, for different tables of one container.
func (l *Ledger) SaveFoundTables(ctx context.Context, container address.Table, tables []schema.FoundTable) error {
	ops := make([]tablestore.Op, len(tables))
	for i := range tables {
		ops[i] = upsert(partitionOf(tables[i].Table), tablestore.Encode(&tables[i]))
	}
	return write(ctx, l.policy, foundPartition(container), ops)
}

// PruneFoundTables forgets what was read of a container's tables before a time, since some are gone.
func (l *Ledger) PruneFoundTables(ctx context.Context, container address.Table, before time.Time, more func() bool) error {
	_, err := prune(ctx, l.policy, tablestore.Query{Partition: foundPartition(container)}, more, func(row tablestore.Entity) bool {
		found, _ := tablestore.Decode[schema.FoundTable](row.Body)
		return found.ReadAt.Before(before)
	})
	return err
}

func foundStreamKey(s schema.FoundStream) string { return hash(s.TableID) + partitionOf(s.Folder) }

// FoundStreams yields those that read the table with that id, or all if it is empty.
func (l *Ledger) FoundStreams(ctx context.Context, id string) iter.Seq2[schema.FoundStream, error] {
	query := tablestore.Query{Partition: streamsPartition}
	if id != "" {
		query.After, query.Before = hash(id), hash(id)+"~"
	}
	return decodeAll[schema.FoundStream](ctx, l.policy, query)
}

// SaveFoundStreams stores places of different streams or tables.
func (l *Ledger) SaveFoundStreams(ctx context.Context, streams []schema.FoundStream) error {
	ops := make([]tablestore.Op, len(streams))
	for i := range streams {
		ops[i] = upsert(foundStreamKey(streams[i]), tablestore.Encode(&streams[i]))
	}
	return write(ctx, l.policy, streamsPartition, ops)
}

// DropFoundStream forgets one.
func (l *Ledger) DropFoundStream(ctx context.Context, s schema.FoundStream) error {
	return ignoreConflict(write(ctx, l.policy, streamsPartition, []tablestore.Op{{Kind: tablestore.Delete, Entity: tablestore.Entity{Key: foundStreamKey(s)}}}))
}
