package intercept

import (
	"context"
	"strings"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// retainingContainer wraps a container that is also a [blobstore.Retainer].
type retainingContainer struct {
	container
	retainer blobstore.Retainer
}

func (c retainingContainer) ListRetained(ctx context.Context, query blobstore.Query) (blobstore.RetainedPage, error) {
	query.Marker = strings.TrimPrefix(query.Marker, again)
	fault, err := c.hook.decide(ctx, ListRetained, query.Prefix)
	if err != nil || fault == EmptyPage {
		return blobstore.RetainedPage{Marker: again + query.Marker}, err
	}
	return c.retainer.ListRetained(ctx, query)
}

func (c retainingContainer) FindRetained(ctx context.Context, root, name string, bytes int64) (blobstore.Retained, error) {
	if _, err := c.hook.decide(ctx, ListRetained, root+name); err != nil {
		return blobstore.Retained{}, err
	}
	return c.retainer.FindRetained(ctx, root, name, bytes)
}

func (c retainingContainer) Undelete(ctx context.Context, root, name string, bytes int64) (blobstore.Undeleted, error) {
	fault, err := c.hook.decide(ctx, Undelete, root+name)
	if err != nil {
		return blobstore.Undeleted{}, err
	}
	result, err := c.retainer.Undelete(ctx, root, name, bytes)
	if fault == LoseReply {
		return blobstore.Undeleted{}, ErrInjected
	}
	return result, err
}
