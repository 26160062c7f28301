package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// The registry lies beside the holds, so that it is lost only when they are, which stops all deletes. It is a
// list that only grows, and a table's last entry counts. An insert under the next number is its only lock.
const registryPartition = "registry"

func numberedKey(number int) string { return fmt.Sprintf("%010d", number) }

// registrations is this process's copy of the registry.
type registrations struct {
	mu      sync.RWMutex
	entries map[address.Table]schema.Registration
	end     registryEnd
}

// registryEnd is the last row that was read.
type registryEnd struct {
	number int
	etag   string
	// migrated means that the entry without a table was passed, which follows all that earlier formats knew.
	migrated bool
	// restarts counts how often the list had to be read from its start.
	restarts int
}

func (r *registrations) at() registryEnd {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.end
}

// readRegistry takes in every entry written before the call. It returns where they end,
// and the entries that have yet to be migrated.
func (l *Ledger) readRegistry(ctx context.Context) (end registryEnd, former []schema.Registration, err error) {
	start, intact := l.tables.at(), false
	var entries []schema.Registration
	if start.migrated {
		entries, end, intact, err = l.readRegistryAfter(ctx, start)
	}
	if err == nil && !intact {
		entries, end, _, err = l.readRegistryAfter(ctx, registryEnd{restarts: start.restarts + 1})
	}
	if err == nil && !end.migrated {
		former, err = l.formerRegistry(ctx, entries)
	}
	if err != nil {
		return end, nil, err
	}
	r := &l.tables
	r.mu.Lock()
	defer r.mu.Unlock()
	if end.restarts > r.end.restarts {
		r.entries = map[address.Table]schema.Registration{}
	} else if end.restarts < r.end.restarts || end.number < r.end.number {
		return end, former, nil // a later call has been faster
	}
	for _, entry := range slices.Concat(former, entries) {
		if r.entries[entry.Table] = entry; entry.Equal(schema.Registration{}) {
			delete(r.entries, entry.Table)
		}
	}
	r.end = end
	return end, former, nil
}

// readRegistryAfter reads the last known row again, to see that it is still there.
func (l *Ledger) readRegistryAfter(ctx context.Context, end registryEnd) (entries []schema.Registration, _ registryEnd, intact bool, _ error) {
	intact = end.number == 0
	for row, err := range tablestore.Scan(ctx, l.policy, tablestore.Query{Partition: registryPartition, After: numberedKey(max(end.number-1, 0))}) {
		if err != nil {
			return nil, end, false, err
		}
		if !intact {
			if intact = row.ETag == end.etag; !intact {
				break
			}
			continue
		}
		if number, err := strconv.Atoi(row.Key); err == nil {
			end.number, end.etag = number, row.ETag
			if entry, err := tablestore.Decode[schema.Registration](row.Body); err == nil {
				entries, end.migrated = append(entries, entry), end.migrated || entry.Table == address.Table{}
			}
		}
	}
	return entries, end, intact, nil
}

// Amend changes a table's registration, and returns it as it was. Change runs again after a conflict.
func (l *Ledger) Amend(ctx context.Context, table address.Table, change func(*schema.Registration)) (before schema.Registration, _ error) {
	for attempt, first := 0, true; ; {
		end, entries, err := l.readRegistry(ctx)
		if err != nil {
			return before, err
		}
		if end.migrated {
			stored := (&Registry{tables: &l.tables}).Entry(table)
			if first {
				before, first = stored, false
			}
			next := stored
			if change(&next); next.Equal(stored) {
				return before, nil
			}
			entries = []schema.Registration{next}
		} else {
			entries = append(entries, schema.Registration{})
		}
		ops := make([]tablestore.Op, min(len(entries), tablestore.MaxOps))
		for i := range ops {
			ops[i] = tablestore.Guarded(numberedKey(end.number+1+i), "", tablestore.Encode(&entries[i]))
		}
		_, err = l.policy.Transact(ctx, registryPartition, ops)
		if _, conflict := errors.AsType[*tablestore.Conflict](err); conflict {
			err, attempt = l.backOff(ctx, attempt), attempt+1
		}
		if err != nil {
			return before, err
		}
	}
}
