//go:build unix

package sample

import (
	"os"
	"syscall"
)

// holdsSparseFiles tries one of the size of a small data file, since some file systems fill short gaps.
func holdsSparseFiles(dir string) bool {
	const size, blockBytes = 20 * mb, 512
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return false
	}
	defer os.Remove(file.Name())
	defer file.Close()
	for _, offset := range []int64{0, size} {
		if _, err := file.WriteAt([]byte{1}, offset); err != nil {
			return false
		}
	}
	var stat syscall.Stat_t
	return file.Sync() == nil && syscall.Stat(file.Name(), &stat) == nil && stat.Blocks*blockBytes < size/10
}
