// Package audit answers who deleted what, over many tables.
package audit

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Entry is one file, or one vacuum of another engine.
type Entry struct {
	Account, Table, Name string
	Path                 string
	// Files is 1, or the count that another engine gave.
	Files, Bytes int64
	At           time.Time
	Outcome      schema.Outcome
	schema.Actor
	Reason string
}

// Read returns the entries of the tables that match, from since on and before until, newest first.
// Known is false if no table matches, not even a forgotten one.
func Read(ctx context.Context, books *ledger.Ledger, match func(address.Table) bool, since, until time.Time) (_ []Entry, known bool, _ error) {
	rows, err := books.RowsSince(ctx, time.Time{})
	if err != nil {
		return nil, false, err
	}
	names := map[address.Table]string{}
	for _, row := range rows {
		names[row.Address()], known = row.Name, known || match(row.Address())
	}
	entries, texts := []Entry{}, texts{}
	err = books.EachAudited(ctx, since, until, func(table address.Table, stored schema.Audit) {
		if !match(table) {
			return
		}
		entry := Entry{
			Account: texts.share(table.Account), Table: texts.share(table.String()), Name: names[table],
			Path: stored.Path, Files: 1, Bytes: stored.Bytes, At: stored.At, Outcome: stored.Outcome, Reason: texts.share(stored.Reason),
			Actor: schema.Actor{By: texts.share(stored.By), Via: stored.Via, Override: stored.Override, Plan: texts.share(stored.Plan)},
		}
		if stored.Via == schema.ViaOther {
			entry.Files = stored.Files
		} else if stored.Outcome == schema.Restored { // which entries of format 2 do not say
			entry.Via = schema.ViaUndelete
		}
		entries = append(entries, entry)
	})
	slices.SortFunc(entries, func(a, b Entry) int {
		if !a.At.Equal(b.At) {
			return b.At.Compare(a.At)
		}
		return cmp.Or(strings.Compare(a.Table, b.Table), strings.Compare(a.Account, b.Account), strings.Compare(a.Path, b.Path))
	})
	return entries, known || len(entries) > 0, err
}

// texts holds one copy of each text that many entries repeat.
type texts map[string]string

func (t texts) share(text string) string {
	if _, known := t[text]; !known {
		t[text] = text
	}
	return t[text]
}

// Sums adds up the entries that have the same table, actor and outcome. Each sum has the time of its newest, and no path.
func Sums(entries []Entry) (sums []Entry) {
	places := map[Entry]int{}
	for _, entry := range entries {
		key := Entry{Account: entry.Account, Table: entry.Table, Name: entry.Name, Outcome: entry.Outcome, Actor: entry.Actor}
		place, known := places[key]
		if !known {
			place, places[key] = len(sums), len(sums)
			key.At = entry.At
			sums = append(sums, key)
		}
		sums[place].Files += entry.Files
		sums[place].Bytes += entry.Bytes
	}
	return sums
}

// Who says in a few words who acted, and how.
func Who(actor schema.Actor) string {
	var parts []string
	switch actor.Via {
	case "":
		return "an earlier release, which recorded no user"
	case schema.ViaApp:
		return "the app"
	case schema.ViaOther:
		parts = []string{"a VACUUM"}
	default:
		parts = []string{"`" + string(actor.Via) + "`"}
	}
	if actor.Override != "" {
		parts = append(parts, "with --retain "+actor.Override)
	}
	if actor.Plan != "" {
		parts = append(parts, "of the plan "+ShortDigest(actor.Plan))
	}
	if actor.By != "" {
		parts = append(parts, "run by "+actor.By)
	}
	return strings.Join(parts, " ")
}

// ShortDigest is enough of a plan's digest to tell it by.
func ShortDigest(digest string) string { return digest[:min(len(digest), 12)] }
