package verdict_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

// day counts from an arbitrary start. Every case is decided on day 30.
func day(n int) time.Time { return time.Date(2030, 1, n, 0, 0, 0, 0, time.UTC) }

const oneDay = 24 * time.Hour

var (
	now   = day(30)
	never time.Time
)

// input starts as a file that may go: it was written on day 1 and removed on day 10, the
// retention is 2 days and the grace 5, and every check is proved.
type input struct {
	verdict.Evidence
	verdict.Rules
	*verdict.File
}

func newInput(files int) *input {
	proved := verdict.Check{Proof: verdict.Proved}
	in := &input{Rules: verdict.Rules{Periods: classify.Periods{Retention: 2 * oneDay, Grace: 5 * oneDay}}}
	in.Checks = verdict.Checks{Table: proved, Folder: proved, Latest: proved, Oldest: proved, Commits: proved, Others: proved}
	in.Files = make([]verdict.File, files)
	for i := range in.Files {
		file := &in.Files[i]
		file.Path, file.Present, file.Bytes = fmt.Sprint(i, ".parquet"), true, 100
		file.WrittenAt, file.RemovedAt, file.RemovedIn = day(1), day(10), 4
	}
	in.File = &in.Files[0]
	return in
}

func decide(changes ...change) verdict.Verdict {
	in := newInput(1)
	for _, change := range changes {
		change(in)
	}
	return verdict.Decide(in.Evidence, in.Rules, now)[0]
}

type change func(*input)

func named(path string) change { return func(in *input) { in.Path = path } }
func written(n int) change     { return func(in *input) { in.WrittenAt = day(n) } }
func removed(n int) change     { return func(in *input) { in.RemovedAt = day(n) } }

func held(until time.Time) change {
	return func(in *input) { in.Hold = schema.Hold{Reason: "litigation", Until: until} }
}

func needed(by classify.KeptBy, until time.Time) change {
	return func(in *input) { in.Need = classify.Keep{By: by, Who: "month-end", Until: until} }
}

func unnamed(in *input)   { in.Logged = classify.Logged{} }
func inUse(in *input)     { in.Uses = []delta.Use{{Size: 100}} }
func absent(in *input)    { in.Present = false }
func inOldest(in *input)  { in.InOldest, in.OldestVersion = true, 3 }
func dryRun(in *input)    { in.Forbidden = "the policy's rule 2 says dry run" }
func oversized(in *input) { in.Limit.Bytes = 99 }

func blocked(in *input) {
	in.Table = verdict.Check{Proof: verdict.Contradicted, Blocker: schema.Blocker{Code: schema.MissingFiles, Reason: "a file is missing"}}
}

// shortLog has the commits before version 9 cleaned up unread. The oldest that is left is of day 29.
func shortLog(in *input) { in.Layout.KnownFrom, in.Layout.KnownSince = 9, day(29) }

func TestAFileThatIsNeededOrNotStoredNeverGoes(t *testing.T) {
	for name, c := range map[string]struct {
		changes []change
		state   classify.State
	}{
		"added again after its removal":    {[]change{inUse}, classify.Live},
		"a vector's file that is in use":   {[]change{func(in *input) { in.VectorUses = 1 }}, classify.Live},
		"named through a mount":            {[]change{func(in *input) { in.Aliased = true }}, classify.Live},
		"live in a table that is on hold":  {[]change{inUse, held(never), dryRun, oversized, blocked}, classify.Live},
		"part of the log":                  {[]change{named("_delta_log/00000000000000000000.json")}, classify.Log},
		"needed, and not stored":           {[]change{inUse, absent}, classify.Missing},
		"neither needed nor stored":        {[]change{absent}, classify.Gone},
		"outside the root":                 {[]change{named("../acct|lake|other/a.parquet")}, classify.Outside},
		"in a table that lies inside this": {[]change{named("in/a.parquet"), func(in *input) { in.Layout.Nested = []string{"in/"} }}, classify.Outside},
	} {
		v := decide(c.changes...)
		if f := v.Finding(); f.State != c.state || v.MayGo() || v.Plannable() || f.Reclaimable || f.KeptBy != "" || !v.FreeAt(now).IsZero() {
			t.Errorf("%s: got %+v, want it %s with no cause and no date", name, f, c.state)
		}
	}
}

