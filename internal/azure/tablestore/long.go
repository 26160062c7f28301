package tablestore

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Bytes that are too long for a property are compressed, and stored in parts: Name_gz0, Name_gz1 and so on.
const (
	maxPropertyBytes = 64 << 10
	partBytes        = 60 << 10
	partInfix        = "_gz"
	maxParts         = 12 // of a row's 1 MiB, also in base64
)

var bytesType = reflect.TypeFor[[]byte]()

// Fits reports whether a row has room for a field with that data.
func Fits(data []byte) bool { return len(compress(data)) <= maxParts*partBytes }

func compress(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data) // a buffer cannot fail
	_ = w.Close()
	return packed.Bytes()
}

func appendLong(body []byte, name string, data []byte) []byte {
	for i, part := range slices.Collect(slices.Chunk(compress(data), partBytes)) {
		body = append(appendProperty(body, name+partInfix+strconv.Itoa(i), reflect.ValueOf(part)), ',')
	}
	return body[:len(body)-1]
}

// longValues collects the parts of a row's long fields, which come in any order.
type longValues map[string]*[maxParts]string

func (l *longValues) readOrSkip(decoder *jsontext.Decoder, property []byte) error {
	field, suffix, isPart := bytes.Cut(property, []byte(partInfix))
	if !isPart {
		return decoder.SkipValue()
	}
	name := string(field)
	number, err := strconv.ParseUint(string(suffix), 10, 8)
	if err != nil || number >= maxParts || decoder.PeekKind() != '"' {
		return decoder.SkipValue()
	}
	if *l == nil {
		*l = longValues{}
	}
	if (*l)[name] == nil {
		(*l)[name] = new([maxParts]string)
	}
	token, err := decoder.ReadToken()
	(*l)[name][number] = token.String()
	return err
}

func (l *longValues) fill(row reflect.Value, fields map[string][]int) error {
	for name, parts := range *l {
		if index := fields[name]; index != nil && row.FieldByIndex(index).Type() == bytesType {
			data, err := unpack(parts[:])
			if err != nil {
				return fmt.Errorf("property %s: %w", name, err)
			}
			row.FieldByIndex(index).SetBytes(data)
		}
	}
	return nil
}

// unpack notices a lost or changed part by gzip's checksum.
func unpack(parts []string) (_ []byte, err error) {
	var packed []byte
	for _, part := range parts {
		if packed, err = base64.StdEncoding.AppendDecode(packed, []byte(part)); err != nil {
			return nil, err
		}
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
