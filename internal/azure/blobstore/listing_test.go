package blobstore_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// orders are the ways in which storage may sort names, as keys that sort by their bytes.
var orders = map[string]func(string) string{
	"flat":         func(name string) string { return name },
	"hierarchical": func(name string) string { return strings.ReplaceAll(name, "/", "\x00") },
	"UTF-16":       func(name string) string { return strings.Trim(fmt.Sprintf("%04x", utf16.Encode([]rune(name))), "[]") },
}

// sortedLister lists names in a given order. One that ends in "=" is deleted, and one in "d" or a slash is a folder's own entry.
type sortedLister struct {
	names    []string
	key      func(string) string
	pageSize int
	// latency is the time of a request, which fails if more than capacity are under way.
	latency  func(blobstore.Query) time.Duration
	capacity int
	split    atomic.Bool

	mu                          sync.Mutex
	underWay, requests, refused int
}

func newSortedLister(names []string, order string, pageSize int) *sortedLister {
	key := orders[order]
	names = slices.SortedFunc(slices.Values(names), func(a, b string) int { return strings.Compare(key(a), key(b)) })
	return &sortedLister{names: slices.Compact(names), key: key, pageSize: pageSize, capacity: 1000, latency: func(blobstore.Query) time.Duration { return time.Second }}
}

func (s *sortedLister) List(ctx context.Context, query blobstore.Query) (page blobstore.Page, _ error) {
	s.mu.Lock()
	s.requests++
	if s.underWay >= s.capacity {
		s.refused++
		s.mu.Unlock()
		return page, auth.Refused("list", http.StatusServiceUnavailable, "ServerBusy")
	}
	s.underWay++
	s.mu.Unlock()
	time.Sleep(s.latency(query))
	s.mu.Lock()
	s.underWay--
	s.mu.Unlock()
	if strings.HasSuffix(query.Prefix, ".") || strings.ContainsAny(query.Prefix, "\\\uffff\ufffd") {
		return page, nil // as storage might, if it read the prefix in another way
	}
	next, _ := strconv.Atoi(query.Marker)
	next = max(next, sort.Search(len(s.names), func(i int) bool { return s.key(s.names[i]) >= s.key(query.Prefix) }))
	under := func(prefix string) bool { return next < len(s.names) && strings.HasPrefix(s.names[next], prefix) }
	room := s.pageSize
	if query.Shallow {
		room = max(room, 10)
	} else if query.Prefix != "" {
		s.split.Store(true)
	}
	for ; under(query.Prefix); room-- {
		if room == 0 {
			page.Marker = strconv.Itoa(next)
			break
		}
		name := s.names[next]
		if slash := strings.IndexByte(name[len(query.Prefix):], '/'); query.Shallow && slash >= 0 {
			folder := name[:len(query.Prefix)+slash+1]
			page.Folders = append(page.Folders, folder)
			next += sort.Search(len(s.names)-next, func(i int) bool { return !strings.HasPrefix(s.names[next+i], folder) })
			continue
		}
		switch page.Last, next = name, next+1; name[len(name)-1] {
		case '=':
			page.Retained = append(page.Retained, blobstore.Retained{Blob: blobstore.Blob{Name: name}})
		case 'd':
			page.Directories = append(page.Directories, blobstore.Blob{Name: name + "/", Unslashed: true})
		case '/':
			page.Directories = append(page.Directories, blobstore.Blob{Name: name})
		default:
			page.Blobs = append(page.Blobs, blobstore.Blob{Name: name})
		}
	}
	slices.Reverse(page.Blobs)
	return page, ctx.Err()
}

func namesOn(page blobstore.Page) (names []string) {
	for _, blob := range slices.Concat(page.Blobs, page.Directories) {
		if blob.Unslashed {
			blob.Name = strings.TrimSuffix(blob.Name, "/")
		}
		names = append(names, blob.Name)
	}
	for _, retained := range page.Retained {
		names = append(names, retained.Name)
	}
	return names
}

