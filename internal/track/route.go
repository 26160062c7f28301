package track

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/ledger"
)

// Recorder stores blob events. Calls that overlap share their requests.
type Recorder struct {
	deps       job.Deps
	follow     Follower
	registries coalescer[address.Table, struct{}, *ledger.Registry]
	tables     coalescer[address.Table, *update, []address.Table]
}

// News is a table whose stored events ask for a job, when none is running.
type News struct {
	Partition *ledger.Partition
	// Registry was read after the events arrived, the first of them at ArrivedAt by the machine's clock.
	Registry  *ledger.Registry
	ArrivedAt time.Time
	// CommitBytes is the size of the commits among them.
	CommitBytes int64
}

// Follower may do that job at once. It returns the tables that need one queued.
type Follower func(context.Context, News) []address.Table

// NewRecorder returns a recorder for the life of the process.
func NewRecorder(deps job.Deps, follow Follower) *Recorder {
	r := &Recorder{deps: deps, follow: follow}
	r.registries.run = func(ctx context.Context, container address.Table, _ []struct{}) (*ledger.Registry, error) {
		return deps.Ledger.Registry(ctx, container)
	}
	r.tables.run = r.store
	quietPeriod := deps.Limits.OrDefault().QuietPeriod
	r.registries.quietPeriod, r.tables.quietPeriod = quietPeriod, quietPeriod
	return r
}

// FollowUp is the work that events call for.
type FollowUp struct {
	Tables  []address.Table // need a job
	Folders []address.Table // may hold tables that are not known
}

// Record stores events, which must be of configured accounts. One table's failure
// does not keep the others from being stored.
func (r *Recorder) Record(ctx context.Context, events []eventgrid.Event) (FollowUp, error) {
	routes := router{arrivedAt: time.Now(), registries: map[address.Table]*ledger.Registry{}, updates: map[address.Table]*update{}}
	r.tellProbes(ctx, events)
	events, err := r.respell(ctx, events)
	if err != nil {
		return FollowUp{}, err
	}
	for _, event := range events {
		// Events of a table that the registry lacks can be dropped: its first listing
		// starts after it is registered, so after these files were written.
		if container := event.Blob.At(""); routes.registries[container] == nil {
			if routes.registries[container], err = r.registries.do(ctx, container, struct{}{}); err != nil {
				return FollowUp{}, err
			}
		}
		routes.route(event)
	}

	tables := slices.SortedFunc(maps.Keys(routes.updates), address.Compare)
	queue, failures := make([][]address.Table, len(tables)), make([]error, len(tables))
	var writers sync.WaitGroup
	for i, table := range tables {
		writers.Go(func() { queue[i], failures[i] = r.tables.do(ctx, table, routes.updates[table]) })
	}
	writers.Wait()
	needJobs := slices.Concat(queue...)
	slices.SortFunc(needJobs, address.Compare)
	return FollowUp{Tables: slices.Compact(needJobs), Folders: routes.folders}, errors.Join(failures...)
}

// tellProbes passes on the names in the folder of a `doctor --probe`, as they arrived. No table depends on that.
func (r *Recorder) tellProbes(ctx context.Context, events []eventgrid.Event) {
	names := map[address.Table][]string{}
	for _, event := range events {
		if folder, name, found := event.Blob.CutProbe(); found {
			names[folder] = append(names[folder], name)
		}
	}
	for folder := range names {
		if err := r.deps.Ledger.Listener(folder).Tell(ctx, names[folder]); err != nil {
			r.deps.Log.Warn("a probe could not be told of its events", "folder", folder.String(), "error", err)
		}
	}
}

// respell checks names with a percent sign against storage. Events seem to carry
// names raw, but nothing promises it, so one that is not there is also tried decoded.
func (r *Recorder) respell(ctx context.Context, events []eventgrid.Event) ([]eventgrid.Event, error) {
	ambiguous := map[address.Table][]string{}
	for _, event := range events {
		if _, differs := decoded(event); differs {
			ambiguous[event.Blob.At("")] = append(ambiguous[event.Blob.At("")], event.Blob.Path)
		}
	}
	for _, container := range slices.SortedFunc(maps.Keys(ambiguous), address.Compare) {
		root := r.deps.Lake.Root(container)
		found, err := root.Look(ctx, ambiguous[container])
		if err != nil {
			return nil, err
		}
		events = slices.Clone(events)
		for i, event := range events {
			_, exists := found[event.Blob.Path]
			if name, differs := decoded(event); differs && !exists && event.Blob.At("") == container {
				events[i].Unsure = true
				event.Blob.Path, event.Unsure = name, true
				events = append(events, event)
			}
		}
	}
	return events, nil
}

func decoded(event eventgrid.Event) (string, bool) {
	if event.Kind != eventgrid.Created || !strings.Contains(event.Blob.Path, "%") {
		return "", false
	}
	name, err := url.PathUnescape(event.Blob.Path)
	return name, err == nil && address.Addressable(name)
}

// router sorts events by table.
type router struct {
	arrivedAt  time.Time
	registries map[address.Table]*ledger.Registry
	updates    map[address.Table]*update
	folders    []address.Table
}

func (r *router) update(table address.Table) *update {
	if r.updates[table] == nil {
		r.updates[table] = &update{arrivedAt: r.arrivedAt, registry: r.registries[table.At("")]}
	}
	return r.updates[table]
}

func (r *router) route(event eventgrid.Event) {
	registry := r.registries[event.Blob.At("")]
	if event.Kind == eventgrid.FolderGone || event.Kind == eventgrid.FolderArrived {
		r.routeFolder(event, registry)
		return
	}
	if root, version, isLog := delta.SplitLogPath(event.Blob.Path); isLog {
		table := event.Blob.At(root)
		if event.Kind == eventgrid.Created && table.Valid() {
			u := r.update(table)
			u.work.Reconcile, u.announced = true, max(u.announced, version)
		} else if registry.Presence(root) != "" {
			r.update(table).work.Reconcile = true
		}
	}
	if owner, known := registry.Owner(event.Blob.Path); known {
		table := event.Blob.At(owner)
		u := r.update(table)
		u.events = append(u.events, event)
		// An event can garble a name beyond repair, and then only a listing finds the file.
		u.work.Relist = u.work.Relist || strings.ContainsRune(event.Blob.Path, '\uFFFD')
	}
}

// routeFolder relists every table that a folder touches: one event stands for
// all the files in it.
func (r *router) routeFolder(event eventgrid.Event, registry *ledger.Registry) {
	folder := event.Blob
	touched := registry.Within(folder.Path)
	if owner, known := registry.Owner(folder.Path); known {
		touched = append(touched, owner)
	} else if event.Kind == eventgrid.FolderArrived {
		// A log folder that arrives makes a table of the folder above.
		if above, _ := address.Parent(folder.Path); strings.HasSuffix("/"+folder.Path, "/"+delta.LogFolder) {
			folder.Path = above
		}
		if folder.Valid() && !slices.Contains(r.folders, folder) {
			r.folders = append(r.folders, folder)
		}
	}
	for _, path := range touched {
		r.update(folder.At(path)).work.Relist = true
	}
}
