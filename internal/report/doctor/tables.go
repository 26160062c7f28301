package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

const (
	// eventPatience covers Event Grid's first retries, which an app that starts cold can need.
	eventPatience = 30 * time.Minute
	// commitDollars is what following one commit by its events costs; see docs/performance.md.
	commitDollars = 0.00006
	// busyInterval between commits makes that $5 a month, for which the timer follows any table.
	busyInterval = 30 * time.Second
	month        = 30 * 24 * time.Hour
)

func (v *visit) tables(ctx context.Context) {
	found := make([][]Finding, len(v.rows))
	var group errgroup.Group
	group.SetLimit(blobstore.Parallelism)
	for i, row := range v.rows {
		group.Go(func() error {
			found[i] = v.table(ctx, row)
			for j := range found[i] {
				found[i][j].Subject = "table " + row.Table
			}
			return nil
		})
	}
	_ = group.Wait() // errors are findings
	v.findings = append(v.findings, slices.Concat(found...)...)
}

func (v *visit) table(ctx context.Context, row ledger.Row) (found []Finding) {
	switch {
	case !v.Lake.Has(row.Account):
		return []Finding{{Level: Warning, Detail: "its account is not configured, so it is no longer followed", Fix: "add " + row.Account + " to LAKE_STORAGE"}}
	case row.Status == schema.StatusDropped:
		return nil
	case row.Reason != "":
		found = append(found, Finding{Level: Warning, Detail: row.Status + ": " + row.Reason})
	}
	switch events, err := v.events(ctx, row); {
	case err != nil && row.Reason == "":
		found = append(found, Finding{Level: Problem, Detail: err.Error()})
	case events.Level != "":
		found = append(found, events)
	}
	return found
}

// events says whether a table's events are missing, or cost more than they are worth. It returns no level if all is well.
func (v *visit) events(ctx context.Context, row ledger.Row) (Finding, error) {
	partition, err := v.Ledger.Open(ctx, row.Address())
	if err != nil {
		return Finding{}, err
	}
	t, root := partition.Totals(), v.Lake.Root(row.Address())
	if !t.Delta.Following {
		return Finding{}, nil
	}
	if t.BusyWithoutEvents() {
		return Finding{Level: OK, Detail: "it commits often and raises no events, so the timer follows it"}, nil
	}
	unheard := t.AnnouncedVersion + 1
	writtenAt, err := commitTime(ctx, root, unheard)
	if err != nil {
		return Finding{}, err
	}
	isUnheard := !writtenAt.IsZero() || row.Version >= unheard
	if isUnheard && v.Now().Sub(writtenAt) > eventPatience && row.Reason == "" {
		return Finding{
			Level:  Warning,
			Detail: fmt.Sprintf("commits from version %d on arrived with no event, so its figures wait for the next relist", unheard),
			Fix: "unless you meant that, subscribe BlobEvents to this account, BlobRenamed included; " +
				"abfss:// writes to an account without a hierarchical namespace raise no events",
		}, nil
	}
	switch interval, err := v.commitInterval(ctx, root, &t); {
	case err != nil:
		return Finding{}, err
	case 0 < interval && interval < busyInterval:
		return busy(root.Table, interval), nil
	case isUnheard && row.Reason == "":
		return Finding{Level: OK, Detail: fmt.Sprintf("the event of version %d has yet to arrive, which after a cold start can take minutes", unheard)}, nil
	}
	return Finding{}, nil
}

func busy(table address.Table, interval time.Duration) Finding {
	prefixes, _ := json.Marshal([]string{table.String()}) // strings cannot fail
	return Finding{
		Level: Warning,
		Detail: fmt.Sprintf("it commits every %v, so its events cost about $%.0f a month, and the timer would follow it for under $5",
			interval, commitDollars*float64(month/interval)),
		Fix: fmt.Sprintf("deploy infra/events.bicep with %s, beside any others that you exclude", schema.ShellQuote("excludedPrefixes="+string(prefixes))),
	}
}

// commitInterval is the mean time between a table's last commits, or 0 if it has few or has gone quiet.
func (v *visit) commitInterval(ctx context.Context, root blobstore.Root, t *schema.Totals) (time.Duration, error) {
	const least, most = 20, 720
	commits := min(t.Delta.Cursor.Version, most)
	if commits < least || v.Now().Sub(t.Delta.CommittedAt) > time.Hour {
		return 0, nil
	}
	first, err := commitTime(ctx, root, t.Delta.Cursor.Version-commits)
	if err != nil || first.IsZero() {
		return 0, err
	}
	// Commits within one second share what is billed for it.
	return max((t.Delta.CommittedAt.Sub(first) / time.Duration(commits)).Round(time.Second), time.Second), nil
}

// commitTime is zero if there is no such commit.
func commitTime(ctx context.Context, root blobstore.Root, version int64) (time.Time, error) {
	name := fmt.Sprintf("%s/%020d.json", delta.LogFolder, version)
	blobs, err := root.Look(ctx, []string{name})
	return blobs[name].WrittenAt, err
}
