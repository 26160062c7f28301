package doctor_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/report/doctor"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestWhatTheDoctorFinds(t *testing.T) {
	deny := func(w http.ResponseWriter) { rig.Refuse(w, http.StatusForbidden, "AuthorizationPermissionMismatch") }
	answer := func(xml string) func(http.ResponseWriter) { return func(w http.ResponseWriter) { fmt.Fprint(w, xml) } }
	for title, c := range map[string]struct {
		mode    string
		silent  bool
		noApp   bool
		request string // matches the method and URL of what play answers
		play    func(http.ResponseWriter)
		want    string // matches the findings that are not ok
	}{
		"all is well":             {},
		"no soft delete":          {mode: "delete", want: "warning.*soft delete is off.*--enable-delete-retention"},
		"a silent table":          {silent: true, want: "warning table .*/t: commits from version 2 on arrived with no event.*BlobRenamed"},
		"no right to write":       {request: `^POST .*\$batch`, play: deny, want: "problem ledger.*Storage Table Data Contributor"},
		"no right to read":        {request: "^GET .*comp=list", play: deny, want: "problem lake.*Storage Blob Data Reader"},
		"a reader beside the app": {mode: "delete", request: "^DELETE", play: deny, want: "warning.*soft delete is off"},
		"no right to delete, and no app": {mode: "delete", noApp: true, request: "^DELETE", play: deny,
			want: "problem lake.*Storage Blob Data Contributor.*\n.*soft delete is off"},
		"soft delete": {mode: "delete", request: "^GET .*restype=service", want: "warning.*stays billed, for 14 days", play: answer(
			"<StorageServiceProperties><DeleteRetentionPolicy><Enabled>true</Enabled><Days>14</Days></DeleteRetentionPolicy></StorageServiceProperties>")},
		"no right to read soft delete": {mode: "delete", request: "^GET .*comp=properties", play: deny,
			want: "warning lake.*may not read whether soft delete is on.*role Reader"},
		"versioning": {request: "^GET .*maxresults=100", want: "warning.*versioning is on.*lifecycle", play: answer(
			"<EnumerationResults><Blobs><Blob><Name>a</Name><VersionId>2030</VersionId></Blob></Blobs></EnumerationResults>")},
	} {
		t.Run(title, func(t *testing.T) {
			r, emulator := rig.OnAzurite(t)
			table, text := r.NewTable("t"), settings.Text{Mode: c.mode, Discover: r.Container.Container}
			for range 2 {
				table.Write("a.parquet")
				if !c.noApp {
					r.Deliver(r.Engine(text, nil))
				}
			}
			if c.silent {
				table.Write()
				r.Skip(2 * rig.Day)
				r.Sweep(r.Engine(text, nil))
			}
			serve := func(w http.ResponseWriter, request *http.Request, azurite http.Handler) {
				if c.play != nil && regexp.MustCompile(c.request).MatchString(request.Method+" "+request.URL.String()) {
					c.play(w)
				} else {
					azurite.ServeHTTP(w, request)
				}
			}
			var err error
			direct := r.Account
			r.Account, err = blobstore.Connect(auth.Development(rig.Proxy(t, emulator.Blob, serve)), auth.NewClient(""))
			r.Must(err)
			r.Store, err = tablestore.Connect(auth.Development(rig.Proxy(t, emulator.Table, serve)), auth.NewClient(""))
			r.Must(err)

			var found []string
			for _, f := range doctor.Examine(t.Context(), r.Engine(text, nil)) {
				if f.Level != doctor.OK {
					found = append(found, fmt.Sprintf("%s %s: %s; %s", f.Level, f.Subject, f.Detail, f.Fix))
				}
			}
			if got := strings.Join(found, "\n"); !regexp.MustCompile(`^`+c.want+`[^\n]*$`).MatchString(got) || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if r.Account = direct; len(table.Stored()) != 1 {
				t.Errorf("the lake now holds %v", table.Stored())
			}
		})
	}
}

func TestTheDoctorReportsTheAppAndNotOnlyTheShell(t *testing.T) {
	r, _ := rig.OnAzurite(t)
	r.NewTable("t").Write()
	r.Deliver(r.Engine(settings.Text{Mode: "delete", MinRetention: "30d", OrphanGrace: "6m", Search: "false", Exclude: "lake/typo/**"}, nil))
	shell := r.Engine(settings.Text{MinRetention: "3m"}, nil)
	_, _, err := shell.ApplyPolicy(t.Context(), []byte("rules: [{tables: lake/nothing}]"), "test", false)
	r.Must(err)
	found := fmt.Sprint(doctor.Examine(t.Context(), shell))
	for _, text := range []string{
		"VACUUM_MODE=delete VACUUM_MIN_RETENTION=30d", "not in dry run: 1", "delete without VACUUM_SEARCH",
		"VACUUM_ORPHAN_GRACE is 6 minutes", "VACUUM_MIN_RETENTION is 3m, which means 3 minutes",
		"VACUUM_EXCLUDE lake/typo/** matches no known table", "policy, line 1 lake/nothing matches no known table", "no delete can be undone",
	} {
		if !strings.Contains(found, text) {
			t.Errorf("%s does not say %q", found, text)
		}
	}
}

func TestWhatTheDoctorSaysOfATablesEvents(t *testing.T) {
	r, _ := rig.InMemory(t)
	table, e := r.NewTable("it's"), r.Engine(settings.Text{}, nil)
	want := func(pattern string) {
		t.Helper()
		got := ""
		for _, f := range doctor.Examine(t.Context(), e) {
			if strings.HasPrefix(f.Subject, "table ") {
				got += fmt.Sprintf("%s: %s; %s", f.Level, f.Detail, f.Fix)
			}
		}
		if !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
			t.Errorf("got %q, want %q", got, pattern)
		}
	}
	commit := func(n int, every time.Duration) {
		for range n {
			r.Skip(every)
			table.Write()
		}
		r.Deliver(e)
	}
	commit(1, 0)
	table.Write()
	r.Skip(20 * time.Minute)
	want("ok: the event of version 1 has yet to arrive.*cold start.*")
	r.Skip(20 * time.Minute)
	want("warning: commits from version 1 on arrived with no event.*")
	commit(20, time.Hour)
	want("")

	r, _ = rig.InMemory(t)
	table, e = r.NewTable("it's"), r.Engine(settings.Text{}, nil)
	commit(30, 5*time.Second)
	want(`warning: it commits every 5s, so its events cost about \$31 a month.*'excludedPrefixes=\["lake/it'\\''s"\]'.*`)

	r.Quiet, e.Settings.RelistInterval = true, time.Minute
	commit(20, 5*time.Second)
	r.Sweep(e)
	want("ok: .*the timer follows it; ")
}
