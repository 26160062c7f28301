package settings

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/schema"
)

const development = "UseDevelopmentStorage=true"

// load reads env and a local.settings.json, with nothing else set.
func load(t *testing.T, file string, env ...string) (*Settings, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, name := range []string{"LAKE_STORAGE", "LEDGER_STORAGE", "AzureWebJobsStorage", "VACUUM_MODE", "VACUUM_INTERVAL", "URL"} {
		t.Setenv(name, "") // so that it is restored
		if err := os.Unsetenv(name); err != nil {
			t.Fatal(err)
		}
	}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	if file != "" {
		if err := os.WriteFile(localFile, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	text, err := Read()
	if err != nil {
		return nil, err
	}
	return text.Parse(Everything)
}

func TestDefaultsAreSafe(t *testing.T) {
	s, err := load(t, "", "LAKE_STORAGE="+development, "AzureWebJobsStorage="+development)
	if err != nil {
		t.Fatal(err)
	}
	if fmt.Sprint(s.VacuumSettings.Mode, " ", s.VacuumSettings.Floor, s.VacuumSettings.Grace, s.VacuumSettings.Interval) != "dry-run 168h0m0s 168h0m0s 1h0m0s" || s.RelistInterval != 24*time.Hour || s.LedgerTable != "DeltaLedger" ||
		s.Lake[0] != auth.Development(10000) || s.Ledger != auth.Development(10002) {
		t.Errorf("got %+v", s)
	}
	if text := fmt.Sprintf("%v %+v %#v", s, s, s); strings.Contains(text, auth.DevelopmentKey) {
		t.Error("the settings print their key")
	}
}

func TestStorageForms(t *testing.T) {
	const lakes = "LAKE_STORAGE=https://one.dfs.core.windows.net/, https://two.blob.core.windows.net"
	for want, env := range map[string]string{
		"host https://host.table.core.windows.net true":       "AzureWebJobsStorage__accountName=host",
		"host https://host.table.core.chinacloudapi.cn true":  "AzureWebJobsStorage__tableServiceUri=https://host.table.core.chinacloudapi.cn/",
		"host https://host.table.core.usgovcloudapi.net true": "AzureWebJobsStorage__blobServiceUri=https://host.blob.core.usgovcloudapi.net/",
		"host https://host.z7.table.storage.azure.net true":   "AzureWebJobsStorage__queueServiceUri=https://host.z7.queue.storage.azure.net",
		"cn https://cn.table.core.chinacloudapi.cn false":     "LEDGER_STORAGE=AccountName=cn;AccountKey=a2V5;EndpointSuffix=core.chinacloudapi.cn",
		"keyed https://keyed.table.core.windows.net false":    "LEDGER_STORAGE=DefaultEndpointsProtocol=https;AccountName=keyed;AccountKey=a2V5;",
		"sas https://sas.table.core.windows.net false":        "LEDGER_STORAGE=TableEndpoint=https://sas.table.core.windows.net/;SharedAccessSignature=sv=1&sig=x",
	} {
		t.Run(want, func(t *testing.T) {
			s, err := load(t, "", lakes, env, "DISCOVER_PREFIXES=lake/a, abfss://raw@two.dfs.core.windows.net/")
			if err != nil {
				t.Fatal(err)
			}
			if got := fmt.Sprint(s.Ledger.Name, " ", s.Ledger.Endpoint, " ", s.Ledger.UsesEntra()); got != want {
				t.Errorf("the ledger is %s", got)
			}
			if len(s.Lake) != 2 || s.Lake[0].Endpoint != "https://one.blob.core.windows.net" || len(s.Discover) != 3 || s.Discover[2] != address.Of("two", "raw") {
				t.Errorf("got %v and %#v", s.Lake, s.Discover)
			}
		})
	}
}

func TestABadSettingGetsOneLineAndNoSecret(t *testing.T) {
	for env, says := range map[string]string{
		"LAKE_STORAGE=": "LAKE_STORAGE: it is not set",
		"LAKE_STORAGE=AccountName=a;AccountKey=SECRET!":                  "LAKE_STORAGE: its AccountKey is not base64",
		"LAKE_STORAGE=SECRET":                                            "LAKE_STORAGE: it is neither",
		"LAKE_STORAGE=https://a.blob.core.windows.net/lake?sig=SECRET":   "must end at the account",
		"LEDGER_STORAGE=https://a.blob.core.windows.net/?sig=SECRET":     "not the account's table service",
		"AzureWebJobsStorage=AccountKey=SECRET":                          "AzureWebJobsStorage: the connection string has no AccountName",
		"AzureWebJobsStorage=":                                           "neither it nor AzureWebJobsStorage",
		"VACUUM_MODE=destroy":                                            `VACUUM_MODE is "destroy": use dry-run, delete or publish`,
		"VACUUM_MODE=publish":                                            "VACUUM_TOPIC_ENDPOINT",
		"VACUUM_MIN_RETENTION=7":                                         `VACUUM_MIN_RETENTION is "7": write a duration`,
		"VACUUM_ORPHAN_GRACE=-1h":                                        "VACUUM_ORPHAN_GRACE",
		"RELIST_INTERVAL=0":                                              "more than zero",
		"LEDGER_TABLE=delta-ledger":                                      "letters and digits",
		"STORAGE_PRICE_PER_GB=0,02":                                      "such as 0.02",
		"STORAGE_PRICE_PER_GB_COLD=-1":                                   `STORAGE_PRICE_PER_GB_COLD is "-1"`,
		"VACUUM_SEARCH=maybe":                                            "use true or false",
		"STREAM_GRACE=30":                                                "write a duration",
		"STORAGE_API_VERSION=latest":                                     "such as 2025-11-05",
		"STORAGE_API_VERSION=2019-02-02":                                 "from 2020-10-02 on",
		"VACUUM_EXCLUDE=https://a.blob.core.windows.net/lake?sig=SECRET": "globs on container/path",
		"VACUUM_EXCLUDE=lake/a;lake/b":                                   "separated by commas",
		"VACUUM_EXCLUDE=Lake/finance":                                    "globs on container/path",
		"DISCOVER_PREFIXES=abfss://lake@other.dfs.core.windows.net/":     "not in LAKE_STORAGE",
	} {
		t.Run(says, func(t *testing.T) {
			_, err := load(t, "", "LAKE_STORAGE="+development, "AzureWebJobsStorage="+development, env)
			if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "SECRET") || strings.Contains(err.Error(), "\n") {
				t.Errorf("%s: got %v", env, err)
			}
		})
	}
}

func TestDurations(t *testing.T) {
	const week = 168 * time.Hour
	for text, want := range map[string]time.Duration{
		"168h": week, "7d": week, "7D": week, "1w": week, "7 days": week, "interval 1 week": week, "6d24h": week, "0": 0, "0d": 0, "1h30m": 90 * time.Minute,
		"7y": 2557 * day, "1y6m": 550 * day, "1Y1M2d": 399 * day, "0y2m": 62 * day, "6m": 6 * time.Minute, "1d6m": day + 6*time.Minute, "1y0h6m": 366*day + 6*time.Minute,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "7", "-7d", "7dx", "1y1.5m", "1y999m", "249y200m", "200y1m200y", "1 month", "99999999999999999999d", "99999999999999999999d1h"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestGlobs(t *testing.T) {
	for _, c := range []struct {
		glob        string
		match, miss []string
	}{
		{"lake/sales/*", []string{"lake/sales/a"}, []string{"lake/sales", "lake/sales/a/b", "lake/sales2/a"}},
		{"lake/sales/**", []string{"lake/sales", "lake/sales/a/b"}, []string{"lake/sales2"}},
		{"**/tmp*", []string{"lake/tmp", "lake/a/tmp1"}, []string{"lake/tmp/a"}},
		{"lake/**/gold, /other/a[1].b/", []string{"lake/gold", "lake/a/b/gold", "other/a[1].b"}, []string{"lake/agold", "other/a1xb"}},
		{"lake/sales/", []string{"lake/sales", "lake/sales/a/b"}, []string{"lake/sales2"}},
		{"lake/o_202?, lake/p_202[0-9]", []string{"lake/o_2026", "lake/p_2026", "lake/p_202[0-9]"}, []string{"lake/o_20261", "lake/p_202x"}},
		{"lake/{a,b}/*,{x,y}yy/c", []string{"lake/a/1", "lake/b/1", "xyy/c"}, []string{"lake/c/1", "lake/a"}},
		{"lake/a[1]/*, lake/b[", []string{"lake/a[1]/t", "lake/a1/t", "lake/b["}, []string{"lake/b"}},
		{"lake/plain, lake/**z", []string{"lake/plain", "lake/a/bz"}, []string{"lake/plain/t"}},
		{"lake/a**", []string{"lake/ab/c"}, []string{"lake/b"}},
	} {
		p := new(parser)
		globs := p.globs("X", c.glob, false)
		for _, table := range append(c.match, c.miss...) {
			if got := globs.Match(address.Of("a", table)); p.err != nil || got != slices.Contains(c.match, table) {
				t.Errorf("%s on %s: got %v, %v", c.glob, table, got, p.err)
			}
		}
	}
}

func TestLocalSettingsLoadAsPeopleSaveThem(t *testing.T) {
	const plain = `{
  "IsEncrypted": false,
  "Values": {"URL": "https://x//y", "LAKE_STORAGE": "UseDevelopmentStorage=true", "AzureWebJobsStorage": "UseDevelopmentStorage=true",
    "VACUUM_MODE": "delete", "VACUUM_INTERVAL": 0}
}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for title, file := range map[string]string{
		"plain": plain, "mark and CRLF": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), "UTF-16": utf16,
		"comments": "// mine\n" + strings.Replace(plain, "0}", "0, /* none */},", 1) + "// end",
	} {
		t.Run(title, func(t *testing.T) {
			s, err := load(t, file, "VACUUM_MODE=dry-run")
			if err != nil || s.VacuumSettings.Interval != 0 || s.VacuumSettings.Mode != "dry-run" || os.Getenv("URL") != "https://x//y" {
				t.Errorf("got %+v, %v; want the file's interval and the environment's mode", s, err)
			}
		})
	}
	for file, says := range map[string]string{"{\n\"Values\": {\"A\": SECRET}}": "line 2", `{"IsEncrypted": true}`: "func settings decrypt", `[]`: "Values"} {
		if _, err := load(t, file); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v", file, err)
		}
	}
}

func TestBareMinutesInARetentionStayMinutesWithAWarning(t *testing.T) {
	s, err := Text{MinRetention: " 6M", StreamGrace: "1m", OrphanGrace: "6 minutes", AuditRetention: "1y6m", VacuumInterval: "5m"}.Parse(Need{})
	if err != nil || s.VacuumSettings.Floor != 6*time.Minute || len(s.Warnings) != 2 || !strings.HasPrefix(s.Warnings[0], "VACUUM_MIN_RETENTION is 6m, which means 6 minutes") {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestTheGuardsAreOnUnlessTurnedOff(t *testing.T) {
	on := Guards{Search: true, StreamGrace: 30 * day}
	for text, want := range map[Text]Guards{{}: on, {Search: "False", StreamGrace: "0"}: {}, {StreamGrace: "90m30s"}: {true, 5430 * time.Second}} {
		s, err := text.Parse(Need{})
		published, _ := VacuumOf(s.Published())
		if err != nil || s.Guards != want || published.Guards != want {
			t.Errorf("%+v gives %+v, published as %+v: %v", text, s.Guards, published.Guards, err)
		}
	}
	if earlier, err := VacuumOf(schema.AppSettings{}); err != nil || earlier.Guards != on {
		t.Errorf("an earlier release's settings give %+v, %v", earlier.Guards, err)
	}
}
