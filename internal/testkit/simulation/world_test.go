package simulation

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/memstore"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

const (
	maxLatency = 10 * time.Millisecond
	grace      = 2 * rig.Day
)

// world is a lake, its writers, Event Grid, the queue and several instances. Time
// is synctest's, and every call takes some, which is what interleaves them.
type world struct {
	*rig.Rig
	conditions
	logf   func(format string, args ...any)
	blobs  *memstore.Container
	stored *memstore.Tables
	random *rand.Rand
	calm   atomic.Bool
	busy   sync.WaitGroup

	// mu is held by writers, and by whatever judges a delete.
	mu      sync.Mutex
	tables  map[string]*table
	dropped []*table
	counter int
	// started is false while tables are written that are older than the installation.
	started bool
	// finished is set once the orders have ended, for the last check.
	finished      bool
	othersDeleted bool
	eventsMissed  bool
	// denied means that the lake has answered 403, or a log was unreadable for a while. What that blocked stays so until it is listed again.
	denied      bool
	undelivered []eventgrid.Event
	queue       []engine.Task
	instances   []*instance
	ambush      *ambush
	orders      []*order
	outages     []outage
	streams     []*stream
	// installedAt is when the product began to run.
	installedAt time.Time
	losses
	// waiting are the data files that the last night found in storage.
	waiting map[string]wait

	// vacuum is the run that sent the last batch of deletes.
	vacuum     *run
	deletedAt  map[string][]time.Time // by its place
	deleted    classify.Count
	checker    rig.PartitionChecker
	violations []string
	// seen are the rare situations that this history has reached.
	seen map[string]bool
}

// conditions are what one history runs under.
type conditions struct {
	Seed       uint64
	Instances  int
	FaultRate  float64 // of each call
	LoseEvents bool
	PageSize   int
	Slice      time.Duration
	FloorDays  int
	Limits     job.Limits
	Discover   bool
	// Cleanup turns on VACUUM_LOGS and VACUUM_FOLDERS.
	Cleanup, Hierarchical bool
	// Relist is RELIST_INTERVAL. With 0 no relist comes by itself, which would hide what events got wrong.
	Relist time.Duration
	// Before is how many steps come before the product is installed.
	Before int

	floor time.Duration
}

type instance struct {
	*engine.Engine
	crashed atomic.Bool
}

// ambush is a step that waits for a call of the product.
type ambush struct {
	waitsFor func(intercept.Call) bool
	act      func()
}

// tester is what testing.T and rapid.T share.
type tester interface {
	rig.T
	Logf(format string, args ...any)
	Failed() bool
}

func newWorld(t tester, c conditions) *world {
	r, memory := rig.InMemory(t)
	c.floor = time.Duration(c.FloorDays) * rig.Day
	w := &world{
		Rig: r, logf: t.Logf, conditions: c, blobs: memory.Blobs, stored: memory.Tables, random: rand.New(rand.NewPCG(c.Seed, 0)),
		tables: map[string]*table{}, instances: make([]*instance, c.Instances), deletedAt: map[string][]time.Time{}, seen: map[string]bool{},
		losses: losses{damaged: map[string]bool{}},
	}
	r.Jitter = func(limit time.Duration) time.Duration { return time.Duration(w.chance(0, "jitter") * float64(limit)) }
	memory.Blobs.PageSize, memory.Blobs.BeforeDelete = c.PageSize, w.judgeDelete
	memory.Blobs.Hierarchical = c.Hierarchical
	memory.Tables.AfterTransact = w.judgeTransaction
	return w
}

// trace adds a line to what a failed history prints.
func (w *world) trace(what ...any) { w.logf("%v %+v", moments(time.Now()), what) }

// moments is a time that is formatted only if it is printed.
type moments time.Time

func (m moments) String() string { return time.Time(m).UTC().Format("01-02 15:04:05.000") }

// chance is in [0, 1). It follows from the seed, the time and the subject, not
// from the order in which goroutines happen to ask.
func (w *world) chance(number int, subject ...string) float64 {
	hash := uint64(time.Now().UnixNano())*31 + uint64(number)
	for _, text := range subject {
		for i := range len(text) {
			hash = (hash ^ uint64(text[i])) * 1099511628211
		}
	}
	return float64(rand.NewPCG(w.Seed, hash).Uint64()>>11) / (1 << 53)
}

func (w *world) settings() settings.Text {
	text := settings.Text{Mode: "delete", MinRetention: w.floor.String(), OrphanGrace: grace.String(), VacuumInterval: "0", RelistInterval: "5000d", AuditRetention: "5000d"}
	if w.Relist > 0 {
		text.RelistInterval = w.Relist.String()
	}
	if w.Cleanup {
		text.Logs, text.Folders = "true", "true"
	}
	if w.Discover {
		text.Discover = "lake"
	}
	return text
}

