package ledger

import (
	"context"
	"errors"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
	"github.com/deltaledger/deltaledger/internal/schema"
)

const discoveryPartition = "discovery"

// Discovery reads how far the search of a prefix has come.
func (l *Ledger) Discovery(ctx context.Context, prefix address.Table) (schema.Discovery, error) {
	row, err := l.registry.Get(ctx, discoveryPartition, partitionOf(prefix))
	if errors.Is(err, tablestore.ErrNotFound) {
		return schema.Discovery{Account: prefix.Account, Prefix: prefix.String()}, nil
	}
	if err != nil {
		return schema.Discovery{}, err
	}
	return tablestore.Decode[schema.Discovery](row.Body)
}

// SaveDiscovery is the inverse of Discovery.
func (l *Ledger) SaveDiscovery(ctx context.Context, d schema.Discovery) error {
	_, err := l.registry.Transact(ctx, discoveryPartition, []tablestore.Op{upsert(partitionOf(address.Of(d.Account, d.Prefix)), tablestore.Encode(&d))})
	return err
}
