package search

import (
	"cmp"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// detourAllowance is how many listings a search plans before it considers listing past a followed table.
// A listing cannot skip ahead, so each table among thousands of folders costs dozens of requests to go around.
const detourAllowance = 300

// descend plans the listings of the folders on a page of l, and the rest of l.
func (w *Walker) descend(l listing, page blobstore.Page) {
	folders := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(page.Folders))), func(folder string) bool {
		return l.Reached != "" && strings.HasPrefix(folder, l.Reached)
	})
	planned := w.plan(l, folders, l.Marker == "" && page.Marker == "")
	rest := l
	rest.Marker = page.Marker
	if len(folders) > 0 {
		rest.Reached = folders[len(folders)-1]
	}
	if len(planned) > 0 && strings.HasPrefix(rest.Reached, planned[len(planned)-1].Prefix) {
		rest.Reached = planned[len(planned)-1].Prefix
	}
	var todo []listing
	coversAll := len(planned) == 1 && planned[0].Prefix == l.Prefix
	if page.Marker != "" && !coversAll {
		todo = append(todo, rest)
	}
	todo = append(todo, planned...)

	// Half of the cursor's room is left for the folders further down.
	room, size := w.at.room()/2, len(encode(todo))
	limit := cmp.Or(l.Limit, blobstore.MaxPageSize)
	entries := min(len(page.Blobs)+len(page.Folders), limit)
	fitting := max(entries*room/size*3/4, 1)
	switch {
	case size <= room || len(todo) == 0:
		if l.Limit > 0 && len(todo) > len(planned) {
			todo[0].Limit = min(fitting, blobstore.MaxPageSize)
		}
		w.at.Planned += len(planned)
		w.at.push(todo...)
	case entries > 1:
		l.Limit = fitting
		w.at.push(l)
	default:
		w.at.push(listing{Kind: whole, Prefix: l.Prefix})
	}
}

// plan returns listings that cover the sorted folders of a page of l, in their order.
func (w *Walker) plan(l listing, folders []string, onlyPage bool) []listing {
	if len(folders) == 0 {
		return nil
	}
	p := planner{followed: w.followed, reached: l.Reached}
	if l.Kind == narrowing {
		p.shortestDeep = len(l.Prefix) + 1
		if onlyPage {
			p.shortestDeep = len(commonPrefix(folders)) + 1
		}
	}
	planned, _ := p.cover(folders)
	if w.at.Planned+len(planned) > detourAllowance {
		p.mayPass = true
		planned, _ = p.cover(folders)
	}
	return planned
}

// planner groups folders by how their names begin, so that one deep listing takes in many.
type planner struct {
	followed followed
	reached  string
	// shortestDeep is a length of prefix, below which a deep listing would fail again.
	shortestDeep int
	// mayPass allows a deep listing to run through followed tables.
	mayPass bool
}

// cover returns the cheapest listings of some sorted folders, and about how many requests
// they take. That leaves out the pages of other blobs, which every plan has to read.
func (p planner) cover(folders []string) (parts []listing, requests int64) {
	prefix := commonPrefix(folders)
	if len(folders) == 1 && p.followed.covers(prefix) {
		return nil, 0
	}
	passed := p.followed.blobsUnder(prefix)
	failsAgain := len(prefix) < p.shortestDeep
	repeats := p.reached != "" && strings.HasPrefix(p.reached, prefix)
	mayListDeep := !failsAgain && !repeats
	switch {
	case passed == 0 && mayListDeep:
		return []listing{{Kind: deep, Prefix: prefix}}, 1
	case len(folders) == 1 && failsAgain:
		return []listing{{Kind: narrowing, Prefix: prefix}}, 2
	case len(folders) == 1:
		parts, requests = []listing{{Kind: shallow, Prefix: prefix}}, 2
	default:
		for branch := range blobstore.Branches(folders) {
			part, cost := p.cover(branch)
			parts, requests = append(parts, part...), requests+cost
		}
	}
	through := 1 + passed/blobstore.MaxPageSize
	if p.mayPass && mayListDeep && through < requests {
		return []listing{{Kind: deep, Prefix: prefix}}, through
	}
	return parts, requests
}

func commonPrefix(sorted []string) string {
	return blobstore.CommonPrefix(sorted[0], sorted[len(sorted)-1])
}
