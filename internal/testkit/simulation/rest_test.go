package simulation

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// checkAtRest ends the faults. The figures must then become exact with no more help than the damage calls for.
func (w *world) checkAtRest() {
	w.locked(func() { w.ambush = nil })
	w.busy.Wait()
	w.trace("the faults end")
	w.calm.Store(true)
	time.Sleep(lostMessage)
	w.checkAgreement()
	w.comeToRest()
	if len(w.binding(ordersLost, "", 0)) > 0 {
		w.clearPolicy()
		w.comeToRest()
	}
	// Without either copy of the registry, events are dropped.
	registryLost := slices.Contains(w.tablesLost, "Policy") && (w.rowsLost || slices.Contains(w.tablesLost, "Registry"))
	if w.LoseEvents || w.eventsMissed || w.denied || w.lostBeforeFirstJob || registryLost {
		w.relistAll()
	}
	if w.rowsLost {
		w.rebuild()
	}
	w.rebuildNewLogs()
	w.checkFigures()

	// In the end, all that can go does.
	w.endOrders()
	w.finished = true
	time.Sleep(200 * rig.Day)
	w.relistAll()
	if w.Cleanup && w.Hierarchical { // for the folders that this has emptied
		time.Sleep(time.Second)
		w.relistAll()
	}
	w.checkFigures()
	for _, t := range w.tables {
		w.checkCleanedUp(t)
		w.freeStuckFiles(t)
		w.checkSweptClean(t)
	}
	w.locked(func() {})
}

// rebuildNewLogs follows the remedy for a table that was made anew, lost the start of its log
// unread, and so passes for the rest of the one before it. That blocks it as a contradiction.
func (w *world) rebuildNewLogs() {
	for _, earlier := range w.dropped {
		t := w.tables[earlier.Path]
		if t == nil || t.from == 0 || t.misleads() {
			continue
		}
		if schema.HasCode(w.Row(t.Table.Table).Blockers, schema.Contradiction) {
			w.trace("rebuild", t.Path)
			w.Must(w.instance(0).Rebuild(context.Background(), []address.Table{t.Table.Table}, job.Silent))
			w.comeToRest()
		}
	}
}

// lostMessage is a little longer than the timer waits for a job that it queued.
const lostMessage = time.Hour + time.Minute

// comeToRest waits no longer than it must, since time heals what the events got wrong.
func (w *world) comeToRest() {
	for n := 0; ; n++ {
		idle := w.round(n)
		if pause := w.pause(); pause > 0 {
			time.Sleep(pause)
		} else if idle {
			return
		}
		if n == 150 && w.Discover { // a search that had to pass over a folder is repeated only later
			time.Sleep(lostMessage)
		}
		if n > 300 {
			w.Fatalf("the product never comes to rest")
		}
	}
}

// pause is how long the last table rests whose jobs kept dying.
func (w *world) pause() (pause time.Duration) {
	for _, row := range w.summaries() {
		if row.Failing && row.WorkAt.After(time.Now()) {
			pause = max(pause, time.Until(row.WorkAt)+lostMessage)
		}
	}
	return pause
}

// observer reads the ledger without delay or fault.
func (w *world) observer() *ledger.Ledger { return ledger.New(w.Store, w.LedgerName, w.Now, nil) }

func (w *world) summaries() (rows []ledger.Summary) {
	for row, err := range w.observer().Summaries(context.Background()) {
		w.Must(err)
		rows = append(rows, row)
	}
	return rows
}

// waitsForTomorrow reports whether a task is only the timer's next try at a table whose daily limit is spent.
func (w *world) waitsForTomorrow(task engine.Task) bool {
	place := strings.TrimPrefix(task.Table, "lake/")
	for _, policy := range w.binding(schema.PolicyOrder, place, 0) {
		if policy.maxFiles > 0 && w.deletedWithin(place, rig.Day) >= policy.maxFiles {
			partition, err := w.observer().Open(context.Background(), w.Container.At(place))
			w.Must(err)
			return !partition.Totals().Unfinished() && partition.Totals().Lease.Holder == ""
		}
	}
	return false
}

// waitsForOthers reports whether a task is only the timer's next try at a table that another one blocks.
func (w *world) waitsForOthers(task engine.Task) bool {
	partition, err := w.observer().Open(context.Background(), address.Of(task.Account, task.Table))
	w.Must(err)
	totals := partition.Totals()
	return !task.Search && len(totals.Findings.From(schema.FromOthers)) > 0 && !totals.Unfinished() && totals.Lease.Holder == ""
}

