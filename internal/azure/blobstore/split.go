package blobstore

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// A listing cannot start in the middle, so the only way to share out a part is by prefixes.
// A survey is a shallow listing of the part's scope, which shows all the prefixes that there are.
type survey struct {
	marker string
	names  []string
	busy   bool
	// done means that the survey is whole, and waits to be used.
	done bool
}

// maxSurveyed bounds the memory of a survey.
const maxSurveyed = 400_000

// add reports whether the survey is worth going on with. Among many files it would only list them twice.
func (s *survey) add(page Page) bool {
	s.names = slices.AppendSeq(s.names, page.names())
	for _, folder := range page.Folders {
		s.names = append(s.names, folder, strings.TrimSuffix(folder, "/")) // its own entry has no slash
	}
	s.marker, s.done = page.Marker, page.Marker == ""
	return s.done || len(page.Folders) >= len(page.Blobs) && len(s.names) < maxSurveyed
}

// group is the surveyed names that begin alike, sorted.
type group struct {
	names  []string
	prefix string
	exact  bool
	// current means that the surveyed part is in this group, and keeps it.
	current bool
	folders int
	final   bool
}

// splitter divides what a part has left.
type splitter struct {
	part *part
	// folder is the one that the part is in.
	folder         string
	pagesPerFolder float64
}

// split narrows the part, and returns at most room new ones for the rest of its names.
func (p *part) split(surveyed []string, room, width int) (parts []*part) {
	slices.Sort(surveyed)
	surveyed = slices.Compact(surveyed)
	s := splitter{part: p, folder: p.currentFolder()}
	if _, found := slices.BinarySearch(surveyed, s.folder); !found || s.folder == "" || p.Blind {
		return nil // a survey that lacks what the part has seen proves nothing
	}
	if slices.ContainsFunc(surveyed, func(name string) bool { return !utf8.ValidString(name) }) {
		return nil
	}
	s.pagesPerFolder = p.pagesPerFolder(surveyed)
	left := slices.DeleteFunc(surveyed, func(name string) bool {
		isBehind := strings.HasPrefix(p.Last, name) || p.hasPassed(name)
		return name != s.folder && (isBehind || !p.owns(name))
	})
	for _, g := range s.divide(s.group(left), room, width) {
		if g.current {
			p.Scope = g.prefix
		} else {
			parts = append(parts, &part{Prefix: g.prefix, Scope: g.prefix, Exact: g.exact})
		}
	}
	return parts
}

// pagesPerFolder is an estimate, from how many folders the recent pages went through.
func (p *part) pagesPerFolder(surveyed []string) float64 {
	entered := slices.IndexFunc(p.trail, p.owns)
	trail := p.trail[max(entered-1, 0):]
	through := surveyed[sort.SearchStrings(surveyed, min(trail[0], p.Last)):sort.SearchStrings(surveyed, p.Last)]
	return float64(len(trail)-1) / float64(max(countFolders(through), 1))
}

func countFolders(names []string) (count int) {
	for _, name := range names {
		if strings.HasSuffix(name, "/") {
			count++
		}
	}
	return count
}

func (s splitter) group(names []string) group {
	_, current := slices.BinarySearch(names, s.folder)
	return group{names: names, prefix: CommonPrefix(names[0], names[len(names)-1]), current: current, folders: countFolders(names)}
}

func (s splitter) pages(g group) float64 { return float64(g.folders) * s.pagesPerFolder }

// divide splits the largest group again and again, while the pieces are worth a request each.
func (s splitter) divide(all group, room, width int) []group {
	// More than two groups for each request that can be under way would only cost more.
	groups, small := []group{all}, max(s.pages(all)/float64(2*width), 2)
	for {
		largest := -1
		for i, g := range groups {
			if !g.final && g.folders > 0 && (largest < 0 || g.folders > groups[largest].folders) {
				largest = i
			}
		}
		if largest < 0 {
			return groups
		}
		g := groups[largest]
		groups[largest].final = true
		// The folder that the part is in may be far larger than those before it.
		worthTrying := g.current && len(g.names) > 1 || g.folders > 1 && s.pages(g) > small
		if !worthTrying || len(groups) > 1 && s.pages(g) <= small {
			continue
		}
		pieces, ok := s.branch(g.names)
		if added := len(pieces) - 1; ok && len(groups)-1+added <= room && float64(added) <= requestsPerPage*s.pages(g) {
			groups = slices.Replace(groups, largest, largest+1, pieces...)
		}
	}
}

// maxPrefix keeps the saved place of a listing small.
const maxPrefix = 512

// branch groups two or more names by their next character. It reports false if storage may not take a prefix that this needs.
func (s splitter) branch(names []string) (pieces []group, ok bool) {
	stem := CommonPrefix(names[0], names[len(names)-1])
	listable := func(prefix string) bool { return len(prefix) <= maxPrefix && isPlain(prefix) }
	for some := range Branches(names) {
		g := s.group(some)
		g.exact = g.prefix == stem
		_, width := utf8.DecodeRuneInString(g.prefix[len(stem):])
		for shortest := len(stem) + width; !g.current && !listable(g.prefix) && len(g.prefix) > shortest; {
			_, width := utf8.DecodeLastRuneInString(g.prefix)
			g.prefix = g.prefix[:len(g.prefix)-width]
		}
		switch {
		case g.current || listable(g.prefix):
			pieces = append(pieces, g)
		case len(some) == 1:
			return nil, false
		default: // such as "v1." for "v1.0/" and "v1.1/"
			finer, ok := s.branch(some)
			if pieces = append(pieces, finer...); !ok {
				return nil, false
			}
		}
	}
	return pieces, true
}

func byScope(a, b *part) int { return cmp.Compare(a.Scope, b.Scope) }
