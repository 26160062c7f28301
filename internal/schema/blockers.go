package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// BlockerCode is a reason why no file of a table is deleted.
type BlockerCode string

// The values of the Blockers column.
const (
	OnHold         BlockerCode = "hold"
	MissingFiles   BlockerCode = "missing-files"
	UnreadableLog  BlockerCode = "unreadable-log"
	UnknownFeature BlockerCode = "unknown-feature"
	CatalogManaged BlockerCode = "catalog-managed"
	BadRetention   BlockerCode = "bad-retention"
	Contradiction  BlockerCode = "contradiction"
	OtherWriter    BlockerCode = "other-writer"
	OtherTable     BlockerCode = "other-table"
	Moved          BlockerCode = "moved"
	LostOrders     BlockerCode = "lost-orders"
	TooLarge       BlockerCode = "too-large"
)

// Unsupported are the blockers of a sound table that deltaledger cannot vacuum. They may never
// end, so VACUUM_EXCLUDE keeps them from raising attention.
var Unsupported = []BlockerCode{UnknownFeature, CatalogManaged, OtherWriter, Moved}

// Source is the check that found a stored blocker. Running that check again replaces the blocker.
type Source string

// The sources.
const (
	FromLog      Source = "log" // which cannot be read at all
	FromMetadata Source = "metadata"
	FromProtocol Source = "protocol"
	FromCommit   Source = "commit"
	FromFullScan Source = "scan"
	FromVacuum   Source = "vacuum"
	FromOthers   Source = "others" // the tables that may need this one's files
)

// Blocker is a cause, and a sentence for people that gives the remedy.
type Blocker struct {
	Code   BlockerCode
	Reason string
	Source Source `json:",omitzero"`
}

// Blockers is never changed in place, since copies of the totals share it.
type Blockers []Blocker

// BlockersOf returns a blocker for each refusal that is not nil.
func BlockersOf(refusals ...*delta.Refusal) (blockers Blockers) {
	for _, refusal := range refusals {
		if refusal != nil {
			blockers = append(blockers, Blocker{Code: cmp.Or(codes[refusal.Cause], UnreadableLog), Reason: refusal.Reason})
		}
	}
	return blockers
}

var codes = map[delta.Cause]BlockerCode{
	delta.ProtocolVersion: UnknownFeature, delta.ReaderFeature: UnknownFeature, delta.WriterFeature: UnknownFeature,
	delta.CatalogManaged: CatalogManaged, delta.BadRetention: BadRetention, delta.View: OtherWriter, delta.Redirected: Moved,
}

// With adds blockers from a source. It keeps the first of each code.
func (b Blockers) With(source Source, more ...Blocker) Blockers {
	for _, blocker := range more {
		if !b.From(source).Has(blocker.Code) {
			blocker.Source = source
			b = append(slices.Clip(b), blocker)
		}
	}
	return b
}

// Without leaves out those from a source.
func (b Blockers) Without(source Source) Blockers {
	return slices.DeleteFunc(slices.Clone(b), func(blocker Blocker) bool { return blocker.Source == source })
}

// From returns those from a source.
func (b Blockers) From(source Source) Blockers {
	return slices.DeleteFunc(slices.Clone(b), func(blocker Blocker) bool { return blocker.Source != source })
}

// Replace puts others in place of those from a source.
func (b Blockers) Replace(source Source, others ...Blocker) Blockers {
	return b.Without(source).With(source, others...)
}

// Has reports whether any has that code.
func (b Blockers) Has(code BlockerCode) bool {
	return slices.ContainsFunc(b, func(blocker Blocker) bool { return blocker.Code == code })
}

// Codes is the Blockers column.
func (b Blockers) Codes() string {
	var names []string
	for i, blocker := range b {
		if !b[:i].Has(blocker.Code) {
			names = append(names, string(blocker.Code))
		}
	}
	return strings.Join(names, ",")
}

// Reason explains each of them.
func (b Blockers) Reason() string {
	reasons := make([]string, len(b))
	for i, blocker := range b {
		reasons[i] = blocker.Reason
	}
	return joinReasons(reasons...)
}

func joinReasons(reasons ...string) string {
	return strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), ". Also, ")
}

// HasCode reports whether a comma-separated column has a code.
func HasCode[Code ~string](column string, code Code) bool {
	return slices.Contains(strings.Split(column, ","), string(code))
}

// Blockers returns every cause that blocks the table, faults before holds.
func (t Totals) Blockers(now time.Time) Blockers {
	if t.Hold.Active(now) {
		return append(t.Faults(now), Blocker{Code: OnHold, Reason: t.Hold.String()})
	}
	return t.Faults(now)
}

// Faults are the blockers other than holds.
func (t Totals) Faults(now time.Time) (faults Blockers) {
	if t.OrdersLost != "" {
		faults = Blockers{{Code: LostOrders, Reason: t.OrdersLost}}
	}
	if t.Syncing() || t.Delta.Dropped {
		return faults
	}
	return slices.Concat(faults, t.Delta.Blockers, t.Names.Blockers(), t.otherWriters(now), t.Findings, t.missingFiles())
}

func (t Totals) missingFiles() Blockers {
	if t.Missing.Files <= 0 {
		return nil
	}
	remedy := fmt.Sprintf("`deltaledger undelete %s` brings back what soft delete still has, and in Databricks `FSCK REPAIR TABLE %s;` gives up the rest",
		ShellQuote(t.Table), address.Of(t.Account, t.Table).SQL())
	if t.Account == "" { // a local folder
		remedy = "`deltaledger inspect " + ShellQuote(strings.TrimPrefix(t.Table, "file:")) + " --files` lists them"
	}
	return Blockers{{Code: MissingFiles, Reason: fmt.Sprintf("files that the current version needs are missing from storage (%d); %s", t.Missing.Files, remedy)}}
}

var writerNames = map[classify.WriterKind]string{
	classify.Hudi:      "Hudi (" + classify.HudiFolder + ")",
	classify.Iceberg:   "Iceberg (" + classify.IcebergFolder + ")",
	classify.SparkSink: "a Spark stream's file sink (" + classify.SparkSinkFolder + ")",
	classify.DuckLake:  "DuckLake (ducklake-*.parquet)",
}

// otherWriters are those that are alive in the table's folder and do not use its log.
func (t Totals) otherWriters(now time.Time) (blockers Blockers) {
	for _, w := range t.Writers {
		recent := !t.Periods().Due(classify.Wait{Clock: classify.ByRetention, Since: w.At}, now)
		alive := recent || w.At.After(t.Delta.CommittedAt) || w.Kind == classify.DuckLake
		if alive && !t.Delta.IsUniForm(w.Kind) {
			blockers = append(blockers, Blocker{Code: OtherWriter, Reason: fmt.Sprintf("%s also writes in this folder, last %s, and its files would "+
				"look like orphans; clean up with that writer instead, or if it is gone for good, move its files that this table does not use elsewhere and run `deltaledger sync %s`",
				writerNames[w.Kind], classify.Moment(w.At), ShellQuote(t.Table))})
		}
	}
	return blockers
}
