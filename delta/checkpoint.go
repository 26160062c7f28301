package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// CheckpointFrom streams the oldest complete checkpoint with a version in [from,
// latest], and yields nothing if there is none. Each part has the checkpoint's
// position and its file's time, live files as Adds and tombstones as Removes. The
// last part has the metadata and protocol. A damaged checkpoint yields a
// [*Refusal], perhaps after some parts.
func (l *Log) CheckpointFrom(ctx context.Context, from, latest int64) iter.Seq2[*Commit, error] {
	return func(yield func(*Commit, error) bool) {
		c, found, err := l.oldestCheckpoint(ctx, max(from, 0), latest)
		if err != nil {
			yield(nil, err)
		}
		if !found {
			return
		}
		last := Commit{Position: c.position(), Time: c.files[0].Modified, Modified: c.files[0].Modified}
		for batch, err := range l.checkpointContent(ctx, c, readOptions{}) {
			if err != nil {
				yield(nil, err)
				return
			}
			last.Metadata, last.Protocol = cmp.Or(batch.metadata, last.Metadata), cmp.Or(batch.protocol, last.Protocol)
			part := &Commit{Position: last.Position, Time: last.Time, Modified: last.Modified, Adds: batch.adds, Removes: batch.removes, More: true}
			if len(part.Adds)+len(part.Removes) > 0 && !yield(part, nil) {
				return
			}
		}
		if err := requireActions("the checkpoint "+last.Position.File, last.Metadata, last.Protocol); err != nil {
			yield(nil, err)
			return
		}
		yield(&last, nil)
	}
}

// checkpointReader decodes the files of one checkpoint on all cores.
type checkpointReader struct {
	log *Log
	readOptions
	decoding chan struct{} // holds a token for each row group being decoded
	decoded  chan *content
}

type readOptions struct {
	// packUsual has the adds of usual files sent in blocks, and not as actions.
	packUsual bool
	// everyColumn also looks for damage in those that only engines use, such as statistics.
	everyColumn bool
}

// checkpointContent yields the rows of c and its sidecars, in batches and in no order.
func (l *Log) checkpointContent(ctx context.Context, c checkpoint, options readOptions) iter.Seq2[*content, error] {
	return func(yield func(*content, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		r := &checkpointReader{l, options, make(chan struct{}, runtime.GOMAXPROCS(0)), make(chan *content, 8)}
		var err error
		go func() {
			defer close(r.decoded)
			err = r.read(ctx, c)
		}()
		defer func() {
			cancel()
			for range r.decoded { //nolint:revive // draining lets the decoders end
			}
		}()
		for batch := range r.decoded {
			if !yield(batch, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func (r *checkpointReader) read(ctx context.Context, c checkpoint) error {
	named, err := r.readFiles(ctx, c.files)
	if err != nil {
		return err
	}
	sidecars, err := r.log.statSidecars(ctx, c.files[0].Name, named)
	if err != nil {
		return err
	}
	if named, err = r.readFiles(ctx, sidecars); err == nil && len(named) > 0 {
		return damaged(c.files[0].Name, errors.New("a sidecar names further sidecars"))
	}
	return err
}

// readFiles returns the sidecars that files name.
func (r *checkpointReader) readFiles(ctx context.Context, files []Object) (sidecars []string, err error) {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(4, cap(r.decoding)))
	for _, file := range files {
		emit := func(batch *content) {
			dateRemoves(batch.removes, file.Modified)
			mu.Lock()
			sidecars = append(sidecars, batch.sidecars...)
			mu.Unlock()
			r.decoded <- batch
		}
		group.Go(func() error { return vanished(file.Name, r.readFile(ctx, file, emit)) })
	}
	err = group.Wait()
	return sidecars, err
}

func (r *checkpointReader) readFile(ctx context.Context, file Object, emit func(*content)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !strings.HasSuffix(file.Name, ".json") {
		return r.readParquet(ctx, file, emit)
	}
	body, opened, err := r.log.open(ctx, file.Name)
	if err != nil {
		return err
	}
	defer body.Close()
	if opened.ETag != file.ETag {
		return fmt.Errorf("%w: %s was replaced", ErrChanged, file.Name)
	}
	last, err := r.log.readJSON(ctx, file.Name, body, emit)
	if err == nil {
		emit(last)
	}
	return err
}

func (l *Log) statSidecars(ctx context.Context, checkpointName string, named []string) ([]Object, error) {
	slices.Sort(named)
	files := make([]Object, len(named))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, spelled := range named {
		group.Go(func() error {
			// Sidecars must lie in _sidecars, so the rest of a full URI is never followed.
			literal, err := url.PathUnescape(spelled)
			base := path.Base(literal)
			if err != nil || strings.Trim(base, "./") == "" || strings.Contains(base, `\`) {
				return damaged(checkpointName, fmt.Errorf("the sidecar path %.200q is not a file name", spelled))
			}
			files[i], err = l.store.Stat(ctx, "_sidecars/"+base)
			if errors.Is(err, fs.ErrNotExist) {
				return damaged("_sidecars/"+base, fmt.Errorf("the sidecar is missing, and %s needs it", checkpointName))
			}
			return archived("_sidecars/"+base, err)
		})
	}
	return files, group.Wait()
}
