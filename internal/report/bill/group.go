package bill

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// Sum is the figures of some tables.
type Sum struct {
	Tables                                                      int64
	PhysicalBytes, DriftBytes, ReclaimableBytes, ReclaimedBytes int64
	// The costs are estimates, in dollars a month.
	MonthlyCost, DriftCost float64
	// UnknownTables have a log that cannot be read. They count in PhysicalBytes and MonthlyCost, and in no figure of drift.
	UnknownTables int64

	Shares format.Shares `json:"-"`
	Billed Billed        `json:"-"`
	// LastCommitAt is the newest of any of them.
	LastCommitAt time.Time `json:"-"`
}

// Add counts a table in.
func (s *Sum) Add(row ledger.Row, prices settings.Prices) {
	s.Tables++
	s.LastCommitAt = classify.Latest(s.LastCommitAt, row.LastCommitAt)
	s.PhysicalBytes += row.PhysicalBytes
	s.ReclaimedBytes += row.ReclaimedBytes
	s.MonthlyCost += MonthlyCost(row, prices)
	s.Shares, s.Billed = s.Shares.Plus(format.SharesOf(row)), s.Billed.Plus(BilledOf(row))
	if !row.DriftKnown {
		s.UnknownTables++
		return
	}
	s.DriftBytes += row.DriftBytes
	s.ReclaimableBytes += row.ReclaimableBytes
	s.DriftCost += DriftCost(row, prices)
}

// Total sums the tables.
func Total(rows []ledger.Row, prices settings.Prices) (sum Sum) {
	for _, row := range rows {
		sum.Add(row, prices)
	}
	return sum
}

// DriftKnown is false if no table's drift is known, so that a sum of 0 would mislead.
func (s Sum) DriftKnown() bool { return s.Tables == 0 || s.UnknownTables < s.Tables }

// Sentence says what the tables store and cost, and how much of that is drift.
func (s Sum) Sentence() string {
	text := format.Size(s.PhysicalBytes) + " stored in " + format.Count(s.Tables, "table") + ", for an estimated " + format.Dollars(s.MonthlyCost) + " a month"
	if !s.DriftKnown() {
		return text
	}
	return text + ". Of that, " + format.Size(s.DriftBytes) + " (" + format.Dollars(s.DriftCost) + " a month) is drift: files that no table's current version needs"
}

// Caveat names what the figures of drift leave out, if anything.
func (s Sum) Caveat() string {
	if s.UnknownTables == 0 {
		return ""
	}
	return "The drift of " + format.Count(s.UnknownTables, "table") + " (" + format.Size(s.Shares.Unknown) +
		") is unknown and left out, because the log cannot be read"
}

// By is a way to group tables.
type By string

// The groupings.
const (
	ByOwner     By = "owner"
	ByContainer By = "container"
	// ByFolder is the container and the first folder below it. A table directly in the container counts for that.
	ByFolder By = "folder"
)

// Groupings are all the values of [By].
var Groupings = []By{ByOwner, ByContainer, ByFolder}

// NoOwner is the group of the tables that the policy gives to nobody.
const NoOwner = "(no owner)"

// Grouper names a table's group.
type Grouper func(ledger.Row) string

// For returns the grouper of a lake. If that spans accounts, a container is named with its account.
func (by By) For(lake []ledger.Row) Grouper {
	if by == ByOwner {
		return ownersOf(lake)
	}
	several := SeveralAccounts(lake)
	return func(row ledger.Row) string {
		table := address.Of(row.Account, row.Table)
		name := table.Container
		if folder, _, below := strings.Cut(table.Path, "/"); below && by == ByFolder {
			name += "/" + folder
		}
		if several {
			return row.Account + ":" + name
		}
		return name
	}
}

// ownersOf takes "Sales" and "sales" for one owner, and names it by the spelling that sorts first.
func ownersOf(lake []ledger.Row) Grouper {
	spellings := map[string]string{}
	for _, row := range lake {
		folded := strings.ToLower(row.Owner)
		spellings[folded] = min(cmp.Or(spellings[folded], row.Owner), row.Owner)
	}
	return func(row ledger.Row) string { return cmp.Or(spellings[strings.ToLower(row.Owner)], row.Owner, NoOwner) }
}

// SeveralAccounts reports whether a table's name needs its account.
func SeveralAccounts(rows []ledger.Row) bool {
	return slices.ContainsFunc(rows, func(row ledger.Row) bool { return row.Account != rows[0].Account })
}

// Group is the sum of one owner's, container's or folder's tables.
type Group struct {
	Group string
	Sum
}

// Groups sums the tables, most drift first.
func Groups(rows []ledger.Row, groupOf Grouper, prices settings.Prices) []Group {
	sums := sums{}
	for _, row := range rows {
		sums.of(groupOf(row)).Add(row, prices)
	}
	return sums.ranked()
}

type sums map[string]*Sum

func (s sums) of(group string) *Sum {
	if s[group] == nil {
		s[group] = new(Sum)
	}
	return s[group]
}

func (s sums) ranked() []Group {
	groups := make([]Group, 0, len(s))
	for _, name := range slices.Sorted(maps.Keys(s)) {
		groups = append(groups, Group{name, *s[name]})
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.DriftBytes, a.DriftBytes) })
	return groups
}
