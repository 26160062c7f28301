package catalog

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/deltaledger/deltaledger/internal/address"
)

const (
	maxFileBytes = 256 << 20
	// maxTitleLines is how far down the header may be.
	maxTitleLines = 50
)

// ReadCSV reads information_schema.tables or DESCRIBE DETAIL, as a SQL client or a spreadsheet saves it.
func ReadCSV(file io.Reader) ([]Table, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("it is over %d MiB; save only the columns with the name, the location and the type", maxFileBytes>>20)
	}
	text := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	titleLines := 0
	for line := range strings.Lines(text) {
		for _, separator := range ",;\t|" {
			cells, _ := newReader(line, separator).Read() // a line that does not parse is no header
			if columns, isHeader := columnsOf(cells); isHeader {
				return columns.read(newReader(text, separator), titleLines)
			}
		}
		if text, titleLines = text[len(line):], titleLines+1; titleLines > maxTitleLines {
			break
		}
	}
	return nil, errors.New("it has no header with table_catalog, table_schema, table_name and storage_path, or with name and location; " +
		"save information_schema.tables or DESCRIBE DETAIL as CSV in UTF-8, with the columns' names")
}

func newReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// columns are positions in a row. An absent one is -1.
type columns struct {
	name           []int
	location, kind int
	count          int
}

var headingSpelling = strings.NewReplacer(" ", "", "_", "", "-", "", "\u00a0", "", "\ufeff", "")

func columnsOf(cells []string) (_ columns, isHeader bool) {
	find := func(heading string) int {
		return slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(headingSpelling.Replace(cell), heading) })
	}
	c := columns{name: []int{find("tablecatalog"), find("tableschema"), find("tablename")}, location: find("storagepath"), kind: find("tabletype"), count: len(cells)}
	if c.location < 0 || slices.Contains(c.name, -1) {
		c.name, c.location = []int{find("name")}, find("location")
	}
	return c, c.location >= 0 && c.name[0] >= 0
}

func (c columns) read(reader *csv.Reader, titleLines int) (tables []Table, _ error) {
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return tables, nil
		}
		if fault, malformed := errors.AsType[*csv.ParseError](err); malformed {
			return nil, fmt.Errorf("line %d: %w; save the file again as CSV, with quotes inside a cell doubled", titleLines+fault.StartLine, fault.Err)
		}
		if c.isHeader(cells) { // files that were joined repeat it, perhaps in another order
			c, _ = columnsOf(cells)
			continue
		}
		table, err := c.table(cells)
		if err != nil {
			line, _ := reader.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", titleLines+line, err)
		}
		if table.Name != "" {
			tables = append(tables, table)
		}
	}
}

func (c columns) isHeader(cells []string) bool {
	if strings.Contains(cell(cells, c.location), "/") { // which is quick, and true of nearly every row
		return false
	}
	_, isHeader := columnsOf(cells)
	return isHeader
}

func cell(cells []string, i int) string {
	if i < 0 || i >= len(cells) {
		return ""
	}
	text := strings.TrimSpace(cells[i])
	if strings.EqualFold(text, "null") {
		return ""
	}
	return text
}

// table has no name for a row that names none, such as a blank one, a footer, or a table known only by its path.
func (c columns) table(cells []string) (Table, error) {
	if len(cells) > c.count && strings.TrimSpace(strings.Join(cells[c.count:], "")) != "" {
		return Table{}, fmt.Errorf("it has %d cells and the header %d; put quotes around a cell that holds the separator", len(cells), c.count)
	}
	parts := make([]string, len(c.name))
	for i, column := range c.name {
		parts[i] = unquote(cell(cells, column))
	}
	table := Table{
		Name:     strings.Join(parts, "."),
		Location: strings.Clone(cell(cells, c.location)), // or it would keep its whole row in memory
		Type:     strings.Clone(strings.ToUpper(strings.ReplaceAll(cell(cells, c.kind), " ", "_"))),
	}
	unnamed := slices.Contains(parts, "")
	switch {
	case unnamed && table.Location != "" && len(parts) > 1:
		return Table{}, errors.New("it has a storage_path, and lacks table_catalog, table_schema or table_name; fill in all three")
	case unnamed || strings.Contains(table.Name, "/"):
		return Table{}, nil
	case !utf8.ValidString(table.Name + table.Location):
		return Table{}, errors.New("it is not UTF-8; save the file as CSV UTF-8")
	}
	return table, checkLocation(table.Location)
}

// checkLocation refuses a location in Azure that is garbled, since its table would pass for one that the catalog lacks.
func checkLocation(location string) error {
	lower := strings.ToLower(location)
	if !strings.HasPrefix(lower, "abfs") && !strings.HasPrefix(lower, "wasb") || !strings.Contains(lower, ":") {
		return nil
	}
	_, err := address.Parse(location)
	return err
}
