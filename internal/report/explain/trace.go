package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/report/audit"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Trace is what storage, the log, the ledger and the audit together say of one file.
type Trace struct {
	Account, Table, Name string
	Answer
	// Stored is what storage said just now.
	Stored bool
	// Actor is who deleted it, if that was deltaledger.
	schema.Actor
	// Undelete is the command that brings it back, while storage keeps a copy.
	Undelete string
	// Summary says whether deltaledger deleted it, who else may have, and how it comes back.
	Summary string
}

// sighting is what the ledger, the audit and storage say of a file.
type sighting struct {
	partition *ledger.Partition
	row       ledger.Entry
	blob      blobstore.Blob
	// last is the newest entry of the audit that says where the file went.
	last             schema.Audit
	inLedger, stored bool
	// owned is false for a file of a table inside this one.
	owned bool
}

func (s sighting) known() bool { return s.inLedger || s.stored || s.last.Outcome != "" }

func (s sighting) deletedByUs() bool {
	return s.last.Outcome == schema.Deleted || s.last.Outcome == schema.Pending && !s.stored
}

func (l Lake) look(ctx context.Context, place Place) (s sighting, err error) {
	if s.partition, err = l.Ledger.Open(ctx, place.Table); err != nil {
		return s, err
	}
	if s.row, s.inLedger, err = s.partition.File(ctx, place.Path); err != nil {
		return s, err
	}
	found, err := l.Lake.Root(place.Table).Look(ctx, []string{place.Path})
	if err != nil {
		return s, err
	}
	s.blob, s.stored = found[place.Path]
	layout := s.partition.Totals().Layout
	s.owned = layout.Owns(place.Path)
	s.last, err = lastAudited(ctx, s.partition, place.Path)
	return s, err
}

func lastAudited(ctx context.Context, partition *ledger.Partition, path string) (schema.Audit, error) {
	for entry, err := range partition.Audit(ctx, path) {
		if err != nil || entry.Outcome != schema.Kept && entry.Outcome != schema.Failed {
			return entry, err
		}
	}
	return schema.Audit{}, nil
}

// logged is what the latest version says of a path. Source is where a clone has a file of that name.
type logged struct {
	delta.File
	named  bool
	source address.Table
	// latest is that version, or -1.
	latest int64
}

// readLog treats an unreadable log as one that names no file.
func (l Lake) readLog(ctx context.Context, place Place, near int64) (log logged, _ error) {
	elsewhere := func(path string) bool {
		at, outside := delta.Outside(path)
		return outside && strings.HasSuffix("/"+at.Container+"/"+at.Path, "/"+place.Path)
	}
	query := delta.Query{Version: -1, Near: max(near, 0), Keep: func(path string) bool { return classify.AsStored(path) == place.Path || elsewhere(path) }}
	log.latest = -1
	snapshot, err := l.Lake.Root(place.Table).Log().Read(ctx, query)
	if _, refused := errors.AsType[*delta.Refusal](err); refused {
		return log, nil
	}
	if err != nil {
		return log, err
	}
	log.latest = snapshot.Position.Version
	for file := range snapshot.Files() {
		if at, outside := delta.Outside(file.Path); outside {
			log.source = address.Table(at)
		} else if !log.Live() {
			log.File, log.named = file, true
		}
	}
	return log, nil
}

// Trace explains a file. One that a clone reads in its source is explained there.
func (l Lake) Trace(ctx context.Context, place Place) (Trace, error) {
	s, log, err := l.gather(ctx, place)
	switch {
	case err != nil:
		return Trace{}, err
	case s.known() || log.named:
		return l.explain(ctx, place, s, log)
	case !s.owned:
		if inner, found, err := l.tableAround(ctx, place.Table.At(place.Table.Prefix()+place.Path)); err != nil {
			return Trace{}, err
		} else if found && inner.Table != place.Table {
			return l.Trace(ctx, inner)
		}
	case log.source.Path != "":
		return l.traceInSource(ctx, place, log.source)
	}
	return Trace{}, fmt.Errorf("there is no record of deleting %s: storage, the log, the ledger and its audit know no such file; "+
		"check the path, or if it went long ago, `deltaledger audit %s` shows other engines' vacuums", place, schema.ShellQuote(place.Table.String()))
}

func (l Lake) gather(ctx context.Context, place Place) (s sighting, log logged, err error) {
	if s, err = l.look(ctx, place); err == nil {
		log, err = l.readLog(ctx, place, s.partition.Totals().Delta.Version())
	}
	return s, log, err
}

