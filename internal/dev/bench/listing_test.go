package main

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/memstore"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestWorkloadScanALake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tables, m := size(100, 10_000), &meter{read: smallCall}
		lake := newMadeLake(t, tables, 0)
		defaults, err := settings.Text{}.Parse(settings.Need{})
		must(t, err)
		began := time.Now()
		result, err := scan.Run(t.Context(), blobstore.NewRoot(meteredBlobs{m, lake}, address.Of("bench", "lake")), scan.Options{Settings: defaults, Now: began})
		must(t, err)
		lake.check(t, result)
		used := m.take()
		used.busy = time.Since(began)
		report(t, fmt.Sprintf("scan %d tables and %d blobs", tables, lake.blobs), used)
		atMost(t, "its time", used.busy, size(2*time.Second, time.Minute))
		atMost(t, "its requests", used.requests(), 3*lake.pages()+2*tables)
	})
}

func TestWorkloadAdoptAndRelistAPartitionedTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, files := newLake(t), size(25_000, 1_500_000)
		table := l.NewTable("t")
		l.quietly(func() {
			table.Commit("CREATE TABLE")
			table.Commit("WRITE") // it stands for the commits that were cleaned up
			writeCheckpoint(l.Rig, table, files, func(i int) devlake.Action { return rig.Add(fileName(i), nil) })
			table.CleanLog(table.Version)
		})
		l.Account = memstore.Account{Blobs: &numberedFiles{Container: l.Account.Container(""), writtenAt: l.Now().UTC().Truncate(time.Second), deleted: make([]bool, files)}}
		h := l.host(policy)
		fullScan := func(name string) usage {
			_, err := l.Engine(policy, nil).Ledger.RequestWork(t.Context(), table.Table, schema.PendingWork{Relist: true})
			l.Must(err)
			h.queue([]string{fmt.Sprintf(`{"account":%q,"table":%q}`, table.Account, table.String())})
			used := report(t, fmt.Sprintf("%s a table of %d files in folders of %d", name, files, filesPerFolder), h.settle())
			if row := l.Row(table.Table); row.LiveFiles != int64(files) || row.PhysicalFiles != row.LiveFiles || row.Status != schema.StatusOK {
				t.Errorf("the ledger says %+v", row)
			}
			return used
		}
		fullScan("adopt")
		l.Skip(time.Hour)
		atMost(t, "the relist", fullScan("relist").busy, size(4*time.Second, 2*time.Minute))
	})
}
