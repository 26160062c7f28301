package simulation

import (
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// runManually has a person start a command that gives no order. Nobody repeats one that fails.
func (w *world) runManually(kind, place string, n int) {
	r := &run{place: place, byCommand: true}
	ctx, table := r.context(), w.Container.At(place)
	if kind == "forget" {
		if w.tables[place] != nil {
			return
		}
		w.totalsLost = true
	}
	if kind == "rebuild" {
		w.acceptCheckpoint(place)
	}
	w.trace(kind, place)
	w.invoke(n, func(in *instance) ([]engine.Task, error) {
		var err error
		switch kind {
		case "dry run", "vacuum":
			_, err = in.Vacuum(ctx, table, engine.Request{Options: vacuum.Options{Delete: kind == "vacuum", Cleanup: in.Settings.Cleanup}})
		case "rebuild":
			err = in.Rebuild(ctx, []address.Table{table}, job.Silent)
		case "forget":
			err = in.Forget(ctx, table)
		case "sync":
			if _, err = in.Sync(ctx, w.Container, job.Silent); err == nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.noteSynced(r)
			}
		}
		w.trace("ended", kind, place, err)
		return nil, nil
	}, nil)
}
