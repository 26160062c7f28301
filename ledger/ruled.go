package ledger

import (
	"context"
	"encoding/hex"
	"iter"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// The policy matches paths. So that it can stay with a table that moves, the path of each log that it
// protects is noted beside it, under that log's id.
const ruledPartition = "ruled"

// NoteRuled stores where a table's log is, if the policy protects that path.
func (l *Ledger) NoteRuled(ctx context.Context, orders *Orders, table address.Table, id string) error {
	if id == "" || !orders.Policy.Tightens(table, schema.VacuumSettings{Mode: schema.Delete}) {
		return nil
	}
	key := hex.EncodeToString(schema.LogIDs(nil).With(id)) + partitionOf(table)
	return write(ctx, l.policy, ruledPartition, []tablestore.Op{upsert(key, tablestore.Encode(&table))})
}

// Ruled yields the paths that were noted for one id, given by its hash.
func (l *Ledger) Ruled(ctx context.Context, idHash []byte) iter.Seq2[address.Table, error] {
	prefix := hex.EncodeToString(idHash)
	return decodeAll[address.Table](ctx, l.policy, tablestore.Query{Partition: ruledPartition, After: prefix, Before: prefix + "~"})
}
