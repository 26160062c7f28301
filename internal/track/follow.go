package track

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// A step applies this much at once. A commit that comes in parts is left to a full
// scan, which can stop and resume, and reads rows by the thousand.
const (
	stepCommits = 500
	stepActions = 20_000
)

// step is the net effect of consecutive commits.
type step struct {
	facts         schema.Delta
	layout        classify.Layout
	outside       evidence.Outside
	effects       map[use]effect
	commits, adds int
	// metadata is the last that they have, and vacuums are those that end another engine's.
	metadata *delta.Metadata
	vacuums  []*delta.Commit
	// atEnd means that no later commit exists, and lost that the next one cannot
	// simply be applied. Relist means that the commits bear on rows that they do not name.
	atEnd, lost, relist bool
}

type use struct {
	path string
	key  delta.Key // 0 for change data
}

type effect struct {
	action delta.Action
	live   bool
	logged classify.Logged
}

// FollowCommits applies the commits after the cursor. Where that is impossible it
// stops following, which calls for a full scan.
func (r *Tracker) FollowCommits(ctx context.Context) (done bool, err error) {
	r.Done.Followed = true
	announced := max(r.Partition.Totals().AnnouncedVersion, r.Partition.Totals().ListedVersion)
	for {
		s, err := r.readStep(ctx)
		if err == nil && s.commits > 0 {
			err = r.applyStep(ctx, s)
		}
		if err != nil {
			return false, err
		}
		t := r.Partition.Totals()
		if s.atEnd && !s.lost && s.commits > 0 && !t.FullScan.Active && !t.Findings.Has(schema.Contradiction) {
			err = r.Root.Log().Verify(ctx, t.Delta.Cursor.Version, delta.Size(t.Logical))
			if _, s.lost = errors.AsType[*delta.Refusal](err); !s.lost && err != nil {
				return false, err
			}
		}
		// A commit that was announced and not reached lies behind a gap.
		if s.lost || s.atEnd && announced > t.Delta.Cursor.Version {
			return true, r.Partition.Update(ctx, (*schema.Totals).StopFollowing)
		}
		if s.atEnd || !r.More() {
			return s.atEnd, nil
		}
	}
}

func (r *Tracker) readStep(ctx context.Context) (*step, error) {
	t, log := r.Partition.Totals(), r.Root.Log()
	s := &step{facts: t.Delta, layout: t.Layout, effects: map[use]effect{}}
	for commit, err := range log.Commits(ctx, t.Delta.Cursor.Version+1, t.Delta.Cursor.Version+stepCommits) {
		_, s.lost = errors.AsType[*delta.Refusal](err)
		if s.atEnd = errors.Is(err, fs.ErrNotExist); s.atEnd || s.lost {
			break
		}
		if err != nil {
			return nil, err
		}
		r.change = changeAfter(r.change, commit)
		s.lost = commit.More || commit.Protocol != nil && commit.Protocol.Unreadable() != nil
		if s.lost {
			break
		}
		if s.add(r.Root.Table, &t, commit); len(s.effects) >= stepActions {
			break
		}
	}
	// Checked last: had the table been replaced meanwhile, those commits would be another table's.
	holds, err := log.Holds(ctx, t.Delta.Cursor)
	if !holds {
		return &step{lost: true}, err
	}
	return s, nil
}

// changeAfter is the most telling kind of change so far.
func changeAfter(before schema.Change, commit *delta.Commit) schema.Change {
	switch {
	case before == schema.OtherVacuum || commit.Operation == delta.VacuumStart || commit.Operation == delta.VacuumEnd:
		return schema.OtherVacuum
	case before == schema.Optimize || commit.Operation == "OPTIMIZE":
		return schema.Optimize
	}
	return schema.Write
}

