package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
)

// Folder returns the root of a table on this machine.
func Folder(dir string) (Root, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return Root{}, err
	}
	table := address.Table{Container: "file:", Path: strings.Trim(filepath.ToSlash(absolute), "/")}
	return NewRoot(disk{dir: absolute, prefix: table.Prefix()}, table), nil
}

// disk is a [Reader] of this machine's files. The names under prefix are stored in dir.
type disk struct{ dir, prefix string }

func (d disk) path(name string) string {
	if below, ok := strings.CutPrefix(name, d.prefix); ok {
		return filepath.Join(d.dir, filepath.FromSlash(below))
	}
	relative, _ := filepath.Rel(filepath.FromSlash("/"+d.prefix), filepath.FromSlash("/"+name)) // both are rooted, so it cannot fail
	return filepath.Join(d.dir, relative)
}

func describe(name string, info fs.FileInfo) Blob {
	return Blob{Name: name, Bytes: info.Size(), ETag: fmt.Sprintf("%x-%x", info.ModTime().UnixNano(), info.Size()), WrittenAt: info.ModTime().UTC()}
}

func (d disk) List(ctx context.Context, query Query) (Page, error) {
	var page Page
	err := d.walk(ctx, query.Prefix[:strings.LastIndexByte(query.Prefix, '/')+1], query, &page)
	return page, err
}

func (d disk) walk(ctx context.Context, folder string, query Query, page *Page) error {
	entries, err := os.ReadDir(d.path(folder))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	for _, entry := range entries {
		switch name := folder + entry.Name(); {
		case !strings.HasPrefix(name, query.Prefix):
		case entry.IsDir() && query.Shallow:
			page.Folders = append(page.Folders, name+"/")
		case entry.IsDir():
			page.Directories = append(page.Directories, Blob{Name: name + "/"})
			err = d.walk(ctx, name+"/", query, page)
		default:
			var blob Blob
			if blob, err = d.Stat(ctx, name); err == nil {
				page.Blobs = append(page.Blobs, blob)
			} else if entry.Type()&fs.ModeSymlink != 0 {
				page.Links = append(page.Links, name)
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (d disk) Stat(_ context.Context, name string) (Blob, error) {
	info, err := os.Stat(d.path(name))
	if err != nil {
		return Blob{}, err
	}
	if !info.Mode().IsRegular() {
		return Blob{}, fmt.Errorf("%q is not a file: %w", name, fs.ErrNotExist)
	}
	return describe(name, info), nil
}

func (d disk) Open(ctx context.Context, name string) (io.ReadCloser, Blob, error) {
	blob, err := d.Stat(ctx, name)
	if err != nil {
		return nil, Blob{}, err
	}
	file, err := os.Open(d.path(name))
	return file, blob, err
}

func (d disk) ReadAt(ctx context.Context, blob Blob, p []byte, offset int64) error {
	file, err := os.Open(d.path(blob.Name))
	if err != nil {
		return err
	}
	defer file.Close()
	_, readErr := file.ReadAt(p, offset)
	if now, err := d.Stat(ctx, blob.Name); err != nil || now.ETag != blob.ETag {
		return fmt.Errorf("read %s: %w", blob.Name, delta.ErrChanged)
	}
	return readErr
}
