package search_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sort"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/search"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	commit  = "/_delta_log/00000000000000000000.json"
	offsets = "/offsets/0"
)

// lake lists in the order of either kind of account. As with a hierarchical
// namespace, a listing fails when it has to enter a closed folder.
type lake struct {
	blobstore.Reader
	slashFirst bool
	pageSize   int
	closed     map[string]int // a folder's status

	keys     []string
	requests int
	returned []string
}

func (l *lake) key(name string) string {
	if l.slashFirst {
		return strings.ReplaceAll(name, "/", "\x01")
	}
	return name
}

func (l *lake) put(names ...string) *lake {
	for _, name := range names {
		l.keys = append(l.keys, l.key(name))
	}
	slices.Sort(l.keys)
	l.keys = slices.Compact(l.keys)
	return l
}

func (l *lake) List(_ context.Context, query blobstore.Query) (page blobstore.Page, _ error) {
	l.requests++
	if status := l.closed[query.Prefix[:strings.LastIndexByte(query.Prefix, '/')+1]]; status != 0 {
		return page, auth.Refused("list", status, "")
	}
	limit := min(cmp.Or(query.Limit, blobstore.MaxPageSize), cmp.Or(l.pageSize, blobstore.MaxPageSize))
	prefix := l.key(query.Prefix)
	for i := sort.SearchStrings(l.keys, max(prefix, query.Marker)); i < len(l.keys) && strings.HasPrefix(l.keys[i], prefix); {
		if len(page.Blobs)+len(page.Folders) == limit {
			page.Marker = l.keys[i]
			break
		}
		name := strings.ReplaceAll(l.keys[i], "\x01", "/")
		if slash := strings.IndexByte(name[len(prefix):], '/'); query.Shallow && slash >= 0 {
			folder := name[:len(prefix)+slash+1]
			page.Folders, i = append(page.Folders, folder), sort.SearchStrings(l.keys, l.key(folder)+"\xff")
			continue
		}
		for folder, status := range l.closed {
			if strings.HasPrefix(name, folder) && len(folder) > len(prefix) {
				return blobstore.Page{}, auth.Refused("list", status, "")
			}
		}
		page.Blobs, l.returned, i = append(page.Blobs, blobstore.Blob{Name: name}), append(l.returned, name), i+1
	}
	slices.Reverse(page.Blobs)
	slices.Reverse(page.Folders)
	return page, nil
}

func (l *lake) root() blobstore.Root { return blobstore.NewRoot(l, address.Of("memory", "lake")) }

type outcome struct {
	tables, streams []string
	denied          map[string]bool // by unlisted prefix
}

