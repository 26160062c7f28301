package delta_test

import (
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestAsOfListsAgainOnlyIfTheLogHasChanged(t *testing.T) {
	r, _ := rig.InMemory(t)
	table, began := r.NewTable("t"), r.Now()
	for version := range 6 {
		if table.Write(rig.Numbered("a", 6)[version]); version == 4 {
			table.Checkpoint()
		}
		r.Skip(time.Hour)
	}
	var calls intercept.Recorder
	log := blobstore.NewRoot(intercept.Hook(calls.Hook).Account(r.Account).Container("lake"), table.Table).Log()
	latest, err := log.Snapshot(t.Context())
	r.Must(err)
	check := func(after time.Duration, wantVersion int64, wantListing bool) {
		t.Helper()
		calls.Take()
		older, err := latest.AsOf(t.Context(), began.Add(after), nil)
		r.Must(err)
		listed := false
		for _, call := range calls.Take() {
			listed = listed || call.Verb == intercept.List
		}
		if older.Position.Version != wantVersion || older.Size().Files != wantVersion+1 || listed != wantListing {
			t.Errorf("after %v: version %d of %d files, listed %t; want version %d, listed %t", after, older.Position.Version, older.Size().Files, listed, wantVersion, wantListing)
		}
	}
	check(-time.Hour, 0, false)
	check(150*time.Minute, 2, false)
	check(rig.Day, 5, false)
	table.CleanLog(4)
	check(150*time.Minute, 4, true)
}
