package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// pass is one job's part of a search. All that it finds is stored before the place that follows it.
type pass struct {
	*job.Job
	*Searcher
	container blobstore.Root
	since     time.Time
	record    ledger.Search
	registry  *ledger.Registry
	rows      map[address.Table]ledger.Summary
	denied    []string
	// overtaken means that somebody else has written the record. This pass is as good as before, and saves no more.
	overtaken bool
}

const (
	saveEvery = 30 * time.Second
	maxDenied = 20
	// tablesPerStep are read before any is stored, and fit one transaction.
	tablesPerStep = 64
)

func (p *pass) run(ctx context.Context) (Outcome, error) {
	done, err := false, p.readRows(ctx)
	if err == nil {
		done, err = p.walk(ctx)
	}
	if done && err == nil {
		done, err = p.checkFollowed(ctx, p.goOn)
	}
	if !done || err != nil {
		saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		return Outcome{Paused: true}, cmp.Or(err, p.save(saving, false))
	}
	return p.finish(ctx)
}

// recheck looks only at the followed tables, and leaves the record as it is.
func (p *pass) recheck(ctx context.Context) (Outcome, error) {
	p.record.Pass = schema.SearchPass{}
	err := p.readRows(ctx)
	if err == nil {
		_, err = p.checkFollowed(ctx, func(context.Context) (bool, error) { return true, nil })
	}
	return p.outcome(p.record.Covers), err
}

func (p *pass) outcome(covers time.Time) Outcome {
	if gap := p.record.Pass.Gap; gap != "" {
		return Outcome{Gap: gap}
	}
	return Outcome{Covers: covers, Denied: p.denied}
}

func (p *pass) finish(ctx context.Context) (Outcome, error) {
	record, now := &p.record, p.Now().UTC()
	outcome := p.outcome(record.Pass.StartedAt)
	switch {
	case outcome.Gap == "" && len(p.denied) == 0:
		record.Search = schema.Search{Covers: outcome.Covers, FinishedAt: now}
	case p.ByCommand: // which tells the app nothing
		record.Pass = schema.SearchPass{}
	default:
		record.Search = schema.Search{Gap: outcome.Gap, GapSince: cmp.Or(record.GapSince, now), GapAt: now}
		outcome.RetryAt = p.retryAt(record.Search)
	}
	p.Log.Info("search", "account", p.container.Table.Account, "container", p.container.Table.Container, "gap", outcome.Gap)
	return outcome, cmp.Or(p.write(ctx), p.Ledger.PruneFoundTables(ctx, p.container.Table, now.Add(-rereadAfter), p.More))
}

// save stores the place. A command's is of no use to others once it has passed over something.
func (p *pass) save(ctx context.Context, goesOn bool) error {
	record, now := &p.record, p.Now().UTC()
	record.Pass.SavedAt = now
	switch {
	case p.ByCommand && (len(p.denied) > 0 || record.Pass.Gap != ""):
		return nil
	case p.ByCommand:
		p.overtaken = p.overtaken || now.Before(record.BusyUntil)
	case goesOn:
		record.BusyUntil = now.Add(claimFor)
	default:
		record.BusyUntil = time.Time{}
	}
	return p.write(ctx)
}

func (p *pass) write(ctx context.Context) error {
	if p.overtaken {
		return nil
	}
	saved, err := p.Ledger.SaveSearch(ctx, &p.record)
	p.overtaken = !saved && err == nil
	return err
}

// goOn follows each step, and reports whether there is time for another.
func (p *pass) goOn(ctx context.Context) (bool, error) {
	if p.Now().Sub(p.record.Pass.SavedAt) < saveEvery {
		return p.More(), nil
	}
	return p.More(), p.save(ctx, true)
}

// passOver notes a part of the container that may hide anything.
func (p *pass) passOver(path string, err error) {
	text := fmt.Sprintf("%.1100s could not be searched for clones and streams (%.500v)", p.container.Table.At(path), err)
	switch {
	case !p.ByCommand || !auth.Denied(err):
		p.record.Pass.Gap = cmp.Or(p.record.Pass.Gap, text+", so nothing in this container is deleted; restore access to it, or set VACUUM_SEARCH=false")
	case len(p.denied) < maxDenied && !slices.Contains(p.denied, text):
		p.denied = append(p.denied, text)
	}
}