func (l Lake) traceInSource(ctx context.Context, clone Place, blob address.Table) (Trace, error) {
	text := "abfss://" + blob.Container + "@" + blob.Account + "/" + strings.ReplaceAll(blob.Path, "%", "%25")
	if blob.Account == "" { // a mount
		text = "/" + blob.Path
	}
	source, err := l.Locate(ctx, text)
	if err != nil || source.Table == clone.Table {
		return Trace{}, fmt.Errorf("%s is a clone, and reads that file at %s: %w", clone.Table, blob, cmp.Or(err, ErrNoPlace))
	}
	s, log, err := l.gather(ctx, source)
	if err != nil {
		return Trace{}, err
	}
	t, err := l.explain(ctx, source, s, log)
	t.Summary += fmt.Sprintf(". The clone %s reads it in %s", clone.Table, source.Table)
	return t, err
}

func (l Lake) explain(ctx context.Context, place Place, s sighting, log logged) (t Trace, err error) {
	t = Trace{Account: place.Table.Account, Table: place.Table.String(), Name: s.partition.Row().Name, Stored: s.stored}
	if s.stored {
		err = t.explainStored(ctx, l, s, log)
	} else {
		err = t.explainAbsent(ctx, l, place, s, log)
	}
	return t, err
}

func (t *Trace) explainStored(ctx context.Context, l Lake, s sighting, log logged) (err error) {
	t.Path, t.Bytes, t.WrittenAt = s.blob.Name, s.blob.Bytes, s.blob.WrittenAt
	unlisted := fmt.Sprintf("it is not in the ledger yet, so nothing deletes it; `deltaledger sync %s` adds it", schema.ShellQuote(t.Table))
	switch {
	case s.row.Present && (s.row.Needed() || !log.Live()), !s.owned:
		t.Answer, err = judgeStored(ctx, l.Deps, s.partition, s.row)
	case log.Live():
		t.State, t.Reason = classify.Live, "the current version needs it"
	case strings.HasPrefix(t.Path, delta.LogFolder+"/"):
		t.State, t.Reason = classify.Log, "part of the Delta log"
	case log.named:
		t.State, t.RemovedAt, t.Reason = classify.Removed, log.RemovedAt, unlisted
	default:
		t.State, t.Reason = classify.Orphan, unlisted
	}
	opening := "deltaledger did not delete it, and storage has it"
	if at := cmp.Or(s.last.DeletedAt, s.last.At); s.deletedByUs() || !s.last.DeletedAt.IsZero() {
		opening = "deltaledger deleted it " + classify.Moment(at) + ", and storage has it again"
	}
	t.MaskedRows = log.MaskedRows
	t.Summary = fmt.Sprintf("%s: %s (%s) is %s: %s", opening, t.Path, format.Size(t.Bytes), t.State, t.Reason)
	return err
}

func (t *Trace) explainAbsent(ctx context.Context, l Lake, place Place, s sighting, log logged) error {
	row := s.row.File.File
	row.Merge(classify.Logged{RemovedAt: s.last.RemovedAt, RemovedIn: s.last.RemovedIn})
	row.Merge(classify.Logged{RemovedAt: log.RemovedAt, RemovedIn: max(log.RemovedIn, 0), Operation: log.Operation})
	t.Path, t.Bytes, t.State, t.WrittenAt = place.Path, cmp.Or(s.last.Bytes, row.Bytes), classify.Gone, row.WrittenAt
	needed := log.Live() || row.Needed() && !log.named
	if !needed {
		t.RemovedAt, t.RemovedIn, t.Operation = row.RemovedAt, row.RemovedIn, row.Operation
	} else if t.State = classify.Missing; len(log.Uses) > 0 {
		t.Bytes = log.Uses[0].Size
	}
	if s.deletedByUs() {
		t.blameUs(s.last, needed)
	} else if vacuums, err := l.otherVacuums(ctx, s.partition, log.latest); err != nil {
		return err
	} else {
		t.blameOthers(s, vacuums, needed)
		t.offerLog(log.latest)
	}
	if needed {
		t.Reason += "; the current version needs it"
	}
	switch t.Summary += t.Reason; {
	case s.last.State == classify.Folder:
		t.Undelete = "" // a writer makes it again
	case t.Undelete == "":
		t.Summary += ". No known version needs it, so only the storage account's own undelete can bring it back"
	case t.State == Deleted:
		t.Summary += fmt.Sprintf(". `%s` brings it back, with every file deleted after it, while soft delete or versioning keeps it", t.Undelete)
	default:
		t.Summary += fmt.Sprintf(". `%s` brings it back while soft delete or versioning keeps it", t.Undelete)
	}
	return nil
}

