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

// searchOf returns what the search adds to a vacuum, beside followed tables and other blobs in folders of ten.
func searchOf(t *testing.T, followed, blobs int) usage {
	l, tables := idleTables(t, followed)
	l.quietly(func() {
		for i := range blobs {
			l.PutFiller(fmt.Sprintf("raw/%05d/%d.json", i/10, i%10), 1)
		}
	})
	vacuum := func(text settings.Text, file string) usage {
		h := l.host(text)
		tables[0].Write(file)
		tables[0].Remove(file)
		h.settle()
		h.timersJobs() // which publishes the settings
		l.Skip(8 * rig.Day)
		used := h.timersJobs()
		pinned(t, "the copies left of "+file, len(l.Names(tables[0].Prefix()+file)), 0)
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
		blobs := size(20_000, 1_000_000)
		used := report(t, fmt.Sprintf("a search of %d blobs outside any table", blobs), searchOf(t, 1, blobs))
		atMost(t, "its requests", used.requests(), 20+blobs/4000)
	})
}
