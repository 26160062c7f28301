package ledger

import (
	"context"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Registry is the known tables. The methods that take a path are about those of one container.
type Registry struct {
	tables    *registrations
	container address.Table
}

// Registry returns the tables, including every one registered before the call, as seen
// from the container of folder. It takes one request.
func (l *Ledger) Registry(ctx context.Context, folder address.Table) (*Registry, error) {
	_, _, err := l.readRegistry(ctx)
	return &Registry{&l.tables, folder.At("")}, err
}

// In returns the registry as seen from another container.
func (r *Registry) In(folder address.Table) *Registry { return &Registry{r.tables, folder.At("")} }

// Register records a table's presence. Events under it are kept from then on.
func (l *Ledger) Register(ctx context.Context, table address.Table, presence schema.Presence) (*Registry, error) {
	_, err := l.Amend(ctx, table, func(entry *schema.Registration) { entry.Presence = presence })
	return &Registry{&l.tables, table.At("")}, err
}

// Entry returns a table's registration, which says nothing if the table is not known.
func (r *Registry) Entry(table address.Table) schema.Registration {
	r.tables.mu.RLock()
	defer r.tables.mu.RUnlock()
	entry := r.tables.entries[table]
	entry.Table = table
	return entry
}

// Select returns the entries of any container that keep accepts, in order.
func (r *Registry) Select(keep func(schema.Registration) bool) (entries []schema.Registration) {
	r.tables.mu.RLock()
	defer r.tables.mu.RUnlock()
	for _, entry := range r.tables.entries {
		if keep(entry) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b schema.Registration) int { return address.Compare(a.Table, b.Table) })
	return entries
}

// Presence is empty for a table that no job has adopted.
func (r *Registry) Presence(path string) schema.Presence {
	if entry := r.Entry(r.container.At(path)); entry.Adopted() {
		return entry.Presence
	}
	return ""
}

// Around returns the known tables above path, innermost first.
func (r *Registry) Around(path string) []string {
	var around []string
	for folder, ok := address.Parent(path); ok; folder, ok = address.Parent(folder) {
		if r.Presence(folder) != "" {
			around = append(around, folder)
		}
	}
	return around
}

// Owner returns the table that counts the file at path: the innermost one with a
// log, or else the innermost dropped one.
func (r *Registry) Owner(path string) (string, bool) {
	around := r.Around(path)
	if len(around) == 0 {
		return "", false
	}
	return around[max(0, slices.IndexFunc(around, r.isActive))], true
}

func (r *Registry) isActive(path string) bool { return r.Presence(path) == schema.Active }

// Abandoned reports whether a table that was dropped lies between a table's root and its file.
func (r *Registry) Abandoned(table address.Table, path string) bool {
	around := r.Around(table.Prefix() + path)
	return len(around) > 0 && len(around[0]) > len(table.Path)
}

// Nests reports whether a table lies inside one that has a log.
func (r *Registry) Nests(table address.Table) bool {
	return slices.ContainsFunc(r.Around(table.Path), r.isActive)
}

// DroppedInside reports whether a table has lost its log and lies inside one that has a log, which counts what it left.
func (r *Registry) DroppedInside(table address.Table) bool {
	return r.Presence(table.Path) == schema.Dropped && r.Nests(table)
}

// Within returns the adopted tables at or under folder, in order.
func (r *Registry) Within(folder string) (within []string) {
	for _, entry := range r.Select(func(entry schema.Registration) bool {
		return entry.Adopted() && r.container.At(folder).Contains(entry.Table)
	}) {
		within = append(within, entry.Table.Path)
	}
	return within
}

// Nested returns the prefixes under a table that other tables count, and those
// that dropped tables have left to it, as [classify.Layout] holds them.
func (r *Registry) Nested(table address.Table) (nested, abandoned []string) {
	active := r.isActive(table.Path)
	if !active && r.Nests(table) {
		return []string{""}, nil
	}
	for _, path := range r.Within(table.Path) {
		switch prefix := strings.TrimPrefix(path, table.Prefix()) + "/"; {
		case path == table.Path:
		case !active || r.isActive(path):
			nested = append(nested, prefix)
		default:
			abandoned = append(abandoned, prefix)
		}
	}
	return nested, abandoned
}

// Probe shows that the ledger can be written, by a row that it deletes again. Where there is no ledger, it tries only the delete.
func (l *Ledger) Probe(ctx context.Context) error {
	const partition = "probe"
	row := tablestore.Entity{Key: newestFirst(l.now()), Body: []byte("{}")}
	exists, err := l.Exists(ctx)
	if exists {
		_, err = l.registry.Transact(ctx, partition, []tablestore.Op{{Kind: tablestore.Put, Entity: row}})
	}
	if err == nil {
		_, err = l.registry.Transact(ctx, partition, []tablestore.Op{{Kind: tablestore.Delete, Entity: row}})
	}
	return ignoreConflict(err)
}

func upsert(key string, body []byte) tablestore.Op {
	return tablestore.Op{Kind: tablestore.Put, Entity: tablestore.Entity{Key: key, Body: body}}
}
