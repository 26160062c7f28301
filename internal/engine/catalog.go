package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/catalog"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// catalogInterval is how often the app reads a catalog.
const catalogInterval = time.Hour

// NamesOf indexes a catalog's tables by their roots. Of several names for one, a managed one wins, and then the first in order.
func NamesOf(tables []catalog.Table) ledger.Catalog {
	names := make(ledger.Catalog, len(tables))
	for _, table := range tables {
		root, inAzure := table.Address()
		name := schema.NewName(table.Name, table.Managed())
		other, taken := names[root]
		wins := !taken || name.Managed && !other.Managed || name.Managed == other.Managed && name.Text < other.Text
		if inAzure && wins {
			names[root] = name
		}
	}
	return names
}

// catalogDue reports whether the ledger's copy is of another source, or is that old.
func (e *Engine) catalogDue(ctx context.Context, maxAge time.Duration) (due bool, revision string, _ error) {
	last, err := e.Ledger.CatalogRead(ctx)
	if err != nil {
		return false, "", err
	}
	if e.Catalog.Exhaustive() { // a file's revision shows a change
		maxAge = max(maxAge, catalogInterval)
	}
	revision, err = e.Catalog.Revision(ctx)
	return revision != last.Revision || !e.Now().Before(last.At.Add(maxAge)), revision, err
}

// ReadCatalog brings the ledger's names up to date, unless they were read from the same source less than maxAge ago.
// After a failure the last names stay in place.
func (e *Engine) ReadCatalog(ctx context.Context, maxAge time.Duration) error {
	if e.Catalog == nil {
		return nil
	}
	due, revision, err := e.catalogDue(ctx, maxAge)
	if err != nil || !due {
		return err
	}
	read := ledger.CatalogRead{At: e.Now().UTC(), Revision: revision}
	listed, err := e.Catalog.List(ctx)
	if err != nil {
		return err
	}
	before, err := e.Ledger.Catalog(ctx)
	if err != nil {
		return err
	}
	rows, err := e.catalogNamesOfRows(ctx)
	if err != nil {
		return err
	}
	names := NamesOf(listed)
	keepUnproved(names, rows, listed, e.Catalog.Exhaustive())
	if len(names) == 0 || !maps.Equal(names, before) {
		if err := e.Ledger.SaveCatalog(ctx, names); err != nil {
			return err
		}
		// A table that was adopted meanwhile has its name from the old copy.
		if rows, err = e.catalogNamesOfRows(ctx); err != nil {
			return err
		}
	}
	for table, last := range rows {
		if name := names.Name(table); name != last {
			if err := e.Ledger.Rename(ctx, table, name); err != nil {
				return err
			}
		}
	}
	return e.Ledger.NoteCatalogRead(ctx, read)
}

func (e *Engine) catalogNamesOfRows(ctx context.Context) (ledger.Catalog, error) {
	rows := ledger.Catalog{}
	for row, err := range e.Ledger.Summaries(ctx) {
		if err != nil {
			return nil, err
		}
		rows[row.Address()] = row.CatalogName()
	}
	return rows, nil
}

// keepUnproved carries over what a listing does not disprove. A server may hide a table from
// this caller, and only another table_type shows that a table is no longer managed.
func keepUnproved(names, rows ledger.Catalog, listed []catalog.Table, exhaustive bool) {
	typed, inUse := map[string]bool{}, map[string]bool{}
	for _, table := range listed {
		typed[table.Name], inUse[table.Name] = table.Type != "", true
	}
	for table, last := range rows {
		name := names.Name(table)
		hidden := last.Text != "" && !exhaustive && !inUse[last.Text]
		switch {
		case name.Text == "" && (last.Managed || hidden):
			names[table] = last
		case last.Managed && !typed[name.Text]:
			names[table] = schema.NewName(name.Text, true)
		}
	}
}

