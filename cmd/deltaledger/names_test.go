package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/catalog"
	"github.com/deltaledger/deltaledger/internal/testkit/unity"
	"github.com/deltaledger/deltaledger/ledger"
)

func TestTablesGoByTheirNames(t *testing.T) {
	const token = "secret-token"
	bare := newShell(t).with(noFloor)
	lake := bare.Container.Container
	orders, managed := bare.dueTable("t1", "a.parquet"), bare.dueTable("t2", "a.parquet")
	described := bare.NewTable("t3")
	described.Meta.Name = "from_the_log"
	described.Write("live.parquet")
	server := unity.Start(t, catalog.TableAt(orders.Table, "main.sales.orders", false), catalog.TableAt(managed.Table, "main.eu.orders", true))
	s := bare.with("CATALOG="+server.URL, "CATALOG_TOKEN="+token)

	bare.says(2, "drift sales.orders", "location", "DESCRIBE DETAIL sales.orders")
	bare.says(2, "inspect sales.orders", "DESCRIBE DETAIL sales.orders")
	bare.says(0, "inspect "+described.String()+" --json", `"Name": "from_the_log"`)

	// Until the catalog has been read, any table may be a managed one.
	server.Fail(http.StatusServiceUnavailable)
	s.says(3, "vacuum "+managed.String(), "never been read")
	server.Intercept(nil)
	s.says(0, "sync "+lake, "main.sales.orders", "from_the_log")
	if row := document[ledger.Row](s, 0, "drift", "EU.orders"); row.Table != managed.String() || row.Name != "main.eu.orders" || row.Blockers != "catalog-managed" {
		t.Errorf("the managed table is %+v", row)
	}
	s.says(3, "vacuum main.eu.orders", "the catalog manages")
	bare.says(3, "vacuum "+managed.String(), "the catalog manages")
	s.says(0, "inspect eu.orders --json", `"Name": "main.eu.orders"`, "catalog-managed")
	s.says(0, "scan "+lake+" --json", `"Name": "main.eu.orders"`, "catalog-managed")
	s.says(0, "versions sales.orders", "is at version 1")
	s.says(0, "plan sales.orders", "main.sales.orders", "1 file")
	s.says(2, "drift orders", "fits 2 tables")
	s.says(2, "drift sales.typo", "has no table")
	for _, command := range []string{"inspect", "versions"} {
		s.with("COMP_LINE=deltaledger "+command+" main.s").says(0, "", "main.sales.orders")
		s.with("COMP_LINE=deltaledger "+command+" "+lake).says(0, "", orders.String())
	}

	before := server.Requests.Load()
	for _, command := range []string{"drift", "inspect", "vacuum --dry-run", "files"} {
		s.says(0, command+" "+orders.String())
	}
	if asked := server.Requests.Load() - before; asked != 0 {
		t.Errorf("commands that were given a path asked the catalog %d times", asked)
	}

	server.Fail(http.StatusServiceUnavailable)
	for _, command := range []string{"sync " + lake, "vacuum sales.orders"} {
		stdout, stderr := s.run(0, strings.Fields(command)...)
		if !strings.Contains(stderr, "last names") || strings.Contains(stdout+stderr, token) {
			t.Errorf("%s in an outage says:\n%s%s", command, stdout, stderr)
		}
	}
	s.stores(orders, "live.parquet")
	s.stores(managed, "a.parquet", "live.parquet")
	s.says(0, "audit sales.orders", "main.sales.orders")

	s.Put("names.csv", []byte("table_catalog;table_schema;table_name;storage_path;table_type\r\nmain;eu;renamed;"+managed.String()+";EXTERNAL\r\n"))
	s = s.with("CATALOG=" + lake + "/names.csv")
	s.says(0, "vacuum renamed", "Deleted 1 file")
	if row := document[ledger.Row](s, 0, "drift", orders.String()); row.Name != "" {
		t.Errorf("a table that the file lacks is still called %q", row.Name)
	}
}

func TestFilesListsWhatIsHeld(t *testing.T) {
	s := newShell(t).with(noFloor)
	table := s.dueTable("t", "pinned.parquet")
	table.Write("free.parquet")
	table.Remove("free.parquet")
	s.says(0, "sync "+table.String())
	s.says(0, "pin "+table.String()+" --name first --version 0")
	if stdout, _ := s.run(0, "files", table.String(), "--state", "held", "--csv"); strings.Count(stdout, "\n") != 2 || !strings.Contains(stdout, "pinned.parquet") {
		t.Errorf("under a pin, the held files are:\n%s", stdout)
	}
	s.says(0, "hold "+table.String()+" --reason audit")
	s.says(0, "files "+table.String()+" --state held", "pinned.parquet", "free.parquet")
}
