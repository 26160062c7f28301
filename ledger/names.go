package ledger

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// The ledger keeps a copy of the catalog, so that a job learns a table's name in one request and an outage loses
// none. It is packed into buckets by the hash of the path, since a row for each name would take minutes to write.
const (
	namesPartition = "names"
	namesReadKey   = "read"
	nameBuckets    = 256
	// maxBucketBytes is the most that one property holds, and bucketsAtOnce of them fit in a transaction.
	maxBucketBytes = 64 << 10
	bucketsAtOnce  = 32
)

// Catalog has the names of tables by their roots. A root without an account stands for that path in any.
type Catalog map[address.Table]schema.Name

// Name is zero for a table that the catalog lacks.
func (c Catalog) Name(table address.Table) schema.Name {
	if name, found := c[table]; found {
		return name
	}
	return c[address.Of("", table.String())]
}

// CatalogRead says when the copy was made, and of what. It is zero if there is none.
type CatalogRead struct {
	At       time.Time `stored:"At"`
	Revision string    `stored:"Revision"`
}

type catalogEntry struct {
	Account, Table string
	Name           schema.Name
}

func nameBucketOf(table address.Table) int { return BucketOf(table.String()) % nameBuckets }

func nameBucketKey(bucket int) string { return fmt.Sprintf("b%02x", bucket) }

func packNames(entries []catalogEntry) ([]byte, error) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if err := errors.Join(json.MarshalWrite(zip, entries, jsontext.AllowInvalidUTF8(true)), zip.Close()); err != nil {
		return nil, err
	}
	if packed.Len() > maxBucketBytes {
		return nil, errors.New("the catalog has too many tables for the ledger; give CATALOG a CSV file of those in this lake")
	}
	return tablestore.Encode(&schema.Chunk{Data: packed.Bytes()}), nil
}

// unpack adds a bucket's names. It reports false for a damaged one, which the next save replaces.
func (c Catalog) unpack(row tablestore.Entity) bool {
	chunk, _ := tablestore.Decode[schema.Chunk](row.Body)
	zip, err := gzip.NewReader(bytes.NewReader(chunk.Data))
	var entries []catalogEntry
	if err != nil || json.UnmarshalRead(zip, &entries) != nil {
		return false
	}
	for _, entry := range entries {
		c[address.Of(entry.Account, entry.Table)] = entry.Name
	}
	return true
}

// CatalogName reads one table's name. Known is false if the ledger has no copy of a catalog.
func (l *Ledger) CatalogName(ctx context.Context, table address.Table) (_ schema.Name, known bool, _ error) {
	row, err := l.registry.Get(ctx, namesPartition, nameBucketKey(nameBucketOf(table)))
	if errors.Is(err, tablestore.ErrNotFound) {
		return schema.Name{}, false, nil
	}
	bucket := Catalog{}
	known = err == nil && bucket.unpack(row)
	return bucket.Name(table), known, err
}

// Catalog reads the whole copy.
func (l *Ledger) Catalog(ctx context.Context) (Catalog, error) {
	catalog := Catalog{}
	for row, err := range tablestore.Scan(ctx, l.registry, tablestore.Query{Partition: namesPartition, Before: namesReadKey}) {
		if err != nil {
			return nil, err
		}
		catalog.unpack(row)
	}
	return catalog, nil
}

// SaveCatalog replaces the copy.
func (l *Ledger) SaveCatalog(ctx context.Context, catalog Catalog) error {
	buckets := make([][]catalogEntry, nameBuckets)
	for table, name := range catalog {
		bucket := &buckets[nameBucketOf(table)]
		*bucket = append(*bucket, catalogEntry{table.Account, table.String(), name})
	}
	ops := make([]tablestore.Op, nameBuckets)
	for i, entries := range buckets {
		body, err := packNames(entries)
		if err != nil {
			return err
		}
		ops[i] = upsert(nameBucketKey(i), body)
	}
	for some := range slices.Chunk(ops, bucketsAtOnce) {
		if err := write(ctx, l.registry, namesPartition, some); err != nil {
			return err
		}
	}
	return nil
}

// CatalogRead returns what was last noted.
func (l *Ledger) CatalogRead(ctx context.Context) (CatalogRead, error) {
	row, err := l.registry.Get(ctx, namesPartition, namesReadKey)
	if errors.Is(err, tablestore.ErrNotFound) {
		return CatalogRead{}, nil
	}
	read, _ := tablestore.Decode[CatalogRead](row.Body) // a damaged one is as good as none
	return read, err
}

// NoteCatalogRead records that the copy and every table's row agree with the catalog.
func (l *Ledger) NoteCatalogRead(ctx context.Context, read CatalogRead) error {
	return write(ctx, l.registry, namesPartition, []tablestore.Op{upsert(namesReadKey, tablestore.Encode(&read))})
}

// Rename gives a table that the ledger knows the catalog's name for it.
func (l *Ledger) Rename(ctx context.Context, table address.Table, name schema.Name) error {
	b, err := l.OpenKnown(ctx, table)
	if errors.Is(err, ErrUnknownTable) || errors.Is(err, ErrUnusable) {
		return nil
	}
	if err == nil {
		err = b.Update(ctx, func(t *schema.Totals) { t.Names = t.Names.With(schema.FromCatalog, name) })
	}
	if err != nil {
		return err
	}
	return b.Publish(ctx)
}

// CatalogName is the name that the row has from the catalog.
func (s *Summary) CatalogName() schema.Name { return s.Names.From(schema.FromCatalog) }
