// Package format words the ledger's figures for people, and keeps names from
// the lake from being anything but text.
package format

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Size is bytes in decimal units, to three significant digits, so that parts add up to their
// total: "2.44 GB", "14.6 GB". Zeros at the end are left out after two digits: "2.0 GB", "40 MB".
func Size(bytes int64) string {
	if bytes < 1000 {
		return fmt.Sprintf("%d B", max(bytes, 0))
	}
	value, units := float64(bytes)/1000, "kMGTPE"
	for value >= 999.5 {
		value, units = value/1000, units[1:]
	}
	var digits string
	switch {
	case value < 9.995:
		digits = strings.TrimSuffix(fmt.Sprintf("%.2f", value), "0")
	case value < 99.95:
		digits = strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0")
	default:
		digits = fmt.Sprintf("%.0f", value)
	}
	return digits + " " + units[:1] + "B"
}

// Number has thousands separators.
func Number(n int64) string { return humanize.Comma(n) }

// Files is "1 file" or "2,000 files".
func Files(n int64) string { return Count(n, "file") }

// Count is a number and its noun, such as "1 table" or "2 tables".
func Count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Number(n) + " " + noun + "s"
}

// Day is "1 January", with the year if that is not within ten months of now.
func Day(t, now time.Time) string {
	if t.Sub(now).Abs() > 300*24*time.Hour {
		return t.UTC().Format("2 January 2006")
	}
	return t.UTC().Format("2 January")
}

// Period is "7 days", or in hours if it is no whole number of days.
func Period(d time.Duration) string {
	const day = 24 * time.Hour
	if d%day == 0 {
		return Count(int64(d/day), "day")
	}
	if d == time.Hour {
		return "1 hour"
	}
	return fmt.Sprintf("%.6g hours", d.Hours())
}

// Dollars is an amount to the cent.
func Dollars(dollars float64) string {
	if 0 < dollars && dollars < 0.005 {
		return "<$0.01"
	}
	return "$" + humanize.FormatFloat("#,###.##", dollars)
}

// Ratio is "3.0×", or a dash when nothing is live.
func Ratio(ratio *float64) string {
	if ratio == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f×", *ratio)
}

// Plain escapes what a terminal would obey, or what would reorder a line.
func Plain(text string) string {
	var plain strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			plain.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			plain.WriteRune(r)
		}
	}
	return plain.String()
}

// Bar draws live against other bytes, on a scale where full is width cells.
func Bar(live, physical, full int64, width int) string {
	cells := func(bytes int64) int { return int(float64(bytes)/float64(max(full, 1))*float64(width) + 0.5) }
	return strings.Repeat("█", cells(live)) + strings.Repeat("░", max(cells(physical)-cells(live), 0))
}

// Label is a table's name, if it has one, and then its path.
func Label(name, path string) string {
	if name == "" {
		return path
	}
	return name + " (" + path + ")"
}
