package scan

import (
	"context"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// retainedBytes are deleted or overwritten, and still billed.
type retainedBytes struct{ softDeleted, versioned int64 }

func bytesOf(retained blobstore.Retained) retainedBytes {
	if retained.DeletedAt.IsZero() { // a version that is soft-deleted in turn expires like any other file
		return retainedBytes{versioned: retained.Bytes}
	}
	return retainedBytes{softDeleted: retained.Bytes}
}

func (b retainedBytes) plus(other retainedBytes) retainedBytes {
	return retainedBytes{b.softDeleted + other.softDeleted, b.versioned + other.versioned}
}

// retainedBy sums such bytes by prefix.
type retainedBy map[string]retainedBytes

func (r *retainedBy) add(prefix string, bytes retainedBytes) {
	if *r == nil {
		*r = retainedBy{}
	}
	(*r)[prefix] = (*r)[prefix].plus(bytes)
}

// retainedSums are those of the whole scan.
type retainedSums struct {
	// listed means that they came with the live files.
	listed bool
	total  retainedBytes
	tiers  blobstore.BytesByTier
	tables retainedBy
}

func (r *retainedSums) count(all []blobstore.Retained) {
	for _, retained := range all {
		r.total = r.total.plus(bytesOf(retained))
		r.tiers[retained.Tier] += retained.Bytes
	}
}

// assign gives each of a listing's tables what its folders retain.
func (r *retainedSums) assign(l *listing) {
	for folder, bytes := range l.retained {
		table, _ := innermost(l.tables, folder)
		r.tables.add(table, bytes)
	}
}

// addRetained does so whatever the account's settings are today, since such files outlive the setting that kept them.
func (s *scanner) addRetained(ctx context.Context, result *Result) error {
	if !s.retained.listed {
		s.listRetained(ctx)
	}
	result.MonthlyCost += s.Settings.Prices.Monthly(s.retained.tiers)
	result.SoftDeletedBytes, result.VersionedBytes = s.retained.total.softDeleted, s.retained.total.versioned
	for prefix, bytes := range s.retained.tables {
		s.tables[prefix].SoftDeletedBytes, s.tables[prefix].VersionedBytes = bytes.softDeleted, bytes.versioned
	}
	return ctx.Err()
}

// listRetained is the second listing that a hierarchical namespace needs.
func (s *scanner) listRetained(ctx context.Context) {
	var found int64
	for page, err := range s.root.RetainedPages(ctx, blobstore.Query{}) {
		if err != nil {
			s.note("Soft-deleted bytes and old versions could not be listed in full, so the figures for them are a lower bound: " + err.Error())
			return
		}
		if page.LowerBound {
			s.note("Soft-deleted bytes are a lower bound: with a hierarchical namespace, Azure does not list what a deleted folder holds")
		}
		s.retained.count(page.Retained)
		for _, retained := range page.Retained {
			if table, ok := innermost(s.tables, s.root.Table.Prefix()+retained.Name); ok {
				s.retained.tables.add(table, bytesOf(retained))
			}
		}
		found += int64(len(page.Retained))
		s.Progress("listing what is deleted and still billed", found, 0)
	}
}
