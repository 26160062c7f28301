package engine_test

import (
	"testing"

	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestAVacuumOfAPartitionedTableFindsAWriterThatRaisedNoEvent(t *testing.T) {
	for _, marker := range []string{".hoodie/20260101.commit", "_spark_metadata/7", "metadata/v2.metadata.json"} {
		for _, pageSize := range []int{0, 2} { // with which the root's listing does not end
			r, memory := rig.InMemory(t)
			memory.Blobs.PageSize = pageSize
			table, e := r.NewTable("t"), r.Engine(settings.Text{Mode: "delete", RelistInterval: "1000d"}, nil)
			table.Write("p=1/a.parquet", "p=2/a.parquet", "p=3/a.parquet")
			table.Remove("p=1/a.parquet")
			r.Deliver(e)
			r.Skip(8 * day)
			r.Quiet = true
			table.Put(marker)
			r.Sweep(e)
			if row := r.Row(table.Table); !schema.HasCode(row.Blockers, schema.OtherWriter) || len(table.Stored()) != 4 {
				t.Errorf("beside %s, the row is %+v", marker, row)
			}
		}
	}
}
