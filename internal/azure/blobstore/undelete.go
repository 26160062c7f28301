package blobstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/pause"
)

// ErrLost means that a file cannot come back. The error says why, and what would have helped.
var ErrLost = errors.New("it cannot be brought back")

// AnySize stands for the size of a file that is not known.
const AnySize = -1

// Undeleted is a file that exists after [Root.Undelete].
type Undeleted struct {
	// Blob has its old time, unless it was copied from a version.
	Blob
	// Existed means that it was there before the call, at whatever size, and was left alone.
	Existed bool
	// Folders came back on the way, with every file that they held when they were
	// deleted. No event tells of those. They are set even if there is an error.
	Folders []string
}

// FindRetained returns what Undelete would bring back for a file that is absent, or
// [ErrLost]. A [SoftDeletedFolder] means that only restoring it can show whether the file is inside.
func (r Root) FindRetained(ctx context.Context, name string, bytes int64) (Retained, error) {
	retainer, err := r.retainerFor(name)
	if err != nil {
		return Retained{}, err
	}
	found, err := retainer.FindRetained(ctx, r.Table.Prefix(), name, bytes)
	found.Name = strings.TrimPrefix(found.Name, r.Table.Prefix())
	return found, err
}

// Undelete brings back the latest retained copy of a file that has this size. It is the
// product's only way to write to a table. It never overwrites and writes only below the
// root. It may be repeated after any failure, and run for many files at once.
func (r Root) Undelete(ctx context.Context, name string, bytes int64) (Undeleted, error) {
	retainer, err := r.retainerFor(name)
	if errors.Is(err, ErrLost) {
		if found, err := r.reader.Stat(ctx, r.Table.Prefix()+name); !errors.Is(err, fs.ErrNotExist) {
			found.Name = name
			return Undeleted{Blob: found, Existed: err == nil}, err
		}
	}
	if err != nil {
		return Undeleted{}, err
	}
	result, err := retainer.Undelete(ctx, r.Table.Prefix(), name, bytes)
	result.Name = name
	for i := range result.Folders {
		result.Folders[i] = strings.TrimPrefix(result.Folders[i], r.Table.Prefix())
	}
	return result, err
}

func (r Root) retainerFor(name string) (Retainer, error) {
	// Azure drops the dots that end a segment, so such a name would reach another blob.
	if padded := "/" + name + "/"; !address.Addressable(r.Table.Prefix()+name) || strings.Contains(padded, "//") || strings.Contains(padded, "./") {
		return nil, fmt.Errorf("no URL is sure to reach %.200q below the root; restore it by hand", name)
	}
	if retainer, ok := r.reader.(Retainer); ok {
		return retainer, nil
	}
	return nil, lost("this storage keeps nothing that is deleted; Azure does with soft delete")
}

func lost(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrLost, fmt.Sprintf(format, args...))
}

func (c *azureContainer) Undelete(ctx context.Context, root, name string, size int64) (result Undeleted, err error) {
	path := root + name
	for round := 0; ; round++ {
		if result.Blob, err = c.awaitFile(ctx, path); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNoContainer) {
			result.Existed = err == nil && round == 0
			return result, err
		}
		// Each round restores one folder or the file, unless somebody else is faster.
		if round > 2*strings.Count(name, "/")+2 {
			return result, fmt.Errorf("storage accepted the undelete of %q, and the file is still absent; try again", path)
		}
		step, err := c.nextStep(ctx, root, name, size)
		if err != nil {
			// Another call may have restored its folder since it was looked up.
			if found, statErr := c.awaitFile(ctx, path); statErr == nil {
				result.Blob = found
				return result, nil
			}
			return result, err
		}
		switch {
		case step.create != "":
			err = c.createFolder(ctx, step.create)
		case step.restore.Kind == PreviousVersion:
			err = c.copyVersion(ctx, step.restore)
		default:
			if err = c.undelete(ctx, step.restore); err == nil && step.restore.Kind == SoftDeletedFolder {
				result.Folders = append(result.Folders, step.restore.Name)
			}
		}
		// A name that was taken, or a deletion that was restored meanwhile, shows in the next round.
		if err != nil && !bloberror.HasCode(err, bloberror.BlobAlreadyExists, "PathAlreadyExists", bloberror.ConditionNotMet,
			bloberror.TargetConditionNotMet, bloberror.BlobNotFound, "PathNotFound") {
			return result, c.explain(ctx, "undelete", path, err)
		}
	}
}

// awaitFile is Stat that waits for a copy, such as one that an earlier run began.
func (c *azureContainer) awaitFile(ctx context.Context, path string) (Blob, error) {
	for {
		properties, err := c.client.NewBlobClient(path).GetProperties(ctx, nil)
		if err != nil {
			return Blob{}, c.explain(ctx, "look up", path, err)
		}
		switch found, folder := stated(path, properties); {
		case folder:
			return Blob{}, fmt.Errorf("a folder has taken the name %q; move it away", path)
		case value(properties.CopyStatus) == blob.CopyStatusTypeFailed, value(properties.CopyStatus) == blob.CopyStatusTypeAborted:
			return Blob{}, fmt.Errorf("%q is what a failed copy left; delete it and try again", path)
		case value(properties.CopyStatus) != blob.CopyStatusTypePending:
			return found, nil
		}
		if err := pause.For(ctx, 500*time.Millisecond); err != nil {
			return Blob{}, err
		}
	}
}

// undelete restores a path by its deletion id. On a flat account it restores the
// blob with all its snapshots, or all its soft-deleted versions.
func (c *azureContainer) undelete(ctx context.Context, what Retained) error {
	if what.ID != "" && what.Kind != PreviousVersion {
		source := strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(what.Name)) + "?deletionid=" + url.QueryEscape(what.ID)
		ctx = amended(ctx, func(request *http.Request) { request.Header.Set("X-Ms-Undelete-Source", source) })
	}
	_, err := c.client.NewBlobClient(what.Name).Undelete(ctx, nil)
	return err
}

var ifAbsent = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}

func (c *azureContainer) copyVersion(ctx context.Context, version Retained) error {
	if !version.DeletedAt.IsZero() {
		if err := c.undelete(ctx, version); err != nil {
			return err
		}
	}
	target := c.client.NewBlobClient(version.Name)
	source, err := target.WithVersionID(version.ID)
	if err == nil {
		_, err = target.StartCopyFromURL(ctx, source.URL(), &blob.StartCopyFromURLOptions{AccessConditions: ifAbsent})
	}
	return err
}

// createFolder makes a directory through the blob endpoint, so that no second endpoint is needed.
func (c *azureContainer) createFolder(ctx context.Context, path string) error {
	_, err := c.client.NewBlockBlobClient(path).Upload(ctx, streaming.NopCloser(bytes.NewReader(nil)), &blockblob.UploadOptions{
		Metadata: map[string]*string{"hdi_isfolder": new("true")}, AccessConditions: ifAbsent,
	})
	return err
}
