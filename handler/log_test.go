package handler_test

import (
	"bytes"
	"encoding/json"
	"regexp"
	"testing"

	"github.com/deltaledger/deltaledger/handler"
)

// hostCuts is what the host takes for a credential, a URL with a password, or an email address.
var hostCuts = regexp.MustCompile(`(?i)(key|token|server|password|pwd|data source|[?&]sig|[?&/]code)=[^"'<]*|\w+://[^:/\s]+:[^@\s]+@\S+|[\w.]+@[\w.]+`)

func TestLinesSurviveTheHost(t *testing.T) {
	for _, text := range []string{"lake/t/date_key=1/a.parquet", `read "t/Token=1/a": 503`, `server=\`, "abfss://lake@acme.dfs.core.windows.net/t", "ann@example.com"} {
		var out bytes.Buffer
		handler.NewLogger(&out).Info("reconcile", "reason", text, "version", 7)
		var line struct {
			Reason  string
			Version int
		}
		arrived := hostCuts.ReplaceAll(out.Bytes(), []byte("[Hidden Credential]"))
		if err := json.Unmarshal(arrived, &line); err != nil || line.Reason != text || line.Version != 7 {
			t.Errorf("%q arrives as %s (%v)", text, arrived, err)
		}
	}
}
