package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deltaledger/deltaledger/internal/dev/azurite"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/dev/funchost"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/ledger"
)

// instance is a `serve` process behind a stand-in host.
type instance struct {
	*process
	host *funchost.Host
	url  string
}

func (s *shell) serve() instance {
	app, err := funchost.Load("../..")
	s.Must(err)
	p := s.with("FUNCTIONS_CUSTOMHANDLER_PORT=0").start(app.Arguments...)
	host := funchost.New(app, s.awaitMatch(p, `"address":"([^"]+)"`))
	front := httptest.NewServer(host)
	s.t.Cleanup(front.Close)
	return instance{p, host, front.URL}
}

func (s *shell) awaitMatch(p *process, pattern string) string {
	s.t.Helper()
	s.await(pattern, func() bool { return regexp.MustCompile(pattern).MatchString(p.output()) })
	return regexp.MustCompile(pattern).FindStringSubmatch(p.output())[1]
}

// dying returns a shell whose storage calls pass a proxy. Once the nth request
// that matches has been carried out, die runs before the reply is sent.
func (s *shell) dying(n int64, matches func(*http.Request, []byte) bool, die func()) *shell {
	var seen atomic.Int64
	serve := func(w http.ResponseWriter, r *http.Request, storage http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !matches(r, body) || seen.Add(1) != n {
			storage.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		storage.ServeHTTP(reply, r)
		die()
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	}
	proxied := (&azurite.Server{Ports: azurite.Ports{Blob: rig.Proxy(s.t, s.emulator.Blob, serve), Table: rig.Proxy(s.t, s.emulator.Table, serve)}}).ConnectionString()
	return s.with("LAKE_STORAGE="+proxied, "AzureWebJobsStorage="+proxied)
}

func isDeleteBatch(r *http.Request, _ []byte) bool { return r.URL.Query().Get("comp") == "batch" }

func TestThreeProcessesWithOneKilledMidBatch(t *testing.T) {
	t.Parallel()
	s := newShell(t).with(noFloor, "VACUUM_MODE=delete", "VACUUM_INTERVAL=0")
	survivors := []instance{s.serve(), s.serve()}
	var doomed atomic.Pointer[instance]
	kill := func() { _ = doomed.Load().Process.Kill() }
	table := s.dueTable("t")
	s.Must(devlake.Post(t.Context(), survivors[0].url, s.TakeEvents()))
	s.Must(survivors[0].host.Drain(t.Context()))

	// It dies between two transactions of a batch of events, while the others write too.
	doomed.Store(new(s.dying(2, func(_ *http.Request, body []byte) bool { return bytes.Contains(body, []byte("part-")) }, kill).serve()))
	files := rig.Numbered("part", 450)
	table.Write(files...)
	batches := slices.Collect(slices.Chunk(s.TakeEvents(), 151))
	failures := make([]error, 3)
	var deliveries sync.WaitGroup
	for i, to := range []instance{*doomed.Load(), survivors[0], survivors[1]} {
		deliveries.Go(func() { failures[i] = devlake.Post(t.Context(), to.url, batches[i]) })
	}
	if deliveries.Wait(); failures[0] == nil || failures[1] != nil || failures[2] != nil {
		t.Fatalf("the deliveries gave %v, want only the first to fail", failures)
	}
	s.Must(devlake.Post(t.Context(), survivors[0].url, batches[0]))
	s.Must(survivors[1].host.Drain(t.Context()))
	if row := s.CheckExact(table.Table); row.LiveFiles != 451 {
		t.Fatalf("after the events: %+v", row)
	}

	// Its successor dies once a batch of deletes is carried out, and never hears of it.
	doomed.Store(new(s.dying(1, isDeleteBatch, kill).serve()))
	table.Remove(files[:300]...)
	s.Must(devlake.Post(t.Context(), doomed.Load().url, s.TakeEvents()))
	if err := doomed.Load().host.Drain(t.Context()); err == nil || len(table.Stored()) != 451-256 {
		t.Fatalf("the job gave %v, and left %d files", err, len(table.Stored()))
	}
	partition, err := ledger.New(s.Store, s.LedgerName, s.Now, nil).Open(t.Context(), table.Table)
	s.Must(err)
	if !partition.Totals().Lease.Live(s.Now()) {
		t.Fatal("the killed job left no lease")
	}
	s.Must(partition.Update(t.Context(), func(t *schema.Totals) { t.Lease.Until = s.Now() })) // as if 30 seconds had passed
	s.Must(partition.Publish(t.Context()))
	s.await("the vacuum to end", func() bool {
		for _, survivor := range survivors {
			s.Must(survivor.host.Fire(context.Background()))
			s.Must(survivor.host.Drain(context.Background()))
		}
		return s.Row(table.Table).ReclaimedFiles >= 300
	})
	if row := s.CheckExact(table.Table); row.LiveFiles != 151 || row.PhysicalFiles != 151 || row.ReclaimedFiles != 300 {
		t.Errorf("after the vacuum: %+v", row)
	}
	if log := survivors[0].output() + survivors[1].output(); !strings.Contains(log, `"msg":"vacuum"`) || strings.Contains(log, "vdM02xNO") {
		t.Errorf("the survivors logged %s", log)
	}
}

func TestCtrlCStopsAVacuumCleanly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("one process cannot interrupt another there")
	}
	t.Parallel()
	s := newShell(t).with(noFloor)
	table := s.dueTable("t", rig.Numbered("dead", 260)...)
	running := make(chan *process, 1)
	p := s.dying(1, isDeleteBatch, func() {
		p := <-running
		s.Must(p.Process.Signal(os.Interrupt))
		s.awaitMatch(p, "(Stopping) after this batch")
	}).start("vacuum", table.String())
	running <- p
	if _ = p.Wait(); p.ProcessState.ExitCode() != exitFailed || !strings.Contains(p.output(), "Deleted 256 files") {
		t.Errorf("it ended with %v and printed %s", p.ProcessState, p.output())
	}
	s.says(0, "vacuum "+table.String(), "Deleted 4 files")
	if row := s.CheckExact(table.Table); row.ReclaimedFiles != 260 {
		t.Errorf("got %+v", row)
	}
}

