package rig

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/report/inspect"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
	"github.com/deltaledger/deltaledger/ledger"
)

// CheckPartition verifies that a table's totals are the sum of its rows, and that
// the index and its watermarks agree with them.
func CheckPartition(rows []tablestore.Entity) error {
	_, err := new(PartitionChecker).Check(rows)
	return err
}

// PartitionChecker is [CheckPartition] for use after every transaction: it decodes each version of a row once.
type PartitionChecker struct {
	decoded map[rowVersion]*schema.File
}

type rowVersion struct{ key, etag string }

func (c *PartitionChecker) file(row tablestore.Entity) (*schema.File, error) {
	version := rowVersion{row.Key, row.ETag}
	if file := c.decoded[version]; file != nil {
		return file, nil
	}
	if c.decoded == nil {
		c.decoded = map[rowVersion]*schema.File{}
	}
	file, err := tablestore.Decode[schema.File](row.Body)
	c.decoded[version] = &file
	return &file, err
}

// Check takes a partition's rows in the order of their keys. It returns the totals even if they are wrong.
func (c *PartitionChecker) Check(rows []tablestore.Entity) (totals schema.Totals, err error) {
	if last := len(rows) - 1; last >= 0 && rows[last].Key[0] == 't' {
		if totals, err = tablestore.Decode[schema.Totals](rows[last].Body); err != nil {
			return totals, err
		}
	}
	var sum classify.Tally
	var due classify.Count
	unindexed := map[string]tablestore.Entity{}
	for _, row := range rows {
		switch row.Key[0] {
		case 'f':
			file, err := c.file(row)
			if err != nil {
				return totals, err
			}
			if sum.Add(1, &file.File, file.State); file.IndexKey == "" {
				continue
			}
			if unindexed[file.IndexKey] = row; file.IndexKey <= totals.Watermark(classify.Clock(file.IndexKey[1])).Through && !file.Need.Keeps() {
				due.Add(1, file.Bytes)
			}
		case 'i':
			if own, has := unindexed[row.Key]; !has || !c.same(own, row) {
				return totals, fmt.Errorf("the index of %s has %s, but the file's row is %q", totals.Table, row.Body, own.Body)
			}
			delete(unindexed, row.Key)
		}
	}
	for _, row := range unindexed {
		return totals, fmt.Errorf("the index of %s lacks %s", totals.Table, row.Body)
	}
	if sum != totals.Tally {
		return totals, fmt.Errorf("the totals of %s are %+v, but its rows sum to %+v", totals.Table, totals.Tally, sum)
	}
	if due != totals.Due.Count {
		return totals, fmt.Errorf("%s counts %+v as due, but %+v lie behind its watermarks", totals.Table, totals.Due.Count, due)
	}
	return totals, nil
}

// same decodes only if it must: Azure adds a row's key and time to its body.
func (c *PartitionChecker) same(a, b tablestore.Entity) bool {
	if bytes.Equal(a.Body, b.Body) {
		return true
	}
	first, _ := c.file(a)
	second, err := c.file(b)
	return err == nil && reflect.DeepEqual(first, second)
}

func figures(row ledger.Row) string {
	return fmt.Sprintf("version %d, logical %d/%d, physical %d/%d, live %d/%d, removed %d/%d, orphan %d/%d, foreign %d/%d, "+
		"log %d/%d, missing %d/%d, drift %d, reclaimable %d/%d", row.Version, row.LogicalFiles, row.LogicalBytes,
		row.PhysicalFiles, row.PhysicalBytes, row.LiveFiles, row.LiveBytes, row.RemovedFiles, row.RemovedBytes,
		row.OrphanFiles, row.OrphanBytes, row.ForeignFiles, row.ForeignBytes, row.LogFiles, row.LogBytes,
		row.MissingFiles, row.MissingBytes, row.DriftBytes, row.ReclaimableFiles, row.ReclaimableBytes)
}

// CheckExact compares a table's ledger row with a count from scratch, and returns the row.
func (r *Rig) CheckExact(table address.Table) ledger.Row {
	r.Helper()
	ctx := context.Background()
	var rows []tablestore.Entity
	for row, err := range tablestore.Scan(ctx, r.Store(r.LedgerName+"Files"), tablestore.Query{Partition: Partition(table)}) {
		r.Must(err)
		rows = append(rows, row)
	}
	r.Must(CheckPartition(rows))
	t, err := tablestore.Decode[schema.Totals](rows[len(rows)-1].Body)
	r.Must(err)
	report, err := inspect.Table(ctx, r.Root(table.Path), inspect.Options{VacuumSettings: t.VacuumSettings, Now: t.ReconciledAt, Files: true})
	r.Must(err)
	first, firstAt := r.firstCommit(table)
	row, differences := r.Row(table), allowForMemory(&report, memory{t, first, firstAt}, rows)
	if figures(row) != figures(report.Row) {
		r.Fatalf("%s (%s %s)\nledger:  %s\ninspect: %s\n%s", table, row.Status, row.Reason, figures(row), figures(report.Row), differences)
	}
	return row
}

