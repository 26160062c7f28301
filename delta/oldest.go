package delta

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"
)

// AsOf reads the newest version up to s whose commit file was modified by then, or the first after
// it that the log can still rebuild. That may be s itself. Keep is as in [Query].
func (s *Snapshot) AsOf(ctx context.Context, at time.Time, keep func(path string) bool) (*Snapshot, error) {
	if s.segment.floor == 0 { // the listing for s has every older version, unless the log has changed since
		older, err := s.asOfIn(ctx, NewLog(listedStore{s.log.store, s.segment}, s.log.root), at, keep)
		if err == nil && older != s {
			older.log = s.log
		}
		if !errors.Is(err, ErrChanged) && !isRefusal(err) {
			return older, err
		}
	}
	return s.asOfIn(ctx, s.log, at, keep)
}

func (s *Snapshot) asOfIn(ctx context.Context, log *Log, at time.Time, keep func(string) bool) (*Snapshot, error) {
	top := s.Position.Version
	version, err := log.VersionAt(ctx, at, top)
	if err == nil && version < top {
		version, err = log.FirstReadable(ctx, version, top)
	}
	if err != nil || version < 0 || version == top {
		return s, err
	}
	return log.Read(ctx, Query{Version: version, Near: top, Keep: keep})
}

// listedStore answers from a listing that was made before, and reads from storage.
type listedStore struct {
	Store
	listed *segment
}

func (s listedStore) List(context.Context) ([]Object, error) {
	files := slices.Collect(maps.Values(s.listed.commits))
	for _, c := range s.listed.checkpoints {
		files = append(files, c.files...)
	}
	for version := range s.listed.checksums {
		files = append(files, Object{Name: checksumName(version)})
	}
	return files, nil
}

func (s listedStore) Stat(ctx context.Context, name string) (Object, error) {
	parsed, ok := parseLogName(name)
	if !ok || !parsed.commit {
		return s.Store.Stat(ctx, name)
	}
	if file, listed := s.listed.commits[parsed.version]; listed {
		return file, nil
	}
	return Object{}, fs.ErrNotExist
}
