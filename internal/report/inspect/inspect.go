// Package inspect computes a table's figures from its log and a listing, with no
// ledger and no writes.
package inspect

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/cleanup"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// Options choose what a [Report] holds.
type Options struct {
	VacuumSettings schema.VacuumSettings
	Now            time.Time
	Files, Risks   bool
	// Retain, if given, stands in for the retention of the table and of its clones.
	Retain *time.Duration
	// Name is what the catalog calls the table.
	Name schema.Name
	// Lake reaches a clone's source in another container.
	Lake blobstore.Lake
	// Others are tables, such as clones, whose logs protect this one's files.
	Others []blobstore.Root
	// Streams are those that the caller has found. Without any, the checkpoints in the table's own folder are read.
	Streams     []schema.FoundStream
	StreamGrace time.Duration
	// Progress, if given, is told how the reading of old commits goes.
	Progress job.Progress
}

// Report is what the ledger would say of the table, had it just adopted it.
type Report struct {
	ledger.Row
	// Refusal is set when the log cannot be trusted. Only the stored files are counted then.
	Refusal delta.Cause       `json:",omitzero"`
	Files   []verdict.Finding `json:",omitzero"`
	Risks   []Risk            `json:",omitzero"`
	// Notes say what the figures cannot show.
	Notes []string `json:",omitzero"`
	// References are the folders outside the root in which the log names files.
	References schema.Registration `json:"-"`
	// Metadata is nil if the log is refused.
	Metadata  *delta.Metadata `json:"-"`
	Breakdown Breakdown       `json:"-"`
	// OldestLogAt is when the oldest of the log's numbered files was written.
	OldestLogAt time.Time `json:"-"`
}

// NoLedger is the note of every command that answers without the ledger.
const NoLedger = "This comes from storage alone, without the ledger, so it cannot see holds, pins or the policy"

type inspection struct {
	Options
	root   blobstore.Root
	totals schema.Totals
	stored map[string]classify.Stored
	// oldestLogAt is when the oldest of the log's numbered files was written.
	oldestLogAt time.Time
	// storedAdds sums the live adds of the stored files.
	storedAdds classify.Count
	// These are nil without a readable log.
	logs     *evidence.Logs
	past     map[string]classify.Logged
	detached map[string]bool
	gathered *evidence.Gathered
	// unneeded are the stored files that the current version does not need.
	unneeded  []string
	breakdown Breakdown
	notes     []string
}

// Table inspects the table at root.
func Table(ctx context.Context, root blobstore.Root, options Options) (report Report, _ error) {
	options.Now = options.Now.UTC()
	// The log comes first, so that no file it names can be too new for the listing.
	snapshot, err := root.Log().Snapshot(ctx)
	refusal, refused := errors.AsType[*delta.Refusal](err)
	if err != nil && !refused {
		return report, err
	}
	in := &inspection{Options: options, root: root, totals: schema.Totals{VacuumSettings: options.VacuumSettings}}
	var outside evidence.Outside
	if refused {
		report.Refusal = refusal.Cause
		for _, path := range refusal.Outside {
			outside.Note(path)
		}
	} else {
		report.Metadata = snapshot.Metadata
		for file := range snapshot.FilesOutside() {
			outside.Note(file.Path)
		}
	}
	if err = in.list(ctx, snapshot, refusal); err == nil && !refused {
		err = in.gather(ctx, snapshot)
	}
	if err != nil {
		return report, err
	}
	in.countUnneeded()
	report.Breakdown, report.OldestLogAt = in.breakdown, in.oldestLogAt
	report.Row, report.References, report.Notes = ledger.Summarize(&in.totals, in.Now), outside.Registration(root.Table), slices.Concat(in.notes, []string{NoLedger})
	if report.Refusal == delta.NoLog { // no version needs anything here
		report.DriftKnown, report.DriftBytes = true, report.PhysicalBytes
	}
	if options.Files {
		report.Files = in.findings()
	}
	if options.Risks && !refused {
		report.Risks = in.risks(in.Now)
	}
	return report, nil
}

func (in *inspection) sources() evidence.Sources {
	t := in.totals
	return evidence.Sources{
		Root: in.root, Totals: t, Clones: in.Others, Streams: in.Streams, StreamGrace: in.StreamGrace, At: in.Now, Periods: t.Periods(), Floor: t.VacuumSettings.Floor,
		Retain: in.Retain,
	}
}