// catalogTasks has the app read the catalog when that is due. A failure is left for the task to log.
func (e *Engine) catalogTasks(ctx context.Context) []Task {
	if e.Catalog == nil {
		return nil
	}
	if due, _, err := e.catalogDue(ctx, catalogInterval); !due && err == nil {
		return nil
	}
	return []Task{{Catalog: true}}
}

// workOnCatalog never fails, since the timer asks again.
func (e *Engine) workOnCatalog(ctx context.Context) {
	if err := e.ReadCatalog(ctx, catalogInterval); err != nil {
		e.Log.Warn("the catalog could not be read, so the last names stay", "error", err)
	}
}

// requireCatalog refuses deletes until the catalog has been read once, since any table may be a managed one.
func (e *Engine) requireCatalog(ctx context.Context) error {
	if e.Catalog == nil {
		return nil
	}
	if read, err := e.Ledger.CatalogRead(ctx); err != nil || !read.At.IsZero() {
		return err
	}
	return &vacuum.Refusal{Reason: "the catalog has never been read, so this table may be one that it manages; fix CATALOG, or unset it"}
}

// catalogName returns the change that gives the totals their name from the ledger's copy of the catalog.
// Only a job that relists looks it up, so a commit costs no more for it.
func (e *Engine) catalogName(ctx context.Context, partition *ledger.Partition, relists bool) (_ func(*schema.Totals), err error) {
	name := e.lookedUp.Name(partition.Table())
	known := name.Text != ""
	if relists = relists || !e.Now().Before(partition.Totals().ListedAt.Add(e.Settings.RelistInterval)); relists && !known {
		name, known, err = e.Ledger.CatalogName(ctx, partition.Table())
	}
	return func(t *schema.Totals) {
		if known {
			t.Names = t.Names.With(schema.FromCatalog, name)
		}
	}, err
}

// Named is the table that a name leads to. Outage is why the ledger's copy had to answer for the catalog, if it did.
type Named struct {
	Table  address.Table
	Name   schema.Name
	Outage error
}

// FindByName asks the catalog for a table, before any job starts. The error is a [*catalog.NameError] if the name fits none or several.
func (e *Engine) FindByName(ctx context.Context, ending catalog.Ending) (Named, error) {
	fitting, outage := e.Catalog.Find(ctx, ending)
	if outage != nil {
		if fitting = e.lastFitting(ctx, ending); len(fitting) == 0 {
			return Named{}, outage
		}
	}
	found, err := ending.One(fitting)
	if err != nil {
		return Named{}, err
	}
	table, inAzure := found.Address()
	if !inAzure {
		return Named{}, fmt.Errorf("%s is at %.200q, which is %w; give the container/path that this stands for", found.Name, found.Location, ErrNotInAzure)
	}
	named := Named{table, schema.NewName(found.Name, found.Managed()), outage}
	if outage == nil && found.Type != "" {
		e.lookedUp = ledger.Catalog{table: named.Name}
	}
	return named, nil
}

// NamesWithoutLedger is for a command that answers from storage alone. Unless all are wanted, a server is not asked
// again, since it finds no table by its path.
func (e *Engine) NamesWithoutLedger(ctx context.Context, all bool) (ledger.Catalog, error) {
	if e.Catalog != nil && (all || e.Catalog.Exhaustive()) {
		listed, err := e.Catalog.List(ctx)
		return NamesOf(listed), err
	}
	return e.lookedUp, nil
}

// ErrNotInAzure matches the error of a name whose table lies behind a mount, or in another cloud.
var ErrNotInAzure = errors.New("not an address in Azure Storage")

// lastFitting searches the ledger's copy, if there is one.
func (e *Engine) lastFitting(ctx context.Context, ending catalog.Ending) (fitting []catalog.Table) {
	if e.Ledger == nil {
		return nil
	}
	names, _ := e.Ledger.Catalog(ctx) // the catalog's own failure is the one to report
	for table, name := range names {
		if ending.Fits(name.Text) {
			fitting = append(fitting, catalog.TableAt(table, name.Text, name.Managed))
		}
	}
	return fitting
}
