package blobstore

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// Protection is what an account does with a file that is deleted.
type Protection struct {
	// Hierarchical means ADLS Gen2. NamespaceUnknown is set if that could not be told.
	Hierarchical, NamespaceUnknown bool
	// SoftDeleteDays is 0 if soft delete is off, or if SoftDeleteUnknown: reading it
	// takes the role Reader, which the Storage Blob Data roles do not include.
	SoftDeleteDays    int
	SoftDeleteUnknown bool
	// Versioning means that a blob with a version has been seen, in a sample or in any
	// listing so far; so list a table before asking. Only Resource Manager has the setting.
	Versioning bool
}

// KeepsNothing reports whether a delete is known to be final, so that a listing of what
// is retained can be skipped. A caller that needs proof lists anyway: files
// outlive the setting that retained them.
func (p Protection) KeepsNothing() bool {
	return p.SoftDeleteDays == 0 && !p.SoftDeleteUnknown && !p.Versioning && !p.NamespaceUnknown
}

// ListsRetainedAlong reports whether one listing can have both the live and the retained, as on a flat account.
func (p Protection) ListsRetainedAlong() bool { return !p.Hierarchical && !p.NamespaceUnknown }

// Protection asks storage at most once an hour for each account. A missing right is no error.
func (r Root) Protection(ctx context.Context) (Protection, error) {
	if retainer, ok := r.reader.(Retainer); ok {
		return retainer.Protection(ctx)
	}
	return Protection{}, nil
}

// protectionCache is shared by an account's containers.
type protectionCache struct {
	mu      sync.Mutex
	known   Protection
	expires time.Time
	// versionSeen is set by any listing that shows a version.
	versionSeen atomic.Bool
}

func (c *azureContainer) Protection(ctx context.Context) (Protection, error) {
	cache := &c.account.protection
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if time.Now().After(cache.expires) {
		known, err := c.readProtection(ctx)
		if err != nil {
			return Protection{}, err
		}
		if cache.known = known; !known.NamespaceUnknown { // another container may tell
			cache.expires = time.Now().Add(time.Hour)
		}
	}
	cache.known.Versioning = cache.versionSeen.Load()
	return cache.known, nil
}

func (c *azureContainer) readProtection(ctx context.Context) (p Protection, _ error) {
	refused := func(err error) bool {
		return hasStatus(err, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound)
	}
	properties, err := c.account.service.GetProperties(ctx, nil)
	if p.SoftDeleteUnknown = refused(err); err != nil && !refused(err) {
		return p, c.explain(ctx, "read the soft delete setting for", "", err)
	}
	if policy := value(properties.DeleteRetentionPolicy); value(policy.Enabled) {
		p.SoftDeleteDays = int(value(policy.Days))
	}

	info, err := c.account.service.GetAccountInfo(ctx, nil)
	if p.NamespaceUnknown = refused(err); err != nil && !refused(err) {
		return p, c.explain(ctx, "read the kind of account for", "", err)
	}
	if p.Hierarchical = value(info.IsHierarchicalNamespaceEnabled); p.Hierarchical {
		return p, nil // which has no versions
	}

	sample, err := c.client.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{
		Include: container.ListBlobsInclude{Versions: !p.NamespaceUnknown}, MaxResults: new(int32(100)),
	}).NextPage(ctx)
	if err != nil && !refused(err) {
		return p, c.explain(ctx, "list", "", err)
	}
	items := value(sample.Segment).BlobItems
	if c.noteVersions(items); p.NamespaceUnknown && len(items) > 0 {
		// Only a hierarchical namespace says of an entry whether it is a file.
		p.NamespaceUnknown, p.Hierarchical = false, value(items[0].Properties).ResourceType != nil
	}
	return p, nil
}

func (c *azureContainer) noteVersions(items []*container.BlobItem) {
	for _, item := range items {
		if value(item.VersionID) != "" {
			c.account.protection.versionSeen.Store(true)
			return
		}
	}
}
