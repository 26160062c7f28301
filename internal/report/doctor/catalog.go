package doctor

import (
	"context"
	"fmt"

	"github.com/deltaledger/deltaledger/internal/engine"
)

func (v *visit) catalog(ctx context.Context) {
	if v.Catalog == nil {
		return
	}
	listed, err := v.Catalog.List(ctx)
	if err != nil {
		v.note(Problem, "catalog", err.Error(), "fix CATALOG or CATALOG_TOKEN; nothing is deleted until it has been read once")
		return
	}
	names, named := engine.NamesOf(listed), 0
	for _, row := range v.rows {
		if names.Name(row.Address()).Text != "" {
			named++
		}
	}
	detail := fmt.Sprintf("lists %d tables, and names %d of the ledger's %d", len(listed), named, len(v.rows))
	if named == 0 && len(v.rows) > 0 {
		v.note(Warning, "catalog", detail, "check this identity's rights in it, and that its locations are abfss:// URLs and not mounts")
		return
	}
	v.note(OK, "catalog", detail, "")
}