func (w *world) relistAll() {
	w.trace("sync")
	_, err := w.instance(0).Sync(context.Background(), w.Container, job.Silent)
	w.Must(err)
	w.comeToRest()
}

func (w *world) rebuild() {
	w.trace("rebuild")
	tables, err := w.instance(0).KnownTables(context.Background())
	w.Must(err)
	for _, t := range w.tables { // one that was never registered is known by its totals alone
		tables = append(tables, t.Table.Table)
	}
	slices.SortFunc(tables, address.Compare)
	if tables = slices.Compact(tables); len(tables) == 1 {
		w.acceptCheckpoint(tables[0].Path)
	}
	w.Must(w.instance(0).Rebuild(context.Background(), tables, job.Silent))
	w.comeToRest()
}

func (w *world) clearPolicy() {
	w.Must(w.prepare(&order{kind: schema.PolicyOrder, tables: "**"})(w.instance(0).Engine))
}

// endOrders also ends the holds that the product made of lost orders.
func (w *world) endOrders() {
	if len(w.orders) == 0 {
		return
	}
	w.clearPolicy()
	orders, err := w.instance(0).Ledger.Orders(context.Background())
	w.Must(err)
	for _, o := range orders.All {
		if o.Active(time.Now()) {
			w.Must(w.prepare(&order{kind: schema.ReleaseOrder, name: o.Name, tables: strings.TrimPrefix(o.Tables, "lake/")})(w.instance(0).Engine))
		}
	}
}

// misleads reports whether a table's last checkpoint lacks a file that its current version needs.
func (t *table) misleads() bool { return len(t.omitted) > 0 }

// mayDoubtCheckpoint reports whether a table may be blocked for a checkpoint that lacks nothing which it needs now.
func (w *world) mayDoubtCheckpoint(t *table, reason string) bool {
	for name := range t.lostRows {
		// A full scan that holds a file's add cannot tell a lie from a remove that both the log and the ledger have lost.
		if t.oldest > 0 && strings.Contains(reason, name) {
			return true
		}
	}
	// Only a full scan lifts the block of a lie that later commits have made harmless.
	return !w.finished && slices.ContainsFunc(t.checkpoints, func(c checkpoint) bool { return len(c.lacks) > 0 })
}

func (w *world) checkFigures() {
	for _, t := range w.tables {
		if t.misleads() { // no count from scratch is right, and judgeDelete has seen to its files
			continue
		}
		// A vacuum that its limit cuts short has not seen which of the other due files another table has come to need.
		if w.conditions.Limits.Candidates > 0 && w.waitsForTomorrow(engine.Task{Table: t.String()}) {
			_, err := w.instance(0).Sync(context.Background(), t.Table.Table, job.Silent)
			w.Must(err)
			w.comeToRest()
		}
		row := w.Row(t.Table.Table)
		partition, err := w.observer().Open(context.Background(), t.Table.Table)
		w.Must(err)
		if contradiction := contradictionOf(partition.Totals()); contradiction != "" && w.mayDoubtCheckpoint(t, contradiction) {
			continue
		}
		if w.CheckExact(t.Table.Table); row.LogicalFiles != int64(len(t.Live)) || row.Version != t.Version {
			w.Fatalf("%s is at version %d with %d files, and the ledger says %d with %d", t.Path, t.Version, len(t.Live), row.Version, row.LogicalFiles)
		}
		held := len(w.binding(schema.HoldOrder, t.Path, 0)) > 0 || slices.Contains(w.tablesLost, "Policy") && !w.finished && schema.HasCode(row.Blockers, schema.OnHold)
		movedFromOrder := !w.finished && strings.HasPrefix(row.Reason, "this table was moved")
		// A clone's log that was swapped for an unreadable one may as well be damaged.
		nearUnreadable := row.Blockers == string(schema.OtherTable) && slices.ContainsFunc(places, w.isUnreadable)
		mustBeBlocked, mayBeBlocked := held || t.redirects(0), t.broken || movedFromOrder || nearUnreadable
		if mustBeBlocked && row.Status != schema.StatusBlocked || !mustBeBlocked && !mayBeBlocked && row.Status != schema.StatusOK {
			w.Fatalf("%s is %s: %s", t.Path, row.Status, row.Reason)
		}
	}
	rows, err := w.instance(0).Ledger.Rows(context.Background())
	w.Must(err)
	var reclaimed classify.Count
	var counted, stored int64
	for _, row := range rows {
		reclaimed = reclaimed.Plus(classify.Count{Files: row.ReclaimedFiles, Bytes: row.ReclaimedBytes})
		counted += row.PhysicalFiles + row.LogFiles
	}
	for _, name := range w.blobs.Names("") {
		if slices.ContainsFunc(rows, func(row ledger.Row) bool { return strings.HasPrefix("lake/"+name, row.Table+"/") }) {
			stored++
		}
	}
	if counted != stored {
		w.Fatalf("the known tables hold %d files, and the ledger counts %d: %+v", stored, counted, rows)
	}
	w.checkReclaimed(reclaimed)
}

