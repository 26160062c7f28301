package engine_test

import (
	"net/http"
	"testing"

	"github.com/deltaledger/deltaledger/internal/catalog"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/unity"
)

func TestTheAppFollowsTheCatalog(t *testing.T) {
	server := unity.Start(t)
	s := newScene(t, settings.Text{Mode: "delete", Catalog: server.URL})
	later := s.NewTable("later")
	named := func(name string, managed bool) {
		server.Set(catalog.TableAt(s.table.Table, name, managed), catalog.TableAt(later.Table, "main.sales.later", false))
	}
	wantRow := func(name, blockers string) {
		t.Helper()
		want(t, "the name", s.Row(s.table.Table).Name, name)
		want(t, "the blockers", s.Row(s.table.Table).Blockers, blockers)
	}
	s.table.Write("dead.parquet", "live.parquet")
	s.table.Remove("dead.parquet")
	named("main.sales.orders", true)

	server.Fail(http.StatusTooManyRequests)
	s.deliver()
	s.pass(8)
	s.wantStored("dead.parquet", "live.parquet")

	server.Intercept(nil)
	s.pass(0.1)
	wantRow("main.sales.orders", "catalog-managed")
	asked := server.Requests.Load()
	later.Write("a.parquet")
	s.deliver()
	s.pass(0.01)
	want(t, "the name of a new table", s.Row(later.Table).Name, "main.sales.later")
	want(t, "the catalog's requests for a commit and a timer", server.Requests.Load()-asked, 0)

	server.Fail(http.StatusServiceUnavailable)
	s.pass(2)
	wantRow("main.sales.orders", "catalog-managed")
	server.Intercept(nil)
	server.Set() // it may only be hidden from this caller
	s.pass(2)
	wantRow("main.sales.orders", "catalog-managed")
	s.wantStored("dead.parquet", "live.parquet")

	named("main.sales.renamed", false)
	s.pass(0.1)
	s.pass(0.1)
	wantRow("main.sales.renamed", "")
	s.wantStored("live.parquet")
	want(t, "who deleted it", s.why("dead.parquet").State, "deleted")
	partition, err := s.engine.Ledger.Open(t.Context(), s.table.Table)
	s.Must(err)
	for entry, err := range partition.Audit(t.Context(), "") {
		s.Must(err)
		want(t, "the way of the delete", entry.Via, schema.ViaApp)
	}
}
