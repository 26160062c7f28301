package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/settings"
)

const wildcards = "*?[{"

// tableSet is the TABLES of a command: a folder, a glob, or one table's name.
type tableSet struct {
	// top holds all of them. Its account, and for a glob its container, may be left open.
	top  address.Table
	glob *settings.Glob
}

func parseTables(ctx context.Context, e *engine.Engine, text string) (tableSet, error) {
	wildcard := strings.IndexAny(text, wildcards)
	if wildcard < 0 || strings.Contains(text, "://") {
		folder, err := parseAddress(ctx, e, text, holdsFiles)
		if err == nil && wildcard >= 0 && strings.Contains(folder.Path, "*") {
			err = usagef("a glob is matched against container/path, so write %s", folder)
		}
		return tableSet{top: folder}, err
	}
	glob, err := settings.ParseGlob(text, true)
	if err != nil {
		return tableSet{}, usagef("%.200q: %w", text, err)
	}
	above, _ := address.Parent(strings.TrimLeft(text[:wildcard], "/"))
	return tableSet{address.Of("", above), &glob}, nil
}

func (s tableSet) match(table address.Table) bool {
	if s.glob != nil {
		return s.glob.Match(table)
	}
	return (s.top.Account == "" || s.top.Account == table.Account) && address.Of(table.Account, s.top.String()).Contains(table)
}

// selection has the folder in each account that has its container.
func (s tableSet) selection(ctx context.Context, e *engine.Engine) (engine.Selection, error) {
	selection := engine.Selection{Match: s.match}
	if s.top.Container == "" {
		var err error
		selection.Folders, err = knownContainers(ctx, e)
		return selection, err
	}
	var absent error
	for _, account := range e.Lake.Names() {
		if s.top.Account != "" && s.top.Account != account {
			continue
		}
		_, err := e.Lake.Root(address.Of(account, s.top.Container)).Reader().List(ctx, blobstore.Query{Limit: 1})
		switch {
		case errors.Is(err, blobstore.ErrNoContainer):
			absent = err
		case err != nil:
			return selection, err
		default:
			selection.Folders = append(selection.Folders, address.Of(account, s.top.String()))
		}
	}
	if len(selection.Folders) == 0 {
		return selection, absent
	}
	return selection, nil
}

// knownContainers stand for a wildcard, since a role on some containers cannot list them all.
func knownContainers(ctx context.Context, e *engine.Engine) (containers []address.Table, _ error) {
	tables, err := e.Ledger.Known(ctx, false)
	for _, table := range append(tables, e.Settings.Discover...) {
		if e.Lake.Has(table.Account) && !slices.Contains(containers, table.At("")) {
			containers = append(containers, table.At(""))
		}
	}
	return containers, err
}