func (w *world) checkReclaimed(reclaimed classify.Count) {
	// A dropped table may have left the ledger, and totals may be lost, but the audit stays.
	if inexact := w.othersDeleted || w.totalsLost; inexact {
		reclaimed = classify.Count{}
		for row, err := range tablestore.Scan(context.Background(), w.Store(w.LedgerName+"Audit"), tablestore.Query{}) {
			w.Must(err)
			entry, _ := tablestore.Decode[schema.Audit](row.Body)
			if went := entry.Outcome == schema.Deleted || entry.Outcome == schema.Pending && w.totalsLost; went && entry.State != classify.Folder {
				reclaimed.Add(1, entry.Bytes)
			}
		}
		// A file that somebody else deletes while our delete is pending passes for ours.
		if reclaimed.Files >= w.deleted.Files {
			return
		}
	}
	if reclaimed != w.deleted {
		w.Fatalf("the product deleted %+v, and the ledger says %+v", w.deleted, reclaimed)
	}
}

func (w *world) checkSweptClean(t *table) {
	partition, err := w.instance(0).Ledger.Open(context.Background(), t.Table.Table)
	w.Must(err)
	row := partition.Row()
	if t.misleads() {
		for file := range t.lacking(t.Version) {
			// A file that is gone already needs no protection, and a vector's loss shows in its data file.
			name := t.blob(file)
			if evident := t.has(t.versions[t.Version].needs, name) && !t.hides(name) && w.exists(name); evident && row.Status != schema.StatusBlocked && strings.Contains(name, "/part-") {
				w.Fatalf("the checkpoint of %s lacks %s, and the table is %s", t.Path, name, row.Status)
			}
		}
	}
	if row.Status != schema.StatusOK { // checkFigures has asked why
		return
	}
	outer, _, _ := strings.Cut(t.Path, "/")
	outerHasLog, err := w.Root(outer).IsTable(context.Background())
	w.Must(err)
	outerTotals, err := w.observer().Open(context.Background(), w.Container.At(outer))
	w.Must(err)
	contradiction := contradictionOf(outerTotals.Totals())
	outerDoubts := outerHasLog && contradiction != "" && w.mayDoubtCheckpoint(w.tables[outer], contradiction)
	inDoubt := map[string]bool{} // what a dropped or doubting outer table needed, and the vectors that a clone's lying checkpoint may have lost
	left, _, err := explain.Files(context.Background(), w.Engine(settings.Text{}, nil).Deps, partition, func(f verdict.Finding) bool {
		namesOuter := strings.Contains(f.Reason, "the table lake/"+outer+" needs it") || strings.Contains(f.Reason, "the table lake/"+outer+", under a name")
		leftByOuter := (!outerHasLog || outerDoubts) && namesOuter
		seemsNeeded := f.KeptBy == classify.KeptByClone && (w.seemsNeededElsewhere(t, f.Path) || slices.ContainsFunc(places, w.isUnreadable))
		inDoubt[f.Path] = leftByOuter || seemsNeeded || classify.IsVector(f.Path) && strings.Contains(f.Reason, "kept because the table") && slices.ContainsFunc(slices.Collect(maps.Values(w.tables)), (*table).misleads)
		return (f.State == classify.Removed || f.State == classify.Orphan) && !w.needed(t.Prefix()+f.Path) && !inDoubt[f.Path]
	})
	if w.Must(err); len(left) > 0 {
		w.Fatalf("%s still holds %+v", t.Path, left[0])
	}
	for _, file := range t.written {
		// What lies where a nested table is, or was, is that table's to judge.
		if name := t.blob(file); w.exists(name) && !w.needed(name) && !strings.HasPrefix(name, "a/p=n/") && !inDoubt[strings.TrimPrefix(name, t.Prefix())] {
			w.Fatalf("%s still holds %s, which nothing needs", t.Path, file)
		}
	}
}

func contradictionOf(totals schema.Totals) string {
	for _, blocker := range totals.Findings {
		if blocker.Code == schema.Contradiction {
			return blocker.Reason
		}
	}
	return ""
}
