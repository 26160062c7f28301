// Package sample writes a small lake on this machine, in which a scan finds each kind of saving.
package sample

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	day = 24 * time.Hour
	mb  = 1_000_000
	gb  = 1000 * mb
)

// Write makes the lake in dir, which must be new or empty. Its history ends at now.
// Where the disk can hold sparse files, they have a real lake's sizes and take next to no room.
func Write(dir string, now time.Time) (sparse bool, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if len(entries) > 0 {
		return false, fmt.Errorf("%s: %w", dir, fs.ErrExist)
	}
	if dir, err = filepath.Abs(dir); err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return false, err
	}
	l := &lake{dir: dir, now: now, shrink: 1000}
	if sparse = holdsSparseFiles(dir); sparse {
		l.shrink = 1
	}
	l.tell()
	return sparse, l.err
}

// tell writes each table's history. The times are how long ago.
func (l *lake) tell() {
	// Overwritten and then optimized, and never vacuumed.
	orders := l.table("sales/orders", 1)
	orders.overwrite(30*day, "WRITE", 20, 2437*mb)
	orders.overwrite(20*day, "WRITE", 20, 2437*mb)
	orders.overwrite(10*day, "OPTIMIZE", 4, 2436*mb)

	// Rewritten every ten days, with three months of time travel.
	customers := l.table("sales/customers", 2)
	customers.meta.Configuration["delta.deletedFileRetentionDuration"] = "interval 90 days"
	for _, ago := range []time.Duration{42 * day, 32 * day, 22 * day, 12 * day, 2 * day} {
		customers.overwrite(ago, "MERGE", 2, 900*mb)
	}

	// Somebody copied its folder two weeks ago.
	copied := l.table("scratch/customers", 2)
	copied.overwrite(14*day, "MERGE", 2, 900*mb)

	// A stream that has appended for four months, with a writer that never cleans the log.
	clicks := l.table("web/clicks", 3)
	for ago := 120 * day; ago > 0; ago -= day {
		clicks.append(ago, "STREAMING UPDATE", 1, 20*mb)
		if clicks.version%10 == 0 {
			clicks.checkpoint(ago)
		}
	}

	l.table("archive/events", 4).append(400*day, "WRITE", 8, 6200*mb)

	// It has moved, and the old folder is still there.
	before, after := l.table("old/stock", 5), l.table("ops/stock", 5)
	before.append(60*day, "WRITE", 2, 450*mb)
	before.redirect(15*day, after)
	after.append(15*day, "WRITE", 2, 450*mb)

	l.write("raw/export.parquet", 50*day, l.parquet(0, 300*mb))
}

// lake keeps the first error, so that the story reads without a check after each step.
type lake struct {
	dir    string
	now    time.Time
	shrink int64
	err    error
}

// content is a file's start and end. Between them it has zeros, up to size.
type content struct {
	head, tail []byte
	size       int64
}

func (l *lake) write(name string, ago time.Duration, c content) {
	path, at := filepath.Join(l.dir, filepath.FromSlash(name)), l.now.Add(-ago)
	if l.err = cmp.Or(l.err, os.MkdirAll(filepath.Dir(path), 0o777)); l.err != nil {
		return
	}
	file, err := os.Create(path)
	if l.err = err; err != nil {
		return
	}
	_, headErr := file.Write(c.head)
	_, tailErr := file.WriteAt(c.tail, max(c.size-int64(len(c.tail)), 0))
	l.err = cmp.Or(headErr, tailErr, file.Close(), os.Chtimes(path, at, at))
}