// firstCommit is the lowest version whose commit is still stored, and its time.
func (r *Rig) firstCommit(table address.Table) (int64, time.Time) {
	for _, name := range r.Names(table.Prefix() + delta.LogFolder + "/0") {
		if _, version, isLog := delta.SplitLogPath(name); isLog && strings.HasSuffix(name, ".json") {
			blob, err := r.Account.Container(table.Container).Stat(context.Background(), name)
			r.Must(err)
			return version, blob.WrittenAt
		}
	}
	return math.MaxInt64, time.Time{}
}

// memory is what the ledger knows of a table, and inspect cannot.
type memory struct {
	schema.Totals
	firstCommit   int64
	firstCommitAt time.Time
}

// explainsState reports whether the ledger has cause to give a file another state than inspect does.
func (m memory) explainsState(file schema.File, ours, theirs classify.State) bool {
	cleaned := m.firstCommit > 0
	switch {
	case ours == classify.Removed && (theirs == classify.Orphan || theirs == classify.Foreign):
		// The commit that named it has been cleaned up.
		return max(file.RemovedIn, file.ChangedIn) < m.firstCommit
	case ours == classify.Orphan && theirs == classify.Foreign:
		// So have those that showed the table's age, or that it once wrote to such a folder. Or an earlier log here showed that.
		return cleaned || m.Layout.CreatedAt.Before(m.firstCommitAt.Add(-time.Minute))
	case ours == classify.Foreign && theirs == classify.Orphan:
		// It lies where a nested table was.
		return file.Abandoned || slices.ContainsFunc(m.Layout.Abandoned, func(prefix string) bool { return strings.HasPrefix(file.Path, prefix) })
	}
	return false
}

// explainsDate reports whether the ledger has cause to call a file due when inspect does not, or the reverse.
func (m memory) explainsDate(file schema.File, ours, theirs verdict.Finding) bool {
	// An event's time is not exactly its blob's.
	if ours.EligibleAt.Sub(m.ReconciledAt).Abs() < 2*time.Second {
		return true
	}
	forgotten := max(file.RemovedIn, file.ChangedIn) < m.firstCommit && m.firstCommit > 0
	if ours.Reclaimable {
		// Inspect has to count from the oldest log file.
		return forgotten && theirs.EligibleAt.After(ours.EligibleAt)
	}
	// Inspect sees no hold, pin or clone, nor that a file left the table unseen, nor when it arrived, nor a removal that was dated ahead.
	arrivedLater := file.ArrivedAt.After(theirs.EligibleAt.Add(-max(m.Periods().Retention, m.Periods().Grace)))
	// It misses that one if the commit is gone, or if the file came back and was removed again.
	removedAgain := !file.RemovalSeenAt.IsZero() && (file.AddedIn > 0 || classify.IsVector(file.Path))
	datedAhead := (forgotten || removedAgain) && file.RemovedAt.After(theirs.EligibleAt.Add(-m.Periods().Retention))
	// If the log was cleaned up while a full scan read it, the unknown past lasts until that scan.
	knownLater := ours.State == classify.Orphan && m.Layout.KnownSince.After(m.firstCommitAt)
	return knownLater || file.Need.Keeps() || len(m.Blockers(m.ReconciledAt)) > 0 || !file.PossiblyNeededUntil.IsZero() || datedAhead || arrivedLater
}

func (m memory) explains(file schema.File, ours, theirs verdict.Finding) bool {
	if ours.State != theirs.State {
		return m.explainsState(file, ours.State, theirs.State)
	}
	return m.explainsDate(file, ours, theirs)
}

// allowForMemory moves inspect's figures for the files of which only the ledger
// can know the truth. It describes every other difference.
func allowForMemory(report *inspect.Report, m memory, rows []tablestore.Entity) (differences string) {
	move := func(sign int64, f verdict.Finding) {
		for counts, figure := range map[[2]*int64]bool{
			{&report.RemovedFiles, &report.RemovedBytes}: f.State == classify.Removed, {&report.OrphanFiles, &report.OrphanBytes}: f.State == classify.Orphan,
			{&report.ForeignFiles, &report.ForeignBytes}: f.State == classify.Foreign, {&report.ReclaimableFiles, &report.ReclaimableBytes}: f.Reclaimable,
		} {
			if figure {
				*counts[0], *counts[1] = *counts[0]+sign, *counts[1]+sign*f.Bytes
			}
		}
	}
	rules, inspected := verdict.Rules{Periods: m.Periods(), Hold: m.Hold}, map[string]verdict.Finding{}
	for _, f := range report.Files {
		inspected[f.Path] = f
	}
	for _, row := range rows {
		if row.Key[0] != 'f' {
			continue
		}
		file, _ := tablestore.Decode[schema.File](row.Body)
		judged := verdict.Decide(evidence.FromRows(&m.Totals, m.ReconciledAt, verdict.File{File: file.File}), rules, m.ReconciledAt)
		ours, theirs := judged[0].Finding(), inspected[file.Path]
		if !ours.State.Counted() || ours.State == theirs.State && ours.Reclaimable == theirs.Reclaimable {
			continue
		}
		if m.explains(file, ours, theirs) {
			move(-1, theirs)
			move(1, ours)
		} else {
			differences += fmt.Sprintf("%s\n  is to inspect %+v\n", row.Body, theirs)
		}
	}
	return differences
}

// Partition is the partition key of a table's files.
func Partition(table address.Table) string {
	return strings.TrimPrefix(ledger.KeyOf(table.Account+"/"+table.String()), "f")
}
