package delta

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// HoldsValues reports whether a file of the log shows values from a data file that wanted accepts:
// its statistics, its partition values, or the predicate that removed it. The file may be a commit,
// a compacted log, a checksum, a checkpoint or a sidecar. One that is damaged yields a [*Refusal].
func (l *Log) HoldsValues(ctx context.Context, file Object, wanted func(path string) bool) (bool, error) {
	accepts := func(spelled string) bool {
		name, _, err := l.root.resolve(spelled)
		return err != nil || wanted(name)
	}
	if strings.Contains(file.Name, ".parquet") {
		return l.parquetHoldsValues(ctx, file, accepts)
	}
	body, _, err := l.open(ctx, file.Name)
	if err != nil {
		return false, err
	}
	defer body.Close()
	source := &trackedReader{Reader: body}
	holds, err := jsonHoldsValues(source, accepts)
	return holds, readError(file.Name, source.failure, err)
}

// readError tells a failure of storage from damage to the file.
func readError(name string, storage, decoding error) error {
	if storage == nil && decoding != nil {
		return damaged(name, decoding)
	}
	return archived(name, storage)
}

// valuedAction is the part of an add, a remove or a cdc action that can show a value.
type valuedAction struct {
	Path            string             `json:"path"`
	Stats           string             `json:"stats"`
	PartitionValues map[string]*string `json:"partitionValues"`
}

func (a *valuedAction) hasValues() bool {
	return a.Stats != "" || len(a.PartitionValues) > 0 || spellsPartition(a.Path)
}

// spellsPartition reports whether a path has a folder named column=value. A remove may have no other values.
func spellsPartition(spelled string) bool {
	folder, _ := path.Split(spelled)
	return strings.Contains(folder, "=") || strings.Contains(strings.ToUpper(folder), "%3D")
}

// valuedLine is a line of a commit, or a whole checksum.
type valuedLine struct {
	Add        *valuedAction   `json:"add"`
	Remove     *valuedAction   `json:"remove"`
	CDC        *valuedAction   `json:"cdc"`
	AllFiles   []*valuedAction `json:"allFiles"`
	CommitInfo jsontext.Value  `json:"commitInfo"`
}

func jsonHoldsValues(source io.Reader, accepts func(spelled string) bool) (bool, error) {
	var removesWanted, hasPredicate bool
	for decoder := jsontext.NewDecoder(source, lenient); !removesWanted || !hasPredicate; {
		var line valuedLine
		if err := json.UnmarshalDecode(decoder, &line, lenient); errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		for _, action := range append(line.AllFiles, line.Add, line.Remove, line.CDC) {
			if action != nil && action.hasValues() && accepts(action.Path) {
				return true, nil
			}
		}
		removesWanted = removesWanted || line.Remove != nil && accepts(line.Remove.Path)
		hasPredicate = hasPredicate || quotesPredicate(line.CommitInfo)
	}
	return true, nil
}

func quotesPredicate(commitInfo jsontext.Value) bool {
	var info struct {
		Parameters struct {
			Predicate jsontext.Value `json:"predicate"`
		} `json:"operationParameters"`
	}
	_ = json.Unmarshal(commitInfo, &info, lenient) // it is free-form, and may be absent
	return predicateText(info.Parameters.Predicate) != ""
}

// predicateText is empty for a predicate that is absent or takes every row. Spark writes a list inside a string.
func predicateText(value jsontext.Value) string {
	text := strings.Trim(string(value), `[]"\`)
	if text == "true" || text == "null" {
		return ""
	}
	return text
}

func (l *Log) parquetHoldsValues(ctx context.Context, file Object, accepts func(spelled string) bool) (holds bool, _ error) {
	ranges := &rangeReader{size: file.Size, read: func(p []byte, offset int64) error { return l.store.ReadAt(ctx, file, p, offset) }}
	err := guarded(func() error {
		opened, err := openParquet(ranges, file.Size)
		for i := 0; err == nil && !holds && i < len(opened.RowGroups); i++ {
			cols := &columns{file: opened, group: &opened.RowGroups[i]}
			holds = groupHoldsValues(cols, "add", accepts) || groupHoldsValues(cols, "remove", accepts)
			err = cmp.Or(cols.err, ctx.Err())
		}
		return err
	})
	if failure := ranges.failure.Load(); failure != nil {
		return false, archived(file.Name, *failure)
	}
	return holds, readError(file.Name, ctx.Err(), err)
}

// groupHoldsValues takes all actions of a kind in a row group to have values if one of them has.
func groupHoldsValues(cols *columns, kind string, accepts func(spelled string) bool) bool {
	valueColumns := [][]string{{kind, "stats"}, {kind, "stats_parsed", anyName}, {kind, "partitionValues", anyName, "key"}}
	hasValues := slices.ContainsFunc(valueColumns, func(column []string) bool { return cols.open(column...).valid })
	for paths := cols.open(kind, "path"); paths.valid; {
		if spelled := paths.textAt(paths.position); (hasValues || spellsPartition(spelled)) && accepts(spelled) {
			return true
		}
	}
	return false
}