func (in *inspection) list(ctx context.Context, snapshot *delta.Snapshot, refusal *delta.Refusal) (err error) {
	var blobs, directories []blobstore.Blob
	for page, err := range in.root.All(ctx) {
		if err != nil {
			return err
		}
		blobs, directories = append(blobs, page.Blobs...), append(directories, page.Directories...)
	}
	in.stored = make(map[string]classify.Stored, len(blobs))
	for _, blob := range blobs {
		if in.stored[blob.Name] = job.Stored(blob); strings.HasPrefix(blob.Name, delta.LogFolder+"/0") {
			in.oldestLogAt = classify.Earliest(in.oldestLogAt, blob.WrittenAt)
		}
	}
	if in.Streams == nil && in.StreamGrace > 0 {
		if in.Streams, err = evidence.ListedStreams(ctx, in.root, blobs); err != nil {
			return err
		}
	}
	in.totals, err = evidence.Count(ctx, in.sources(), snapshot, refusal, slices.Values(blobs))
	in.totals.Names = in.totals.Names.With(schema.FromCatalog, in.Name)
	in.supposeRetention()
	if len(directories) > 0 {
		folders := cleanup.FoldersOf(&in.totals.Layout, blobstore.Page{Blobs: blobs, Directories: directories})
		in.totals.Clutter.EmptyFolders = int64(len(folders.MaybeEmpty))
	}
	return err
}

// gather reads more than the snapshot only if some stored file is not live.
func (in *inspection) gather(ctx context.Context, snapshot *delta.Snapshot) (err error) {
	t, others := &in.totals, []string{}
	in.detached = map[string]bool{}
	for path := range in.stored {
		said, _ := snapshot.File(path)
		for _, use := range said.Uses {
			in.storedAdds.Add(1, use.Size)
		}
		if !said.Live() && t.Layout.Owns(path) && !strings.HasPrefix(path, delta.LogFolder+"/") {
			others = append(others, path)
		}
	}
	if len(others) > 0 {
		if err := in.readPast(ctx, snapshot, others); err != nil {
			return err
		}
	}
	for _, path := range others {
		if described := t.Layout.Described(path); described != "" {
			said, _ := snapshot.File(described)
			in.detached[path] = !said.Live() && !in.stored[described].Present
		}
	}
	in.logs = evidence.NewLogs(in.sources(), snapshot, evidence.InterestIn(others))
	in.countNeeded()
	in.checkSource(ctx, snapshot)
	in.logs.Totals = *t // with the faults that the count has shown
	if in.gathered, err = evidence.GatherListed(ctx, in.logs); err != nil {
		return err
	}
	for _, check := range [...]verdict.Check{in.gathered.Folder, in.gathered.Others} {
		if check.Code != "" {
			t.Findings = t.Findings.With(schema.FromOthers, check.Blocker)
		}
	}
	t.Clutter.ExpiredLog, err = in.logs.CountExpiredLog(ctx, in.oldestLogAt)
	return err
}

// readPast reads commits from the newest back, until one has named each of those files.
func (in *inspection) readPast(ctx context.Context, snapshot *delta.Snapshot, paths []string) error {
	t, latest, read := &in.totals, snapshot.Position.Version, int64(0)
	for file := range snapshot.Files() {
		if len(file.Uses) > 0 {
			t.Layout.LearnFolder(file.Path)
		}
	}
	open := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return t.Layout.Hidden(path) && (t.Layout.Described(path) == "" || in.stored[t.Layout.Described(path)].Present)
	})
	if len(open) == 0 {
		return nil
	}
	past, err := evidence.ReadPast(ctx, in.root, latest, -1, t.Layout, func(path string) bool { return in.stored[path].Present }, func(past *evidence.Past) bool {
		if read++; in.Progress != nil {
			in.Progress("reading old commits", read, latest)
		}
		for ; len(open) > 0; open = open[1:] {
			if known := past.Files[open[0]]; len(known.Uses) == 0 && known.RemovedAt.IsZero() && known.ChangedAt.IsZero() {
				return true
			}
		}
		return false
	})
	in.past, t.Layout, t.Delta.IDs = past.Files, past.Layout, t.Delta.IDs.With(past.IDs...)
	t.Delta.NoteView(past.Export)
	var firstFileAt time.Time
	for path, stored := range in.stored {
		if said, _ := snapshot.File(path); len(said.Uses) > 0 || !said.RemovedAt.IsZero() || new(in.past[path]).Added() {
			firstFileAt = classify.Earliest(firstFileAt, stored.WrittenAt)
		}
	}
	t.Layout.NoteFirstFile(firstFileAt)
	return err
}
