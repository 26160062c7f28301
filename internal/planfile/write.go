package planfile

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deltaledger/deltaledger/internal/address"
)

// runFiles is how many files a table holds in memory before they are sorted and spooled.
const runFiles = 50_000

// Writer gathers the files of many tables at once, in a temporary file, and then merges them into a plan.
type Writer struct {
	mu     sync.Mutex
	spool  *os.File
	size   int64
	tables []*TableWriter
}

// NewWriter spools in dir, or if that is empty in the system's temporary folder.
func NewWriter(dir string) (*Writer, error) {
	spool, err := os.CreateTemp(dir, ".deltaledger-plan-*")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(spool.Name()) // so that a killed process leaves nothing; Windows refuses, and Close tries again
	return &Writer{spool: spool}, nil
}

// Close removes the temporary file.
func (w *Writer) Close() {
	_ = w.spool.Close()
	_ = os.Remove(w.spool.Name())
}

// TableWriter takes one table's files, from one goroutine.
type TableWriter struct {
	writer  *Writer
	table   address.Table
	pending []File
	runs    []*io.SectionReader
	err     error
}

// Table starts a table. It is in the plan only once it is committed.
func (w *Writer) Table(table address.Table) *TableWriter {
	return &TableWriter{writer: w, table: table}
}

// Add takes a file, whose Account and Table may be left out. Of several with one path, one is kept.
func (t *TableWriter) Add(file File) {
	if t.pending = append(t.pending, file); len(t.pending) == runFiles {
		t.flush()
	}
}

func (t *TableWriter) flush() {
	files, w := t.pending, t.writer
	if t.pending = nil; len(files) == 0 || t.err != nil {
		return
	}
	slices.SortFunc(files, func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
	w.mu.Lock()
	defer w.mu.Unlock()
	out := bufio.NewWriter(w.spool)
	encoder := gob.NewEncoder(out)
	for i := range files {
		t.err = cmp.Or(t.err, encoder.Encode(&files[i]))
	}
	t.err = cmp.Or(t.err, out.Flush())
	end, err := w.spool.Seek(0, io.SeekCurrent)
	t.runs, t.err, w.size = append(t.runs, io.NewSectionReader(w.spool, w.size, end-w.size)), cmp.Or(t.err, err), end
}

// Commit puts the table in the plan.
func (t *TableWriter) Commit() error {
	if t.flush(); t.err != nil {
		return fmt.Errorf("write the plan: %w", t.err)
	}
	t.writer.mu.Lock()
	defer t.writer.mu.Unlock()
	t.writer.tables = append(t.writer.tables, t)
	return nil
}

// merge visits the files of all runs in the order of their paths.
func (t *TableWriter) merge(visit func(File) error) error {
	type cursor struct {
		*gob.Decoder
		file File
	}
	var open []*cursor
	advance := func(c *cursor) error {
		c.file = File{}
		err := c.Decode(&c.file)
		if errors.Is(err, io.EOF) {
			open = slices.DeleteFunc(open, func(other *cursor) bool { return other == c })
			return nil
		}
		return err
	}
	for _, run := range t.runs {
		open = append(open, &cursor{Decoder: gob.NewDecoder(run)})
		if err := advance(open[len(open)-1]); err != nil {
			return err
		}
	}
	for last := ""; len(open) > 0; {
		first := slices.MinFunc(open, func(a, b *cursor) int { return cmp.Compare(a.file.Path, b.file.Path) })
		if first.file.Path != last {
			if err := visit(first.file); err != nil {
				return err
			}
		}
		last = first.file.Path
		if err := advance(first); err != nil {
			return err
		}
	}
	return nil
}

// Finish writes the plan of the committed tables, and returns a section for each that has a file.
func (w *Writer) Finish(to io.Writer, header Header) (sections []Section, trailer Trailer, _ error) {
	digest := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(to, digest), 1<<20)
	encoder := jsontext.NewEncoder(out)
	header.Format = format
	if err := json.MarshalEncode(encoder, &header); err != nil {
		return nil, trailer, err
	}
	slices.SortFunc(w.tables, func(a, b *TableWriter) int { return address.Compare(a.table, b.table) })
	for _, t := range w.tables {
		section, name := Section{Table: t.table}, t.table.String()
		err := t.merge(func(file File) error {
			file.Account, file.Table = t.table.Account, name
			section.Files, section.Bytes = section.Files+1, section.Bytes+file.Bytes
			return json.MarshalEncode(encoder, &file)
		})
		if err != nil {
			return nil, trailer, err
		}
		if section.Files > 0 {
			sections = append(sections, section)
		}
		trailer.PlannedFiles, trailer.PlannedBytes = trailer.PlannedFiles+section.Files, trailer.PlannedBytes+section.Bytes
	}
	if err := out.Flush(); err != nil {
		return nil, trailer, err
	}
	trailer.Digest = hex.EncodeToString(digest.Sum(nil))
	return sections, trailer, json.MarshalEncode(jsontext.NewEncoder(to), &trailer)
}
