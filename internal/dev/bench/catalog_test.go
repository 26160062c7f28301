package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// BenchmarkCatalog has a CSV file of 50,000 tables, and the ledger in memory.
func BenchmarkCatalog(b *testing.B) {
	var text strings.Builder
	text.WriteString("name,location\nmain.sales.orders,lake/t\n")
	for i := range 50_000 - 1 {
		fmt.Fprintf(&text, "main.team%03d.table%05d,abfss://lake@memory.dfs.core.windows.net/%s\n", i%500, i, fileName(i)[21:57])
	}
	file := filepath.Join(b.TempDir(), "tables.csv")
	must(b, os.WriteFile(file, []byte(text.String()), 0o600))

	for name, catalog := range map[string]string{"none": "", "50000": file} {
		r, _ := rig.InMemory(b)
		var calls intercept.Recorder
		instance, table := r.Engine(settings.Text{Catalog: catalog}, calls.Hook), r.NewTable("t")
		table.Write("first.parquet")
		r.Deliver(instance)
		measure := func(what string, act func()) {
			b.Run(what+"/"+name, func(b *testing.B) {
				calls.Take()
				for b.Loop() {
					act()
				}
				b.ReportMetric(float64(len(calls.Take()))/float64(b.N), "requests/op")
			})
		}
		r.Must(instance.ReadCatalog(b.Context(), 0))
		measure("commit", func() {
			table.Write(fmt.Sprintf("part-%d.parquet", table.Version))
			r.Deliver(instance)
		})
		if catalog != "" {
			measure("refresh", func() {
				r.Skip(time.Hour)
				r.Must(instance.ReadCatalog(b.Context(), 0))
			})
			measure("name", func() {
				_, err := instance.FindByName(b.Context(), "sales.orders")
				r.Must(err)
			})
		}
	}
}
