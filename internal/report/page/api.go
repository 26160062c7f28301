package page

import (
	"bytes"
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/ledger"
)

// byteOrderMark makes Excel read a CSV file as UTF-8. Programs would take it for part of the first name.
const byteOrderMark = "\ufeff"

func (s *server) tables(ctx context.Context, query url.Values, body *bytes.Buffer) (string, error) {
	list, badList := selectionOf(query)
	encoding, badFormat := choice(query, "format", "json", "csv")
	marked, badMark := flag(query, "bom")
	if err := cmp.Or(badList, badFormat, badMark); err != nil {
		return "", err
	}
	all, err := s.Ledger.Rows(ctx)
	if err != nil {
		return "", err
	}
	if marked && encoding == "csv" {
		body.WriteString(byteOrderMark)
	}
	if list.Grouped() {
		return encode(body, encoding, s.groups(list, list.tables(all), all))
	}
	return encode(body, encoding, bill.Priced(list.tables(all), s.prices))
}

func encode[Row any](body *bytes.Buffer, encoding string, rows []Row) (contentType string, err error) {
	if encoding == "csv" {
		return "text/csv; charset=utf-8", format.CSV(body, rows)
	}
	return "application/json", format.JSON(body, rows)
}

func (s *server) groups(list selection, rows, all []ledger.Row) []bill.Group {
	groups := bill.Groups(rows, list.By.For(all), s.prices)
	slices.SortStableFunc(groups, list.Order().groups)
	return groups
}
