package past

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/schema"
)

// partitionFolders are those named column=value, with the most that each holds. Such a name outlives its rows.
type partitionFolders map[string]contents

type contents int

const (
	noFiles contents = iota
	otherFiles
	dataFiles
)

// note takes in each such folder of a path.
func (p partitionFolders) note(name string, has contents) {
	for folder := path.Dir(name); strings.Contains(folder, "="); folder = path.Dir(folder) {
		if strings.Contains(path.Base(folder), "=") {
			p[folder+"/"] = max(p[folder+"/"], has)
		}
	}
}

// listFolders lists those without data, but not those that only a later delete emptied.
func (in *inquiry) listFolders(context.Context) error {
	layout := &in.totals.Layout
	maps.DeleteFunc(in.folders, func(folder string, has contents) bool {
		return has == dataFiles || !layout.Owns(folder) || layout.Hidden(folder)
	})
	if len(in.folders) == 0 {
		return nil
	}
	inUse := partitionFolders{}
	for said := range in.then.Files() {
		if said.Live() {
			inUse.note(said.Path, dataFiles)
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(in.folders)) {
		if inUse[strings.TrimPrefix(folder, "_change_data/")] != dataFiles {
			in.EmptyFolders = append(in.EmptyFolders, File{
				Path: folder, Obstacle: EmptyFolder, Reason: "its name is a partition value that no row has now", Remedy: in.folderRemedy(in.folders[folder]),
			})
		}
	}
	return nil
}

func (in *inquiry) folderRemedy(has contents) string {
	switch {
	case has == otherFiles:
		return "they hold files that are not the table's data, so look at those and delete the folders by hand"
	case in.protection.Hierarchical:
		return fmt.Sprintf("run `deltaledger vacuum %s --folders`, or delete the folders by hand", schema.ShellQuote(in.Table))
	}
	return "delete the folders by hand"
}

func namesPartition(paths iter.Seq[string]) bool {
	for name := range paths {
		if strings.Contains(path.Dir(name), "=") {
			return true
		}
	}
	return false
}
