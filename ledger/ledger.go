// Package ledger keeps a row for every file of a Delta table, and their totals,
// in Azure Table Storage.
//
// Other programs read it through [NewReader]. Whatever else is exported here
// takes or comes from the product's internal packages, and is its own wiring.
package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/pause"
)

// Ledger is the product's tables in one storage account.
type Ledger struct {
	*Reader
	store                                   tablestore.Store
	name                                    string
	files, audit, history, registry, policy tablestore.Table
	now                                     func() time.Time
	jitter                                  func(limit time.Duration) time.Duration

	published sync.Map // address.Table to publication
	tables    registrations
	orders    atomic.Pointer[Orders]
}

// New returns the ledger whose tables begin with name, without a request. A nil
// jitter means random back-off.
func New(store tablestore.Store, name string, now func() time.Time, jitter func(limit time.Duration) time.Duration) *Ledger {
	if jitter == nil {
		jitter = rand.N[time.Duration]
	}
	return &Ledger{
		Reader:   &Reader{rows: store(name)},
		store:    store,
		name:     name,
		files:    store(name + "Files"),
		audit:    store(name + "Audit"),
		history:  store(name + "History"),
		registry: store(name + "Registry"),
		policy:   store(name + "Policy"),
		now:      now,
		jitter:   jitter,
	}
}

// maxAttempts ends a contest for a row after about 25 seconds of backing off.
const maxAttempts = 250

// backOff waits before another try at a contested row.
func (l *Ledger) backOff(ctx context.Context, attempt int) error {
	if attempt >= maxAttempts {
		return fmt.Errorf("the ledger is too busy: %d writes in a row met another instance's", attempt)
	}
	return pause.For(ctx, l.jitter(min(5*time.Millisecond<<min(attempt, 6), 200*time.Millisecond)))
}

// hash makes a key of any text. Keys forbid some characters, and the SDK
// corrupts others.
func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func partitionOf(table address.Table) string { return hash(table.Account + "/" + table.String()) }

func containerKey(table address.Table) string { return table.Account + ":" + table.Container }

// newestFirst is a key that sorts later times lower.
func newestFirst(t time.Time) string { return fmt.Sprintf("%016x", math.MaxInt64-t.UnixMicro()) }

// write applies unrelated operations in as few transactions as they fit.
func write(ctx context.Context, table tablestore.Table, partition string, ops []tablestore.Op) error {
	for chunk := range slices.Chunk(ops, tablestore.MaxOps) {
		if _, err := table.Transact(ctx, partition, chunk); err != nil {
			return err
		}
	}
	return nil
}
