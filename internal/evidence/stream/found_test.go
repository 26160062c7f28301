package stream_test

import (
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/evidence/stream"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestWhichFoundCheckpointsAreRetired(t *testing.T) {
	r, _ := rig.InMemory(t)
	retired := map[string]bool{
		"p/checkpoints/flow/0": true, "p/checkpoints/flow/1": true, "p/checkpoints/flow/2": false, "p/checkpoints/other/0": false,
		"checkpoints/flow/9": true, "checkpoints/flow/10": false, "checkpoints/0": false, "checkpoints/1": false,
		"mycheckpoints/flow/0": false, "mycheckpoints/flow/1": false, "checkpoints/dated/20260101": false, "checkpoints/dated/20260301": false,
	}
	for folder := range retired {
		r.Put(folder+"/offsets/0", []byte(v1(at("a", 1))))
	}
	r.Put("p/checkpoints/flow/1/offsets/0", []byte("damaged"))
	for folder, want := range retired {
		found, err := stream.ReadFound(t.Context(), r.Root(folder))
		if err != nil || found.Retired != want || (len(found.Places()) == 0) != want {
			t.Errorf("%s: got %+v, %v", folder, found, err)
		}
	}
}

func TestTheGraceRunsFromTheLastBatchFinishedOrNot(t *testing.T) {
	r, _ := rig.InMemory(t)
	for _, name := range []string{"offsets/0", "commits/0", "offsets/1"} {
		r.Skip(rig.Day)
		r.Put("job/"+name, []byte(v1(at("a", 1))))
		found, err := stream.ReadFound(t.Context(), r.Root("job"))
		off := found.LastBatchAt.Sub(r.Now())
		if err != nil || off.Round(time.Hour) != 0 {
			t.Errorf("after %s, its last batch is %v from now: %v", name, off, err)
		}
	}
}

func TestADamagedFileDoesNotHideWhatTheOthersSay(t *testing.T) {
	for damaged, version := range map[string]int64{"offsets/2": 4, "offsets/0": 0} {
		r, _ := rig.InMemory(t)
		for _, name := range []string{"offsets/0", "offsets/1", "commits/1", "offsets/2"} {
			r.Put("job/"+name, []byte(v1(at("a", 4))))
		}
		r.Put("job/"+damaged, nil)
		found, err := stream.ReadFound(t.Context(), r.Root("job"))
		if places := found.Places(); err == nil || stream.Unreachable(err) || len(places) != 1 || places[0].Version != version {
			t.Errorf("without %s, got %+v, %v", damaged, places, err)
		}
	}
}
