package inspect

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

// known is what the listing and the commits say of a stored file.
func (in *inspection) known(path string) classify.File {
	return classify.File{Path: path, Stored: in.stored[path], Logged: in.past[path], Detached: in.detached[path]}
}

func (in *inspection) decide(file classify.File) verdict.Verdict {
	rules := verdict.Rules{Periods: in.totals.Periods()}
	if in.gathered == nil {
		return verdict.Decide(evidence.FromRows(&in.totals, in.Now, verdict.File{File: file}), rules, in.Now)[0]
	}
	return in.gathered.Decide(file, rules)
}

// countNeeded counts the log and what the current version needs, and sets the rest aside.
func (in *inspection) countNeeded() {
	t, first := &in.totals, ""
	var file classify.File
	for path := range in.stored {
		var contradiction string
		if file, contradiction = in.logs.Describe(in.known(path)); contradiction != "" && (first == "" || contradiction < first) {
			first = contradiction
		}
		if state := t.Layout.Judge(&file).State; state.Unneeded() {
			in.unneeded = append(in.unneeded, path)
		} else {
			t.Add(1, &file, state)
		}
	}
	if first != "" {
		t.Findings = t.Findings.With(schema.FromFullScan, schema.Blocker{Code: schema.Contradiction, Reason: first})
	}
	in.countUnstored(in.logs.Snapshot)
}

// checkSource looks for the files that a clone needs in other tables. Their outage does not stop this one's count.
func (in *inspection) checkSource(ctx context.Context, snapshot *delta.Snapshot) {
	storage := evidence.NewStorage(in.root, in.Lake)
	lost, err := storage.LostAtSource(ctx, snapshot)
	in.totals.Findings = in.totals.Findings.With(schema.FromFullScan, lost...)
	if err != nil {
		in.notes = append(in.notes, fmt.Sprintf("The clone %s may not be readable: %v", strings.TrimPrefix(in.root.Table.String(), "file:"), err))
	}
}

func (in *inspection) countUnneeded() {
	t := &in.totals
	if in.logs == nil {
		in.unneeded = slices.Collect(maps.Keys(in.stored))
	}
	t.Retained.Through = "end" // so that whatever is due counts as not planned yet
	var undated schema.Undated
	for _, path := range in.unneeded {
		v := in.decide(in.known(path))
		in.breakDown(&v)
		file := v.File.File
		file.Need = v.Need()
		t.Add(1, &file, v.State)
		undated.Note(&t.Layout, &file, in.Now)
		if file.Need.By == classify.KeptByStream {
			t.Warn(in.logs.EarlierWarning(t.Warning(schema.StreamBehind), file.Need, v.DueAt))
		}
		switch {
		case v.DueAt.IsZero():
		case v.DueAt.Before(in.Now):
			t.Due.Note(1, &file, v.State, 0)
		default:
			t.Watermark(v.Clock).Lower(v.Since)
		}
		if v.State == classify.Removed && !file.Need.Keeps() {
			t.RetainedUntil = classify.Latest(t.RetainedUntil, v.DueAt)
		}
	}
	t.Warn(undated.Warning(t.Table))
}

// unstored yields those of the named files that are needed and not stored. Each overwrites the last.
func (in *inspection) unstored(named iter.Seq[delta.File]) iter.Seq[*classify.File] {
	return func(yield func(*classify.File) bool) {
		var file classify.File
		for said := range named {
			if _, stored := in.stored[said.Path]; stored || !said.Live() {
				continue
			}
			if file.Path, file.Uses, file.VectorUses = said.Path, said.Uses, said.VectorUses; !yield(&file) {
				return
			}
		}
	}
}

// countUnstored visits only the files that may be counted elsewhere. All the other adds that are not stored are missing.
func (in *inspection) countUnstored(snapshot *delta.Snapshot) {
	t, doubtful := &in.totals, snapshot.UnusualFiles()
	if len(t.Layout.Nested) > 0 {
		doubtful = snapshot.Files()
	}
	rest := classify.Count(snapshot.Size())
	rest.Files, rest.Bytes = rest.Files-in.storedAdds.Files, rest.Bytes-in.storedAdds.Bytes
	for file := range in.unstored(doubtful) {
		t.Add(1, file, t.Layout.Judge(file).State)
		for _, use := range file.Uses {
			rest.Add(-1, use.Size)
		}
	}
	t.Logical, t.Missing = t.Logical.Plus(rest), t.Missing.Plus(rest)
}

func (in *inspection) findings() []verdict.Finding {
	findings := []verdict.Finding{}
	add := func(file classify.File) {
		if v := in.decide(file); v.State.Counted() {
			findings = append(findings, v.Finding())
		}
	}
	for path := range in.stored {
		add(in.known(path))
	}
	if in.logs != nil {
		for file := range in.unstored(in.logs.Snapshot.Files()) {
			add(*file)
		}
	}
	slices.SortFunc(findings, func(a, b verdict.Finding) int { return cmp.Compare(a.Path, b.Path) })
	return findings
}
