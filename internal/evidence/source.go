package evidence

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// SourceLost is the blocker of a clone that needs a file which another table's folder lacks.
func SourceLost(clone, file address.Table) schema.Blocker {
	name, remedy := "/"+file.Path, "restore them there, or in Databricks run `FSCK REPAIR TABLE "+clone.SQL()+";`"
	if clone.Account != "" {
		name, remedy = file.String(), fmt.Sprintf("%s, and then `deltaledger sync %s`", remedy, schema.ShellQuote(clone.String()))
	}
	return schema.Blocker{Code: schema.MissingFiles, Reason: fmt.Sprintf("this clone needs files that its source has lost, such as %.300q; %s", name, remedy)}
}

// LostAtSource asks about the files that the current version needs in other folders, for those who have no ledger.
func (s *Storage) LostAtSource(ctx context.Context, latest *delta.Snapshot) (schema.Blockers, error) {
	var needed []string
	for file := range latest.FilesOutside() {
		if file.Live() {
			needed = append(needed, file.Path)
		}
	}
	if err := s.LookUp(ctx, needed); err != nil {
		return nil, err
	}
	if needed = slices.DeleteFunc(needed, func(path string) bool { return !s.Lacks(path) }); len(needed) == 0 {
		return nil, nil
	}
	container, name, _ := s.Locate(slices.Min(needed))
	if sources, err := container.At(name).Above(ctx); len(sources) == 0 { // a new ledger would not know that place either
		return nil, cmp.Or(err, fmt.Errorf("%.300q is not in storage, nor is any table around it, so its source was dropped or was not copied with it", Shown(slices.Min(needed))))
	}
	return schema.Blockers{SourceLost(s.root.Table, container.Table.At(name))}, nil
}
