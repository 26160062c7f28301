package delta_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log"
	"slices"
	"testing/fstest"

	"github.com/deltaledger/deltaledger/delta"
)

// logFolder is a [delta.Store] over a _delta_log folder, such as os.DirFS("orders/_delta_log").
type logFolder struct{ files fs.FS }

func (f logFolder) List(ctx context.Context) (objects []delta.Object, _ error) {
	entries, err := fs.ReadDir(f.files, ".")
	if err != nil {
		return nil, err
	}
	for _, entry := range slices.DeleteFunc(entries, fs.DirEntry.IsDir) {
		object, err := f.Stat(ctx, entry.Name())
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func (f logFolder) Stat(_ context.Context, name string) (delta.Object, error) {
	info, err := fs.Stat(f.files, name)
	if err != nil {
		return delta.Object{}, err
	}
	return delta.Object{Name: name, Size: info.Size(), Modified: info.ModTime(), ETag: fmt.Sprint(info.ModTime(), info.Size())}, nil
}

func (f logFolder) Open(ctx context.Context, name string) (io.ReadCloser, delta.Object, error) {
	object, err := f.Stat(ctx, name)
	if err != nil {
		return nil, object, err
	}
	file, err := f.files.Open(name)
	return file, object, err
}

func (f logFolder) ReadAt(ctx context.Context, want delta.Object, p []byte, offset int64) error {
	file, object, err := f.Open(ctx, want.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	if object.ETag != want.ETag {
		return delta.ErrChanged
	}
	_, err = file.(io.ReaderAt).ReadAt(p, offset)
	return err
}

// ordersLog is of a table that was written as two files, which OPTIMIZE then merged.
var ordersLog = fstest.MapFS{
	"00000000000000000000.json": {Data: []byte(`{"commitInfo":{"operation":"WRITE"}}
{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}
{"metaData":{"id":"orders","partitionColumns":[],"configuration":{}}}
{"add":{"path":"a.parquet","size":600,"dataChange":true}}
{"add":{"path":"b.parquet","size":500,"dataChange":true}}`)},
	"00000000000000000001.json": {Data: []byte(`{"commitInfo":{"operation":"OPTIMIZE"}}
{"remove":{"path":"a.parquet","deletionTimestamp":1767225600000,"dataChange":false}}
{"remove":{"path":"b.parquet","deletionTimestamp":1767225600000,"dataChange":false}}
{"add":{"path":"c.parquet","size":1000,"dataChange":false}}`)},
}

// This reads a table's latest version, and then follows its commits from the first.
func Example() {
	ctx := context.Background()
	table := delta.NewLog(logFolder{ordersLog}, delta.Location{Account: "acme", Container: "lake", Path: "orders"})

	snapshot, err := table.Snapshot(ctx)
	if err != nil {
		log.Fatal(err) // a *delta.Refusal if the log cannot be trusted
	}
	fmt.Printf("version %d has %d bytes\n", snapshot.Position.Version, snapshot.Size().Bytes)
	if file, _ := snapshot.File("a.parquet"); !file.Live() {
		fmt.Printf("%s removed %s on %s\n", file.Operation, file.Path, file.RemovedAt.UTC().Format("2 January 2006"))
	}

	for commit, err := range table.Commits(ctx, 0, snapshot.Position.Version) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d %s: %d added, %d removed\n", commit.Position.Version, commit.Operation, len(commit.Adds), len(commit.Removes))
	}
	// Output:
	// version 1 has 1000 bytes
	// OPTIMIZE removed a.parquet on 1 January 2026
	// 0 WRITE: 2 added, 0 removed
	// 1 OPTIMIZE: 1 added, 2 removed
}
