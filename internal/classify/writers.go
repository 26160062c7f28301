package classify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
)

// WriterKind is a kind of writer that does not use the Delta log. Its files look like orphans.
type WriterKind string

// The kinds.
const (
	Hudi      WriterKind = "hudi"
	Iceberg   WriterKind = "iceberg"
	SparkSink WriterKind = "spark-sink"
	DuckLake  WriterKind = "ducklake"
)

// The folders in which other writers keep their metadata.
const (
	HudiFolder      = ".hoodie/"
	IcebergFolder   = "metadata/"
	SparkSinkFolder = "_spark_metadata/"
)

// Writer says when another writer last wrote its own metadata in a table's folders.
type Writer struct {
	Kind WriterKind
	At   time.Time
}

// Writers has each kind at most once, in order.
type Writers []Writer

// Note takes in a stored file.
func (w *Writers) Note(l *Layout, path string, writtenAt time.Time) {
	in := func(marker string) bool {
		at := strings.Index(path, marker)
		return at == 0 || at > 0 && path[at-1] == '/' && l.inOwnFolder(path[:at])
	}
	at := writtenAt.UTC().Truncate(time.Second) // as exact as a commit's time
	switch {
	case in(HudiFolder):
		w.Add(Writer{Hudi, at})
	case in(SparkSinkFolder):
		w.Add(Writer{SparkSink, at})
	case in(IcebergFolder) && (strings.Contains(path, ".metadata.json") || strings.HasSuffix(path, ".avro")):
		w.Add(Writer{Iceberg, at})
	case delta.ViewByName(path) != nil && l.inOwnFolder(path):
		w.Add(Writer{DuckLake, at})
	}
}

// IsIcebergMetadata reports whether a path is that of Iceberg's metadata, as UniForm writes it beside a Delta log.
func IsIcebergMetadata(path string) bool {
	name, inFolder := strings.CutPrefix(path, IcebergFolder)
	return inFolder && (strings.Contains(name, ".metadata.json") || strings.Contains(name, ".avro") || strings.Contains(name, "version-hint"))
}

// Add keeps the later time of a kind. It never writes in place, since copies share the slice.
func (w *Writers) Add(writer Writer) {
	i, known := slices.BinarySearchFunc(*w, writer, func(a, b Writer) int { return cmp.Compare(a.Kind, b.Kind) })
	if !known && !writer.At.IsZero() {
		*w = slices.Insert(slices.Clone(*w), i, writer)
	} else if known && writer.At.After((*w)[i].At) {
		*w = slices.Replace(slices.Clone(*w), i, i+1, writer)
	}
}
