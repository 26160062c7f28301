package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
)

const (
	// databricksScope is Azure Databricks in Entra, in every cloud.
	databricksScope = "2ff814a6-3304-4ab8-85cb-cd0e6f879c1d/.default"
	// parallelism is low, since a workspace's rate limit is shared with its users.
	parallelism  = 4
	maxRedirects = 5
	maxPages     = 100_000
)

// server is a Unity Catalog, Databricks' or the open-source one.
type server struct {
	base     string
	pipeline runtime.Pipeline
}

// bearer signs requests with CATALOG_TOKEN.
type bearer struct{ token auth.Secret }

func (b bearer) Do(request *policy.Request) (*http.Response, error) {
	request.Raw().Header.Set("Authorization", "Bearer "+string(b.token))
	return request.Next()
}

// newServer needs a transport that follows no redirect.
func newServer(base string, token auth.Secret, entra azcore.TokenCredential, options policy.ClientOptions) *server {
	var signIn []policy.Policy
	if u, err := url.Parse(base); token != "" {
		signIn = append(signIn, bearer{token})
	} else if err == nil && isDatabricks(u.Hostname()) {
		signIn = append(signIn, runtime.NewBearerTokenPolicy(entra, []string{databricksScope}, nil))
	}
	// A 429 may ask for a longer wait than storage ever does.
	options.Retry.MaxRetries, options.Retry.MaxRetryDelay, options.Retry.TryTimeout = 5, time.Minute, 20*time.Second
	return &server{base, runtime.NewPipeline("deltaledger", "v1", runtime.PipelineOptions{PerRetry: signIn}, &options)}
}

func (s *server) Revision(context.Context) (string, error) { return s.base, nil }

func (*server) Exhaustive() bool { return false }

// item is a catalog, a schema or a table.
type item struct {
	Name     string `json:"name"`
	Catalog  string `json:"catalog_name"`
	Schema   string `json:"schema_name"`
	Type     string `json:"table_type"`
	Location string `json:"storage_location"`
}

func (i item) table() Table {
	return Table{Name: i.Catalog + "." + i.Schema + "." + i.Name, Location: i.Location, Type: strings.ToUpper(i.Type)}
}

func (s *server) List(ctx context.Context) ([]Table, error) {
	schemas, err := s.schemas(ctx)
	if err != nil {
		return nil, err
	}
	return flatMap(ctx, schemas, func(ctx context.Context, schema item) (tables []Table, _ error) {
		query := url.Values{"catalog_name": {schema.Catalog}, "schema_name": {schema.Name}, "omit_columns": {"true"}, "omit_properties": {"true"}}
		items, err := s.list(ctx, "/tables", query)
		for _, item := range items {
			item.Catalog, item.Schema = schema.Catalog, schema.Name
			tables = append(tables, item.table())
		}
		return tables, unlessHidden(err)
	})
}

// Find lists no tables: it asks for the name in each catalog or schema that the ending leaves open.
func (s *server) Find(ctx context.Context, ending Ending) ([]Table, error) {
	var parents []item
	var err error
	switch strings.Count(string(ending), ".") {
	case 0:
		parents, err = s.schemas(ctx)
	case 1:
		parents, err = s.catalogs(ctx)
	default:
		return s.table(ctx, string(ending))
	}
	if err != nil {
		return nil, err
	}
	return flatMap(ctx, parents, func(ctx context.Context, parent item) ([]Table, error) {
		tables, err := s.table(ctx, strings.TrimPrefix(parent.Catalog+"."+parent.Name+"."+string(ending), "."))
		return tables, unlessHidden(err)
	})
}

// table returns the table of that full name, or none. The open-source server minds letter case, and most names are in lower case.
func (s *server) table(ctx context.Context, name string) ([]Table, error) {
	for _, spelling := range slices.Compact([]string{name, strings.ToLower(name)}) {
		found, err := get[item](ctx, s, "/tables/"+url.PathEscape(spelling))
		if err == nil {
			return []Table{found.table()}, nil
		}
		if !hasStatus(err, http.StatusNotFound) {
			return nil, err
		}
	}
	return nil, nil
}

func (s *server) catalogs(ctx context.Context) ([]item, error) {
	return s.list(ctx, "/catalogs", url.Values{})
}

func (s *server) schemas(ctx context.Context) ([]item, error) {
	catalogs, err := s.catalogs(ctx)
	if err != nil {
		return nil, err
	}
	return flatMap(ctx, catalogs, func(ctx context.Context, catalog item) ([]item, error) {
		schemas, err := s.list(ctx, "/schemas", url.Values{"catalog_name": {catalog.Name}})
		for i := range schemas {
			schemas[i].Catalog = catalog.Name
		}
		return slices.DeleteFunc(schemas, func(schema item) bool { return schema.Name == "information_schema" }), unlessHidden(err)
	})
}

