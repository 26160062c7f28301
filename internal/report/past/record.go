package past

import (
	"slices"
	"time"
)

// Record is a row of the evidence: a file, and the answer that it belongs to.
type Record struct {
	File
	Account, Table string
	Version        int64
	CheckedAt      time.Time
	// Verdict is "erased", "not erased" or "not known".
	Verdict                string
	Erased                 bool
	LogFiles, EmptyFolders int
	// These are long, so only the first row has them.
	Summary        string
	Doubts, Limits []string
}

// Records returns the evidence: a row for each data file, or one row without a path if there is none.
// If strict, log files and empty folders count against the verdict, and have rows too.
func (e *Erasure) Records(strict bool) []Record {
	files, erased := slices.Concat(e.Files, e.Deleted), e.Erased
	if strict {
		files, erased = slices.Concat(e.Files, e.LogFiles, e.EmptyFolders, e.Deleted), e.LeavesNoTrace()
	}
	answer := Record{
		Account: e.Account, Table: e.Table, Version: e.Version, CheckedAt: e.CheckedAt,
		Verdict: "not erased", Erased: erased, LogFiles: len(e.LogFiles), EmptyFolders: len(e.EmptyFolders),
	}
	if erased {
		answer.Verdict = "erased"
	} else if len(e.Files) == 0 && len(e.Doubts) > 0 {
		answer.Verdict = "not known"
	}
	records := slices.Repeat([]Record{answer}, max(len(files), 1))
	for i, file := range files {
		records[i].File = file
	}
	records[0].Summary, records[0].Doubts, records[0].Limits = e.Summary, e.Doubts, e.Limits
	return records
}
