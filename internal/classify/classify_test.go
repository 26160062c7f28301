package classify

import (
	"testing"
)

func TestWhoseANameIs(t *testing.T) {
	const vector = "deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"
	plain, mapped := Layout{PartitionColumns: []string{"_g"}, Nested: []string{"inner/"}}, Layout{PrefixLengths: []int{2}}
	for _, c := range []struct {
		layout Layout
		state  State
		paths  []string
	}{
		{plain, Orphan, []string{"a.parquet", "p=1/q=/a.parquet", "_g=1/a.parquet", "p=__HIVE_DEFAULT_PARTITION__/a.parquet", vector, "xyz/" + vector}},
		{plain, Removed, []string{"_change_data/a.parquet", "_change_data/p=1/a.parquet"}},
		{plain, Log, []string{"_delta_log/00000000000000000000.json", "_delta_log/_sidecars/a.parquet"}},
		{plain, Outside, []string{"inner/a.parquet", "../acct|lake|other/a.parquet"}},
		{plain, Foreign, []string{
			"a.csv", "a.parquet.bak", "8v/a.parquet", "=1/a.parquet", "p=1/x/a.parquet", "_h=1/a.parquet", ".a.parquet", "p=1/_a.parquet",
			"_change_data/.a.parquet", "_change_data/a.txt", "metadata/" + vector, "deletion_vector_x.bin", "_delta_log2/a.parquet",
			"p=1//a.parquet", "/" + vector, "inner2/a.parquet",
		}},
		{mapped, Orphan, []string{"8v/a.parquet", "8v/p=1/a.parquet"}},
		{mapped, Foreign, []string{"8vx/a.parquet", "8-/a.parquet", "8v/8v/a.parquet"}},
		{Layout{NoLog: true}, Foreign, []string{"a.parquet", "_change_data/a.parquet"}},
	} {
		for _, path := range c.paths {
			if got := c.layout.Judge(&File{Path: path, Stored: Stored{Present: true}}); got.State != c.state {
				t.Errorf("%s is %s, want %s", path, got.State, c.state)
			}
		}
	}
}
