package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// searcher walks folders depth first and in name order, so that the last folder
// dealt with is all that it needs to resume. It never enters a table.
type searcher struct {
	container blobstore.Root
	top       address.Table
	registry  *ledger.Registry
	after     string
	more      func() bool
	found     func(address.Table) error
	// passedOver are the failures of folders and logs that could not be read.
	passedOver []error
}

var errOutOfTime = errors.New("out of time")

func (e *Engine) newSearcher(ctx context.Context, folder address.Table) (*searcher, error) {
	container := e.Lake.Root(folder.At(""))
	registry, err := e.Ledger.Registry(ctx, folder)
	return &searcher{container: container, top: folder, registry: registry, more: func() bool { return true }}, err
}

// visit searches a folder, which is empty or ends in a slash.
func (s *searcher) visit(ctx context.Context, folder string) error {
	table := s.container.Table.At(strings.TrimSuffix(folder, "/"))
	searchedBefore := folder < s.after && !strings.HasPrefix(s.after, folder)
	if searchedBefore || s.registry.Presence(table.Path) == schema.Active || !table.Valid() {
		return nil
	}
	children, isTable, err := s.look(ctx, table)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil && table == s.top { // such as a new role that has yet to take effect
		return err
	} else if err != nil {
		s.passedOver = append(s.passedOver, fmt.Errorf("%s: %w", table, err))
	}
	if folder == "" || folder > s.after { // or else an earlier slice has been here
		if isTable {
			if err := s.found(table); err != nil {
				return err
			}
		}
		if s.after = max(s.after, folder); folder != "" && !s.more() {
			return errOutOfTime
		}
	}
	for _, child := range children {
		if err := s.visit(ctx, child); err != nil {
			return err
		}
	}
	return nil
}

// look returns the folders in a folder, in order, unless it is a table.
func (s *searcher) look(ctx context.Context, folder address.Table) (children []string, isTable bool, err error) {
	for page, err := range s.container.Pages(ctx, blobstore.Query{Prefix: folder.Prefix(), Shallow: true}) {
		if err != nil {
			return nil, false, err
		}
		for _, child := range page.Folders {
			if child != folder.Prefix()+delta.LogFolder+"/" {
				children = append(children, child)
			} else if isTable, err := s.container.At(folder.Path).IsTable(ctx); isTable || err != nil {
				return nil, isTable, err
			}
		}
	}
	slices.Sort(children)
	return children, false, nil
}

