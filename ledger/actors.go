package ledger

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// OtherVacuum is the audit's entry for a commit, if that ends another engine's vacuum.
func OtherVacuum(commit *delta.Commit) (schema.Audit, bool) {
	if commit.Operation != delta.VacuumEnd {
		return schema.Audit{}, false
	}
	entry := schema.Audit{
		Outcome: schema.Gone, At: commit.Time.UTC(), Files: commit.DeletedFiles, Actor: schema.Actor{By: commit.User, Via: schema.ViaOther},
		Reason: fmt.Sprintf("%s in version %d", delta.VacuumEnd, commit.Position.Version),
	}
	if commit.Engine != "" {
		entry.Reason += ", by " + commit.Engine
	}
	if entry.By == "" { // open-source engines name no user
		entry.By = commit.Engine
	}
	return entry, true
}

// AuditCommit records a commit that ends another engine's vacuum. Recording it again changes nothing.
func (b *Partition) AuditCommit(ctx context.Context, commit *delta.Commit) error {
	entry, isVacuum := OtherVacuum(commit)
	if !isVacuum {
		return nil
	}
	return b.WriteAudit(ctx, fmt.Sprintf("%s-v%x", newestFirst(entry.At), commit.Position.Version), []schema.Audit{entry})
}

// OtherVacuums yields other engines' vacuums of the table, newest first.
func (b *Partition) OtherVacuums(ctx context.Context) iter.Seq2[schema.Audit, error] {
	return decodeAll[schema.Audit](ctx, b.ledger.audit, tablestore.Query{Partition: b.partition, Column: "Via", Value: string(schema.ViaOther)})
}

// auditBetween selects at least the entries of that period. A zero time leaves its end open.
func auditBetween(since, until time.Time) (query tablestore.Query) {
	if since.Unix() > 0 {
		query.Before = newestFirst(since.Add(-auditSlack))
	}
	if until.Add(auditSlack).Unix() > 0 {
		query.After = newestFirst(until.Add(auditSlack))
	}
	return query
}

// EachAudited visits, in no order, the entries of every table from since on and before until.
// A zero time leaves its end open. The tables that were forgotten are among them.
func (l *Ledger) EachAudited(ctx context.Context, since, until time.Time, visit func(address.Table, schema.Audit)) error {
	for row, err := range decodeAll[auditRow](ctx, l.audit, auditBetween(since, until)) {
		if err != nil {
			return err
		}
		if !row.At.Before(since) && (until.IsZero() || row.At.Before(until)) {
			visit(address.Of(row.Account, row.Table), row.Audit)
		}
	}
	return nil
}
