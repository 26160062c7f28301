package scan

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// tablesByID gives the tables that each stream's source may be: a copy shares its table's id, and a REPLACE can
// write a new one. Old ids are read only if a stream has one that no table has now.
func (s *scanner) tablesByID(ctx context.Context) (map[string][]*inspected, error) {
	byID := map[string][]*inspected{}
	for _, table := range s.tables {
		byID[table.id] = append(byID[table.id], table)
	}
	readers, lowest := map[string][]string{}, int64(math.MaxInt64)
	for _, checkpoint := range s.checkpoints {
		for _, source := range checkpoint.Sources {
			if len(byID[source.TableID]) == 0 && !checkpoint.Retired {
				readers[source.TableID], lowest = append(readers[source.TableID], s.name(checkpoint.Folder.Prefix())), min(lowest, source.Version)
			}
		}
	}
	var reads errgroup.Group
	reads.SetLimit(parallelTables)
	for _, table := range s.tables {
		if table.id == "" || table.Version < max(lowest, 1) {
			continue
		}
		reads.Go(func() error {
			ids, err := s.formerIDs(ctx, table)
			if err != nil {
				s.note(fmt.Sprintf("A stream of %s may be missing from the list, since its old commits could not be read: %v", table.Table, err))
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			for _, id := range ids {
				if readers[id] != nil {
					byID[id] = append(byID[id], table)
				}
			}
			return ctx.Err()
		})
	}
	err := reads.Wait()
	maps.DeleteFunc(readers, func(id string, _ []string) bool { return len(byID[id]) > 0 })
	s.noteStrangers(slices.Concat(slices.Collect(maps.Values(readers))...))
	return byID, err
}

// formerIDs reads a table's commits only if its oldest version has another id than its latest.
func (s *scanner) formerIDs(ctx context.Context, table *inspected) (schema.IDHistory, error) {
	log := s.logOf(table)
	first, err := log.FirstReadable(ctx, 0, table.Version)
	if err != nil || first < 0 || first == table.Version {
		return nil, err
	}
	oldest, err := log.Read(ctx, delta.Query{Version: first, Near: table.Version, Keep: func(string) bool { return false }})
	if err != nil || oldest.Metadata.ID == table.id {
		return nil, err
	}
	ids := schema.IDHistory{oldest.Metadata.ID}
	for commit, err := range log.Commits(ctx, table.Version, first+1) {
		if err != nil {
			return ids, err
		}
		ids.Note(commit)
	}
	return ids, nil
}

// noteStrangers names the streams whose table was not found. A checkpoint has its table's id, and no path.
func (s *scanner) noteStrangers(folders []string) {
	const named = 5
	slices.Sort(folders)
	if folders = slices.Compact(folders); len(folders) == 0 {
		return
	}
	list := strings.Join(folders[:min(len(folders), named)], ", ")
	if len(folders) > named {
		list += " and " + format.Number(int64(len(folders)-named)) + " more"
	}
	s.note("No table here has the id that these streams read: " + list +
		". Their tables may lie elsewhere; but if one was dropped and made again, it has a new id, and its stream is broken")
}
