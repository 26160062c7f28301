package page_test

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/handler"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/dev/funchost"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/page"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	key     = "k+y/==&1"
	code    = "code=k%2By%2F%3D%3D%261"
	hostile = `x/<img src=x onerror="document.title='hit'">`
)

// serve puts the handler behind a host that asks for the function key.
func serve(t *testing.T, e *engine.Engine) string {
	host, err := funchost.StartLocal(handler.New(e), "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = host.Close() })
	host.Key = key
	return host.URL + "/api/drift"
}

// busyLake is twelve days of a few tables in every condition.
func busyLake(r *rig.Rig) *engine.Engine {
	e := r.Engine(settings.Text{Mode: "delete", Exclude: "*/web/**"}, nil)
	written := 0
	write := func(table *rig.Table, operation string, megabytes int64) {
		var actions []devlake.Action
		if operation != "WRITE" {
			for _, add := range table.Live {
				actions = append(actions, table.Tombstone(add.Path, nil))
			}
		}
		written++
		add := rig.Add(fmt.Sprintf("part-%d.parquet", written), nil)
		add.Add.Size = megabytes * 1e6
		r.PutFiller(table.Prefix()+add.Add.Path, add.Add.Size)
		table.Commit(operation, append(actions, add)...)
	}
	orders, clicks, books, stock := r.NewTable("sales/orders"), r.NewTable("web/clicks"), r.NewTable("finance/journal"), r.NewTable("ops/inventory")
	for day := range int64(12) {
		write(orders, "WRITE", 60)
		if day%3 == 1 {
			r.Deliver(e)
			r.Skip(6 * time.Hour)
			write(orders, "OPTIMIZE", 60*(day+1))
		}
		if day%2 == 0 {
			write(clicks, "MERGE", 400)
			write(stock, "WRITE", 150)
		}
		if day == 6 {
			write(books, "WRITE", 500)
			write(books, "MERGE", 520)
			r.PutFiller("web/clicks/failed.parquet", 350e6)
			r.PutFiller("ops/inventory/export.csv", 200e6)
		}
		r.Deliver(e)
		r.Skip(rig.Day)
		r.Sweep(e)
	}
	const policy = `{rules: [{tables: "*/finance/**", owner: finance}, {tables: ["*/sales/**", "*/web/**"], owner: commerce}]}`
	_, _, err := e.ApplyPolicy(context.Background(), []byte(policy), "ann", false)
	r.Must(err)
	r.Sweep(e)
	_, err = e.Hold(context.Background(), schema.Order{By: "ann", Account: books.Account, Tables: books.String(), Reason: "year-end audit"})
	r.Must(err)
	return e
}

func get(t *testing.T, url string, status int) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		t.Fatalf("%s gave %s, %v: %s", url, response.Status, err, body)
	}
	return string(body)
}

func TestTheAPIAndThePages(t *testing.T) {
	r, _ := rig.OnAzurite(t)
	e := busyLake(r)
	r.NewTable(hostile).Write()
	r.Deliver(e)
	root := serve(t, e)
	get(t, root, http.StatusUnauthorized)

	var rows []ledger.Row
	r.Must(json.Unmarshal([]byte(get(t, root+"/tables?"+code, http.StatusOK)), &rows))
	if len(rows) != 5 || !strings.HasSuffix(rows[0].Table, "web/clicks") || rows[0].DriftBytes != 2350e6 || rows[0].ReclaimableBytes != 800e6 {
		t.Errorf("the JSON is %+v", rows)
	}
	cells, err := csv.NewReader(strings.NewReader(get(t, root+"/tables?format=csv&status=blocked&"+code, http.StatusOK))).ReadAll()
	if r.Must(err); len(cells) != 2 || cells[0][1] != "Table" || !strings.HasSuffix(cells[1][1], "finance/journal") {
		t.Errorf("the CSV is %q", cells)
	}
	get(t, root+"/tables?format=xml&"+code, http.StatusBadRequest)
	get(t, root+"/table?account=a&table=none&"+code, http.StatusNotFound)

	if lake := get(t, root+"?"+code, http.StatusOK); strings.Contains(lake, "<img") || !strings.Contains(lake, "year-end audit") || strings.Contains(lake, "ZgotmplZ") {
		t.Errorf("the lake's page is %s", lake)
	}
	table := get(t, root+"/table?account=devstoreaccount1&table="+r.Container.At("sales/orders").String()+"&"+code, http.StatusOK)
	for _, text := range []string{`<i class="optimize" style`, `<i class="vacuum" style`, "kept for time travel until", "Day (UTC)"} {
		if !strings.Contains(table, text) {
			t.Errorf("the table's page lacks %q", text)
		}
	}
}

