package delta

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lineParser parses the lines of a JSON file. Its buffers are reused for the next file.
type lineParser struct {
	buffer  []byte
	line    bytes.Buffer
	decoder jsontext.Decoder
	raw     rawAction
}

var lineParsers = sync.Pool{New: func() any { return &lineParser{buffer: make([]byte, 32<<10)} }}

func (p *lineParser) parse(line []byte, root *Location, into *content) error {
	switch isAdd, ok := scanFileAction(line, &p.raw); {
	case !ok:
		return p.decode(line, root, into)
	case isAdd:
		return root.add(&p.raw, extend(&into.adds))
	default:
		return root.remove(&p.raw, extend(&into.removes))
	}
}

// extend appends an empty action, and returns it.
func extend(actions *[]Action) *Action {
	*actions = append(*actions, Action{})
	return &(*actions)[len(*actions)-1]
}

// decode reads any line. It walks the JSON library's tokens because unmarshalling
// cannot refuse a repeated or malformed path while it tolerates such statistics.
func (p *lineParser) decode(line []byte, root *Location, into *content) error {
	p.line = *bytes.NewBuffer(line)
	p.decoder.Reset(&p.line, lenient)
	if p.decoder.PeekKind() != '{' {
		return errors.New("it is not a JSON object")
	}
	err := p.members(func(name []byte) error {
		switch string(name) {
		case "add":
			return p.fileAction(root.add, &into.adds)
		case "remove":
			return p.fileAction(root.remove, &into.removes)
		case "cdc":
			return p.fileAction(root.changeData, &into.changeData)
		case "metaData":
			return p.metadata(into)
		case "protocol":
			return p.protocol(into)
		case "sidecar":
			return p.sidecar(into)
		case "commitInfo":
			return p.commitInfo(&into.info)
		}
		return p.decoder.SkipValue()
	})
	if err == nil && p.decoder.InputOffset() != int64(len(line)) {
		return errors.New("text follows the action")
	}
	return err
}

// members visits the members of an object that are not null. Visit must consume
// the value, and may not keep name.
func (p *lineParser) members(visit func(name []byte) error) error {
	if open, err := p.decoder.ReadToken(); err != nil {
		return err
	} else if open.Kind() != '{' {
		return fmt.Errorf("%s is not an object", p.decoder.StackPointer())
	}
	var scratch [32]byte
	for p.decoder.PeekKind() == '"' {
		quoted, err := p.decoder.ReadValue()
		if err != nil {
			return err
		}
		name := append(scratch[:0], quoted[1:len(quoted)-1]...)
		if bytes.IndexByte(name, '\\') >= 0 {
			name, _ = jsontext.AppendUnquote(nil, quoted) // a name with bad UTF-8 is just unknown
		}
		if p.decoder.PeekKind() == 'n' {
			err = p.decoder.SkipValue()
		} else {
			err = visit(name)
		}
		if err != nil {
			return err
		}
	}
	_, err := p.decoder.ReadToken()
	return err
}

// text reads a string that may be given only once, and must be valid UTF-8.
func (p *lineParser) text(into *string) error {
	quoted, err := p.decoder.ReadValue()
	if err != nil {
		return err
	}
	if quoted.Kind() != '"' || *into != "" {
		return fmt.Errorf("%s is not one string", p.decoder.StackPointer())
	}
	var scratch [256]byte
	text, err := jsontext.AppendUnquote(scratch[:0], quoted)
	*into = string(text)
	return err
}

func (p *lineParser) integer(into *int64, given *bool) error {
	digits, err := p.decoder.ReadValue()
	if err != nil {
		return err
	}
	if *into, err = strconv.ParseInt(string(digits), 10, 64); err != nil || *given {
		return fmt.Errorf("%s is not one whole number", p.decoder.StackPointer())
	}
	*given = true
	return nil
}

// looseInteger reads a number that is not worth refusing a table for. It may be
// quoted or have a fraction, and anything else gives 0.
func looseInteger(value []byte) int64 {
	number, err := strconv.ParseFloat(string(bytes.Trim(value, `"`)), 64)
	if err == nil && math.Abs(number) < 1<<62 {
		return int64(number)
	}
	return 0
}

func (p *lineParser) fileAction(resolve func(*rawAction, *Action) error, into *[]Action) error {
	p.raw = rawAction{dataChange: true}
	raw := &p.raw
	var dated bool
	err := p.members(func(name []byte) error {
		switch string(name) {
		case "path":
			return p.text(&raw.path)
		case "size":
			return p.integer(&raw.size, &raw.hasSize)
		case "deletionTimestamp":
			return p.integer(&raw.removedAt, &dated)
		case "dataChange":
			raw.dataChange = p.decoder.PeekKind() != 'f'
		case "deletionVector":
			return p.vector(&raw.vector)
		}
		return p.decoder.SkipValue()
	})
	if err != nil {
		return err
	}
	return resolve(raw, extend(into))
}

