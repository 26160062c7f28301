package page

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

const linesPerPage = 100

type lakeView struct {
	selection
	Home, JSON, CSV, AllGroups string
	Statuses, Owners           []string
	Orders                     []order
	Groupings                  []bill.By

	// These count the whole lake, and Total only the tables that match.
	Tables, Blocked, NeedAttention int64
	BlockedLink, AttentionLink     string
	Total                          bill.Sum
	// Worst has the most drift of them, if any has some.
	Worst *lineView
	// Vacuums say what the app does about it, and what a person can.
	Vacuums []string
	Prices  string
	// Similar means that no table matches the text, and the list is of those that nearly do.
	Similar bool

	List           listView
	Pages          int
	Previous, Next string
}

// listView is a ranking of tables or groups.
type listView struct {
	Heading, Sort string
	Lines         []lineView
}

// lineView is a table, or a group of them.
type lineView struct {
	Name, Link string
	Tags       []string
	bill.Sum
	Ratio   *float64
	Remarks []format.Remark
}

func tableLine(row ledger.Row, prices settings.Prices) lineView {
	line := lineView{Name: row.Table, Sum: bill.Total([]ledger.Row{row}, prices), Ratio: row.DriftRatio, Remarks: bill.Remarks(row)}
	if row.Name != "" {
		line.Name, line.Tags = row.Name, []string{row.Table}
	}
	return line
}

func groupLine(group bill.Group) lineView {
	return lineView{Name: group.Group, Tags: []string{format.Count(group.Tables, "table")}, Sum: group.Sum, Ratio: ratioOf(group.Sum)}
}

func (s *server) lakePage(ctx context.Context, query url.Values, body *bytes.Buffer) (string, error) {
	list, err := selectionOf(query)
	if err != nil {
		return "", err
	}
	all, err := s.rows(ctx)
	if err != nil {
		return "", err
	}
	rows, similar := list.tables(all), false
	if len(rows) == 0 && list.Text != "" {
		rows = list.similar(all)
		similar = len(rows) > 0
	}
	view := lakeView{
		selection: list, Statuses: statuses, Orders: orders, Groupings: bill.Groupings,
		Home: list.cleared().link(""), AllGroups: list.link("", "group", "", "page", ""),
		JSON: list.link("/tables", "page", ""), CSV: list.link("/tables", "page", "", "format", "csv", "bom", "1"),
		BlockedLink: list.cleared().link("", "status", schema.StatusBlocked), AttentionLink: list.cleared().link("", "attention", "1"),
		Total: bill.Total(rows, s.prices), Similar: similar, List: listView{Heading: "Table", Sort: list.Order().Name},
	}
	view.Prices = bill.PricesText(s.prices, view.Total.Billed)
	view.count(all)
	view.findWorst(rows, s.prices)
	if view.Vacuums, err = s.vacuums(ctx, rows); err != nil {
		return "", err
	}
	if list.Grouped() {
		view.listGroups(s.groups(list, rows, all))
	} else {
		view.listTables(rows, all, s.prices)
	}
	return html, templates().ExecuteTemplate(body, "lake.html", view)
}

func (v *lakeView) count(all []ledger.Row) {
	owners, ownerOf := map[string]bool{}, bill.ByOwner.For(all)
	for _, row := range all {
		v.Tables++
		v.Blocked += oneIf(row.Status == schema.StatusBlocked)
		v.NeedAttention += oneIf(row.Attention != "")
		owners[ownerOf(row)] = true
	}
	if len(owners) == 1 && owners[bill.NoOwner] {
		clear(owners)
	}
	if v.Owner != "" { // the form must show it, even if no table has that owner
		v.Owner = ownerOf(ledger.Row{Owner: v.Owner})
		owners[v.Owner] = true
	}
	v.Owners = slices.Sorted(maps.Keys(owners))
}

func (v *lakeView) tableLink(row ledger.Row) string {
	return v.link("/table", "account", row.Account, "table", row.Table)
}

func (v *lakeView) findWorst(rows []ledger.Row, prices settings.Prices) {
	if len(rows) < 2 || v.Total.DriftBytes == 0 {
		return
	}
	row := slices.MaxFunc(rows, func(a, b ledger.Row) int { return cmp.Compare(a.DriftBytes, b.DriftBytes) })
	v.Worst = new(tableLine(row, prices))
	v.Worst.Link = v.tableLink(row)
}

func (s *server) vacuums(ctx context.Context, rows []ledger.Row) ([]string, error) {
	if !slices.ContainsFunc(rows, func(row ledger.Row) bool { return row.VacuumMode != "" }) { // none is adopted yet
		return nil, nil
	}
	orders, err := s.Ledger.Orders(ctx)
	if err != nil {
		return nil, err
	}
	return append(explain.AutomaticVacuums(orders, rows), explain.ReclaimMany(orders, rows)), nil
}

// turn settles on a page of so many lines, and returns its range.
func (v *lakeView) turn(lines int) (from, to int) {
	v.Pages = max(1, (lines+linesPerPage-1)/linesPerPage)
	if v.Page = min(max(v.Page, 1), v.Pages); v.Page > 1 {
		v.Previous = v.link("", "page", strconv.Itoa(v.Page-1))
	}
	if v.Page < v.Pages {
		v.Next = v.link("", "page", strconv.Itoa(v.Page+1))
	}
	return (v.Page - 1) * linesPerPage, min(v.Page*linesPerPage, lines)
}

func (v *lakeView) listTables(rows, all []ledger.Row, prices settings.Prices) {
	severalAccounts, ownerOf := bill.SeveralAccounts(all), bill.ByOwner.For(all)
	from, to := v.turn(len(rows))
	severalModes := slices.ContainsFunc(rows, func(row ledger.Row) bool { return row.VacuumMode != rows[0].VacuumMode })
	for _, row := range rows[from:to] {
		line := tableLine(row, prices)
		line.Link = v.tableLink(row)
		if severalAccounts {
			line.Tags = append(line.Tags, row.Account)
		}
		if row.Owner != "" {
			line.Tags = append(line.Tags, ownerOf(row))
		}
		if severalModes && row.VacuumMode != "" && row.VacuumMode != string(schema.Delete) { // that tag would pass for a button
			line.Tags = append(line.Tags, row.VacuumMode)
		}
		v.List.Lines = append(v.List.Lines, line)
	}
}

var groupHeadings = map[bill.By]string{bill.ByOwner: "Owner", bill.ByContainer: "Container", bill.ByFolder: "Folder"}

func (v *lakeView) listGroups(groups []bill.Group) {
	v.List.Heading = groupHeadings[v.By]
	from, to := v.turn(len(groups))
	for _, group := range groups[from:to] {
		line := groupLine(group)
		line.Link = v.link("", "group", group.Group, "page", "")
		v.List.Lines = append(v.List.Lines, line)
	}
}
