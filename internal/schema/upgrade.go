package schema

import (
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// FormerTotals are the properties that the totals had in formats 1 and 2, and now hold in another way.
type FormerTotals struct {
	Retained      formerWatermark `stored:"Retained"`
	Graced        formerWatermark `stored:"Graced"`
	LatestRemoval time.Time       `stored:"LatestRemoval"`
	Chunks        int64           `stored:"SurveyChunks"`
	PinRiskFrom   time.Time       `stored:"PinRiskFrom"`
	PinRiskText   string          `stored:"PinRiskText"`
	LastPlan      Plan            `stored:"VacuumLastPlan"`

	Unreadable    string `stored:"DeltaUnreadable"`
	BadProtocol   string `stored:"DeltaBadProtocol"`
	BadRetention  string `stored:"DeltaBadRetention"`
	View          string `stored:"DeltaView"`
	Export        string `stored:"DeltaExport"`
	Obstacle      string `stored:"Obstacle"`
	Contradiction string `stored:"Contradiction"`
	LostAtSource  string `stored:"LostAtSource"`
	TooLarge      bool   `stored:"TooLarge"`

	UniFormIceberg bool `stored:"DeltaUniFormIceberg"`
	UniFormHudi    bool `stored:"DeltaUniFormHudi"`

	Hudi      time.Time `stored:"WriterHudi"`
	Iceberg   time.Time `stored:"WriterIceberg"`
	SparkSink time.Time `stored:"WriterSparkSink"`
	DuckLake  time.Time `stored:"WriterDuckLake"`
}

type formerWatermark struct {
	Due     classify.Count `stored:"Due"`
	Orphans classify.Count `stored:"Orphan"`
	Held    classify.Count `stored:"Held"`
	Digest  int64          `stored:"Digest"`
	Last    time.Time      `stored:"Last"`
}

// Upgrade brings totals of an earlier format to this one. Nothing is deleted before the
// relist that it asks for. Rows of format 1 lack the commits' own times, so their log is read again.
func (t *Totals) Upgrade(former FormerTotals) {
	if t.Format == 1 {
		former.Retained.Last, t.Delta.Backlog.Known = former.LatestRemoval, -1
		t.Layout.NoLog = t.Layout.NoLog || former.Unreadable != ""
	}
	t.Request(PendingWork{Relist: true, Rebuild: t.Format == 1}, 0)
	t.Format, t.FullScan.Active, t.FullScan.Saved = Format, false, former.Chunks > 0
	t.Vacuum.LastPlan = former.LastPlan
	t.Warn(Warning{Code: PinAtRisk, From: former.PinRiskFrom, Text: former.PinRiskText})

	for i, mark := range [...]formerWatermark{former.Retained, former.Graced} {
		t.Due = t.Due.Join(Due{mark.Due, mark.Orphans, mark.Held, mark.Digest})
		t.RetainedUntil = classify.Latest(t.RetainedUntil, t.Periods().DueAt(classify.Wait{Clock: classify.Clocks[i], Since: mark.Last}))
	}
	for kind, at := range map[classify.WriterKind]time.Time{
		classify.Hudi: former.Hudi, classify.Iceberg: former.Iceberg, classify.SparkSink: former.SparkSink, classify.DuckLake: former.DuckLake,
	} {
		t.Writers.Add(classify.Writer{Kind: kind, At: at})
	}

	t.Delta.UniForm = uniForm(former.UniFormIceberg, former.UniFormHudi)

	unreadable := UnreadableLog
	if former.TooLarge {
		unreadable = TooLarge
	}
	t.Delta.Blockers = withReasons(Blockers{
		{unreadable, former.Unreadable, FromLog}, {UnknownFeature, former.BadProtocol, FromProtocol},
		{BadRetention, former.BadRetention, FromMetadata}, {OtherWriter, former.View, FromMetadata}, {OtherWriter, former.Export, FromCommit},
	})
	t.Findings = withReasons(Blockers{
		{Contradiction, former.Contradiction, FromFullScan}, {OtherTable, former.Obstacle, FromOthers}, {MissingFiles, former.LostAtSource, FromFullScan},
	})
}

func withReasons(all Blockers) (some Blockers) {
	for _, blocker := range all {
		if blocker.Reason != "" {
			some = append(some, blocker)
		}
	}
	return some
}