func (p *lineParser) vector(into *vector) error {
	return p.members(func(name []byte) error {
		switch string(name) {
		case "storageType":
			return p.text(&into.storageType)
		case "pathOrInlineDv":
			return p.text(&into.place)
		case "offset":
			return p.integer(&into.offset, &into.hasOffset)
		case "cardinality":
			digits, err := p.decoder.ReadValue()
			into.cardinality = looseInteger(digits)
			return err
		}
		return p.decoder.SkipValue()
	})
}

// strictly decodes an action in which a repeated key would be ambiguous.
func strictly[T any](p *lineParser) (T, error) {
	var into T
	value, err := p.decoder.ReadValue()
	if err == nil {
		err = json.Unmarshal(value, &into, jsontext.AllowInvalidUTF8(true))
	}
	return into, err
}

func (p *lineParser) metadata(into *content) error {
	raw, err := strictly[struct {
		ID               string            `json:"id"`
		Name             jsontext.Value    `json:"name"`
		Schema           jsontext.Value    `json:"schemaString"`
		PartitionColumns []string          `json:"partitionColumns"`
		Configuration    map[string]string `json:"configuration"`
		CreatedTime      jsontext.Value    `json:"createdTime"`
	}](p)
	into.metadata = &Metadata{
		ID: raw.ID, PartitionColumns: raw.PartitionColumns, Properties: raw.Configuration,
		CreatedAt: createdAt(looseInteger(raw.CreatedTime)),
	}
	// Neither is worth refusing a table for.
	_ = json.Unmarshal(raw.Name, &into.metadata.Name)
	_ = json.Unmarshal(raw.Schema, &into.metadata.Schema)
	return err
}

func (p *lineParser) protocol(into *content) error {
	raw, err := strictly[struct {
		Reader         int64    `json:"minReaderVersion"`
		Writer         int64    `json:"minWriterVersion"`
		ReaderFeatures []string `json:"readerFeatures"`
		WriterFeatures []string `json:"writerFeatures"`
	}](p)
	into.protocol = &Protocol{raw.Reader, raw.Writer, raw.ReaderFeatures, raw.WriterFeatures}
	return err
}

func (p *lineParser) sidecar(into *content) error {
	raw, err := strictly[struct {
		Path string `json:"path"`
	}](p)
	into.sidecars = append(into.sidecars, raw.Path)
	return err
}

// label reads the start of a text that is only shown, and skips any other value.
func (p *lineParser) label(into *string) error {
	if p.decoder.PeekKind() != '"' {
		return p.decoder.SkipValue()
	}
	token, err := p.decoder.ReadToken()
	if err == nil {
		*into = fmt.Sprintf("%.100s", token.String())
	}
	return err
}

// commitInfo is free-form, so anything unexpected in it is skipped.
func (p *lineParser) commitInfo(into *commitInfo) error {
	if p.decoder.PeekKind() != '{' {
		return p.decoder.SkipValue()
	}
	return p.members(func(name []byte) error {
		switch kind := p.decoder.PeekKind(); {
		case string(name) == "operation":
			return p.label(&into.operation)
		case string(name) == "userName":
			return p.label(&into.userName)
		case string(name) == "userId":
			return p.label(&into.userID)
		case string(name) == "engineInfo", string(name) == "clientVersion" && into.engine == "":
			return p.label(&into.engine)
		case string(name) == "operationMetrics" && kind == '{':
			return p.members(func(name []byte) error {
				value, err := p.decoder.ReadValue()
				switch string(name) {
				case "numDeletedFiles":
					into.deletedFiles = max(looseInteger(value), 0)
				case "numTargetRowsDeleted", "num_target_rows_deleted":
					into.onlyUpserts = string(bytes.Trim(value, `"`)) == "0"
				}
				return err
			})
		case string(name) == "timestamp":
			value, err := p.decoder.ReadValue()
			into.writerMillis = looseInteger(value)
			return err
		case string(name) == "inCommitTimestamp" && kind == '0':
			return p.integer(&into.inCommitMillis, new(bool))
		case string(name) == "operationParameters" && kind == '{':
			return p.members(func(name []byte) error {
				if string(name) == "predicate" {
					value, err := p.decoder.ReadValue()
					into.predicate = predicateText(value)
					return err
				}
				if string(name) != "convertedFrom" || p.decoder.PeekKind() != '"' {
					return p.decoder.SkipValue()
				}
				token, err := p.decoder.ReadToken()
				into.convertedFrom = token.String()
				return err
			})
		}
		return p.decoder.SkipValue()
	})
}
