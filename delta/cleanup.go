package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"runtime"
	"strings"
	"time"
)

// These methods answer what one must know before deleting old log files.

// LastCheckpoint returns the version that _last_checkpoint names, or false if that file is absent or unreadable.
func (l *Log) LastCheckpoint(ctx context.Context) (version int64, ok bool, err error) {
	hint, ok, err := readSummary[struct {
		Version *int64 `json:"version"`
	}](ctx, l.store, lastCheckpointName)
	if !ok || hint.Version == nil {
		return 0, false, err
	}
	return *hint.Version, true, nil
}

// ChecksumTime returns the in-commit timestamp that a version's checksum repeats, or zero if there is none.
func (l *Log) ChecksumTime(ctx context.Context, version int64) (time.Time, error) {
	sum, _, err := readSummary[struct {
		Millis int64 `json:"inCommitTimestampOpt"`
	}](ctx, l.store, checksumName(version))
	return createdAt(sum.Millis), err
}

// VerifyCheckpoint reads all the parts of one checkpoint and its sidecars, in bounded memory. It
// returns a [*Refusal] if a reader could not start from it, or it disagrees with its version's checksum.
func (l *Log) VerifyCheckpoint(ctx context.Context, version int64, parts []Object) error {
	var size Size
	var found content
	for batch, err := range l.checkpointContent(ctx, checkpoint{version, parts}, readOptions{everyColumn: true}) {
		if err != nil {
			return err
		}
		for i := range batch.adds {
			size.Files, size.Bytes = size.Files+1, size.Bytes+batch.adds[i].Size
		}
		found.metadata, found.protocol = cmp.Or(batch.metadata, found.metadata), cmp.Or(batch.protocol, found.protocol)
	}
	if err := requireActions("the checkpoint "+parts[0].Name, found.metadata, found.protocol); err != nil {
		return err
	}
	return l.Verify(ctx, version, size)
}

// checkPages has every page checked against its checksum and decompressed.
func (cs *columns) checkPages() error {
	for i := 0; i < len(cs.group.Columns) && cs.group.NumRows > 0; i++ {
		pages := newPageReader(cs.file, cs.group, i)
		pages.levelsOnly = true
		err := pages.next()
		for err == nil {
			err = pages.next()
		}
		if !errors.Is(err, io.EOF) {
			return fmt.Errorf("the column %.200q: %w", strings.Join(cs.group.Columns[i].MetaData.PathInSchema, "."), err)
		}
	}
	return nil
}

// Sidecars returns the bare names of the sidecars that a checkpoint in one file names, and does not read them.
// It returns a [*Refusal] if that file is damaged.
func (l *Log) Sidecars(ctx context.Context, file Object) (names []string, err error) {
	r := &checkpointReader{log: l, decoding: make(chan struct{}, runtime.GOMAXPROCS(0)), decoded: make(chan *content)}
	go func() {
		defer close(r.decoded)
		names, err = r.readFiles(ctx, []Object{file})
	}()
	var found content
	for batch := range r.decoded {
		found.metadata, found.protocol = cmp.Or(batch.metadata, found.metadata), cmp.Or(batch.protocol, found.protocol)
	}
	for i, spelled := range names {
		literal, _ := url.PathUnescape(spelled)
		names[i] = path.Base(cmp.Or(literal, spelled))
	}
	return names, cmp.Or(err, requireActions("the checkpoint "+file.Name, found.metadata, found.protocol))
}
