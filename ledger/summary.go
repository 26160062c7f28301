package ledger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// ErrUnknownTable means that the ledger has no such Delta table.
var ErrUnknownTable = errors.New("not in the ledger")

// Reader reads the ledger table.
type Reader struct {
	rows tablestore.Table
}

// NewReader reads the table called name, which is "DeltaLedger" unless the
// LEDGER_TABLE setting says otherwise.
func NewReader(service *aztables.ServiceClient, name string) *Reader {
	return &Reader{rows: tablestore.Open(service, name)}
}

// Summary is the stored form of a [Row].
type Summary struct {
	Row
	Format   int64 `stored:"Format"`
	Sequence int64 `stored:"Sequence"`
	// These let the timer find work without reading any other row.
	WorkAt  time.Time `stored:"WorkAt"`
	InForce string    `stored:"Terms"`
	// CleanupAt is when it needs a job if logs or folders are cleaned up.
	CleanupAt time.Time `stored:"CleanupAt"`
	// QueuedAt is when the timer queued a job that has not started yet.
	QueuedAt time.Time `stored:"QueuedAt"`
	// Failing means that its jobs keep failing, and Rebuilding that its log has yet to be read in full.
	Failing    bool `stored:"Failing"`
	Rebuilding bool `stored:"Rebuilding"`
	// StreamsNoted lets the search leave the table's folder to its own listing.
	StreamsNoted bool         `stored:"StreamsNoted"`
	Names        schema.Names `stored:"Names"`

	etag string
}

// Row reads one table, given as "container/path", in one request.
func (r *Reader) Row(ctx context.Context, account, table string) (Row, error) {
	stored, err := r.summary(ctx, address.Of(account, table))
	return stored.Row, err
}

func (r *Reader) summary(ctx context.Context, table address.Table) (Summary, error) {
	row, err := r.rows.Get(ctx, containerKey(table), hash(table.Path))
	if errors.Is(err, tablestore.ErrNotFound) {
		err = unknown(table)
	}
	if err != nil {
		return Summary{}, err
	}
	return decodeSummary(row), nil
}

func unknown(table address.Table) error {
	return fmt.Errorf("%s is %w; if it exists, `deltaledger sync %s` adds it to the ledger", table, ErrUnknownTable, schema.ShellQuote(table.String()))
}

func decodeSummary(row tablestore.Entity) Summary {
	// A column that somebody mistyped reads as zero until the next write repairs it.
	stored, _ := tablestore.Decode[Summary](row.Body)
	stored.etag = row.ETag
	if !bytes.Contains(row.Body, []byte(`"DriftKnown":`)) { // a row of format 1
		stored.DriftKnown = stored.Version >= 0 || stored.Status != schema.StatusBlocked
	}
	return stored
}

// Summaries yields every table's stored row.
func (l *Ledger) Summaries(ctx context.Context) iter.Seq2[Summary, error] {
	return func(yield func(Summary, error) bool) {
		for row, err := range tablestore.Scan(ctx, l.rows, tablestore.Query{}) {
			if !yield(decodeSummary(row), err) {
				return
			}
		}
	}
}

// Rows reads every table, most drift first.
func (r *Reader) Rows(ctx context.Context) ([]Row, error) {
	rows := []Row{}
	for row, err := range tablestore.Scan(ctx, r.rows, tablestore.Query{}) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, decodeSummary(row).Row)
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.DriftBytes, a.DriftBytes), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Account, b.Account))
	})
	return rows, nil
}

// MarkQueued notes that the timer has queued jobs for these rows, as they were read. A row
// that it had queued before, with no job since, is behind. One that has changed is left.
func (l *Ledger) MarkQueued(ctx context.Context, rows []Summary) error {
	now, byContainer := l.now().UTC(), map[string][]tablestore.Op{}
	for _, s := range rows {
		if !s.QueuedAt.IsZero() {
			s.markBehind()
		}
		s.QueuedAt = now
		table := address.Of(s.Account, s.Table)
		byContainer[containerKey(table)] = append(byContainer[containerKey(table)], tablestore.Guarded(hash(table.Path), s.etag, tablestore.EncodeAll(&s)))
	}
	for _, container := range sortedKeys(byContainer) {
		for ops := range slices.Chunk(byContainer[container], tablestore.MaxOps) {
			for len(ops) > 0 {
				_, err := l.rows.Transact(ctx, container, ops)
				if conflict, changed := errors.AsType[*tablestore.Conflict](err); changed {
					ops = slices.Delete(ops, conflict.Index, conflict.Index+1)
				} else if ops = nil; err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Publish copies the totals to the ledger table, unless newer ones are there.
func (b *Partition) Publish(ctx context.Context) error {
	l, t, now := b.ledger, &b.totals, b.ledger.now()
	cached, _ := l.published.Load(b.table)
	last, _ := cached.(publication)
	for attempt := 0; ; attempt++ {
		if attempt > 0 || last.etag == "" {
			stored, err := l.summary(ctx, b.table)
			if err != nil && !errors.Is(err, ErrUnknownTable) {
				return err
			}
			last = publication{stored.etag, stored.Sequence, stored.QueuedAt, schema.HasCode(stored.Attention, schema.Behind)}
		}
		if last.sequence >= t.Sequence {
			return nil
		}
		s := Summary{
			Row: Summarize(t, now), Format: schema.Format, Sequence: t.Sequence, WorkAt: t.WorkAt(now), CleanupAt: t.CleanupAt(now), InForce: t.InForce().String(),
			Names: t.Names, Failing: t.Failing(), Rebuilding: t.ListedAt.IsZero() || t.PendingWork.Rebuild || t.FullScan.Reindex, StreamsNoted: t.StreamsNoted,
		}
		if t.JobAt.Before(last.queuedAt) && now.After(t.NotBefore) { // the job that the timer queued has yet to start
			if s.QueuedAt = last.queuedAt; last.behind {
				s.markBehind()
			}
		}
		etags, err := l.rows.Transact(ctx, containerKey(b.table), []tablestore.Op{tablestore.Guarded(hash(b.table.Path), last.etag, tablestore.EncodeAll(&s))})
		if err == nil {
			l.published.Store(b.table, publication{etags[0], t.Sequence, s.QueuedAt, last.behind})
		}
		if _, conflict := errors.AsType[*tablestore.Conflict](err); !conflict {
			return err
		}
		if err := l.backOff(ctx, attempt); err != nil {
			return err
		}
	}
}

// publication is the last known state of a table's row.
type publication struct {
	etag     string
	sequence int64
	queuedAt time.Time
	behind   bool
}

func (s *Summary) markBehind() {
	if !schema.HasCode(s.Attention, schema.Behind) {
		s.Attention, s.AttentionSince = strings.TrimPrefix(s.Attention+","+string(schema.Behind), ","), cmp.Or(s.AttentionSince, s.QueuedAt)
	}
}
