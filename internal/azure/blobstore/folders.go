package blobstore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"

	"github.com/deltaledger/deltaledger/internal/address"
)

// FolderDeleter is a [Container] whose account may have a hierarchical namespace.
type FolderDeleter interface {
	Protection(ctx context.Context) (Protection, error)
	// DeleteFolder removes one of a listing's Directories, by a call that storage refuses
	// unless the folder is empty and still has that ETag. A flat account has no such call.
	DeleteFolder(ctx context.Context, folder Blob) Result
}

// DeleteFolder uses the dfs endpoint. It amends a Delete Blob, because azdatalake deletes a directory with all that it holds.
func (c *azureContainer) DeleteFolder(ctx context.Context, folder Blob) Result {
	name := strings.TrimSuffix(folder.Name, "/")
	switch protection, err := c.Protection(ctx); {
	case err != nil:
		return Result{Unknown, err}
	case !protection.Hierarchical:
		return Result{Refused, errors.New("the account has no hierarchical namespace, so storage would not check that the folder is empty")}
	case folder.ETag == "" || !address.Addressable(name) || strings.Contains(name+"/", "./"): // the call might reach a file
		return Result{Refused, errors.New("no request is sure to reach only this folder; delete it by hand")}
	}
	once := policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1, TryTimeout: time.Minute})
	_, err := c.client.NewBlobClient(name).Delete(amended(once, toPathDelete), &blob.DeleteOptions{AccessConditions: &blob.AccessConditions{
		ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(`"` + folder.ETag + `"`))},
	}})
	_, answered := errors.AsType[*azcore.ResponseError](err)
	switch {
	case hasStatus(err, http.StatusOK): // which is how the dfs endpoint says yes
		return Result{Outcome: Deleted}
	case bloberror.HasCode(err, "DirectoryNotEmpty", "DirectoryIsNotEmpty", bloberror.ConditionNotMet):
		return Result{Outcome: InUse}
	case err != nil && !answered:
		return Result{Unknown, fmt.Errorf("%w; folders are deleted through %s, which behind a firewall needs a private endpoint of its own",
			c.explain(ctx, "delete", name, err), c.account.Host())}
	}
	return c.resultOf(ctx, name, err)
}

func toPathDelete(request *http.Request) {
	toDFS(request)
	request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&recursive=false", "&")
}

func toDFS(request *http.Request) {
	u := request.URL
	u.Host = strings.Replace(u.Host, ".blob.", ".dfs.", 1)
	u.RawPath = strings.ReplaceAll(u.EscapedPath(), "%2F", "/")
	request.Host = u.Host
}

// HasDirectory reports whether a folder, whose name ends in a slash, has an entry of its own.
func (r Root) HasDirectory(ctx context.Context, folder string) (bool, error) {
	// Its entry sorts before all else that begins with its name.
	for page, err := range r.Pages(ctx, Query{Prefix: strings.TrimSuffix(folder, "/"), Limit: 16}) {
		if err != nil || len(page.Blobs)+len(page.Directories) > 0 {
			return slices.ContainsFunc(page.Directories, func(entry Blob) bool { return entry.Name == folder }), err
		}
	}
	return false, nil
}
