package past

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Erasure says whether the rows that were deleted up to a version are physically gone.
type Erasure struct {
	Account, Table string
	Version        int64
	CheckedAt      time.Time
	// Erased means that no data file holds them, and that there is no doubt. Summary is the answer in words.
	Erased  bool
	Summary string
	// AcceptedRestores are the versions that put deleted data back, which the caller asked not to count.
	AcceptedRestores []int64 `json:",omitzero"`
	// ErasedBy is the earliest time by which waiting alone will do it. It is absent if waiting won't.
	ErasedBy time.Time `json:",omitzero"`
	// Outlook says why that is, if it lies in the table's mode or the account's settings.
	Outlook string `json:",omitzero"`
	// Files may still hold such rows. Deleted held some, and are gone.
	Files, Deleted []File
	// LogFiles and EmptyFolders hold no rows, but may still show some of their values.
	LogFiles, EmptyFolders []File
	// Doubts are places that could not be searched. Limits are those that never can.
	Doubts, Limits []string
}

// File holds deleted rows, or held them. One that is gone has no obstacle.
type File struct {
	Path       string
	Bytes      int64
	Obstacle   Obstacle  `json:",omitzero"`
	MaskedRows int64     `json:",omitzero"`
	RemovedIn  *int64    `json:",omitzero"`
	RemovedAt  time.Time `json:",omitzero"`
	// DeletedAt is when deltaledger deleted it, or when storage or the ledger first knew it as deleted.
	DeletedAt time.Time `json:",omitzero"`
	// ErasedBy is when waiting alone will have erased it.
	ErasedBy time.Time `json:",omitzero"`
	Reason   string
	Remedy   string `json:",omitzero"`
	// EligibleAt is the day on which log clean-up may take a log file.
	EligibleAt time.Time `json:",omitzero"`
}

// inquiry is the search for the files that hold rows deleted up to one version.
type inquiry struct {
	Erasure
	deps      job.Deps
	root      blobstore.Root
	partition *ledger.Partition
	progress  job.Progress
	totals    schema.Totals
	orders    *ledger.Orders
	storage   *evidence.Storage
	accepted  []int64

	then *delta.Snapshot
	// madeAt is when that version was committed, by the later of its clocks.
	madeAt time.Time
	// lastDeleteAt is likewise for the last commit up to it that may have deleted something.
	lastDeleteAt time.Time
	// log is all that is stored in the log's folder. Its commits run unbroken from firstCommit to then.
	log         []blobstore.Blob
	firstCommit int64
	// namedIn has the data files that each commit names.
	namedIn map[int64][]*trail
	lineage *lineage
	dropped droppedColumns
	// predatingDrop are the live files that may have a dropped column.
	predatingDrop []string
	folders       partitionFolders
	// respelled has the log's path of each file that Azure stores under another name.
	respelled map[string]string
	// rows and deletions are what the ledger knows of files that are not in storage.
	rows       map[string]schema.File
	deletions  map[string]ledger.Deletion
	protection blobstore.Protection
	foreign    int64
}

// ReadErasure asks about the rows deleted up to version, in a table that has just been
// relisted. It reads all that is left of the log. Rows that an accepted version put back do not count.
func ReadErasure(ctx context.Context, deps job.Deps, partition *ledger.Partition, version int64, progress job.Progress, accepted ...int64) (_ Erasure, err error) {
	root := deps.Lake.Root(partition.Table())
	in := &inquiry{
		deps: deps, root: root, partition: partition, progress: progress, accepted: accepted,
		totals: partition.Totals(), storage: evidence.NewStorage(root, deps.Lake),
	}
	in.Erasure = Erasure{Account: root.Table.Account, Table: root.Table.String(), Version: version, CheckedAt: deps.Now().UTC().Truncate(time.Second)}
	if in.orders, err = deps.Ledger.Orders(ctx); err != nil {
		return Erasure{}, err
	}
	// What is live is searched before what is retained, so that a file deleted in between is seen at least once.
	for _, step := range []func(context.Context) error{
		in.readVersion, in.list, in.readColumns, in.readAudit, in.recallRestores, in.readCommits,
		in.searchRows, in.doubtRestoredColumns, in.searchColumns, in.searchOutside, in.searchLog, in.listFolders, in.searchRetained, in.noteLimits,
	} {
		if err := step(ctx); err != nil {
			return Erasure{}, err
		}
	}
	in.listDeleted()
	in.conclude()
	return in.Erasure, nil
}

