package ledger

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// fill gives every field a value, so that the encoder leaves none out.
func fill(v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1, 0)))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				fill(field)
			}
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	}
}

// propertiesOf lists "row name type" for each property that is written.
func propertiesOf[Row any](t *testing.T, row string) (lines []string) {
	var value Row
	fill(reflect.ValueOf(&value).Elem())
	var stored map[string]json.RawMessage
	if err := json.Unmarshal(tablestore.EncodeAll(&value), &stored); err != nil {
		t.Fatal(err)
	}
	for name, raw := range stored {
		kind := "String"
		if edm := stored[name+"@odata.type"]; edm != nil {
			kind = strings.TrimPrefix(strings.Trim(string(edm), `"`), "Edm.")
		} else if raw[0] != '"' {
			kind = "Boolean"
		}
		if !strings.Contains(name, "@") {
			lines = append(lines, fmt.Sprint(row, " ", name, " ", kind))
		}
	}
	return lines
}

func TestStoredPropertiesAreThoseOfTheGoldenList(t *testing.T) {
	lines := slices.Concat(
		propertiesOf[schema.Totals](t, "totals"), propertiesOf[schema.File](t, "file"), propertiesOf[Summary](t, "summary"),
		propertiesOf[auditRow](t, "audit"), propertiesOf[historyRow](t, "history"), propertiesOf[schema.Chunk](t, "chunk"),
		propertiesOf[schema.Registration](t, "registration"), propertiesOf[schema.ScanProgress](t, "scan"),
		propertiesOf[schema.Discovery](t, "discovery"), propertiesOf[schema.Run](t, "run"),
		propertiesOf[schema.Order](t, "order"), propertiesOf[schema.Identity](t, "identity"),
		propertiesOf[schema.StreamState](t, "stream"),
		propertiesOf[schema.Search](t, "search"), propertiesOf[schema.FoundTable](t, "found"), propertiesOf[schema.FoundStream](t, "foundstream"),
		propertiesOf[address.Table](t, "ruled"),
	)
	slices.Sort(lines)
	path := filepath.Join("testdata", "format3.properties")
	golden, _ := os.ReadFile(path)
	if got := strings.Join(lines, "\n") + "\n"; got != string(golden) {
		written := filepath.Join(os.TempDir(), filepath.Base(path))
		t.Errorf("the properties differ from %s; they are now as in %s (%v)", path, written, os.WriteFile(written, []byte(got), 0o600))
	}
}

// A retired property is no longer written, and its name is never used again.
func TestEveryReleasedPropertyIsKeptOrRetired(t *testing.T) {
	read := func(name string) []string {
		text, err := os.ReadFile(filepath.Join("testdata", name+".properties"))
		if err != nil {
			t.Fatal(err)
		}
		return slices.Collect(strings.Lines(string(text)))
	}
	current, retired := read("format3"), read("retired")
	for _, line := range slices.Concat(read("format1"), read("format2")) {
		name := line[:strings.LastIndexByte(line, ' ')+1]
		reused := slices.ContainsFunc(current, func(other string) bool { return strings.HasPrefix(other, name) })
		if isRetired := slices.Contains(retired, line); isRetired && reused || !isRetired && !slices.Contains(current, line) {
			t.Errorf("%s must be either kept as it was, or retired", name)
		}
	}
}

func TestTheTotalsStaySmall(t *testing.T) {
	if count := len(propertiesOf[schema.Totals](t, "totals")); count > 130 {
		t.Errorf("the totals have %d properties, and may have 130", count)
	}
}

// A list is stored as JSON, so the field names of its elements are format too.
func TestUsesAreStoredAsReleased(t *testing.T) {
	var file schema.File
	file.Uses = []delta.Use{{Key: 1, Size: 2}}
	if got, want := string(tablestore.Encode(&file)), `{"Uses":"[{\"Key\":1,\"Size\":2}]"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
