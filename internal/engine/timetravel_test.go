package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestATimeFindsItsVersionInACopiedLog(t *testing.T) {
	const firstWithOwnTime, latest = 6, 8
	r, _ := rig.InMemory(t)
	e, table := r.Engine(settings.Text{}, nil), r.NewTable("t")
	madeAt := func(version int64) time.Time { return r.Now().Add(time.Duration(version-20) * rig.Day) }
	for version := range int64(latest + 1) {
		info := &devlake.CommitInfo{Timestamp: madeAt(version).UnixMilli()}
		if version >= firstWithOwnTime {
			info.InCommitTimestamp = info.Timestamp
		}
		table.Commit("WRITE", devlake.Action{CommitInfo: info})
	}
	for version := range int64(latest + 1) {
		at := madeAt(version).Add(time.Hour)
		pin, err := e.Pin(t.Context(), table.Table, engine.PinRequest{Order: schema.Order{Kind: schema.VersionPin, Name: "p"}, At: at})
		if version >= firstWithOwnTime && (err != nil || pin.Version != version) {
			t.Errorf("pinned version %d, %v; want %d", pin.Version, err, version)
		}
		// Spark cannot travel to those either.
		if version < firstWithOwnTime && (err == nil || !strings.HasSuffix(err.Error(), fmt.Sprint("--version ", version))) {
			t.Errorf("got %v, want a refusal that points to version %d", err, version)
		}
		if got, err := e.VersionBy(t.Context(), table.Table, at, latest); err != nil || got != version {
			t.Errorf("erasure would ask about version %d, %v; want %d", got, err, version)
		}
	}
}
