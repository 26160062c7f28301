package evidence

import (
	"context"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/cleanup"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// FindExpiredLog finds the log files that have expired, and that neither the ledger nor a pin or a stream needs.
func (e *Logs) FindExpiredLog(ctx context.Context) (*cleanup.Log, error) {
	return e.findExpiredLog(ctx, cleanup.Query{})
}

// CountExpiredLog counts them for a table's row. OldestAt, which may be zero, is when the oldest commit or checkpoint was written.
func (e *Logs) CountExpiredLog(ctx context.Context, oldestAt time.Time) (classify.Count, error) {
	log, err := e.findExpiredLog(ctx, cleanup.Query{OldestAt: oldestAt, OnlyCount: true})
	if err != nil {
		return classify.Count{}, err
	}
	return log.Expired(), nil
}

func (e *Logs) findExpiredLog(ctx context.Context, query cleanup.Query) (*cleanup.Log, error) {
	query.Rules, query.Periods, query.Now, query.More = cleanup.RulesOf(e.Snapshot.Metadata), e.Periods, e.At, e.More
	if !e.pinsRead && !query.OldestAt.After(query.Cutoff(e.Periods.Retention, e.At)) {
		if err := e.readPins(ctx); err != nil {
			return nil, err
		}
	}
	query.Need = e.pins.needOfLog(e.Root.Table, e.Totals.Delta.Version())
	return cleanup.FindLog(ctx, e.Root, query)
}

// needOfLog returns the oldest version that must stay readable. For a reader that is the version of its next commit.
func (pins Pins) needOfLog(table address.Table, cursor int64) cleanup.Need {
	need := cleanup.Need{Version: cursor, Who: "the ledger"}
	for i := range pins {
		pin := &pins[i]
		version := pin.From
		if pin.keepsAll {
			version = -1
		} else if onlyFiles := pin.Kind == schema.VersionPin && version < 0; onlyFiles {
			continue
		}
		if version < need.Version {
			need.Version, need.Who = version, pin.keep().Who
		}
	}
	// An undelete pins the log files that it brings back.
	byList := slices.DeleteFunc(slices.Clone(pins), func(pin Pin) bool { return pin.Kind != schema.VersionPin || pin.From >= 0 })
	if len(byList) > 0 {
		need.Pinned = func(path string) string {
			if i := slices.IndexFunc(byList, func(pin Pin) bool { return pin.lists(table, path) }); i >= 0 {
				return byList[i].String()
			}
			return ""
		}
	}
	return need
}
