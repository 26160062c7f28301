package tablestore

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The SDK's own entity type is a loose map that loses integer precision and time
// zones, so rows are structs and this file maps them to typed properties.
//
// The tag `stored` names a property, so Go names can change freely. A nested
// struct's tag is a prefix: "Live" around "Bytes" gives LiveBytes.
// Integers are Edm.Int64, times Edm.DateTime, and slices JSON in a string.
// So is a struct whose tag ends in ",json".

type property struct {
	name  string
	index []int
	// optional means that there is no value for its zero.
	optional bool
}

type schema struct {
	properties []property
	byName     map[string][]int
}

var (
	schemas  sync.Map // reflect.Type to *schema
	timeType = reflect.TypeFor[time.Time]()
)

func schemaOf(t reflect.Type) *schema {
	if cached, ok := schemas.Load(t); ok {
		s, _ := cached.(*schema)
		return s
	}
	s := &schema{byName: map[string][]int{}}
	s.collect(t, "", nil)
	schemas.Store(t, s)
	return s
}

func (s *schema) collect(t reflect.Type, prefix string, parent []int) {
	for field := range t.Fields() {
		tag, tagged := field.Tag.Lookup("stored")
		tag, whole := strings.CutSuffix(tag, ",json")
		name, index := prefix+tag, slices.Concat(parent, field.Index)
		switch {
		case !field.IsExported():
		case field.Anonymous:
			s.collect(field.Type, prefix, index)
		case !tagged:
			panic(fmt.Sprintf("tablestore: %v.%s has no stored tag", t, field.Name))
		case field.Type.Kind() == reflect.Struct && field.Type != timeType && !whole:
			s.collect(field.Type, name, index)
		default:
			if s.byName[name] != nil {
				panic("tablestore: two fields are both stored as " + name)
			}
			s.properties = append(s.properties, property{name, index, field.Type.Kind() == reflect.Pointer || field.Type == timeType})
			s.byName[name] = index
		}
	}
}

// Encode writes a struct's fields, leaving out those that are zero.
func Encode[Row any](row *Row) []byte { return encode(reflect.ValueOf(row).Elem(), false) }

// EncodeAll also writes zero numbers and empty strings, which filters need.
func EncodeAll[Row any](row *Row) []byte { return encode(reflect.ValueOf(row).Elem(), true) }

func encode(row reflect.Value, zeros bool) []byte {
	body := append(make([]byte, 0, 512), '{')
	for _, p := range schemaOf(row.Type()).properties {
		field := row.FieldByIndex(p.index)
		if (p.optional || !zeros) && field.IsZero() || field.Kind() == reflect.Slice && field.Len() == 0 {
			continue
		}
		if len(body) > 1 {
			body = append(body, ',')
		}
		if isBytes(field) && field.Len() > maxPropertyBytes {
			body = appendLong(body, p.name, field.Bytes())
		} else {
			body = appendProperty(body, p.name, reflect.Indirect(field))
		}
	}
	return append(body, '}')
}

func appendProperty(body []byte, name string, value reflect.Value) []byte {
	body, edmType := appendValue(append(append(append(body, '"'), name...), `":`...), value)
	if edmType != "" {
		body = append(append(append(body, `,"`...), name...), `@odata.type":"Edm.`...)
		body = append(append(body, edmType...), '"')
	}
	return body
}

// lastTime is the end of what Table Storage accepts.
var lastTime = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)

func appendValue(body []byte, field reflect.Value) (_ []byte, edmType string) {
	switch field.Kind() {
	case reflect.String:
		return appendText(body, field.String()), ""
	case reflect.Bool:
		return strconv.AppendBool(body, field.Bool()), ""
	case reflect.Int, reflect.Int64:
		return append(strconv.AppendInt(append(body, '"'), field.Int(), 10), '"'), "Int64"
	case reflect.Float64:
		return strconv.AppendFloat(body, field.Float(), 'g', -1, 64), "Double"
	default:
		if at, isTime := reflect.TypeAssert[time.Time](field); isTime {
			return append(appendTime(append(body, '"'), at), '"'), "DateTime"
		}
		if isBytes(field) {
			return append(base64.StdEncoding.AppendEncode(append(body, '"'), field.Bytes()), '"'), "Binary"
		}
		text, err := json.Marshal(field.Interface(), jsontext.AllowInvalidUTF8(true))
		if err != nil {
			panic(fmt.Sprintf("tablestore: %v cannot be stored: %v", field.Type(), err))
		}
		return appendText(body, string(text)), ""
	}
}

// appendTime writes seven decimals. Package time is fast only with its own layouts.
func appendTime(body []byte, at time.Time) []byte {
	if at.After(lastTime) {
		at = lastTime
	}
	body = at.UTC().AppendFormat(body, time.RFC3339)
	point := len(body) - len("Z")
	body = strconv.AppendInt(body[:point], int64(10_000_000+at.Nanosecond()/100), 10)
	body[point] = '.' // over the 1 that kept the leading zeros
	return append(body, 'Z')
}

func isBytes(field reflect.Value) bool {
	return field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Uint8
}

func appendText(body []byte, text string) []byte {
	body, _ = jsontext.AppendQuote(body, text) // bad UTF-8 becomes U+FFFD
	return body
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Decode reads a row. It skips unknown properties; after one of the wrong type
// it still fills the rest, and reports the fault.
func Decode[Row any](body []byte) (Row, error) {
	var row Row
	value := reflect.ValueOf(&row).Elem()
	fields := schemaOf(value.Type()).byName
	decoder, _ := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true))
	if _, err := decoder.ReadToken(); err != nil {
		return row, err
	}
	var fault error
	var long longValues
	for decoder.PeekKind() == '"' {
		name, err := decoder.ReadValue()
		if err != nil {
			return row, err
		}
		index := fields[string(name[1:len(name)-1])]
		if index == nil {
			if err := long.readOrSkip(decoder, name[1:len(name)-1]); err != nil {
				return row, err
			}
			continue
		}
		token, err := decoder.ReadToken()
		if err != nil {
			return row, err
		}
		if token.Kind() == 'n' {
			continue
		}
		if err := setValue(value.FieldByIndex(index), token.String()); err != nil {
			fault = fmt.Errorf("property %s: %w", decoder.StackPointer().LastToken(), err)
		}
	}
	if _, err := decoder.ReadToken(); err != nil {
		return row, err
	}
	return row, cmp.Or(fault, long.fill(value, fields))
}

func setValue(field reflect.Value, text string) error {
	switch field.Kind() {
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return setValue(field.Elem(), text)
	case reflect.String:
		field.SetString(text)
		return nil
	case reflect.Bool:
		truth, err := strconv.ParseBool(text)
		field.SetBool(truth)
		return err
	case reflect.Int, reflect.Int64:
		number, err := strconv.ParseInt(text, 10, 64)
		field.SetInt(number)
		return err
	case reflect.Float64:
		number, err := strconv.ParseFloat(text, 64)
		field.SetFloat(number)
		return err
	default:
		if target, isTime := reflect.TypeAssert[*time.Time](field.Addr()); isTime {
			at, err := time.Parse(time.RFC3339Nano, text)
			*target = at.UTC()
			return err
		}
		if isBytes(field) {
			data, err := base64.StdEncoding.DecodeString(text)
			field.SetBytes(data)
			return err
		}
		return json.Unmarshal([]byte(text), field.Addr().Interface())
	}
}
