package page_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/page"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/memstore"
	"github.com/deltaledger/deltaledger/ledger"
)

const longAccount = "abcdefghijklmnopqrstuvwx"

// madeRows are tables in conditions that would take weeks to bring about.
func madeRows() []ledger.Row {
	row := func(table, owner string, live, removed int64) ledger.Row {
		return ledger.Row{
			Account: longAccount, Table: table, Owner: owner, Status: "ok", VacuumMode: "delete", DriftKnown: true, DriftRatio: new(float64(live+removed) / float64(live)),
			PhysicalBytes: live + removed, LiveBytes: live, LogicalBytes: live, RemovedBytes: removed, DriftBytes: removed,
		}
	}
	failing := row("lake/sales/zamówienia", "Sales", 1e9, 3e9)
	failing.Attention, failing.FailedFiles, failing.AttentionSince = "delete-failed", 3, time.Date(2026, 12, 18, 9, 30, 0, 0, time.UTC)
	held := row("lake/finance/journal", "finance", 8e9, 2e9)
	held.Status, held.Blockers, held.HeldFiles, held.HeldBytes = "blocked", "hold", 2, 1e9
	held.Reason = "on hold: see ` <b>memo</b>; `deltaledger release lake/finance/journal` ends the hold"
	dry := row("lake/sales/returns", "sales", 5e9, 1e9)
	dry.VacuumMode, dry.LogicalFiles = "dry-run", 5000
	broken := ledger.Row{Account: "other", Table: "raw/a\"b\\c\nd", Status: "blocked", VacuumMode: "delete", Reason: "the log has a gap", PhysicalBytes: 70e9, ForeignBytes: 70e9, Attention: "blocked"}
	failing.LastCommitAt, held.LastCommitAt, dry.LastCommitAt = failing.AttentionSince, failing.AttentionSince.AddDate(-1, 0, 0), failing.AttentionSince.AddDate(0, -1, 0)
	return []ledger.Row{failing, held, dry, broken}
}

// pageOf serves a ledger that holds just these rows.
func pageOf(t *testing.T, hook intercept.Hook, rows ...ledger.Row) http.Handler {
	store := tablestore.Store(new(memstore.Tables).Open)
	for i, row := range rows {
		if _, err := store("Ledger").Transact(t.Context(), "p", []tablestore.Op{tablestore.Guarded(fmt.Sprint(i), "", tablestore.EncodeAll(&row))}); err != nil {
			t.Fatal(err)
		}
	}
	if hook != nil {
		store = hook.Tables(store)
	}
	deps := job.Deps{Ledger: ledger.New(store, "Ledger", time.Now, nil), Now: time.Now, Log: slog.New(slog.DiscardHandler)}
	return page.New(deps, settings.Prices{0.02})
}

// says requires a status and texts, and that those which begin with "!" are absent.
func says(t *testing.T, h http.Handler, path string, status int, texts ...string) string {
	t.Helper()
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(http.MethodGet, page.Root+path, nil))
	body := response.Body.String()
	if response.Code != status {
		t.Errorf("%s gave %d, want %d: %s", path, response.Code, status, body)
	}
	for _, text := range append(texts, "!ZgotmplZ") {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(body, text) == absent {
			t.Errorf("%s: that it has %q is %v:\n%s", path, text, absent, body[strings.Index(body, "</style>")+1:])
		}
	}
	return body
}

