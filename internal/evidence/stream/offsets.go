package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// maxOffsetsBytes is far above a real file, even one that lists thousands of Kafka partitions.
const maxOffsetsBytes = 16 << 20

// offset is where a batch ends in a Delta table.
type offset struct {
	Format  int    `json:"sourceVersion"`
	TableID string `json:"reservoirId"`
	Version *int64 `json:"reservoirVersion"`
	// Despite its name, the field has nothing to do with the option startingVersion.
	InInitialSnapshot bool `json:"isStartingVersion"`
}

// sourceKey follows one source from batch to batch: by its line in format v1, and by its name in v2.
type sourceKey struct{ source, tableID string }

func readOffsets(ctx context.Context, folder blobstore.Root, name string) (map[sourceKey]offset, error) {
	body, _, err := folder.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, maxOffsetsBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	if len(text) > maxOffsetsBytes {
		return nil, damage{fmt.Errorf("%s is over %d MiB, so Spark did not write it", name, maxOffsetsBytes>>20)}
	}
	offsets, err := parseOffsets(string(text))
	if err != nil {
		return nil, damage{fmt.Errorf("%s %w", name, err)}
	}
	return offsets, nil
}

// parseOffsets takes a line for the format, one of metadata, and one for each source.
func parseOffsets(text string) (map[sourceKey]offset, error) {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	format := strings.TrimSpace(lines[0])
	if format != "v1" && format != "v2" {
		return nil, fmt.Errorf("begins with %.20q, and only Spark's formats v1 and v2 are known", format)
	}
	if len(lines) < 3 {
		return nil, errors.New("is cut short: it names no source")
	}
	offsets := map[sourceKey]offset{}
	for i, line := range lines[2:] {
		source := strconv.Itoa(i)
		if format == "v2" {
			var named bool
			if source, line, named = cutName(line); !named {
				return nil, fmt.Errorf("has no source name on line %d", i+3)
			}
		}
		o, err := parseOffset(strings.TrimSpace(line))
		if err != nil {
			return nil, fmt.Errorf("is damaged on line %d: %w", i+3, err)
		}
		if o.TableID != "" {
			offsets[sourceKey{source, o.TableID}] = o
		}
	}
	return offsets, nil
}

// cutName splits "name:offset". The name may hold colons too, so a JSON offset is found by its brace.
func cutName(line string) (name, offset string, ok bool) {
	if name, rest, isJSON := strings.Cut(line, ":{"); isJSON && !strings.HasPrefix(line, "{") {
		return name, "{" + rest, true
	}
	name, offset, ok = strings.Cut(line, ":")
	return name, offset, ok && !strings.HasPrefix(line, "{")
}

// parseOffset returns the zero offset for a source that is not a Delta table, or has not started.
func parseOffset(line string) (offset, error) {
	if !strings.HasPrefix(line, "{") {
		return offset{}, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(line), &fields); err != nil {
		return offset{}, err
	}
	if fields["reservoirId"] == nil && fields["reservoirVersion"] == nil {
		return offset{}, nil
	}
	var o offset
	switch err := json.Unmarshal([]byte(line), &o); {
	case err != nil:
		return offset{}, err
	case o.Format > 3:
		return offset{}, fmt.Errorf("its sourceVersion is %d, and only those up to 3 are known", o.Format)
	case o.TableID == "" || o.Version == nil || *o.Version < 0:
		return offset{}, errors.New("it lacks the table's id or version")
	}
	return o, nil
}
