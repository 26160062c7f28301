package past_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func writeParquet[Row any](s *scene, path string) {
	var file bytes.Buffer
	s.Must(parquet.Write(&file, make([]Row, 1)))
	s.Put(s.table.Prefix()+path, file.Bytes())
	s.table.Commit("WRITE", rig.Add(path, nil))
}

func wantDoubt(t *testing.T, erasure past.Erasure, words ...string) {
	t.Helper()
	doubts := strings.Join(erasure.Doubts, "\n")
	for _, word := range words {
		if erasure.Erased || !strings.Contains(doubts, word) {
			t.Errorf("the doubts are %q, want %q among them", doubts, word)
		}
	}
}

func TestADroppedColumnIsNotErasedUntilItsFilesAreRewritten(t *testing.T) {
	type narrow struct {
		One int64 `parquet:"col-1"`
	}
	type wide struct {
		narrow
		Two int64 `parquet:"col-2"`
	}
	r, _ := rig.InMemory(t)
	s := newScene(t, r)
	s.setColumns("CREATE TABLE", 1, 2)
	writeParquet[narrow](s, "narrow.parquet")
	writeParquet[wide](s, "wide.parquet")
	s.setColumns("DROP COLUMNS", 1)
	want(t, "erased before the drop", s.ask(2, "", 0).Erased, true)
	wantDoubt(t, s.ask(3, "", 0), `"c2"`, "wide.parquet", "REORG TABLE delta.`abfss://lake@memory")

	s.table.Write("new.parquet")
	s.table.Checkpoint()
	s.table.CleanLog(4)
	wantDoubt(t, s.ask(4, "", 0), "no longer names", "REORG")

	s.table.Rewrite("REORG", []string{"wide.parquet", "new.parquet"}, []string{"purged.parquet"})
	s.ask(4, "new.parquet retention, wide.parquet retention", 7)
	want(t, "erased, though REORG left a file that never had the column", s.afterVacuum(4, "").Erased, true)
}

func TestADroppedColumnThatIsRestoredIsNotErased(t *testing.T) {
	r, _ := rig.InMemory(t)
	s := newScene(t, r)
	s.setColumns("CREATE TABLE", 1, 2)
	s.setColumns("DROP COLUMNS", 1)
	s.setColumns("RESTORE", 1, 2)
	for _, version := range []int64{1, 2} {
		wantDoubt(t, s.ask(version, "", 0), `"c2"`, "--accept-restore 2")
	}
	want(t, "erased, once that is accepted", s.ask(2, "", 0, 2).Erased, true)
	s.setColumns("DROP COLUMNS", 1)
	want(t, "erased, once it is dropped again", s.ask(3, "", 0).Erased, true)
}

// setColumns commits a schema with columns 1 or 2. Column mapping stores column n as col-n.
func (s *scene) setColumns(operation string, ids ...int) {
	var fields []string
	for _, id := range ids {
		const field = `{"name":"c%d","type":"long","nullable":true,"metadata":{"delta.columnMapping.id":%[1]d,"delta.columnMapping.physicalName":"col-%[1]d"}}`
		fields = append(fields, fmt.Sprintf(field, id))
	}
	meta := s.table.Meta
	meta.SchemaString = `{"type":"struct","fields":[` + strings.Join(fields, ",") + `]}`
	meta.Configuration["delta.columnMapping.mode"], meta.Configuration["delta.columnMapping.maxColumnId"] = "name", "2"
	s.table.Commit(operation, devlake.Action{MetaData: meta})
}
