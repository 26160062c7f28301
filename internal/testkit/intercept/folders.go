package intercept

import (
	"cmp"
	"context"
	"errors"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// Protection is not shown to the hook, since it is cached and so is rarely a request.
func (c container) Protection(ctx context.Context) (blobstore.Protection, error) {
	if inner, ok := c.inner.(blobstore.FolderDeleter); ok {
		return inner.Protection(ctx)
	}
	return blobstore.NewRoot(c.inner, address.Table{}).Protection(ctx)
}

func (c container) DeleteFolder(ctx context.Context, folder blobstore.Blob) blobstore.Result {
	inner, ok := c.inner.(blobstore.FolderDeleter)
	if !ok {
		return blobstore.Result{Outcome: blobstore.Refused, Err: errors.ErrUnsupported}
	}
	fault, err := c.hook.decide(ctx, Delete, folder.Name)
	if err == nil {
		if result := inner.DeleteFolder(ctx, folder); fault != LoseReply {
			return result
		}
	}
	return blobstore.Result{Err: cmp.Or(err, ErrInjected)}
}
