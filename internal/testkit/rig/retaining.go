package rig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/azurite"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
)

// AccountKind is the account that a [RetainingAccount] plays. The zero value is flat and keeps nothing.
type AccountKind struct {
	SoftDeleteDays int
	// An account has at most one of these.
	Hierarchical, Versioning bool
	// DataRoleOnly refuses to tell the account's settings and kind.
	DataRoleOnly bool
	// Before, if set, sees each request first, and may answer it.
	Before func(w http.ResponseWriter, r *http.Request) (answered bool)
}

// RetainingAccount plays what Azurite lacks, as Azure documents it: soft delete,
// versions, directories and undelete. It covers the rig's container. Live blobs are
// Azurite's, and retained content lies in a second container.
type RetainingAccount struct {
	// Emulator goes through the proxy, and so does its ConnectionString, which a real command can use.
	Emulator

	kind AccountKind
	rig  *Rig
	// These three reach Azurite directly.
	live, attic Emulator
	direct      blobstore.Reader

	mu       sync.Mutex
	serial   int
	retained []*retainedEntry
	folders  map[string]blobstore.Blob
	versions map[string]string // of live blobs
	// oldTimes are those of undeleted blobs, which Azurite stamps anew.
	oldTimes map[string]time.Time
}

// OnRetainingAccount is [OnAzurite] with the rig's writer and its Account behind the proxy.
func OnRetainingAccount(t *testing.T, kind AccountKind) (*Rig, *RetainingAccount) {
	t.Helper()
	r, direct := OnAzurite(t)
	attic, err := devlake.NewWriter(t.Context(), direct.Blob, "attic-"+r.Container.Container)
	r.Must(err)
	a := &RetainingAccount{
		kind: kind, rig: r, live: direct, attic: Emulator{Writer: attic}, direct: r.Account.Container(r.Container.Container),
		folders: map[string]blobstore.Blob{}, versions: map[string]string{}, oldTimes: map[string]time.Time{},
	}
	ports := direct.Ports
	ports.Blob = Proxy(t, direct.Blob, a.serve)
	writer, err := devlake.NewWriter(t.Context(), ports.Blob, r.Container.Container)
	r.Must(err)
	a.Emulator = Emulator{&azurite.Server{Ports: ports}, writer}
	r.Bucket = a.Emulator
	r.Account, err = blobstore.Connect(auth.Development(ports.Blob), auth.NewClient(""))
	r.Must(err)
	return r, a
}

// refusal is an error that the account answers with.
func refusal(status int, code string) error {
	return &azcore.ResponseError{StatusCode: status, ErrorCode: code}
}

func statusOf(err error) (status int, code string) {
	if refused, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return refused.StatusCode, refused.ErrorCode
	}
	return http.StatusInternalServerError, "InternalError"
}

// blobName returns the name that a path has in the rig's container.
func (a *RetainingAccount) blobName(path string) (name string, inside bool) {
	rest, inside := strings.CutPrefix(path+"/", "/"+auth.DevelopmentAccount+"/"+a.rig.Container.Container+"/")
	return strings.TrimSuffix(rest, "/"), inside
}

func (a *RetainingAccount) serve(w http.ResponseWriter, r *http.Request, azurite http.Handler) {
	if a.kind.Before != nil && a.kind.Before(w, r) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.expire()
	if err := a.route(w, r, azurite); err != nil {
		status, code := statusOf(err)
		Refuse(w, status, code)
	}
}

func (a *RetainingAccount) route(w http.ResponseWriter, r *http.Request, azurite http.Handler) error {
	query := r.URL.Query()
	name, inside := a.blobName(r.URL.Path)
	switch comp := query.Get("comp"); {
	case r.Method == http.MethodGet && comp == "properties":
		return a.describe(w, query.Get("restype"))
	case !inside:
	case name == "" && comp == "" && r.Method == http.MethodPut:
		w.WriteHeader(http.StatusCreated) // the container is there already
		return nil
	case comp == "batch":
		return a.batch(w, r)
	case comp == "list", comp == "undelete":
		// Azurite cannot answer these, but it can check the signature.
		checked := httptest.NewRecorder()
		if azurite.ServeHTTP(checked, r); checked.Code == http.StatusForbidden {
			return refusal(checked.Code, checked.Header().Get("X-Ms-Error-Code"))
		}
		if comp == "list" {
			return a.list(w, r)
		}
		return a.undelete(r.Context(), name, r.Header.Get("X-Ms-Undelete-Source"))
	case name == "":
	case r.Method == http.MethodDelete:
		err := a.delete(r.Context(), name, r)
		if err == nil && !query.Has("recursive") { // the dfs endpoint answers 200
			w.WriteHeader(http.StatusAccepted)
		}
		return err
	case r.Header.Get(renameSource) != "":
		return a.rename(w, r, name)
	case r.Method == http.MethodPut && (comp == "" || comp == "blocklist"):
		return a.write(w, r, name, azurite)
	case r.Method == http.MethodHead && a.isFolder(name):
		w.Header().Set("X-Ms-Meta-Hdi_isfolder", "true")
		w.Header().Set("Content-Length", "0")
		return nil
	case !a.oldTimes[name].IsZero():
		w = backdated{w, a.oldTimes[name]}
	}
	azurite.ServeHTTP(w, r)
	return nil
}

// backdated replaces the Last-Modified of a response.
type backdated struct {
	http.ResponseWriter
	at time.Time
}

func (w backdated) WriteHeader(status int) {
	w.Header().Set("Last-Modified", w.at.Format(http.TimeFormat))
	w.ResponseWriter.WriteHeader(status)
}

func (a *RetainingAccount) describe(w http.ResponseWriter, what string) error {
	switch {
	case a.kind.DataRoleOnly:
		return refusal(http.StatusForbidden, "AuthorizationPermissionMismatch")
	case what == "account":
		w.Header().Set("X-Ms-Is-Hns-Enabled", strconv.FormatBool(a.kind.Hierarchical))
	default:
		fmt.Fprintf(w, "<StorageServiceProperties><DeleteRetentionPolicy><Enabled>%t</Enabled><Days>%d</Days></DeleteRetentionPolicy></StorageServiceProperties>",
			a.kind.SoftDeleteDays > 0, a.kind.SoftDeleteDays)
	}
	return nil
}

func (a *RetainingAccount) isFolder(name string) bool { return a.folders[name].Name != "" }

// MakeFolder creates a directory of a hierarchical namespace, and those above it.
func (a *RetainingAccount) MakeFolder(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.addFoldersAbove(name + "/")
}

// Folders returns the directories under prefix, in order.
func (a *RetainingAccount) Folders(prefix string) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.folders)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// RemoveFolder deletes a directory of a hierarchical namespace with all that it holds,
// as the dfs endpoint does. It raises no event.
func (a *RetainingAccount) RemoveFolder(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.rig.Must(a.deleteFolder(context.Background(), name, true))
}

// RenameEmptyFolder renames a directory that holds no file. Paths that were deleted from it keep their old names.
func (a *RetainingAccount) RenameEmptyFolder(from, to string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, folder := range slices.Collect(maps.Keys(a.folders)) {
		if rest, inside := strings.CutPrefix(folder+"/", from+"/"); inside {
			delete(a.folders, folder)
			a.addFoldersAbove(to + "/" + rest)
		}
	}
}
