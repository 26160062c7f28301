package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/report/bill"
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
	return text + sentences(format.Attention(row), "Its mode is "+row.VacuumMode+". "+format.Mode(row.VacuumMode), format.LastPlan(row))
}

// figuresText is the part of [rowText] that needs no ledger.
func figuresText(row ledger.Row, prices settings.Prices, now time.Time) string {
	var out strings.Builder
	if row.Name != "" {
		out.WriteString(line("%s", format.Label(row.Name, row.Table)))
	}
	out.WriteString(sentences(format.Sentence(row, now)) + "\n" + statesText(row) + "\n")
	if row.Version >= 0 && row.DriftKnown {
		out.WriteString(line("Version %d, retention %.6g hours. Drift is %s, an estimated %s a month.",
			row.Version, row.RetentionHours, format.Size(row.DriftBytes), format.Dollars(bill.DriftCost(row, prices))))
	}
	out.WriteString(sentences(bill.BilledOf(row).Sentence()))
	if row.ReclaimableFiles == 0 && !row.NextVacuumAt.IsZero() {
		out.WriteString(line("The next file falls due %s.", moment(row.NextVacuumAt)))
	}
	if row.Reason != "" {
		out.WriteString(line("Status %s: %s.", row.Status, row.Reason))
	}
	return out.String() + sentences(bill.Advice(row)...)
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
		add("physical", row.PhysicalFiles, row.PhysicalBytes, format.Bar(row.LiveBytes, row.PhysicalBytes, row.PhysicalBytes, 28))
		add("  live", row.LiveFiles, row.LiveBytes, "")
		add("  removed", row.RemovedFiles, row.RemovedBytes, "")
		add("  orphan", row.OrphanFiles, row.OrphanBytes, "no commit names it, as after a failed write")
		add("  foreign", row.ForeignFiles, row.ForeignBytes, "not written by the table, and never deleted")
	} else {
		add("physical", row.PhysicalFiles, row.PhysicalBytes, "its drift is unknown")
	}
	add("log", row.LogFiles, row.LogBytes, "")
	addIfAny("missing", row.MissingFiles, row.MissingBytes, "needed, and not in storage")
	addIfAny("held", row.HeldFiles, row.HeldBytes, "kept by a hold, a pin or another table")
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
		{heading: "RATIO>", cell: func(r ledger.Row) string { return format.Ratio(r.DriftRatio) }},
		{heading: "RECLAIMABLE>", cell: func(r ledger.Row) string { return format.Size(r.ReclaimableBytes) }},
		{"HELD>", func(r ledger.Row) string { return format.Size(r.HeldBytes) }, func(r ledger.Row) bool { return r.HeldFiles > 0 }},
		ifKnown("DRIFT A MONTH>", func(r ledger.Row) string { return format.Dollars(bill.DriftCost(r, prices)) }),
		{heading: "STATUS", cell: func(r ledger.Row) string { return r.Status }},
	}
}

// listText is a line for each table, and then what there is to say about any of them.
func listText(rows []ledger.Row, columns []column) string {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return c.onlyIf != nil && !slices.ContainsFunc(rows, c.onlyIf) })
	headings := []string{"TABLE"}
	for _, c := range columns {
		headings = append(headings, c.heading)
	}
	table, severalAccounts := format.NewTable(headings...), bill.SeveralAccounts(rows)
	var remarks, advice strings.Builder
	for _, row := range rows {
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
		for _, remark := range []string{row.Reason, format.Attention(row)} {
			if remark != "" {
				remarks.WriteString(line("%s: %s.", name, remark))
			}
		}
		for _, text := range bill.Advice(row) {
			advice.WriteString(line("%s: %s.", name, text))
		}
	}
	if remarks.WriteString(advice.String()); remarks.Len() == 0 {
		return table.String()
	}
	return table.String() + "\n" + remarks.String()
}

// rowsText is tables of the ledger, and their total.
func rowsText(rows []ledger.Row, prices settings.Prices) string {
	list := listText(rows, append(figureColumns(prices),
		column{heading: "MODE", cell: func(r ledger.Row) string { return r.VacuumMode }},
		column{"OWNER", func(r ledger.Row) string { return cmp.Or(r.Owner, "-") }, func(r ledger.Row) bool { return r.Owner != "" }},
	))
	total := bill.Total(rows, prices)
	summary := []string{
		fmt.Sprintf("%s stored, of which %s is drift: an estimated %s a month",
			format.Size(total.PhysicalBytes), format.Size(total.DriftBytes), format.Dollars(total.DriftCost)),
		total.Caveat(), total.Billed.Sentence(),
	}
	if !slices.ContainsFunc(rows, func(r ledger.Row) bool { return r.VacuumMode != string(schema.DryRun) }) {
		summary = append(summary, "These tables are in dry run. "+format.Mode(string(schema.DryRun)))
	}
	return list + "\n" + sentences(summary...)
}
