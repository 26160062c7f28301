package tablestore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/go-json-experiment/json"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
)

// Connect prepares a client for Table Storage, without a request.
func Connect(account auth.Account, client auth.Client) (Store, error) {
	service, err := connect(account, client)
	return func(name string) Table { return Open(service, name) }, err
}

// Names lists the tables of an account.
func Names(ctx context.Context, account auth.Account, client auth.Client) (names []string, _ error) {
	service, err := connect(account, client)
	if err != nil {
		return nil, err
	}
	for pager := service.NewListTablesPager(nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, auth.Explain(ctx, "list the tables of "+account.Name, err)
		}
		for _, table := range page.Tables {
			names = append(names, *table.Name)
		}
	}
	return names, nil
}

func connect(account auth.Account, client auth.Client) (*aztables.ServiceClient, error) {
	options := &aztables.ClientOptions{ClientOptions: client.Options}
	var service *aztables.ServiceClient
	var err error
	switch {
	case account.UsesEntra():
		service, err = aztables.NewServiceClient(account.URL(), client.Credential(account.Endpoint), options)
	case account.Key == "":
		service, err = aztables.NewServiceClientWithNoCredential(account.URL(), options)
	default:
		var key *aztables.SharedKeyCredential
		if key, err = aztables.NewSharedKeyCredential(account.Name, string(account.Key)); err == nil {
			service, err = aztables.NewServiceClientWithSharedKey(account.Endpoint, key, options)
		}
	}
	return service, auth.Explain(context.Background(), "connect to "+account.Name, err)
}

// Open returns a table of a client that the caller made.
func Open(service *aztables.ServiceClient, name string) Table {
	return azureTable{name, service.NewClient(name)}
}

type azureTable struct {
	name   string
	client *aztables.Client
}

func hasStatus(err error, status int) bool {
	response, ok := errors.AsType[*azcore.ResponseError](err)
	return ok && response.StatusCode == status
}

func (t azureTable) Get(ctx context.Context, partition, key string) (Entity, error) {
	row, err := t.client.GetEntity(ctx, partition, key, nil)
	if hasStatus(err, http.StatusNotFound) {
		return Entity{}, ErrNotFound
	}
	return Entity{Key: key, ETag: string(row.ETag), Body: row.Value}, auth.Explain(ctx, "read table "+t.name, err)
}

func filterOf(query Query) string {
	var terms []string
	for _, term := range [][3]string{
		{"PartitionKey", "eq", query.Partition}, {"RowKey", "gt", query.After},
		{"RowKey", "lt", query.Before}, {query.Column, "eq", query.Value},
	} {
		if term[2] != "" {
			terms = append(terms, fmt.Sprintf("%s %s '%s'", term[0], term[1], strings.ReplaceAll(term[2], "'", "''")))
		}
	}
	return strings.Join(terms, " and ")
}

func (t azureTable) Query(ctx context.Context, query Query) (Page, error) {
	options := &aztables.ListEntitiesOptions{}
	if filter := filterOf(query); filter != "" {
		options.Filter = &filter
	}
	if query.Limit > 0 {
		options.Top = new(int32(query.Limit))
	}
	if partition, key, resumed := strings.Cut(query.Continue, "\n"); resumed {
		options.NextPartitionKey = &partition
		if key != "" {
			options.NextRowKey = &key
		}
	}
	result, err := t.client.NewListEntitiesPager(options).NextPage(ctx)
	if hasStatus(err, http.StatusNotFound) {
		return Page{}, nil
	}
	if err != nil {
		return Page{}, auth.Explain(ctx, "query table "+t.name, err)
	}
	var page Page
	if result.NextPartitionKey != nil && *result.NextPartitionKey != "" {
		page.Continue = *result.NextPartitionKey + "\n"
		if result.NextRowKey != nil {
			page.Continue += *result.NextRowKey
		}
	}
	for _, body := range result.Entities {
		var head struct {
			Key  string `json:"RowKey"`
			ETag string `json:"odata.etag"`
		}
		if err := json.Unmarshal(body, &head); err != nil {
			return Page{}, fmt.Errorf("query table %s: %w", t.name, err)
		}
		page.Entities = append(page.Entities, Entity{Key: head.Key, ETag: head.ETag, Body: body})
	}
	return page, nil
}

