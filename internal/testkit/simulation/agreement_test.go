package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/report/inventory"
	"github.com/deltaledger/deltaledger/internal/report/page"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/memstore"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// checkAgreement asks every command about every file, with no excuse for a difference. It works on a
// copy of the ledger, so that it heals nothing. Inspect has no memory, so it is compared with a new ledger.
func (w *world) checkAgreement() {
	if !w.rowsLost { // which only a rebuild brings back
		w.trace("comparing the commands")
		asked := w.inquire(w.stored.Clone())
		for _, table := range asked.tables {
			asked.compareCommands(table)
		}
	}
	w.trace("comparing a new ledger with inspect")
	asked := w.inquire(new(memstore.Tables))
	for _, table := range asked.tables {
		files := asked.compareCommands(table)
		// Inspect reads the commits only for files that are stored here, so it cannot see that a clone's checkpoint lacks one of its source's.
		if t := w.tables[table.Path]; t.source == "" || !t.misleads() {
			asked.compareInspect(table, files, func(path string) bool { return w.inspectMisses(t, path) })
		}
	}
}

// inquiry is a person at a shell, with a ledger of their own and no faults.
type inquiry struct {
	*rig.Rig
	engine *engine.Engine
	tables []address.Table
	note   func(situation string, reached bool)
}

func (w *world) inquire(stored *memstore.Tables) inquiry {
	// Some days ahead, so that files are due which the app has had no chance to delete.
	ahead := time.Duration(w.Seed%3) * 8 * rig.Day
	r := &rig.Rig{
		T: w.T, Container: w.Container, LedgerName: w.LedgerName, Account: w.Account, Store: stored.Open,
		Now: func() time.Time { return time.Now().Add(ahead) },
	}
	// A saved place in a listing may be one that only the injector understands.
	noFault := func(context.Context, intercept.Call) intercept.Fault { return intercept.None }
	in := inquiry{Rig: r, engine: r.Engine(w.settings(), noFault), note: w.note}
	for _, place := range places {
		if w.tables[place] != nil {
			in.tables = append(in.tables, w.Container.At(place))
		}
	}
	for range 2 { // a table that is met late may be the clone of an earlier one
		_, err := in.engine.Sync(context.Background(), w.Container, job.Silent)
		w.Must(err)
	}
	return in
}

// compareCommands holds why, a dry run, its inventory and the page against files, and returns that list.
func (in inquiry) compareCommands(table address.Table) []verdict.Finding {
	ctx, reported := context.Background(), []vacuum.File(nil)
	_, refusal := in.engine.Vacuum(ctx, table, engine.Request{Options: vacuum.Options{Report: func(f vacuum.File) { reported = append(reported, f) }}})
	if _, refused := errors.AsType[*vacuum.Refusal](refusal); !refused {
		in.Must(refusal)
	}
	partition, err := in.engine.Ledger.OpenKnown(ctx, table)
	in.Must(err)
	files, _, err := explain.Files(ctx, in.engine.Deps, partition, func(verdict.Finding) bool { return true })
	in.Must(err)
	for _, file := range files {
		answer, err := explain.Why(ctx, in.engine.Deps, partition, file.Path)
		in.Must(err)
		in.same(table, "why", file, answer.Finding)
	}
	in.compareInventory(table, files, in.compareDryRun(table, files, reported))
	in.comparePage(table, files)
	return files
}

// same ends the test unless a command says of a file what files does.
func (in inquiry) same(table address.Table, command string, listed, other verdict.Finding) {
	sameDate := listed.EligibleAt.Sub(other.EligibleAt).Abs() < time.Second // storage keeps whole seconds
	// The ledger's commands stop reading at a blocker, and so may give a date for a file that inspect knows to be needed.
	sameDate = sameDate || listed.KeptBy == classify.KeptByBlocker && other.EligibleAt.IsZero()
	sameVerdict := listed.State == other.State && listed.Reclaimable == other.Reclaimable && listed.KeptBy == other.KeptBy
	if listed.Path != other.Path || listed.Bytes != other.Bytes || !sameDate || !sameVerdict {
		in.Fatalf("%s: files and %s disagree\n%+v\n%+v", table, command, listed, other)
	}
}

func find(files []verdict.Finding, path string) verdict.Finding {
	if i := slices.IndexFunc(files, func(f verdict.Finding) bool { return f.Path == path }); i >= 0 {
		return files[i]
	}
	return verdict.Finding{}
}

func (in inquiry) compareDryRun(table address.Table, files []verdict.Finding, reported []vacuum.File) (planned []vacuum.File) {
	for _, file := range reported {
		listed := find(files, file.Path)
		// A dry run sees only what is due, so not the files that will spend the limit just before a held one is free.
		if listed.KeptBy == classify.KeptByLimit && listed.Held && file.Held {
			listed.KeptBy = file.KeptBy
		}
		in.same(table, "a dry run", listed, file.Finding)
		if file.Outcome == schema.Planned {
			planned = append(planned, file)
		}
	}
	in.note("a plan to compare", len(planned) > 0)
	in.note("a kept file to compare", len(planned) < len(reported))
	return planned
}

