// Package intercept lets a test count, delay and fail the calls to any store.
package intercept

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/azure/tablestore"
)

// Verb is a kind of request.
type Verb string

// The verbs.
const (
	Get      Verb = "get"
	Query    Verb = "query"
	Transact Verb = "transact"
	List     Verb = "list"
	Stat     Verb = "stat"
	Read     Verb = "read"
	Delete   Verb = "delete"
	Undelete Verb = "undelete"
	// ListRetained is any look at what storage keeps of deleted files.
	ListRetained Verb = "list-retained"
)

// Call is one storage request.
type Call struct {
	Verb Verb
	// Target is a table and a key, or a blob's name or prefix.
	Target string
}

// InLake reports whether the call goes to the lake, and not to the ledger.
func (c Call) InLake() bool { return c.Verb != Get && c.Verb != Query && c.Verb != Transact }

// Under reports whether the call is for a blob or a listing below folder, which ends in a slash.
func (c Call) Under(folder string) bool { return c.InLake() && strings.HasPrefix(c.Target, folder) }

// Fault is what happens to a call.
type Fault int

// The faults. One that does not apply to a verb lets the call through.
const (
	None      Fault = iota
	Reject          // it fails, and does nothing
	LoseReply       // a write is applied, and then fails
	Repeat          // a write is applied, and sent again as the SDK does when a reply is lost
	EmptyPage       // a page is empty and continues
	Deny            // it is answered with 403, and does nothing
)

// ErrInjected is the error of a failed call.
var ErrInjected = errors.New("503 ServerBusy (injected)")

// ErrDenied is the error of a denied call.
var ErrDenied error = auth.Refused("injected", http.StatusForbidden, "AuthorizationPermissionMismatch")

// Hook runs before each call.
type Hook func(context.Context, Call) Fault

func (h Hook) decide(ctx context.Context, verb Verb, target string) (Fault, error) {
	fault := h(ctx, Call{verb, target})
	switch fault {
	case Reject:
		return fault, ErrInjected
	case Deny:
		return fault, ErrDenied
	default:
		return fault, ctx.Err()
	}
}

// again marks the continuation of an empty page that stands for the real one.
const again = "again:"

// Tables wraps a store.
func (h Hook) Tables(store tablestore.Store) tablestore.Store {
	return func(name string) tablestore.Table { return table{h, name, store(name)} }
}

type table struct {
	hook  Hook
	name  string
	inner tablestore.Table
}

func (t table) Get(ctx context.Context, partition, key string) (tablestore.Entity, error) {
	if _, err := t.hook.decide(ctx, Get, t.name+" "+key); err != nil {
		return tablestore.Entity{}, err
	}
	return t.inner.Get(ctx, partition, key)
}

func (t table) Query(ctx context.Context, query tablestore.Query) (tablestore.Page, error) {
	query.Continue = strings.TrimPrefix(query.Continue, again)
	fault, err := t.hook.decide(ctx, Query, t.name+" "+query.After)
	if err != nil || fault == EmptyPage {
		return tablestore.Page{Continue: again + query.Continue}, err
	}
	return t.inner.Query(ctx, query)
}

func (t table) Transact(ctx context.Context, partition string, ops []tablestore.Op) ([]string, error) {
	fault, err := t.hook.decide(ctx, Transact, t.name)
	if err != nil {
		return nil, err
	}
	etags, err := t.inner.Transact(ctx, partition, ops)
	switch {
	case fault == LoseReply:
		return nil, ErrInjected
	case fault == Repeat && err == nil:
		return t.inner.Transact(ctx, partition, ops)
	}
	return etags, err
}

// Account wraps a lake account.
func (h Hook) Account(inner blobstore.Account) blobstore.Account { return account{inner, h} }

type account struct {
	blobstore.Account
	hook Hook
}

func (a account) Container(name string) blobstore.Container {
	c := container{a.hook, a.Account.Container(name)}
	if retainer, ok := c.inner.(blobstore.Retainer); ok {
		return retainingContainer{c, retainer}
	}
	return c
}

type container struct {
	hook  Hook
	inner blobstore.Container
}

func (c container) List(ctx context.Context, query blobstore.Query) (blobstore.Page, error) {
	query.Marker = strings.TrimPrefix(query.Marker, again)
	fault, err := c.hook.decide(ctx, List, query.Prefix)
	if err != nil || fault == EmptyPage {
		return blobstore.Page{Marker: again + query.Marker}, err
	}
	return c.inner.List(ctx, query)
}

func (c container) Stat(ctx context.Context, name string) (blobstore.Blob, error) {
	if _, err := c.hook.decide(ctx, Stat, name); err != nil {
		return blobstore.Blob{}, err
	}
	return c.inner.Stat(ctx, name)
}

func (c container) Open(ctx context.Context, name string) (io.ReadCloser, blobstore.Blob, error) {
	if _, err := c.hook.decide(ctx, Read, name); err != nil {
		return nil, blobstore.Blob{}, err
	}
	return c.inner.Open(ctx, name)
}

func (c container) ReadAt(ctx context.Context, blob blobstore.Blob, p []byte, offset int64) error {
	if _, err := c.hook.decide(ctx, Read, blob.Name); err != nil {
		return err
	}
	return c.inner.ReadAt(ctx, blob, p, offset)
}

func (c container) Delete(ctx context.Context, names []string, cutoff time.Time) []blobstore.Result {
	fault, err := c.hook.decide(ctx, Delete, names[0])
	if err == nil {
		if results := c.inner.Delete(ctx, names, cutoff); fault != LoseReply {
			return results
		}
	}
	results := make([]blobstore.Result, len(names))
	for i := range results {
		results[i].Err = cmp.Or(err, ErrInjected)
	}
	return results
}
