package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// formerRow has the properties of every list in which formats 1 and 2 kept their tables.
type formerRow struct {
	Account   string          `stored:"Account"`
	Container string          `stored:"Container"`
	Path      string          `stored:"Path"`
	Name      string          `stored:"Table"`
	Presence  schema.Presence `stored:"Standing"`
	From      address.Table   `stored:"From"`
	Target    address.Table   `stored:"Target"`
}

// formerRegistry returns what the rest of the ledger knows of the tables that are not among done. That is
// the registry of format 1 or 2, or after the loss of the Policy table the tables that have rows.
func (l *Ledger) formerRegistry(ctx context.Context, done []schema.Registration) (_ []schema.Registration, failure error) {
	read := func(partition string, stores ...tablestore.Table) (rows []formerRow) {
		for _, store := range stores {
			for row, err := range tablestore.Scan(ctx, store, tablestore.Query{Partition: partition}) {
				failure = cmp.Or(failure, err)
				if decoded, err := tablestore.Decode[formerRow](row.Body); err == nil {
					rows = append(rows, decoded)
				}
			}
		}
		return rows
	}
	formats, containers := map[address.Table]int64{}, map[address.Table]bool{}
	for row, err := range l.Summaries(ctx) {
		if err != nil {
			return nil, err
		}
		table := address.Of(row.Account, row.Table)
		formats[table], containers[table.At("")] = row.Format, true
	}
	for _, row := range read("containers", l.policy, l.registry) {
		containers[address.Of(row.Account, row.Container)] = true
	}
	entries := map[address.Table]schema.Registration{}
	for _, container := range slices.SortedFunc(maps.Keys(containers), address.Compare) {
		for _, row := range read(containerKey(container), l.policy, l.registry) {
			if entries[container.At(row.Path)] = (schema.Registration{Presence: row.Presence}); row.Presence == "forgotten" {
				delete(entries, container.At(row.Path))
			}
		}
	}
	markUnread := func(table address.Table) {
		entries[table] = schema.Registration{Presence: cmp.Or(entries[table].Presence, schema.Announced), Unread: true}
	}
	for _, row := range slices.Concat(read("unread", l.registry), read("found", l.registry)) {
		markUnread(address.Of(row.Account, row.Name))
	}
	for table, format := range formats {
		if entries[table].Presence == "" || format > 2 {
			markUnread(table)
		}
	}
	for _, row := range read("referrals", l.policy, l.registry) {
		entry := entries[row.From]
		if entry.Refer([]address.Table{row.Target}, false); entry.Presence == "" { // it was forgotten
			entry.ReferOnly(nil)
		}
		entries[row.From] = entry
	}
	for _, entry := range done {
		delete(entries, entry.Table)
	}
	var former []schema.Registration
	for _, table := range slices.SortedFunc(maps.Keys(entries), address.Compare) {
		entry := entries[table]
		if entry.Table = table; table.Valid() {
			former = append(former, entry)
		}
	}
	return former, failure
}
