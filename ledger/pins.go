package ledger

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// hashesPerChunk fills a property.
const hashesPerChunk = 8000

func pinPartition(id string) string { return "pin-" + hash(id) }

// SavePinList stores the sorted hashes of a version's files, ahead of the pin with that
// ID. It returns the number of rows.
func (l *Ledger) SavePinList(ctx context.Context, id string, hashes []uint64) (chunks int64, _ error) {
	for group := range slices.Chunk(hashes, 24*hashesPerChunk) {
		var ops []tablestore.Op
		for some := range slices.Chunk(group, hashesPerChunk) {
			data, _ := binary.Append(nil, binary.BigEndian, some) // integers cannot fail
			chunks++
			ops = append(ops, upsert(numberedKey(int(chunks)), tablestore.Encode(&schema.Chunk{Data: data})))
		}
		if err := write(ctx, l.policy, pinPartition(id), ops); err != nil {
			return 0, err
		}
	}
	return chunks, nil
}

// PinList returns the hashes of a pin's files, and whether all of them are there.
func (l *Ledger) PinList(ctx context.Context, pin *Order) (hashes []uint64, whole bool, _ error) {
	var chunks int64
	for chunk, err := range decodeAll[schema.Chunk](ctx, l.policy, tablestore.Query{Partition: pinPartition(pin.ID), Before: streamKey}) {
		if err != nil {
			return nil, false, err
		}
		for chunks++; len(chunk.Data) >= 8; chunk.Data = chunk.Data[8:] {
			hashes = append(hashes, binary.BigEndian.Uint64(chunk.Data))
		}
	}
	return hashes, chunks == pin.Chunks && slices.IsSorted(hashes), nil
}

// DropPinList deletes what is stored beside a pin that has ended.
func (l *Ledger) DropPinList(ctx context.Context, id string) error {
	_, err := prune(ctx, l.policy, tablestore.Query{Partition: pinPartition(id)}, func() bool { return true }, everything)
	return err
}

const streamKey = "stream"

// Stream returns what was last read of a pinned stream.
func (l *Ledger) Stream(ctx context.Context, pin *Order) (schema.StreamState, error) {
	row, err := l.policy.Get(ctx, pinPartition(pin.ID), streamKey)
	if errors.Is(err, tablestore.ErrNotFound) {
		return schema.StreamState{Version: pin.Version}, nil
	}
	if err != nil {
		return schema.StreamState{}, err
	}
	return tablestore.Decode[schema.StreamState](row.Body)
}

// SaveStream is the inverse of Stream.
func (l *Ledger) SaveStream(ctx context.Context, pin *Order, state schema.StreamState) error {
	return write(ctx, l.policy, pinPartition(pin.ID), []tablestore.Op{upsert(streamKey, tablestore.Encode(&state))})
}
