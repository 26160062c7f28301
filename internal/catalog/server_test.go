package catalog_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/catalog"
	"github.com/deltaledger/deltaledger/internal/testkit/unity"
)

const token = "dapi-secret"

func open(t testing.TB, text string) catalog.Source {
	t.Helper()
	place, err := catalog.ParsePlace(text, nil)
	if err != nil {
		t.Fatal(err)
	}
	client := auth.NewClient("")
	client.Options.Retry.RetryDelay = time.Millisecond
	return catalog.Open(place, token, blobstore.Lake{}, client)
}

// numbered has 250 tables in a schema, and 20 schemas in a catalog.
func numbered(n int) []catalog.Table {
	tables := make([]catalog.Table, n)
	for i := range tables {
		tables[i] = catalog.Table{
			Name: fmt.Sprintf("c%d.s%d.t%d", i/5000, i/250, i), Type: "EXTERNAL", Location: fmt.Sprintf("abfss://lake@acme.dfs.core.windows.net/s%d/t%d", i/250, i),
		}
	}
	return tables
}

func TestListGoesPastEmptyPagesAndRateLimits(t *testing.T) {
	want := numbered(600)
	server := unity.Start(t, want...)
	limited := map[string]int{}
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != "Bearer "+token || r.URL.Query().Get("max_results") != "0" {
			t.Errorf("%s lacks the token or max_results", r.URL)
		}
		if limited[r.URL.String()]++; limited[r.URL.String()] > 2 {
			return false
		}
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	got, err := open(t, server.URL).List(t.Context())
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestAClosedSchemaIsPassedOverAndAFailedOneIsNot(t *testing.T) {
	server := unity.Start(t, numbered(600)...)
	for status, want := range map[int]int{http.StatusForbidden: 350, http.StatusNotFound: 350, http.StatusServiceUnavailable: 0, http.StatusUnauthorized: 0} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			closed := r.URL.Query().Get("schema_name") == "s1"
			if closed {
				w.WriteHeader(status)
			}
			return closed
		})
		if got, err := open(t, server.URL).List(t.Context()); len(got) != want || (err == nil) != (want > 0) {
			t.Errorf("with a %d: %d tables, %v", status, len(got), err)
		}
	}
}

func TestFailuresNameTheRemedyAndNeverTheToken(t *testing.T) {
	server := unity.Start(t, numbered(1)...)
	check := func(address, want string) {
		t.Helper()
		if _, err := open(t, address).List(t.Context()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for status, want := range map[int]string{401: "CATALOG_TOKEN", 404: "check CATALOG", 429: "try again later", 503: "try again later", 200: "not a Unity Catalog's"} {
		server.Fail(status)
		check(server.URL, want)
	}
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		fmt.Fprint(w, `{"next_page_token":"same"}`)
		return true
	})
	check(server.URL, "never end")
	stopped := httptest.NewServer(server)
	stopped.Close()
	check(stopped.URL, "that the catalog is up")
}

func TestARedirectIsFollowedOnlyOnTheCatalogsOwnHost(t *testing.T) {
	server, other := unity.Start(t, numbered(1)...), unity.Start(t, numbered(1)...)
	redirectTo := func(host string) {
		server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			rest, moved := strings.CutPrefix(r.URL.String(), "/old")
			if moved {
				http.Redirect(w, r, host+rest, http.StatusTemporaryRedirect)
			}
			return moved
		})
	}
	redirectTo(server.URL)
	if got, err := open(t, server.URL+"/old").List(t.Context()); len(got) != 1 {
		t.Errorf("got %v, %v", got, err)
	}
	redirectTo(other.URL)
	if _, err := open(t, server.URL+"/old").List(t.Context()); err == nil || !strings.Contains(err.Error(), other.URL) || other.Requests.Load() > 0 {
		t.Errorf("got %v, and the other host had %d requests", err, other.Requests.Load())
	}
}

func TestFindListsNoTables(t *testing.T) {
	server := unity.Start(t, numbered(50_000)...)
	for ending, requests := range map[catalog.Ending]int64{"c9.s199.t49999": 1, "C9.S199.T49999": 2, "s199.t49999": 2 + 10, "t49999": 2 + 20 + 200} {
		server.Requests.Store(0)
		got, err := open(t, server.URL).Find(t.Context(), ending)
		if err != nil || len(got) != 1 || got[0].Name != "c9.s199.t49999" || server.Requests.Load() != requests {
			t.Errorf("%s: got %v, %v in %d requests, want %d", ending, got, err, server.Requests.Load(), requests)
		}
	}
}

// workspace stands in for Entra and for the network.
type workspace struct{ scope, authorization string }

func (w *workspace) GetToken(_ context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	w.scope = options.Scopes[0]
	return azcore.AccessToken{Token: "entra", ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func (w *workspace) Do(request *http.Request) (*http.Response, error) {
	w.authorization = request.Header.Get("Authorization")
	answer := httptest.NewRecorder()
	fmt.Fprint(answer, "{}")
	response := answer.Result()
	response.Request = request
	return response, nil
}

func TestOnlyDatabricksIsSentAnEntraToken(t *testing.T) {
	for _, c := range []struct {
		host  string
		token auth.Secret
		want  string
	}{
		{"adb-1.2.azuredatabricks.net", "", "Bearer entra"},
		{"adb-1.2.databricks.azure.us", "", "Bearer entra"},
		{"adb-1.2.azuredatabricks.net", token, "Bearer " + token},
		{"azuredatabricks.net.example", "", ""},
		{"unity.example", "", ""},
	} {
		w := new(workspace)
		_, err := catalog.NewServer("https://"+c.host, c.token, w, policy.ClientOptions{Transport: w}).List(t.Context())
		if err != nil || w.authorization != c.want || strings.HasPrefix(w.scope, "2ff814a6-") != (c.want == "Bearer entra") {
			t.Errorf("%s: sent %q for the scope %q: %v", c.host, w.authorization, w.scope, err)
		}
	}
}
