package past

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/deltaledger/deltaledger/delta"
)

// dataType is a type in a table's schema. The whole schema is a struct.
type dataType struct {
	Kind              string    `json:"type"`
	Fields            []field   `json:"fields"`
	Element           *dataType `json:"elementType"`
	Key               *dataType `json:"keyType"`
	Value             *dataType `json:"valueType"`
	ContainsNull      bool      `json:"containsNull"`
	ValueContainsNull bool      `json:"valueContainsNull"`
}

type field struct {
	Name     string   `json:"name"`
	Type     dataType `json:"type"`
	Nullable bool     `json:"nullable"`
	Mapping  struct {
		ID           int    `json:"delta.columnMapping.id"`
		PhysicalName string `json:"delta.columnMapping.physicalName"`
	} `json:"metadata"`
}

// UnmarshalJSON reads a primitive type from its name, and any other from an object.
func (t *dataType) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &t.Kind)
	}
	type object dataType
	return json.Unmarshal(text, (*object)(t))
}

// storedName is what data files call the field.
func (f *field) storedName() string { return cmp.Or(f.Mapping.PhysicalName, f.Name) }

// schemaOf has no fields if the schema does not parse.
func schemaOf(metadata *delta.Metadata) *dataType {
	schema := new(dataType)
	if json.Unmarshal([]byte(metadata.Schema), schema) != nil {
		return new(dataType)
	}
	return schema
}

func mapsColumns(metadata *delta.Metadata) bool {
	mode := strings.ToLower(metadata.Properties["delta.columnMapping.mode"])
	return mode == "name" || mode == "id"
}

// columns maps the stored path of each field, at any depth, to the name that people know it by.
func (t *dataType) columns() map[string]string {
	names := map[string]string{}
	for _, f := range t.Fields {
		names[f.storedName()] = f.Name
		for stored, name := range f.Type.columns() {
			names[f.storedName()+"."+stored] = f.Name + "." + name
		}
	}
	for part, inner := range map[string]*dataType{"element": t.Element, "key": t.Key, "value": t.Value} {
		if inner == nil {
			continue
		}
		for stored, name := range inner.columns() {
			names[part+"."+stored] = part + "." + name
		}
	}
	return names
}

// columnNames are those of the top level, in lower case.
func columnNames(metadata *delta.Metadata) map[string]bool {
	names := map[string]bool{}
	for _, f := range schemaOf(metadata).Fields {
		names[strings.ToLower(f.Name)] = true
	}
	return names
}

// hasLostColumns reports whether more column ids were given out than the schema has columns.
func hasLostColumns(metadata *delta.Metadata) bool {
	given, _ := strconv.Atoi(metadata.Properties["delta.columnMapping.maxColumnId"])
	return given > len(schemaOf(metadata).columns())
}

// reads reports whether rows of an old type can be read as this one. Like Spark, it allows
// only new fields and new nulls.
func (t *dataType) reads(old *dataType) bool {
	if t == nil || old == nil {
		return t == old
	}
	for _, was := range old.Fields {
		stays := func(f field) bool {
			sameColumn := f.Name == was.Name && f.storedName() == was.storedName()
			return sameColumn && (f.Nullable || !was.Nullable) && f.Type.reads(&was.Type)
		}
		if !slices.ContainsFunc(t.Fields, stays) {
			return false
		}
	}
	allowsNulls := (t.ContainsNull || !old.ContainsNull) && (t.ValueContainsNull || !old.ValueContainsNull)
	sameInside := t.Element.reads(old.Element) && t.Key.reads(old.Key) && t.Value.reads(old.Value)
	return old.Kind == "void" || t.Kind == old.Kind && allowsNulls && sameInside
}

// widenings are the other types as which Spark's Parquet reader can give a column.
var widenings = map[string][]string{
	"byte": {"short", "integer", "long", "double"}, "short": {"integer", "long", "double"}, "integer": {"long", "double"},
	"float": {"double"}, "date": {"timestamp_ntz"},
}

// decodes reports whether a Parquet file of an old type can be opened as this one. That asks
// less than [dataType.reads]: only the columns that both have must fit.
func (t *dataType) decodes(old *dataType) bool {
	if t == nil || old == nil {
		return t == old
	}
	for _, was := range old.Fields {
		clashes := func(f field) bool {
			return strings.EqualFold(f.storedName(), was.storedName()) && !f.Type.decodes(&was.Type)
		}
		if slices.ContainsFunc(t.Fields, clashes) {
			return false
		}
	}
	fits := t.Kind == old.Kind || slices.Contains(widenings[old.Kind], t.Kind) || fitsDecimal(old.Kind, t.Kind)
	return fits && t.Element.decodes(old.Element) && t.Key.decodes(old.Key) && t.Value.decodes(old.Value)
}

// fitsDecimal reports whether every value of the old kind is one of a decimal kind.
func fitsDecimal(old, kind string) bool {
	asDecimal := map[string]string{"byte": "decimal(10,0)", "short": "decimal(10,0)", "integer": "decimal(10,0)", "long": "decimal(20,0)"}
	var oldPrecision, oldScale, precision, scale int
	_, err := fmt.Sscanf(cmp.Or(asDecimal[old], old)+kind, "decimal(%d,%d)decimal(%d,%d)", &oldPrecision, &oldScale, &precision, &scale)
	return err == nil && scale >= oldScale && precision-scale >= oldPrecision-oldScale
}