// walk resumes from the cursor after every request, and calls between.
func walk(t rig.T, root blobstore.Root, followed map[string]int64, between func()) outcome {
	t.Helper()
	got, cursor := outcome{denied: map[string]bool{}}, ""
	for range 100_000 {
		w, err := search.Resume(root, followed, cursor)
		if err != nil {
			t.Fatalf("%v", err)
		}
		if w.Done() {
			got.tables, got.streams = distinct(got.tables), distinct(got.streams)
			return got
		}
		found, err := w.Next(context.Background())
		if err != nil || w.Cursor() == cursor || len(w.Cursor()) >= 30_000 {
			t.Fatalf("the cursor went from %d to %d bytes: %v", len(cursor), len(w.Cursor()), err)
		}
		cursor, got.tables, got.streams = w.Cursor(), append(got.tables, found.Tables...), append(got.streams, found.Streams...)
		for _, part := range found.Unlisted {
			got.denied[part.Prefix] = part.Denied
		}
		if between != nil {
			between()
		}
	}
	t.Fatalf("the search never ends")
	return got
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func expect(t rig.T, what string, got []string, want ...string) {
	t.Helper()
	if want = distinct(want); !slices.Equal(got, want) {
		t.Fatalf("the %s are %.60q, want %.60q", what, got[:min(len(got), 20)], want[:min(len(want), 20)])
	}
}

func TestOnAzurite(t *testing.T) {
	r, _ := rig.OnAzurite(t)
	tables := []string{"sales/orders-copy", "sales/orders_é", "sales/orders_è", "sandbox/a b%20", "sandbox/a b%20/inner"}
	streams := []string{"jobs/x", "sandbox/a b%20/_checkpoint"}
	for _, table := range append(tables, "sales/orders", "sales/orders/inner") {
		r.Put(table+commit, nil)
	}
	for _, folder := range append(streams, "sales/orders/_checkpoint") {
		r.Put(folder+offsets, nil)
	}
	r.Put("raw/_delta_log/notes.txt", nil)
	r.Put("raw/offsets/latest", nil)
	got := walk(t, r.Root(""), map[string]int64{"sales/orders": 3}, nil)
	expect(t, "tables", got.tables, tables...)
	expect(t, "streams", got.streams, streams...)
}

func TestAnyLakeIsSearchedInFull(t *testing.T) {
	part := rapid.SampledFrom([]string{"a", "a-b", "a.c", "ab", "b", "é", "è"})
	path := rapid.Map(rapid.SliceOfN(part, 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
	rapid.Check(t, func(t *rapid.T) {
		paths := func(label string, most int) []string { return rapid.SliceOfN(path, 0, most).Draw(t, label) }
		l := &lake{slashFirst: rapid.Bool().Draw(t, "hierarchical"), pageSize: rapid.IntRange(1, 8).Draw(t, "page"), closed: map[string]int{}}
		tables, streams, followed := paths("tables", 20), paths("streams", 20), map[string]int64{}
		var leftOut []string
		for _, table := range paths("followed", 5) {
			followed[table], leftOut = 1, append(leftOut, table+"/")
			l.put(table + commit)
		}
		for _, table := range tables {
			l.put(table + commit)
		}
		for _, folder := range streams {
			l.put(folder + offsets)
		}
		for _, folder := range paths("closed", 2) {
			l.closed[folder+"/"] = http.StatusForbidden
		}
		passing := paths("folders that come and go", 30)
		got := walk(t, l.root(), followed, func() {
			l.keys = slices.DeleteFunc(l.keys, func(key string) bool { return strings.HasSuffix(key, "tmp") })
			if len(passing) > 0 {
				l.put(passing[l.requests%len(passing)] + "0/tmp")
			}
		})
		under := func(prefixes []string) func(string) bool {
			return func(name string) bool {
				return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name+"/", prefix) })
			}
		}
		if i := slices.IndexFunc(l.returned, under(leftOut)); i >= 0 {
			t.Fatalf("it listed %s, in a followed table", l.returned[i])
		}
		for prefix, denied := range got.denied {
			if l.closed[prefix] == 0 || !denied {
				t.Fatalf("it gave up on %q", prefix)
			}
		}
		unlisted := under(slices.Collect(maps.Keys(got.denied)))
		visible := func(paths []string) []string { return slices.DeleteFunc(paths, unlisted) }
		expect(t, "tables", visible(got.tables), visible(slices.DeleteFunc(tables, under(leftOut)))...)
		expect(t, "streams", visible(got.streams), visible(slices.DeleteFunc(streams, under(leftOut)))...)
	})
}

func TestADenialIsToldFromAFailureAndNeitherHidesTheRest(t *testing.T) {
	l := &lake{slashFirst: true, closed: map[string]int{"x/hr/": http.StatusForbidden, "x/hot/": http.StatusServiceUnavailable}}
	got := walk(t, l.put("a"+commit, "x/hr/t"+commit, "x/hot/t"+commit, "x/home"+commit, "z"+offsets).root(), nil, nil)
	expect(t, "tables", got.tables, "a", "x/home")
	expect(t, "streams", got.streams, "z")
	if !maps.Equal(got.denied, map[string]bool{"x/hr/": true, "x/hot/": false}) {
		t.Errorf("the unlisted parts are %v", got.denied)
	}
}

func TestTheFolderOfAFollowedTableIsSearchedUnderClosedOnes(t *testing.T) {
	l := &lake{slashFirst: true, closed: map[string]int{"": http.StatusForbidden, "teams/": http.StatusForbidden}}
	got := walk(t, l.put("teams/sales/orders"+commit, "teams/sales/clone"+commit).root(), map[string]int64{"teams/sales/orders": 1}, nil)
	expect(t, "tables", got.tables, "teams/sales/clone")
	expect(t, "unlisted parts", slices.Sorted(maps.Keys(got.denied)), "", "teams/")
}

