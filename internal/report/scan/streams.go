package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence/stream"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Stream is a Spark checkpoint's place in a table that it reads.
type Stream struct {
	Path, Table string
	// Version is the oldest that a restart reads. It is 0 if StartUnknown.
	Version      int64
	StartUnknown bool `json:",omitzero"`
	// Behind is how many commits it has not read in full.
	Behind      int64
	CommittedAt time.Time `json:",omitzero"`
	// BreaksAt is when a vacuum may first take a file that it needs. It is zero while no commit has removed one.
	BreaksAt time.Time `json:",omitzero"`
	// KeptUntil is when deltaledger stops keeping its files without a pin. It is zero if it keeps none.
	KeptUntil time.Time `json:",omitzero"`
	// Retired means that its pipeline has gone on in a newer checkpoint.
	Retired bool `json:",omitzero"`
	// Problem is why BreaksAt could not be found.
	Problem string `json:",omitzero"`
	// Pin is the command that protects it.
	Pin string
}

// Sentence says where the stream stands.
func (s Stream) Sentence(now time.Time) string {
	from := fmt.Sprintf("from version %d", s.Version)
	if s.StartUnknown {
		from = "from a version that it has not recorded"
	}
	text := fmt.Sprintf("%s reads %s %s, and is %s behind", s.Path, s.Table, from, format.Count(s.Behind, "commit"))
	if !s.CommittedAt.IsZero() {
		text += "; its last batch ended " + classify.Moment(s.CommittedAt)
	}
	if s.KeptUntil.After(now) && !s.BreaksAt.IsZero() {
		text += ". deltaledger keeps its files until " + classify.Moment(s.KeptUntil)
		return text + ", but another engine's vacuum may take them from " + classify.Moment(s.BreaksAt)
	}
	switch {
	case s.Retired:
		return text + ". Its pipeline has gone on in a newer checkpoint, so it needs nothing"
	case s.Problem != "":
		return text + ". " + s.Problem
	case s.BreaksAt.IsZero():
		return text + ". No commit has removed a file that it needs"
	case s.BreaksAt.Before(now):
		return text + ". A vacuum could have broken it at any time since " + classify.Moment(s.BreaksAt)
	}
	return text + ". A vacuum may break it from " + classify.Moment(s.BreaksAt)
}

// readCheckpoints notes where each stream stands, for the tables to be judged by.
func (s *scanner) readCheckpoints(ctx context.Context, folders map[string]bool) error {
	var reads errgroup.Group
	reads.SetLimit(parallelTables)
	s.checkpoints = make([]stream.Found, len(folders))
	for i, folder := range slices.Sorted(maps.Keys(folders)) {
		s.Progress("reading stream checkpoints", int64(i), int64(len(folders)))
		reads.Go(func() (err error) {
			if s.checkpoints[i], err = stream.ReadFound(ctx, s.root.At(folder)); err != nil {
				s.note("A stream may be missing from the list: " + err.Error())
			}
			return ctx.Err()
		})
	}
	err := reads.Wait()
	s.places = map[string][]schema.FoundStream{}
	for _, checkpoint := range s.checkpoints {
		for _, place := range checkpoint.Places() {
			if s.Now.Before(place.LastBatchAt.Add(s.Settings.StreamGrace)) && s.Settings.StreamGrace > 0 {
				s.places[place.TableID] = append(s.places[place.TableID], place)
			}
		}
	}
	return err
}

// streams returns the most endangered first.
func (s *scanner) streams(ctx context.Context) ([]Stream, error) {
	// A table that was copied shares its id.
	byID := map[string][]*inspected{}
	for _, table := range s.tables {
		byID[table.id] = append(byID[table.id], table)
	}
	streams := []Stream{}
	var reads errgroup.Group
	reads.SetLimit(parallelTables)
	for i, checkpoint := range s.checkpoints {
		s.Progress("reading what streams need", int64(i), int64(len(s.checkpoints)))
		reads.Go(func() error {
			for _, source := range checkpoint.Sources {
				for _, table := range byID[source.TableID] {
					found := s.stream(ctx, checkpoint.Folder.Prefix(), source, table)
					found.CommittedAt, found.Retired = checkpoint.CommittedAt, checkpoint.Retired
					if found.Retired {
						found.BreaksAt, found.Problem = time.Time{}, ""
					} else if s.Settings.StreamGrace > 0 {
						found.KeptUntil = checkpoint.LastBatchAt.Add(s.Settings.StreamGrace).UTC()
					}
					s.mu.Lock()
					streams = append(streams, found)
					s.mu.Unlock()
				}
			}
			return ctx.Err()
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	urgency := func(s Stream) time.Time {
		if s.BreaksAt.IsZero() && s.Problem == "" {
			return time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
		}
		return s.BreaksAt
	}
	slices.SortFunc(streams, func(a, b Stream) int {
		return cmp.Or(urgency(a).Compare(urgency(b)), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Table, b.Table))
	})
	return streams, nil
}

func (s *scanner) stream(ctx context.Context, prefix string, source stream.Source, table *inspected) Stream {
	found := Stream{
		Path: s.name(prefix), Table: table.Table, Version: source.Version, StartUnknown: source.StartUnknown,
		Behind: max(table.Version+1-source.Reached, 0), Pin: s.pinCommand(prefix, table.prefix),
	}
	removedAt, err := s.firstRemoval(ctx, source, table)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		found.Problem = "The log has lost a commit that it needs, so a restart may fail or skip rows"
	case err != nil:
		found.Problem = "The commits that it needs could not be read: " + err.Error()
	case !removedAt.IsZero():
		found.BreaksAt = removedAt.Add(table.ownRetention).UTC()
	}
	return found
}

// firstRemoval is the time of the first commit, among those that the stream needs, to
// remove a file or write change data. The checkpoint does not say whether it reads the latter.
func (s *scanner) firstRemoval(ctx context.Context, source stream.Source, table *inspected) (first time.Time, err error) {
	log, from := s.root.At(s.at(table.prefix).Path).Log(), source.Version
	if source.StartUnknown {
		if from, err = log.FirstReadable(ctx, 0, table.Version); err != nil {
			return first, err
		}
	}
	if from < 0 || from > table.Version {
		return first, nil
	}
	for commit, err := range log.Commits(ctx, from, table.Version) {
		if err != nil {
			return first, err
		}
		if len(commit.ChangeData) > 0 {
			return commit.Time, nil
		}
		// Spark goes by the tombstone's own time, which is usually a little before the commit's.
		for _, remove := range commit.Removes {
			first = classify.Earliest(first, remove.RemovedAt())
		}
		if !first.IsZero() && !commit.More {
			break
		}
	}
	return first, nil
}

// pinCommand names the pin after the checkpoint's path. A folder on this machine
// has no container, so one has to be filled in.
func (s *scanner) pinCommand(checkpoint, table string) string {
	argument := func(prefix string) string {
		if s.local() {
			return path.Join("CONTAINER", s.name(prefix))
		}
		return s.name(prefix)
	}
	return stream.PinCommand(argument(table), argument(checkpoint), s.name(checkpoint))
}
