package rig

import "fmt"

// Stream writes the checkpoint of a Spark stream that has finished one batch for each
// of the versions, and so has that version still to read. A restart needs the last but one.
func (t *Table) Stream(folder string, versions ...int64) {
	t.rig.Put(folder+"/metadata", []byte(`{"id":"6f1c2a9e-0000-4000-8000-000000000001"}`))
	for batch, version := range versions {
		const offset = `{"sourceVersion":1,"reservoirId":%q,"reservoirVersion":%d,"index":-1,"isStartingVersion":false}`
		t.rig.Put(fmt.Sprint(folder, "/offsets/", batch), fmt.Appendf(nil, "v1\n{}\n"+offset, t.Meta.ID, version))
		t.rig.Put(fmt.Sprint(folder, "/commits/", batch), []byte("v1\n{}"))
	}
}
