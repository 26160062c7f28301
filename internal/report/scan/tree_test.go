package scan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/testkit/memstore"
)

const firstCommit = "_delta_log/00000000000000000000.json"

// whereItCounts works from all the names at once: a file counts for the innermost table
// above it, or else the topmost folder without one, or else as loose.
func whereItCounts(name string, names []string) string {
	var above []string
	for i := range len(name) {
		if i == 0 || name[i-1] == '/' {
			above = append(above, name[:i])
		}
	}
	for _, folder := range slices.Backward(above) {
		if slices.Contains(names, folder+firstCommit) {
			return "table " + folder
		}
	}
	for _, folder := range above[1:] {
		if !slices.ContainsFunc(names, func(n string) bool { return strings.HasPrefix(n, folder) && strings.HasSuffix(n, firstCommit) }) {
			return "other " + folder
		}
	}
	return "loose " + above[len(above)-1]
}

func TestEveryFileCountsOnceInAnyOrderOfListing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Some of these sort between "a" and "a/" on a flat account, and some before the log.
		folders := rapid.SliceOfN(rapid.SampledFrom([]string{"a/", "a-b/", "a0/", "A=1/", "z/"}), 0, 3)
		name := rapid.Custom(func(t *rapid.T) string {
			return strings.Join(folders.Draw(t, "folders"), "") + rapid.SampledFrom([]string{"0", "a.x", "x", "y", "zz", firstCommit}).Draw(t, "file")
		})
		names := rapid.SliceOfNDistinct(name, 0, 40, rapid.ID).Draw(t, "names")

		got, want := map[string]int64{}, map[string]int64{}
		tree := newTree(blobstore.Root{}, maxUndecided, func(l *listing) error {
			var retained retainedSums
			retained.assign(l)
			for prefix := range l.tables {
				all, _ := l.count(prefix)
				if bytes := retained.tables[prefix].versioned; bytes != all.files {
					t.Fatalf("%s has %d files, and retains %d bytes", prefix, all.files, bytes)
				}
				if got["table "+prefix] > 0 {
					t.Fatalf("%s is handed over twice", prefix)
				}
				got["table "+prefix] = all.files
			}
			return nil
		})
		for rest := names; len(rest) > 0; {
			size := rapid.IntRange(0, min(len(rest), 6)).Draw(t, "page size")
			var page blobstore.Page
			for _, name := range rest[:size] {
				page.Blobs = append(page.Blobs, blobstore.Blob{Name: name})
				page.Retained = append(page.Retained, blobstore.Retained{Blob: blobstore.Blob{Name: name + "-gone/x", Bytes: 1}})
				want[whereItCounts(name, names)]++
			}
			expects := func(prefix string) bool {
				return slices.ContainsFunc(rest, func(name string) bool { return strings.HasPrefix(name+"-gone/", prefix) })
			}
			if rest = rest[size:]; tree.addPage(t.Context(), page, expects) != nil {
				t.Fatal("a page was refused")
			}
		}
		outside, err := tree.finish(t.Context())
		for _, folder := range outside {
			got[map[bool]string{true: "loose ", false: "other "}[folder.loose]+folder.prefix] = folder.files
		}
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func (f *folder) kept() int {
	kept := len(f.blobs)
	for _, child := range f.children {
		kept += child.kept()
	}
	return kept
}

func TestOnlyATablesFilesAreKept(t *testing.T) {
	const large = 3 * maxUndecided
	store := memstore.NewContainer(time.Now)
	for i := range large {
		_ = store.PutFiller(t.Context(), fmt.Sprintf("raw/x/%d/%d.csv", i/100, i), 1)
		_ = store.PutFiller(t.Context(), fmt.Sprintf("t/Day=%d/%d.parquet", i/100, i), 1) // before the log
	}
	_ = store.PutFiller(t.Context(), "t/"+firstCommit, 1)
	root, tableFiles := blobstore.NewRoot(store, address.Table{Account: "a"}), 0
	tree := newTree(root, maxUndecided, func(l *listing) error {
		tableFiles += len(l.blobs)
		return nil
	})
	all := blobstore.NewListing(root, blobstore.ListingOptions{Pace: blobstore.Interactive()})
	for page, err := range all.Pages(t.Context()) {
		if err != nil || tree.addPage(t.Context(), page, all.Expects) != nil {
			t.Fatal("the listing failed")
		}
		if raw := tree.top.children["raw/"]; raw != nil && raw.kept() > maxUndecided {
			t.Fatalf("%d files that are in no table are kept", raw.kept())
		}
	}
	if outside, err := tree.finish(t.Context()); err != nil || len(outside) != 1 || outside[0].files != large || tableFiles != large+1 {
		t.Errorf("got %+v and a table of %d files, %v", outside, tableFiles, err)
	}
}
