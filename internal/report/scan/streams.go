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

	"github.com/deltaledger/deltaledger/delta"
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
	// BreaksAt is when a vacuum may first take a file that it needs, or when the log that it needs
	// expired. It is zero while neither has come into view.
	BreaksAt time.Time `json:",omitzero"`
	// LogExpiresAt is when the table's writer may clean up a commit that it has yet to read.
	LogExpiresAt time.Time `json:",omitzero"`
	// KeptUntil is when deltaledger stops keeping its files without a pin. It is zero if it keeps none.
	KeptUntil time.Time `json:",omitzero"`
	// Retired means that its pipeline has gone on in a newer checkpoint.
	Retired bool `json:",omitzero"`
	// Problem says why a restart fails, or soon will, whatever a vacuum does.
	Problem string `json:",omitzero"`
	// Pin is the command that protects it. It is empty if the table's id is no longer the one that it reads.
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
	text += ". " + s.outlook(now)
	if s.LogExpiresAt.After(now) && s.Problem == "" {
		text += ". Log clean-up may break it from " + classify.Moment(s.LogExpiresAt)
	}
	return text
}

func (s Stream) outlook(now time.Time) string {
	switch {
	case s.Retired:
		return "Its pipeline has gone on in a newer checkpoint, so it needs nothing"
	case s.Problem != "":
		return s.Problem
	case s.BreaksAt.IsZero():
		return "No commit has removed a file that it needs"
	case s.KeptUntil.After(now):
		return fmt.Sprintf("deltaledger keeps its files until %s, but another engine's vacuum may take them from %s", classify.Moment(s.KeptUntil), classify.Moment(s.BreaksAt))
	case s.BreaksAt.Before(now):
		return "A vacuum could have broken it at any time since " + classify.Moment(s.BreaksAt)
	}
	return "A vacuum may break it from " + classify.Moment(s.BreaksAt)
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
	byID, err := s.tablesByID(ctx)
	if err != nil {
		return nil, err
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
						found.BreaksAt, found.LogExpiresAt, found.Problem = time.Time{}, time.Time{}, ""
					} else if s.Settings.StreamGrace > 0 && table.id == source.TableID {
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
	if s.local() && slices.ContainsFunc(streams, func(found Stream) bool { return found.Pin != "" }) {
		s.note("Pins protect tables on Azure, so replace CONTAINER with this folder's place there")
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
	if table.id != source.TableID {
		found.Pin, found.Problem = "", "It is broken: the table has been replaced and has a new id, so a restart fails; start the stream with a new checkpoint"
		return found
	}
	removedAt, err := s.firstRemoval(ctx, source, table)
	if err == nil && found.Behind > 0 {
		found.LogExpiresAt, err = s.logExpiry(ctx, source, table)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		found.Problem = "The log has lost a commit that it needs, so it is broken: a restart fails or skips rows"
	case err != nil:
		found.Problem = "The commits that it needs could not be read: " + err.Error()
	case !removedAt.IsZero():
		found.BreaksAt = removedAt.Add(table.ownRetention).UTC()
	}
	if expired := !found.LogExpiresAt.IsZero() && found.LogExpiresAt.Before(s.Now); expired {
		days := int(s.Now.Sub(found.LogExpiresAt.Add(-table.logRetention)).Hours()/24) + 30
		found.BreaksAt = classify.Earliest(found.BreaksAt, found.LogExpiresAt)
		found.Problem = fmt.Sprintf("It will break when the table's writer next cleans up the log, since a commit that it needs expired %s, and no pin prevents that; "+
			"run the stream now, or run `%s`", classify.Moment(found.LogExpiresAt), s.at(table.prefix).SetProperty("delta.logRetentionDuration", fmt.Sprintf("interval %d days", days)))
	}
	return found
}

func (s *scanner) logOf(table *inspected) *delta.Log { return s.root.At(s.at(table.prefix).Path).Log() }

// logExpiry is when the first commit that a stream needs passes the log's retention. It is zero if the log is never cleaned up.
func (s *scanner) logExpiry(ctx context.Context, source stream.Source, table *inspected) (time.Time, error) {
	first := source.Version
	if source.StartUnknown {
		first = source.Reached
	}
	if hasNoPlace := source.StartUnknown && first == 0; !hasNoPlace {
		for commit, err := range s.logOf(table).Commits(ctx, first, first) {
			if err != nil || table.logRetention == 0 {
				return time.Time{}, err
			}
			return commit.Modified.Add(table.logRetention).UTC(), nil // Spark's clean-up goes by the file's time
		}
	}
	return time.Time{}, nil
}

// firstRemoval is the time of the first commit, among those that the stream needs, to
// remove a file or write change data. The checkpoint does not say whether it reads the latter.
func (s *scanner) firstRemoval(ctx context.Context, source stream.Source, table *inspected) (first time.Time, err error) {
	log, from := s.logOf(table), source.Version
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
