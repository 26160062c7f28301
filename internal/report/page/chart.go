package page

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// listedPoints is how many changes are also given as text.
const listedPoints = 100

// chart is a table's history on a square of 100 by 100, which the page stretches.
type chart struct {
	// These are SVG paths: two step lines, the area between them, and the area under Stored while Live is unknown.
	Stored, Live, Drift, Unknown string
	Top, Middle                  int64
	From, To                     time.Time
	Marks                        []mark
	// Changes are the latest points that differ from the one before, newest first.
	Changes []level
}

// level is a point of the history. Its live size is unknown while the log cannot be read.
type level struct {
	schema.Point
	LiveBytes int64
	Known     bool
}

type mark struct {
	schema.Point
	Left, Bottom float64
}

// notRecorded is the present size, which events change without leaving a point.
const notRecorded schema.Change = "now"

// levelsOf ends with the present. History has only the log's size of a version, which
// stands in for the live size, unless files are missing or lie in another table.
func levelsOf(points []schema.Point, row ledger.Row, now time.Time) []level {
	levels := make([]level, 0, len(points)+1)
	for _, point := range points {
		unread := point.Version < 0 || !row.DriftKnown && point.LogicalFiles == 0
		levels = append(levels, level{point, min(point.LogicalBytes, point.PhysicalBytes), !unread})
	}
	present := schema.Point{At: now, Change: notRecorded, PhysicalBytes: row.PhysicalBytes}
	return append(levels, level{present, min(row.LogicalBytes, row.PhysicalBytes), row.DriftKnown && row.Version >= 0})
}

// draw returns nil if there is no history.
func draw(points []schema.Point, row ledger.Row, now time.Time) *chart {
	if len(points) == 0 {
		return nil
	}
	levels := levelsOf(points, row, now)
	c := &chart{From: points[0].At, To: now}
	for i, l := range slices.Backward(levels) {
		c.Top = max(c.Top, l.PhysicalBytes)
		before := levels[max(i-1, 0)]
		changed := i == 0 || l.PhysicalBytes != before.PhysicalBytes || l.LiveBytes != before.LiveBytes || l.Known != before.Known
		if changed && len(c.Changes) < listedPoints {
			c.Changes = append(c.Changes, l)
		}
	}
	c.Middle = c.Top / 2
	c.trace(levels)

	const apart = 1.5 // closer marks of one kind would only hide the lines
	last := map[schema.Change]float64{schema.Optimize: -apart, schema.Vacuumed: -apart, schema.WentMissing: -apart}
	for _, point := range points {
		if before, marked := last[point.Change]; marked && c.left(point.At)-before >= apart {
			last[point.Change] = c.left(point.At)
			c.Marks = append(c.Marks, mark{point, c.left(point.At), percent(point.PhysicalBytes, c.Top)})
		}
	}
	return c
}

// left leaves room on the right for the last size to show.
func (c *chart) left(at time.Time) float64 {
	span := max(c.To.Sub(c.From), time.Second)
	return percent(int64(at.Sub(c.From)), int64(span+span/25))
}

// trace draws each size until the next change.
func (c *chart) trace(levels []level) {
	var stored, live, drift, unknown strings.Builder
	for i, l := range levels {
		from, to := c.left(l.At), 100.0
		if i+1 < len(levels) {
			to = c.left(levels[i+1].At)
		}
		step := func(line *strings.Builder, y float64, joined bool) {
			if joined {
				fmt.Fprintf(line, "V%.2fH%.2f", y, to)
			} else {
				fmt.Fprintf(line, "M%.2f,%.2fH%.2f", from, y, to)
			}
		}
		top, bottom, area := 100-percent(l.PhysicalBytes, c.Top), 100.0, &unknown
		step(&stored, top, i > 0)
		if l.Known {
			bottom, area = 100-percent(l.LiveBytes, c.Top), &drift
			step(&live, bottom, i > 0 && levels[i-1].Known)
		}
		if top < bottom && from < to {
			fmt.Fprintf(area, "M%.2f,%.2fH%.2fV%.2fH%.2fZ", from, top, to, bottom, from)
		}
	}
	c.Stored, c.Live, c.Drift, c.Unknown = stored.String(), live.String(), drift.String(), unknown.String()
}

// Shows reports whether the legend needs the mark for that kind of change.
func (c *chart) Shows(change schema.Change) bool {
	return slices.ContainsFunc(c.Marks, func(m mark) bool { return m.Change == change })
}
