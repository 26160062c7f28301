package main

import (
	"strings"

	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// cleanupFlags turn on for one run what the settings may leave off.
type cleanupFlags struct {
	Logs    bool `help:"Also take expired log files, as VACUUM_LOGS=true does."`
	Folders bool `help:"Also take empty folders, as VACUUM_FOLDERS=true does. It needs a hierarchical namespace."`
}

func (f cleanupFlags) or(settings schema.Cleanup) schema.Cleanup {
	return schema.Cleanup{Logs: f.Logs || settings.Logs, Folders: f.Folders || settings.Folders}
}

// includes says how much of a count of files is no data, if any is.
func includes(clutter schema.Clutter) string {
	var parts []string
	if log := clutter.ExpiredLog; log.Files > 0 {
		parts = append(parts, format.Count(log.Files, "expired log file")+" ("+format.Size(log.Bytes)+")")
	}
	if clutter.EmptyFolders > 0 {
		parts = append(parts, format.Count(clutter.EmptyFolders, "empty folder"))
	}
	if len(parts) == 0 {
		return ""
	}
	return "That includes " + strings.Join(parts, " and ")
}
