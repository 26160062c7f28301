package address

import "strings"

// ProbeFolder begins the name of the folder that `doctor --probe` makes. Delta's engines take it for hidden.
const ProbeFolder = "_deltaledger-probe-"

// CutProbe splits a blob's address into such a folder and the name inside it.
func (t Table) CutProbe() (folder Table, name string, found bool) {
	start := strings.Index("/"+t.Path, "/"+ProbeFolder)
	if start < 0 {
		return Table{}, "", false
	}
	last, name, found := strings.Cut(t.Path[start:], "/")
	return t.At(t.Path[:start] + last), name, found
}