// search does one slice of looking for tables under a folder.
func (e *Engine) search(ctx context.Context, root blobstore.Root, task Task, more func() bool) (tasks []Task, err error) {
	s, err := e.newSearcher(ctx, root.Table)
	if err != nil {
		return nil, err
	}
	s.after, s.more = task.After, more
	s.found = func(table address.Table) error {
		queue, err := e.Ledger.RequestWork(ctx, table, schema.PendingWork{Reconcile: true})
		if queue {
			tasks = append(tasks, tasksFor([]address.Table{table}, false)...)
		}
		return err
	}
	err = s.visit(ctx, root.Table.Prefix())
	for _, failure := range s.passedOver {
		e.Log.Warn("the search for tables passed over a folder", "error", failure)
		task.Incomplete = true // it may hide a clone
	}
	finished := err == nil && !task.Incomplete
	if errors.Is(err, errOutOfTime) {
		task.After = s.after
		tasks, err = append(tasks, task), nil
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains(e.Settings.Discover, root.Table) {
		return tasks, errors.Join(slices.DeleteFunc(s.passedOver, auth.Denied)...) // no timer will repeat this one
	}
	state, err := e.Ledger.Discovery(ctx, root.Table)
	if err != nil {
		return nil, err
	}
	if state.TouchedAt = e.Now(); finished {
		state.FinishedAt, state.Gap = state.TouchedAt, ""
	} else if len(s.passedOver) > 0 {
		state.Gap = fmt.Sprintf("part of %s could not be searched for tables (%.1500v), so nothing is deleted; restore access to it, "+
			"or leave it out of DISCOVER_PREFIXES", root.Table, s.passedOver[0])
	}
	return tasks, e.Ledger.SaveDiscovery(ctx, state)
}

func (e *Engine) recordReferences(ctx context.Context, table address.Table) error {
	outside, err := evidence.ReadReferences(ctx, e.Lake.Root(table))
	if err == nil {
		_, err = outside.Record(ctx, e.Ledger, table, true)
	}
	return err
}

// searchPatience is how long a search may be silent before it is taken for lost.
const searchPatience = 30 * time.Minute

func (e *Engine) prefixesDue(ctx context.Context) (due []address.Table, err error) {
	now := e.Now()
	for _, prefix := range e.Settings.Discover {
		state, err := e.Ledger.Discovery(ctx, prefix)
		if err != nil {
			return nil, err
		}
		underWay := state.TouchedAt.After(state.FinishedAt) && now.Sub(state.TouchedAt) < searchPatience
		if !underWay && !now.Before(state.FinishedAt.Add(e.Settings.RelistInterval)) {
			due = append(due, prefix)
		}
	}
	return due, nil
}

// discoveredOnce reports whether every prefix has been searched to its end. Until
// then there may be shallow clones that nobody has heard of.
func (e *Engine) discoveredOnce(ctx context.Context, j *job.Job) (bool, error) {
	identity := j.Orders.ID()
	if known := e.discovered.Load(); known != nil && *known == identity {
		return true, nil
	}
	for _, prefix := range e.Settings.Discover {
		state, err := e.Ledger.Discovery(ctx, prefix)
		if err != nil {
			return false, err
		}
		if state.FinishedAt.IsZero() {
			e.Log.Info("vacuums wait for the first search of DISCOVER_PREFIXES to end", "account", prefix.Account, "prefix", prefix.String())
			if state.Gap == "" {
				return false, nil
			}
			return false, j.Partition.Update(ctx, func(t *schema.Totals) { t.NoteSearch(state.Gap, e.Now()) })
		}
	}
	// The search does not enter tables, so a clone inside one is met only by its first listing.
	table, err := e.unlisted(ctx, j)
	if err != nil {
		return false, err
	}
	if table.Account != "" {
		e.Log.Info("vacuums wait for the first listing of a table under DISCOVER_PREFIXES", "account", table.Account, "table", table.String())
		return false, nil
	}
	e.discovered.Store(&identity)
	return true, nil
}

// unlisted returns a table under the prefixes that has yet to be listed, or the zero table.
func (e *Engine) unlisted(ctx context.Context, j *job.Job) (none address.Table, _ error) {
	if len(e.Settings.Discover) == 0 {
		return none, nil
	}
	searched := func(table address.Table) bool {
		return slices.ContainsFunc(e.Settings.Discover, func(prefix address.Table) bool { return prefix.Contains(table) })
	}
	settled := map[address.Table]bool{}
	for row, err := range e.Ledger.Summaries(ctx) {
		table := address.Of(row.Account, row.Table)
		if err != nil || row.ListedAt.IsZero() && !row.Failing && searched(table) {
			return table, err
		}
		settled[table] = true
	}
	// A table that the search has only just found has no row yet.
	registry, err := e.Ledger.Registry(ctx, none)
	if err != nil {
		return none, err
	}
	for _, entry := range registry.Select(func(entry schema.Registration) bool {
		return entry.Followed() && entry.Presence != schema.Dropped && !settled[entry.Table] && searched(entry.Table)
	}) {
		partition, err := e.Ledger.Open(ctx, entry.Table)
		if errors.Is(err, ledger.ErrUnusable) {
			continue
		}
		if t := partition.Totals(); err != nil || t.ListedAt.IsZero() && !t.Failing() {
			return entry.Table, cmp.Or(err, j.Wake(ctx, entry.Table, schema.PendingWork{Reconcile: true}))
		}
	}
	return none, nil
}
