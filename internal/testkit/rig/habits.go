package rig

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
)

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

// Replace is CREATE OR REPLACE TABLE: one commit to the same log, with a new id and a new
// createdTime, that removes every file and adds those that the log spells so.
func (t *Table) Replace(spelled ...string) {
	t.rig.tables++
	t.Meta.ID, t.Meta.CreatedTime = fmt.Sprintf("table-%d", t.rig.tables), t.rig.Now().UnixMilli()
	actions := []devlake.Action{{MetaData: t.Meta}}
	for _, key := range slices.Sorted(maps.Keys(t.Live)) {
		actions = append(actions, t.Tombstone(t.Live[key].Path, t.Live[key].DeletionVector))
	}
	for _, path := range spelled {
		actions = append(actions, Add(path, nil))
	}
	t.Commit("CREATE OR REPLACE TABLE", actions...)
}

// ChangeSchema commits the metadata with a new createdTime, as delta-rs does.
func (t *Table) ChangeSchema() {
	t.Meta.CreatedTime = t.rig.Now().UnixMilli()
	t.Commit("ADD COLUMN", devlake.Action{MetaData: t.Meta})
}

// ExpireLog deletes the log files from before the newest checkpoint that is older than retention.
func (t *Table) ExpireLog(retention time.Duration) {
	folder, cutoff, oldest := t.Prefix()+"_delta_log/", t.rig.Now().Add(-retention), int64(0)
	for page, err := range t.rig.Root("").Pages(context.Background(), blobstore.Query{Prefix: folder}) {
		t.rig.Must(err)
		for _, blob := range page.Blobs {
			digits, isCheckpoint := strings.CutSuffix(strings.TrimPrefix(blob.Name, folder), ".checkpoint.parquet")
			if isCheckpoint && blob.WrittenAt.Before(cutoff) {
				version, err := strconv.ParseInt(digits, 10, 64)
				t.rig.Must(err)
				oldest = max(oldest, version)
			}
		}
	}
	t.CleanLog(oldest)
}

// Quietly raises no event for what write does.
func (r *Rig) Quietly(write func()) {
	was := r.Quiet
	r.Quiet = true
	write()
	r.Quiet = was
}
