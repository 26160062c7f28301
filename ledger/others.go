package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
)

// shortestName is the least that Table Storage allows.
const shortestName = 3

// Name is the value of LEDGER_TABLE.
func (l *Ledger) Name() string { return l.name }

// Exists reports whether anything has been stored in the ledger.
func (l *Ledger) Exists(ctx context.Context) (bool, error) {
	if _, err := l.policy.Get(ctx, ordersPartition, identityKey); !errors.Is(err, tablestore.ErrNotFound) {
		return err == nil, err
	}
	for _, table := range []tablestore.Table{l.rows, l.files} {
		for _, err := range tablestore.Scan(ctx, table, tablestore.Query{Limit: 1}) {
			return err == nil, err
		}
	}
	return false, nil
}

// Others returns the other ledgers of the account, given the names of all its tables.
func (l *Ledger) Others(tables []string) (others []*Ledger) {
	var names []string
	for _, table := range tables {
		for _, suffix := range []string{"Policy", "Files"} { // format 1 has its holds with the files
			if name, is := strings.CutSuffix(table, suffix); is && len(name) >= shortestName && !strings.EqualFold(name, l.name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		others = append(others, New(l.store, name, l.now, l.jitter))
	}
	return others
}
