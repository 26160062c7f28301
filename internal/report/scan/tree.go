package scan

import (
	"context"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// maxUndecided is how many files are kept for a folder that may yet turn out to be a
// table, before storage is asked. Names such as "Year=2020/" are listed before the log.
// On this machine, asking costs next to nothing, and lets the first tables start sooner.
const (
	maxUndecided      = 8000
	maxUndecidedLocal = 100
)

// maxHeld is how many entries the tree holds before the listing has to finish a folder, and leave the others waiting.
const maxHeld = 200_000

// tree holds the folders that the listing is in the middle of. It hands over each
// outermost table once the listing has left it, and only counts what is in none.
type tree struct {
	root     blobstore.Root
	top      *folder
	patience int // in entries
	complete func(*listing) error
	outside  []plainFolder
	// held is how many entries it keeps, and largest the folder with the most of them.
	held    int
	largest *folder
}

type kind uint8

const (
	undecided kind = iota
	table
	plain
)

type folder struct {
	prefix   string
	kind     kind
	entries  int // at or below it
	finished bool

	// A table has no children: it keeps all the files below it itself.
	children map[string]*folder
	contents

	// For a plain folder: its own files, and its finished children that hold no table.
	loose      tally
	tableless  []plainFolder
	holdsTable bool
}

// plainFolder is files that are in no table.
type plainFolder struct {
	prefix string
	loose  bool
	tally
}

type tally struct {
	files int64
	tiers blobstore.BytesByTier
}

func (t *tally) count(blob blobstore.Blob) {
	t.files++
	t.tiers[blob.Tier] += blob.Bytes
}

func (t *tally) add(other tally) {
	t.files += other.files
	for tier, bytes := range other.tiers {
		t.tiers[tier] += bytes
	}
}

func (t tally) bytes() (sum int64) {
	for _, bytes := range t.tiers {
		sum += bytes
	}
	return sum
}

func newTree(root blobstore.Root, patience int, complete func(*listing) error) *tree {
	// Even with no table at all, the answer is the root's parts and not the root.
	return &tree{root: root, patience: patience, complete: complete, top: &folder{prefix: root.Table.Prefix(), holdsTable: true}}
}

// addPage takes pages in any order. Expects says whether a later one may have more of a folder.
func (t *tree) addPage(ctx context.Context, page blobstore.Page, expects func(prefix string) bool) error {
	for _, blob := range page.Blobs {
		logOf, isLog := tableOfLog(blob.Name)
		f := t.keeperOf(blob.Name, func(f *folder) bool { return isLog && f.prefix == logOf })
		f.blobs = append(f.blobs, blob)
	}
	for _, directory := range page.Directories {
		if directory.Name != t.top.prefix {
			f := t.keeperOf(strings.TrimSuffix(directory.Name, "/"), nil)
			f.directories = append(f.directories, directory)
		}
	}
	for _, retained := range page.Retained {
		t.keeperOf(retained.Name, nil).retained.add(retained.Name[:strings.LastIndexByte(retained.Name, '/')+1], bytesOf(retained))
	}
	t.held, t.largest = 0, nil
	return t.advance(ctx, t.top, expects)
}

// burden is the folder to finish first, or empty while there is room.
func (t *tree) burden() string {
	if t.held <= maxHeld {
		return ""
	}
	return t.largest.prefix
}

func (t *tree) finish(ctx context.Context) (_ []plainFolder, err error) {
	if !t.top.finished {
		err = t.advance(ctx, t.top, func(string) bool { return false })
	}
	return t.outside, err
}

// keeperOf counts an entry, and returns the folder that keeps it. IsTable, if given, knows a table by that entry.
func (t *tree) keeperOf(name string, isTable func(*folder) bool) *folder {
	for f := t.top; ; {
		if f.entries++; f.kind == undecided && isTable != nil && isTable(f) {
			f.becomeTable()
		}
		slash := strings.IndexByte(name[len(f.prefix):], '/')
		if f.kind == table || slash < 0 {
			return f
		}
		f = f.child(name[:len(f.prefix)+slash+1])
	}
}

// tableOfLog returns the prefix of the table whose commit or checkpoint has that name.
func tableOfLog(name string) (prefix string, ok bool) {
	root, _, ok := delta.SplitLogPath(name)
	if root == "" {
		return "", ok
	}
	return name[:len(root)+1], ok
}

func (f *folder) child(prefix string) *folder {
	child := f.children[prefix]
	if child == nil {
		if f.children == nil {
			f.children = map[string]*folder{}
		}
		child = &folder{prefix: strings.Clone(prefix)}
		f.children[child.prefix] = child
	}
	return child
}

func (f *folder) becomeTable() {
	var gather func(*folder)
	gather = func(from *folder) {
		for _, child := range from.children {
			f.add(child.contents)
			gather(child)
		}
	}
	gather(f)
	f.kind, f.children, f.holdsTable = table, nil, true
}

// advance lets go of all that it can at and below f, which lies in no table.
func (t *tree) advance(ctx context.Context, f *folder, expects func(prefix string) bool) error {
	f.finished = !expects(f.prefix)
	if f.kind == undecided && (f.finished || f.entries > t.patience) {
		if err := t.decide(ctx, f); err != nil {
			return err
		}
	}
	switch {
	case f.kind == plain:
	case f.finished:
		return t.complete(newListing(f.prefix, f.contents))
	default:
		if t.held += f.entries; t.largest == nil || f.entries > t.largest.entries {
			t.largest = f
		}
		return nil
	}

	for _, blob := range f.blobs {
		f.loose.count(blob)
	}
	f.contents = contents{}
	for prefix, child := range f.children {
		if err := t.advance(ctx, child, expects); err != nil {
			return err
		}
		if child.finished {
			delete(f.children, prefix)
			f.takeIn(child)
		}
	}
	if f.finished && f.holdsTable {
		if t.outside = append(t.outside, f.tableless...); f.loose.files > 0 {
			t.outside = append(t.outside, plainFolder{f.prefix, true, f.loose})
		}
	}
	return nil
}

// decide is for a folder in which the listing has shown no log. A table that is
// created there after this has asked is too late for the scan, and counts as other files.
func (t *tree) decide(ctx context.Context, f *folder) error {
	if f.kind = plain; f.finished {
		return nil
	}
	isTable, err := t.root.At(strings.TrimSuffix(f.prefix, "/")).IsTable(ctx)
	if isTable {
		f.becomeTable()
	}
	return err
}

// takeIn keeps the sum of a finished child, unless that has reported its own parts.
func (f *folder) takeIn(child *folder) {
	if child.holdsTable {
		f.holdsTable = true
		return
	}
	whole := plainFolder{prefix: child.prefix, tally: child.loose}
	for _, part := range child.tableless {
		whole.add(part.tally)
	}
	if whole.files > 0 {
		f.tableless = append(f.tableless, whole)
	}
}
