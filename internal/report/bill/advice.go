package bill

import (
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Below these sizes, advice would be noise.
const (
	manyFiles = 100
	smallFile = 16e6
	largeLog  = 1e6
)

// Advice is a line for each thing that would make the table cheaper.
func Advice(row ledger.Row) (lines []string) {
	if !row.DriftKnown || row.Status == schema.StatusSyncing || row.Status == schema.StatusDropped {
		return nil
	}
	// A table that is vacuumed now and then has less that is overdue than is still waiting.
	overdue := row.ReclaimableBytes > 0 && row.ReclaimableBytes >= format.SharesOf(row).Waiting
	if overdue && row.ReclaimedFiles == 0 && row.VacuumMode != string(schema.Delete) {
		lines = append(lines, "It looks never vacuumed, or not lately: "+format.Size(row.ReclaimableBytes)+" is past its retention and still stored")
	}
	if row.LogicalFiles >= manyFiles && row.LogicalBytes/row.LogicalFiles < smallFile {
		lines = append(lines, fmt.Sprintf("Its %s average %s: OPTIMIZE would merge the small files of each partition. In Spark: `OPTIMIZE %s;`",
			format.Files(row.LogicalFiles), format.Size(row.LogicalBytes/row.LogicalFiles), format.Location(row).SQL()))
	}
	if data := max(row.LogicalBytes, row.LiveBytes); row.LogBytes > data && (row.LogBytes >= largeLog || row.LogFiles >= manyFiles) {
		lines = append(lines, fmt.Sprintf("Its log (%s) outweighs its data (%s): commit less often, or keep less history. For a week of it, run in Spark: `%s`",
			format.Size(row.LogBytes), format.Size(data), format.Location(row).SetProperty("delta.logRetentionDuration", "interval 7 days")))
	}
	return lines
}

// Remarks are those of [format.Remarks], and then the advice.
func Remarks(row ledger.Row) []format.Remark {
	remarks := format.Remarks(row)
	for _, text := range Advice(row) {
		remarks = append(remarks, format.Remark{Text: text})
	}
	return remarks
}

// Saving says when deleting a table's files at now begins to lower the bill.
// It is empty if that is at once. The row gives the tiers that the table is in.
func Saving(account blobstore.Protection, row ledger.Row, now time.Time) string {
	if account.Versioning || row.VersionedBytes > 0 {
		return "Blob versioning is on, so deleting frees nothing: each file stays, and is billed, as an old version until a lifecycle rule deletes that"
	}
	var sentences []string
	released := now.AddDate(0, 0, account.SoftDeleteDays)
	switch {
	case account.SoftDeleteDays > 0:
		sentences = append(sentences, fmt.Sprintf("The saving starts on %s, since soft delete keeps deleted files, and bills them, for %s",
			format.Day(released, now), format.Count(int64(account.SoftDeleteDays), "day")))
	case account.SoftDeleteUnknown:
		sentences = append(sentences, "If soft delete is on, the saving starts only when its days have passed; reading that setting takes the role Reader on the account")
	}
	for tier, bytes := range BilledOf(row).tiers() {
		tier := blobstore.Tier(tier)
		if latest := now.Add(tier.MinimumPeriod()); bytes > 0 && latest.After(released) {
			sentences = append(sentences, fmt.Sprintf("A file in %s is billed for at least %d days in that tier, so its saving starts by %s at the latest",
				tier, tier.MinimumPeriod()/(24*time.Hour), format.Day(latest, now)))
		}
	}
	return strings.Join(sentences, ". ")
}