func TestFiltersAndOrdersOfTheAPI(t *testing.T) {
	h := pageOf(t, nil, madeRows()...)
	for query, want := range map[string][]int64{
		"":                                {4, 10, 6, 70},
		"sort=Stored":                     {70, 10, 6, 4},
		"sort=commit":                     {10, 6, 4, 70},
		"status=BLOCKED":                  {10, 70},
		"attention=1":                     {4, 70},
		"attention=0&owner=sales":         {4, 6},
		"owner=(no+owner)":                {70},
		"owner=nobody":                    {},
		"by=container&group=other:raw&q=": {70},
	} {
		var rows []ledger.Row
		if err := json.Unmarshal([]byte(says(t, h, "/tables?"+query, http.StatusOK, "[")), &rows); err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(rows, want, func(row ledger.Row, gb int64) bool { return row.PhysicalBytes == gb*1e9 }) {
			t.Errorf("%s gave %+v, want the tables of %v GB", query, rows, want)
		}
	}
	var groups []bill.Group
	if err := json.Unmarshal([]byte(says(t, h, "/tables?by=owner", http.StatusOK)), &groups); err != nil ||
		len(groups) != 3 || groups[0].Group != "Sales" || groups[0].DriftBytes != 4e9 {
		t.Errorf("the groups are %+v, %v", groups, err)
	}
	for _, path := range []string{"", "/tables", "/metrics"} {
		says(t, h, path+"?status=stuck", http.StatusBadRequest, "ok, blocked, syncing or dropped")
		says(t, h, path+"?sort=size", http.StatusBadRequest, "sort must be")
		says(t, h, path+"?attention=maybe", http.StatusBadRequest, "attention must be")
	}
}

func TestOnlyThePagesDownloadHasAByteOrderMark(t *testing.T) {
	h := pageOf(t, nil, madeRows()...)
	says(t, h, "?sort=name", http.StatusOK, `href="/api/drift/tables?bom=1&amp;format=csv&amp;sort=name"`, `href="/api/drift/tables?sort=name"`)
	says(t, h, "/tables?bom=1&format=csv", http.StatusOK, "\ufeffAccount,", "zamówienia")
	says(t, h, "/tables?format=CSV", http.StatusOK, "Account,", "!\ufeff")
	says(t, h, "/tables?bom=1", http.StatusOK, "!\ufeff")
}

func TestTheLakesPage(t *testing.T) {
	h := pageOf(t, nil, madeRows()...)
	says(t, h, "", http.StatusOK, "The whole lake", "<dt>Drift</dt><dd>6.0 GB", "<dd>$0.11", "The drift of 1 table (70 GB) is unknown", `class="sorted">unknown`,
		"2 need attention", "Needs attention since 2026-12-18 09:30 UTC (delete-failed): 3 files could not be deleted",
		"The app vacuums 1 table automatically", "nothing in 1 table: dry run, because the app has not run", "Held <b>1.0 GB",
		"<code>OPTIMIZE delta.`abfss://lake@"+longAccount+".dfs.core.windows.net/sales/returns`;</code>",
		"<code>deltaledger files &#39;lake/sales/zamówienia&#39; --state reclaimable</code>",
		"Cost a month</dt><dd>$1.68", `zamówienia</a> (3.0 GB).`, `<p class="note"><b>Blocked</b>: on hold`,
		"see ` &lt;b&gt;memo&lt;/b&gt;; <code>deltaledger release lake/finance/journal</code> ends")
	says(t, h, "?owner=Sales", http.StatusOK, "Subtotal of the 2 of 4 tables that match", "<dt>Stored</dt><dd>10 GB", "!journal")
	says(t, h, "?by=owner", http.StatusOK, `href="/api/drift?by=owner&amp;group=Sales">Sales</a> <span class="tag">2 tables`)
	says(t, h, "?by=owner&group=SALES", http.StatusOK, "the 2 of 4 tables")
	says(t, h, "?owner=SALES", http.StatusOK, `<option value="Sales" selected>`, `!<option value="sales"`, `!<option value="SALES"`)
	says(t, pageOf(t, nil), "", http.StatusOK, "No table yet")
}

func TestAMistypedNameFindsItsTableOnThePageOnly(t *testing.T) {
	h := pageOf(t, nil, madeRows()...)
	says(t, h, "?q=sales/Retruns", http.StatusOK, "These come close", "lake/sales/returns", "!zamówienia")
	says(t, h, "?q=payroll", http.StatusOK, "No table matches")
	says(t, h, "/tables?q=retruns", http.StatusOK, "!returns")
}

