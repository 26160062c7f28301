package schema

import (
	"encoding/binary"
	"hash/crc32"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/classify"
)

// Delta is what the log last said about the table as a whole.
type Delta struct {
	// ID is that of the latest metaData. A REPLACE may write a new one into the same log.
	ID  string `stored:"ID"`
	IDs LogIDs `stored:"IDs"`
	// Epoch changes when the log is broken, as when another table takes this path. What a row of an earlier
	// epoch says of the log is void.
	Epoch int64 `stored:"Epoch"`
	// Cursor is the last version followed, and CommittedAt its time.
	Cursor      delta.Position `stored:"Cursor"`
	CommittedAt time.Time      `stored:"CommittedAt"`
	// Following is set while the next commit can simply be applied.
	Following bool    `stored:"Following"`
	Backlog   Backlog `stored:"Backlog"`
	Dropped   bool    `stored:"Dropped"`
	Rules
	// Aliased means that the log has named a file of the table by another name than its own.
	Aliased bool `stored:"Aliased"`
	// Mounted has the names of the files that the log names through mounts.
	Mounted NameSet `stored:"Mounted"`

	// Blockers are those that the log itself shows.
	Blockers Blockers `stored:"Blockers"`
	// An unreadable or absent log was first refused at RefusedAt, and is not tried again before
	// RetryAt. Deferred means that a job has had to leave it until then.
	RefusedAt time.Time `stored:"RefusedAt"`
	RetryAt   time.Time `stored:"RetryAt"`
	Deferred  bool      `stored:"Deferred"`
}

// Backlog is the commits up to the cursor that a full scan has yet to put in the
// rows. Nothing is deleted while there are any.
type Backlog struct {
	Active bool `stored:"Active"`
	// The rows already hold the commits through Known. The scan reads back until the
	// one after Until, which is lower if rows may have been lost. Both can be -1.
	Known int64 `stored:"Known"`
	Until int64 `stored:"Until"`
}

// Rules are what a table's metadata and protocol mean for its vacuum.
type Rules struct {
	Retention time.Duration `stored:"Retention"`
	// LogRetention is how long its writers keep the log, or 0 for ever.
	LogRetention time.Duration `stored:"LogRetention"`
	// UniForm has the other formats whose metadata the table keeps itself, comma-separated.
	UniForm string `stored:"UniForm"`
}

func uniForm(iceberg, hudi bool) string {
	var formats []string
	if iceberg {
		formats = append(formats, "iceberg")
	}
	if hudi {
		formats = append(formats, "hudi")
	}
	return strings.Join(formats, ",")
}

// IsUniForm reports whether the table itself keeps that writer's metadata.
func (r Rules) IsUniForm(kind classify.WriterKind) bool {
	return kind == classify.Hudi && HasCode(r.UniForm, "hudi") || kind == classify.Iceberg && HasCode(r.UniForm, "iceberg")
}

// Describe takes in a metaData or protocol action; either may be nil.
func (d *Delta) Describe(metadata *delta.Metadata, protocol *delta.Protocol) {
	if metadata != nil {
		d.ID, d.IDs = metadata.ID, d.IDs.With(metadata.ID)
		retention, refusal := metadata.Retention()
		d.Rules = Rules{Retention: retention, UniForm: uniForm(metadata.UniForm("iceberg"), metadata.UniForm("hudi"))}
		if retention, cleaned := metadata.LogRetention(); cleaned {
			d.LogRetention = max(retention, 1)
		}
		d.Blockers = d.Blockers.Replace(FromMetadata, BlockersOf(refusal, metadata.View(), metadata.Redirect())...)
	}
	if protocol != nil {
		d.Blockers = d.Blockers.Replace(FromProtocol, BlockersOf(protocol.Unvacuumable())...)
	}
}

// NoteView takes in a commit's word that the log is only a view of another format's table. It may be nil.
func (d *Delta) NoteView(view *delta.Refusal) {
	d.Blockers = d.Blockers.With(FromCommit, BlockersOf(view)...)
}

// Unreadable reports whether there is a log that cannot be read.
func (d Delta) Unreadable() bool { return len(d.Blockers.From(FromLog)) > 0 }

// Version is that of the cursor, or -1 if the log was never read.
func (d Delta) Version() int64 {
	if d.Cursor.File == "" {
		return -1
	}
	return d.Cursor.Version
}

// known is the last version whose commit the rows are known to hold.
func (d Delta) known() int64 {
	if d.Backlog.Known < 0 { // as in rows of format 1
		return -1
	}
	return d.Version()
}

// Complete reports whether the rows hold every commit up to the cursor that could be read.
func (d Delta) Complete() bool { return d.Following && !d.Backlog.Active }

// NameSet holds 32-bit hashes of file names, in order. It may claim a name that was
// never added, and once it is full it claims them all.
type NameSet struct {
	Hashes []byte `stored:"Hashes"`
	Full   bool   `stored:"Full"`
}

// MaxNames keeps a NameSet inside one property.
const MaxNames = 8000

// HashName hashes the last part of a path.
func HashName(file string) uint32 {
	return crc32.ChecksumIEEE([]byte(path.Base(classify.AsStored(file))))
}

// All yields the hashes.
func (s NameSet) All(yield func(uint32) bool) {
	for rest := s.Hashes; len(rest) >= 4 && yield(binary.BigEndian.Uint32(rest)); {
		rest = rest[4:]
	}
}

// With returns the set with more hashes.
func (s NameSet) With(hashes []uint32) (more NameSet) {
	if len(hashes) == 0 {
		return s
	}
	hashes = slices.AppendSeq(slices.Clone(hashes), s.All)
	slices.Sort(hashes)
	if hashes = slices.Compact(hashes); s.Full || len(hashes) > MaxNames {
		return NameSet{Full: true}
	}
	for _, hash := range hashes {
		more.Hashes = binary.BigEndian.AppendUint32(more.Hashes, hash)
	}
	return more
}