func (s *step) add(table address.Table, t *schema.Totals, commit *delta.Commit) {
	// A vector's count is right only once the rows of its data files are.
	uncounted := t.Delta.Backlog.Active && t.FullScan.Saved
	note := func(action delta.Action, live bool, fact classify.Logged) {
		e := s.effects[use{action.Path, action.Key}]
		e.action, e.live = action, live
		e.logged.Merge(fact)
		s.effects[use{action.Path, action.Key}] = e
		alias := (live || t.Delta.Aliased) && (evidence.IsAlias(table, action.Path) || evidence.IsAlias(table, action.Vector))
		s.relist = s.relist || alias || uncounted && action.Vector != ""
	}
	for _, action := range commit.Removes {
		note(action, false, evidence.Removal(commit, action))
	}
	for _, action := range commit.Adds {
		note(action, true, evidence.Addition(commit, action))
	}
	for _, action := range commit.ChangeData {
		note(delta.Action{Path: action.Path}, false, evidence.Change(commit))
	}
	if commit.Metadata != nil {
		s.layout = s.layout.Under(commit.Metadata)
	}
	s.layout.Learn(commit)
	s.outside.NoteCommit(commit)
	s.facts.Describe(commit.Metadata, commit.Protocol)
	if s.metadata = cmp.Or(commit.Metadata, s.metadata); commit.Operation == delta.VacuumEnd {
		s.vacuums = append(s.vacuums, commit)
	}
	s.facts.Cursor, s.facts.CommittedAt = commit.Position, commit.Modified
	s.facts.NoteView(commit.View())
	s.commits, s.adds = s.commits+1, s.adds+len(commit.Adds)
}

func (r *Tracker) applyStep(ctx context.Context, s *step) error {
	for _, commit := range s.vacuums {
		if err := r.Partition.AuditCommit(ctx, commit); err != nil {
			return err
		}
	}
	batch, orders := r.Batch(), r.Orders.On(r.Root.Table, r.Now())
	pin := func(d *ledger.Draft) { d.Need = d.Need.Longer(evidence.Estimate(orders, &d.File, &s.layout)) }
	for _, key := range slices.SortedFunc(maps.Keys(s.effects), func(a, b use) int {
		return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.key, b.key))
	}) {
		e := s.effects[key]
		if stored := classify.AsStored(key.path); stored != key.path && !e.live && s.layout.Owns(key.path) {
			batch.Edit(stored, func(d *ledger.Draft) {
				d.Merge(e.logged.Unconfirmed())
				pin(d)
			})
		}
		if e.action.Vector == "" {
			batch.Edit(e.action.Path, func(data *ledger.Draft) {
				e.applyToData(data)
				pin(data)
			})
			continue
		}
		// The vector's count moves only with the row that refers to it, so
		// applying a commit twice cannot count twice.
		batch.EditPair(e.action.Path, e.action.Vector, func(data, vector *ledger.Draft) {
			moved := e.applyToData(data)
			vector.VectorUses += moved
			vector.Merge(classify.Logged{RemovedAt: e.logged.RemovedAt, RemovalSeenAt: e.logged.RemovalSeenAt, RemovedIn: e.logged.RemovedIn, Operation: e.logged.Operation})
			e.lookIfNeeded(vector)
			pin(data)
			pin(vector)
		})
	}
	if err := batch.KnowRecent(ctx, r.Partition.Totals().Delta.CommittedAt.Add(-10*time.Minute), s.adds); err != nil {
		return err
	}
	referred, err := s.outside.Record(ctx, r.Ledger, r.Root.Table, true)
	if err == nil && referred {
		err = r.wakeNeighbours(ctx)
	}
	if err != nil {
		return err
	}
	s.facts.Mounted = s.facts.Mounted.With(s.outside.Mounted)
	return batch.Commit(ctx, func(t *schema.Totals, _ classify.Tally) {
		t.Names = t.Names.Described(s.metadata)
		if t.Follow(s.facts, s.layout, s.relist); s.atEnd {
			ledger.ClearNextDue(t)
		}
	})
}

// applyToData returns by how much the number of live uses changed.
func (e effect) applyToData(d *ledger.Draft) int64 {
	before := len(d.Uses)
	uses := slices.DeleteFunc(slices.Clone(d.Uses), func(u delta.Use) bool { return u.Key == e.action.Key })
	if e.live {
		uses = append(uses, delta.Use{Key: e.action.Key, Size: e.action.Size})
		slices.SortFunc(uses, func(a, b delta.Use) int { return cmp.Compare(a.Key, b.Key) })
	}
	d.Merge(e.logged)
	if d.Uses = uses; len(uses) == 0 {
		d.Uses = nil
	}
	if e.live && e.logged.AddedIn == d.AddedIn {
		d.Vector = e.action.Vector
	}
	e.lookIfNeeded(d)
	return int64(len(uses) - before)
}

// lookIfNeeded asks storage before calling a file missing, since its event may still be on its way.
func (e effect) lookIfNeeded(d *ledger.Draft) {
	if !d.Present && (e.live || !d.Exists()) && d.Owned() {
		d.AskStorage()
	}
}
