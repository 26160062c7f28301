package page

import (
	"bytes"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/deltaledger/deltaledger/internal/report/bill"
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
	Modes                          []modeCount
	Prices                         string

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
	Ratio *float64
	Row   *ledger.Row // nil for a group
}

func tableLine(row ledger.Row, prices settings.Prices) lineView {
	line := lineView{Name: row.Table, Sum: bill.Total([]ledger.Row{row}, prices), Ratio: row.DriftRatio, Row: &row}
	if row.Name != "" {
		line.Name, line.Tags = row.Name, []string{row.Table}
	}
	return line
}

func groupLine(group bill.Group) lineView {
	return lineView{Name: group.Group, Tags: []string{format.Count(group.Tables, "table")}, Sum: group.Sum, Ratio: ratioOf(group.Sum)}
}

type modeCount struct {
	Mode   string
	Tables int64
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
	rows := list.tables(all)
	view := lakeView{
		selection: list, Statuses: statuses, Orders: orders, Groupings: bill.Groupings,
		Home: list.cleared().link(""), AllGroups: list.link("", "group", "", "page", ""),
		JSON: list.link("/tables", "page", ""), CSV: list.link("/tables", "page", "", "format", "csv", "bom", "1"),
		BlockedLink: list.cleared().link("", "status", schema.StatusBlocked), AttentionLink: list.cleared().link("", "attention", "1"),
		Total: bill.Total(rows, s.prices), Modes: modesOf(rows), List: listView{Heading: "Table", Sort: list.Order().Name},
	}
	view.Prices = bill.PricesText(s.prices, view.Total.Billed)
	view.count(all)
	if list.Grouped() {
		view.listGroups(s.groups(list, rows, all))
	} else {
		view.listTables(rows, bill.SeveralAccounts(all), s.prices)
	}
	return html, templates().ExecuteTemplate(body, "lake.html", view)
}

func (v *lakeView) count(all []ledger.Row) {
	owners := map[string]bool{}
	for _, row := range all {
		v.Tables++
		v.Blocked += oneIf(row.Status == schema.StatusBlocked)
		v.NeedAttention += oneIf(row.Attention != "")
		owners[bill.ByOwner.For(nil)(row)] = true
	}
	if len(owners) == 1 && owners[bill.NoOwner] {
		clear(owners)
	}
	if v.Owner != "" { // the form must show it, however it is spelled
		owners[v.Owner] = true
	}
	v.Owners = slices.Sorted(maps.Keys(owners))
}

func modesOf(rows []ledger.Row) (modes []modeCount) {
	counts := map[string]int64{}
	for _, row := range rows {
		counts[row.VacuumMode]++
	}
	delete(counts, "") // not adopted yet
	for _, mode := range slices.Sorted(maps.Keys(counts)) {
		modes = append(modes, modeCount{mode, counts[mode]})
	}
	return modes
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

func (v *lakeView) listTables(rows []ledger.Row, severalAccounts bool, prices settings.Prices) {
	from, to := v.turn(len(rows))
	for _, row := range rows[from:to] {
		line := tableLine(row, prices)
		line.Link = v.link("/table", "account", row.Account, "table", row.Table)
		if severalAccounts {
			line.Tags = append(line.Tags, row.Account)
		}
		if row.Owner != "" {
			line.Tags = append(line.Tags, row.Owner)
		}
		if len(v.Modes) > 1 && row.VacuumMode != "" && row.VacuumMode != string(schema.Delete) { // that tag would pass for a button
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
