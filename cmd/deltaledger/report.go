package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/settings"
)

type reportCommand struct {
	By    string `default:"owner" placeholder:"GROUP" help:"Sum by owner (the default), container or folder."`
	Month string `placeholder:"YYYY-MM" help:"Report that month, from the tables' histories."`
	output
}

func (*reportCommand) Help() string {
	return examples("report", "report --by folder", "report --month 2027-01 --csv > january.csv")
}

func (c *reportCommand) Run(ctx context.Context) error {
	by := bill.By(strings.ToLower(c.By))
	if !slices.Contains(bill.Groupings, by) {
		return usagef("--by is %.40q: use owner, container or folder", c.By)
	}
	month, err := time.Parse("2006-01", c.Month)
	if c.Month != "" && (err != nil || month.After(time.Now())) {
		return usagef("--month is %.40q: give this month or an earlier one, such as %s", c.Month, time.Now().UTC().Format("2006-01"))
	}
	e, err := start(settings.Need{Ledger: true})
	if err != nil {
		return err
	}
	rows, err := e.Ledger.Rows(ctx)
	if err == nil && c.Month != "" {
		rows, err = e.Ledger.RowsSince(ctx, month)
	}
	if err != nil {
		return err
	}
	prices := e.Settings.Prices
	groups, total := bill.Groups(rows, by.For(rows), prices), bill.Total(rows, prices)
	notes := []string{total.Billed.Sentence(), bill.PricesText(prices, total.Billed)}
	if c.Month != "" {
		past, err := bill.ReadMonth(ctx, e.Ledger, rows, month, by.For(rows), prices)
		if err != nil {
			return err
		}
		groups, total, notes = past.Groups, past.Total, append(monthNotes(past, month, e.Now()), notes[1])
		if c.JSON || c.CSV { // neither has room for them
			fmt.Fprint(os.Stderr, sentences(notes...))
		}
	}
	return show(c.output, groups, groups, func() string {
		switch {
		case len(rows) == 0:
			return "The ledger is empty. `deltaledger sync CONTAINER` adopts existing tables, and `deltaledger scan CONTAINER` needs no ledger.\n"
		case len(groups) == 0:
			return line("No table's history reaches back to %s. It begins at adoption, and is kept for HISTORY_RETENTION.", month.Format("January 2006"))
		case len(groups) == 1 && groups[0].Group == bill.NoOwner:
			notes = append(notes, "No table has an owner: name them with `deltaledger policy apply`, or try --by folder")
		}
		return groupsText(by, append(groups, bill.Group{Group: "total", Sum: total}), c.Month == "") + "\n" + sentences(total.Caveat()) + sentences(notes...)
	})
}

func monthNotes(month bill.Month, start, now time.Time) []string {
	notes := []string{
		"Sizes are those at the end of " + start.Format("January 2006") + ", reclaimed is what was deleted during it, and costs weigh each size by how long it lasted",
		"Drift is an estimate: stored bytes minus those that the log gave as live. Owners, tiers and log sizes are today's; history has no reclaimable, soft-deleted or versioned bytes",
	}
	if now.Before(start.AddDate(0, 1, 0)) {
		notes = append(notes, "The month is not over, so the latest sizes stand for the rest of it")
	}
	if month.Partial > 0 {
		notes = append(notes, "The history of "+format.Count(month.Partial, "table")+" begins inside the month, so costs and reclaimed bytes are a lower bound")
	}
	if month.Absent > 0 {
		notes = append(notes, "Left out: "+format.Count(month.Absent, "table")+" whose history begins later")
	}
	return notes
}

func groupsText(by bill.By, groups []bill.Group, reclaimableKnown bool) string {
	table := format.NewTable(strings.ToUpper(string(by)), "TABLES>", "STORED>", "DRIFT>", "RECLAIMABLE>", "RECLAIMED>", "A MONTH>", "OF IT DRIFT>")
	table.NameWidth = nameWidth
	for _, g := range groups {
		table.Add(g.Group, format.Number(g.Tables), format.Size(g.PhysicalBytes), format.IfKnown(g.DriftKnown(), format.Size(g.DriftBytes)),
			format.IfKnown(reclaimableKnown, format.Size(g.ReclaimableBytes)), format.Size(g.ReclaimedBytes),
			format.Dollars(g.MonthlyCost), format.IfKnown(g.DriftKnown(), format.Dollars(g.DriftCost)))
	}
	return table.String()
}
