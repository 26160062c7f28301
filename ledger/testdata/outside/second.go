package main

import (
	"context"
	"iter"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/ledger"
)

// What the second release added that another module can use. Only add to this file.

var (
	_ = []error{delta.ErrArchived}
	_ = []delta.Cause{delta.Archived, delta.View}

	_ func(string) *delta.Refusal = delta.ViewByName
	_ func(string) int            = ledger.BucketOf

	_ = delta.Query{Version: -1, Near: 0, Keep: func(string) bool { return true }}
	_ = delta.Action{MaskedRows: 0, DataChange: true}
	_ = delta.File{Vectors: []string{}, MaskedRows: 0}
	_ = delta.Commit{ChangeData: []delta.Action{}, Time: time.Time{}, Modified: time.Time{}, More: true}
	_ = delta.Metadata{CreatedAt: time.Time{}}
	_ = delta.Refusal{Outside: []string{}}
	_ = delta.Snapshot{Partial: true, Checkpoint: "", Listed: 0}

	_ = ledger.Row{
		Owner: "", DriftKnown: true, HeldFiles: 0, HeldBytes: 0, FailedFiles: 0, Attention: "", AttentionSince: time.Time{},
		HotBytes: 0, CoolBytes: 0, ColdBytes: 0, ArchiveBytes: 0, SoftDeletedBytes: 0, VersionedBytes: 0,
		LastPlanAt: time.Time{}, LastPlanFiles: 0, LastPlanBytes: 0, LastPlanOrphanFiles: 0, LastPlanOrphanBytes: 0,
	}
)

// prefixStore has the methods that delta.PrefixStore was released with, and no others.
type prefixStore interface {
	delta.Store
	ListPrefix(context.Context, string) ([]delta.Object, error)
}

var (
	_ delta.PrefixStore = prefixStore(nil)
	_ interface {
		CheckpointFrom(context.Context, int64, int64) iter.Seq2[*delta.Commit, error]
		Commits(context.Context, int64, int64) iter.Seq2[*delta.Commit, error]
		FirstReadable(context.Context, int64, int64) (int64, error)
		Read(context.Context, delta.Query) (*delta.Snapshot, error)
		VersionAt(context.Context, time.Time, int64) (int64, error)
	} = (*delta.Log)(nil)
	_ interface {
		UnusualFiles() iter.Seq[delta.File]
		View(context.Context) (*delta.Refusal, error)
	} = (*delta.Snapshot)(nil)
	_ interface {
		FormerPrefixLength(*delta.Protocol) int
		LogRetention() (time.Duration, bool)
		UniForm(string) bool
		View() *delta.Refusal
	} = (*delta.Metadata)(nil)
	_ interface{ View() *delta.Refusal } = (*delta.Commit)(nil)
	_ interface{ Is(error) bool }        = (*delta.Refusal)(nil)
)
