package ledger

import (
	"cmp"
	"time"

	"github.com/deltaledger/deltaledger/internal/schema"
)

// Row is one Delta table in the ledger table. Its fields are the columns.
type Row struct {
	// Account is the storage account, and Table is "container/path".
	Account string `stored:"Account"`
	Table   string `stored:"Table"`
	// Version is the last commit reconciled, or -1 if the log was never read.
	Version int64 `stored:"Version"`

	// Logical is numFiles and sizeInBytes of DESCRIBE DETAIL.
	LogicalFiles int64 `stored:"LogicalFiles"`
	LogicalBytes int64 `stored:"LogicalBytes"`
	// Physical is all that is stored outside the log: live, removed, orphan and foreign.
	PhysicalFiles int64 `stored:"PhysicalFiles"`
	PhysicalBytes int64 `stored:"PhysicalBytes"`
	LiveFiles     int64 `stored:"LiveFiles"`
	LiveBytes     int64 `stored:"LiveBytes"`
	RemovedFiles  int64 `stored:"RemovedFiles"`
	RemovedBytes  int64 `stored:"RemovedBytes"`
	OrphanFiles   int64 `stored:"OrphanFiles"`
	OrphanBytes   int64 `stored:"OrphanBytes"`
	ForeignFiles  int64 `stored:"ForeignFiles"`
	ForeignBytes  int64 `stored:"ForeignBytes"`
	LogFiles      int64 `stored:"LogFiles"`
	LogBytes      int64 `stored:"LogBytes"`
	MissingFiles  int64 `stored:"MissingFiles"`
	MissingBytes  int64 `stored:"MissingBytes"`

	// DriftBytes is physical minus live.
	DriftBytes int64 `stored:"DriftBytes"`
	// DriftRatio is physical over live, or nil when nothing is live.
	DriftRatio *float64 `stored:"DriftRatio" json:",omitzero"`
	// Reclaimable is what was due at ReconciledAt. It is zero unless Status is "ok".
	ReclaimableFiles int64 `stored:"ReclaimableFiles"`
	ReclaimableBytes int64 `stored:"ReclaimableBytes"`
	// ReclaimableOrphanBytes is the part of ReclaimableBytes that is also in OrphanBytes.
	ReclaimableOrphanBytes int64 `stored:"ReclaimableOrphanBytes"`
	// Reclaimed is all that has been deleted from the table so far.
	ReclaimedFiles int64 `stored:"ReclaimedFiles"`
	ReclaimedBytes int64 `stored:"ReclaimedBytes"`

	RetentionHours float64 `stored:"RetentionHours"`
	// VacuumMode is "dry-run", "delete" or "publish".
	VacuumMode string `stored:"VacuumMode"`
	// Status is "ok", "syncing", "blocked" or "dropped", and Reason says why.
	Status string `stored:"Status"`
	Reason string `stored:"Reason"`

	ReconciledAt time.Time `stored:"ReconciledAt" json:",omitzero"`
	ListedAt     time.Time `stored:"ListedAt" json:",omitzero"`
	LastVacuumAt time.Time `stored:"LastVacuumAt" json:",omitzero"`
	NextVacuumAt time.Time `stored:"NextVacuumAt" json:",omitzero"`
	// RetainedUntil is when the last of the removed files falls due.
	RetainedUntil time.Time `stored:"RetainedUntil" json:",omitzero"`

	// Owner comes from the policy.
	Owner string `stored:"Owner"`
	// DriftKnown is false while the log cannot be read. DriftBytes is then 0.
	DriftKnown bool `stored:"DriftKnown"`
	// Held is past its retention, and kept by a hold, a pin or another table.
	HeldFiles int64 `stored:"HeldFiles"`
	HeldBytes int64 `stored:"HeldBytes"`
	// FailedFiles are the files whose last delete failed.
	FailedFiles int64 `stored:"FailedFiles"`
	// What Azure bills as of ListedAt, the log included. The last two come on top of the tiers.
	HotBytes         int64 `stored:"HotBytes"`
	CoolBytes        int64 `stored:"CoolBytes"`
	ColdBytes        int64 `stored:"ColdBytes"`
	ArchiveBytes     int64 `stored:"ArchiveBytes"`
	SoftDeletedBytes int64 `stored:"SoftDeletedBytes"`
	VersionedBytes   int64 `stored:"VersionedBytes"`
	// Attention is empty, or why a person is needed, comma-separated.
	Attention      string    `stored:"Attention"`
	AttentionSince time.Time `stored:"AttentionSince" json:",omitzero"`
	// LastPlan is what the automatic vacuum last found that it could delete, in any mode.
	// Its orphans are included, and also given apart.
	LastPlanAt          time.Time `stored:"LastPlanAt" json:",omitzero"`
	LastPlanFiles       int64     `stored:"LastPlanFiles"`
	LastPlanBytes       int64     `stored:"LastPlanBytes"`
	LastPlanOrphanFiles int64     `stored:"LastPlanOrphanFiles"`
	LastPlanOrphanBytes int64     `stored:"LastPlanOrphanBytes"`
	// Blockers has a code for each cause that blocks the table, comma-separated. Reason explains them.
	Blockers string `stored:"Blockers"`
	// Name is the catalog's name for the table, or else the one in its log.
	Name string `stored:"Name"`
	// LastCommitAt is when the newest commit was written.
	LastCommitAt time.Time `stored:"LastCommitAt" json:",omitzero"`
	// ExpiredLog is the part of the log that log clean-up may take. It and EmptyFolders are as of ListedAt, less what has been deleted since.
	ExpiredLogFiles int64 `stored:"ExpiredLogFiles"`
	ExpiredLogBytes int64 `stored:"ExpiredLogBytes"`
	EmptyFolders    int64 `stored:"EmptyFolders"`
}

