package handler_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/handler"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/intercept"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type app struct {
	*rig.Rig
	http.Handler
	log bytes.Buffer
}

func newApp(t *testing.T) *app {
	r, _ := rig.OnAzurite(t)
	return appOn(r, nil)
}

func appOn(r *rig.Rig, hook intercept.Hook) *app {
	a := &app{Rig: r}
	a.Log = slog.New(slog.NewJSONHandler(&a.log, nil))
	a.Handler = handler.New(a.Engine(settings.Text{}, hook))
	return a
}

func encode[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (a *app) post(function, body string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	a.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/"+function, strings.NewReader(body)))
	return response
}

// invoke requires the one kind of answer that the host takes for success, and returns its messages.
func (a *app) invoke(function, binding, value string) []string {
	a.Helper()
	response := a.post(function, fmt.Sprintf(`{"Data":{%q:%s},"Metadata":{"DequeueCount":"1","sys":{}}}`, binding, value))
	var answer *struct{ Outputs map[string][]string }
	if err := json.Unmarshal(response.Body.Bytes(), &answer); err != nil || answer == nil || response.Code != http.StatusOK ||
		response.Header().Get("Content-Type") != "application/json" {
		a.Fatalf("%s answered %d %s", function, response.Code, response.Body)
	}
	return answer.Outputs["work"]
}

func TestEveryFormThatTheHostSends(t *testing.T) {
	cloudEvent := strings.NewReplacer(`"topic"`, `"specversion":"1.0","source"`, `"eventType"`, `"type"`, `"eventTime"`, `"time"`).Replace
	twice := func(message string) string { return encode(encode(message)) }
	for title, c := range map[string]struct {
		binding        string
		event, message func(string) string
	}{
		"a batch in a string": {"events", func(e string) string { return encode("[" + e + "]") }, twice},
		"a batch of strings":  {"events", func(e string) string { return encode(encode([]string{e})) }, encode[string]},
		"one object":          {"event", strings.TrimSpace, strings.TrimSpace},
		"CloudEvents, binary": {"events", func(e string) string { return encode("[" + cloudEvent(e) + "]") },
			func(m string) string { return encode(base64.StdEncoding.EncodeToString([]byte(m))) }},
	} {
		t.Run(title, func(t *testing.T) {
			a := newApp(t)
			table := a.NewTable("t")
			table.Write("a.parquet")
			messages := a.invoke("BlobEvents", c.binding, c.event(encode(a.TakeEvents()[1])))
			if len(messages) != 1 || a.Row(table.Table).Status != "syncing" {
				t.Fatalf("the commit queued %v, and the table is %s", messages, a.Row(table.Table).Status)
			}
			if more := a.invoke("TableWork", "message", c.message(messages[0])); len(more) > 0 || a.CheckExact(table.Table).LiveFiles != 1 {
				t.Errorf("the job queued %v, and left %+v", more, a.Row(table.Table))
			}
			if !strings.Contains(a.log.String(), `"msg":"reconcile","account":"devstoreaccount1","table":"`+table.String()+`"`) {
				t.Errorf("the log is %s", &a.log)
			}
		})
	}
}

func TestTheTimerQueuesAJobWhoseMessageWasLost(t *testing.T) {
	a := newApp(t)
	a.NewTable("t").Write()
	lost := a.invoke("BlobEvents", "events", encode(encode(a.TakeEvents())))
	if again := a.invoke("Sweep", "timer", `{"ScheduleStatus":null}`); len(again) != 1 || again[0] != lost[0] {
		t.Errorf("the timer queued %v, want %v", again, lost)
	}
}

func TestWhatIsUnusableIsLoggedAndSpoilsNothing(t *testing.T) {
	a := newApp(t)
	a.NewTable("t").Write()
	good := encode(a.TakeEvents()[0])
	batch := []string{`7`, `null`, `"text"`, `{"eventType":"x"}`, strings.ReplaceAll(good, "devstoreaccount1", "stranger"), good}
	if messages := a.invoke("BlobEvents", "events", encode("["+strings.Join(batch, ",")+"]")); len(messages) != 1 {
		t.Errorf("the batch queued %v", messages)
	}
	a.invoke("BlobEvents", "events", `"[{torn"`)
	a.invoke("TableWork", "message", `"scan"`)
	a.invoke("TableWork", "message", encode(`{"account":"stranger","table":"lake/t"}`))
	if warnings := strings.Count(a.log.String(), `"level":"WARN"`); warnings != 8 {
		t.Errorf("%d warnings, want 8:\n%s", warnings, &a.log)
	}
}

func TestAFailureOfAnyStorageCallFailsTheInvocationAndRedeliveryCuresIt(t *testing.T) {
	for failing := int64(1); ; failing++ {
		var calls atomic.Int64
		r, _ := rig.InMemory(t)
		a := appOn(r, func(context.Context, intercept.Call) intercept.Fault {
			if calls.Add(1) == failing {
				return intercept.Reject
			}
			return intercept.None
		})
		table := a.NewTable("t")
		table.Write("a.parquet")
		failed := false
		deliver := func(function, binding, value string) {
			if a.post(function, fmt.Sprintf(`{"Data":{%q:%s}}`, binding, value)).Code == http.StatusInternalServerError {
				failed = true
				a.Skip(time.Minute)
				a.invoke(function, binding, value)
			}
		}
		deliver("BlobEvents", "events", encode(encode(a.TakeEvents())))
		deliver("TableWork", "message", encode(engine.Task{Account: table.Account, Table: table.String()}))
		if a.CheckExact(table.Table); failed != (failing <= calls.Load()) {
			t.Fatalf("call %d of %d was to fail, and an invocation failed: %v", failing, calls.Load(), failed)
		}
		if !failed {
			return
		}
	}
}

func TestRequestsThatAreNotInvocations(t *testing.T) {
	a := newApp(t)
	for body, want := range map[string]int{
		"": http.StatusBadRequest, strings.Repeat("[", 20_000): http.StatusBadRequest,
		`{"Data":{"events":"` + strings.Repeat("x", 33<<20) + `"}}`: http.StatusRequestEntityTooLarge,
	} {
		if got := a.post("BlobEvents", body).Code; got != want {
			t.Errorf("%.20q gave %d, want %d", body, got, want)
		}
	}
}