func (t *Trace) undelete(flags string) string {
	return strings.TrimSpace("deltaledger undelete " + schema.ShellQuote(t.Table) + " " + flags)
}

func (t *Trace) blameUs(entry schema.Audit, needed bool) {
	t.DeletedAt, t.Actor, t.Undelete = entry.At, entry.Actor, t.undelete("")
	if !needed {
		t.State, t.Undelete = Deleted, t.undelete("--since "+entry.At.UTC().Format(time.RFC3339))
	}
	t.Reason = fmt.Sprintf("deleted by deltaledger %s, through %s (%s)", classify.Moment(entry.At), audit.Who(entry.Actor), entry.Reason)
	t.Summary = fmt.Sprintf("%s (%s) was ", t.Path, format.Size(t.Bytes))
}

func (t *Trace) blameOthers(s sighting, vacuums []schema.Audit, needed bool) {
	if t.GoneAt = s.row.GoneAt; s.last.Outcome == schema.Gone {
		t.GoneAt = classify.Earliest(s.last.At, t.GoneAt)
	}
	if t.Reason = "no longer in storage; somebody else deleted it"; !t.GoneAt.IsZero() {
		t.Reason += ", and deltaledger learnt of that " + classify.Moment(t.GoneAt)
	}
	t.Reason += "; " + t.suspect(s, vacuums)
	switch {
	case needed:
		t.Undelete = t.undelete("")
	case t.RemovedIn > 0:
		t.Undelete = t.undelete(fmt.Sprintf("--version %d", t.RemovedIn-1))
	case !t.RemovedAt.IsZero(): // a checkpoint does not say which version removed it
		t.Undelete = t.undelete("--version VERSION")
	}
	if t.Summary = "deltaledger did not delete " + t.Path + ". It is "; needed {
		t.Summary += "missing: "
	}
}

// offerLog names the undelete of a commit or checkpoint that somebody else deleted.
func (t *Trace) offerLog(latest int64) {
	switch root, version, isLog := delta.SplitLogPath(t.Path); {
	case !isLog || root != "":
	case strings.Contains(t.Path, ".checkpoint.") && version <= latest: // the version may be readable without it
		t.Undelete = t.undelete("--since TIME")
	default:
		t.Undelete = t.undelete(fmt.Sprintf("--version %d", version))
	}
}

// suspect names the latest vacuum of another engine that can have taken the file.
func (t *Trace) suspect(s sighting, vacuums []schema.Audit) string {
	// A vacuum ends after its deletes, so it may come a while after their events.
	const longestVacuum = 24 * time.Hour
	since := classify.Latest(t.WrittenAt, t.RemovedAt)
	if s.last.Outcome == schema.Restored {
		since = classify.Latest(since, s.last.At)
	}
	since = since.Truncate(time.Second) // as storage's times are
	var latest schema.Audit
	var count int64
	for _, entry := range vacuums {
		inTime := !entry.At.Before(since) && (t.GoneAt.IsZero() || entry.At.Before(t.GoneAt.Add(longestVacuum)))
		if !inTime || entry.Files == 0 {
			continue
		}
		if count++; count == 1 {
			latest = entry
		}
	}
	if count == 0 {
		return "that may have been a lifecycle rule, a person, or another engine's VACUUM that left no commit"
	}
	text := fmt.Sprintf("that may have been %s, which deleted %s %s", audit.Who(latest.Actor), format.Files(latest.Files), classify.Moment(latest.At))
	if count > 1 {
		text += ", or " + format.Count(count-1, "earlier one")
	}
	return text
}

// otherVacuums returns other engines' vacuums, newest first: those in the last commits that the ledger has yet to follow, and those in the audit.
func (l Lake) otherVacuums(ctx context.Context, partition *ledger.Partition, latest int64) (vacuums []schema.Audit, _ error) {
	const recentCommits = 200
	if oldest := max(partition.Totals().Delta.Version(), latest-recentCommits) + 1; oldest <= latest {
		for commit, err := range l.Lake.Root(partition.Table()).Log().Commits(ctx, latest, oldest) {
			if err != nil { // as where the log was cleaned up; they are only suspects
				break
			}
			if entry, isVacuum := ledger.OtherVacuum(commit); isVacuum {
				vacuums = append(vacuums, entry)
			}
		}
	}
	for entry, err := range partition.OtherVacuums(ctx) {
		if err != nil {
			return nil, err
		}
		vacuums = append(vacuums, entry)
	}
	return vacuums, nil
}