func TestAListingYieldsEveryNameOnce(t *testing.T) {
	// Some sort on either side of a slash, or differently in UTF-16, and some cannot stand in a prefix.
	piece := rapid.SampledFrom([]string{"a", "a", "b", "d", "d", "1", "0", "-", ".", "%", " ", "=", "/", "é", "è", "😀", "\ue000", "\uffff", "\ufffd", `\`})
	segment := rapid.Map(rapid.SliceOfN(piece, 1, 3), func(pieces []string) string { return strings.Join(pieces, "") })
	splits := 0
	rapid.Check(t, func(t *rapid.T) {
		segments := rapid.SliceOfN(segment, 3, 12).Draw(t, "segments")
		path := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(segments), 1, 4), func(parts []string) string { return strings.Join(parts, "/") })
		store := newSortedLister(rapid.SliceOfN(path, 30, 150).Draw(t, "names"),
			rapid.SampledFrom([]string{"flat", "hierarchical", "UTF-16"}).Draw(t, "order"), rapid.IntRange(1, 9).Draw(t, "page size"))
		seed, pagesPerJob := rapid.Int().Draw(t, "latencies"), rapid.SampledFrom([]int{3, 10, 1000}).Draw(t, "pages per job")
		store.latency = func(query blobstore.Query) time.Duration {
			return time.Duration(crc32.ChecksumIEEE(fmt.Append(nil, seed, query)))
		}
		focus := rapid.SampledFrom(append(segments, "", "", "")).Draw(t, "focus")
		rapid.SyncTest(t, func(t *rapid.T) {
			var got []string
			left := slices.Clone(store.names)
			listing := blobstore.NewListing(store, blobstore.ListingOptions{Pace: blobstore.Interactive()})
			for !listing.Done() {
				listing.Focus(focus)
				pages := 0
				for page, err := range listing.Pages(t.Context()) {
					if err != nil {
						t.Fatal(err)
					}
					names := namesOn(page)
					got, left = append(got, names...), slices.DeleteFunc(left, func(name string) bool { return slices.Contains(names, name) })
					for _, name := range left {
						if folder := name[:strings.LastIndexByte(name, '/')+1]; !listing.Expects(folder) {
							t.Fatalf("%q is still to come, but its folder counts as done", name)
						}
					}
					if pages++; pages == pagesPerJob {
						break
					}
				}
				if place := listing.Place(); place != nil {
					var err error
					if listing, err = blobstore.ResumeListing(store, place); err != nil {
						t.Fatal(err)
					}
				}
			}
			if store.split.Load() {
				splits++
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(store.names)), slices.Sorted(slices.Values(got))); diff != "" {
				t.Fatal(diff)
			}
		})
	})
	if t.Log(splits, "listings were split"); splits == 0 {
		t.Error("that is too few")
	}
}

func numbered(format string, folders, files int) (names []string) {
	for i := range folders * files {
		names = append(names, fmt.Sprintf(format+"part-%05d.x", i/files, i%files))
	}
	return names
}

// listAll returns the number of names, and how many requests' time that took.
func listAll(t *testing.T, store *sortedLister) (names, rounds int, err error) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		for page, failure := range blobstore.NewListing(store, blobstore.ListingOptions{Pace: blobstore.Interactive()}).Pages(t.Context()) {
			names, err = names+len(page.Blobs), failure
		}
		rounds = int(time.Since(began) / time.Second)
	})
	return names, rounds, err
}

func TestAListingSplitsAsFarAsItPays(t *testing.T) {
	const pageSize = 100
	for title, c := range map[string]struct {
		names []string
		// These are for each hundred pages of a plain listing.
		rounds, requests int
	}{
		"partitions":         {numbered("t/day=%04d/", 1000, 20), 15, 200},
		"unpadded numbers":   {numbered("t/id=%d/", 1000, 20), 20, 200},
		"a few large":        {numbered("t/v1.%d/", 10, 2000), 15, 120},
		"one flat folder":    {numbered("t/%d/", 1, 20_000), 100, 105},
		"a file to a folder": {numbered("t/%05d/", 20_000, 1), 101, 200},
		"one table of many":  {slices.Concat(numbered("t%03d/", 1000, 10), numbered("t555/p=%03d/", 500, 20)), 25, 200},
	} {
		store, pages := newSortedLister(c.names, "flat", pageSize), len(c.names)/pageSize
		names, rounds, err := listAll(t, store)
		if names != len(c.names) || err != nil || rounds*100 > c.rounds*pages || store.requests*100 > c.requests*pages {
			t.Errorf("%s: %d names of %d pages took %d rounds and %d requests: %v", title, names, pages, rounds, store.requests, err)
		}
	}
}

func TestAListingBacksOffWhenThrottled(t *testing.T) {
	store := newSortedLister(numbered("day=%04d/", 1000, 20), "flat", 100)
	store.capacity = 4
	names, rounds, err := listAll(t, store)
	if names != len(store.names) || err != nil || store.refused > store.requests/4 || rounds > 150 {
		t.Errorf("%d names took %d rounds and %d requests, of which %d were refused: %v", names, rounds, store.requests, store.refused, err)
	}

	store.requests, store.capacity = 0, 100
	store.latency = func(blobstore.Query) time.Duration {
		store.mu.Lock()
		defer store.mu.Unlock()
		if store.requests > 50 {
			store.capacity = 0
		}
		return time.Second
	}
	_, _, err = listAll(t, store)
	if failure, _ := errors.AsType[*auth.Failure](err); failure == nil || store.requests > 150 {
		t.Errorf("storage that stays busy gave %v after %d requests", err, store.requests)
	}
}

// inPagesOf shortens pages, so that a few blobs are enough to split a listing.
type inPagesOf struct {
	blobstore.Lister
	limit int
}

func (p inPagesOf) List(ctx context.Context, query blobstore.Query) (blobstore.Page, error) {
	if !query.Shallow {
		query.Limit = p.limit
	}
	return p.Lister.List(ctx, query)
}

func TestASplitListingOfEachKindOfAccount(t *testing.T) {
	for title, c := range map[string]struct {
		kind    *rig.AccountKind
		entries int
	}{"Azurite": {nil, 9}, "flat": {&rig.AccountKind{SoftDeleteDays: 7}, 18}, "hierarchical": {&rig.AccountKind{SoftDeleteDays: 7, Hierarchical: true}, 18}} {
		t.Run(title, func(t *testing.T) {
			var r *rig.Rig
			if c.kind == nil {
				r, _ = rig.OnAzurite(t)
			} else {
				r, _ = rig.OnRetainingAccount(t, *c.kind)
			}
			for _, folder := range []string{"p=1", "p=1-2", "p=10", "p=1 +&", "p=%3A", "p=é", "p=😀", "p=v1.0", "q"} {
				r.Put("t/"+folder+"/a", nil)
				r.Put("t/"+folder+"/b", []byte("deleted"))
				r.Remove("t/" + folder + "/b")
			}
			root := r.Root("t")
			protection, err := root.Protection(t.Context())
			r.Must(err)
			whole, err := root.List(t.Context(), blobstore.Query{})
			r.Must(err)
			if protection.ListsRetainedAlong() {
				retained, err := root.ListRetained(t.Context(), blobstore.Query{})
				r.Must(err)
				whole.Retained = retained.Retained
			}
			var got []string
			listing := blobstore.NewListing(inPagesOf{root, 1}, blobstore.ListingOptions{Pace: blobstore.Interactive(), WithRetained: protection.ListsRetainedAlong()})
			for page, err := range listing.Pages(t.Context()) {
				r.Must(err)
				got = append(got, namesOn(page)...)
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(namesOn(whole))), slices.Sorted(slices.Values(got))); diff != "" || len(got) != c.entries {
				t.Errorf("got %q: %s", got, diff)
			}
		})
	}
}
