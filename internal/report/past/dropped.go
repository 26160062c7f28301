package past

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/evidence"
)

// droppedColumns are those that the asked version has lost. With column mapping, DROP COLUMN rewrites no file.
type droppedColumns struct {
	asked int64
	// kept are the columns of the asked version, and current those of the commit being read, which is after base.
	kept, current map[string]string
	base          int64
	// names has those that the log still shows. Only a file written before lastIn can have any.
	names  map[string]bool
	lastIn int64
	// gone are the stored names of all that were dropped by the asked version, and restored those that are back.
	gone     map[string]bool
	restored map[string]restoredColumn
}

type restoredColumn struct {
	name    string
	version int64
}

// readColumns learns the schema at the start of the log, and whether columns were dropped before that.
func (in *inquiry) readColumns(ctx context.Context) error {
	d, log, asked := &in.dropped, in.root.Log(), in.then.Position.Version
	*d = droppedColumns{
		asked: asked, kept: schemaOf(in.then.Metadata).columns(), base: None, lastIn: None,
		names: map[string]bool{}, gone: map[string]bool{}, restored: map[string]restoredColumn{},
	}
	if in.firstCommit > 0 && mapsColumns(in.then.Metadata) {
		first, err := log.FirstReadable(ctx, in.firstCommit-1, asked)
		if err != nil {
			return err
		}
		d.base = max(first, 0)
		base, err := log.Read(ctx, delta.Query{Version: d.base, Near: asked, Keep: noFile})
		if err == nil {
			d.current = schemaOf(base.Metadata).columns()
		} else if d.base = asked; !isRefusal(err) {
			return err
		}
	}
	if mapsColumns(in.then.Metadata) && hasLostColumns(in.then.Metadata) {
		d.lastIn = d.base + 1
	}
	return nil
}

func (d *droppedColumns) note(commit *delta.Commit) {
	version := commit.Position.Version
	if commit.Metadata == nil || version <= d.base {
		return
	}
	before, after := d.current, schemaOf(commit.Metadata).columns()
	d.current = after
	for stored, name := range after {
		if _, had := before[stored]; !had && d.gone[stored] && putsBack(commit) {
			d.restored[stored] = restoredColumn{name, version}
		}
	}
	if version > d.asked {
		return
	}
	for stored, name := range before {
		if _, kept := d.kept[stored]; !kept {
			d.names[name], d.lastIn = true, version
		}
		if _, stays := after[stored]; !stays {
			d.gone[stored] = d.gone[stored] || !putsBack(commit)
			delete(d.restored, stored)
		}
	}
}

func putsBack(commit *delta.Commit) bool {
	return commit.Operation == restoreOperation || commit.Operation == cloneOperation
}

func (d *droppedColumns) mayBeIn(file trail) bool { return file.writtenIn < d.lastIn }

// doubtRestoredColumns is for a RESTORE to before a DROP COLUMN.
func (in *inquiry) doubtRestoredColumns(context.Context) error {
	byVersion := map[int64][]string{}
	for _, column := range in.dropped.restored {
		byVersion[column.version] = append(byVersion[column.version], column.name)
	}
	for _, version := range slices.Sorted(maps.Keys(byVersion)) {
		if slices.Contains(in.accepted, version) {
			in.AcceptedRestores = append(in.AcceptedRestores, version)
			continue
		}
		in.Doubts = append(in.Doubts, fmt.Sprintf("Version %d brought back the dropped column %s; drop it again and ask about the latest version, "+
			"or if you meant it to come back, add --accept-restore %[1]d", version, quoted(slices.Values(byVersion[version]))))
	}
	return nil
}

func quoted(names iter.Seq[string]) string {
	sorted := slices.Sorted(names)
	for i, name := range sorted {
		sorted[i] = strconv.Quote(name)
	}
	return strings.Join(sorted, ", ")
}

// searchColumns doubts the erasure if a live file still has a dropped column. It asks the files'
// footers, as REORG does, since a file that never had the column is not rewritten.
func (in *inquiry) searchColumns(ctx context.Context) error {
	schema := schemaOf(in.then.Metadata)
	reads, reading := errgroup.WithContext(ctx)
	reads.SetLimit(blobstore.Parallelism)
	for i, path := range in.predatingDrop {
		if reading.Err() != nil {
			break
		}
		in.progress("looking for dropped columns", int64(i), int64(len(in.predatingDrop)))
		reads.Go(func() error { return in.checkFooter(reading, path, schema) })
	}
	found := reads.Wait()
	if found == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	columns := cmp.Or(quoted(maps.Keys(in.dropped.names)), "a column that the log no longer names")
	in.Doubts = append(in.Doubts, fmt.Sprintf("DROP COLUMN only hid %s, and live files may still hold the values: %v; %s", columns, found, in.purge()))
	return nil
}

// checkFooter returns an error unless a file is known to have no column beyond the schema's.
func (in *inquiry) checkFooter(ctx context.Context, path string, schema *dataType) error {
	root, err := in.readFooter(ctx, path)
	if err != nil {
		return fmt.Errorf("%s cannot be read (%w)", evidence.Shown(path), err)
	}
	if stray := strayColumn(root, schema); stray != "" {
		return fmt.Errorf("%s has the column %.100q", evidence.Shown(path), stray)
	}
	return nil
}

func (in *inquiry) readFooter(ctx context.Context, path string) (_ *parquet.Column, err error) {
	container, name, reachable := in.storage.Locate(path)
	if !reachable {
		return nil, errors.New("it is out of reach")
	}
	blob, err := container.Reader().Stat(ctx, name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil { // the library trusts its input
			err = fmt.Errorf("corrupt Parquet: %v", cause)
		}
	}()
	blob.Name = name
	read := readerAt(func(p []byte, offset int64) error { return container.Reader().ReadAt(ctx, blob, p, offset) })
	file, err := parquet.OpenFile(read, blob.Bytes, parquet.SkipMagicBytes(true), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	return file.Root(), nil
}

type readerAt func(p []byte, offset int64) error

func (read readerAt) ReadAt(p []byte, offset int64) (int, error) {
	if err := read(p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// strayColumn returns a column of a file that its type lacks, or the empty string.
func strayColumn(stored *parquet.Column, t *dataType) string {
	inner := stored.Columns()
	if len(inner) == 1 && (t.Element != nil || t.Key != nil) { // Parquet wraps these in a repeated group
		stored, inner = inner[0], inner[0].Columns()
	}
	switch {
	case t.Element != nil && len(inner) == 1:
		return strayColumn(inner[0], t.Element)
	case t.Element != nil:
		return strayColumn(stored, t.Element)
	case t.Key != nil && t.Value != nil && len(inner) == 2:
		return cmp.Or(strayColumn(inner[0], t.Key), strayColumn(inner[1], t.Value))
	case t.Kind != "struct":
		return ""
	}
	for _, column := range inner {
		i := slices.IndexFunc(t.Fields, func(f field) bool {
			return strings.EqualFold(f.storedName(), column.Name()) || column.ID() != 0 && column.ID() == f.Mapping.ID
		})
		if i < 0 && !isEngineColumn(column.Name()) {
			return column.Name()
		} else if i < 0 {
			continue
		}
		if stray := strayColumn(column, &t.Fields[i].Type); stray != "" {
			return stray
		}
	}
	return ""
}

// isEngineColumn knows what the change feed and row tracking add to data files.
func isEngineColumn(name string) bool {
	return name == "_change_type" || name == "__is_cdc" || strings.HasPrefix(name, "_row-id-col-") || strings.HasPrefix(name, "_row-commit-version-col-")
}
