package blobstore

import (
	"iter"
	"strings"
	"unicode/utf8"
)

// part is one chain of pages of a [Listing]. No name belongs to two parts.
//
// Kinds of account sort names differently, so a part never compares two names. It relies
// only on what every alphabetical order has: names that begin alike are listed together.
type part struct {
	Prefix string `json:",omitzero"`
	Marker string `json:",omitzero"`
	// Scope begins the names that are this part's. It is Prefix, until the part hands some to others.
	Scope string `json:",omitzero"`
	// Exact means that only the name Scope itself is this part's. It is listed before all longer ones.
	Exact bool `json:",omitzero"`
	// Last is the name that the part has reached. Passed has, for each offset in it, the
	// other characters that names have had there: all names that branch off by those are done.
	Last   string         `json:",omitzero"`
	Passed map[int]string `json:",omitzero"`
	// Blind means that a page did not show where the part is, so it is listed to its end and never split.
	Blind bool `json:",omitzero"`

	busy, ended bool
	// trail is Last before and after each recent page, and wait the pages until the next survey.
	trail          []string
	wait, patience int
	survey         *survey
}

func newPart(prefix string) *part { return &part{Prefix: prefix, Scope: prefix} }

func (p *part) owns(name string) bool {
	return strings.HasPrefix(name, p.Scope) && (!p.Exact || name == p.Scope)
}

// overlaps reports whether a name that begins with prefix can be this part's.
func (p *part) overlaps(prefix string) bool {
	return strings.HasPrefix(p.Scope, prefix) || p.owns(prefix)
}

// hasPassed reports whether the part has been through all the names that begin with prefix.
func (p *part) hasPassed(prefix string) bool {
	offset, branch := fork(prefix, p.Last)
	return !p.Blind && branch != "" && strings.Contains(p.Passed[offset], branch)
}

// fork returns where name leaves the path to other, and its character there. That is empty if other begins with name.
func fork(name, other string) (offset int, branch string) {
	offset = len(CommonPrefix(name, other))
	_, width := utf8.DecodeRuneInString(name[offset:])
	return offset, name[offset : offset+width]
}

// advance moves the part past a page, and leaves in that only what is the part's own.
func (p *part) advance(page *Page) {
	page.keep(p.owns)
	p.Marker = page.Marker
	if page.Last == "" {
		p.Blind = p.Blind || page.entries() > 0
	}
	leftScope := page.Last != "" && !p.Blind && !p.owns(page.Last)
	if p.ended = p.Marker == "" || leftScope; !p.ended && !p.Blind && page.Last != "" {
		p.reach(page.Last, page.names())
	}
}

// maxTrail is how many pages back a part looks, to estimate the size of a folder.
const maxTrail = 64

// reach notes that names, in any order, lay between the old Last and the new.
func (p *part) reach(last string, names iter.Seq[string]) {
	if p.Passed == nil {
		p.Passed = map[int]string{}
	}
	shared := len(CommonPrefix(p.Last, last))
	for offset := range p.Passed {
		if offset > shared {
			delete(p.Passed, offset)
		}
	}
	pass := func(name string) {
		if offset, branch := fork(name, last); !strings.Contains(p.Passed[offset], branch) {
			p.Passed[offset] += branch
		}
		p.Blind = p.Blind || !utf8.ValidString(name) // it has no characters to go by
	}
	pass(p.Last)
	for name := range names {
		pass(name)
	}
	if len(p.trail) == 0 {
		p.trail = []string{p.Last}
	}
	p.trail = append(p.trail[max(len(p.trail)-maxTrail, 0):], last)
	p.Last, p.Blind, p.wait = last, p.Blind || !utf8.ValidString(last), p.wait-1
}

// currentFolder is the folder at the level of Scope in which the part is, or empty if it is among that level's files.
func (p *part) currentFolder() string {
	rest, inScope := strings.CutPrefix(p.Last, p.Scope)
	if slash := strings.IndexByte(rest, '/'); inScope && slash >= 0 {
		return p.Last[:len(p.Scope)+slash+1]
	}
	return ""
}
