package page

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// selection is what a query asks of the list of tables. Every link carries it on,
// so that the way back leads to the same list.
type selection struct {
	// Key is the function key.
	Key                 string
	Text, Status, Owner string
	Attention           bool
	Sort                string
	// By alone asks for groups, and with Group for the tables of one.
	By    bill.By
	Group string
	Page  int
}

var statuses = []string{schema.StatusOK, schema.StatusBlocked, schema.StatusSyncing, schema.StatusDropped}

// order is a value of sort, and how it ranks tables and groups.
type order struct {
	Name, Label string
	tables      func(a, b ledger.Row) int
	groups      func(a, b bill.Group) int
}

func descending[T any, Figure cmp.Ordered](of func(T) Figure) func(a, b T) int {
	return func(a, b T) int { return cmp.Compare(of(b), of(a)) }
}

// The first is the default.
var orders = []order{
	{"drift", "Most drift", descending(func(r ledger.Row) int64 { return r.DriftBytes }),
		descending(func(g bill.Group) int64 { return g.DriftBytes })},
	{"ratio", "Highest stored ÷ live", descending(func(r ledger.Row) float64 { return *cmp.Or(r.DriftRatio, new(0.0)) }),
		descending(func(g bill.Group) float64 { return *cmp.Or(ratioOf(g.Sum), new(0.0)) })},
	{"stored", "Most stored", descending(func(r ledger.Row) int64 { return r.PhysicalBytes }),
		descending(func(g bill.Group) int64 { return g.PhysicalBytes })},
	{"reclaimable", "Most reclaimable", descending(func(r ledger.Row) int64 { return r.ReclaimableBytes }),
		descending(func(g bill.Group) int64 { return g.ReclaimableBytes })},
	{"commit", "Oldest last commit", func(a, b ledger.Row) int { return oldestFirst(a.LastCommitAt, b.LastCommitAt) },
		func(a, b bill.Group) int { return oldestFirst(a.LastCommitAt, b.LastCommitAt) }},
	{"name", "Name", func(a, b ledger.Row) int { return cmp.Compare(cmp.Or(a.Name, a.Table), cmp.Or(b.Name, b.Table)) },
		func(a, b bill.Group) int { return cmp.Compare(a.Group, b.Group) }},
}

// oldestFirst puts a time that is not known last.
func oldestFirst(a, b time.Time) int {
	return cmp.Or(cmp.Compare(oneIf(a.IsZero()), oneIf(b.IsZero())), a.Compare(b))
}

func ratioOf(sum bill.Sum) *float64 {
	if sum.Shares.Live == 0 {
		return nil
	}
	return new(float64(sum.Shares.Live+sum.DriftBytes) / float64(sum.Shares.Live))
}

// choice reads a parameter that is absent or one of the allowed, in any letter case.
func choice[T ~string](query url.Values, name string, allowed ...T) (T, error) {
	value := T(strings.ToLower(strings.TrimSpace(query.Get(name))))
	if value == "" || slices.Contains(allowed, value) {
		return value, nil
	}
	var names []string
	for _, one := range allowed {
		names = append(names, string(one))
	}
	last := len(names) - 1
	return "", badRequest(fmt.Sprintf("%s must be %s or %s, and is %.40q", name, strings.Join(names[:last], ", "), names[last], query.Get(name)))
}

func flag(query url.Values, name string) (bool, error) {
	value, err := choice(query, name, "1", "0", "true", "false")
	return value == "1" || value == "true", err
}

// selectionOf leaves out any value that it reports as bad.
func selectionOf(query url.Values) (selection, error) {
	s := selection{Key: query.Get("code"), Text: strings.TrimSpace(query.Get("q")), Owner: strings.TrimSpace(query.Get("owner"))}
	var sorts []string
	for _, o := range orders {
		sorts = append(sorts, o.Name)
	}
	var badStatus, badSort, badBy, badAttention error
	s.Status, badStatus = choice(query, "status", statuses...)
	s.Sort, badSort = choice(query, "sort", sorts...)
	s.Attention, badAttention = flag(query, "attention")
	if s.By, badBy = choice(query, "by", bill.Groupings...); s.By != "" {
		s.Group = query.Get("group")
	}
	s.Page, _ = strconv.Atoi(query.Get("page")) // anything else is the first page
	return s, cmp.Or(badStatus, badSort, badBy, badAttention)
}

// Order is the one in force.
func (s selection) Order() order {
	return orders[max(0, slices.IndexFunc(orders, func(o order) bool { return o.Name == s.Sort }))]
}

// Filtered reports whether the selection can leave a table out.
func (s selection) Filtered() bool {
	return s.Text != "" || s.Status != "" || s.Owner != "" || s.Attention || s.Group != ""
}

// Grouped reports whether the list is of groups.
func (s selection) Grouped() bool { return s.By != "" && s.Group == "" }

// tables returns a sorted copy of the rows that match.
func (s selection) tables(all []ledger.Row) []ledger.Row {
	text, groupOf, ownerOf := strings.ToLower(s.Text), s.By.For(all), bill.ByOwner.For(nil)
	inGroup := func(row ledger.Row) bool { // paths differ by case, and owners do not
		return groupOf(row) == s.Group || s.By == bill.ByOwner && strings.EqualFold(groupOf(row), s.Group)
	}
	pasted, _ := address.Parse(s.Text) // zero unless it is a table's address
	hasText := func(row ledger.Row) bool {
		isPasted := pasted.Account != "" && row.Address() == pasted
		return isPasted || row.Account == text || strings.Contains(strings.ToLower(row.Table+"\n"+row.Name), text)
	}
	rows := slices.DeleteFunc(slices.Clone(all), func(row ledger.Row) bool {
		return s.Status != "" && row.Status != s.Status ||
			s.Attention && row.Attention == "" ||
			s.Owner != "" && !strings.EqualFold(ownerOf(row), s.Owner) ||
			s.Group != "" && !inGroup(row) ||
			!hasText(row)
	})
	slices.SortStableFunc(rows, s.Order().tables)
	return rows
}

// similar is [selection.tables] for a text that may be mistyped.
func (s selection) similar(all []ledger.Row) []ledger.Row {
	typed := nameParts(s.Text)
	s.Text = ""
	return slices.DeleteFunc(s.tables(all), func(row ledger.Row) bool {
		parts := nameParts(row.Table + "/" + row.Name)
		unmatched := func(word string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return resembles(word, part) })
		}
		return len(typed) == 0 || slices.ContainsFunc(typed, unmatched)
	})
}

func nameParts(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// resembles allows for two slips, as when letters change places, but for fewer in a short word.
func resembles(typed, word string) bool {
	slips := min(len(typed)/3, 2)
	return len(typed) <= len(word)+slips && levenshtein.ComputeDistance(typed, word) <= slips
}

// link is a path under Root with the selection, and then the given names and values. An empty value removes its name.
func (s selection) link(path string, pairs ...string) string {
	all := []string{"code", s.Key, "q", s.Text, "status", s.Status, "owner", s.Owner, "sort", s.Sort, "by", string(s.By), "group", s.Group}
	if s.Attention {
		all = append(all, "attention", "1")
	}
	if s.Page > 1 {
		all = append(all, "page", strconv.Itoa(s.Page))
	}
	values := url.Values{}
	for pair := range slices.Chunk(append(all, pairs...), 2) {
		if values.Set(pair[0], pair[1]); pair[1] == "" {
			values.Del(pair[0])
		}
	}
	return (&url.URL{Path: Root + path, RawQuery: values.Encode()}).String()
}

// cleared is the whole lake.
func (s selection) cleared() selection { return selection{Key: s.Key} }
