package delta

import (
	"cmp"
	"context"
	"errors"
)

// Query says which version [Log.Read] reads, and how much of it.
type Query struct {
	// Version is the version to read, or negative for the latest.
	Version int64
	// Near is a version that is known to have existed, or 0. With a [PrefixStore],
	// the search for the latest version starts there instead of listing the whole log.
	Near int64
	// Keep, if not nil, bounds memory: the snapshot holds only the files that it
	// accepts, and is exact about each of them. It is called from one goroutine at a
	// time, with the data path and the vector path of every add and remove, and may
	// retain them. It must give the same answer for the same path. If reading has to
	// start again, it also sees the paths of the attempt that failed.
	Keep func(path string) bool
}

// Snapshot reads the latest version.
func (l *Log) Snapshot(ctx context.Context) (*Snapshot, error) {
	return l.Read(ctx, Query{Version: -1})
}

// SnapshotAt reads the given version, or the latest if that is negative.
func (l *Log) SnapshotAt(ctx context.Context, version int64) (*Snapshot, error) {
	return l.Read(ctx, Query{Version: version})
}

// Read rebuilds one version from the newest usable checkpoint and the commits after it.
func (l *Log) Read(ctx context.Context, q Query) (snapshot *Snapshot, err error) {
	const attempts = 3
	for range attempts {
		if snapshot, err = l.read(ctx, q); !errors.Is(err, ErrChanged) {
			break
		}
	}
	return snapshot, err
}

// maxStarts bounds the work spent on a log whose checkpoints are all damaged.
const maxStarts = 4

func (l *Log) read(ctx context.Context, q Query) (*Snapshot, error) {
	listed, version, err := l.listFor(ctx, q)
	if err != nil {
		return nil, err
	}
	var firstDamage error
	for n := range maxStarts {
		start, err := listed.start(ctx, version, n)
		if isRefusal(err) {
			return nil, cmp.Or(firstDamage, err)
		} else if err != nil {
			return nil, err
		}
		s := &Snapshot{
			Listed: listed.latest, log: l, segment: listed.segment, state: newState(q.Keep),
			replayedFrom: start.version + 1, shortest: longestInterval,
		}
		err = s.readCheckpoint(ctx, start)
		if refusal, ok := errors.AsType[*Refusal](err); ok && (refusal.Cause == BadLog || refusal.Cause == Archived) {
			firstDamage = cmp.Or(firstDamage, err)
			continue
		}
		if err == nil {
			err = s.replay(ctx, version)
		}
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			refusal.Outside = s.state.outside()
		}
		if err != nil {
			return nil, err
		}
		s.state.droppedOutside = map[string]struct{}{}
		return s, nil
	}
	return nil, firstDamage
}

// readCheckpoint loads c into an empty snapshot.
func (s *Snapshot) readCheckpoint(ctx context.Context, c checkpoint) error {
	if len(c.files) == 0 {
		return nil
	}
	s.Position, s.Checkpoint = c.position(), c.files[0].Name
	for batch, err := range s.log.checkpointContent(ctx, c, readOptions{packUsual: s.state.keep == nil}) {
		if err != nil {
			return err
		}
		s.state.load(batch)
		s.adopt(batch.metadata, batch.protocol)
		recycle(batch.adds)
		recycle(batch.removes)
	}
	return requireActions("the checkpoint "+s.Checkpoint, s.Metadata, s.Protocol)
}

func (s *Snapshot) replay(ctx context.Context, version int64) error {
	err := s.log.eachCommit(ctx, s.segment.between(s.replayedFrom, version), func(commit *Commit) {
		s.state.apply(commit)
		s.adopt(commit.Metadata, commit.Protocol)
		s.view = cmp.Or(s.view, commit.View())
		s.redefined = s.redefined || commit.Metadata != nil
	})
	if isRefusal(err) && s.Protocol != nil && s.Protocol.Unreadable() != nil {
		return s.Protocol.Unreadable() // the likelier cause of a commit that makes no sense
	}
	if err != nil {
		return err
	}
	if file, ok := s.segment.commits[version]; ok {
		s.Position = Position{version, file.Name, file.ETag}
	}
	if err := requireActions("the log", s.Metadata, s.Protocol); err != nil {
		return err
	}
	if refusal := s.Protocol.Unreadable(); refusal != nil {
		return refusal
	}
	if s.Partial = s.state.partial; !s.Partial && s.segment.checksums[version] {
		return s.log.Verify(ctx, version, s.Size())
	}
	return nil
}

func (s *Snapshot) adopt(metadata *Metadata, protocol *Protocol) {
	s.Metadata, s.Protocol = cmp.Or(metadata, s.Metadata), cmp.Or(protocol, s.Protocol)
	s.noteRetention(metadata)
}

func requireActions(where string, metadata *Metadata, protocol *Protocol) error {
	const remedy = "restore the log from a backup or soft delete"
	if protocol == nil {
		return refuse(NoProtocol, "%s has no protocol action; %s", where, remedy)
	}
	if metadata == nil {
		return refuse(NoMetadata, "%s has no metaData action; %s", where, remedy)
	}
	return nil
}
