package delta

import (
	"errors"
	"fmt"
	"io/fs"
)

// Cause is the kind of a [Refusal].
type Cause string

// The causes of a refusal.
const (
	NoLog            Cause = "no-log"
	VersionGap       Cause = "version-gap"
	NoProtocol       Cause = "no-protocol"
	NoMetadata       Cause = "no-metadata"
	BadLog           Cause = "bad-log"
	ChecksumMismatch Cause = "checksum-mismatch"
	ProtocolVersion  Cause = "protocol-version"
	ReaderFeature    Cause = "reader-feature"
	CatalogManaged   Cause = "catalog-managed"
	WriterFeature    Cause = "writer-feature"
	BadRetention     Cause = "bad-retention"
	Archived         Cause = "archived"
	View             Cause = "view"
	Redirected       Cause = "redirected"
)

// Refusal says why a table cannot be read, or cannot be vacuumed. Unlike a
// storage error, it does not go away by trying again.
type Refusal struct {
	Cause  Cause
	Reason string // the fault and its remedy, in one sentence
	// Outside are the files outside the root that were named in what could be read.
	// With [Query.Keep], it has all that Keep accepted and up to 100,000 others.
	Outside []string
}

func (r *Refusal) Error() string { return r.Reason }

// Is makes a refusal of an archived file match [ErrArchived].
func (r *Refusal) Is(target error) bool { return r.Cause == Archived && target == ErrArchived }

func isRefusal(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}

func refuse(cause Cause, format string, args ...any) *Refusal {
	return &Refusal{Cause: cause, Reason: fmt.Sprintf(format, args...)}
}

func damaged(name string, err error) *Refusal {
	return refuse(BadLog, "%s/%s cannot be read (%.300v); restore that file from a backup or soft delete", LogFolder, name, err)
}

// vanished turns the absence of a file that was just listed into ErrChanged.
func vanished(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s is gone", ErrChanged, name)
	}
	return err
}

// archived turns a store's ErrArchived into a refusal, and passes other errors on.
func archived(name string, err error) error {
	if errors.Is(err, ErrArchived) {
		return refuse(Archived, "%s/%s is in the Archive tier; rehydrate it to an online tier, "+
			"and exclude %s from the lifecycle rule that archived it", LogFolder, name, LogFolder)
	}
	return err
}