// compareInventory goes by the file that Spark would read.
func (in inquiry) compareInventory(table address.Table, files []verdict.Finding, planned []vacuum.File) {
	type row struct {
		Path string `parquet:"path"`
	}
	var rows []row
	if len(planned) > 0 {
		dir, err := os.MkdirTemp("", "inventory")
		in.Must(err)
		defer func() { in.Must(os.RemoveAll(dir)) }()
		path := filepath.Join(dir, "plan.parquet")
		in.Must(inventory.Write(path, in.engine.URL(table), planned))
		rows, err = parquet.ReadFile[row](path)
		in.Must(err)
	}
	for _, file := range files {
		listed := slices.Contains(rows, row{in.engine.URL(table) + "/" + file.Path})
		// The policy's mode hides whether its limit would keep the file too.
		undecided := file.Reclaimable && file.KeptBy == classify.KeptByPolicy
		if mayGo := file.Reclaimable && file.KeptBy == ""; listed != mayGo && !undecided {
			in.Fatalf("%s: that the inventory lists it is %t, and files says %+v", table, listed, file)
		}
	}
}

func (in inquiry) comparePage(table address.Table, files []verdict.Finding) {
	response := httptest.NewRecorder()
	page.New(in.engine.Deps, settings.Prices{}).ServeHTTP(response, httptest.NewRequestWithContext(context.Background(), http.MethodGet, page.Root+"/tables", nil))
	var rows []ledger.Row
	in.Must(json.Unmarshal(response.Body.Bytes(), &rows))
	i := slices.IndexFunc(rows, func(row ledger.Row) bool { return row.Table == table.String() })
	if i < 0 {
		in.Fatalf("the page lacks %s", table)
	}
	const reclaimable classify.State = "reclaimable"
	listed, row := map[classify.State]int64{}, rows[i]
	for _, file := range files {
		if listed[file.State]++; file.Reclaimable {
			listed[reclaimable]++
		}
	}
	for state, shown := range map[classify.State]int64{
		classify.Live: row.LiveFiles, classify.Removed: row.RemovedFiles, classify.Orphan: row.OrphanFiles, classify.Foreign: row.ForeignFiles,
		classify.Log: row.LogFiles, classify.Missing: row.MissingFiles, reclaimable: row.ReclaimableFiles,
	} {
		if shown != listed[state] {
			in.Fatalf("%s: the page shows %d files as %s, and files lists %d: %+v", table, shown, state, listed[state], files)
		}
	}
}

// inspectMisses reports whether a file's verdict rests on old commits that inspect does not read: a removal that was dated
// ahead and is not the file's last, the id by which a stream knew the table before a REPLACE, or what a clone's checkpoint
// lost, for which the ledger keeps all of the source's vectors.
func (w *world) inspectMisses(t *table, file string) bool {
	for _, s := range w.streams {
		if s.tableID != s.table.Meta.ID && (s.table == t || s.table.source == t.Path) {
			return true
		}
	}
	for _, clone := range w.tables {
		if reaches := strings.HasPrefix(clone.source+"/", t.Prefix()); reaches && clone.misleads() && classify.IsVector(file) {
			return true
		}
	}
	namings := 0
	for _, v := range t.versions {
		if v.names[file] {
			namings++
		}
	}
	return t.datedAhead[file] && namings > 2
}

func (in inquiry) compareInspect(table address.Table, files []verdict.Finding, excused func(path string) bool) {
	options := inspect.Options{VacuumSettings: in.engine.Settings.VacuumFor(table), Now: in.Now(), Files: true, StreamGrace: streamGrace}
	for _, other := range in.tables {
		if other != table {
			options.Others = append(options.Others, in.Root(other.Path))
		}
		partition, err := in.engine.Ledger.OpenKnown(context.Background(), other)
		in.Must(err)
		// The search runs only once a file is due, so inspect is given the streams that have been found so far.
		for found, err := range in.engine.Ledger.FoundStreams(context.Background(), partition.Totals().Delta.ID) {
			in.Must(err)
			options.Streams = append(options.Streams, found)
		}
	}
	report, err := inspect.Table(context.Background(), in.Root(table.Path), options)
	in.Must(err)
	for _, file := range slices.Concat(files, report.Files) {
		listed, inspected := find(files, file.Path), find(report.Files, file.Path)
		if !excused(file.Path) {
			in.same(table, "inspect", listed, inspected)
		}
	}
	clutter := func(row ledger.Row) [3]int64 {
		return [...]int64{row.ExpiredLogFiles, row.ExpiredLogBytes, row.EmptyFolders}
	}
	if len(options.Streams) > 0 { // which the search may have found after the listing that counted
		_, err = in.engine.Sync(context.Background(), table, job.Silent)
		in.Must(err)
	}
	if row := in.Row(table); clutter(row) != clutter(report.Row) && !excused("") {
		in.Fatalf("%s: of expired log files, their bytes and empty folders, the ledger counts %v and inspect %v", table, clutter(row), clutter(report.Row))
	}
}
