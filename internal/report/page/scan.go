package page

import (
	"io"
	"slices"

	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/settings"
)

type scanView struct {
	*scan.Result
	Name, Prices  string
	Folders, List listView
	// Whole counts the logs and what is in no table as stored.
	Whole bill.Sum
	Top   []scan.Saving
	Rest  string
}

// Caveats are the notes, apart from the one that the report opens with.
func (v scanView) Caveats() []string {
	return slices.DeleteFunc(slices.Clone(v.Notes), func(note string) bool { return note == inspect.NoLedger })
}

// WriteScan writes the lake's page for a scan of name, as one file that links to nothing and loads nothing.
func WriteScan(w io.Writer, name string, result *scan.Result, prices settings.Prices) error {
	view := scanView{
		Result: result, Name: name, Prices: bill.PricesText(prices, result.Billed),
		Folders: listView{Heading: "Folder", Sort: "drift"}, List: listView{Heading: "Table", Sort: "drift"},
	}
	rows := result.Rows()
	view.Top, view.Rest = result.TopSavings()
	view.Whole = result.Sum
	view.Whole.PhysicalBytes, view.Whole.MonthlyCost, view.Whole.Shares.Outside = result.TotalBytes, result.MonthlyCost, result.OtherBytes()
	for _, table := range result.Tables {
		line := tableLine(table.Row, prices)
		line.Remarks = table.Remarks
		view.List.Lines = append(view.List.Lines, line)
	}
	by := bill.ByFolder
	if len(rows) > 0 && rows[0].Account == "" { // the names of local tables begin with a folder, and not a container
		by = bill.ByContainer
	}
	if groups := bill.Groups(rows, by.For(rows), prices); 1 < len(groups) && len(groups) < len(rows) {
		for _, group := range groups {
			view.Folders.Lines = append(view.Folders.Lines, groupLine(group))
		}
	}
	return templates().ExecuteTemplate(w, "scan.html", view)
}
