package catalog_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/catalog"
)

const (
	orders = "abfss://lake@acme.dfs.core.windows.net/sales/orders"
	events = "abfss://lake@acme.dfs.core.windows.net/web/événements"
	saved  = "table_catalog,table_schema,table_name,table_type,comment,storage_path\n" +
		"main,sales,orders,EXTERNAL,\"two\nlines\"," + orders + "\n" +
		"main,sales,recent,VIEW,,null\n" +
		"main,web,events,MANAGED,," + events + "\n"
)

func TestTheCSVIsReadAsPeopleSaveIt(t *testing.T) {
	want := []catalog.Table{
		{Name: "main.sales.orders", Location: orders, Type: "EXTERNAL"}, {Name: "main.sales.recent", Type: "VIEW"}, {Name: "main.web.events", Location: events, Type: "MANAGED"},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(saved, ",", "\t"))
	header, rows, _ := strings.Cut(saved, "\n")
	for name, text := range map[string]string{
		"plain":              saved,
		"Windows":            "\ufeff" + strings.ReplaceAll(saved, "\n", "\r\n"),
		"old Mac":            strings.ReplaceAll(saved, "\n", "\r"),
		"semicolons":         "sep=;\n" + strings.ReplaceAll(saved, ",", ";"),
		"Unicode text":       utf16,
		"title and footer":   "Tables of \"prod\",,\n\n" + saved + ",,,,,\n3 rows\n",
		"headings in words":  strings.ToUpper(strings.ReplaceAll(header, "_", " ")) + "\n" + rows,
		"spaces":             strings.ReplaceAll(saved, ",", ", "),
		"two files, joined":  strings.Replace(saved, "main,web", "\ufeff"+header+"\nmain,web", 1),
		"a type, lower case": strings.Replace(saved, "MANAGED", "Managed", 1),
	} {
		got, err := catalog.ReadCSV(strings.NewReader(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestDescribeDetailIsACatalog(t *testing.T) {
	got, err := catalog.ReadCSV(strings.NewReader("format,id,name,location,properties\n" +
		"delta,1,spark_catalog.sales.`orders`," + orders + ",\"{\"\"a\"\":\"\"1\"\",\"\"b\"\":\"\"2\"\"}\"\n" +
		"delta,2,null," + events + ",{}\n" +
		"delta,2,delta.`" + events + "`," + events + ",{}\n"))
	if diff := cmp.Diff([]catalog.Table{{Name: "spark_catalog.sales.orders", Location: orders}}, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestACSVThatWouldBeMisreadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "no header",
		"main,sales,orders," + orders:     "no header",
		saved + "a,b,c,MANAGED,x,y,z\n":   "line 6: it has 7 cells",
		"\n" + saved + "a,b,c,,\"x,y\n":   "line 7:",
		saved + "a,b,c,,,abfss://x/\xe9":  "line 6: it is not UTF-8",
		saved + "a,b,c,,,abfss:/lake/x\n": "line 6: \"abfss:/lake/x\" is not a table address",
		saved + ",,c,MANAGED,," + orders:  "line 6: it has a storage_path",
	} {
		if _, err := catalog.ReadCSV(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAnEndingMustFitOneStoredTable(t *testing.T) {
	tables := []catalog.Table{
		{Name: "main.sales.orders", Location: orders}, {Name: "main.presales.orders", Location: events}, {Name: "dev.sales.orders"},
		{Name: "a.b.twice", Location: orders}, {Name: "a.b.twice", Location: events}, {Name: "a.c.alias", Location: orders}, {Name: "a.d.alias", Location: orders + "/"},
	}
	for text, want := range map[string]string{
		"main.sales.orders": orders, "`Sales`.`Orders`": orders, "presales.orders": events, "alias": orders,
		"orders": "fits 2 tables (main.presales.orders, main.sales.orders)", "ders": "has no table", "dev.sales.orders": "may be a view", "twice": "at 2 locations",
	} {
		ending, isName := catalog.ParseEnding(text)
		table, err := ending.One(ending.Among(tables))
		if !isName || table.Location != want && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, %v; want %s", text, table, err, want)
		}
	}
	for _, text := range []string{"lake/a.b", orders, ".", "..", "a..b", "a.b.c.d", "lake*", `C:\a.b`, ""} {
		if _, isName := catalog.ParseEnding(text); isName {
			t.Errorf("%q passes for a name", text)
		}
	}
}

func TestPlaces(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.MkdirAll("here/names.csv", 0o700); err != nil {
		t.Fatal(err)
	}
	const api, workspace = "/api/2.1/unity-catalog", "adb-1.2.azuredatabricks.net"
	for text, want := range map[string]catalog.Place{
		" ":                                    {},
		workspace:                              {Server: "https://" + workspace + api},
		"https://" + workspace + "/browse?o=1": {Server: "https://" + workspace + api},
		"http://unity:8080/":                   {Server: "http://unity:8080" + api},
		"https://gateway/uc" + api + "/":       {Server: "https://gateway/uc" + api},
		"names.csv":                            {Local: "names.csv"},
		"here/names.csv":                       {Local: "here/names.csv"},
		"lake/names.csv":                       {Blob: address.Of("", "lake/names.csv")},
		"abfss://lake@acme.dfs.core.windows.net/n":   {Blob: address.Of("acme", "lake/n")},
		"https://acme.blob.core.windows.net/lake/n":  {Blob: address.Of("acme", "lake/n")},
		"http://127.0.0.1:1/devstoreaccount1/lake/n": {Blob: address.Of(auth.DevelopmentAccount, "lake/n")},
	} {
		if got, err := catalog.ParsePlace(text, []auth.Account{auth.Development(1)}); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"https://user:" + token + "@unity", "s3://bucket/" + token, "https://"} {
		if _, err := catalog.ParsePlace(text, nil); err == nil || strings.Contains(err.Error(), token) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func BenchmarkFindInAFileOf50000(b *testing.B) {
	text := []byte("table_catalog,table_schema,table_name,table_type,storage_path\n")
	for _, table := range numbered(50_000) {
		text = fmt.Appendf(text, "%s,%s,%s\n", strings.ReplaceAll(table.Name, ".", ","), table.Type, table.Location)
	}
	name := filepath.Join(b.TempDir(), "tables.csv")
	if err := os.WriteFile(name, text, 0o600); err != nil {
		b.Fatal(err)
	}
	source := open(b, name)
	for b.Loop() {
		if found, err := source.Find(b.Context(), "t49999"); len(found) != 1 {
			b.Fatal(found, err)
		}
	}
}
