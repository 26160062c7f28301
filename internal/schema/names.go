package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/deltaledger/deltaledger/delta"
)

// FromCatalog is the source of what the catalog says.
const FromCatalog Source = "catalog"

// Name is what one source calls a table. The zero value is no name.
type Name struct {
	Text string
	// Managed means that the catalog owns the table's files.
	Managed bool   `json:",omitzero"`
	Source  Source `json:",omitzero"`
}

// NewName keeps a name to a length that any row can store.
func NewName(text string, managed bool) Name {
	return Name{Text: fmt.Sprintf("%.800s", text), Managed: managed}
}

// Names has at most one name from each source. It is never changed in place, since copies of the totals share it.
type Names []Name

// From returns the name that a source gave.
func (n Names) From(source Source) Name {
	for _, name := range n {
		if name.Source == source {
			return Name{Text: name.Text, Managed: name.Managed}
		}
	}
	return Name{}
}

// With replaces the name from a source.
func (n Names) With(source Source, name Name) Names {
	others := slices.DeleteFunc(slices.Clone(n), func(other Name) bool { return other.Source == source })
	if name.Source = source; name.Text == "" {
		return others
	}
	return append(others, name)
}

// Described takes in a metaData action, which may be nil.
func (n Names) Described(metadata *delta.Metadata) Names {
	if metadata == nil {
		return n
	}
	return n.With(FromMetadata, NewName(metadata.Name, false))
}

// String is the name that people see: the catalog's, or else the log's.
func (n Names) String() string { return cmp.Or(n.From(FromCatalog).Text, n.From(FromMetadata).Text) }

// Blockers has one if the catalog manages the table.
func (n Names) Blockers() Blockers {
	name := n.From(FromCatalog)
	if !name.Managed {
		return nil
	}
	return Blockers{{Code: CatalogManaged, Reason: fmt.Sprintf("the catalog manages %s, and may need files that its log does not show; "+
		"vacuum it in the catalog's own engine, or if it is no longer managed, run `deltaledger sync` with a CATALOG that gives its table_type", name.Text)}}
}
