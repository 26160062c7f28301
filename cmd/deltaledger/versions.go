package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
)

type versionsCommand struct {
	Table string `arg:"" name:"dir-or-table" predictor:"table" help:"A folder on this machine, container/path, or the table's URL."`
	output
}

func (*versionsCommand) Help() string {
	return examples("versions ./orders", "versions lake/sales/orders --json")
}

func (c *versionsCommand) Run(ctx context.Context) error {
	root, opened, err := openFolder(ctx, c.Table, holdsTable)
	if err != nil {
		return err
	}
	s := opened.Settings
	bar := new(progress)
	options := past.Options{Progress: bar.update}
	options.Root, options.At, options.Totals.VacuumSettings = root, time.Now().UTC(), s.VacuumFor(root.Table)
	options.StreamGrace = s.StreamGrace
	var ledgerErr error
	if root.Table.Account != "" {
		if withLedger, err := loadSettings(settings.Everything); err == nil {
			s = withLedger
		}
		e, err := connectEngine(s, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		if options.Lake = e.Lake; e.Ledger != nil {
			ledgerErr = e.Obey(ctx, &options.Sources)
		}
	}
	versions, err := past.ReadVersions(ctx, root, options)
	if bar.clear(); err != nil {
		return refusing(err)
	}
	if root.Table.Account == "" {
		versions.Table = c.Table
	}
	if ledgerErr != nil {
		versions.Limits = append(versions.Limits, fmt.Sprintf("The ledger could not be read, so a vacuum may keep more than this says: %v", ledgerErr))
	}
	return show(c.output, versions, []past.Versions{versions}, func() string { return versionsText(versions, options.At) })
}

func versionsText(v past.Versions, now time.Time) string {
	reach := fmt.Sprintf("%s is at version %d. Time travel reaches back to %s: %s", v.Table, v.Version, versionText(v.OldestVersion, v.OldestAt, now), v.Reason)
	after, feed := "A vacuum now would not change that", "There is no change feed to read"
	switch {
	case v.OldestVersion == past.None:
		reach, after = fmt.Sprintf("%s is at version %d, and cannot be read in full: %s", v.Table, v.Version, v.Reason), ""
		if v.Account != "" {
			after = fmt.Sprintf("`deltaledger undelete %s` brings back what storage still keeps", schema.ShellQuote(v.Table))
		}
	case v.OldestAfterVacuum != v.OldestVersion:
		after = "After a vacuum now, it would reach back to " + versionText(v.OldestAfterVacuum, v.OldestAfterVacuumAt, now)
	}
	if v.OldestChangeFeedVersion != past.None {
		feed = fmt.Sprintf("The change feed can be read from version %d", v.OldestChangeFeedVersion)
		if v.ChangeFeedReason != "" {
			feed += ": " + v.ChangeFeedReason
		}
	}
	return sentences(reach, after, feed) + sentences(slices.Concat(v.Limits, v.Notes)...)
}
