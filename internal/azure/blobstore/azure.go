package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
)

// Azure is a storage account in Azure or Azurite.
type Azure struct {
	account auth.Account
	service *service.Client
	// noBatch is set once the account has turned a batch down.
	noBatch    atomic.Bool
	protection protectionCache
}

// Connect prepares a client, without a request.
func Connect(account auth.Account, client auth.Client) (*Azure, error) {
	options := &service.ClientOptions{ClientOptions: client.BlobOptions(account)}
	options.PerCallPolicies = append(options.PerCallPolicies, amendments{})
	options.PerRetryPolicies = append(slices.Clip(options.PerRetryPolicies), listAnswers{})
	a := &Azure{account: account}
	var err error
	switch {
	case account.UsesEntra():
		a.service, err = service.NewClient(account.URL(), client.Credential(account.Endpoint), options)
	case account.Key == "":
		a.service, err = service.NewClientWithNoCredential(account.URL(), options)
	default:
		var key *service.SharedKeyCredential
		if key, err = service.NewSharedKeyCredential(account.Name, string(account.Key)); err == nil {
			a.service, err = service.NewClientWithSharedKeyCredential(account.Endpoint, key, options)
		}
	}
	return a, auth.Explain(context.Background(), "connect to "+account.Name, err)
}

// Host implements [Account]. An emulator has no dfs endpoint, so it is given the
// one that its account would have in Azure.
func (a *Azure) Host() string {
	if u, err := url.Parse(a.account.Endpoint); err == nil && strings.Contains(u.Host, ".blob.") {
		return strings.Replace(u.Hostname(), ".blob.", ".dfs.", 1)
	}
	return a.account.Name + ".dfs.core.windows.net"
}

// Container implements [Account].
func (a *Azure) Container(name string) Container {
	return &azureContainer{account: a, name: name, client: a.service.NewContainerClient(name)}
}

// Containers lists the account's containers.
func (a *Azure) Containers(ctx context.Context) ([]string, error) {
	var names []string
	for pager := a.service.NewListContainersPager(nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, auth.Explain(ctx, "list the containers of "+a.account.Name, err)
		}
		for _, item := range page.ContainerItems {
			names = append(names, value(item.Name))
		}
	}
	return names, nil
}

func value[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}

func optional[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

type azureContainer struct {
	account *Azure
	name    string
	client  *container.Client
}

func (c *azureContainer) explain(ctx context.Context, verb, name string, err error) error {
	action := fmt.Sprintf("%s %q in account %s", verb, c.name+"/"+name, c.account.account.Name)
	switch {
	case bloberror.HasCode(err, bloberror.ContainerNotFound):
		return fmt.Errorf("%s: %w", action, ErrNoContainer)
	case bloberror.HasCode(err, bloberror.BlobNotFound, "PathNotFound"):
		return fmt.Errorf("%s: %w", action, fs.ErrNotExist)
	case bloberror.HasCode(err, bloberror.ConditionNotMet):
		return fmt.Errorf("%s: %w", action, delta.ErrChanged)
	case bloberror.HasCode(err, bloberror.BlobArchived, bloberror.BlobBeingRehydrated):
		return fmt.Errorf("%s: %w", action, delta.ErrArchived)
	}
	return auth.Explain(ctx, action, err)
}

// foldersAbove gives "a" and "a/b" for both "a/b/c" and "a/b/".
func foldersAbove(name string) (folders []string) {
	for i := 1; i < len(name); i++ {
		if name[i] == '/' {
			folders = append(folders, name[:i])
		}
	}
	return folders
}

func hasStatus(err error, statuses ...int) bool {
	failure, answered := errors.AsType[*azcore.ResponseError](err)
	return answered && slices.Contains(statuses, failure.StatusCode)
}

// isFolder knows a hierarchical namespace's directories, and the empty blobs
// that tools leave as markers on a flat one.
func isFolder(name string, bytes int64, metadata map[string]*string) bool {
	if bytes > 0 {
		return false
	}
	for key, flag := range metadata {
		if strings.EqualFold(key, folderKey) && strings.EqualFold(value(flag), "true") {
			return true
		}
	}
	return strings.HasSuffix(name, "/")
}

// folderKey is the metadata that marks a folder.
const folderKey = "hdi_isfolder"

func bare(etag *azcore.ETag) string { return strings.Trim(string(value(etag)), `"`) }

func (c *azureContainer) Stat(ctx context.Context, name string) (Blob, error) {
	properties, err := c.client.NewBlobClient(name).GetProperties(ctx, nil)
	if err != nil {
		return Blob{}, c.explain(ctx, "look up", name, err)
	}
	b, folder := stated(name, properties)
	if folder {
		return Blob{}, fmt.Errorf("%q is a folder: %w", name, fs.ErrNotExist)
	}
	return b, nil
}

func stated(name string, p blob.GetPropertiesResponse) (b Blob, folder bool) {
	b = Blob{Name: name, Bytes: value(p.ContentLength), ETag: bare(p.ETag), WrittenAt: value(p.LastModified).UTC()}
	return b.inTier(value(p.AccessTier), value(p.AccessTierChangeTime)), isFolder(name, b.Bytes, p.Metadata)
}

func (c *azureContainer) Open(ctx context.Context, name string) (io.ReadCloser, Blob, error) {
	download, err := c.client.NewBlobClient(name).DownloadStream(ctx, nil)
	if err != nil {
		return nil, Blob{}, c.explain(ctx, "read", name, err)
	}
	return download.Body, Blob{Name: name, Bytes: value(download.ContentLength), ETag: bare(download.ETag), WrittenAt: value(download.LastModified).UTC()}, nil
}

func (c *azureContainer) ReadAt(ctx context.Context, b Blob, p []byte, offset int64) error {
	download, err := c.client.NewBlobClient(b.Name).DownloadStream(ctx, &blob.DownloadStreamOptions{
		Range: blob.HTTPRange{Offset: offset, Count: int64(len(p))},
		AccessConditions: &blob.AccessConditions{
			ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(`"` + b.ETag + `"`))},
		},
	})
	if err == nil {
		defer download.Body.Close()
		if _, err = io.ReadFull(download.Body, p); err == nil {
			return nil
		}
	}
	return c.explain(ctx, "read", b.Name, err)
}
