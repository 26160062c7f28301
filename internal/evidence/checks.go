package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

func tableCheck(t *schema.Totals, faults schema.Blockers, now time.Time) verdict.Check {
	if len(faults) > 0 {
		return contradicted(schema.Blocker{Code: faults[0].Code, Reason: faults.Reason()}).Check
	}
	if t.Syncing() || t.Delta.Dropped {
		_, reason := t.Status(now)
		return unavailable(reason).Check
	}
	return verdict.Check{Proof: verdict.Proved}
}

// checkTable leaves out what other tables showed last time, since they are asked afresh.
func (g *Gathered) checkTable(context.Context) error {
	if g.Orders != nil && g.Orders.Lost() != "" {
		g.Totals.OrdersLost, g.Repairs.Work.Reconcile = g.Orders.Lost(), true
	}
	if check := tableCheck(&g.Totals, g.Totals.Faults(g.At).Without(schema.FromOthers), g.At); check.Proof != verdict.Proved {
		return &Obstacle{Check: check}
	}
	return nil
}

// findWriters looks for writers whose events never came.
func (g *Gathered) findWriters(ctx context.Context) error {
	t := &g.Totals
	known := t.Writers
	top, err := g.topFolders(ctx)
	if err != nil {
		return err
	}
	for _, w := range [...]struct {
		kind   classify.WriterKind
		folder string
	}{{classify.SparkSink, classify.SparkSinkFolder}, {classify.Hudi, classify.HudiFolder}, {classify.Iceberg, classify.IcebergFolder}} {
		if absent := top != nil && !top[w.folder]; absent || t.Delta.IsUniForm(w.kind) {
			continue
		}
		for page, err := range g.Root.Pages(ctx, blobstore.Query{Prefix: w.folder}) {
			if err != nil {
				return err
			}
			for _, blob := range page.Blobs {
				t.Writers.Note(&t.Layout, blob.Name, blob.WrittenAt)
			}
		}
	}
	if !slices.Equal(known, t.Writers) {
		g.Repairs.Writers = t.Writers
	}
	return g.checkTable(ctx)
}

// topFolders returns the folders directly in the root if one short listing has them all, which
// saves a listing for each writer, and otherwise nil. Only a partitioned table is worth the try.
func (g *Gathered) topFolders(ctx context.Context) (map[string]bool, error) {
	const short = 1000
	if len(g.rows) == 0 || !strings.Contains(g.rows[0].Path, "=") {
		return nil, nil
	}
	page, err := g.Root.List(ctx, blobstore.Query{Shallow: true, Limit: short})
	if err != nil || page.Marker != "" {
		return nil, err
	}
	top := map[string]bool{}
	for _, folder := range page.Folders {
		top[folder] = true
	}
	return top, nil
}

func (g *Gathered) paths() []string {
	paths := make([]string, len(g.rows))
	for i := range g.rows {
		paths[i] = g.rows[i].Path
	}
	return paths
}

func (g *Gathered) findLogsBelow(ctx context.Context) (err error) {
	g.folders, err = findNested(ctx, g.Root, pagesOf(&g.Totals), g.paths(), g.Asked.current(g.Now()))
	return err
}

// wholeSnapshotRows is the largest table whose whole snapshot is held, to compare its size with the ledger's.
const wholeSnapshotRows = 100_000

func (g *Gathered) readLatest(ctx context.Context) error {
	t, interest := &g.Totals, InterestIn(g.paths())
	query := delta.Query{Version: -1, Near: t.Delta.Cursor.Version}
	if t.Rows > wholeSnapshotRows {
		query.Keep = interest.Keep(g.Root.Table, g.Root.Table)
	}
	snapshot, err := g.Root.Log().Read(ctx, query)
	if refusal, ok := errors.AsType[*delta.Refusal](err); ok {
		g.Repairs.StopFollowing, g.Repairs.Work.Relist = true, true // which puts the reason in the table's row
		return contradicted(schema.BlockersOf(refusal)[0])
	}
	if err != nil {
		return err
	}
	var fresh schema.Delta
	if fresh.Describe(snapshot.Metadata, snapshot.Protocol); len(fresh.Blockers) > 0 {
		g.Repairs.Work.Relist = true
		return contradicted(fresh.Blockers[0])
	}
	version, cursor := snapshot.Position.Version, t.Delta.Cursor
	sameRules := fresh.Rules == t.Delta.Rules && t.Layout.Equal(t.Layout.Under(snapshot.Metadata))
	otherSize := version == cursor.Version && !snapshot.Partial && snapshot.Size() != delta.Size(t.Logical)
	if !t.Delta.Complete() || !sameRules || version < cursor.Version || otherSize {
		g.Repairs.Work.Relist = true
		return unavailable("the ledger and the log disagree, so the table is listed again first")
	}
	g.start(snapshot, interest)
	g.watches[0].position = cursor // the rows know no later commit
	g.detached, err = g.Detached(ctx, interest.Paths)
	return err
}

// confirmRows checks what cannot be taken on the index's word: an entry that has outlived
// its row, and a removal that is the only reason to call a file the table's.
func (g *Gathered) confirmRows(ctx context.Context) (err error) {
	seen, unusual := make(map[string]bool, len(g.rows)), map[int64][]string{}
	for i := range g.rows {
		row := &g.rows[i]
		said, named := g.Snapshot.File(row.Path)
		removalLost := row.State == classify.Orphan && !said.RemovedAt.IsZero() && g.Snapshot.Position == g.Totals.Delta.Cursor
		if seen[row.Path] || row.Epoch != g.Totals.Delta.Epoch || removalLost {
			g.Repairs.Work.Rebuild = true
			return unavailable("the index and the rows disagree, so the table's ledger is rebuilt first")
		}
		seen[row.Path] = true
		if !named && row.State == classify.Removed && !g.Totals.Layout.CouldHaveWritten(row.Path) {
			version := max(row.RemovedIn, row.ChangedIn)
			unusual[version] = append(unusual[version], row.Path)
		}
	}
	g.unnamed, err = g.notNamedByCommit(ctx, unusual)
	return err
}

// StaleReason is why evidence no longer stands.
const StaleReason = "the table, or one that refers to it, changed its rules or its log during the vacuum"

func (g *Gathered) readNewCommits(ctx context.Context) error {
	if g.Snapshot.Position == g.Totals.Delta.Cursor {
		return nil
	}
	if err := g.CatchUp(ctx); err != nil || !g.Since.Stale {
		return err
	}
	g.Repairs.Work.Reconcile = true
	return unavailable(StaleReason)
}

func (g *Gathered) readOldest(ctx context.Context) error {
	oldest, err := g.Snapshot.AsOf(ctx, g.cutoff(), g.interest.Keep(g.Root.Table, g.Root.Table))
	if isRefusal(err) {
		return unavailable(fmt.Sprintf("the oldest retained version cannot be read (%v)", err))
	}
	if err == nil && oldest != g.Snapshot {
		g.oldest, g.OldestVersion = oldest, oldest.Position.Version
		g.needs.addSnapshot(g.Root.Table, oldest, g.cutoff(), false)
	}
	return err
}
