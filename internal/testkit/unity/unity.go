// Package unity is a stand-in for a Unity Catalog's API, with the habits that a real one shows only now and then.
package unity

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deltaledger/deltaledger/internal/catalog"
)

const pageSize = 100

// Server answers with an empty page before each full one.
type Server struct {
	URL      string
	Requests atomic.Int64

	mu        sync.Mutex
	children  map[string][]item // by the parent's name; the catalogs are under ""
	tables    map[string]item
	intercept func(http.ResponseWriter, *http.Request) bool
}

type item struct {
	Name     string `json:"name"`
	Catalog  string `json:"catalog_name,omitempty"`
	Schema   string `json:"schema_name,omitempty"`
	Type     string `json:"table_type,omitempty"`
	Location string `json:"storage_location,omitempty"`
}

// Start serves the tables until the test ends.
func Start(t testing.TB, tables ...catalog.Table) *Server {
	s := new(Server)
	s.Set(tables...)
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	s.URL = listener.URL
	return s
}

// Set replaces the tables. Their names have three parts.
func (s *Server) Set(tables ...catalog.Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.children, s.tables = map[string][]item{}, map[string]item{}
	add := func(parent string, child item) {
		if !slices.Contains(s.children[parent], child) {
			s.children[parent] = append(s.children[parent], child)
		}
	}
	for _, table := range tables {
		parts := strings.Split(table.Name, ".")
		s.tables[table.Name] = item{parts[2], parts[0], parts[1], table.Type, table.Location}
		add("", item{Name: parts[0]})
		add(parts[0], item{Name: parts[1], Catalog: parts[0]})
		add(parts[0]+"."+parts[1], s.tables[table.Name])
	}
}

// Intercept has answer see each request first, one at a time, and report whether it answered. It may be nil.
func (s *Server) Intercept(answer func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = answer
}

// Fail answers every request with a status, and asks for the next try at once.
func (s *Server) Fail(status int) {
	s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Retry-After-Ms", "1")
		http.Error(w, "failed for "+r.Header.Get("Authorization"), status)
		return true
	})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Requests.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.intercept != nil && s.intercept(w, r) {
		return
	}
	query := r.URL.Query()
	kind, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/api/2.1/unity-catalog/"), "/")
	if table, found := s.tables[name]; found && kind == "tables" {
		_ = json.NewEncoder(w).Encode(table)
		return
	}
	if name != "" || !slices.Contains([]string{"catalogs", "schemas", "tables"}, kind) {
		http.NotFound(w, r)
		return
	}
	items := s.children[strings.TrimSuffix(query.Get("catalog_name")+"."+query.Get("schema_name"), ".")]
	var page struct {
		Catalogs []item `json:"catalogs,omitempty"`
		Schemas  []item `json:"schemas,omitempty"`
		Tables   []item `json:"tables,omitempty"`
		Next     string `json:"next_page_token,omitempty"`
	}
	number, _ := strconv.Atoi(query.Get("page_token")) // the first page has none
	start, end := number/2*pageSize, min((number+1)/2*pageSize, len(items))
	*map[string]*[]item{"catalogs": &page.Catalogs, "schemas": &page.Schemas, "tables": &page.Tables}[kind] = items[start:end]
	if end < len(items) {
		page.Next = strconv.Itoa(number + 1)
	}
	_ = json.NewEncoder(w).Encode(page)
}
