package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
)

// Accounts are the configured accounts by name. No other is ever contacted.
type Accounts map[string]Account

// Lake reads the configured accounts, and has no way to delete. The zero value has none.
type Lake struct{ accounts Accounts }

// ReadOnly returns the accounts for code that must not delete.
func (a Accounts) ReadOnly() Lake { return Lake{a} }

// Names returns the accounts' names in order.
func (l Lake) Names() []string { return slices.Sorted(maps.Keys(l.accounts)) }

// Has reports whether an account is configured.
func (l Lake) Has(account string) bool { return l.accounts[account] != nil }

// ErrNotConfigured is how every read of an account that is not configured fails.
var ErrNotConfigured = errors.New("add its account to LAKE_STORAGE")

// Root returns a table's root.
func (l Lake) Root(table address.Table) Root {
	if !l.Has(table.Account) {
		return NewRoot(unreachable{fmt.Errorf("%q is out of reach; %w", table.Account, ErrNotConfigured)}, table)
	}
	return NewRoot(l.accounts[table.Account].Container(table.Container), table)
}

type unreachable struct{ err error }

func (u unreachable) List(context.Context, Query) (Page, error)         { return Page{}, u.err }
func (u unreachable) Stat(context.Context, string) (Blob, error)        { return Blob{}, u.err }
func (u unreachable) ReadAt(context.Context, Blob, []byte, int64) error { return u.err }
func (u unreachable) Open(context.Context, string) (io.ReadCloser, Blob, error) {
	return nil, Blob{}, u.err
}