func TestWhenAFileMayGo(t *testing.T) {
	for name, c := range map[string]struct {
		changes []change
		state   classify.State
		due     time.Time
	}{
		"removed after its write":     {nil, classify.Removed, day(12)},
		"written after its removal":   {[]change{written(20)}, classify.Removed, day(22)},
		"an orphan":                   {[]change{unnamed}, classify.Orphan, day(6)},
		"change data":                 {[]change{unnamed, named("_change_data/a.parquet")}, classify.Removed, day(6)},
		"change data of a commit":     {[]change{unnamed, func(in *input) { in.ChangedAt = day(3) }}, classify.Removed, day(8)},
		"older than the log's memory": {[]change{unnamed, func(in *input) { in.PossiblyNeededUntil = day(10) }}, classify.Orphan, day(15)},
		"removed in the known log":    {[]change{shortLog, func(in *input) { in.RemovedIn = 9 }}, classify.Removed, day(12)},
		"an orphan, with a retention above the grace": {
			[]change{unnamed, func(in *input) { in.Retention = 9 * oneDay }}, classify.Orphan, day(10),
		},
		"removed, under a name that no writer gives": {[]change{named("export/a.csv")}, classify.Removed, day(12)},
		"removed, and older than the table":          {[]change{func(in *input) { in.Layout.CreatedAt = day(5) }}, classify.Removed, day(12)},
		"removed, where orphans are kept":            {[]change{func(in *input) { in.Layout.KeepOrphans = true }}, classify.Removed, day(12)},
		"its hold has ended":                         {[]change{held(day(30))}, classify.Removed, day(12)},
	} {
		v := decide(c.changes...)
		f := v.Finding()
		if !v.MayGo() || !v.Plannable() || !f.Reclaimable || f.KeptBy != "" || f.State != c.state || !f.EligibleAt.Equal(c.due) || !v.FreeAt(now).Equal(now) {
			t.Errorf("%s: got %+v, want it %s and free since %v", name, f, c.state, c.due)
		}
		if waited := c.due.Sub(v.Since); !v.Cutoff.Equal(now.Add(-waited)) {
			t.Errorf("%s: its delete allows a write until %v, but it has to wait %v", name, v.Cutoff, waited)
		}
	}
}

func TestWhatKeepsAFile(t *testing.T) {
	for name, c := range map[string]struct {
		changes []change
		keptBy  string
		free    time.Time
		reason  string
	}{
		"removed yesterday":        {[]change{removed(29)}, "retention", day(31), "until 2030-01-31"},
		"due at this very instant": {[]change{removed(28)}, "retention", day(30), "retention"},
		"written again yesterday":  {[]change{written(29)}, "retention", day(31), "retention"},
		"a young orphan":           {[]change{unnamed, written(27)}, "grace", day(32), "grace"},
		"a young orphan, with a retention above the grace": {
			[]change{unnamed, written(27), func(in *input) { in.Retention = 9 * oneDay }}, "retention", day(36), "retention",
		},
		"an orphan that unread commits may name":    {[]change{unnamed, shortLog}, "unknown-past", day(34), "log is too short"},
		"removed before the commits that were read": {[]change{shortLog}, "unknown-past", day(31), "log is too short"},
		"the oldest retained version has it":        {[]change{inOldest}, "retention", day(32), "version 3"},
		"a new commit names it":                     {[]change{func(in *input) { in.NamedSince = true }}, "retention", day(32), "a new commit"},

		"a stream":          {[]change{needed(classify.KeptByStream, day(50))}, "stream", day(50), "month-end"},
		"a clone":           {[]change{needed(classify.KeptByClone, never)}, "clone", never, "month-end"},
		"a pin":             {[]change{needed(classify.KeptByPin, never)}, "pin", never, "month-end"},
		"a hold":            {[]change{held(never)}, "hold", never, "litigation"},
		"a hold that ends":  {[]change{held(day(40))}, "hold", day(40), "litigation"},
		"a fault":           {[]change{blocked}, "blocked", never, "a file is missing"},
		"the policy's mode": {[]change{dryRun}, "policy", never, "rule 2"},
		"too large to go":   {[]change{oversized}, "limit", never, "maxDeleteBytesPerDay"},

		"the policy keeps orphans":    {[]change{unnamed, func(in *input) { in.Layout.KeepOrphans = true }}, "policy", never, "keeps orphans"},
		"older than the table":        {[]change{unnamed, func(in *input) { in.Layout.CreatedAt = day(5) }}, "older-than-table", never, "older than the table"},
		"not a data file":             {[]change{unnamed, named("README.md")}, "foreign", never, "never deleted"},
		"removed, but hidden":         {[]change{named("_x/a.parquet")}, "foreign", never, "hidden"},
		"left by a table inside":      {[]change{unnamed, func(in *input) { in.Abandoned = true }}, "foreign", never, "never deleted"},
		"removed, and there's no log": {[]change{func(in *input) { in.Layout.NoLog = true }}, "blocked", never, "cannot be read"},

		// Of several causes, the one that lasts longest.
		"a pin outlasts the retention":   {[]change{removed(29), needed(classify.KeptByPin, day(40))}, "pin", day(40), "month-end"},
		"the retention outlasts a pin":   {[]change{removed(30), needed(classify.KeptByPin, day(31))}, "retention", day(32), "retention"},
		"the retention outlasts a hold":  {[]change{removed(30), held(day(31))}, "retention", day(32), "retention"},
		"a clone outlasts a hold":        {[]change{needed(classify.KeptByClone, never), held(day(40))}, "clone", never, "month-end"},
		"a hold and a pin, with no end":  {[]change{needed(classify.KeptByPin, never), held(never)}, "hold", never, "litigation"},
		"a hold and the policy":          {[]change{dryRun, held(never)}, "hold", never, "litigation"},
		"the policy and the retention":   {[]change{dryRun, removed(29)}, "policy", never, "rule 2"},
		"a fault and a hold":             {[]change{blocked, held(never)}, "blocked", never, "a file is missing"},
		"foreign, whatever else applies": {[]change{unnamed, named("README.md"), blocked, held(never), dryRun}, "foreign", never, "never deleted"},
	} {
		v := decide(c.changes...)
		if f := v.Finding(); v.MayGo() || string(f.KeptBy) != c.keptBy || !v.FreeAt(now).Equal(c.free) || !strings.Contains(f.Reason, c.reason) {
			t.Errorf("%s: got %+v, free at %v; want it kept by %s until %v, saying %q", name, f, v.FreeAt(now), c.keptBy, c.free, c.reason)
		}
	}
}

