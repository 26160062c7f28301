package inspect_test

import (
	"testing"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// The figures are reckoned from the snapshot's size, and the list visits each file.
func TestTheMissingFilesThatAreCountedAreThoseListed(t *testing.T) {
	for _, nested := range []bool{false, true} {
		r, _ := rig.InMemory(t)
		table := r.NewTable("t")
		table.Write("stored.parquet", "removed.parquet", "again.parquet")
		table.Remove("removed.parquet", "again.parquet")
		r.Remove("t/again.parquet")
		vector, _ := rig.Vector("", 1, 1)
		adds := []devlake.Action{rig.Add("masked.parquet", vector)}
		for _, path := range []string{"lost.parquet", "again.parquet", "inner/a.parquet", "../other/a.parquet", "a/co=Inc./a.parquet", "dot.", "back%5Cslash.parquet"} {
			adds = append(adds, rig.Add(path, nil))
		}
		table.Commit("WRITE", adds...)
		want := int64(5) // with the vector's file
		if nested {
			r.NewTable("t/inner").Write("b.parquet")
			want--
		}
		report, err := inspect.Table(t.Context(), r.Root("t"), inspect.Options{Now: r.Now(), Files: true})
		r.Must(err)
		var listed classify.Count
		for _, file := range report.Files {
			if file.State == classify.Missing {
				listed.Add(1, file.Bytes)
			}
		}
		if report.MissingFiles != want || listed.Files != want || report.MissingBytes != (want-1)*rig.FileBytes || report.LogicalFiles != 9 {
			t.Errorf("with nested %v, %+v are listed as missing, want %d; the row is %+v", nested, listed, want, report.Row)
		}
	}
}

func TestACloneWhoseSourceHasLostAFileIsBlockedAsInTheLedger(t *testing.T) {
	r, _ := rig.InMemory(t)
	e, names := r.Engine(settings.Text{}, nil), rig.Numbered("part", 250)
	source, clone := r.NewTable("source"), r.NewTable("clone")
	source.Write(names...)
	var adds []devlake.Action
	for _, name := range names {
		adds = append(adds, rig.Add("abfss://lake@memory.dfs.core.windows.net/source/"+name, nil))
	}
	clone.Commit("CLONE", adds...)
	for _, want := range []string{"", "missing-files"} {
		report, err := inspect.Table(t.Context(), r.Root("clone"), inspect.Options{Now: r.Now()})
		r.Must(err)
		_, err = e.Sync(t.Context(), r.Container, job.Silent)
		r.Must(err)
		if row := r.Row(clone.Table); report.Blockers != want || report.Status != row.Status || report.Reason != row.Reason {
			t.Errorf("inspect says %q: %s, and the ledger %q: %s; want %q", report.Blockers, report.Reason, row.Blockers, row.Reason, want)
		}
		if want == "" {
			r.Remove("source/" + names[7])
		}
	}
}
