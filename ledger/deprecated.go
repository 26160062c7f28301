package ledger

import (
	"context"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Book is the released name of [Partition].
//
// Deprecated: use Partition.
type Book = Partition

// PrepareReckoning is the released name of [ClearNextDue].
//
// Deprecated: use ClearNextDue.
func PrepareReckoning(t *schema.Totals) { ClearNextDue(t) }

// Connect prepares a client for Table Storage, without a request.
//
// Deprecated: other programs use [NewReader].
func Connect(account auth.Account, client auth.Client) (tablestore.Store, error) {
	return tablestore.Connect(account, client)
}

// Give is the released name of [Ledger.Append].
//
// Deprecated: use Append.
func (l *Ledger) Give(ctx context.Context, propose func(*Orders) (*schema.Order, error)) (*Orders, error) {
	return l.Append(ctx, propose)
}
