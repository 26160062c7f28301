// Package memstore is Table and Blob Storage in memory, for faults and scale. It
// enforces Azure's limits, including those that Azurite does not.
package memstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"

	"github.com/google/btree"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
)

// Tables is a storage account's tables.
type Tables struct {
	// AfterTransact, if set, sees a partition as each transaction leaves it. It must not keep the slice.
	AfterTransact func(table, partition string, rows []tablestore.Entity)

	mu      sync.Mutex
	tables  map[string]*btree.BTreeG[row]
	version int64
	shown   []tablestore.Entity
}

type row struct {
	partition string
	tablestore.Entity
}

func rowLess(a, b row) bool {
	return cmp.Or(strings.Compare(a.partition, b.partition), strings.Compare(a.Key, b.Key)) < 0
}

func at(partition, key string) row { return row{partition, tablestore.Entity{Key: key}} }

// Open is an [tablestore.Store].
func (s *Tables) Open(name string) tablestore.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables == nil {
		s.tables = map[string]*btree.BTreeG[row]{}
	}
	if s.tables[name] == nil {
		s.tables[name] = btree.NewG(32, rowLess)
	}
	return table{s, name, s.tables[name]}
}

// Clone returns a copy that shares no later change.
func (s *Tables) Clone() *Tables {
	s.mu.Lock()
	defer s.mu.Unlock()
	clone := &Tables{tables: map[string]*btree.BTreeG[row]{}, version: s.version}
	for name, rows := range s.tables {
		clone.tables[name] = rows.Clone()
	}
	return clone
}

// Drop empties a table.
func (s *Tables) Drop(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rows := s.tables[name]; rows != nil {
		rows.Clear(false)
	}
	return nil
}

// Keys calls visit with the keys of every row of a table, in order.
func (s *Tables) Keys(name string, visit func(partition, key string)) {
	s.Lose(name, func(partition, key string) bool {
		visit(partition, key)
		return false
	})
}

// Lose deletes the rows that lost picks, outside any transaction.
func (s *Tables) Lose(name string, lost func(partition, key string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rows := s.tables[name]; rows != nil {
		rows.Clone().Ascend(func(r row) bool {
			if lost(r.partition, r.Key) {
				rows.Delete(r)
			}
			return true
		})
	}
}

type table struct {
	*Tables
	name string
	rows *btree.BTreeG[row]
}

func (t table) Get(_ context.Context, partition, key string) (tablestore.Entity, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found, ok := t.rows.Get(at(partition, key))
	if !ok {
		return tablestore.Entity{}, tablestore.ErrNotFound
	}
	return found.Entity, nil
}

// Query ends a page at every partition boundary, as Azure may.
func (t table) Query(_ context.Context, q tablestore.Query) (page tablestore.Page, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	from := at(q.Partition, q.After)
	if partition, key, resumed := strings.Cut(q.Continue, "/"); resumed {
		from = at(partition, key)
	}
	last := ""
	t.rows.AscendGreaterOrEqual(from, func(r row) bool {
		beyond := q.Before != "" && r.Key >= q.Before
		switch {
		case q.Partition != "" && (r.partition != q.Partition || beyond):
			return false
		case r.Key <= q.After || beyond || q.Column != "" && text(r.Body, q.Column) != q.Value:
			return true
		case len(page.Entities) == cmp.Or(min(q.Limit, tablestore.MaxPageSize), tablestore.MaxPageSize), last != "" && last != r.partition:
			page.Continue = r.partition + "/" + r.Key
			return false
		}
		page.Entities, last = append(page.Entities, r.Entity), r.partition
		return true
	})
	return page, nil
}

func text(body []byte, column string) (value string) {
	var properties map[string]json.RawMessage
	if json.Unmarshal(body, &properties) != nil || json.Unmarshal(properties[column], &value) != nil {
		return ""
	}
	return value
}

func (t table) Transact(_ context.Context, partition string, ops []tablestore.Op) ([]string, error) {
	if err := checkLimits(partition, ops); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, op := range ops {
		old, exists := t.rows.Get(at(partition, op.Key))
		if op.Kind == tablestore.Insert && exists || op.Kind == tablestore.Delete && !exists || op.ETag != "" && op.ETag != old.ETag {
			return nil, &tablestore.Conflict{Index: i}
		}
	}
	etags := make([]string, len(ops))
	for i, op := range ops {
		if op.Kind == tablestore.Delete {
			t.rows.Delete(at(partition, op.Key))
			continue
		}
		t.version++
		etags[i] = "W/" + strconv.FormatInt(t.version, 36)
		t.rows.ReplaceOrInsert(row{partition, tablestore.Entity{Key: op.Key, ETag: etags[i], Body: op.Body}})
	}
	if t.AfterTransact != nil {
		t.shown = t.shown[:0]
		t.rows.AscendRange(at(partition, ""), at(partition+"\x00", ""), func(r row) bool {
			t.shown = append(t.shown, r.Entity)
			return true
		})
		t.AfterTransact(t.name, partition, t.shown)
	}
	return etags, nil
}

func checkLimits(partition string, ops []tablestore.Op) error {
	if len(ops) == 0 || len(ops) > tablestore.MaxOps {
		return fmt.Errorf("a transaction cannot have %d operations", len(ops))
	}
	seen, size := make(map[string]bool, len(ops)), 0
	for _, op := range ops {
		if seen[op.Key] {
			return fmt.Errorf("the row %s is in the transaction twice", op.Key)
		}
		seen[op.Key] = true
		if err := errors.Join(checkKey(partition), checkKey(op.Key), checkProperties(op.Body)); err != nil {
			return err
		}
		const headers = 500
		size += len(op.Body) + headers
	}
	if size > 4<<20 {
		return errors.New("the transaction is over 4 MiB")
	}
	return nil
}

func checkKey(key string) error {
	if len(key) > 512 || strings.ContainsAny(key, `/\#?`) || strings.ContainsFunc(key, unicode.IsControl) {
		return fmt.Errorf("%q is not a valid key", key)
	}
	return nil
}

func checkProperties(body []byte) error {
	if len(body) < 32<<10 && bytes.Count(body, []byte(`":`))-bytes.Count(body, []byte(`@odata.type":`)) <= 252 { // too small to break any limit
		return nil
	}
	var properties map[string]json.RawMessage
	if err := json.Unmarshal(body, &properties); err != nil {
		return err
	}
	count := 0
	for name, raw := range properties {
		if !strings.Contains(name, "@") {
			count++
		}
		var value string
		if len(raw) < 32<<10 || json.Unmarshal(raw, &value) != nil {
			continue
		}
		size := 2 * len(utf16.Encode([]rune(value)))
		if string(properties[name+"@odata.type"]) == `"Edm.Binary"` {
			size = len(value) / 4 * 3
		}
		if size > 64<<10 {
			return fmt.Errorf("the property %s is over 64 KiB", name)
		}
	}
	if count > 252 || len(body) > 1<<20 {
		return errors.New("the row is too large")
	}
	return nil
}
