package memstore_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// both runs a test on the in-memory stores and on the adapters over Azurite.
func both(t *testing.T, test func(*testing.T, *rig.Rig)) {
	t.Run("memory", func(t *testing.T) { r, _ := rig.InMemory(t); test(t, r) })
	t.Run("azurite", func(t *testing.T) { r, _ := rig.OnAzurite(t); test(t, r) })
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

type sample struct {
	Text   string    `stored:"Text"`
	Number int64     `stored:"Number"`
	Ratio  *float64  `stored:"Ratio"`
	At     time.Time `stored:"At"`
	Nested nested    `stored:"Nested"`
	List   []string  `stored:"List"`
	Data   []byte    `stored:"Data"`
}

type nested struct {
	Flag bool `stored:"Flag"`
}

func op(kind tablestore.Kind, key, etag, text string) tablestore.Op {
	return tablestore.Op{Kind: kind, Entity: tablestore.Entity{Key: key, ETag: etag, Body: tablestore.Encode(&sample{Text: text})}}
}

func keys(t *testing.T, table tablestore.Table, query tablestore.Query) (found []string) {
	for row, err := range tablestore.Scan(t.Context(), table, query) {
		if err != nil {
			t.Fatal(err)
		}
		found = append(found, row.Key)
	}
	return found
}

func TestRowsKeepTheirValues(t *testing.T) {
	both(t, func(t *testing.T, r *rig.Rig) {
		table := r.Store(r.LedgerName)
		_, err := table.Get(t.Context(), "p", "k")
		equal(t, "a read before the table exists", errors.Is(err, tablestore.ErrNotFound), true)
		equal(t, "a query before the table exists", keys(t, table, tablestore.Query{}), nil)

		want := sample{
			Text: "it's \"x\" 100% é😀 \\ \n HTTP/1.1 --batch {}", Number: math.MaxInt64, Ratio: new(3.0), List: []string{"a", `"`}, Data: []byte{0, 255},
			At: time.Date(2030, 1, 2, 12, 0, 0, 1e6, time.FixedZone("", 7200)), Nested: nested{true},
		}
		etags, err := table.Transact(t.Context(), "account:container", []tablestore.Op{tablestore.Guarded("k", "", tablestore.Encode(&want))})
		r.Must(err)
		row, err := table.Get(t.Context(), "account:container", "k")
		r.Must(err)
		got, err := tablestore.Decode[sample](row.Body)
		r.Must(err)
		equal(t, "the row", got, want)
		equal(t, "its ETag", row.ETag, etags[0])
	})
}

func TestATransactionIsAllOrNothingAndNamesItsConflict(t *testing.T) {
	both(t, func(t *testing.T, r *rig.Rig) {
		table := r.Store(r.LedgerName)
		stale, err := table.Transact(t.Context(), "p", []tablestore.Op{op(tablestore.Insert, "a", "", "1"), op(tablestore.Put, "b", "", "1")})
		r.Must(err)
		fresh, err := table.Transact(t.Context(), "p", []tablestore.Op{op(tablestore.Delete, "b", stale[1], ""), op(tablestore.Put, "a", stale[0], "2")})
		r.Must(err)
		for title, failing := range map[string]tablestore.Op{
			"insert over a row": op(tablestore.Insert, "a", "", ""), "stale replace": op(tablestore.Put, "a", stale[0], ""),
			"stale delete": op(tablestore.Delete, "a", stale[0], ""), "delete of no row": op(tablestore.Delete, "b", "", ""),
			"replace of no row": op(tablestore.Put, "b", stale[1], ""),
		} {
			_, err := table.Transact(t.Context(), "p", []tablestore.Op{op(tablestore.Insert, "c", "", ""), op(tablestore.Put, "d", "", ""), failing})
			conflict, _ := errors.AsType[*tablestore.Conflict](err)
			equal(t, fmt.Sprint(title, ": ", err), conflict, &tablestore.Conflict{Index: 2})
		}
		page, err := table.Query(t.Context(), tablestore.Query{Partition: "p"})
		r.Must(err)
		equal(t, "the rows left", len(page.Entities), 1)
		equal(t, "the ETag in a query", page.Entities[0].ETag, fresh[1])

		var tooMany []tablestore.Op
		for i := range tablestore.MaxOps + 1 {
			tooMany = append(tooMany, op(tablestore.Insert, fmt.Sprint(i), "", ""))
		}
		for title, ops := range map[string][]tablestore.Op{
			"101 operations": tooMany, "a slash in a key": {op(tablestore.Insert, "a/b", "", "")},
			"a string over 64 KiB": {op(tablestore.Insert, "long", "", string(slices.Repeat([]byte("x"), 33<<10)))},
		} {
			if _, err := table.Transact(t.Context(), "p", ops); err == nil {
				t.Errorf("%s went through", title)
			}
		}
	})
}

func TestQueriesGoByKeyAndResume(t *testing.T) {
	both(t, func(t *testing.T, r *rig.Rig) {
		table := r.Store(r.LedgerName)
		for _, partition := range []string{"p", "q"} {
			_, err := table.Transact(t.Context(), partition, []tablestore.Op{
				op(tablestore.Insert, "c", "", "x"), op(tablestore.Insert, "a", "", "it's"), op(tablestore.Insert, "b-", "", "x"), op(tablestore.Insert, "b", "", "x"),
			})
			r.Must(err)
		}
		equal(t, "a range", keys(t, table, tablestore.Query{Partition: "p", After: "a", Before: "c", Limit: 1}), []string{"b", "b-"})
		equal(t, "an empty range", keys(t, table, tablestore.Query{Partition: "p", After: "c", Before: "a"}), nil)
		equal(t, "a match", keys(t, table, tablestore.Query{Partition: "q", Column: "Text", Value: "it's"}), []string{"a"})
		equal(t, "all partitions", len(keys(t, table, tablestore.Query{Limit: 3})), 8)
	})
}

func TestBlobsAreListedReadAndDeleted(t *testing.T) {
	both(t, func(t *testing.T, r *rig.Rig) {
		ctx, container := t.Context(), r.Account.Container(r.Container.Container)
		names := []string{"t/a b%20#?+é", "t/p=1/x", "t/p=1/y", "t/p=2/z", "t2"}
		for _, name := range names {
			r.Put(name, []byte("content"))
		}
		list := func(query blobstore.Query) (found []string) {
			for page, err := range r.Root("").Pages(ctx, query) {
				r.Must(err)
				for _, blob := range page.Blobs {
					found = append(found, blob.Name)
				}
				found = append(found, page.Folders...)
			}
			slices.Sort(found)
			return found
		}
		equal(t, "a listing in pages", list(blobstore.Query{Prefix: "t/", Limit: 3}), names[:4])
		equal(t, "a shallow listing", list(blobstore.Query{Prefix: "t/", Shallow: true}), []string{names[0], "t/p=1/", "t/p=2/"})

		page, err := container.List(ctx, blobstore.Query{Prefix: "t/a"})
		r.Must(err)
		stated, err := container.Stat(ctx, names[0])
		r.Must(err)
		body, opened, err := container.Open(ctx, names[0])
		r.Must(err)
		content, err := io.ReadAll(body)
		r.Must(errors.Join(err, body.Close()))
		equal(t, "a blob as stated and opened", []blobstore.Blob{stated, opened}, []blobstore.Blob{page.Blobs[0], page.Blobs[0]})
		r.Must(container.ReadAt(ctx, stated, content[:2], 5))
		equal(t, "a range", string(content), "ntntent")

		r.Skip(time.Hour)
		r.Put(names[0], []byte("younger"))
		equal(t, "a range of a changed blob", errors.Is(container.ReadAt(ctx, stated, content, 0), delta.ErrChanged), true)
		cutoff := r.Now().Add(-time.Minute)
		equal(t, "a batch", container.Delete(ctx, []string{names[0], names[1], "absent"}, cutoff),
			[]blobstore.Result{{Outcome: blobstore.TooYoung}, {Outcome: blobstore.Deleted}, {Outcome: blobstore.Absent}})
		equal(t, "a single delete", container.Delete(ctx, names[:1], r.Now()), []blobstore.Result{{Outcome: blobstore.Deleted}})
		_, err = container.Stat(ctx, names[1])
		equal(t, "a deleted blob is absent", errors.Is(err, fs.ErrNotExist), true)
	})
}

func TestAFolderIsDeletedOnlyWhileItIsEmptyAndUnchanged(t *testing.T) {
	inMemory, memory := rig.InMemory(t)
	memory.Blobs.Hierarchical = true
	onProxy, _ := rig.OnRetainingAccount(t, rig.AccountKind{Hierarchical: true})
	for _, r := range []*rig.Rig{inMemory, onProxy} {
		ctx, folders := t.Context(), map[string]blobstore.Blob{}
		r.PutFiller("t/d=a b%/h=1/a.parquet", 1)
		page, err := r.Root("").List(ctx, blobstore.Query{Prefix: "t/"})
		r.Must(err)
		for _, folder := range page.Directories {
			folders[folder.Name] = folder
		}
		outer, inner := folders["t/d=a b%/"], folders["t/d=a b%/h=1/"]
		equal(t, "folders listed", len(folders), 2)
		deleter := r.Account.Container(r.Container.Container).(blobstore.FolderDeleter)
		equal(t, "a folder with a file", deleter.DeleteFolder(ctx, inner).Outcome, blobstore.InUse)
		r.Remove("t/d=a b%/h=1/a.parquet")
		equal(t, "a folder with a folder", deleter.DeleteFolder(ctx, outer).Outcome, blobstore.InUse)
		equal(t, "another ETag", deleter.DeleteFolder(ctx, blobstore.Blob{Name: inner.Name, ETag: outer.ETag}).Outcome, blobstore.InUse)
		for _, want := range []blobstore.Outcome{blobstore.Deleted, blobstore.Absent} {
			exists, err := r.Root("").HasDirectory(ctx, inner.Name)
			r.Must(err)
			equal(t, "it exists", exists, want == blobstore.Deleted)
			equal(t, "an empty folder", deleter.DeleteFolder(ctx, inner).Outcome, want)
		}
	}
	both(t, func(t *testing.T, flat *rig.Rig) {
		flat.PutFiller("t/marker", 0)
		deleter := flat.Account.Container(flat.Container.Container).(blobstore.FolderDeleter)
		equal(t, "on a flat account", deleter.DeleteFolder(t.Context(), blobstore.Blob{Name: "t/marker/", ETag: "0x1"}).Outcome, blobstore.Refused)
	})
}