// list reads every page. An empty one may be followed by more.
func (s *server) list(ctx context.Context, path string, query url.Values) (items []item, _ error) {
	type page struct {
		Catalogs []item `json:"catalogs"`
		Schemas  []item `json:"schemas"`
		Tables   []item `json:"tables"`
		Next     string `json:"next_page_token"`
	}
	query.Set("max_results", "0")
	for seen := map[string]bool{}; len(seen) < maxPages; {
		page, err := get[page](ctx, s, path+"?"+query.Encode())
		if err != nil {
			return nil, err
		}
		items = append(items, slices.Concat(page.Catalogs, page.Schemas, page.Tables)...)
		if page.Next == "" {
			return items, nil
		}
		if seen[page.Next] {
			break
		}
		seen[page.Next] = true
		query.Set("page_token", page.Next)
	}
	return nil, fmt.Errorf("%s: its pages of %s never end; check any proxy in front of it", s.action(), path)
}

func (s *server) action() string { return "read the catalog at " + strings.TrimSuffix(s.base, apiPath) }

// get never quotes an answer, which may repeat the request's token.
func get[Answer any](ctx context.Context, s *server, path string) (answer Answer, _ error) {
	response, err := s.follow(ctx, s.base+path)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, &refusal{s.action(), response.StatusCode}
	}
	if err := json.UnmarshalRead(response.Body, &answer, jsontext.AllowInvalidUTF8(true)); err != nil {
		return answer, fmt.Errorf("%s: its answer is not a Unity Catalog's; check CATALOG, and CATALOG_TOKEN if that was a sign-in page", s.action())
	}
	return answer, nil
}

// follow takes a redirect only within the catalog's own scheme, host and port, so that no other sees the token.
func (s *server) follow(ctx context.Context, target string) (*http.Response, error) {
	for range maxRedirects {
		request, err := runtime.NewRequest(ctx, http.MethodGet, target)
		if err != nil {
			return nil, s.unreachable(ctx, err)
		}
		response, err := s.pipeline.Do(request)
		if err != nil {
			return nil, s.unreachable(ctx, err)
		}
		next, err := response.Location()
		if response.StatusCode/100 != 3 || err != nil {
			return response, nil //nolint:nilerr // it is no redirect
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		if own := request.Raw().URL; next.Scheme != own.Scheme || !strings.EqualFold(next.Host, own.Host) {
			return nil, fmt.Errorf("%s: it redirects to %.10s://%.100s, which is not followed; if the catalog is there, put that address in CATALOG", s.action(), next.Scheme, next.Host)
		}
		target = next.String()
	}
	return nil, fmt.Errorf("%s: it redirects without end; check CATALOG", s.action())
}

func (s *server) unreachable(ctx context.Context, err error) error {
	if request, failed := errors.AsType[*url.Error](err); failed && ctx.Err() == nil {
		return fmt.Errorf("%s: %w; check CATALOG, and that the catalog is up", s.action(), request.Err)
	}
	return auth.Explain(ctx, s.action(), err)
}

// refusal is an answer other than 200.
type refusal struct {
	action string
	status int
}

func (r *refusal) Error() string {
	remedy := "check CATALOG"
	switch {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		remedy = "check CATALOG_TOKEN, or add this identity to the workspace, with USE CATALOG, USE SCHEMA and SELECT"
	case r.status == http.StatusTooManyRequests || r.status >= http.StatusInternalServerError:
		remedy = "try again later"
	}
	return fmt.Sprintf("%s: %d %s; %s", r.action, r.status, http.StatusText(r.status), remedy)
}

func hasStatus(err error, status int) bool {
	refused, answered := errors.AsType[*refusal](err)
	return answered && refused.status == status
}

// unlessHidden passes over a catalog or a schema that is closed to the caller, or was dropped meanwhile.
func unlessHidden(err error) error {
	if hasStatus(err, http.StatusForbidden) || hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}

// flatMap joins what each input gives, in their order. It works on several at once.
func flatMap[In, Out any](ctx context.Context, inputs []In, each func(context.Context, In) ([]Out, error)) ([]Out, error) {
	outputs := make([][]Out, len(inputs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i, input := range inputs {
		group.Go(func() (err error) {
			outputs[i], err = each(ctx, input)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(outputs...), nil
}
