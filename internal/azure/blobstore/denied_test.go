package blobstore_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestDeletesThatRaceTheirRoleGoThroughMinutesAfterIt(t *testing.T) {
	r, emulator := rig.OnAzurite(t)
	table := r.NewTable("t")
	table.Write("live.parquet", "a.parquet", "b.parquet")
	table.Remove("a.parquet", "b.parquet")
	r.Skip(8 * rig.Day)
	var status, singles atomic.Int64
	r.Account = through(t, emulator, func(w http.ResponseWriter, request *http.Request, azurite http.Handler) {
		single := request.Method == http.MethodDelete
		if refusal := int(status.Load()); refusal != 0 && (single || isBatch(request)) {
			rig.Refuse(w, refusal, "AuthorizationPermissionMismatch")
			return
		}
		if single {
			singles.Add(1)
		}
		azurite.ServeHTTP(w, request)
	})
	e := r.Engine(settings.Text{Mode: "delete"}, nil)
	status.Store(http.StatusForbidden)
	r.Deliver(e)
	for _, refusal := range []int64{http.StatusUnauthorized, http.StatusForbidden, 0} {
		if row := r.Row(table.Table); row.Attention != "" || row.FailedFiles != 0 || row.ReclaimableFiles != 2 {
			t.Fatalf("while storage answers %d, the row is %+v", status.Load(), row)
		}
		status.Store(refusal)
		if r.Skip(5 * time.Minute); r.Sweep(e) != 1 {
			t.Fatal("the timer did not try again")
		}
	}
	if row := r.CheckExact(table.Table); row.ReclaimedFiles != 2 || singles.Load() != 0 {
		t.Errorf("%d files were deleted, %d of them singly; want 2, in a batch", row.ReclaimedFiles, singles.Load())
	}

	table.Remove("live.parquet")
	r.Deliver(e)
	status.Store(http.StatusForbidden)
	for _, wait := range []time.Duration{8 * rig.Day, 5 * time.Hour} {
		r.Skip(wait)
		r.Sweep(e)
	}
	if row := r.Row(table.Table); row.Attention != "stuck" || !strings.Contains(row.Reason, "Storage Blob Data Contributor") {
		t.Errorf("hours into a denial, the row is %+v", row)
	}
}

func TestADenialIsToldFromAFileThatCannotGo(t *testing.T) {
	type outcome struct {
		blobstore.Outcome
		denied bool
	}
	for title, c := range map[string]struct {
		batchStatus int
		singleCode  string
		want        outcome
	}{
		"no role":                     {http.StatusForbidden, "AuthorizationPermissionMismatch", outcome{blobstore.Refused, true}},
		"a role without batches":      {http.StatusForbidden, "", outcome{blobstore.Deleted, false}},
		"a lease":                     {http.StatusForbidden, "LeaseIdMissing", outcome{blobstore.Refused, false}},
		"a denial after a lost reply": {http.StatusInternalServerError, "AuthenticationFailed", outcome{blobstore.Unknown, true}},
	} {
		r, emulator := rig.OnAzurite(t)
		r.Put("a", nil)
		r.Put("b", nil)
		account := through(t, emulator, func(w http.ResponseWriter, request *http.Request, azurite http.Handler) {
			switch {
			case isBatch(request) && c.batchStatus == http.StatusInternalServerError:
				azurite.ServeHTTP(httptest.NewRecorder(), request)
				rig.Refuse(w, c.batchStatus, "OperationTimedOut")
			case isBatch(request):
				rig.Refuse(w, c.batchStatus, "AuthorizationPermissionMismatch")
			case c.singleCode != "":
				rig.Refuse(w, http.StatusForbidden, c.singleCode)
			default:
				azurite.ServeHTTP(w, request)
			}
		})
		results := account.Container(r.Container.Container).Delete(t.Context(), []string{"a", "b"}, r.Now().Add(time.Hour))
		if slices.ContainsFunc(results, func(got blobstore.Result) bool { return outcome{got.Outcome, got.Denied()} != c.want }) {
			t.Errorf("%s: got %v, want %v", title, results, c.want)
		}
	}
}
