package track

import (
	"cmp"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/klauspost/compress/snappy"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/ledger"
)

// Storage lists by name and the log goes by version, but rows are in the order of
// their hashed keys. So a full scan sorts what it gathers into buckets by the front
// of the key, saves them when they outgrow memory, and compares one at a time.
const bucketCount = 256

// blockBytes leaves room below the 64 KiB of a property for one more item.
const blockBytes = 48 << 10

// item is what the listing and the backlog say of one file.
type item struct {
	key    string
	path   string // empty if only a commit named it, and it is inside the root
	stored classify.Stored
	logged classify.Logged
}

// buckets holds packed items that are not saved yet.
type buckets struct {
	blocks [bucketCount][][]byte
	bytes  int
}

func bucketOf(key string) int {
	number, _ := strconv.ParseUint(key[min(1, len(key)):min(3, len(key))], 16, 8)
	return int(number)
}

func (b *buckets) add(it *item) {
	blocks := &b.blocks[bucketOf(it.key)]
	if n := len(*blocks); n == 0 || len((*blocks)[n-1]) > blockBytes {
		*blocks = append(*blocks, nil)
	}
	last := &(*blocks)[len(*blocks)-1]
	before := len(*last)
	*last = it.pack(*last)
	b.bytes += len(*last) - before
}

// take empties the buckets, and returns those from first on for saving.
func (b *buckets) take(first int) (chunks []ledger.Chunk) {
	var scratch []byte
	for bucket := first; bucket < bucketCount; bucket++ {
		for _, block := range b.blocks[bucket] {
			scratch = snappy.Encode(scratch[:cap(scratch)], block)
			chunks = append(chunks, ledger.Chunk{Bucket: bucket, Data: append(block[:0], scratch...)}) // in place, so as not to hold both
		}
	}
	*b = buckets{}
	return chunks
}

// fields lists the parts of an item in their packed order.
func (it *item) fields(use *delta.Use) ([5]*string, [5]*int64, [5]*time.Time) {
	l := &it.logged
	return [...]*string{&it.key, &it.path, &it.stored.BlobETag, &l.Vector, &l.Operation},
		[...]*int64{&it.stored.Bytes, &use.Size, &l.AddedIn, &l.RemovedIn, &l.ChangedIn},
		[...]*time.Time{&it.stored.WrittenAt, &l.RemovedAt, &l.ChangedAt, &l.PossiblyNeededUntil, &l.RemovalSeenAt}
}

func (it item) pack(into []byte) []byte {
	var use delta.Use
	if len(it.logged.Uses) > 0 {
		use = it.logged.Uses[0]
	}
	if it.path != "" {
		it.key = "" // it follows from the path
	}
	texts, numbers, times := it.fields(&use)
	into = binary.AppendVarint(into, int64(use.Key))
	for _, text := range texts {
		into = append(binary.AppendVarint(into, int64(len(*text))), *text...)
	}
	for _, number := range numbers {
		into = binary.AppendVarint(into, *number)
	}
	for _, at := range times {
		if at.IsZero() {
			into = append(into, 0)
		} else {
			into = binary.AppendVarint(into, max(at.UnixMilli(), 1))
		}
	}
	return into
}

// unpack merges the items of a block into items, and reports whether the block was sound.
func unpack(block []byte, items map[string]*item) bool {
	sound := true
	number := func() int64 {
		value, n := binary.Varint(block)
		sound, block = sound && n > 0, block[max(n, 0):]
		return value
	}
	for len(block) > 0 {
		it, use := new(item), delta.Use{Key: delta.Key(number())}
		texts, numbers, times := it.fields(&use)
		for _, text := range texts {
			length := number()
			if length < 0 || length > int64(len(block)) {
				return false
			}
			*text, block = string(block[:length]), block[length:]
		}
		for _, value := range numbers {
			*value = number()
		}
		for _, at := range times {
			if millis := number(); millis != 0 {
				*at = time.UnixMilli(millis).UTC()
			}
		}
		if !sound {
			return false
		}
		if it.stored.Present = !it.stored.WrittenAt.IsZero(); use.Key != 0 {
			it.logged.Uses = []delta.Use{use}
		}
		merge(items, it)
	}
	return true
}

func merge(items map[string]*item, it *item) {
	if it.key == "" {
		it.key = ledger.KeyOf(it.path)
	}
	known := items[it.key]
	if known == nil {
		items[it.key] = it
		return
	}
	known.path = cmp.Or(known.path, it.path)
	if known.logged.Merge(it.logged); it.stored.Present {
		known.stored = it.stored
	}
}

// unpackChunk is unpack for a block that was saved.
func unpackChunk(chunk []byte, items map[string]*item) bool {
	if size, err := snappy.DecodedLen(chunk); err != nil || size > 2*blockBytes {
		return false
	}
	block, err := snappy.Decode(nil, chunk)
	return err == nil && unpack(block, items)
}
