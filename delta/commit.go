package delta

import (
	"cmp"
	"context"
	"time"
)

// Commit is what one version changed, or a part of that. Within a version, all
// removes apply before any add.
type Commit struct {
	Position   Position
	Operation  string // such as "WRITE" or "OPTIMIZE"; may be empty
	Adds       []Action
	Removes    []Action
	Metadata   *Metadata // nil unless the commit replaces it
	Protocol   *Protocol // likewise
	ChangeData []Action  // the cdc actions
	Time       time.Time // the inCommitTimestamp, or else Modified
	Modified   time.Time // the time of the commit's file
	More       bool      // further parts of this version follow
	// User and Engine are who wrote it, and with what, if it says so.
	User, Engine string
	DeletedFiles int64 // the numDeletedFiles of a [VacuumEnd]
	// WriterTime is by the writer's clock, or zero. Time travel ignores it, but a copy of the log keeps it.
	WriterTime time.Time
	// OnlyUpserts is set for a MERGE that says that it deleted no row.
	OnlyUpserts bool
	// Predicate is the condition of a DELETE, an UPDATE or the like, as its writer recorded it. It is empty for all rows.
	Predicate string

	convertedFrom string
}

// The operations with which an engine records its own vacuum.
const (
	VacuumStart = "VACUUM START"
	VacuumEnd   = "VACUUM END"
)

// Commit reads one version whole. The error matches [io/fs.ErrNotExist] if it has
// not been committed, or has been cleaned up.
func (l *Log) Commit(ctx context.Context, version int64) (*Commit, error) {
	body, file, err := l.open(ctx, commitName(version))
	if err != nil {
		return nil, err
	}
	defer body.Close()
	content, err := l.readJSON(ctx, commitName(version), body, nil)
	if err != nil {
		return nil, err
	}
	return newCommit(version, content, file), nil
}

func newCommit(version int64, content *content, file Object) *Commit {
	at := file.Modified
	if content.info.inCommitMillis > 0 {
		at = time.UnixMilli(min(content.info.inCommitMillis, maxMillis)).UTC()
	}
	dateRemoves(content.removes, at)
	return &Commit{
		Position:      Position{Version: version, File: file.Name, ETag: file.ETag},
		Operation:     content.info.operation,
		Adds:          content.adds,
		Removes:       content.removes,
		Metadata:      content.metadata,
		Protocol:      content.protocol,
		ChangeData:    content.changeData,
		Time:          at,
		Modified:      file.Modified,
		User:          cmp.Or(content.info.userName, content.info.userID),
		Engine:        content.info.engine,
		DeletedFiles:  content.info.deletedFiles,
		WriterTime:    createdAt(content.info.writerMillis),
		OnlyUpserts:   content.info.onlyUpserts,
		Predicate:     content.info.predicate,
		convertedFrom: content.info.convertedFrom,
	}
}

// dateRemoves gives a time to removes that have no deletionTimestamp. Spark takes
// those for 1970, which would let their files be deleted at once.
func dateRemoves(removes []Action, at time.Time) {
	for i := range removes {
		if removes[i].removedAt == 0 {
			removes[i].removedAt = max(at.UnixMilli(), 1)
		}
	}
}