func TestTheCSVHasEachTablesCost(t *testing.T) {
	row := ledger.Row{Table: "lake/t", DriftKnown: true, PhysicalBytes: 3 << 30, LogBytes: 1 << 30, DriftBytes: 1 << 30}
	says(t, pageOf(t, nil, row), "/tables?format=csv", http.StatusOK, ",MonthlyCost,DriftCost\n", ",0.08,0.02\n")
}

func TestRemediesCanBePasted(t *testing.T) {
	row := ledger.Row{Account: "acme", Table: "lake/a`b", Status: "blocked", Reason: "why", Blockers: "bad-retention,unknown-feature", Attention: "blocked"}
	const table = "delta.`abfss://lake@acme.dfs.core.windows.net/a``b`"
	says(t, pageOf(t, nil, row), "", http.StatusOK, "<code>VACUUM "+table+";</code>", "To quiet it",
		"<code>ALTER TABLE "+table+" SET TBLPROPERTIES (&#39;delta.deletedFileRetentionDuration&#39; = &#39;interval 7 days&#39;);</code>")
	row.Status, row.Blockers, row.Attention = "ok", "", "pin-at-risk"
	says(t, pageOf(t, nil, row), "", http.StatusOK, "<b>Warning</b>: why.", "!<b>ok")
}

func TestMetrics(t *testing.T) {
	const odd = `{account="other",table="raw/a\"b\\c\nd"}`
	says(t, pageOf(t, nil, madeRows()...), "/metrics", http.StatusOK,
		"# TYPE deltaledger_drift_bytes gauge\n", "\ndeltaledger_drift_bytes{account=\""+longAccount+"\",table=\"lake/sales/zamówienia\"} 3000000000\n",
		"deltaledger_physical_bytes"+odd+" 70000000000\n", "deltaledger_attention"+odd+" 1\n", "deltaledger_drift_known"+odd+" 0\n", "!deltaledger_drift_bytes"+odd,
		`zamówienia",owner="Sales",status="ok",mode="delete",attention="delete-failed"} 1`)
}

func TestAProblemIsAPageWithAWayBack(t *testing.T) {
	h := pageOf(t, nil)
	says(t, h, "/table?account=a&table=lake/ordrs&sort=name&code=k", http.StatusNotFound, "<h1>No such table", "<code>deltaledger sync lake/ordrs</code>", `id="back" href="/api/drift?code=k&amp;sort=name"`)
	says(t, h, "/elsewhere", http.StatusNotFound, "<h1>No such page")
	down := pageOf(t, func(context.Context, intercept.Call) intercept.Fault { return intercept.Reject })
	says(t, down, "?q=x", http.StatusServiceUnavailable, "ServerBusy", `href="/api/drift?q=x">Try again`)
	says(t, down, "/tables", http.StatusServiceUnavailable, "ServerBusy", "!<html")
}

func TestALedgerThatHangsIsReportedWithinSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovery := time.Now().Add(12 * time.Second)
		h := pageOf(t, func(ctx context.Context, _ intercept.Call) intercept.Fault {
			if time.Now().After(recovery) {
				return intercept.None
			}
			<-ctx.Done()
			return intercept.Reject
		}, madeRows()...)
		for _, path := range []string{"", "/table?account=a&table=lake/t"} {
			began := time.Now()
			if says(t, h, path, http.StatusServiceUnavailable, "no answer within 8 seconds", "Try again"); time.Since(began) != 8*time.Second {
				t.Errorf("the answer took %v", time.Since(began))
			}
		}
		says(t, h, "", http.StatusOK, "journal")
		time.Sleep(time.Hour) // for the abandoned read to end
	})
}

func TestThePageShowsAndSearchesNames(t *testing.T) {
	rows := madeRows()
	rows[2].Name = "main.shop.<Refunds>"
	says(t, pageOf(t, nil, rows...), "?q=shop.<refunds", http.StatusOK, "main.shop.&lt;Refunds&gt;</a>", "lake/sales/returns", "the 1 of 4 tables")
}