func (p *pass) readRows(ctx context.Context) error {
	p.rows = map[address.Table]ledger.Summary{}
	for row, err := range p.Ledger.Summaries(ctx) {
		if err != nil {
			return err
		}
		p.rows[address.Of(row.Account, row.Table)] = row
	}
	// The job may just have listed its own table, and stores that row only when it ends.
	p.rows[p.Root.Table] = ledger.Summary{Row: p.Partition.Row(), StreamsNoted: p.Partition.Totals().StreamsNoted}
	return nil
}

// listsItself reports whether a table's own listing shows the tables and streams in its folder. Where no app runs, that is soon overdue.
func (p *pass) listsItself(table address.Table) bool {
	row := p.rows[table]
	overdue := p.Now().Sub(row.ListedAt) > 2*max(p.Interval, 24*time.Hour)
	return p.container.Table.Contains(table) && row.StreamsNoted && !overdue && p.registry.Entry(table).Presence == schema.Active
}

func (p *pass) walk(ctx context.Context) (done bool, _ error) {
	leftOut := map[string]int64{}
	for table, row := range p.rows {
		if p.listsItself(table) {
			leftOut[table.Path] = row.PhysicalFiles + row.LogFiles
		}
	}
	walker, err := Resume(p.container, leftOut, p.record.Pass.Cursor)
	if err != nil {
		p.record.Pass = schema.SearchPass{StartedAt: p.Now().UTC()}
		return p.walk(ctx)
	}
	var last Found
	for !walker.Done() {
		p.Progress("searching "+p.container.Table.Container+" for clones and streams", walker.Listed(), 0)
		found, err := walker.Next(ctx)
		if err == nil {
			err = p.take(ctx, found, last)
		}
		if err != nil {
			return false, err
		}
		last, p.record.Pass.Cursor = found, walker.Cursor()
		if more, err := p.goOn(ctx); !more || err != nil {
			return false, err
		}
	}
	return true, nil
}

// take reads what a page has shown, apart from what the last one did.
func (p *pass) take(ctx context.Context, found, last Found) error {
	for _, part := range found.Unlisted {
		p.passOver(part.Prefix, part.Err)
	}
	var tables []address.Table
	for _, path := range found.Tables {
		if table := p.container.Table.At(path); !slices.Contains(last.Tables, path) && !p.registry.Entry(table).Followed() {
			tables = append(tables, table)
		}
	}
	streams := slices.DeleteFunc(slices.Clone(found.Streams), func(path string) bool { return slices.Contains(last.Streams, path) })
	for step := range slices.Chunk(tables, tablesPerStep) { // so that a job which is cut short has stored some
		if err := p.readTables(ctx, step); err != nil {
			return err
		}
	}
	return p.readStreams(ctx, streams)
}

// checkFollowed looks for followed tables that have changed with no event. One that is unread is read by the vacuum.
func (p *pass) checkFollowed(ctx context.Context, goOn func(context.Context) (bool, error)) (done bool, _ error) {
	at, now := &p.record.Pass, p.Now()
	var tables []address.Table
	for _, entry := range p.registry.Select(schema.Registration.Followed) {
		seenAt := p.rows[entry.Table].ReconciledAt
		leftToItsJobs := !p.ByCommand && !p.container.Table.Contains(entry.Table) && seenAt.After(p.since) && now.Sub(seenAt) < p.Interval
		if !entry.Unread && !leftToItsJobs && p.Lake.Has(entry.Table.Account) && address.Compare(entry.Table, at.Checked) > 0 {
			tables = append(tables, entry.Table)
		}
	}
	for start := 0; start < len(tables); start += tablesPerStep {
		p.Progress("checking followed tables for clones", int64(start), int64(len(tables)))
		step := tables[start:min(start+tablesPerStep, len(tables))]
		if err := p.readTables(ctx, step); err != nil {
			return false, err
		}
		at.Checked = step[len(step)-1]
		if more, err := goOn(ctx); !more || err != nil {
			return false, err
		}
	}
	return true, nil
}
