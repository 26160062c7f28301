package main

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// unsearched is for the workloads that multiply one table's cost, since a search serves all the tables of a container.
var unsearched = settings.Text{Mode: policy.Mode, RelistInterval: policy.RelistInterval, Search: "false"}

// searchBeside returns what the search adds to a table's vacuum, beside the followed tables and other blobs in folders of ten.
func (l lake) searchBeside(table *rig.Table, blobs int) usage {
	l.quietly(func() {
		for i := range blobs {
			l.PutFiller(fmt.Sprintf("raw/%05d/%d.json", i/10, i%10), 1)
		}
	})
	vacuum := func(text settings.Text, file string) usage {
		h := l.host(text)
		table.Write(file)
		table.Remove(file)
		h.settle()
		h.timersJobs() // which publishes the settings
		l.Skip(8 * rig.Day)
		used := h.timersJobs()
		pinned(l.test, "the copies left of "+file, len(l.Names(table.Prefix()+file)), 0)
		h.settle()
		return used
	}
	without, with := vacuum(unsearched, "first.parquet"), vacuum(policy, "second.parquet")
	return usage{
		rowCalls: with.rowCalls - without.rowCalls, reads: with.reads - without.reads, listings: with.listings - without.listings,
		listed: with.listed - without.listed, messages: with.messages - without.messages, runs: with.runs - without.runs,
		busy: with.busy - without.busy, billed: with.billed - without.billed,
	}
}

func TestWorkloadASearch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, tables := idleTables(t, 1)
		blobs := size(20_000, 1_000_000)
		used := report(t, fmt.Sprintf("a search of %d blobs outside any table", blobs), l.searchBeside(tables[0], blobs))
		atMost(t, "its requests", used.requests(), 20+blobs/4000)
	})
}