func TestAFollowedTableAtTheRootLeavesNothingToSearch(t *testing.T) {
	l := new(lake).put(commit[1:], "inner"+commit)
	if walk(t, l.root(), map[string]int64{"": 2}, nil); l.requests > 0 {
		t.Errorf("it took %d requests", l.requests)
	}
	expect(t, "tables", walk(t, l.root(), nil, nil).tables, "", "inner")
}

func TestTheCursorStaysSmall(t *testing.T) {
	for name, layout := range map[string]func(i int) string{
		"wide":       func(i int) string { return fmt.Sprintf("db%04d/", i) },
		"long names": func(i int) string { return fmt.Sprintf("%s%04d/", strings.Repeat("<", 900), i%40) },
		"deep":       func(i int) string { return strings.Repeat("z/", i%400) },
	} {
		t.Run(name, func(t *testing.T) {
			followed := map[string]int64{}
			var clones, names []string
			for i := range 1000 {
				followed[layout(i)+"t"], clones = 0, append(clones, layout(i)+"clone")
				names = append(names, layout(i)+"t"+commit, layout(i)+"clone"+commit)
			}
			expect(t, "tables", walk(t, new(lake).put(names...).root(), followed, nil).tables, clones...)
		})
	}
}

func TestSmallTablesAreListedPastOnlyToSaveHundredsOfRequests(t *testing.T) {
	const folders = 10_000
	for _, c := range []struct {
		every, requests int
		size            int64
		passes          bool
	}{{5000, 70, 1, false}, {10, 20, 1, true}, {100, 1900, 1e6, false}} {
		followed := map[string]int64{}
		var names, tables []string
		for i := range folders {
			folder := fmt.Sprintf("d%04d", i)
			if names = append(names, folder+commit); i%c.every == 0 {
				followed[folder] = c.size
			} else {
				tables = append(tables, folder)
			}
		}
		l := new(lake).put(names...)
		expect(t, "tables", walk(t, l.root(), followed, nil).tables, tables...)
		if passes := slices.Contains(l.returned, "d5000"+commit); passes != c.passes || l.requests > c.requests {
			t.Errorf("%+v: %d requests; listed a followed table: %v", c, l.requests, passes)
		}
	}
}

func TestAnInterruptionLosesNothing(t *testing.T) {
	w, _ := search.Resume(new(lake).put("t"+commit).root(), nil, "")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := w.Next(ended); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	found, _ := w.Next(t.Context())
	if expect(t, "tables", found.Tables, "t"); !w.Done() || w.Listed() != 1 {
		t.Errorf("it stands at %s", w.Cursor())
	}
}

func TestADamagedCursorIsNotTakenForTheEnd(t *testing.T) {
	for _, cursor := range []string{`{"Todo":[{"p":"a`, "sales/orders/", "null", "{}"} {
		if _, err := search.Resume(new(lake).root(), nil, cursor); err == nil {
			t.Errorf("%s was accepted", cursor)
		}
	}
}

// BenchmarkAMillionBlobs searches 100,000 folders outside any table, beside 20 followed tables, and resumes after every request.
func BenchmarkAMillionBlobs(b *testing.B) {
	for name, folder := range map[string]func(i int) string{
		"side by side": func(i int) string { return fmt.Sprintf("f%05d", i) },
		"three deep":   func(i int) string { return fmt.Sprintf("raw/%02d/%02d/%d", i/1000, i/10%100, i%10) },
	} {
		b.Run(name, func(b *testing.B) {
			followed := map[string]int64{}
			var names []string
			for i := range 1_000_000 {
				names = append(names, fmt.Sprintf("%s/%d.json", folder(i/10), i%10))
				if table := folder(i/10) + "-table"; i%50_000 == 0 {
					names, followed[table] = append(names, table+commit), 1e6
				}
			}
			l := new(lake).put(append(names, "zz/clone"+commit)...)
			for b.Loop() {
				l.requests, l.returned = 0, nil
				expect(b, "tables", walk(b, l.root(), followed, nil).tables, "zz/clone")
			}
			if b.ReportMetric(float64(l.requests), "requests"); l.requests >= 1000 {
				b.Errorf("it took %d requests", l.requests)
			}
		})
	}
}
