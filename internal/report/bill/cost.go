// Package bill estimates what tables cost, sums them by group, and advises on what would cost less.
package bill

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// Billed is what Azure charges for.
type Billed struct {
	HotBytes, CoolBytes, ColdBytes, ArchiveBytes int64
	// These two come on top of the tiers.
	SoftDeletedBytes, VersionedBytes int64
}

// BilledOf is a table's, as of its last listing.
func BilledOf(row ledger.Row) Billed {
	return Billed{row.HotBytes, row.CoolBytes, row.ColdBytes, row.ArchiveBytes, row.SoftDeletedBytes, row.VersionedBytes}
}

// Plus adds up two.
func (b Billed) Plus(o Billed) Billed {
	return Billed{b.HotBytes + o.HotBytes, b.CoolBytes + o.CoolBytes, b.ColdBytes + o.ColdBytes, b.ArchiveBytes + o.ArchiveBytes,
		b.SoftDeletedBytes + o.SoftDeletedBytes, b.VersionedBytes + o.VersionedBytes}
}

func (b Billed) tiers() blobstore.BytesByTier {
	return blobstore.BytesByTier{blobstore.Hot: b.HotBytes, blobstore.Cool: b.CoolBytes, blobstore.Cold: b.ColdBytes, blobstore.Archive: b.ArchiveBytes}
}

// Sentence is empty when all is hot and nothing deleted is billed.
func (b Billed) Sentence() string {
	if b == (Billed{HotBytes: b.HotBytes}) {
		return ""
	}
	var tiers, onTop []string
	for tier, bytes := range b.tiers() {
		if bytes > 0 {
			tiers = append(tiers, format.Size(bytes)+" in "+blobstore.Tier(tier).String())
		}
	}
	if b.SoftDeletedBytes > 0 {
		onTop = append(onTop, format.Size(b.SoftDeletedBytes)+" that is soft-deleted")
	}
	if b.VersionedBytes > 0 {
		onTop = append(onTop, format.Size(b.VersionedBytes)+" of old versions")
	}
	text := "Azure bills " + strings.Join(tiers, ", ")
	if len(onTop) > 0 && len(tiers) > 0 {
		text += ", and on top of that "
	}
	return text + strings.Join(onTop, " and ")
}

// Cost is what bytes of a table cost in a month. Tiers are known for the table as a
// whole and not for each state, so the price is their average, or else that of Hot.
func Cost(row ledger.Row, bytes int64, prices settings.Prices) float64 {
	tiers, listed := BilledOf(row).tiers(), row.HotBytes+row.CoolBytes+row.ColdBytes+row.ArchiveBytes
	if listed == 0 {
		return prices.Monthly(blobstore.BytesByTier{blobstore.Hot: bytes})
	}
	return prices.Monthly(tiers) * float64(bytes) / float64(listed)
}

// DriftCost is what a table's drift costs in a month.
func DriftCost(row ledger.Row, prices settings.Prices) float64 {
	return Cost(row, row.DriftBytes, prices)
}

// MonthlyCost is what all of a table costs: its files, its log, and what is deleted and still billed.
func MonthlyCost(row ledger.Row, prices settings.Prices) float64 {
	return Cost(row, row.PhysicalBytes+row.LogBytes+row.SoftDeletedBytes+row.VersionedBytes, prices)
}

// Costs are a table's estimates, in dollars a month. DriftCost is the part of MonthlyCost that is waste.
type Costs struct{ MonthlyCost, DriftCost float64 }

// CostsOf estimates both.
func CostsOf(row ledger.Row, prices settings.Prices) Costs {
	return Costs{MonthlyCost(row, prices), DriftCost(row, prices)}
}

// PricedRow is a table's row with what it costs.
type PricedRow struct {
	ledger.Row
	Costs
}

// Priced adds the costs to each row.
func Priced(rows []ledger.Row, prices settings.Prices) []PricedRow {
	priced := make([]PricedRow, len(rows))
	for i, row := range rows {
		priced[i] = PricedRow{row, CostsOf(row, prices)}
	}
	return priced
}

// PricesText says what the estimates rest on, for the tiers that are in use. Azure's prices
// are per 2^30 bytes, so it also gives them in the unit of the sizes, for a reader to check.
func PricesText(prices settings.Prices, billed Billed) string {
	dollars := func(price float64) string {
		rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.4g", price), 64)
		return "$" + strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	perGB := func(tier blobstore.Tier) string { return dollars(prices[tier] * 1e9 / (1 << 30)) }
	text := "Costs are estimates at " + dollars(prices[blobstore.Hot]) + " per GiB and month (`STORAGE_PRICE_PER_GB`), which is " +
		perGB(blobstore.Hot) + " per GB as sizes are shown here"
	for _, tier := range []blobstore.Tier{blobstore.Cool, blobstore.Cold, blobstore.Archive} {
		if billed.tiers()[tier] > 0 {
			text += ", and " + perGB(tier) + " in " + tier.String()
		}
	}
	return text
}
