//go:build conformance

package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/catalog"
	"github.com/deltaledger/deltaledger/internal/dev/azurite"
)

// TestUnityCatalog reads names from the open-source server.
func TestUnityCatalog(t *testing.T) {
	server := startUnity(t)
	var want []catalog.Table
	register := func(name, path string) {
		table := catalog.Table{Name: name, Location: "abfss://lake@acme.dfs.core.windows.net/" + path, Type: "EXTERNAL"}
		parts := strings.Split(name, ".")
		server.create(t, "tables", securable{
			Catalog: parts[0], Schema: parts[1], Name: parts[2], Type: table.Type, Format: "DELTA", Location: table.Location,
			Columns: json.RawMessage(`[{"name": "id", "position": 0, "nullable": true, "type_name": "LONG", "type_text": "bigint",
				"type_json": "{\"name\":\"id\",\"type\":\"long\",\"nullable\":true,\"metadata\":{}}"}]`),
		})
		want = append(want, table)
	}
	for _, name := range []string{"dev", "main"} {
		server.create(t, "catalogs", securable{Name: name})
		server.create(t, "schemas", securable{Catalog: name, Name: "sales"})
		server.create(t, "schemas", securable{Catalog: name, Name: "unused"})
		register(name+".sales.orders", name+"/orders")
	}
	register("main.sales.Refunds", "main/all%20refunds")
	for i := range 110 { // a page holds 100
		register(fmt.Sprint("main.sales.t", i), fmt.Sprint("main/t", i))
	}

	place, err := catalog.ParsePlace(string(server), nil)
	must(t, err)
	source := catalog.Open(place, "", blobstore.Lake{}, auth.NewClient(""))
	byName := func(a, b catalog.Table) int { return strings.Compare(a.Name, b.Name) }
	got, err := source.List(t.Context())
	must(t, err)
	slices.SortFunc(got, byName)
	slices.SortFunc(want, byName)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the list differs:\n%s", diff)
	}

	for ending, wantPaths := range map[catalog.Ending][]string{
		"main.sales.orders": {"main/orders"},
		"MAIN.Sales.Orders": {"main/orders"},
		"sales.orders":      {"dev/orders", "main/orders"},
		"Refunds":           {"main/all refunds"},
		"t109":              {"main/t109"},
		"main.sales.none":   nil,
		"none.sales.orders": nil,
		"none.orders":       nil,
	} {
		found, err := source.Find(t.Context(), ending)
		var paths []string
		for _, table := range found {
			root, _ := table.Address()
			paths = append(paths, root.Path)
		}
		if slices.Sort(paths); err != nil || !slices.Equal(paths, wantPaths) {
			t.Errorf("%s leads to %q (%v), want %q", ending, paths, err, wantPaths)
		}
	}
}

// unity is the address of a server.
type unity string

// securable is a catalog, a schema or a table.
type securable struct {
	Name     string          `json:"name"`
	Catalog  string          `json:"catalog_name,omitempty"`
	Schema   string          `json:"schema_name,omitempty"`
	Type     string          `json:"table_type,omitempty"`
	Format   string          `json:"data_source_format,omitempty"`
	Location string          `json:"storage_location,omitempty"`
	Columns  json.RawMessage `json:"columns,omitempty"`
}

// startUnity runs a server with an empty database, no credential and no name to resolve but localhost.
// It listens on every interface, and has no setting for that.
func startUnity(t *testing.T) unity {
	jars, dir := tool(t, "unity"), t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, "etc", "conf"), 0o700))
	for name, text := range map[string]string{
		"hosts":                         "127.0.0.1 localhost\n",
		"etc/conf/server.properties":    "server.authorization=disable\n",
		"etc/conf/hibernate.properties": "hibernate.connection.driver_class=org.h2.Driver\nhibernate.connection.url=jdbc:h2:mem:unity;DB_CLOSE_DELAY=-1\n",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	ports, err := azurite.FreePorts(1)
	must(t, err)
	var log bytes.Buffer
	process := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-Djdk.net.hosts.file=hosts", "-Duser.home="+dir,
		"-cp", filepath.Join(jars, "*"), "io.unitycatalog.server.UnityCatalogServer", "--port", fmt.Sprint(ports[0]))
	process.Dir, process.Env, process.Stdout, process.Stderr = dir, []string{"AWS_EC2_METADATA_DISABLED=true", "NO_GCE_CHECK=true"}, &log, &log
	must(t, process.Start())
	ended := make(chan struct{})
	go func() {
		_ = process.Wait() // it is killed when the test ends
		close(ended)
	}()
	t.Cleanup(func() { <-ended })
	for !azurite.Listening(ports[0]) {
		select {
		case <-ended:
			t.Fatalf("the server did not start:\n%s", &log)
		case <-time.After(100 * time.Millisecond):
		}
	}
	return unity(fmt.Sprint("http://127.0.0.1:", ports[0]))
}

func (u unity) create(t *testing.T, kind string, s securable) {
	body, err := json.Marshal(s)
	must(t, err)
	response, err := http.Post(string(u)+"/api/2.1/unity-catalog/"+kind, "application/json", bytes.NewReader(body))
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 != 2 {
		t.Fatalf("create %s: %s %.500s (%v)", body, response.Status, answer, err)
	}
}
