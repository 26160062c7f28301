package page

import (
	"embed"
	"html/template"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/report/format"
)

const html = "text/html; charset=utf-8"

//go:embed *.html style.css
var files embed.FS

// templates are parsed on first use, to keep them out of the process's start.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"size": format.Size, "number": format.Number, "files": format.Files, "count": format.Count, "ratio": format.Ratio,
		"dollars": format.Dollars, "moment": classify.Moment, "plain": format.Plain, "ifKnown": format.IfKnown,
		"date": date, "segments": segments, "spans": spans,
	}).ParseFS(files, "*.html", "style.css"))
})

func date(t time.Time) string { return format.IfKnown(!t.IsZero(), t.UTC().Format(time.DateOnly)) }

// span is a stretch of a sentence.
type span struct {
	Text string
	Code bool
}

// A command may quote a name that holds a backtick, and a statement has its path between two. Other code begins with no space, so
// that a stray backtick in a person's words does not pair with the next command's.
var backticked = regexp.MustCompile("`deltaledger (?:'[^']*'|\\\\'|[^`'])*`|" +
	"`[A-Z][A-Z ]* delta\\.`(?:[^`]|``)*`[^`]*;`|`[^` ](?:[^`]*[^` ])?`")

// spans finds the code between backticks.
func spans(text string) (parts []span) {
	text = format.Plain(text)
	done := 0
	for _, at := range backticked.FindAllStringIndex(text, -1) {
		parts = append(parts, span{Text: text[done:at[0]]}, span{text[at[0]+1 : at[1]-1], true})
		done = at[1]
	}
	return append(parts, span{Text: text[done:]})
}

// segment is one part of a stacked bar.
type segment struct {
	Class, Label, Meaning string
	Bytes                 int64
	Percent               float64
}

// segments are the parts that are not empty.
func segments(shares format.Shares) []segment {
	parts := slices.DeleteFunc([]segment{
		{Class: "live", Label: "Live", Meaning: "Needed by the current version.", Bytes: shares.Live},
		{Class: "waiting", Label: "Time travel", Meaning: "Kept for older versions, until the retention ends.", Bytes: shares.Waiting},
		{Class: "blocked", Label: "Blocked", Meaning: "Removed, in a table that cannot be vacuumed.", Bytes: shares.Blocked},
		{Class: "held", Label: "Held", Meaning: "A hold, a pin, a stream or a clone keeps it.", Bytes: shares.Held},
		{Class: "reclaimable", Label: "Reclaimable", Meaning: "Past the retention: a vacuum may delete it.", Bytes: shares.Reclaimable},
		{Class: "orphan", Label: "Orphan", Meaning: "No commit names it, as after a failed write.", Bytes: shares.Orphan},
		{Class: "foreign", Label: "Foreign", Meaning: "Not the table's own, so never deleted.", Bytes: shares.Foreign},
		{Class: "unknown", Label: "Unknown", Meaning: "The table's log cannot be read.", Bytes: shares.Unknown},
		{Class: "log", Label: "Log", Meaning: "The Delta log, which is billed too.", Bytes: shares.Log},
		{Class: "outside", Label: "In no table", Meaning: "Other files, listed below.", Bytes: shares.Outside},
	}, func(part segment) bool { return part.Bytes <= 0 })
	var whole int64
	for _, part := range parts {
		whole += part.Bytes
	}
	for i := range parts {
		parts[i].Percent = percent(parts[i].Bytes, whole)
	}
	return parts
}

// percent is rounded to two places.
func percent(part, whole int64) float64 {
	return float64(int64(float64(part)/float64(max(whole, 1))*10000+0.5)) / 100
}
