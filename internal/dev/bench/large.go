package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// Ten million files fit in memory only if their blobs are computed and their rows compressed.

const filesPerFolder = 1000

// fileName is as long, and as random, as Spark's. Names sort as their numbers do.
func fileName(number int) string {
	id := sha256.Sum256(binary.AppendUvarint(nil, uint64(number)))
	name := fmt.Appendf(make([]byte, 0, 96), "day=%05d/part-%05d", number/filesPerFolder, number%filesPerFolder)
	for _, part := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10], id[10:16]} {
		name = hex.AppendEncode(append(name, '-'), part)
	}
	return string(append(name, ".c000.snappy.parquet"...))
}

// numberedFiles adds the data files of the table t to a container, at one byte for each.
type numberedFiles struct {
	blobstore.Container
	writtenAt time.Time

	mu      sync.Mutex
	deleted []bool
}

func (c *numberedFiles) blob(number int) blobstore.Blob {
	return blobstore.Blob{Name: "t/" + fileName(number), Bytes: rig.FileBytes, ETag: "0x" + strconv.FormatInt(0x8DE<<48+int64(number), 16), WrittenAt: c.writtenAt}
}

func (c *numberedFiles) find(name string) (number int, stored bool) {
	if len(name) < len("t/day=00000/part-00000") {
		return 0, false
	}
	folder, _ := strconv.ParseUint(name[len("t/day="):][:5], 10, 32)
	part, _ := strconv.ParseUint(name[len("t/day=00000/part-"):][:5], 10, 32)
	number = int(folder*filesPerFolder + part)
	return number, number < len(c.deleted) && !c.deleted[number] && name == "t/"+fileName(number)
}

// List takes the container's own blobs to be a short log, which sorts before the data files.
func (c *numberedFiles) List(ctx context.Context, query blobstore.Query) (blobstore.Page, error) {
	log, err := c.Container.List(ctx, blobstore.Query{})
	if err != nil {
		return log, err
	}
	slices.SortFunc(log.Blobs, byName)
	c.mu.Lock()
	defer c.mu.Unlock()
	return listSorted(query, len(log.Blobs)+len(c.deleted), func(i int) (blobstore.Blob, bool) {
		if number := i - len(log.Blobs); number >= 0 {
			return c.blob(number), !c.deleted[number]
		}
		return log.Blobs[i], true
	})
}

func (c *numberedFiles) Stat(ctx context.Context, name string) (blobstore.Blob, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if number, stored := c.find(name); stored {
		return c.blob(number), nil
	}
	return c.Container.Stat(ctx, name)
}

func (c *numberedFiles) Delete(_ context.Context, names []string, cutoff time.Time) []blobstore.Result {
	c.mu.Lock()
	defer c.mu.Unlock()
	results := make([]blobstore.Result, len(names))
	for i, name := range names {
		switch number, stored := c.find(name); {
		case !stored:
			results[i] = blobstore.Result{Outcome: blobstore.Absent, Err: fs.ErrNotExist}
		case c.writtenAt.After(cutoff):
			results[i].Outcome = blobstore.TooYoung
		default:
			c.deleted[number], results[i].Outcome = true, blobstore.Deleted
		}
	}
	return results
}

// writeCheckpoint writes one of the table's last version, a row at a time.
func writeCheckpoint(r *rig.Rig, table *rig.Table, rows int, row func(int) devlake.Action) {
	var file bytes.Buffer
	writer := parquet.NewGenericWriter[devlake.Action](&file, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(1_000_000))
	batch := []devlake.Action{{Protocol: table.Protocol}, {MetaData: table.Meta}}
	for i := range rows {
		if batch = append(batch, row(i)); len(batch) == 1000 || i == rows-1 {
			_, err := writer.Write(batch)
			r.Must(err)
			batch = batch[:0]
		}
	}
	r.Must(writer.Close())
	r.Put(fmt.Sprintf("%s_delta_log/%020d.checkpoint.parquet", table.Prefix(), table.Version), bytes.Clone(file.Bytes()))
	r.Put(table.Prefix()+"_delta_log/_last_checkpoint", fmt.Appendf(nil, `{"version":%d,"size":%d}`, table.Version, rows+2))
}

// compressedRows keeps each row as its difference from an earlier row of its kind.
type compressedRows struct {
	tablestore.Table

	mu           sync.Mutex
	dictionaries []*s2.Dict
	// current has the number of the dictionary for the keys that begin with each letter.
	current map[byte]uint16
	written int
}

func compress(store tablestore.Store) tablestore.Store {
	var tables sync.Map
	return func(name string) tablestore.Table {
		table, known := tables.Load(name)
		if !known {
			table, _ = tables.LoadOrStore(name, &compressedRows{Table: store(name), current: map[byte]uint16{}})
		}
		return table.(*compressedRows) //nolint:forcetypeassert // it holds nothing else
	}
}

func (t *compressedRows) Transact(ctx context.Context, partition string, ops []tablestore.Op) ([]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ops = slices.Clone(ops)
	var scratch []byte
	for i, op := range ops {
		if t.written++; t.written%100_000 == 0 { // rows change as the stages go by
			clear(t.current)
		}
		if len(op.Body) < s2.MinDictSize || len(op.Body) > 1000 { // the store checks the limits of large rows
			continue
		}
		number, known := t.current[op.Key[0]]
		if !known {
			number = uint16(len(t.dictionaries))
			t.dictionaries, t.current[op.Key[0]] = append(t.dictionaries, s2.MakeDict(op.Body, nil)), number
		}
		scratch = t.dictionaries[number].Encode(scratch[:cap(scratch)], op.Body)
		ops[i].Body = slices.Concat([]byte{0, byte(number >> 8), byte(number)}, scratch)
	}
	return t.Table.Transact(ctx, partition, ops)
}

func (t *compressedRows) expand(row *tablestore.Entity) (err error) {
	if len(row.Body) > 0 && row.Body[0] == 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		row.Body, err = t.dictionaries[binary.BigEndian.Uint16(row.Body[1:])].Decode(nil, row.Body[3:])
	}
	return err
}

func (t *compressedRows) Get(ctx context.Context, partition, key string) (tablestore.Entity, error) {
	row, err := t.Table.Get(ctx, partition, key)
	if err == nil {
		err = t.expand(&row)
	}
	return row, err
}

func (t *compressedRows) Query(ctx context.Context, query tablestore.Query) (tablestore.Page, error) {
	page, err := t.Table.Query(ctx, query)
	for i := 0; i < len(page.Entities) && err == nil; i++ {
		err = t.expand(&page.Entities[i])
	}
	return page, err
}
