package planfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"

	"github.com/go-json-experiment/json"

	"github.com/deltaledger/deltaledger/internal/address"
)

// ErrDamaged matches the error of a file that is not a whole plan.
var ErrDamaged = errors.New("make a new one with `deltaledger plan`")

func damaged(layout string, args ...any) error {
	return fmt.Errorf("%s; %w", fmt.Sprintf(layout, args...), ErrDamaged)
}

// Plan is a plan that has been checked from its first line to its last. Its files stay on disk.
type Plan struct {
	Header
	Trailer
	Sections []Section

	file io.ReaderAt
}

// lines reads a stretch of a plan. An editor or Git may have added carriage returns, blank lines or a byte-order mark.
type lines struct {
	reader     *bufio.Reader
	number     int
	start, end int64 // of the line that was read last
}

func newLines(file io.ReaderAt, start, end int64) *lines {
	const longestLine = 64 << 10
	return &lines{reader: bufio.NewReaderSize(io.NewSectionReader(file, start, end-start), longestLine), end: start}
}

// next returns a line that is valid until the next call, or nil at the end.
func (l *lines) next() ([]byte, error) {
	for {
		raw, err := l.reader.ReadSlice('\n')
		l.number, l.start, l.end = l.number+1, l.end, l.end+int64(len(raw))
		line := bytes.TrimSpace(bytes.TrimPrefix(raw, []byte("\ufeff")))
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return nil, damaged("line %d is too long for a plan's", l.number)
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case len(line) > 0:
			return line, nil
		case errors.Is(err, io.EOF):
			return nil, nil
		}
	}
}

func addLine(sum hash.Hash, line []byte) {
	sum.Write(line)
	sum.Write([]byte{'\n'})
}

var strict = json.RejectUnknownMembers(true)

// Read checks a whole plan.
func Read(file io.ReaderAt) (*Plan, error) {
	plan, in, digest := &Plan{file: file}, newLines(file, 0, math.MaxInt64), sha256.New()
	line, err := in.next()
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(line, &plan.Header) != nil || plan.Format == 0 {
		return nil, damaged("it does not begin as a plan does, in the file that --out writes")
	}
	if plan.Format != format || json.Unmarshal(line, &plan.Header, strict) != nil {
		return nil, damaged("its first line was changed, or another release of deltaledger wrote it")
	}
	addLine(digest, line)

	var sum Trailer
	sectionSum := sha256.New()
	for {
		line, err := in.next()
		if err != nil {
			return nil, err
		}
		if line == nil {
			return nil, damaged("it ends before its digest, so it was cut short")
		}
		if bytes.HasPrefix(line, []byte(`{"PlannedFiles"`)) && json.Unmarshal(line, &plan.Trailer, strict) == nil {
			break
		}
		var f File
		if json.Unmarshal(line, &f, strict) != nil {
			return nil, damaged("line %d is damaged", in.number)
		}
		table, last := address.Of(f.Account, f.Table), len(plan.Sections)-1
		if last < 0 || plan.Sections[last].Table != table {
			if !table.Valid() || last >= 0 && address.Compare(plan.Sections[last].Table, table) > 0 {
				return nil, damaged("line %d is damaged or out of order", in.number)
			}
			plan.Sections = append(plan.Sections, Section{Table: table, start: in.start})
			sectionSum.Reset()
		}
		addLine(digest, line)
		addLine(sectionSum, line)
		section := &plan.Sections[len(plan.Sections)-1]
		section.Files, section.Bytes, section.end = section.Files+1, section.Bytes+f.Bytes, in.end
		sectionSum.Sum(section.sum[:0])
		sum.PlannedFiles, sum.PlannedBytes = sum.PlannedFiles+1, sum.PlannedBytes+f.Bytes
	}
	if sum.Digest = hex.EncodeToString(digest.Sum(nil)); sum != plan.Trailer {
		return nil, damaged("its lines do not match its digest, so it was changed after it was made")
	}
	if line, err = in.next(); line != nil {
		return nil, damaged("line %d follows its digest", in.number)
	}
	return plan, err
}

// Each visits a section's files. It fails, after the last of them, if they are not those that Read checked.
func (p *Plan) Each(section Section, visit func(File) error) error {
	in, sum := newLines(p.file, section.start, section.end), sha256.New()
	for {
		line, err := in.next()
		if err != nil {
			return err
		}
		var f File
		if line == nil || json.Unmarshal(line, &f) != nil {
			break
		}
		addLine(sum, line)
		if err := visit(f); err != nil {
			return err
		}
	}
	if !bytes.Equal(sum.Sum(nil), section.sum[:]) {
		return damaged("the plan changed while it was being applied")
	}
	return nil
}

// Set returns a section's files.
func (p *Plan) Set(section Section) (Set, error) {
	set := make(Set, section.Files)
	err := p.Each(section, func(f File) error {
		set[keyOf(f.Path)] = contentOf(f.Bytes, f.ETag)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return set, nil
}
