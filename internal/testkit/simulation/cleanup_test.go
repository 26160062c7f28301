package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// logRetention is that of every table, in a history that cleans up.
const logRetention = 3 * rig.Day

// judgeLogDelete says why a log file had to stay, and takes in what its table can no longer read.
func (w *world) judgeLogDelete(blob blobstore.Blob) string {
	place, version, isLog := delta.SplitLogPath(blob.Name)
	t := w.tables[place]
	if !isLog || place != w.vacuum.place {
		return "which is no commit or checkpoint of that table"
	}
	i := slices.IndexFunc(t.checkpoints, func(c checkpoint) bool { return c.version > version })
	if i < 0 {
		return "and no later checkpoint stands in for it"
	}
	start := t.checkpoints[i].version
	t.oldest = max(t.oldest, start)
	w.note("a cleaned log", true)
	if time.Since(t.ruledAt) < raceWindow {
		return ""
	}
	if oldest := w.oldestRetained(t, raceWindow); start > oldest || time.Since(t.versions[start].at) < logRetention {
		return fmt.Sprintf("though version %d has not expired", start)
	}
	for _, pin := range slices.Concat(w.binding(schema.VersionPin, place, raceWindow), w.binding(schema.ReaderPin, place, raceWindow)) {
		if pin.table == t && pin.version < start {
			return fmt.Sprintf("which the pin of version %d needs", pin.version)
		}
	}
	for _, s := range w.streams {
		// A stream that has read a version starts from the next.
		if s.table == t && w.canResume(s) && w.mustHaveFound(s.folder, s.shownSince) && s.needsFrom()+1 < start {
			return "which the stream " + s.folder + " needs"
		}
	}
	return ""
}

// judgeFolderDelete need not ask whether the folder is empty, since storage does.
func (w *world) judgeFolderDelete(folder blobstore.Blob) string {
	w.note("an empty folder", true)
	switch below := strings.TrimPrefix(folder.Name, w.vacuum.place); {
	case below == "/":
		return "which is its root"
	case strings.Contains(below, "/_"):
		return "which is hidden"
	case time.Since(folder.WrittenAt) < grace:
		return "which a writer may be about to use"
	}
	return ""
}

// checkCleanedUp holds once everything has expired, and no hold, pin or stream is left.
func (w *world) checkCleanedUp(t *table) {
	if row := w.Row(t.Table.Table); !w.Cleanup || row.Status != schema.StatusOK {
		return
	}
	for _, c := range t.checkpoints {
		tied := c.version == 0 || t.versions[c.version].at.Unix() == t.versions[c.version-1].at.Unix()
		if !tied && w.exists(t.Prefix()+devlake.CommitPath(c.version-1)) {
			w.Fatalf("%s still has the commits before its checkpoint %d", t.Path, c.version)
		}
	}
	folder := t.Prefix() + "p=1/"
	exists, err := w.Root("").HasDirectory(context.Background(), folder)
	if w.Must(err); exists && len(w.blobs.Names(folder)) == 0 {
		w.Fatalf("%s is empty, and still there", folder)
	}
}