func tablePage(t *testing.T, e *engine.Engine, table *rig.Table, texts ...string) {
	t.Helper()
	says(t, page.New(e.Deps, e.Settings.Prices), "/table?"+url.Values{"account": {strings.ToUpper(table.Account)}, "table": {table.String()}}.Encode(), http.StatusOK, texts...)
}

func TestHoldsPinsAndTheOwner(t *testing.T) {
	r, _ := rig.InMemory(t)
	e, table := r.Engine(settings.Text{Mode: "delete"}, nil), r.NewTable("finance/my books")
	table.Write("pinned.parquet")
	table.Rewrite("MERGE", []string{"pinned.parquet"}, []string{"live.parquet"})
	r.Deliver(e)
	tablePage(t, e, table, "Day (UTC)", "Next vacuum", "as they become reclaimable", "!Holds and pins")

	_, _, err := e.ApplyPolicy(t.Context(), []byte(`{rules: [{tables: "*/finance/**", owner: accounts}]}`), "ann", false)
	r.Must(err)
	_, err = e.Pin(t.Context(), table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.VersionPin, Name: "month end", Reason: "<closing>", By: "ann"}})
	r.Must(err)
	r.Sweep(e)
	release := "<code>deltaledger release &#39;" + table.String() + "&#39; --name=&#39;month end&#39;</code>"
	tablePage(t, e, table, "<b>Pin month end</b> keeps the files of version 0: &lt;closing&gt;.", "by ann", release, `owner=accounts">accounts</a>`, "!Day (UTC)", "!Next vacuum")
	r.Skip(8 * rig.Day)
	r.Sweep(e)
	tablePage(t, e, table, "1.0 kB is held", "!Day (UTC)")

	table.Rewrite("MERGE", []string{"live.parquet"}, []string{"new.parquet"})
	r.Deliver(e)
	_, err = e.Hold(t.Context(), schema.Order{Tables: "*/finance/**", Name: "case-114", Reason: "litigation"})
	r.Must(err)
	tablePage(t, e, table, "<b>Hold case-114</b> keeps every file of the tables that match */finance/**: litigation.", "<code>deltaledger release --name=case-114</code>",
		"The app deletes nothing here while the table is blocked", "!as they become reclaimable", "!Day (UTC)", "!`")
}

func TestThePageNamesTheCauseOfADryRun(t *testing.T) {
	for want, text := range map[string]settings.Text{
		"<code>VACUUM_MODE</code> is dry-run. To let":        {},
		"<code>VACUUM_EXCLUDE</code> matches. To let":        {Mode: "delete", Exclude: "*/t"},
		"<code>VACUUM_INCLUDE</code> does not match. To let": {Mode: "delete", Include: "*/other"},
		"the policy&#39;s rule 2 says so. To let":            {Mode: "delete"},
	} {
		r, _ := rig.InMemory(t)
		e, table := r.Engine(text, nil), r.NewTable("t")
		table.Write("a.parquet", "b.parquet")
		table.Remove("a.parquet")
		if strings.Contains(want, "policy") {
			_, _, err := e.ApplyPolicy(t.Context(), []byte(`{rules: [{tables: "*/t", owner: ann}, {tables: "*/t", mode: dry-run}]}`), "ann", false)
			r.Must(err)
		}
		r.Deliver(e)
		r.Skip(8 * rig.Day)
		r.Sweep(e)
		command := "<code>deltaledger vacuum " + table.String() + "</code>"
		if refused := text.Exclude != "" || strings.Contains(want, "policy"); refused {
			command = "!" + command
		}
		tablePage(t, e, table, "dry run, because "+want, command)
	}
}

func TestTheLastPlanIsShownOnlyWhileItHolds(t *testing.T) {
	for name, overtake := range map[string]func(*engine.Engine, *rig.Table) error{
		"a hold": func(e *engine.Engine, table *rig.Table) error {
			_, err := e.Hold(t.Context(), schema.Order{Account: table.Account, Tables: table.String(), Reason: "audit"})
			return err
		},
		"a pin": func(e *engine.Engine, table *rig.Table) error {
			_, err := e.Pin(t.Context(), table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.VersionPin, Name: "first"}})
			return err
		},
		"a vacuum": func(e *engine.Engine, table *rig.Table) error {
			_, err := e.Vacuum(t.Context(), table.Table, engine.Request{Options: vacuum.Options{Delete: true}})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := rig.InMemory(t)
			e, table := r.Engine(settings.Text{}, nil), r.NewTable("t")
			table.Write("a.parquet", "b.parquet")
			table.Remove("a.parquet")
			r.Deliver(e)
			r.Skip(8 * rig.Day)
			r.Sweep(e)
			tablePage(t, e, table, "found 1 file")
			r.Must(overtake(e, table))
			tablePage(t, e, table, "!The last plan", "!To reclaim")
		})
	}
}