// Dev watches a whole account, so it gets an Azurite of its own.
func TestDevTurnsWritesIntoEvents(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"its own host", "func start"} {
		emulator, err := azurite.Start(t.Context(), azurite.Options{})
		s := newShell(t)
		s.Must(err)
		t.Cleanup(emulator.Stop)
		s = s.with("LAKE_STORAGE="+emulator.ConnectionString(), "VACUUM_MODE=delete", noFloor)
		port, work := "0", func() {}
		if host == "func start" {
			started := s.serve()
			port, work = started.url[strings.LastIndexByte(started.url, ':')+1:], func() { s.Must(started.host.Drain(t.Context())) }
		}
		dev := s.start("dev", "--every", "50ms", "--port", port)
		page := s.awaitMatch(dev, `drift page is at (\S+)`)
		s.awaitMatch(dev, `write_deltalake\("(az://lake/)`)
		s.says(0, "scan lake", "No file is stored here") // so the container is there

		writer, err := devlake.NewWriter(t.Context(), emulator.Blob, s.Container.Container)
		s.Must(err)
		s.Bucket, s.Quiet = rig.Emulator{Server: emulator, Writer: writer}, true
		s.dueTable("t", "dead.parquet")
		s.await(fmt.Sprint("the vacuum under ", host), func() bool {
			work()
			response, err := http.Get(page + "/tables")
			s.Must(err)
			defer response.Body.Close()
			var rows []ledger.Row
			s.Must(json.NewDecoder(response.Body).Decode(&rows))
			return len(rows) == 1 && rows[0].ReclaimedFiles == 1 && rows[0].PhysicalFiles == 1
		})
	}
}

func TestABareAddressThatFitsTwoAccountsIsBadUsage(t *testing.T) {
	s := newShell(t)
	// A signature stands in for sign-in.
	accounts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		blob := ""
		if prefix := r.URL.Query().Get("prefix"); strings.HasPrefix(prefix, "both/") {
			blob = "<Blob><Name>both/" + devlake.CommitPath(0) + "</Name><Properties><Content-Length>1</Content-Length></Properties></Blob>"
		}
		fmt.Fprint(w, "<EnumerationResults><Blobs>"+blob+"</Blobs></EnumerationResults>")
	}))
	defer accounts.Close()
	s = s.with("LAKE_STORAGE=" + accounts.URL + "/one?sig=x," + accounts.URL + "/two?sig=x")
	s.says(2, "vacuum lake/both", "in the accounts one and two", "abfss://lake@one.dfs")
	s.says(1, "vacuum lake/neither", "none of the accounts")
}
