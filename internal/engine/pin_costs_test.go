package engine_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/eventgrid"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func (s *scene) streamPin(name string) schema.Order {
	return schema.Order{Kind: schema.StreamPin, Name: name, StreamAccount: s.table.Account, Stream: s.Container.At("job").String()}
}

func TestFollowingACommitCostsTheSameWithPins(t *testing.T) {
	appending := func(pin func(s *scene, name string)) []intercept.Call {
		s := sceneInMemory(t, deleting)
		s.table.Write("a.parquet")
		s.table.Stream("job", 0, 1)
		s.deliver()
		for i := range 12 {
			pin(s, fmt.Sprint("pin-", i))
		}
		for _, path := range []string{"warm.parquet", "measured.parquet"} {
			s.Skip(2 * time.Minute)
			s.calls.Take()
			s.table.Write(path)
			s.deliver()
		}
		return s.calls.Take()
	}
	unpinned := len(appending(func(*scene, string) {}))
	for kind, pin := range map[string]func(*scene, string){
		"version": func(s *scene, name string) { s.pin(s.table, schema.Order{Kind: schema.VersionPin, Name: name}) },
		"reader":  func(s *scene, name string) { s.pin(s.table, schema.Order{Kind: schema.ReaderPin, Name: name}) },
		"stream":  func(s *scene, name string) { s.pin(s.table, s.streamPin(name)) },
	} {
		if calls := appending(pin); len(calls) > unpinned {
			t.Errorf("an append takes %d requests with %s pins, and %d with none: %v", len(calls), kind, unpinned, calls)
		}
	}
}

// Spark's VACUUM goes by the table's own 7 days, whatever our floor is.
func TestThePublishedEventCountsAllThatAPlainVacuumWouldWronglyTake(t *testing.T) {
	for keeper, keep := range map[string]func(*scene){
		"a version's pin": func(s *scene) { s.pin(s.table, schema.Order{Kind: schema.VersionPin, Name: "keep", Version: 1}) },
		"a reader's pin":  func(s *scene) { s.pin(s.table, schema.Order{Kind: schema.ReaderPin, Name: "keep", Version: 2}) },
		"a clone": func(s *scene) {
			s.NewTable("clone").Commit("CLONE", rig.Add("../t/kept.parquet", nil), rig.Add("../t/recent.parquet", nil))
		},
	} {
		t.Run(keeper, func(t *testing.T) {
			s := sceneInMemory(t, settings.Text{Mode: "publish", TopicEndpoint: "https://topic.invalid/api/events", MinRetention: "30d"})
			var told eventgrid.VacuumDue
			s.engine.Publish = func(_ context.Context, _ string, _ time.Time, due eventgrid.VacuumDue) error {
				told = due
				return nil
			}
			s.table.Write("dead.parquet", "kept.parquet", "recent.parquet")
			s.table.Remove("dead.parquet")
			keep(s)
			s.deliver()
			s.pass(20)
			s.table.Remove("kept.parquet")
			s.deliver()
			s.pass(9)
			s.table.Remove("recent.parquet")
			s.deliver()
			s.pass(2)
			want(t, "the files due and held", [2]int64{told.Files, told.HeldFiles}, [2]int64{1, 1})
		})
	}
}
