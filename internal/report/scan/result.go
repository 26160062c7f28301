package scan

import (
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/ledger"
)

// Result is what a scan found.
type Result struct {
	AsOf time.Time
	// The totals are all that was listed: the tables' physical and log figures, plus Other.
	TotalFiles, TotalBytes int64
	bill.Billed
	DriftBytes, ReclaimableBytes int64
	// The costs are estimates, in dollars a month. MonthlyCost is for all that is billed.
	MonthlyCost, DriftCost float64
	// Notes say what could not be read, and which figures are a lower bound.
	Notes []string

	Savings []Saving // largest first
	// Saving says when they lower the bill, if that is not at once.
	Saving string `json:",omitzero"`

	Tables  []Table // most drift first
	Other   []Other // largest first
	Streams []Stream

	// Sum is of the tables alone.
	Sum bill.Sum `json:"-"`
	// Retain is that of the options.
	Retain *time.Duration `json:"-"`
	// Hint says how to use the savings' commands.
	Hint string `json:"-"`
}

// Table is a table as inspect gives it.
type Table struct {
	ledger.Row
	Refusal delta.Cause `json:",omitzero"`
	Advice  []string    `json:",omitzero"`
	bill.Costs
	// Remarks are all that people are told of it, the advice included.
	Remarks []format.Remark `json:"-"`
}

// Other is a topmost folder that holds no table or, if Loose, the files that lie directly in a folder that holds some.
type Other struct {
	Path         string
	Files, Bytes int64
	Loose        bool `json:",omitzero"`
}

// Label is the path, and for loose files says so.
func (o Other) Label() string {
	if o.Loose {
		return o.Path + " (loose files)"
	}
	return o.Path
}

// Rows returns the tables' rows.
func (r *Result) Rows() []ledger.Row {
	rows := make([]ledger.Row, len(r.Tables))
	for i, table := range r.Tables {
		rows[i] = table.Row
	}
	return rows
}

// OtherBytes is all that is in no table.
func (r *Result) OtherBytes() int64 { return r.TotalBytes - r.Sum.PhysicalBytes - r.Sum.Shares.Log }

// shownSavings is how many savings people are shown.
const shownSavings = 10

// TopSavings returns the largest savings, and a sentence on the others if there are any.
func (r *Result) TopSavings() (top []Saving, rest string) {
	if len(r.Savings) <= shownSavings {
		return r.Savings, ""
	}
	var others amount
	for _, saving := range r.Savings[shownSavings:] {
		others.add(saving)
	}
	count := format.Count(int64(len(r.Savings)-shownSavings), "smaller saving")
	return r.Savings[:shownSavings], fmt.Sprintf("That leaves %s in %s, which `scan --json` lists", others, count)
}

type amount struct {
	bytes   int64
	dollars float64
}

func (a *amount) add(saving Saving) {
	a.bytes, a.dollars = a.bytes+saving.Bytes, a.dollars+saving.MonthlySaving
}

func (a amount) String() string {
	return format.Size(a.bytes) + " (" + format.Dollars(a.dollars) + " a month)"
}

// Sentence says what can be saved today, how much more by decision, and where to look first.
func (r *Result) Sentence() string {
	switch {
	case r.TotalFiles == 0:
		return "No file is stored here; check that the path is a folder, spelled as storage has it"
	case r.Sum.Tables == 0:
		return "Nothing can be saved: none of the " + format.Size(r.TotalBytes) + " here is in a Delta table"
	}
	var today, byDecision amount
	for _, saving := range r.Savings {
		if saving.Kind.NeedsDecision() {
			byDecision.add(saving)
		} else {
			today.add(saving)
		}
	}
	text := "You can save nothing today"
	if today.bytes > 0 {
		text = "You can save " + today.String() + " today"
	}
	if r.Retain != nil {
		text = "With a retention of " + format.Period(*r.Retain) + " on every table, you could" + strings.TrimPrefix(text, "You can")
	}
	switch {
	case byDecision.bytes == 0:
		text += ", and nothing more by decision"
	case today.bytes == 0:
		text += ", but " + byDecision.String() + " by decision"
	default:
		text += ", and " + byDecision.String() + " more by decision"
	}
	if len(r.Savings) > 0 {
		return text + ". The largest saving is in " + r.Savings[0].Label
	}
	if worst := r.Tables[0]; worst.DriftBytes > 0 {
		return text + ". The most drift is in " + format.Label(worst.Name, worst.Table)
	}
	return text
}

// Stored says what is stored and what it costs, and how much of that is drift.
func (r *Result) Stored() string {
	text := format.Size(r.TotalBytes) + " stored, for an estimated " + format.Dollars(r.MonthlyCost) + " a month"
	switch tables := format.Count(r.Sum.Tables, "table"); {
	case r.Sum.Tables == 0:
		return text
	case !r.Sum.DriftKnown():
		return text + ", with " + tables + " whose drift is unknown"
	default:
		return fmt.Sprintf("%s, of which %s is drift in %s (%s a month): files that no current version needs",
			text, format.Size(r.DriftBytes), tables, format.Dollars(r.DriftCost))
	}
}

// Parts says how the total adds up.
func (r *Result) Parts() string {
	return fmt.Sprintf("Of the %s in %s, %s is in tables, %s in their logs and %s in no table",
		format.Size(r.TotalBytes), format.Files(r.TotalFiles), format.Size(r.Sum.PhysicalBytes), format.Size(r.Sum.Shares.Log), format.Size(r.OtherBytes()))
}
