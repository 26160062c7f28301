package delta

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxLineBytes leaves room for the widest schemas and their statistics.
const maxLineBytes = 64 << 20

// lenient tolerates the bad UTF-8 and repeated keys that writers put in statistics.
// Paths and sizes are checked separately.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// content is the actions of a commit, or of some rows of a checkpoint.
type content struct {
	adds, removes, changeData []Action
	metadata                  *Metadata
	protocol                  *Protocol
	sidecars                  []string
	info                      commitInfo
	usual                     []*fileBlock // further adds
	rows                      int64        // the number that a Parquet footer announces, sent ahead of them
}

// commitInfo is what matters here of a commitInfo action.
type commitInfo struct {
	operation      string
	inCommitMillis int64
	writerMillis   int64
	onlyUpserts    bool
	predicate      string
	convertedFrom  string

	userName, userID, engine string
	deletedFiles             int64
}

// partActions is the number of file actions in one part of a large JSON file.
const partActions = 20_000

// trackedReader remembers a storage failure, so that it is not reported as a damaged file.
type trackedReader struct {
	io.Reader
	failure error
}

func (r *trackedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.failure = err
	}
	return n, err
}

func (l *Log) open(ctx context.Context, name string) (io.ReadCloser, Object, error) {
	body, file, err := l.store.Open(ctx, name)
	return body, file, archived(name, err)
}

// readJSON parses a commit or a JSON checkpoint. If spill is not nil, it receives
// the actions of a large file in parts, and only the last part is returned.
func (l *Log) readJSON(ctx context.Context, name string, body io.Reader, spill func(*content)) (*content, error) {
	source := &trackedReader{Reader: body}
	parsed, err := parseLines(ctx, source, &l.root, spill)
	switch {
	case source.failure != nil:
		return nil, archived(name, fmt.Errorf("read %s: %w", name, source.failure))
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, damaged(name, err)
	}
	return parsed, nil
}

func parseLines(ctx context.Context, source io.Reader, root *Location, spill func(*content)) (*content, error) {
	p, _ := lineParsers.Get().(*lineParser)
	defer lineParsers.Put(p)
	lines := bufio.NewScanner(source)
	lines.Buffer(p.buffer, maxLineBytes)

	parsed, actions, number := new(content), 0, 0
	for lines.Scan() {
		number++
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		actions++
		if spill != nil && len(parsed.adds)+len(parsed.removes)+len(parsed.changeData) >= partActions {
			full := parsed
			parsed = &content{info: full.info}
			if spill(full); ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		if err := p.parse(line, root, parsed); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is longer than %d MiB", number+1, maxLineBytes>>20)
	} else if err != nil {
		return nil, err
	}
	if actions == 0 {
		return nil, errors.New("it is empty")
	}
	return parsed, nil
}
