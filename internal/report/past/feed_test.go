package past_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// redefine sets metadata such as "id:integer n=m:long off mapped", where the column n is stored as m.
func redefine(meta *devlake.MetaData, words []string) {
	var fields []string
	meta.Configuration, meta.PartitionColumns = map[string]string{"delta.enableChangeDataFeed": "true"}, []string{}
	for _, word := range words {
		switch column, kind, _ := strings.Cut(word, ":"); word {
		case "off":
			meta.Configuration["delta.enableChangeDataFeed"] = "false"
		case "mapped":
			meta.Configuration["delta.columnMapping.mode"] = "name"
		case "partitioned":
			meta.PartitionColumns = []string{"id"}
		default:
			name, stored, _ := strings.Cut(column, "=")
			fields = append(fields, fmt.Sprintf(`{"name":%q,"type":%q,"nullable":true,"metadata":{"delta.columnMapping.physicalName":%q}}`, name, kind, stored))
		}
	}
	meta.SchemaString = `{"type":"struct","fields":[` + strings.Join(fields, ",") + `]}`
}

func TestTheChangeFeedStartsWhereSparkCan(t *testing.T) {
	const start = "overwrite id:integer n:integer; "
	for history, oldest := range map[string]int64{
		"alter id:integer n:integer off; alter id:integer n:integer; append":                           2,
		"alter id:integer n:integer mapped":                                                            0,
		"alter id:integer n:integer mapped; alter id:integer m=n:integer mapped; append":               2,
		"alter id:integer n:integer mapped; alter id:integer mapped; alter id:integer n=x:long mapped": 2,
		"alter id:integer n:integer e:string; append":                                                  0,
		"alter id:integer n:long":                                                                      1,
		"overwrite id:integer n:long; append":                                                          1,
		"overwrite id:integer n:decimal(12,2); append":                                                 1,
		"overwrite id:integer; append":                                                                 1,
		"overwrite id:integer n:string; append":                                                        2,
		"overwrite id:integer n:string":                                                                -1,
		"overwrite id:integer n:integer partitioned":                                                   0,
		"append; clean; append; alter id:integer mapped; append":                                       3,
	} {
		r, _ := rig.InMemory(t)
		table := r.NewTable("t")
		for step := range strings.SplitSeq(start+history, "; ") {
			words, file := strings.Fields(step), fmt.Sprint(table.Version+1, ".parquet")
			switch words[0] {
			case "append":
				table.Write(file)
			case "clean":
				table.Checkpoint()
				table.CleanLog(table.Version)
			case "alter":
				redefine(table.Meta, words[1:])
				table.Commit("ALTER", devlake.Action{MetaData: table.Meta})
			case "overwrite":
				redefine(table.Meta, words[1:])
				table.Put(file)
				table.Replace(file)
			}
		}
		want(t, "the feed's start after "+history, versions(t, r, nil).OldestChangeFeedVersion, oldest)
	}
}
