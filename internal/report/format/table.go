package format

import (
	"strings"

	"github.com/rivo/uniseg"
)

// Table aligns text in columns.
type Table struct {
	right []bool
	rows  [][]string
	// NameWidth, if set, is the most that the first column takes. A longer name gets a line of its own.
	NameWidth int
}

// NewTable starts a table. A heading that ends in ">" aligns its column right.
func NewTable(headings ...string) *Table {
	t := &Table{rows: [][]string{nil}}
	for _, heading := range headings {
		heading, right := strings.CutSuffix(heading, ">")
		t.right, t.rows[0] = append(t.right, right), append(t.rows[0], heading)
	}
	return t
}

// Add appends a row, whose cells may come from the lake.
func (t *Table) Add(cells ...string) {
	for i, text := range cells {
		cells[i] = Plain(text)
	}
	t.rows = append(t.rows, cells)
}

func (t *Table) overflows(name string) bool {
	return t.NameWidth > 0 && uniseg.StringWidth(name) > t.NameWidth
}

func (t *Table) String() string {
	widths := make([]int, len(t.right))
	for _, row := range t.rows {
		for i, text := range row {
			if i > 0 || !t.overflows(text) {
				widths[i] = max(widths[i], uniseg.StringWidth(text))
			}
		}
	}
	var out strings.Builder
	for _, row := range t.rows {
		var line strings.Builder
		for i, text := range row {
			if i == 0 && t.overflows(text) {
				out.WriteString(text + "\n")
				text = ""
			}
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(text))
			if t.right[i] {
				line.WriteString(padding + text + "  ")
			} else {
				line.WriteString(text + padding + "  ")
			}
		}
		out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return out.String()
}
