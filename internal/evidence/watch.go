package evidence

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/cleanup"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// watch is how far one log has been read.
type watch struct {
	root     blobstore.Root
	position delta.Position
	metadata *delta.Metadata
}

// NewCommits is what has been committed since the evidence was gathered.
type NewCommits struct {
	// Stale means that the evidence no longer stands: a table was made anew, its
	// rules changed, or a commit cannot be read.
	Stale bool

	table   address.Table
	named   map[string]bool // by the table's own commits; true for an add
	adds    needs
	removes needs
}

// Adds reports whether a new commit of any table adds the file.
func (n *NewCommits) Adds(path string) bool {
	by, _ := n.adds.on(path)
	return n.named[path] || by.Keeps()
}

// Names reports whether a new commit names the file in any way. If so, a version
// inside the retention needs it.
func (n *NewCommits) Names(path string) bool {
	_, named := n.named[path]
	by, _ := n.removes.on(path)
	return named || n.Adds(path) || by.Keeps()
}

func (n *NewCommits) note(owner address.Table, actions []delta.Action, added bool, into *needs) {
	for _, action := range actions {
		for _, path := range [...]string{action.Path, action.Vector} {
			if into.add(need{owner: owner, file: path}); owner == n.table && into.interest.Has(path) {
				n.named[path] = n.named[path] || added
			}
		}
	}
}

// CatchUp reads the commits made since the last look. The table's own log comes
// last, to be the freshest.
func (e *Logs) CatchUp(ctx context.Context) error {
	for _, w := range slices.Backward(e.watches) {
		if err := w.catchUp(ctx, &e.Since); err != nil {
			return err
		}
	}
	e.Since.Stale = e.Since.Stale || e.watches[0].position.Version < e.Snapshot.Position.Version
	return nil
}

func (w *watch) catchUp(ctx context.Context, since *NewCommits) error {
	log, start := w.root.Log(), w.position
	for commit, err := range log.Commits(ctx, start.Version+1, math.MaxInt64) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if isRefusal(err) {
			since.Stale = true
			return nil
		}
		if err != nil {
			return err
		}
		since.note(w.root.Table, commit.Adds, true, &since.adds)
		since.note(w.root.Table, commit.Removes, false, &since.removes)
		since.note(w.root.Table, commit.ChangeData, true, &since.adds)
		if since.Stale = since.Stale || w.changesRules(commit); !commit.More {
			w.position = commit.Position
		}
	}
	// Checked last: had the table been replaced meanwhile, those reads would be of another table.
	holds, err := log.Holds(ctx, start)
	since.Stale = since.Stale || !holds
	return err
}

// changesRules lets through the commits that only change the schema, which with
// an identity column is all of them.
func (w *watch) changesRules(commit *delta.Commit) bool {
	if p := commit.Protocol; commit.View() != nil || p != nil && (p.Unreadable() != nil || p.Unvacuumable() != nil) {
		return true
	}
	if commit.Metadata == nil {
		return false
	}
	var before, after schema.Delta
	before.Describe(w.metadata, nil)
	after.Describe(commit.Metadata, nil)
	sameRules := before.Rules == after.Rules && cleanup.RulesOf(w.metadata) == cleanup.RulesOf(commit.Metadata)
	return !sameRules || len(after.Blockers) > 0 || !slices.Equal(w.metadata.PartitionColumns, commit.Metadata.PartitionColumns)
}

// CheckReferrers marks the evidence stale if another table has begun to refer here.
func (e *Logs) CheckReferrers(ctx context.Context) error {
	registry, err := e.Ledger.Registry(ctx, e.Root.Table)
	for _, entry := range registry.Select(func(entry schema.Registration) bool { return len(entry.References) > 0 }) {
		known := Unrelated
		if other := e.others[entry.Table]; other != nil {
			known = other.reach
		}
		e.Since.Stale = e.Since.Stale || known < ReachOf(entry, e.Root.Table)
	}
	return err
}
