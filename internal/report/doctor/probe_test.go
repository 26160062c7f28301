package doctor_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/doctor"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

func isBatch(r *http.Request) bool { return r.URL.Query().Get("comp") == "batch" }

// rewriteBatch changes the deletes inside a batch, as a service that misread them would.
func rewriteBatch(r *http.Request, pattern, with string) {
	if isBatch(r) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(regexp.MustCompile(pattern).ReplaceAll(body, []byte(with))))
	}
}

// notOK gives the findings that are not ok, as "subject level".
func notOK(findings []doctor.Finding) (texts []string) {
	for _, f := range findings {
		if f.Level != doctor.OK {
			texts = append(texts, f.Subject+" "+string(f.Level))
		}
	}
	return texts
}

func TestWhatTheProbeFinds(t *testing.T) {
	gen2 := rig.AccountKind{Hierarchical: true, SoftDeleteDays: 7}
	for title, c := range map[string]struct {
		kind rig.AccountKind
		// spell, if set, runs an app, and gives the name that an event has.
		spell func(string) string
		play  func(w http.ResponseWriter, r *http.Request) (answered bool)
		want  []string
	}{
		"all is as assumed": {kind: gen2, spell: strings.Clone},
		"versions, no batches, and no events": {kind: rig.AccountKind{Versioning: true}, spell: func(string) string { return "elsewhere" },
			want: []string{"batch delete failed", "rename skipped", "folder delete skipped", "events skipped"},
			play: func(w http.ResponseWriter, r *http.Request) bool {
				if isBatch(r) {
					rig.Refuse(w, http.StatusBadRequest, "UnsupportedOperation")
				}
				return isBatch(r)
			}},
		"all is misread": {kind: gen2, spell: func(name string) string { return (&url.URL{Path: name}).EscapedPath() },
			want: []string{"conditional delete failed", "awkward names failed", "deleted files failed", "undelete failed", "folder delete failed", "events failed"},
			play: func(_ http.ResponseWriter, r *http.Request) bool {
				rewriteBatch(r, `(?i)If-Unmodified-Since`, "X-Ignored")
				rewriteBatch(r, `d(\+|%2B)e`, "d%20e")
				r.URL.RawQuery = strings.NewReplacer("recursive=false", "recursive=true", "showonly=deleted", "showonly=deleted&marker=~").Replace(r.URL.RawQuery)
				return false
			}},
	} {
		t.Run(title, func(t *testing.T) {
			var mu sync.Mutex
			var written []string
			c.kind.Before = func(w http.ResponseWriter, r *http.Request) bool {
				if parts := strings.SplitN(r.URL.Path, "/", 4); r.Method == http.MethodPut && len(parts) == 4 {
					mu.Lock()
					written = append(written, parts[3])
					mu.Unlock()
				}
				return c.play != nil && c.play(w, r)
			}
			r, account := rig.OnRetainingAccount(t, c.kind)
			r.Put("tmp/theirs", nil)
			app, shell := r.Engine(settings.Text{}, nil), r.Engine(settings.Text{}, nil)
			r.Sweep(app)
			t.Parallel() // for the second that each waits; no clock is skipped
			deliver := func(string, int64, int64) {
				mu.Lock()
				names := written[1:]
				mu.Unlock()
				for _, name := range names {
					r.Raise(func(raiser *devlake.Raiser) devlake.Event {
						return raiser.Created(blobstore.Blob{Name: c.spell(name), Bytes: 1, ETag: "1"}, r.Now())
					})
				}
				if tasks := r.Record(app); len(tasks) > 0 {
					t.Errorf("the probe's events queued %v", tasks)
				}
			}
			findings, err := doctor.Probe(t.Context(), shell, r.Container.At("tmp/new"), doctor.ProbeOptions{EventWait: 300 * time.Millisecond, Progress: deliver})
			r.Must(err)
			if diff := cmp.Diff(c.want, notOK(findings)); diff != "" || len(findings) != 10 {
				t.Errorf("%s\n%q", diff, findings)
			}
			for _, name := range written[1:] {
				if !strings.HasPrefix(name, "tmp/new/_deltaledger-probe-") || strings.Contains(name, "_delta_log") {
					t.Errorf("it wrote %s", name)
				}
			}
			deliver("", 0, 0) // late
			rows, err := r.Store(r.LedgerName+"Registry").Query(t.Context(), tablestore.Query{Partition: "probe"})
			if files, folders := r.Names(""), account.Folders("tmp/"); len(files) != 1 || len(folders)+len(rows.Entities) > 0 || err != nil {
				t.Errorf("it left the files %q, the folders %q and %d rows (%v)", files, folders, len(rows.Entities), err)
			}
		})
	}
}

func TestAProbeThatCannotRunLeavesNothing(t *testing.T) {
	var onWrite func(http.ResponseWriter) bool
	r, _ := rig.OnRetainingAccount(t, rig.AccountKind{Before: func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "b c.bin") && onWrite(w)
	}})
	r.NewTable("t").Write()
	probe := func(ctx context.Context, folder string) error {
		findings, err := doctor.Probe(ctx, r.Engine(settings.Text{}, nil), r.Container.At(folder), doctor.ProbeOptions{Progress: job.Silent})
		if names := r.Names(""); len(names) != 1 || len(findings) > 0 {
			t.Errorf("in %s it found %q, and left %q", folder, findings, names)
		}
		return err
	}
	for _, folder := range []string{"t", "t/p=1", "other/_delta_log"} {
		if _, refused := errors.AsType[*vacuum.Refusal](probe(t.Context(), folder)); !refused {
			t.Errorf("%s was not refused", folder)
		}
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	onWrite = func(w http.ResponseWriter) bool {
		rig.Refuse(w, http.StatusForbidden, "AuthorizationPermissionMismatch")
		return true
	}
	if err := probe(ctx, ""); err == nil || !strings.Contains(err.Error(), "Storage Blob Data Contributor") {
		t.Errorf("without the role: %v", err)
	}
	onWrite = func(http.ResponseWriter) bool {
		interrupt()
		return true
	}
	if err := probe(ctx, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("after Ctrl-C: %v", err)
	}
}
