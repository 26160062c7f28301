package classify

import (
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
)

// Layout is what decides, apart from the log's actions on a file, whose it is.
type Layout struct {
	PartitionColumns []string `stored:"PartitionColumns"`
	// PrefixLengths are those of the random folders that the table uses or used.
	PrefixLengths []int `stored:"PrefixLengths"`
	// Folders are the others, apart from partitions, that its log has had files in, such as "data".
	Folders []string `stored:"Folders"`
	// Nested are the prefixes, each ending in a slash, that belong to other
	// tables. The empty prefix gives away everything.
	Nested []string `stored:"Nested"`
	// Abandoned are the prefixes of nested tables that lost their logs. What they
	// left is foreign, not orphaned: somebody may want to restore those logs.
	Abandoned []string `stored:"Abandoned"`
	// NoLog is set while the log cannot be read, so that no file is called an orphan.
	NoLog bool `stored:"NoLog"`
	// KeepOrphans is set by the policy.
	KeepOrphans bool `stored:"KeepOrphans"`
	// CreatedAt is the earlier of the table's createdTime and its oldest log file ever seen, in any log at this path.
	CreatedAt time.Time `stored:"CreatedAt"`
	// Every commit from KnownFrom on has been read. Those before it, which were
	// cleaned up first, were made by KnownSince. Both are zero if there were none.
	KnownFrom  int64     `stored:"KnownFrom"`
	KnownSince time.Time `stored:"KnownSince"`
}

// Equal reports whether both layouts judge every file alike.
func (l Layout) Equal(o Layout) bool {
	return slices.Equal(l.PartitionColumns, o.PartitionColumns) && slices.Equal(l.PrefixLengths, o.PrefixLengths) &&
		slices.Equal(l.Folders, o.Folders) && slices.Equal(l.Nested, o.Nested) && slices.Equal(l.Abandoned, o.Abandoned) &&
		l.NoLog == o.NoLog && l.KeepOrphans == o.KeepOrphans && l.CreatedAt.Equal(o.CreatedAt) &&
		l.KnownFrom == o.KnownFrom && l.KnownSince.Equal(o.KnownSince)
}

// Under returns the layout as it is under that metadata.
func (l Layout) Under(metadata *delta.Metadata) Layout {
	l.PartitionColumns, l.NoLog = metadata.PartitionColumns, false
	l.NoteCreation(metadata.CreatedAt)
	l.LearnPrefix(metadata.RandomPrefixLength())
	return l
}

// NoteCreation takes in a time at which the table already existed. Zero means none.
func (l *Layout) NoteCreation(at time.Time) { l.CreatedAt = Earliest(l.CreatedAt, at) }

// NoteFirstFile takes in when the oldest file was written that the log names, and reports whether that
// moved the table's birth. It counts only once commit 0 is gone, since writers reset createdTime.
func (l *Layout) NoteFirstFile(at time.Time) bool {
	born := at.Add(clockSkew - time.Hour) // storage's clock needs no allowance, and one write needs little
	earlier := l.KnownFrom > 0 && !at.IsZero() && born.Before(l.CreatedAt)
	if earlier {
		l.CreatedAt = born
	}
	return earlier
}

// The Learn methods never write to a slice in place, since copies of a layout share them.

// LearnPrefix notes that the table has used random folders of that length, if it is not 0.
func (l *Layout) LearnPrefix(length int) {
	if length > 0 && !slices.Contains(l.PrefixLengths, length) && len(l.PrefixLengths) < maxShapes {
		l.PrefixLengths = slices.Sorted(slices.Values(append(slices.Clip(l.PrefixLengths), length)))
		folders := l.Folders
		l.Folders = nil
		for _, folder := range folders {
			l.LearnFolder(folder + "/")
		}
	}
}

// maxShapes bounds each list of a layout, and with it the relists that new shapes cause.
const maxShapes = 16

// LearnFolder notes the folder of a file that the log names.
func (l *Layout) LearnFolder(path string) {
	shape := l.shapeOf(path)
	if shape == "" || len(l.Folders) == maxShapes || len(shape) > 200 || slices.Contains(l.Folders, shape) ||
		strings.Contains(shape, "=") || strings.HasPrefix(shape, "..") || strings.HasPrefix(shape, changeDataFolder) {
		return
	}
	l.Folders = slices.Sorted(slices.Values(append(slices.Clip(l.Folders), strings.Clone(shape))))
}

// Learn takes in the shapes that a commit shows the table to have used.
func (l *Layout) Learn(commit *delta.Commit) {
	if commit.Metadata != nil {
		l.LearnPrefix(commit.Metadata.RandomPrefixLength())
		l.NoteCreation(commit.Metadata.CreatedAt)
	}
	for _, actions := range [...][]delta.Action{commit.Adds, commit.Removes} {
		for i := range actions {
			l.LearnFolder(actions[i].Path)
		}
	}
}

// Absorb takes in what another layout of the same table has learnt.
func (l *Layout) Absorb(other Layout) {
	for _, length := range other.PrefixLengths {
		l.LearnPrefix(length)
	}
	for _, folder := range other.Folders {
		l.LearnFolder(folder + "/")
	}
	l.NoteCreation(other.CreatedAt)
}

// Owns reports whether the file at path is counted in this table.
func (l *Layout) Owns(path string) bool {
	if _, outside := delta.Outside(path); outside {
		return false
	}
	return !under(l.Nested, path)
}

func under(prefixes []string, path string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

const (
	changeDataFolder = "_change_data"
	indexFolder      = "_delta_index"
)

// Hidden applies Spark's test to every part of path: Spark's vacuum never
// touches such a file.
func (l *Layout) Hidden(path string) bool {
	for part := range strings.SplitSeq(path, "/") {
		if part == "" || part[0] != '.' && part[0] != '_' ||
			strings.HasPrefix(part, changeDataFolder) || strings.HasPrefix(part, indexFolder) {
			continue
		}
		if !slices.ContainsFunc(l.PartitionColumns, func(column string) bool { return strings.HasPrefix(part, column+"=") }) {
			return true
		}
	}
	return false
}

// Spares reports whether a folder stays even if it is empty: it is hidden, or is or was another table's.
func (l *Layout) Spares(folder string) bool {
	return l.protected(folder) || !l.Owns(folder) || under(l.Abandoned, folder)
}

// protected names are never deleted, even when a tombstone points at them. The
// top-level metadata folder is UniForm's, and may outlive the property. A
// server may read a name with an empty part as another file's.
func (l *Layout) protected(path string) bool {
	return strings.HasPrefix(path, "metadata/") || strings.HasPrefix(path, "/") || strings.Contains(path, "//") || l.Hidden(path)
}
