package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// rangeBytes is the size of the largest read. A smaller file is fetched whole.
const rangeBytes = 4 << 20

// rangeReader reads a checkpoint by ranges, and remembers a storage failure,
// so that it is not reported as a damaged file.
type rangeReader struct {
	read    func(p []byte, offset int64) error
	size    int64
	failure atomic.Pointer[error]
}

func (r *rangeReader) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset >= r.size {
		return 0, io.EOF
	}
	n := int(min(int64(len(p)), r.size-offset))
	if err := r.read(p[:n], offset); err != nil {
		r.failure.Store(&err)
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// readParquet emits the actions in a checkpoint file, reading only the columns
// that name files.
func (r *checkpointReader) readParquet(ctx context.Context, file Object, emit func(*content)) error {
	ranges := &rangeReader{size: file.Size, read: func(p []byte, offset int64) error {
		return r.log.store.ReadAt(ctx, file, p, offset)
	}}
	err := guarded(func() error {
		opened, err := openParquet(ranges, file.Size)
		if err != nil {
			return err
		}
		emit(&content{rows: opened.NumRows})
		var groups errgroup.Group
		groups.SetLimit(cap(r.decoding))
		for i := range opened.RowGroups {
			groups.Go(func() error {
				r.decoding <- struct{}{}
				defer func() { <-r.decoding }()
				return guarded(func() error { return r.decodeRowGroup(ctx, &columns{file: opened, group: &opened.RowGroups[i]}, emit) })
			})
		}
		return groups.Wait()
	})
	switch failure := ranges.failure.Load(); {
	case failure != nil:
		return archived(file.Name, *failure)
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return damaged(file.Name, err)
	}
	return nil
}

// guarded turns a panic on corrupt input, such as an index out of range, into an error.
func guarded(decode func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("corrupt Parquet: %v", cause)
		}
	}()
	return decode()
}

func (r *checkpointReader) decodeRowGroup(ctx context.Context, cols *columns, emit func(*content)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.everyColumn {
		if err := cols.checkPages(); err != nil {
			return err
		}
	}
	var decoded int64
	for _, kind := range []string{"add", "remove"} {
		rows, err := r.decodeFileActions(ctx, cols, kind, emit)
		if decoded += rows; err != nil {
			return err
		}
	}
	var err error
	rest := &content{sidecars: cols.open("sidecar", "path").texts()}
	if rest.metadata, err = decodeMetadata(cols); err != nil {
		return err
	}
	if rest.protocol, err = decodeProtocol(cols); err != nil {
		return err
	}
	// Every row holds an action. A row that seems empty may be an add lost to damage.
	unexplained := cols.group.NumRows - decoded - int64(len(rest.sidecars))
	if unexplained > 0 && cols.countOthers(unexplained, "add", "remove", "sidecar") < unexplained {
		return cmp.Or(cols.err, errors.New("some of its rows hold no action"))
	}
	if cols.err == nil {
		emit(rest)
	}
	return cols.err
}

func decodeMetadata(cols *columns) (*Metadata, error) {
	ids := cols.open("metaData", "id").texts()
	if len(ids) == 0 {
		return nil, nil
	}
	if len(ids) > 1 {
		return nil, errors.New("it has several metaData actions")
	}
	metadata := &Metadata{
		ID:               ids[0],
		PartitionColumns: cols.open("metaData", "partitionColumns", anyName).texts(),
		Properties:       map[string]string{},
	}
	created := cols.open("metaData", "createdTime")
	metadata.CreatedAt = createdAt(created.looseIntegerAt(created.position))
	for field, into := range map[string]*string{"name": &metadata.Name, "schemaString": &metadata.Schema} {
		text := (&columns{file: cols.file, group: cols.group}).open("metaData", field) // apart, so that a bad one refuses nothing
		*into = text.textAt(text.position)
	}
	values := cols.open("metaData", "configuration", anyName, "value")
	for keys := cols.open("metaData", "configuration", anyName, "key"); keys.valid; {
		position := keys.position
		metadata.Properties[keys.textAt(position)] = values.textAt(position)
	}
	if values.valid || values.skipped {
		return nil, errors.New("a table property has no name")
	}
	return metadata, nil
}

func decodeProtocol(cols *columns) (*Protocol, error) {
	readers := cols.open("protocol", "minReaderVersion")
	if !readers.valid {
		return nil, nil
	}
	row, protocol := readers.position, new(Protocol)
	protocol.reader, _ = readers.integerAt(row)
	protocol.writer, _ = cols.open("protocol", "minWriterVersion").integerAt(row)
	protocol.readerFeatures = cols.open("protocol", "readerFeatures", anyName).texts()
	protocol.writerFeatures = cols.open("protocol", "writerFeatures", anyName).texts()
	if readers.valid {
		return nil, errors.New("it has several protocol actions")
	}
	return protocol, nil
}
