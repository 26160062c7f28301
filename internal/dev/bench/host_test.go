package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/handler"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/memstore"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// lake is stores in memory that also raise an event for each of the product's deletes.
type lake struct {
	*rig.Rig
	test *testing.T
}

func newLake(t *testing.T) lake {
	r, memory := rig.InMemory(t)
	memory.Blobs.BeforeDelete = func(blob blobstore.Blob) {
		r.Raise(func(raiser *devlake.Raiser) devlake.Event { return raiser.Deleted(blob.Name, r.Now()) })
	}
	return lake{r, t}
}

// quietly writes without events.
func (l lake) quietly(write func()) {
	l.Quiet = true
	write()
	l.Quiet = false
}

// adopt takes no time, and is not counted.
func (l lake) adopt(text settings.Text, tables ...*rig.Table) {
	instance := l.Engine(text, nil)
	for _, table := range tables {
		l.Drain(instance, taskFor(table.Table))
	}
}

// host is one instance behind the real handler, with its slice and its deadline, on metered stores.
type host struct {
	lake
	*meter
	handler http.Handler
	running sync.WaitGroup
}

func (l lake) host(text settings.Text) *host {
	h := &host{lake: l, meter: &meter{read: smallCall}}
	metered := rig.Rig{
		T: l.T, Container: l.Container, LedgerName: l.LedgerName, Now: l.Now, Log: cmp.Or(l.Log, handler.NewLogger(h.meter)),
		Store: h.tables(l.Store), Account: memstore.Account{Blobs: meteredBlobs{h.meter, l.Account.Container("")}},
	}
	h.handler = handler.New(metered.Engine(text, nil))
	return h
}

const hostLineBytes = 150

var logLevels = sync.OnceValues(func() (map[string]string, error) {
	var file struct {
		Logging struct{ LogLevel map[string]string }
	}
	text, err := os.ReadFile("../../../host.json")
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	return file.Logging.LogLevel, err
})

// hostRecords is how many records of its own the host makes of an invocation that succeeds, as host.json has it.
func hostRecords(t *testing.T, function string) (records int) {
	levels, err := logLevels()
	if err != nil {
		t.Error(err)
	}
	informs := func(category string) bool {
		return !slices.Contains([]string{"Warning", "Error", "None"}, levels[category])
	}
	if informs("Function") {
		if records += 2; function == "TableWork" { // "Executing", "Executed", and a queue message's "Trigger Details"
			records++
		}
	}
	if informs("Host.Results") {
		records++
	}
	return records
}

// invoke calls a function with one binding, and returns the messages that it queues.
func (h *host) invoke(function, binding string, value []byte) []string {
	request := bytes.NewReader(fmt.Appendf(nil, `{"Data":{%q:%s}}`, binding, value))
	reply, began := httptest.NewRecorder(), h.Now()
	h.handler.ServeHTTP(reply, httptest.NewRequestWithContext(h.test.Context(), http.MethodPost, "/"+function, request))
	var answer struct{ Outputs struct{ Work []string } }
	if err := json.Unmarshal(reply.Body.Bytes(), &answer); err != nil {
		h.test.Errorf("%s failed after %v: %s", function, h.Now().Sub(began), reply.Body)
	}
	h.note(func(u *usage) {
		u.messages += len(answer.Outputs.Work)
		h.spans = append(h.spans, span{function, began, h.Now()})
		u.traced += hostRecords(h.test, function) * (traceEnvelope + hostLineBytes)
	})
	return answer.Outputs.Work
}

// message asks for a job on a table.
func message(table *rig.Table) string {
	return fmt.Sprintf(`{"account":%q,"table":%q}`, table.Account, table.String())
}

// queue works off messages, and all that follow from them, in the background.
func (h *host) queue(messages []string) {
	for _, text := range messages {
		h.running.Go(func() { h.queue(h.invoke("TableWork", "message", []byte(text))) })
	}
}

func (h *host) post(events []devlake.Event) []string {
	batch, err := json.Marshal(events)
	h.Must(err)
	h.note(func(u *usage) { u.events += len(events) })
	return h.invoke("BlobEvents", "events", batch)
}

// deliver posts the waiting events, and queues the work that they call for.
func (h *host) deliver() {
	for events := range slices.Chunk(h.TakeEvents(), 1000) {
		h.running.Go(func() { h.queue(h.post(events)) })
	}
}

func (h *host) sweep() []string { return h.invoke("Sweep", "timer", []byte("{}")) }

// settle waits until the instance is idle, and returns what it has used since the last time.
func (h *host) settle() usage {
	h.running.Wait()
	h.deliver()
	h.running.Wait()
	return h.take()
}

// timersJobs fires the timer, and returns what the jobs that it queues use.
func (h *host) timersJobs() usage {
	messages := h.sweep()
	h.take()
	h.queue(messages)
	h.running.Wait()
	return h.take()
}

const sweepInterval = 5 * time.Minute
