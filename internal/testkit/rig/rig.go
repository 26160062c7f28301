// Package rig runs the product for tests: on Azurite or in memory, on a clock
// that can skip, beside a writer of Delta tables.
package rig

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/catalog"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/memstore"
	"github.com/deltaledger/deltaledger/ledger"
)

// Day is 24 hours.
const Day = 24 * time.Hour

// T is what a rig needs of a test.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Bucket is how a writer reaches a container.
type Bucket interface {
	Put(ctx context.Context, name string, content []byte) error
	PutFiller(ctx context.Context, name string, size int64) error
	Remove(ctx context.Context, name string) error
}

// Rig is one container, one ledger, and the events that writes to it have raised.
type Rig struct {
	T
	Container  address.Table
	LedgerName string
	Bucket     Bucket
	Account    blobstore.Account
	Store      tablestore.Store
	Now        func() time.Time
	// Skip moves the clock, for the product and for storage alike.
	Skip func(time.Duration)
	// Quiet keeps writes from raising events.
	Quiet bool
	// Limits, Jitter and Log, if set, are given to every engine.
	Limits job.Limits
	Jitter func(time.Duration) time.Duration
	Log    *slog.Logger

	wipe   func(table string) error
	tables int
	mu     sync.Mutex
	raiser devlake.Raiser
	events []devlake.Event
}

// Memory is a rig's stores when they are in memory.
type Memory struct {
	Blobs  *memstore.Container
	Tables *memstore.Tables
}

// InMemory returns a rig whose stores are in memory.
func InMemory(t T) (*Rig, Memory) {
	var skipped atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
	m := Memory{memstore.NewContainer(now), new(memstore.Tables)}
	return &Rig{
		T: t, Container: address.Of("memory", "lake"), LedgerName: "DeltaLedger", Bucket: m.Blobs,
		Account: memstore.Account{Blobs: m.Blobs}, Store: m.Tables.Open, Now: now, Skip: func(d time.Duration) { skipped.Add(int64(d)) },
		wipe: m.Tables.Drop,
	}, m
}

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// Root reads a folder of the container.
func (r *Rig) Root(path string) blobstore.Root {
	return blobstore.NewRoot(r.Account.Container(r.Container.Container), r.Container.At(path))
}

// Raise queues the event that event returns.
func (r *Rig) Raise(event func(*devlake.Raiser) devlake.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.raiser.Container = r.Container; !r.Quiet {
		r.events = append(r.events, event(&r.raiser))
	}
}

// TakeEvents returns the events raised since the last call.
func (r *Rig) TakeEvents() []devlake.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	events := r.events
	r.events = nil
	return events
}

func (r *Rig) created(name string, err error) {
	r.Helper()
	if r.Must(err); r.Quiet {
		return
	}
	blob, err := r.Account.Container(r.Container.Container).Stat(context.Background(), name)
	r.Must(err)
	r.Raise(func(raiser *devlake.Raiser) devlake.Event { return raiser.Created(blob, r.Now()) })
}

// Put writes a blob.
func (r *Rig) Put(name string, content []byte) {
	r.created(name, r.Bucket.Put(context.Background(), name, content))
}

// PutFiller writes a blob of that size.
func (r *Rig) PutFiller(name string, size int64) {
	r.created(name, r.Bucket.PutFiller(context.Background(), name, size))
}

// Remove deletes a blob.
func (r *Rig) Remove(name string) {
	r.Must(r.Bucket.Remove(context.Background(), name))
	r.Raise(func(raiser *devlake.Raiser) devlake.Event { return raiser.Deleted(name, r.Now()) })
}

// Names lists the blobs under prefix, in order.
func (r *Rig) Names(prefix string) (names []string) {
	for page, err := range r.Root("").Pages(context.Background(), blobstore.Query{Prefix: prefix}) {
		r.Must(err)
		for _, blob := range page.Blobs {
			names = append(names, blob.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Engine starts an instance. Of text, only the policy counts. Hook may be nil.
func (r *Rig) Engine(text settings.Text, hook intercept.Hook) *engine.Engine {
	r.Helper()
	text.LakeStorage = "http://127.0.0.1/" + r.Container.Account // names the account; never contacted
	s, err := text.Parse(settings.Need{Lake: true})
	r.Must(err)
	store, account, log := r.Store, r.Account, r.Log
	if hook != nil {
		store, account = hook.Tables(store), hook.Account(account)
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	e := engine.New(job.Deps{
		Ledger: ledger.New(store, r.LedgerName, r.Now, r.Jitter), Now: r.Now, Log: log, Limits: r.Limits,
	}, blobstore.Accounts{r.Container.Account: account}, s)
	e.Catalog = catalog.Open(s.Catalog, s.CatalogToken, e.Lake, auth.NewClient(""))
	return e
}

// Decode puts events through their JSON form.
func Decode(events []devlake.Event) (decoded []eventgrid.Event, _ error) {
	for _, event := range events {
		raw, err := json.Marshal(event)
		if err != nil {
			return nil, err
		}
		changes, err := eventgrid.Decode(raw)
		if err != nil {
			return nil, err
		}
		decoded = append(decoded, changes...)
	}
	return decoded, nil
}

// Record delivers the waiting events in one batch, and returns the tasks that follow.
func (r *Rig) Record(e *engine.Engine) []engine.Task {
	r.Helper()
	events, err := Decode(r.TakeEvents())
	r.Must(err)
	tasks, err := e.Record(context.Background(), events)
	r.Must(err)
	return tasks
}

// Drain works off tasks and all that follow from them, and returns how many there were.
func (r *Rig) Drain(e *engine.Engine, tasks []engine.Task) (done int) {
	r.Helper()
	for ; len(tasks) > 0; done++ {
		if done > 10_000 {
			r.Fatalf("the queue never empties: %v", tasks[0])
		}
		more, err := e.Work(context.Background(), tasks[0])
		r.Must(err)
		tasks = append(tasks[1:], more...)
	}
	return done
}

// Deliver records the waiting events and does the work that they call for.
func (r *Rig) Deliver(e *engine.Engine) {
	r.Helper()
	r.Drain(e, r.Record(e))
}

// Sweep fires the timer, does the work, and returns the number of jobs.
func (r *Rig) Sweep(e *engine.Engine) int {
	r.Helper()
	tasks, err := e.Sweep(context.Background())
	r.Must(err)
	return r.Drain(e, tasks)
}

// Row reads a table's row of the ledger.
func (r *Rig) Row(table address.Table) ledger.Row {
	r.Helper()
	row, err := ledger.New(r.Store, r.LedgerName, r.Now, nil).Row(context.Background(), table.Account, table.String())
	r.Must(err)
	return row
}

// Wipe deletes every row of the ledger's tables that have those suffixes, as if the tables had been deleted.
func (r *Rig) Wipe(suffixes ...string) {
	for _, suffix := range suffixes {
		r.Must(r.wipe(r.LedgerName + suffix))
	}
}
