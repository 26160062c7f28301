package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// file is a catalog that was saved as CSV.
type file struct{ storedFile }

type storedFile interface {
	fmt.Stringer
	open(ctx context.Context) (io.ReadCloser, error)
	Revision(ctx context.Context) (string, error)
}

func (f file) List(ctx context.Context) ([]Table, error) {
	body, err := f.open(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	tables, err := ReadCSV(body)
	if err != nil {
		return nil, fmt.Errorf("CATALOG %s: %w", f, err)
	}
	return tables, nil
}

func (f file) Find(ctx context.Context, ending Ending) ([]Table, error) {
	tables, err := f.List(ctx)
	return ending.Among(tables), err
}

func (file) Exhaustive() bool { return true }

type localFile string

func (f localFile) String() string { return string(f) }

func (f localFile) open(context.Context) (io.ReadCloser, error) {
	body, err := os.Open(string(f))
	return body, f.explain(err)
}

func (f localFile) Revision(context.Context) (string, error) {
	info, err := os.Stat(string(f))
	if err != nil {
		return "", f.explain(err)
	}
	return fmt.Sprintf("%s %d %d", f, info.Size(), info.ModTime().UnixNano()), nil
}

func (localFile) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("CATALOG: %w; give a CSV file, or a Unity Catalog's address with https://", err)
}

type lakeFile struct {
	lake blobstore.Lake
	blob address.Table
}

func (f lakeFile) String() string { return f.blob.String() }

// locate looks for a bare container/path in every account.
func (f lakeFile) locate(ctx context.Context) (blobstore.Reader, blobstore.Blob, error) {
	for _, account := range f.lake.Names() {
		if f.blob.Account != "" && f.blob.Account != account {
			continue
		}
		container := f.lake.Root(address.Of(account, f.blob.Container)).Reader()
		blob, err := container.Stat(ctx, f.blob.Path)
		if !errors.Is(err, fs.ErrNotExist) {
			return container, blob, err
		}
	}
	return nil, blobstore.Blob{}, fmt.Errorf("CATALOG: there is no file %s on this machine or in an account of LAKE_STORAGE; check the path", f)
}

func (f lakeFile) open(ctx context.Context) (io.ReadCloser, error) {
	container, _, err := f.locate(ctx)
	if err != nil {
		return nil, err
	}
	body, _, err := container.Open(ctx, f.blob.Path)
	return body, err
}

func (f lakeFile) Revision(ctx context.Context) (string, error) {
	_, blob, err := f.locate(ctx)
	return f.String() + " " + blob.ETag, err
}
