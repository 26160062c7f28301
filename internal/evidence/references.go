package evidence

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// maxTargets is how many folders one table's references may name before they
// are widened to the folders above.
const maxTargets = 16

// Outside gathers where a log names files outside its root.
type Outside struct {
	// Mounted are the hashes of the names that it reaches through mounts.
	Mounted []uint32
	// Through is the version that [ReadReferences] read, unless the log was refused.
	Through delta.Position
	folders map[address.Table]bool
}

// Note takes in a path of the log. It guesses the root that the file lies in. A guess
// is always a folder above the file, so a poor one only costs a needless read.
func (o *Outside) Note(file string) {
	at, outside := delta.Outside(file)
	if !outside || otherCloud.MatchString(at.Container) {
		return
	}
	if at.Account == "" && len(o.Mounted) < 4*schema.MaxNames {
		if o.Mounted = append(o.Mounted, schema.HashName(file)); len(o.Mounted) == 4*schema.MaxNames {
			slices.Sort(o.Mounted)
			if distinct := slices.Compact(slices.Clone(o.Mounted)); len(distinct) <= schema.MaxNames {
				o.Mounted = distinct
			}
		}
	}
	at.Path, _ = address.Parent(at.Path)
	for strings.Contains(path.Base(at.Path), "=") {
		at.Path, _ = address.Parent(at.Path)
	}
	if o.folders == nil {
		o.folders = map[address.Table]bool{}
	}
	if o.folders[address.Table(at)] = true; len(o.folders) > 100*maxTargets {
		o.widen()
	}
}

// NoteCommit takes in every path of a commit.
func (o *Outside) NoteCommit(commit *delta.Commit) {
	for _, actions := range [...][]delta.Action{commit.Adds, commit.Removes} {
		for i := range actions {
			o.Note(actions[i].Path)
			o.Note(actions[i].Vector)
		}
	}
}

// widen merges the largest group of sibling folders into its parent until few are
// left. So a source's random prefixes become the source, and not its own parent.
func (o *Outside) widen() {
	for len(o.folders) > maxTargets {
		children, largest := map[address.Table]int{}, address.Table{}
		for _, folder := range slices.SortedFunc(maps.Keys(o.folders), address.Compare) {
			if path, hasParent := address.Parent(folder.Path); hasParent {
				parent := folder.At(path)
				if children[parent]++; children[parent] > children[largest] {
					largest = parent
				}
			}
		}
		if len(children) == 0 {
			return
		}
		maps.DeleteFunc(o.folders, func(folder address.Table, _ bool) bool { return largest.Contains(folder) })
		o.folders[largest] = true
	}
}

// Targets returns the guessed roots, in order.
func (o *Outside) Targets() []address.Table {
	o.widen()
	return slices.SortedFunc(maps.Keys(o.folders), address.Compare)
}

// Record stores the references of table, so that the tables which they reach read its log before
// they delete. Renew also starts those again that had ended. It reports whether anything was new.
func (o *Outside) Record(ctx context.Context, l *ledger.Ledger, table address.Table, renew bool) (added bool, _ error) {
	targets := o.Targets()
	if len(targets) == 0 {
		return false, nil
	}
	before, err := l.Amend(ctx, table, func(entry *schema.Registration) { entry.Refer(targets, renew) })
	after := before
	after.Refer(targets, renew)
	return !after.Equal(before), err
}

// ReadReferences reads the log of a table that waits for adoption, whose source could otherwise be
// vacuumed first. A log that is refused may still be in use, so what could be read of it counts.
func ReadReferences(ctx context.Context, root blobstore.Root) (*Outside, error) {
	outside := new(Outside)
	note := func(path string) bool {
		outside.Note(path)
		return false
	}
	latest, err := root.Log().Read(ctx, delta.Query{Version: -1, Keep: note})
	if err == nil && latest.Checkpoint != "" { // which may have left out what earlier versions need
		err = outside.noteOldest(ctx, root, latest, note)
	}
	if err == nil {
		outside.Through = latest.Position
	} else if isRefusal(err) {
		err = nil
	}
	return outside, err
}

// noteOldest reads the first version that the log can rebuild. Spark gives a clone a
// checkpoint of version 0, so if such a checkpoint shows no source, its commit is asked too.
func (o *Outside) noteOldest(ctx context.Context, root blobstore.Root, latest *delta.Snapshot, note func(string) bool) error {
	oldest, err := latest.AsOf(ctx, time.Unix(0, 0), note)
	if isClone := len(o.folders) > 0; err != nil || isClone {
		return err
	}
	if oldest.Position.Version > 0 || oldest.Checkpoint == "" {
		return nil
	}
	for commit, err := range root.Log().Commits(ctx, 0, 0) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		o.NoteCommit(commit)
	}
	return nil
}

// EndsAt reports whether a table's log still ends at a position: it has not grown, and has not been made anew.
func EndsAt(ctx context.Context, root blobstore.Root, at delta.Position) (bool, error) {
	if at.File == "" {
		return false, nil
	}
	next, err := root.Look(ctx, []string{commitName(at.Version + 1)})
	if err != nil || len(next) > 0 {
		return false, err
	}
	return root.Log().Holds(ctx, at)
}

// Reach is how surely a reference is to a table's files.
type Reach int

// A mount such as dbfs:/mnt can lead anywhere, so it is Possible for every table,
// and Likely for one whose folder name it holds.
const (
	Unrelated Reach = iota
	Possible
	Likely
)

// ReachOf relates the references of another table to a table. One that has ended is only Possible.
func ReachOf(from schema.Registration, table address.Table) (reach Reach) {
	if from.Table == table {
		return Unrelated
	}
	for _, reference := range from.References {
		target := reference.Target
		mounted := target.Account == ""
		named := target.Contains(table) || table.Contains(target) ||
			mounted && slices.Contains(strings.Split(target.Path, "/"), path.Base(table.String()))
		if named && !reference.Ended {
			return Likely
		}
		if named || mounted {
			reach = Possible
		}
	}
	return reach
}

// Registration is that of a table which has these references.
func (o *Outside) Registration(table address.Table) schema.Registration {
	entry := schema.Registration{Table: table}
	entry.Refer(o.Targets(), true)
	return entry
}

// Clones returns the tables that are likely to need files of table.
func Clones(registry *ledger.Registry, table address.Table) []schema.Registration {
	return registry.Select(func(entry schema.Registration) bool { return ReachOf(entry, table) == Likely })
}