func TestOnlyThePolicysModeAndLimitLeaveAKeptFileReclaimable(t *testing.T) {
	for name, c := range map[string]struct {
		changes                []change
		reclaimable, plannable bool
	}{
		"the mode":                   {[]change{dryRun}, true, true},
		"the limit":                  {[]change{oversized}, true, false},
		"the mode and the limit":     {[]change{dryRun, oversized}, true, false},
		"the mode and the retention": {[]change{dryRun, removed(29)}, false, false},
		"the mode and a short hold":  {[]change{dryRun, held(day(31))}, false, false},
		"the limit and a pin":        {[]change{oversized, needed(classify.KeptByPin, day(31))}, false, false},
		"the oldest version":         {[]change{inOldest}, false, false},
		"a fault":                    {[]change{blocked}, false, false},
		"orphans are kept":           {[]change{unnamed, func(in *input) { in.Layout.KeepOrphans = true }}, false, false},
	} {
		if v := decide(c.changes...); v.MayGo() || v.Reclaimable() != c.reclaimable || v.Plannable() != c.plannable {
			t.Errorf("%s: reclaimable is %v and plannable %v, want %v and %v", name, v.Reclaimable(), v.Plannable(), c.reclaimable, c.plannable)
		}
	}
}

func TestADeleteNeedsEveryCheckProved(t *testing.T) {
	for name, check := range map[string]func(*input) *verdict.Check{
		"Table":   func(in *input) *verdict.Check { return &in.Table },
		"Folder":  func(in *input) *verdict.Check { return &in.Folder },
		"Latest":  func(in *input) *verdict.Check { return &in.Latest },
		"Oldest":  func(in *input) *verdict.Check { return &in.Oldest },
		"Commits": func(in *input) *verdict.Check { return &in.Commits },
		"Others":  func(in *input) *verdict.Check { return &in.Others },
	} {
		for _, proof := range []verdict.Proof{verdict.Unavailable, verdict.Contradicted} {
			v := decide(func(in *input) {
				*check(in) = verdict.Check{Proof: proof, Blocker: schema.Blocker{Reason: "the read failed"}}
			})
			f, hasStandIn := v.Finding(), name == "Oldest" && proof == verdict.Unavailable
			if v.MayGo() != hasStandIn || (f.KeptBy == classify.KeptByBlocker) == hasStandIn || !strings.Contains(f.Reason, "the read failed") {
				t.Errorf("with %s at %d, got %+v", name, proof, f)
			}
			if hasStandIn && !strings.Contains(f.Reason, "commit's time alone") {
				t.Errorf("%q does not say what stands in for the oldest version", f.Reason)
			}
		}
	}
	if v := decide(func(in *input) { in.Checks = verdict.Checks{} }); v.MayGo() {
		t.Error("a file may go though no check was made")
	}
}

