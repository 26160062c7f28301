package inspect

import (
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

// UsualRetention is Delta's default.
const UsualRetention = 7 * 24 * time.Hour

// Breakdown has the parts of a table that its row does not tell apart.
type Breakdown struct {
	// LongRetained is kept only because the table's retention is longer than [UsualRetention].
	LongRetained classify.Count
	// Iceberg is the foreign files that are Iceberg's metadata, and UniForm means that the table's own writers keep them.
	Iceberg classify.Count
	UniForm bool
}

// IcebergNote says which of the foreign bytes are Iceberg's, if any are.
func (b Breakdown) IcebergNote() string {
	if b.Iceberg.Files == 0 {
		return ""
	}
	text := format.Size(b.Iceberg.Bytes) + " of its foreign files is Iceberg's metadata, in `metadata/`"
	if b.UniForm {
		text += ". UniForm writes it for Iceberg readers, so leave it in place"
	}
	return text
}

// supposeRetention applies [Options.Retain], which like a vacuum's --retain also replaces the floor.
func (in *inspection) supposeRetention() {
	if in.Retain != nil {
		in.totals.Delta.Retention, in.totals.VacuumSettings.Floor = *in.Retain, 0
	}
}

// breakDown takes in the verdict on a file that the current version does not need.
func (in *inspection) breakDown(v *verdict.Verdict) {
	switch b := &in.breakdown; {
	case v.State == classify.Foreign && classify.IsIcebergMetadata(v.File.Path):
		b.Iceberg.Add(1, v.File.Bytes)
		b.UniForm = in.totals.Delta.IsUniForm(classify.Iceberg)
	case !v.Reclaimable() && in.goesAtUsualRetention(*v.File):
		b.LongRetained.Add(1, v.File.Bytes)
	}
}

// goesAtUsualRetention asks for a second verdict on the same evidence. The version that would then
// be the oldest retained is not read, so each commit's own time stands in for it.
func (in *inspection) goesAtUsualRetention(file verdict.File) bool {
	periods := in.totals.Periods()
	usual := max(UsualRetention, in.totals.VacuumSettings.Floor)
	if in.gathered == nil || periods.Retention <= usual {
		return false
	}
	evidence := in.gathered.Evidence
	periods.Retention, file.InOldest = usual, false
	evidence.Files = []verdict.File{file}
	return verdict.Decide(evidence, verdict.Rules{Periods: periods}, in.Now)[0].Reclaimable()
}
