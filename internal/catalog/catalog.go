// Package catalog reads tables' names from a Unity Catalog, or from a CSV file that was saved from one.
package catalog

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
)

// Table is what a catalog says of one table.
type Table struct {
	Name string
	// Location is as the catalog spells it. It is empty for a view.
	Location string
	// Type is the catalog's table_type in upper case, or empty if it gave none.
	Type string `json:",omitzero"`
}

// Managed reports whether the catalog, or one of its pipelines, owns the table's files.
func (t Table) Managed() bool {
	return strings.HasPrefix(t.Type, "MANAGED") || t.Type == "STREAMING_TABLE" || t.Type == "MATERIALIZED_VIEW"
}

// Address is the table's root, if that is in Azure Storage. The account may be empty.
func (t Table) Address() (address.Table, bool) {
	table, err := address.Parse(t.Location)
	return table, err == nil
}

// TableAt is the inverse of Address and Managed.
func TableAt(root address.Table, name string, managed bool) Table {
	table := Table{Name: name, Location: root.String(), Type: "EXTERNAL"}
	if root.Account != "" {
		table.Location = "abfss://" + root.Container + "@" + root.Account + (&url.URL{Path: "/" + root.Path}).EscapedPath()
	}
	if managed {
		table.Type = "MANAGED"
	}
	return table
}

// Source is a catalog.
type Source interface {
	// List returns every table that the caller may see. It fails unless it read them all.
	List(ctx context.Context) ([]Table, error)
	// Find returns the tables whose names end in ending.
	Find(ctx context.Context, ending Ending) ([]Table, error)
	// Revision is cheap, and changes with the source or with a file's content.
	Revision(ctx context.Context) (string, error)
	// Exhaustive means that a table which it does not list has no name. A server may only be hiding it.
	Exhaustive() bool
}

// Ending is a table's name, or its last parts.
type Ending string

// ParseEnding reports false for a text that can only be a path or a URL.
func ParseEnding(text string) (Ending, bool) {
	name := unquote(text)
	parts := strings.Split(name, ".")
	isName := len(parts) <= 3 && !slices.Contains(parts, "") && !strings.ContainsAny(name, `/\:*?[]{}`)
	return Ending(name), isName
}

// unquote drops the backticks of SQL.
func unquote(name string) string { return strings.ReplaceAll(strings.TrimSpace(name), "`", "") }

// Fits reports whether name ends in these whole parts. As in SQL, letter case does not matter.
func (e Ending) Fits(name string) bool {
	start := len(name) - len(e)
	return start >= 0 && (start == 0 || name[start-1] == '.') && strings.EqualFold(name[start:], string(e))
}

// Among returns the tables that it fits.
func (e Ending) Among(tables []Table) (fitting []Table) {
	for _, table := range tables {
		if e.Fits(table.Name) {
			fitting = append(fitting, table)
		}
	}
	return fitting
}

// NameError means that a name does not lead to exactly one stored table.
type NameError struct {
	// Fitting is how many tables have the name.
	Fitting int
	text    string
}

func (e *NameError) Error() string { return e.text }

// One returns the only stored table among those that fit. The error is a [*NameError].
func (e Ending) One(fitting []Table) (Table, error) {
	fail := func(layout string, args ...any) (Table, error) {
		return Table{}, &NameError{len(fitting), fmt.Sprintf(layout, args...)}
	}
	if len(fitting) == 0 {
		return fail("the catalog has no table %.200q, or hides it from this caller; check the name, or give the table's location", e)
	}
	var stored []Table
	var labels []string
	seen := map[string]bool{}
	for _, table := range fitting {
		place := strings.TrimRight(table.Location, "/")
		if place != "" && !seen[place] {
			seen[place] = true
			stored, labels = append(stored, table), append(labels, table.Name)
		}
	}
	switch len(stored) {
	case 0:
		return fail("the catalog gives no location for %s; it may be a view", fitting[0].Name)
	case 1:
		return stored[0], nil
	}
	slices.Sort(labels)
	if labels = slices.Compact(labels); len(labels) == 1 {
		return fail("the catalog has %s at %d locations; give the location that you mean", labels[0], len(stored))
	}
	const shown = 5
	if len(labels) > shown {
		labels = append(labels[:shown], "and others")
	}
	return fail("%.200q fits %d tables (%s); give more of the name", e, len(stored), strings.Join(labels, ", "))
}