func actionOf(partition string, op Op) aztables.TransactionAction {
	action := aztables.TransactionAction{
		ActionType: map[Kind]aztables.TransactionType{
			Insert: aztables.TransactionTypeAdd,
			Put:    aztables.TransactionTypeInsertReplace,
			Delete: aztables.TransactionTypeDelete,
		}[op.Kind],
		Entity: fmt.Appendf(nil, `{"PartitionKey":%q,"RowKey":%q}`, partition, op.Key), // keys are plain ASCII
	}
	if len(op.Body) > len("{}") {
		action.Entity = append(append(action.Entity[:len(action.Entity)-1], ','), op.Body[1:]...)
	}
	if op.ETag != "" {
		action.IfMatch = new(azcore.ETag(op.ETag))
	}
	return action
}

// The SDK reports a failed transaction as status 202 with no code, and drops the
// ETags of one that succeeded. Both are in the multipart body.
var (
	partStatus = regexp.MustCompile(`(?m)^HTTP/1\.1 ([45]\d\d)`)
	partCode   = regexp.MustCompile(`"code":\s*"(\w+)"`)
	partIndex  = regexp.MustCompile(`"value":\s*"(\d+):`)
	partETag   = regexp.MustCompile(`(?mi)^ETag: *([^\r\n]+)`)
)

func submatch(pattern *regexp.Regexp, body []byte) string {
	if match := pattern.FindSubmatch(body); match != nil {
		return string(match[1])
	}
	return ""
}

func (t azureTable) Transact(ctx context.Context, partition string, ops []Op) ([]string, error) {
	if len(ops) == 0 || len(ops) > MaxOps {
		return nil, fmt.Errorf("a transaction cannot have %d operations", len(ops))
	}
	etags, err := t.submit(ctx, partition, ops)
	if failure, ok := errors.AsType[*auth.Failure](err); ok && failure.Code == string(aztables.TableNotFound) {
		if ops[0].Kind == Delete { // its row is not there, and that is no reason to create the table
			return nil, &Conflict{}
		}
		if _, err := t.client.CreateTable(ctx, nil); err != nil && !hasStatus(err, http.StatusConflict) {
			return nil, auth.Explain(ctx, "create table "+t.name, err)
		}
		return t.submit(ctx, partition, ops)
	}
	return etags, err
}

func (t azureTable) submit(ctx context.Context, partition string, ops []Op) ([]string, error) {
	actions := make([]aztables.TransactionAction, len(ops))
	for i, op := range ops {
		actions[i] = actionOf(partition, op)
	}
	action := "write table " + t.name
	var response *http.Response
	_, err := t.client.SubmitTransaction(policy.WithCaptureResponse(ctx, &response), actions, nil)
	if err != nil && !hasStatus(err, http.StatusAccepted) {
		return nil, auth.Explain(ctx, action, err)
	}
	body, readErr := runtime.Payload(response)
	if readErr != nil {
		return nil, auth.Explain(ctx, action, readErr)
	}
	if err != nil {
		status, _ := strconv.Atoi(submatch(partStatus, body))
		index, _ := strconv.Atoi(submatch(partIndex, body))
		switch code := submatch(partCode, body); code {
		case "UpdateConditionNotSatisfied", "ConditionNotMet", "EntityAlreadyExists", "ResourceNotFound", "EntityNotFound":
			return nil, &Conflict{Index: min(index, len(ops)-1)}
		default:
			return nil, auth.Refused(action, status, code)
		}
	}

	etags, found := make([]string, len(ops)), partETag.FindAllSubmatch(body, -1)
	for i, op := range ops {
		if op.Kind == Delete {
			continue
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s: the answer lacks an ETag", action)
		}
		etags[i], found = string(found[0][1]), found[1:]
	}
	return etags, nil
}
