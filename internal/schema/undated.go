package schema

import (
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Undated counts the dead files that waiting will not free, and that nobody has asked to keep.
type Undated struct {
	// Older are would-be orphans from before the table, and Ahead have a removal that is dated in the future.
	Older int64 `stored:"Older"`
	Ahead int64 `stored:"Ahead"`
	// Hidden were removed by a commit, and have a name that is never deleted.
	Hidden int64 `stored:"Hidden"`
}

// Note takes in a file.
func (u *Undated) Note(layout *classify.Layout, f *classify.File, now time.Time) {
	switch class := layout.Judge(f); {
	case f.Need.Keeps():
	case class.Undated == classify.KeptAsOlder && !layout.KeepOrphans:
		u.Older++
	case class.State == classify.Removed && class.Undated == classify.KeptAsForeign:
		u.Hidden++
	case class.Clock != classify.Never && classify.Ahead(f.RemovedAt, now):
		u.Ahead++
	}
}

// Warning tells a person of those files, if there are any.
func (u Undated) Warning(table string) Warning {
	command := fmt.Sprintf("`deltaledger vacuum %s --older-files --dry-run`", ShellQuote(table))
	var texts []string
	say := func(count int64, format string) {
		if count > 0 {
			texts = append(texts, fmt.Sprintf(format, count))
		}
	}
	say(u.Older, "data files that no version needs are kept for being older than the table (%d)")
	say(u.Ahead, "removed files are kept because their deletionTimestamp lies in the future (%d)")
	if len(texts) > 0 {
		texts = []string{strings.Join(texts, ", and ") + "; review them with " + command + ", and leave out --dry-run to delete them"}
	}
	say(u.Hidden, "removed files are kept because their names are hidden or reserved (%d); no vacuum takes those, so delete them yourself")
	return Warning{Code: Stuck, Source: FromFullScan, Text: joinReasons(texts...)}
}
