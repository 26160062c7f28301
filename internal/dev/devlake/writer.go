package devlake

import (
	"bytes"
	"context"
	"encoding/base64"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
)

// Writer plays the part of an engine in one container of Azurite. It is kept out
// of package blobstore so that the product itself has no way to write.
type Writer struct {
	Client *container.Client
}

// NewWriter creates a container, if need be, in the Azurite that listens on port.
func NewWriter(ctx context.Context, port int, name string) (*Writer, error) {
	key, err := container.NewSharedKeyCredential(auth.DevelopmentAccount, auth.DevelopmentKey)
	if err != nil {
		return nil, err
	}
	options := &container.ClientOptions{ClientOptions: auth.NewClient("").BlobOptions(auth.Development(port))}
	client, err := container.NewClientWithSharedKeyCredential(auth.Development(port).Endpoint+"/"+name, key, options)
	if err != nil {
		return nil, err
	}
	if _, err = client.Create(ctx, nil); bloberror.HasCode(err, bloberror.ContainerAlreadyExists) {
		err = nil
	}
	return &Writer{client}, auth.Explain(ctx, "create the container "+name, err)
}

// Put uploads a blob.
func (w *Writer) Put(ctx context.Context, name string, content []byte) error {
	_, err := w.Client.NewBlockBlobClient(name).Upload(ctx, streaming.NopCloser(bytes.NewReader(content)), nil)
	return auth.Explain(ctx, "write "+name, err)
}

// PutFiller makes a blob of any size from two small blocks: a block list may name
// one block thousands of times.
func (w *Writer) PutFiller(ctx context.Context, name string, size int64) error {
	const blockBytes = 256 << 10
	blob := w.Client.NewBlockBlobClient(name)
	var list []string
	for i, part := range [][2]int64{{blockBytes, size / blockBytes}, {size % blockBytes, 1}} {
		length, repeats := part[0], part[1]
		if length == 0 || repeats == 0 {
			continue
		}
		id := base64.StdEncoding.EncodeToString([]byte{'0' + byte(i)})
		if _, err := blob.StageBlock(ctx, id, streaming.NopCloser(bytes.NewReader(make([]byte, length))), nil); err != nil {
			return auth.Explain(ctx, "write "+name, err)
		}
		list = append(list, slices.Repeat([]string{id}, int(repeats))...)
	}
	_, err := blob.CommitBlockList(ctx, list, nil)
	return auth.Explain(ctx, "write "+name, err)
}
