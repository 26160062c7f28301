package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// rowText is one table of the ledger.
func rowText(row ledger.Row, prices settings.Prices, now time.Time) string {
	text := figuresText(row, prices, now)
	if row.Owner != "" {
		text += line("Its owner is %s.", row.Owner)
	}
	return text + sentences(format.Attention(row), format.LastPlan(row))
}

// vacuumsText says what the app does with the tables and why, and how to reclaim by hand.
// The figures stand without it, so a reader who may see only the rows still gets those.
func vacuumsText(ctx context.Context, e *engine.Engine, rows ...ledger.Row) string {
	orders, err := e.Ledger.Orders(ctx)
	switch {
	case err != nil:
		return line("The app's settings and the policy could not be read: %v.", err)
	case len(rows) == 1:
		return sentences(explain.AutomaticVacuum(orders, rows[0]), explain.Reclaim(orders, rows[0]))
	}
	return sentences(explain.AutomaticVacuums(orders, rows)...) + sentences(explain.ReclaimMany(orders, rows))
}

// figuresText is the part of [rowText] that needs no ledger.
func figuresText(row ledger.Row, prices settings.Prices, now time.Time) string {
	var out strings.Builder
	if row.Name != "" {
		out.WriteString(line("%s", format.Label(row.Name, row.Table)))
	}
	out.WriteString(sentences(format.Sentence(row, now)) + "\n" + statesText(row) + "\n")
	if row.Version >= 0 && row.DriftKnown {
		out.WriteString(line("Version %d, retention %.6g hours. It costs an estimated %s a month, of which %s is for %s of drift.", row.Version, row.RetentionHours,
			format.Dollars(bill.MonthlyCost(row, prices)), format.Dollars(bill.DriftCost(row, prices)), format.Size(row.DriftBytes)))
	}
	if !row.LastCommitAt.IsZero() {
		out.WriteString(line("The last commit was on %s.", moment(row.LastCommitAt)))
	}
	if row.EmptyFolders > 0 {
		out.WriteString(line("It has %s.", format.Count(row.EmptyFolders, "empty folder")))
	}
	out.WriteString(sentences(bill.BilledOf(row).Sentence()))
	if row.ReclaimableFiles == 0 && !row.NextVacuumAt.IsZero() {
		out.WriteString(line("Nothing becomes reclaimable before %s.", moment(row.NextVacuumAt)))
	}
	if row.Reason != "" && row.Status == schema.StatusOK {
		out.WriteString(line("Warning: %s.", row.Reason))
	} else if row.Reason != "" {
		out.WriteString(line("Status %s: %s.", row.Status, row.Reason))
	}
	return out.String() + sentences(format.Remedies(row)...) + sentences(bill.Advice(row)...)
}

func statesText(row ledger.Row) string {
	table := format.NewTable("", "FILES>", "SIZE>", "BYTES>", "")
	add := func(name string, files, bytes int64, note string) {
		table.Add(name, format.Number(files), format.Size(bytes), format.Number(bytes), note)
	}
	addIfAny := func(name string, files, bytes int64, note string) {
		if files > 0 {
			add(name, files, bytes, note)
		}
	}
	if row.DriftKnown {
		add("logical", row.LogicalFiles, row.LogicalBytes, "what DESCRIBE DETAIL reports")
		add("stored", row.PhysicalFiles, row.PhysicalBytes, format.Bar(row.LiveBytes, row.PhysicalBytes, row.PhysicalBytes, 28))
		add("  live", row.LiveFiles, row.LiveBytes, "")
		add("  removed", row.RemovedFiles, row.RemovedBytes, "")
		add("  orphan", row.OrphanFiles, row.OrphanBytes, "no commit names it, as after a failed write")
		add("  foreign", row.ForeignFiles, row.ForeignBytes, "not written by the table, and never deleted")
	} else {
		add("stored", row.PhysicalFiles, row.PhysicalBytes, "its drift is unknown")
	}
	add("log", row.LogFiles, row.LogBytes, "")
	addIfAny("  expired", row.ExpiredLogFiles, row.ExpiredLogBytes, "past the log's retention")
	addIfAny("missing", row.MissingFiles, row.MissingBytes, "needed, and not in storage")
	addIfAny("held", row.HeldFiles, row.HeldBytes, "kept by a hold, a pin, a stream or a clone")
	add("reclaimable", row.ReclaimableFiles, row.ReclaimableBytes, "")
	addIfAny("reclaimed", row.ReclaimedFiles, row.ReclaimedBytes, "last on "+moment(row.LastVacuumAt))
	return table.String()
}

