//go:build !unix

package sample

// holdsSparseFiles is false, since Windows fills a gap unless it is asked not to.
func holdsSparseFiles(string) bool { return false }
