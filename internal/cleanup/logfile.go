// Package cleanup finds what a table no longer needs apart from data files: expired log files and
// empty folders. It only reads. Package vacuum deletes them, as it does data files.
package cleanup

import (
	"context"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

const (
	logPrefix     = delta.LogFolder + "/"
	sidecarPrefix = logPrefix + "_sidecars/"
)

// kind is what a file in the log folder is. One of no known kind is never deleted.
type kind int

const (
	unknown kind = iota
	commit
	checksum
	classicCheckpoint // in one file or in parts
	uuidCheckpoint
	compaction
	stagedCommit
	tempCommit
	sidecar
)

const uuid = `[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`

// Each pattern's first group is the version, if the name has one. Those of a checkpoint's part follow.
var patterns = []struct {
	kind kind
	*regexp.Regexp
}{
	{commit, regexp.MustCompile(`^(\d{20})\.json$`)},
	{checksum, regexp.MustCompile(`^(\d{20})\.crc$`)},
	{classicCheckpoint, regexp.MustCompile(`^(\d{20})\.checkpoint\.(?:(\d{10})\.(\d{10})\.)?parquet$`)},
	{uuidCheckpoint, regexp.MustCompile(`^(\d{20})\.checkpoint\.[0-9a-fA-F-]{36}\.(?:json|parquet)$`)},
	{compaction, regexp.MustCompile(`^(\d{20})\.\d{20}\.compacted\.json$`)},
	{stagedCommit, regexp.MustCompile(`^_staged_commits/(\d{20})\.` + uuid + `\.json$`)},
	{tempCommit, regexp.MustCompile(`^(?:\.(\d{20})\.json\.` + uuid + `|_commit_` + uuid + `\.json)\.tmp$`)},
	{sidecar, regexp.MustCompile(`^_sidecars/(?:(\d{20})\.)?[^/]*\.parquet$`)},
}

// logFile is a blob of the log, by its path under the table's root.
type logFile struct {
	blobstore.Blob
	kind    kind
	version int64 // or -1
	// A checkpoint in one file is part 1 of 1.
	part, parts int64
}

func parse(blob blobstore.Blob) logFile {
	f := logFile{Blob: blob, version: -1, part: 1, parts: 1}
	for _, pattern := range patterns {
		groups := pattern.FindStringSubmatch(strings.TrimPrefix(blob.Name, logPrefix))
		for i, number := range []*int64{&f.version, &f.part, &f.parts} {
			if i+1 >= len(groups) || groups[i+1] == "" {
				break
			}
			parsed, err := strconv.ParseUint(groups[i+1], 10, 62)
			if err != nil {
				return f
			}
			*number = int64(parsed)
		}
		if groups != nil {
			f.kind = pattern.kind
			break
		}
	}
	return f
}

func (f logFile) isCheckpoint() bool { return f.kind == classicCheckpoint || f.kind == uuidCheckpoint }

// inOrder reports whether a listing gives files of its kind in the order of their versions, all together.
func (f logFile) inOrder() bool { return commit <= f.kind && f.kind <= compaction }

func (f logFile) object() delta.Object {
	return delta.Object{Name: strings.TrimPrefix(f.Name, logPrefix), Size: f.Bytes, ETag: f.ETag, Modified: f.WrittenAt}
}

func parseAll(blobs []blobstore.Blob) []logFile {
	files := make([]logFile, len(blobs))
	for i, blob := range blobs {
		files[i] = parse(blob)
	}
	slices.SortFunc(files, func(a, b logFile) int { return strings.Compare(a.Name, b.Name) })
	return files
}

// listLog yields the log a page at a time, in the order of names. Once skip says so after a page,
// it leaves out the remaining versions and goes on with the names that begin with an underscore.
func listLog(ctx context.Context, root blobstore.Root, skip func() bool) iter.Seq2[[]logFile, error] {
	const underscored = logPrefix + "_"
	return func(yield func([]logFile, error) bool) {
		for query, pastVersions := (blobstore.Query{Prefix: logPrefix}), false; ; {
			page, err := root.List(ctx, query)
			files := parseAll(page.Blobs)
			if !yield(files, err) || err != nil || page.Marker == "" {
				return
			}
			pastVersions = pastVersions || len(files) > 0 && files[len(files)-1].Name >= underscored
			if query.Marker = page.Marker; !pastVersions && skip() {
				query, pastVersions = blobstore.Query{Prefix: underscored}, true
			}
		}
	}
}