// column is one of a list of tables. With onlyIf, it is left out unless some table calls for it.
type column struct {
	heading string
	cell    func(ledger.Row) string
	onlyIf  func(ledger.Row) bool
}

func figureColumns(prices settings.Prices) []column {
	ifKnown := func(heading string, cell func(ledger.Row) string) column {
		return column{heading: heading, cell: func(r ledger.Row) string { return format.IfKnown(r.DriftKnown, cell(r)) }}
	}
	return []column{
		{heading: "STORED>", cell: func(r ledger.Row) string { return format.Size(r.PhysicalBytes) }},
		ifKnown("LIVE>", func(r ledger.Row) string { return format.Size(r.LiveBytes) }),
		ifKnown("DRIFT>", func(r ledger.Row) string { return format.Size(r.DriftBytes) }),
		{heading: "RECLAIMABLE>", cell: func(r ledger.Row) string { return format.Size(r.ReclaimableBytes) }},
		{"HELD>", func(r ledger.Row) string { return format.Size(r.HeldBytes) }, func(r ledger.Row) bool { return r.HeldFiles > 0 }},
		{heading: "A MONTH>", cell: func(r ledger.Row) string { return format.Dollars(bill.MonthlyCost(r, prices)) }},
		ifKnown("OF IT DRIFT>", func(r ledger.Row) string { return format.Dollars(bill.DriftCost(r, prices)) }),
		{heading: "STATUS", cell: func(r ledger.Row) string { return r.Status }},
	}
}

// These keep a list's figures within about 120 columns, however long one name is. The wider is for lists with few figures.
const nameWidth, wideNameWidth = 40, 64

// listText is a line for each table, and then what there is to say about any of them.
func listText(rows []ledger.Row, columns []column, remarksOn func(i int) []format.Remark) string {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return c.onlyIf != nil && !slices.ContainsFunc(rows, c.onlyIf) })
	headings := []string{"TABLE"}
	for _, c := range columns {
		headings = append(headings, c.heading)
	}
	table, severalAccounts := format.NewTable(headings...), bill.SeveralAccounts(rows)
	table.NameWidth = nameWidth
	var alarms, notes strings.Builder
	for i, row := range rows {
		name := row.Table
		if severalAccounts {
			name = row.Account + ":" + name
		}
		name = format.Label(row.Name, name)
		cells := []string{name}
		for _, c := range columns {
			cells = append(cells, c.cell(row))
		}
		table.Add(cells...)
		remarks, out := remarksOn(i), &notes
		if slices.ContainsFunc(remarks, func(remark format.Remark) bool { return remark.Alarm }) {
			out = &alarms
		}
		for _, remark := range remarks {
			out.WriteString(line("%s: %s.", name, remark.Text))
		}
	}
	if alarms.Len()+notes.Len() == 0 {
		return table.String()
	}
	return table.String() + "\n" + alarms.String() + notes.String()
}

// rowsText is tables of the ledger, and their total.
func rowsText(rows []ledger.Row, prices settings.Prices) string {
	columns := append(figureColumns(prices),
		column{heading: "MODE", cell: func(r ledger.Row) string { return r.VacuumMode }},
		column{"OWNER", func(r ledger.Row) string { return cmp.Or(r.Owner, "-") }, func(r ledger.Row) bool { return r.Owner != "" }},
	)
	total := bill.Total(rows, prices)
	return listText(rows, columns, func(i int) []format.Remark { return bill.Remarks(rows[i]) }) + "\n" +
		sentences(total.Sentence(), total.Caveat(), total.Billed.Sentence())
}