func (in *inquiry) readAudit(ctx context.Context) (err error) {
	in.progress("reading the audit", 0, 0)
	if in.deletions, err = in.partition.Deletions(ctx, time.Time{}, func(schema.Audit) bool { return true }); err == nil {
		in.protection, err = in.root.Protection(ctx)
	}
	return err
}

// recallRestores asks the ledger about the commits that the log has lost.
func (in *inquiry) recallRestores(ctx context.Context) error {
	if in.firstCommit == 0 {
		return nil
	}
	for row, err := range in.partition.Files(ctx, "") {
		if err != nil {
			return err
		}
		in.lineage.remember(&row.File.File, in.firstCommit)
	}
	return nil
}

// describe starts a file's entry with what the ledger, the audit and the log know of its removal.
func (in *inquiry) describe(f *classify.File) File {
	said, _ := in.logged(f.Path)
	file, known, deletion := File{Path: evidence.Shown(f.Path), Bytes: f.Bytes, MaskedRows: said.MaskedRows}, f.Logged, in.deletions[f.Path]
	if f.Needed() {
		file.MaskedRows = cmp.Or(file.MaskedRows, in.lineage.of(f.Path).maskedRows)
		return file
	}
	known.Merge(classify.Tombstone(said))
	known.Merge(classify.Logged{RemovedAt: deletion.RemovedAt, RemovedIn: deletion.RemovedIn})
	if file.RemovedAt = classify.Latest(known.RemovedAt, known.ChangedAt); max(known.RemovedIn, known.ChangedIn) > 0 {
		file.RemovedIn = new(max(known.RemovedIn, known.ChangedIn))
	}
	return file
}

func (in *inquiry) searchRows(ctx context.Context) error {
	in.rows = map[string]schema.File{}
	var stored []ledger.Entry
	read := int64(0)
	for row, err := range in.partition.Files(ctx, "") {
		if err != nil {
			return err
		}
		read++
		in.progress("reading the ledger", read, max(in.totals.Rows, read))
		file := &row.File.File
		if len(file.Uses) > 0 && in.dropped.mayBeIn(in.lineage.of(file.Path)) {
			in.predatingDrop = append(in.predatingDrop, file.Path)
		}
		switch {
		case !file.Present:
			in.rows[file.Path] = row.File
		case in.holds(file):
			stored = append(stored, row)
		case row.State == classify.Foreign && in.totals.Layout.Described(file.Path) == "": // not a checksum or an index
			in.foreign++
		}
	}
	if _, err := explain.Judge(ctx, in.deps, in.partition, stored, func(v *verdict.Verdict) { in.Files = append(in.Files, in.stillStored(v)) }); err != nil {
		return err
	}
	// Rows of files that are gone expire, and may never have been made.
	for said := range in.then.Files() {
		if _, known := in.rows[said.Path]; !known && !in.totals.Layout.Owns(said.Path) {
			in.rows[said.Path] = schema.File{File: classify.File{Path: said.Path}}
		}
	}
	return nil
}

func (in *inquiry) conclude() {
	byPath := func(a, b File) int { return cmp.Or(cmp.Compare(a.Path, b.Path), a.DeletedAt.Compare(b.DeletedAt)) }
	slices.SortFunc(in.Files, byPath)
	slices.SortFunc(in.Deleted, byPath)
	slices.SortFunc(in.LogFiles, byPath)
	in.AcceptedRestores = slices.Compact(slices.Sorted(slices.Values(in.AcceptedRestores)))
	in.Erased = len(in.Files)+len(in.Doubts) == 0
	in.Summary = in.summary()
	if len(in.Doubts) == 0 && !slices.ContainsFunc(in.Files, func(f File) bool { return f.ErasedBy.IsZero() }) {
		for _, file := range in.Files {
			in.ErasedBy = classify.Latest(in.ErasedBy, file.ErasedBy)
		}
	}
}

// LeavesNoTrace reports whether the rows are erased, and no log file or folder can show their values.
func (e *Erasure) LeavesNoTrace() bool { return e.Erased && len(e.LogFiles)+len(e.EmptyFolders) == 0 }