// instance returns a running instance, starting it anew if it crashed.
func (w *world) instance(number int) *instance {
	number %= len(w.instances)
	if running := w.instances[number]; running != nil && !running.crashed.Load() {
		return running
	}
	in := new(instance)
	in.Engine = w.Engine(w.settings(), func(ctx context.Context, call intercept.Call) intercept.Fault {
		r := runOf(ctx)
		chance := func() float64 { return w.chance(number, r.place, string(call.Verb), call.Target) }
		time.Sleep(time.Duration(chance() * float64(maxLatency)))
		w.spring(call)
		// Once the call has arrived, it must not fall in the midst of a writer's step.
		w.mu.Lock()
		defer w.mu.Unlock()
		fault := w.fault(in, call, chance())
		w.noteCall(r, call, fault)
		return fault
	})
	in.Slice, in.Limits, w.instances[number] = w.Slice, w.conditions.Limits, in
	return in
}

// spring runs an ambush that waits for the call. It holds a vacuum up until that must have noticed.
func (w *world) spring(call intercept.Call) {
	w.mu.Lock()
	ambush := w.ambush
	// A step just ahead of a delete is inside the race window, and proves nothing.
	if ambush == nil || call.Verb == intercept.Delete || !ambush.waitsFor(call) {
		w.mu.Unlock()
		return
	}
	w.ambush = nil
	w.mu.Unlock()
	time.Sleep(time.Nanosecond) // until the other calls of this instant are over
	w.mu.Lock()
	ambush.act()
	w.mu.Unlock()
	if announcesDeletes(call) {
		time.Sleep(time.Second)
	}
}

// invoke runs a function as the host would: outputs count only after a success,
// and a failure has the input delivered again. Ended, which may be nil, is told which it was.
func (w *world) invoke(number int, function func(*instance) ([]engine.Task, error), ended func(succeeded bool)) {
	in := w.instance(number)
	w.busy.Go(func() {
		tasks, err := function(in)
		w.mu.Lock()
		defer w.mu.Unlock()
		if err != nil && w.calm.Load() && !in.crashed.Load() {
			w.violations = append(w.violations, "failed without a fault: "+err.Error())
		}
		succeeded := err == nil && !in.crashed.Load()
		if succeeded {
			w.queue = append(w.queue, tasks...)
		}
		if ended != nil {
			ended(succeeded)
		}
	})
}

func (w *world) collectEvents() {
	events, err := rig.Decode(w.TakeEvents())
	w.Must(err)
	w.undelivered = append(w.undelivered, events...)
}

// deliver sends some of the waiting events, in any order, some twice and some never.
func (w *world) deliver(number int, share float64) {
	var batch, waiting []eventgrid.Event
	w.collectEvents()
	for _, event := range w.undelivered {
		switch fate := w.random.Float64(); {
		case w.random.Float64() >= share:
			waiting = append(waiting, event)
		case w.calm.Load() || fate > 0.2:
			batch = append(batch, event)
		case fate > 0.1 || !w.LoseEvents:
			batch, waiting = append(batch, event), append(waiting, event)
		}
	}
	w.undelivered = waiting
	w.random.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
	if len(batch) == 0 {
		return
	}
	ctx := (&run{forEvents: true}).context()
	w.invoke(number, func(in *instance) ([]engine.Task, error) { return in.Record(ctx, batch) }, func(succeeded bool) {
		if succeeded {
			w.noteAcknowledged(batch)
		} else {
			w.undelivered = append(w.undelivered, batch...)
		}
	})
}

// work starts a share of the queued jobs.
func (w *world) work(number int, share float64) {
	tasks := w.queue
	w.queue = nil
	for i, task := range tasks {
		if w.random.Float64() < share {
			w.startJob(number+i, task)
		} else {
			w.queue = append(w.queue, task)
		}
	}
}

func (w *world) startJob(number int, task engine.Task) {
	r := &run{place: strings.TrimPrefix(task.Table, "lake/")}
	ctx := r.context()
	var next []engine.Task
	w.invoke(number, func(in *instance) (_ []engine.Task, err error) {
		next, err = in.Work(ctx, task)
		w.trace("worked on", task, err)
		return next, err
	}, func(succeeded bool) {
		if !succeeded {
			w.queue = append(w.queue, task)
		} else if !task.Search && !slices.Contains(next, task) {
			w.noteFinished(r)
		}
	})
}

func (w *world) sweep(number int) {
	w.invoke(number, func(in *instance) ([]engine.Task, error) { return in.Sweep(context.Background()) }, nil)
}
