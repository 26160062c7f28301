package blobstore

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

func (c *azureContainer) List(ctx context.Context, query Query) (Page, error) {
	page, err := c.list(ctx, query, false)
	switch {
	case err == nil:
		return page, nil
	case query.WithRetained: // so the account is flat
		return Page{}, c.explain(ctx, "list", query.Prefix, err)
	}
	return Page{}, c.explainListing(ctx, query, err)
}

// list makes one request. OnlyDeleted is for a hierarchical namespace.
func (c *azureContainer) list(ctx context.Context, query Query, onlyDeleted bool) (Page, error) {
	answer := &listAnswer{onlyDeleted: onlyDeleted, withRetained: query.WithRetained}
	ctx = context.WithValue(ctx, listAnswerKey{}, answer)
	if onlyDeleted {
		ctx = amended(ctx, func(request *http.Request) { request.URL.RawQuery += "&showonly=deleted" })
	}
	// Metadata marks folders.
	include := container.ListBlobsInclude{Metadata: !onlyDeleted, Deleted: query.WithRetained, Snapshots: query.WithRetained, Versions: query.WithRetained}
	prefix, marker, limit := optional(query.Prefix), optional(query.Marker), optional(int32(query.Limit))
	var err error
	if query.Shallow {
		options := &container.ListBlobsHierarchyOptions{Include: include, Prefix: prefix, Marker: marker, MaxResults: limit}
		_, err = c.client.NewListBlobsHierarchyPager("/", options).NextPage(ctx)
	} else {
		options := &container.ListBlobsFlatOptions{Include: include, Prefix: prefix, Marker: marker, MaxResults: limit}
		_, err = c.client.NewListBlobsFlatPager(options).NextPage(ctx)
	}
	if answer.hasVersions {
		c.account.protection.versionSeen.Store(true)
	}
	return answer.page, err
}

// listAnswer takes a listing's body in place of the SDK, which still signs, retries and reports failures.
type listAnswer struct {
	onlyDeleted, withRetained bool
	page                      Page
	hasVersions, throttled    bool
}

type listAnswerKey struct{}

// listAnswers is the pipeline policy that fills them. It runs for each try, so a body that breaks off is asked for again.
type listAnswers struct{}

func (listAnswers) Do(request *policy.Request) (*http.Response, error) {
	answer, isListing := request.Raw().Context().Value(listAnswerKey{}).(*listAnswer)
	if !isListing {
		return request.Next()
	}
	runtime.SkipBodyDownload(request)
	response, err := request.Next()
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		answer.throttled = answer.throttled || slices.Contains(throttling, response.StatusCode)
		return response, nil
	}
	body := response.Body
	defer body.Close()
	now, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	if err := answer.read(body, now); err != nil {
		return nil, err
	}
	_, _ = io.Copy(io.Discard, body) // so that the connection can be used again
	response.Body = io.NopCloser(strings.NewReader("<EnumerationResults/>"))
	return response, nil
}

func (a *listAnswer) read(body io.Reader, now time.Time) (err error) {
	page, inOrder := Page{Throttled: a.throttled}, true
	page.Marker, err = decodeListing(body, func(e *entry) {
		inOrder, page.Last = inOrder && mayFollow(page.Last, e.Name), e.Name
		a.hasVersions = a.hasVersions || e.version != ""
		switch isLive := a.isLive(e); {
		case e.isPrefix:
			page.Folders = append(page.Folders, e.Name)
		case isLive && e.isFolder:
			e.Unslashed = !strings.HasSuffix(e.Name, "/")
			e.Name = strings.TrimSuffix(e.Name, "/") + "/"
			page.Directories = append(page.Directories, e.Blob)
		case isLive:
			page.Blobs = append(page.Blobs, e.Blob)
		default:
			if retained, ok := retainedOf(e, a.onlyDeleted, now); ok {
				page.Retained = append(page.Retained, retained)
			}
		}
	})
	if !inOrder {
		page.Last = ""
	}
	a.page = page
	return err
}

// isLive goes by an entry's marks only where the listing mixes both kinds.
func (a *listAnswer) isLive(e *entry) bool {
	if !a.withRetained {
		return !a.onlyDeleted
	}
	return !e.isDeleted && e.snapshot == "" && (e.version == "" || e.isCurrent)
}

// mayFollow reports whether some kind of account lists b after a. They differ in where a slash sorts, and may beyond ASCII.
func mayFollow(a, b string) bool {
	shared := len(CommonPrefix(a, b))
	if shared == len(a) || shared == len(b) {
		return shared == len(a)
	}
	x, y := a[shared], b[shared]
	return x < y || x == '/' || min(x, y) >= utf8.RuneSelf
}

// retainedOf reports false for a snapshot that is not deleted, and for a flat account's folder marker.
func retainedOf(e *entry, hierarchical bool, now time.Time) (Retained, bool) {
	retained := Retained{Blob: e.Blob, Kind: SoftDeletedFile, ID: e.deletionID}
	deleted := hierarchical || e.isDeleted
	switch {
	case hierarchical && (e.isFolder || e.Bytes == 0 && !e.hasType): // in doubt, it may hide files
		retained.Kind = SoftDeletedFolder
	case e.isFolder:
		return retained, false
	case e.snapshot != "":
		retained.Kind, retained.ID = SoftDeletedSnapshot, e.snapshot
	case e.version != "" && !e.isCurrent:
		retained.Kind, retained.ID = PreviousVersion, e.version
	}
	if deleted {
		// The retention that applied is whole days from the deletion, and storage gives
		// those that remain. Taking them as rounded down can only make the expiry too late.
		retained.DeletedAt = cmp.Or(e.deletedAt, now).UTC()
		days := int(max(now.Sub(retained.DeletedAt), 0)/day) + 1 + int(e.daysLeft)
		retained.ExpiresAt = retained.DeletedAt.AddDate(0, 0, days)
	}
	return retained, deleted || retained.Kind == PreviousVersion
}

// explainListing returns nil for a prefix that runs through a file, which a
// hierarchical namespace refuses although it only means that nothing is there.
// The error's code is not documented, so storage is asked for that file.
func (c *azureContainer) explainListing(ctx context.Context, query Query, err error) error {
	if query.Marker == "" && hasStatus(err, http.StatusBadRequest, http.StatusNotFound, http.StatusConflict) && !bloberror.HasCode(err, bloberror.ContainerNotFound) {
		for _, folder := range slices.Backward(foldersAbove(query.Prefix)) {
			if _, err := c.Stat(ctx, folder); err == nil {
				return nil
			}
		}
	}
	return c.explain(ctx, "list", query.Prefix, err)
}
