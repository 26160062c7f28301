package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
)

// These latencies are assumptions too.
const (
	fullQuery       = 160 * time.Millisecond
	fullTransaction = 50 * time.Millisecond
	fullDeleteBatch = 250 * time.Millisecond
)

// Estimated prices in dollars. Deletes are free.
const (
	rowCallPrice  = 0.00036 / 10_000
	readPrice     = 0.0044 / 10_000
	listingPrice  = 0.055 / 10_000
	eventPrice    = 0.60 / 1e6
	messagePrice  = 3 * 0.004 / 10_000 // it is put, got and deleted
	runPrice      = 0.40 / 1e6
	secondPrice   = 2 * 0.000026 // of a 2 GB instance
	leastBilled   = time.Second
	blobGBPrice   = 0.0208
	ledgerGBPrice = 0.045
	traceGBPrice  = 2.30
	// traceEnvelope is the bytes that Application Insights is assumed to bill for a record, beside its text.
	traceEnvelope = 800
)

// usage is what some work took.
type usage struct {
	rowCalls, reads, listings, deletes int
	// listed is the blobs that the listings returned.
	listed                 int
	events, messages, runs int
	// traced is the bytes that reach Application Insights.
	traced int
	// busy is how long any invocation was running. Billed is the same for each function,
	// which has instances of its own, with each invocation at its least.
	busy, billed time.Duration
}

func (u usage) requests() int { return u.rowCalls + u.reads + u.listings + u.deletes }

func (u usage) dollars() float64 {
	return float64(u.rowCalls)*rowCallPrice + float64(u.reads)*readPrice + float64(u.listings)*listingPrice +
		float64(u.events)*eventPrice + float64(u.messages)*messagePrice + float64(u.runs)*runPrice + u.billed.Seconds()*secondPrice +
		u.traceDollars()
}

func (u usage) traceDollars() float64 { return float64(u.traced) * traceGBPrice / 1e9 }

func (u usage) String() string {
	return fmt.Sprintf("%d requests (%d blob reads, %d listings of %d blobs), %v, $%.5f",
		u.requests(), u.reads, u.listings, u.listed, u.busy.Round(time.Millisecond), u.dollars())
}

// meter delays and counts the calls to stores. It needs the virtual time of testing/synctest.
type meter struct {
	// read is how long a blob read takes.
	read time.Duration

	mu    sync.Mutex
	used  usage
	spans []span
}

// span is one invocation.
type span struct {
	function string
	from, to time.Time
}

// covered is how long at least one of the spans, which are in order, was running.
func covered(spans []span, least time.Duration) (sum time.Duration) {
	var reached time.Time
	for _, s := range spans {
		if to := s.from.Add(max(s.to.Sub(s.from), least)); to.After(reached) {
			sum, reached = sum+min(to.Sub(s.from), to.Sub(reached)), to
		}
	}
	return sum
}

// Write counts a line of the product's log.
func (m *meter) Write(line []byte) (int, error) {
	m.note(func(u *usage) { u.traced += traceEnvelope + len(line) })
	return len(line), nil
}

func (m *meter) note(change func(*usage)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.used)
}

// take returns the usage since the last call.
func (m *meter) take() usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	slices.SortFunc(m.spans, func(a, b span) int { return a.from.Compare(b.from) })
	used, byFunction := m.used, map[string][]span{}
	used.runs, used.busy = len(m.spans), covered(m.spans, 0)
	for _, s := range m.spans {
		byFunction[s.function] = append(byFunction[s.function], s)
	}
	for _, spans := range byFunction {
		used.billed += covered(spans, leastBilled)
	}
	m.used, m.spans = usage{}, nil
	return used
}

// call takes effect soon after it is sent, and its answer takes the rest of the time.
func (m *meter) call(ctx context.Context, counter *int, do func() time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.note(func(*usage) { *counter++ })
	time.Sleep(smallCall / 2)
	time.Sleep(do() - smallCall/2)
	return nil
}

func (m *meter) tables(store tablestore.Store) tablestore.Store {
	return func(name string) tablestore.Table { return meteredTable{m, store(name)} }
}

type meteredTable struct {
	*meter
	inner tablestore.Table
}

func (t meteredTable) Get(ctx context.Context, partition, key string) (row tablestore.Entity, err error) {
	late := t.call(ctx, &t.used.rowCalls, func() time.Duration {
		row, err = t.inner.Get(ctx, partition, key)
		return smallCall
	})
	return row, cmp.Or(late, err)
}

func (t meteredTable) Query(ctx context.Context, query tablestore.Query) (page tablestore.Page, err error) {
	late := t.call(ctx, &t.used.rowCalls, func() time.Duration {
		page, err = t.inner.Query(ctx, query)
		return share(fullQuery, len(page.Entities), tablestore.MaxPageSize)
	})
	return page, cmp.Or(late, err)
}

func (t meteredTable) Transact(ctx context.Context, partition string, ops []tablestore.Op) (etags []string, err error) {
	late := t.call(ctx, &t.used.rowCalls, func() time.Duration {
		etags, err = t.inner.Transact(ctx, partition, ops)
		return share(fullTransaction, len(ops), tablestore.MaxOps)
	})
	return etags, cmp.Or(late, err)
}

type meteredBlobs struct {
	*meter
	inner blobstore.Container
}

func (c meteredBlobs) List(ctx context.Context, query blobstore.Query) (page blobstore.Page, err error) {
	late := c.call(ctx, &c.used.listings, func() time.Duration {
		page, err = c.inner.List(ctx, query)
		c.note(func(u *usage) { u.listed += len(page.Blobs) })
		return share(fullListing, len(page.Blobs)+len(page.Folders), blobstore.MaxPageSize)
	})
	return page, cmp.Or(late, err)
}

func (c meteredBlobs) download(bytes int64) time.Duration {
	return c.read + time.Duration(bytes)*time.Second/bytesPerSecond
}

func (c meteredBlobs) Stat(ctx context.Context, name string) (blob blobstore.Blob, err error) {
	late := c.call(ctx, &c.used.reads, func() time.Duration {
		blob, err = c.inner.Stat(ctx, name)
		return c.read
	})
	return blob, cmp.Or(late, err)
}

func (c meteredBlobs) Open(ctx context.Context, name string) (body io.ReadCloser, blob blobstore.Blob, err error) {
	late := c.call(ctx, &c.used.reads, func() time.Duration {
		body, blob, err = c.inner.Open(ctx, name)
		return c.download(blob.Bytes)
	})
	return body, blob, cmp.Or(late, err)
}

func (c meteredBlobs) ReadAt(ctx context.Context, blob blobstore.Blob, p []byte, offset int64) (err error) {
	late := c.call(ctx, &c.used.reads, func() time.Duration {
		err = c.inner.ReadAt(ctx, blob, p, offset)
		return c.download(int64(len(p)))
	})
	return cmp.Or(late, err)
}

func (c meteredBlobs) Delete(ctx context.Context, names []string, cutoff time.Time) (results []blobstore.Result) {
	_ = c.call(context.WithoutCancel(ctx), &c.used.deletes, func() time.Duration { // which cannot fail
		results = c.inner.Delete(ctx, names, cutoff)
		return share(fullDeleteBatch, len(names), blobstore.MaxBatchSize)
	})
	return results
}