func (e *Erasure) summary() string {
	rows := fmt.Sprintf("The rows deleted from %s up to version %d", e.Table, e.Version)
	if len(e.AcceptedRestores) > 0 {
		rows += ", apart from what " + versionsText(e.AcceptedRestores) + " restored,"
	}
	var places []string
	if len(e.LogFiles) > 0 {
		places = append(places, "the statistics or partition values in "+format.Count(int64(len(e.LogFiles)), "log file"))
	}
	if len(e.EmptyFolders) > 0 {
		places = append(places, "the name of "+format.Count(int64(len(e.EmptyFolders)), "empty folder"))
	}
	traces := strings.Join(places, " and ") + " may still show some of their values"
	var answer string
	switch {
	case e.LeavesNoTrace():
		return rows + " are erased: no data file, log file or folder name shows them, and storage keeps no deleted copy"
	case e.Erased:
		return rows + " are erased from the data files, but " + traces
	case len(e.Files) == 0:
		answer = rows + " are not known to be erased"
	default:
		answer = fmt.Sprintf("%s are not erased: %s may still hold them", rows, format.Files(int64(len(e.Files))))
	}
	if len(places) > 0 {
		answer += ", and " + traces
	}
	return answer
}

// listDeleted gathers the evidence: the files that held such rows, and of which no copy is left.
func (in *inquiry) listDeleted() {
	gone := maps.Clone(in.rows)
	for path, deletion := range in.deletions {
		if _, known := gone[path]; !known && !deletion.Undone {
			gone[path] = schema.File{File: classify.File{Path: path}}
		}
	}
	for said := range in.then.Files() {
		if _, known := gone[said.Path]; !known && (!said.Live() || masked(said)) {
			gone[said.Path] = schema.File{File: classify.File{Path: said.Path}}
		}
	}
	remains := map[string]bool{}
	for _, file := range in.Files {
		remains[file.Path] = true
	}
	for path, row := range gone {
		deletion := in.deletions[path]
		row.Merge(classify.Logged{RemovedAt: deletion.RemovedAt})
		if remains[evidence.Shown(path)] || !in.holds(&row.File) || classify.AsStored(path) != path ||
			!in.totals.Layout.Owns(path) && !in.storage.Lacks(path) {
			continue
		}
		file := in.describe(&row.File)
		switch {
		case deletion.Outcome != "" && !deletion.Undone:
			file.Bytes, file.DeletedAt, file.Reason = deletion.Bytes, deletion.At, "deleted by deltaledger"
		case !row.GoneAt.IsZero():
			file.DeletedAt, file.Reason = row.GoneAt, "deleted by somebody else, no later than this"
		default:
			file.Reason = "deleted, and no record says when"
		}
		in.Deleted = append(in.Deleted, file)
	}
}

func (in *inquiry) noteLimits(ctx context.Context) error {
	in.Limits = append(in.Limits,
		"This cannot see copies elsewhere: backups, replicas, exports, deep clones, downstream tables, rows that were inserted again, "+
			"and files that no commit names and that were written over a day after the last delete")
	if namesPartition(maps.Keys(in.deletions)) || namesPartition(maps.Keys(in.rows)) {
		in.Limits = append(in.Limits, "The ledger, its audit and this answer name deleted files, and so their partition values. The audit keeps them for AUDIT_RETENTION")
	}
	awaitsVacuum := func(f File) bool {
		return !slices.Contains([]Obstacle{SoftDelete, Versioning, Restored, DeletionVector}, f.Obstacle)
	}
	if slices.ContainsFunc(in.Files, awaitsVacuum) {
		in.Outlook = in.cannotWait()
	}
	if in.foreign > 0 {
		in.Limits = append(in.Limits, fmt.Sprintf("The folder has %s that no writer of the table made; `deltaledger files %s --state foreign` lists them",
			format.Files(in.foreign), schema.ShellQuote(in.Table)))
	}
	registry, err := in.deps.Ledger.Registry(ctx, in.root.Table)
	var clones []string
	for _, clone := range evidence.Clones(registry, in.root.Table) {
		clones = append(clones, clone.Table.String())
	}
	if slices.Sort(clones); len(clones) > 0 {
		in.Limits = append(in.Limits, "Clones may have rewritten the rows into files of their own, so delete them and ask there too: "+strings.Join(slices.Compact(clones), ", "))
	}
	return err
}
