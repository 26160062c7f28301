// Package classify gives a file its state and the start of its wait, and adds
// states up. It does no I/O and reads no clock.
package classify

import (
	"time"
)

// File is what storage and the log each say about one path. The two are
// independent, so it does not matter which arrives first.
type File struct {
	Path string `stored:"Path"`
	Stored
	Logged
	// ArrivedAt is when it was first seen here, if storage's own time may be earlier, as after a rename or a restore.
	ArrivedAt time.Time `stored:"ArrivedAt"`
	// Need is the other table, the pin or the old version that needs the file longest.
	Need Keep `stored:"Needed"`
	// Aliased means that the current version names it in another way, such as through a mount.
	Aliased bool `stored:"Aliased"`
	// Abandoned means that it lies in a nested table that was dropped.
	Abandoned bool `stored:"Abandoned"`
	// Detached means that it is a checksum or an index, and the file that it describes is gone.
	Detached bool `stored:"Detached"`
	// Failure is why the last delete failed, and RetryAt when to try again.
	Failure string    `stored:"Failure"`
	RetryAt time.Time `stored:"RetryAt"`
}

// Stored is what storage says.
type Stored struct {
	Present   bool      `stored:"Present"`
	Bytes     int64     `stored:"Bytes"`
	BlobETag  string    `stored:"BlobETag"`
	WrittenAt time.Time `stored:"WrittenAt"`
	// Sequencer orders events. It is empty when the source was not an event.
	Sequencer string `stored:"Sequencer"`
}

// Same reports whether two reports describe the same content.
func (s Stored) Same(other Stored) bool {
	return s.Present == other.Present && s.Bytes == other.Bytes && s.BlobETag == other.BlobETag
}

// LastTouched is when the file was last written, moved here, removed or named as change data.
func (f *File) LastTouched() time.Time {
	return Latest(f.WrittenAt, f.ArrivedAt, f.RemovedAt, f.ChangedAt)
}
