package evidence

import (
	"cmp"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
)

var otherCloud = regexp.MustCompile(`^(?:s3[an]?|gs|oss)://`)

// isPlain reports whether a path in a table's own log can mean only the file of that name.
func isPlain(file string) bool {
	_, outside := delta.Outside(file)
	return !outside && classify.AsStored(file) == file
}

// locate says where a path in the log of owner points, as seen from table: at one
// file under its root, or through a place that cannot be resolved, such as a mount.
// Both are empty for any other place, and for a table's plain name of its own file.
func locate(table, owner address.Table, file string) (exact string, mounted address.Table) {
	outside, isOutside := delta.Outside(file)
	at := address.Table(outside)
	switch {
	case owner == table && isPlain(file):
		return "", address.Table{}
	case !isOutside:
		at = owner.At(owner.Prefix() + file)
	}
	switch onDisk := table.Account == ""; {
	case table.Contains(at) && at != table:
		return strings.TrimPrefix(at.Path, table.Prefix()), address.Table{}
	case !onDisk && at.Account == "", onDisk && (at.Container != table.Container || owner == table):
		return "", at
	}
	return "", address.Table{}
}

// possibleFiles yields the files of table that a path in the log of owner may mean. A
// mount can lead anywhere, so each ending of its path is one.
func possibleFiles(table, owner address.Table, file string) iter.Seq[string] {
	return func(yield func(string) bool) {
		exact, mounted := locate(table, owner, file)
		for rest := cmp.Or(exact, mounted.Path); rest != ""; _, rest, _ = strings.Cut(rest, "/") {
			if stored := classify.AsStored(rest); !yield(rest) || stored != rest && !yield(stored) || exact != "" {
				return
			}
		}
	}
}

// referents is [possibleFiles]. If the files are about to be deleted, it adds what a path in the table's own
// log would mean, had the table been moved here from a folder of the same name.
func (i Interest) referents(table, owner address.Table, file string) iter.Seq[string] {
	at, outside := delta.Outside(file)
	if !outside || i.Paths == nil || owner != table || IsAlias(table, file) {
		return possibleFiles(table, owner, file)
	}
	return func(yield func(string) bool) {
		if _, rest, moved := strings.Cut("/"+at.Path, "/"+path.Base(table.Path)+"/"); moved {
			yield(rest)
		}
	}
}

// IsAlias reports whether a path in a table's log may mean one of its files that has another name.
func IsAlias(table address.Table, file string) bool {
	exact, mounted := locate(table, table, file)
	return exact != "" || mounted.Path != ""
}

// needs are the files of interest that a log needs by another name than their own.
type needs struct {
	table    address.Table
	interest Interest
	// byName has them by the last part of the path, since a mount hides where the root begins.
	byName map[string][]need
}

type need struct {
	owner address.Table
	file  string // as the owner's log has it
	by    classify.Keep
	// current means that the table's own current version has it.
	current bool
}

func newNeeds(table address.Table, interest Interest) needs {
	return needs{table: table, interest: interest, byName: map[string][]need{}}
}

func (n *needs) addSnapshot(owner address.Table, snapshot *delta.Snapshot, cutoff time.Time, latest bool) {
	for file := range snapshot.Files() {
		if file.Live() || !file.RemovedAt.Before(cutoff) {
			n.add(need{owner: owner, file: file.Path, current: latest && owner == n.table && file.Live()})
		}
	}
}

// add notes a need, if it may be for a file of interest. By defaults to its owner.
func (n *needs) add(added need) {
	for file := range n.interest.referents(n.table, added.owner, added.file) {
		if name := path.Base(classify.AsStored(file)); n.interest.Has(file) {
			if !slices.Contains(n.byName[name], added) {
				n.byName[name] = append(n.byName[name], added)
			}
			return
		}
	}
}

// on says who needs a file, or that the table's current version does under another name.
func (n *needs) on(file string) (keep classify.Keep, aliased bool) {
	if len(n.byName) == 0 {
		return keep, false
	}
	for _, need := range n.byName[path.Base(classify.AsStored(file))] {
		byOwnName := need.owner == n.table && need.file == file
		if byOwnName || !slices.Contains(slices.Collect(n.interest.referents(n.table, need.owner, need.file)), file) {
			continue
		}
		by := "the table " + need.owner.String()
		if exact, mounted := locate(n.table, need.owner, need.file); exact == "" && mounted.Path == "" {
			need.current, by = false, by+", under the name that it had before a move,"
		} else if mounted.Path != "" {
			// Another cloud, or another folder on this disk, is not this table's storage.
			elsewhere := otherCloud.MatchString(mounted.Container) || mounted.Container == n.table.Container && mounted.Path != file
			need.current = need.current && !elsewhere
			by += ", under a name that begins " + mounted.Container + ","
		}
		if need.current {
			return classify.Keep{}, true
		}
		keep = keep.Longer(cmp.Or(need.by, classify.Keep{By: classify.KeptByClone, Who: by}))
	}
	return keep, false
}