// Summarize derives a table's row from its totals.
func Summarize(t *schema.Totals, now time.Time) Row {
	physical := t.Physical()
	row := Row{
		Account: t.Account, Table: t.Table, Version: t.Delta.Version(),
		LogicalFiles: t.Logical.Files, LogicalBytes: t.Logical.Bytes,
		PhysicalFiles: physical.Files, PhysicalBytes: physical.Bytes,
		LiveFiles: t.Live.Files, LiveBytes: t.Live.Bytes,
		RemovedFiles: t.Removed.Files, RemovedBytes: t.Removed.Bytes,
		OrphanFiles: t.Orphan.Files, OrphanBytes: t.Orphan.Bytes,
		ForeignFiles: t.Foreign.Files, ForeignBytes: t.Foreign.Bytes,
		LogFiles: t.Log.Files, LogBytes: t.Log.Bytes,
		MissingFiles: t.Missing.Files, MissingBytes: t.Missing.Bytes,
		DriftBytes:     physical.Bytes - t.Live.Bytes,
		ReclaimedFiles: t.Reclaimed.Files, ReclaimedBytes: t.Reclaimed.Bytes,
		RetentionHours: t.Periods().Retention.Hours(), VacuumMode: string(t.VacuumSettings.Mode),
		ReconciledAt: t.ReconciledAt, ListedAt: t.ListedAt, LastVacuumAt: t.LastVacuumAt,
		Blockers: t.Blockers(now).Codes(), Name: t.Names.String(), LastCommitAt: t.Delta.CommittedAt, EmptyFolders: t.Clutter.EmptyFolders,
		ExpiredLogFiles: min(t.Clutter.ExpiredLog.Files, t.Log.Files), ExpiredLogBytes: min(t.Clutter.ExpiredLog.Bytes, t.Log.Bytes),
	}
	if t.Removed.Files > 0 && t.RetainedUntil.After(schema.NothingRetained) {
		row.RetainedUntil = t.RetainedUntil
	}
	if row.DriftKnown = !t.Delta.Unreadable(); !row.DriftKnown {
		row.DriftBytes = 0
	} else if t.Live.Bytes > 0 {
		row.DriftRatio = new(float64(physical.Bytes) / float64(t.Live.Bytes))
	}
	plan, billed := t.Vacuum.LastPlan, t.Billed
	row.LastPlanAt, row.LastPlanFiles, row.LastPlanBytes = plan.At, plan.Files, plan.Bytes
	row.LastPlanOrphanFiles, row.LastPlanOrphanBytes = plan.Orphans.Files, plan.Orphans.Bytes
	row.HotBytes, row.CoolBytes, row.ColdBytes, row.ArchiveBytes = billed.Hot, billed.Cool, billed.Cold, billed.Archive
	row.SoftDeletedBytes, row.VersionedBytes = billed.SoftDeleted, billed.Versioned
	row.Owner, row.FailedFiles = t.VacuumSettings.Owner, max(t.Failed, 0)
	if row.Attention = t.Attention(now); row.Attention != "" {
		row.AttentionSince = cmp.Or(t.AttentionSince, now.UTC())
	}
	held := t.Due.Held
	if row.Status, row.Reason = t.Status(now); row.Status == schema.StatusOK {
		row.ReclaimableFiles, row.ReclaimableBytes = t.Due.Files, t.Due.Bytes
		row.ReclaimableOrphanBytes, row.NextVacuumAt = t.Due.Orphans.Bytes, t.NextVacuumAt()
	} else if t.Hold.Active(now) {
		held = held.Plus(t.Due.Count)
	}
	row.HeldFiles, row.HeldBytes = held.Files, held.Bytes
	return row
}
