// Package engine decides which job runs when, for the functions and the
// commands alike. The rules are in track and vacuum.
package engine

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/catalog"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/track"
	"github.com/deltaledger/deltaledger/ledger"
)

// DefaultSlice is how long a job goes on taking new steps. It leaves more than
// half of host.json's functionTimeout for the last step.
const DefaultSlice = 4 * time.Minute

// GCPercent suits a process that runs an engine. Most of its heap is a snapshot
// and a listing, and Go's default would double those.
const GCPercent = 40

// Engine is one instance of the product.
type Engine struct {
	job.Deps
	// Accounts is the lake with the means to delete, which only a job is handed.
	Accounts blobstore.Accounts
	Settings *settings.Settings
	Publish  eventgrid.Publisher
	Slice    time.Duration
	// TableNames, if set, lists the tables of the ledger's account.
	TableNames func(context.Context) ([]string, error)
	// Catalog is nil without CATALOG.
	Catalog catalog.Source

	recorder *track.Recorder
	// briefJobs holds a token for each that is running.
	briefJobs chan struct{}
	// discovered is the identity of the ledger in which every prefix is known to have been searched.
	discovered atomic.Pointer[string]
	// published is set once this instance has stored its settings.
	published atomic.Bool
	// lookedUp is what the catalog said when a command gave a name, which is newer than the ledger's copy.
	lookedUp ledger.Catalog
}

// New returns an engine on the given stores.
func New(deps job.Deps, accounts blobstore.Accounts, s *settings.Settings) *Engine {
	deps.Lake, deps.Guards = accounts.ReadOnly(), s.Guards
	e := &Engine{Deps: deps, Accounts: accounts, Settings: s, Slice: DefaultSlice, briefJobs: make(chan struct{}, briefJobsAtOnce)}
	e.recorder = track.NewRecorder(deps, e.followBriefly)
	return e
}

// Connect returns an engine on the storage that the settings name. It makes no request.
func Connect(s *settings.Settings, client auth.Client, now func() time.Time, log *slog.Logger) (*Engine, error) {
	deps, accounts := job.Deps{Now: now, Log: log}, blobstore.Accounts{}
	for _, account := range s.Lake {
		blobs, err := blobstore.Connect(account, client)
		if err != nil {
			return nil, err
		}
		accounts[account.Name] = blobs
	}
	if s.Ledger.Endpoint != "" {
		store, err := tablestore.Connect(s.Ledger, client)
		if err != nil {
			return nil, err
		}
		deps.Ledger = ledger.New(store, s.LedgerTable, now, nil)
	}
	e := New(deps, accounts, s)
	e.TableNames = func(ctx context.Context) ([]string, error) { return tablestore.Names(ctx, s.Ledger, client) }
	e.Catalog = catalog.Open(s.Catalog, s.CatalogToken, e.Lake, client)
	var err error
	if s.VacuumSettings.HasTopic { // the policy can ask for it in any mode
		e.Publish, err = eventgrid.Connect(s.TopicEndpoint, s.TopicKey, client)
	}
	return e, err
}

// Task is a queue message: a table to work on, a folder to search for tables, or the catalog to read.
type Task struct {
	Account string `json:"account"`
	Table   string `json:"table"`
	Search  bool   `json:"search,omitzero"`
	Catalog bool   `json:"catalog,omitzero"`
	// After is the last folder that a search has dealt with.
	After string `json:"after,omitzero"`
	// Incomplete means that it had to pass over a folder, and must be repeated.
	Incomplete bool `json:"incomplete,omitzero"`
}

func tasksFor(tables []address.Table, search bool) []Task {
	tasks := make([]Task, len(tables))
	for i, table := range tables {
		tasks[i] = Task{Account: table.Account, Table: table.String(), Search: search}
	}
	return tasks
}

// Record stores events, follows the small commits among them, and returns the tasks that are left.
func (e *Engine) Record(ctx context.Context, events []eventgrid.Event) ([]Task, error) {
	var ours []eventgrid.Event
	for _, event := range events {
		if e.Lake.Has(event.Blob.Account) {
			ours = append(ours, event)
		}
	}
	if ignored := len(events) - len(ours); ignored > 0 {
		e.Log.Warn("ignored events of an account that is not in LAKE_STORAGE", "events", ignored)
	}
	followUp, err := e.recorder.Record(ctx, ours)
	return append(tasksFor(followUp.Tables, false), tasksFor(followUp.Folders, true)...), err
}

// Work does one slice of a task, and returns the tasks that follow from it.
func (e *Engine) Work(ctx context.Context, task Task) ([]Task, error) {
	if task.Catalog {
		e.workOnCatalog(ctx)
		return nil, nil
	}
	table := address.Of(task.Account, task.Table)
	root := e.Lake.Root(table)
	if !e.Lake.Has(table.Account) || !table.Valid() {
		e.Log.Warn("ignored a queue message that names no table of LAKE_STORAGE", "account", task.Account, "table", task.Table)
		return nil, nil
	}
	end := e.Now().Add(e.Slice)
	more := func() bool { return e.Now().Before(end) }
	if task.Search {
		return e.search(ctx, root, task, more)
	}
	return e.workOnTable(ctx, root, more)
}
