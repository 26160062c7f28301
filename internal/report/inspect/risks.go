package inspect

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Risk is a kind of file that Spark's VACUUM deletes and deltaledger keeps.
type Risk struct {
	Kind         string
	Files, Bytes int64
	// DueFiles are old enough for a VACUUM today. The rest only need time.
	DueFiles    int64
	Consequence string
	Examples    []string
}

// The kinds, in the order that they are reported.
var (
	nestedTable = Risk{Kind: "nested table", Consequence: "its data is deleted, and only its log is left"}
	streamState = Risk{Kind: "stream checkpoint", Consequence: "the stream loses its offsets and state, and fails or starts over"}
	iceberg     = Risk{Kind: "Iceberg metadata", Consequence: "UniForm is off, so Iceberg readers lose the table"}
	foreign     = Risk{Kind: "foreign file", Consequence: "it is deleted, although nothing shows that the table wrote it"}
)

const maxExamples = 3

// risks applies Spark's rule: everything goes that the log does not name and
// that has no hidden part in its path.
func (in *inspection) risks(now time.Time) []Risk {
	layout, cutoff := in.totals.Layout, now.Add(-in.totals.Delta.Retention)
	uniForm := strings.Contains(strings.ToLower(in.logs.Snapshot.Metadata.Properties["delta.universalFormat.enabledFormats"]), "iceberg")
	streams := in.streamFolders()
	risks := []Risk{nestedTable, streamState, iceberg, foreign}
	for path := range in.stored {
		v := in.decide(in.known(path))
		file, state := &v.File.File, v.State
		onlyWeKeep := !file.Needed() && (state == classify.Foreign || state == classify.Outside)
		sparkSpares := layout.Hidden(file.Path) || uniForm && strings.Contains("/"+file.Path+"/", "/metadata/")
		if !onlyWeKeep || sparkSpares {
			continue
		}
		kind := foreign
		switch {
		case state == classify.Outside:
			kind = nestedTable
		case slices.ContainsFunc(streams, func(folder string) bool { return inStream(folder, file.Path) }):
			kind = streamState
		case strings.HasPrefix(file.Path, "metadata/"):
			kind = iceberg
		}
		risks[slices.IndexFunc(risks, func(r Risk) bool { return r.Kind == kind.Kind })].add(file, cutoff)
	}
	return slices.DeleteFunc(risks, func(r Risk) bool { return r.Files == 0 })
}

func (r *Risk) add(file *classify.File, cutoff time.Time) {
	r.Files++
	r.Bytes += file.Bytes
	if file.WrittenAt.Before(cutoff) {
		r.DueFiles++
	}
	r.Examples = append(r.Examples, file.Path)
	slices.SortFunc(r.Examples, cmp.Compare)
	r.Examples = r.Examples[:min(len(r.Examples), maxExamples)]
}

// streamFolders are those where Structured Streaming keeps its numbered files.
func (in *inspection) streamFolders() (folders []string) {
	for path := range in.stored {
		for _, marker := range []string{"/offsets/", "/commits/"} {
			folder, batch, found := strings.Cut("/"+path, marker)
			if folder = (folder + "/")[1:]; found && strings.Trim(batch, "0123456789") == "" && !slices.Contains(folders, folder) {
				folders = append(folders, folder)
			}
		}
	}
	return folders
}

// inStream reports whether a file is part of the checkpoint in folder. One at the
// table's root shares that with other files.
func inStream(folder, path string) bool {
	top, _, _ := strings.Cut(path, "/")
	hasCheckpointName := path == "metadata" || slices.Contains([]string{"offsets", "commits", "sources", "state"}, top)
	return strings.HasPrefix(path, folder) && (folder != "" || hasCheckpointName)
}
