package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

// output is how a command prints its result.
type output struct {
	JSON bool `xor:"format" help:"Print one JSON document."`
	CSV  bool `xor:"format" help:"Print CSV."`
}

// shown is set once a command has printed its result.
var shown bool

// show prints a result as a document, as rows, or as text for people.
func show[Document, Row any](f output, document Document, rows []Row, text func() string) error {
	switch shown = true; {
	case f.JSON:
		return format.JSON(os.Stdout, document)
	case f.CSV:
		return format.CSV(os.Stdout, rows)
	}
	_, err := os.Stdout.WriteString(text())
	return err
}

// line is a line of text that may hold names from the lake.
func line(layout string, args ...any) string {
	return format.Plain(fmt.Sprintf(layout, args...)) + "\n"
}

// warn writes to standard error, so that it is seen beside JSON and CSV too.
func warn(layout string, args ...any) { fmt.Fprint(os.Stderr, line("Warning: "+layout+".", args...)) }

// remark is a line for people, which goes to standard error beside JSON and CSV.
func (f output) remark(layout string, args ...any) {
	to := os.Stdout
	if f.JSON || f.CSV {
		to = os.Stderr
	}
	fmt.Fprint(to, line(layout, args...))
}

func announceStop() {
	fmt.Fprintln(os.Stderr, "\nStopping after this batch; Ctrl-C again stops at once.")
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return classify.Moment(t)
}

// sentences gives each text that is not empty a line.
func sentences(texts ...string) string {
	var out strings.Builder
	for _, text := range texts {
		if text != "" {
			out.WriteString(line("%s.", text))
		}
	}
	return out.String()
}

func findingsText(findings []verdict.Finding) string {
	table := format.NewTable("PATH", "SIZE>", "STATE", "WHY")
	for _, f := range findings {
		table.Add(f.Path, format.Size(f.Bytes), string(f.State), f.Reason)
	}
	return table.String()
}

// progress draws on standard error, if that is a terminal.
type progress struct {
	stage string
	bar   *progressbar.ProgressBar
}

func (p *progress) update(stage string, done, total int64) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return
	}
	if total == 0 {
		total = -1 // a spinner
	}
	if p.bar == nil || stage != p.stage {
		p.clear()
		p.stage = stage
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(24), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetDescription(fmt.Sprintf("%.40s", format.Plain(stage))), progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetPredictTime(false), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(50*time.Millisecond))
	}
	_ = p.bar.Set64(done) // a bar that cannot be drawn is no reason to stop
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