func TestTheDailyLimitGivesEachFileItsTurn(t *testing.T) {
	spent := func(hoursAgo int, bytes int64) verdict.Deletion {
		return verdict.Deletion{At: now.Add(-time.Duration(hoursAgo) * time.Hour), Bytes: bytes}
	}
	const notAtAll = -1
	for name, c := range map[string]struct {
		limit   classify.Count
		deleted []verdict.Deletion
		first   change
		hours   []float64 // until each file may go
	}{
		"no limit":               {deleted: []verdict.Deletion{spent(1, 100)}, hours: []float64{0, 0, 0}},
		"two files a day":        {limit: classify.Count{Files: 2}, hours: []float64{0, 0, 24, 24, 48}},
		"the bytes of two":       {limit: classify.Count{Bytes: 200}, hours: []float64{0, 0, 24, 24, 48}},
		"a byte short of two":    {limit: classify.Count{Bytes: 199}, hours: []float64{0, 24, 48}},
		"the stricter of both":   {limit: classify.Count{Files: 1, Bytes: 200}, hours: []float64{0, 24}},
		"just spent":             {limit: classify.Count{Files: 2}, deleted: []verdict.Deletion{spent(0, 1), spent(0, 1)}, hours: []float64{24, 24, 48}},
		"spent at two times":     {limit: classify.Count{Files: 2}, deleted: []verdict.Deletion{spent(20, 1), spent(5, 1)}, hours: []float64{4, 19, 28}},
		"half spent":             {limit: classify.Count{Bytes: 200}, deleted: []verdict.Deletion{spent(6, 100)}, hours: []float64{0, 18, 24}},
		"lowered below the past": {limit: classify.Count{Files: 1}, deleted: []verdict.Deletion{spent(20, 1), spent(5, 1)}, hours: []float64{19, 43}},

		"the first is too large": {limit: classify.Count{Bytes: 100}, first: func(in *input) { in.Bytes = 101 }, hours: []float64{notAtAll, 0, 24}},
		"the first is pinned":    {limit: classify.Count{Files: 1}, first: needed(classify.KeptByPin, never), hours: []float64{notAtAll, 0, 24}},
		"the first is live":      {limit: classify.Count{Files: 1}, first: inUse, hours: []float64{notAtAll, 0, 24}},
		"the first is not due":   {limit: classify.Count{Files: 1}, first: removed(29), hours: []float64{48, 0, 24}},
		"a hold ends first":      {limit: classify.Count{Files: 1}, first: held(day(32)), hours: []float64{48, 72}},
	} {
		in := newInput(len(c.hours))
		if in.Limit, in.Deleted = c.limit, c.deleted; c.first != nil {
			c.first(in)
		}
		var hours []float64
		for _, v := range verdict.Decide(in.Evidence, in.Rules, now) {
			wait := v.FreeAt(now).Sub(now).Hours()
			if v.FreeAt(now).IsZero() {
				wait = notAtAll
			}
			if hours = append(hours, wait); v.MayGo() != (wait == 0) {
				t.Errorf("%s: %s is free in %v hours, and MayGo is %v", name, v.File.Path, wait, v.MayGo())
			}
		}
		if !slices.Equal(hours, c.hours) {
			t.Errorf("%s: the files go in %v hours, want %v", name, hours, c.hours)
		}
	}
}

// A forecast is Decide at another time, on the same evidence.
func TestAFileGoesWhenItsVerdictSaidAndDecideChangesNoInput(t *testing.T) {
	build := func() *input {
		in := newInput(3)
		in.Files[1].RemovedAt = day(30)
		in.Files[2].Logged, in.Files[2].WrittenAt = classify.Logged{}, day(29)
		in.Limit, in.Deleted = classify.Count{Files: 5}, make([]verdict.Deletion, 1, 8)
		held(day(31))(in)
		return in
	}
	in := build()
	for i, v := range verdict.Decide(in.Evidence, in.Rules, now) {
		for _, offset := range []time.Duration{-time.Second, time.Second} {
			if then := verdict.Decide(in.Evidence, in.Rules, v.FreeAt(now).Add(offset))[i]; then.MayGo() != (offset > 0) {
				t.Errorf("%v from the time that was promised, the verdict is %+v", offset, then.Finding())
			}
		}
	}
	if diff := cmp.Diff(build(), in); diff != "" || in.Deleted[:2][1] != (verdict.Deletion{}) {
		t.Errorf("the input has changed:\n%s", diff)
	}
}
