package rig

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

// Proxy stands in front of one of Azurite's ports, to play what Azurite cannot.
// Serve answers a request itself, or passes it on. It returns the proxy's port.
func Proxy(t *testing.T, port int, serve func(w http.ResponseWriter, r *http.Request, azurite http.Handler)) int {
	azurite := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)})
	azurite.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, azurite) }))
	t.Cleanup(server.Close)
	at, _ := server.Listener.Addr().(*net.TCPAddr)
	return at.Port
}

// Refuse answers as Azure Storage does on an error.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Ms-Error-Code", code)
	w.WriteHeader(status)
}

// Denying returns the port of a proxy to Azurite's blobs that answers 403 to each listing or blob under prefix, while denied is set.
func (r *Rig) Denying(t *testing.T, emulator Emulator, prefix string, denied *atomic.Bool) int {
	container := "/" + r.Container.Account + "/" + r.Container.Container + "/"
	return Proxy(t, emulator.Blob, func(w http.ResponseWriter, request *http.Request, azurite http.Handler) {
		inside := strings.HasPrefix(request.URL.Path, container+prefix) || strings.HasPrefix(request.URL.Query().Get("prefix"), prefix)
		if inside && denied.Load() {
			Refuse(w, http.StatusForbidden, "AuthorizationPermissionMismatch")
			return
		}
		azurite.ServeHTTP(w, request)
	})
}
