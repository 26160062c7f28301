package main

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// bill is the dollars of a lake's day, as if no two kinds of work, and no two tables, ever shared a billed second.
type bill struct {
	timer, changes, vacuums, relists, clones, search float64
	// rows are those that the ledger and the audit hold, and freedGB is what a month's vacuums delete.
	rows, freedGB float64
}

const (
	monthDays      = 30
	rowGB          = 1e-6
	auditDays      = 90
	softDeleteDays = 7
)

// otherBlobs is how many each lake's container has outside its tables.
func otherBlobs() int { return size(1000, 1_000_000) }

func reportBill(t *testing.T, name string, b bill, budget float64) {
	storage := b.rows * rowGB * ledgerGBPrice
	total := monthDays*(b.timer+b.changes+b.vacuums+b.relists+b.clones+b.search) + storage
	atMost(t, "a month of "+name, total, budget)
	line := fmt.Sprintf("$%.2f (timer %.2f, events and commits %.2f, vacuums %.2f, relists %.2f, clones %.2f, search %.2f, ledger %.2f); it frees %.0f GB, which cost $%.2f a month",
		total, monthDays*b.timer, monthDays*b.changes, monthDays*b.vacuums, monthDays*b.relists, monthDays*b.clones, monthDays*b.search, storage, b.freedGB, b.freedGB*blobGBPrice)
	if *full {
		fmt.Printf("  a month of %s: %s\n", name, line)
	} else {
		t.Log(line)
	}
}

// withSoftDelete adds a listing of the files that are deleted and still billed, which the stores in
// memory lack. A hierarchical account needs that; a flat one has them in the first listing, for a little less.
func withSoftDelete(relist usage, deletedPerDay int) float64 {
	deleted := softDeleteDays * deletedPerDay
	pages := deleted/blobstore.MaxPageSize + 1
	took := time.Duration(pages)*smallCall + (fullListing-smallCall)*time.Duration(deleted)/blobstore.MaxPageSize
	relist.listings, relist.billed = relist.listings+pages, max(relist.busy+took, leastBilled)
	return relist.dollars()
}

// overheadOf returns the dollars of a day's search, and of its sweeps when they find nothing to do.
func overheadOf(t *testing.T, followed int) (day bill) {
	l, tables := idleTables(t, followed)
	h := l.host(settings.Text{})
	h.sweep()
	h.take()
	pinned(t, "the jobs that an idle sweep queues", len(h.sweep()), 0)
	day.timer = h.take().dollars() * float64(rig.Day/sweepInterval)
	day.search = l.searchBeside(tables[0], otherBlobs()).dollars()
	return day
}

// batchLake is tables that are all alike. Each commit replaces ten files.
type batchLake struct {
	tables, clones, files, commitsPerDay int
	fileGB                               float64
	// budget is the most that its month may cost.
	budget float64
}

// bill follows one table until its vacuums keep pace with its commits, and then counts a day.
func (b batchLake) bill(t *testing.T) bill {
	const replaced = 10
	day := overheadOf(t, b.tables)
	l, n := newLake(t), float64(b.tables)
	table, h := l.tableOf(policy, fileNames(0, b.files)), l.host(unsearched)
	for i := range 9 * b.commitsPerDay {
		// The files are written a while before their commit.
		names := fileNames(b.files+i*replaced, b.files+(i+1)*replaced)
		table.Put(names...)
		changes := h.settle().dollars()
		time.Sleep(time.Minute)
		var actions []devlake.Action
		for j, name := range names {
			actions = append(actions, table.Tombstone(fileName(i*replaced+j), nil), rig.Add(name, nil))
		}
		if table.Commit("MERGE", actions...); table.Version%10 == 0 {
			table.Checkpoint()
		}
		changes += h.settle().dollars()
		l.Skip(rig.Day/time.Duration(b.commitsPerDay) + time.Minute)
		vacuums := h.timersJobs().dollars()
		if changes += h.settle().dollars(); i >= 8*b.commitsPerDay {
			day.changes, day.vacuums = day.changes+n*changes, day.vacuums+n*vacuums
		}
	}
	row, perDay := l.Row(table.Table), b.commitsPerDay*replaced
	atMost(t, "the removed files", row.RemovedFiles, int64(7*perDay))

	relist := func(table *rig.Table) float64 {
		_, err := l.Engine(policy, nil).Ledger.RequestWork(t.Context(), table.Table, schema.PendingWork{Relist: true})
		l.Must(err)
		h.queue([]string{message(table)})
		return withSoftDelete(h.settle(), perDay)
	}
	day.relists = n * relist(table)
	if b.clones > 0 {
		clone := l.NewTable("clone")
		var adds []devlake.Action
		for path := range table.Live {
			adds = append(adds, rig.Add("../t/"+path, nil))
		}
		l.quietly(func() { clone.Commit("CLONE", adds...) })
		l.adopt(policy, clone)
		day.clones = float64(b.clones) * relist(clone)
	}
	day.rows = n*float64(row.PhysicalFiles+row.RemovedFiles+int64(monthDays*b.commitsPerDay+auditDays*perDay)) + float64(b.clones*b.files)
	day.freedGB = n * float64(monthDays*perDay) * b.fileGB
	return day
}

func TestWorkloadBills(t *testing.T) {
	for _, lake := range size([]batchLake{{tables: 3, clones: 1, files: 200, commitsPerDay: 2, fileGB: 0.064, budget: 0.55}}, []batchLake{
		{tables: 20, files: 5000, commitsPerDay: 24, fileGB: 0.064, budget: 5},
		{tables: 10_000, clones: 100, files: 5000, commitsPerDay: 4, fileGB: 0.064, budget: 360},
	}) {
		synctest.Test(t, func(t *testing.T) { reportBill(t, fmt.Sprintf("%d tables", lake.tables), lake.bill(t), lake.budget) })
	}
}
