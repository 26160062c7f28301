package main

import (
	"context"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/report/audit"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
)

type auditCommand struct {
	Tables string    `arg:"" optional:"" predictor:"table" help:"container, container/prefix, or a glob. Without it, every table."`
	Since  time.Time `past:"" placeholder:"TIME" help:"Only what happened since then, such as 30d."`
	Until  time.Time `past:"" placeholder:"TIME" help:"Only what happened before then."`
	output
}

func (*auditCommand) Help() string {
	return examples("audit --since 30d", "audit 'lake/finance/**' --since 2027-01-01 --until 2027-02-01 --csv > january.csv")
}

func (c *auditCommand) Run(ctx context.Context) error {
	if !c.Until.IsZero() && c.Until.Before(c.Since) {
		return usagef("--until is before --since; a duration such as 30d means that long ago")
	}
	e, err := start(settings.Need{Ledger: true})
	if err != nil {
		return err
	}
	match := func(address.Table) bool { return true }
	if c.Tables != "" {
		tables, err := parseTables(ctx, e, c.Tables)
		if err != nil {
			return err
		}
		match = tables.match
	}
	entries, known, err := audit.Read(ctx, e.Ledger, match, c.Since, c.Until)
	if err != nil {
		return err
	}
	err = show(c.output, entries, entries, func() string { return entriesText(entries) })
	if c.Tables != "" && !known { // a mistyped name must not look like a clean record
		warn("the ledger has no table at or under %s; check the name", c.Tables)
	}
	return err
}

// entriesText is who did what to each table, and then the newest files.
func entriesText(entries []audit.Entry) string {
	if len(entries) == 0 {
		return "The audit has no entry for that. Entries are kept for AUDIT_RETENTION.\n"
	}
	sums := format.NewTable("LAST", "TABLE", "OUTCOME", "FILES>", "SIZE>", "WHO")
	for _, sum := range audit.Sums(entries) {
		size := format.IfKnown(sum.Via != schema.ViaOther, format.Size(sum.Bytes))
		sums.Add(moment(sum.At), format.Label(sum.Name, sum.Table), string(sum.Outcome), format.Number(sum.Files), size, audit.Who(sum.Actor))
	}
	const atAGlance = 20
	files, count := format.NewTable("WHEN", "OUTCOME", "SIZE>", "FILE", "WHY"), 0
	for _, entry := range entries {
		if entry.Via == schema.ViaOther {
			continue
		}
		if count++; count <= atAGlance {
			files.Add(moment(entry.At), string(entry.Outcome), format.Size(entry.Bytes), entry.Table+"/"+entry.Path, entry.Reason)
		}
	}
	switch {
	case count == 0:
		return sums.String()
	case count <= atAGlance:
		return paragraphs(sums.String()) + files.String()
	}
	return paragraphs(sums.String()) + files.String() + line("These are the newest %d of %s; --csv and --json give them all.", atAGlance, format.Files(int64(count)))
}
