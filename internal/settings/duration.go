package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
)

const day = 24 * time.Hour

var (
	shortDays = regexp.MustCompile(`^(\d+)([dwy])(\d.*)?$`)
	// Straight after years, m means months. Anywhere else it means minutes.
	yearsAndMonths = regexp.MustCompile(`^(\d+y)([\d.]+)m(\d.*)?$`)
	bareMinutes    = regexp.MustCompile(`(?i)^\s*\+?([\d.]+)m\s*$`)

	errDuration = errors.New("write a duration such as 168h, 7d, 7y, 1y6m, 7 days or interval 1 week")
)

const longestDuration = 250 * 365 * day

// ParseDuration reads "168h", "7d", "7y", "1y6m", "7 days" or "interval 1 week".
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if match := yearsAndMonths.FindStringSubmatch(text); match != nil {
		return parseMonths(match[1], match[2], cmp.Or(match[3], "0"))
	}
	var days time.Duration
	d, err := delta.ParseInterval(text)
	if match := shortDays.FindStringSubmatch(text); match != nil {
		count, _ := strconv.ParseFloat(match[1], 64)
		// Years are rounded up to whole days, so that leap days never cut one short.
		count = math.Ceil(count * map[string]float64{"d": 1, "w": 7, "y": 365.25}[match[2]])
		if days, err = delta.ParseInterval(fmt.Sprintf("%.0f days", count)); err == nil {
			d, err = time.ParseDuration(cmp.Or(match[3], "0"))
		}
	} else if err != nil {
		d, err = time.ParseDuration(text)
	}
	if err != nil || d < 0 || d > longestDuration-days {
		return 0, errDuration
	}
	return days + d, nil
}

// parseMonths gives the longest that so many months can last.
func parseMonths(years, months, rest string) (time.Duration, error) {
	before, yearsErr := ParseDuration(years)
	count, monthsErr := strconv.ParseUint(months, 10, 8)
	after, restErr := ParseDuration(rest)
	var longest time.Duration
	for month := range time.Month(4 * 12) {
		start := time.Date(2001, month, 1, 0, 0, 0, 0, time.UTC)
		longest = max(longest, start.AddDate(0, int(count), 0).Sub(start))
	}
	if cmp.Or(yearsErr, monthsErr, restErr) != nil || after > longestDuration-before-longest {
		return 0, errDuration
	}
	return before + longest + after, nil
}

// MinutesWarning is for a retention such as "6m", which was likely meant as months. It is empty for any other.
func MinutesWarning(name, text string) string {
	match := bareMinutes.FindStringSubmatch(text)
	if match == nil || strings.Trim(match[1], "0.") == "" {
		return ""
	}
	return fmt.Sprintf(`%s is %[2]sm, which means %[2]s minutes and not months; write months in days, such as 183d, or minutes in full, such as "%[2]s minutes"`, name, match[1])
}

// FormatDuration is the inverse of ParseDuration.
func FormatDuration(d time.Duration) string {
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	if d%time.Hour == 0 {
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return d.String()
}
