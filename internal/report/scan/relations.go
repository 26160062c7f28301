package scan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/evidence"
)

// relations are what the tables of a scan have to do with each other.
type relations struct {
	tables []*inspected // by prefix
	// newest is the most recently written table of each id. One that has moved does not count.
	newest map[string]*inspected
	// referrers name files outside their own folder.
	referrers []*inspected
	streams   map[string][]string // by table
}

func (s *scanner) relate(streams []Stream) relations {
	lake := relations{newest: map[string]*inspected{}, streams: map[string][]string{}}
	for _, prefix := range slices.Sorted(maps.Keys(s.tables)) {
		table := s.tables[prefix]
		lake.tables = append(lake.tables, table)
		if len(table.references.References) > 0 {
			lake.referrers = append(lake.referrers, table)
		}
		if table.id == "" || table.moved {
			continue
		}
		if known := lake.newest[table.id]; known == nil || table.writtenAfter(known) {
			lake.newest[table.id] = table
		}
	}
	for _, stream := range streams {
		if !stream.Retired {
			lake.streams[stream.Table] = append(lake.streams[stream.Table], stream.Path)
		}
	}
	return lake
}

// writtenAfter compares two tables of one id. Copying a folder gives its files new times, but is no write.
func (t *inspected) writtenAfter(other *inspected) bool {
	if t.wasCopiedFrom(other) || other.wasCopiedFrom(t) {
		return other.wasCopiedFrom(t)
	}
	return cmp.Or(t.LastCommitAt.Compare(other.LastCommitAt), cmp.Compare(t.Version, other.Version)) > 0
}

// wasCopiedFrom reports whether a table's whole log arrived at once, after the other's began, and has nothing newer.
func (t *inspected) wasCopiedFrom(other *inspected) bool {
	const longestCopy, clockSkew = 24 * time.Hour, time.Minute
	arrivedAtOnce := t.LastCommitAt.Sub(t.oldestLogAt) < longestCopy
	arrivedLater := t.oldestLogAt.After(other.oldestLogAt) && t.createdAt.Before(other.LastCommitAt.Add(clockSkew))
	return arrivedAtOnce && arrivedLater && t.Version <= other.Version
}

// usersOf names the first few things in the scan that need a table's folder.
func (r relations) usersOf(table *inspected) (users []string) {
	const most = 5
	at, _ := slices.BinarySearchFunc(r.tables, table.prefix, func(t *inspected, prefix string) int { return strings.Compare(t.prefix, prefix) })
	for _, inner := range r.tables[at+1:] {
		if !strings.HasPrefix(inner.prefix, table.prefix) {
			break
		}
		users = append(users, "the table "+inner.Table+" inside it")
	}
	for _, clone := range r.referrers {
		if evidence.ReachOf(clone.references, table.references.Table) == evidence.Likely {
			users = append(users, "its clone "+clone.Table)
		}
	}
	for _, path := range r.streams[table.Table] {
		users = append(users, "the stream at "+path)
	}
	if len(users) > most {
		return append(users[:most], fmt.Sprintf("and %d more", len(users)-most))
	}
	return users
}