func TestAnUnreadableTableIsNotChartedAsWaste(t *testing.T) {
	r, _ := rig.InMemory(t)
	e, table := r.Engine(settings.Text{}, nil), r.NewTable("t")
	table.Protocol = &devlake.Protocol{MinReaderVersion: 9, MinWriterVersion: 9}
	table.Write("a.parquet")
	r.Deliver(e)
	r.Skip(time.Hour)
	tablePage(t, e, table, `<path id="unknown"`, `!<path id="drift"`, "<td>unknown<td>1.0 kB")

	broken := r.NewTable("broken") // for a day, and then mended
	broken.Write("a.parquet")
	r.Deliver(e)
	r.Skip(time.Hour)
	r.Put(broken.Prefix()+devlake.CommitPath(1), []byte("not JSON"))
	r.Deliver(e)
	r.Skip(25 * time.Hour)
	r.Sweep(e)
	r.Skip(time.Hour)
	tablePage(t, e, broken, `<path id="unknown"`, `!<path id="drift"`)
	r.Remove(broken.Prefix() + devlake.CommitPath(1))
	r.Deliver(e)
	r.Skip(25 * time.Hour)
	r.Sweep(e)
	tablePage(t, e, broken, "1.0 kB live", `!<path id="drift"`)
}

func TestAMissingFileIsChartedWhenItWent(t *testing.T) {
	r, _ := rig.InMemory(t)
	e, table := r.Engine(settings.Text{}, nil), r.NewTable("t")
	table.Meta.Configuration["delta.deletedFileRetentionDuration"] = "for ever" // so it needs attention already
	table.Write("a.parquet", "b.parquet")
	r.Deliver(e)
	r.Skip(2 * time.Hour)
	r.Remove("t/a.parquet")
	r.Deliver(e)
	went := "<tr><td>" + classify.Moment(r.Now()) + "<td>missing<td>1.0 kB<td>1.0 kB"
	for _, wait := range []time.Duration{3 * time.Hour, 2 * rig.Day} { // before a relist, and after
		r.Skip(wait)
		r.Sweep(e)
		tablePage(t, e, table, "Missing (1 file)</dt><dd>1.0 kB", went, `<i class="missing" style`, "!<td>now")
	}
	table.Meta.Configuration["delta.deletedFileRetentionDuration"] = "interval 7 days"
	table.Commit("SET TBLPROPERTIES", devlake.Action{MetaData: table.Meta})
	r.Deliver(e)
	tablePage(t, e, table, went, "<code>deltaledger undelete "+table.String()+"</code>")
}

func TestThePageStaysSmallAtTenThousandTables(t *testing.T) {
	r, _ := rig.InMemory(t)
	var calls intercept.Recorder
	e := r.Engine(settings.Text{}, calls.Hook)
	for i := range 10_000 {
		_, err := e.Ledger.RequestWork(t.Context(), r.Container.At(fmt.Sprintf("t%05d", i)), schema.PendingWork{Reconcile: true})
		r.Must(err)
	}
	root := serve(t, e)
	calls.Take()
	began := time.Now()
	first := get(t, root+"?"+code, http.StatusOK)
	t.Logf("the first page took %v, and has %d bytes", time.Since(began), len(first))
	last := get(t, root+"?sort=name&page=999&"+code, http.StatusOK)
	if requests := len(calls.Take()); len(first) > 150_000 || !strings.Contains(last, "t09999") || requests != 10 {
		t.Errorf("two pages took %d requests, and the first has %d bytes", requests, len(first))
	}
}

func TestThePolicyIsBlamedOnlyForItsOwnTables(t *testing.T) {
	r, _ := rig.InMemory(t)
	e, ruled := r.Engine(settings.Text{}, nil), r.NewTable("ruled")
	ruled.Write("a.parquet")
	r.NewTable("free").Write("a.parquet")
	_, _, err := e.ApplyPolicy(t.Context(), []byte(`{rules: [{tables: "*/ruled", mode: dry-run}]}`), "ann", false)
	r.Must(err)
	r.Deliver(e)
	e = r.Engine(settings.Text{Mode: "delete"}, nil)
	_, err = e.Sweep(t.Context()) // and its jobs have yet to run
	r.Must(err)
	lake := page.New(e.Deps, e.Settings.Prices)
	says(t, lake, "", http.StatusOK, "in 1 table: dry run, because the policy says so", "in 1 table: dry run, until")

	pasted := "abfss://" + ruled.Container + "@" + ruled.Account + ".dfs.core.windows.net/ruled/"
	says(t, lake, "/tables?q="+url.QueryEscape(pasted), http.StatusOK, `/ruled"`, `!/free"`)
}
