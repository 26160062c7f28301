package blobstore

import (
	"iter"
	"slices"
	"strings"
)

func (p *Page) entries() int { return len(p.Blobs) + len(p.Directories) + len(p.Retained) }

// listedName is the name by which storage sorts the blob, and matches it with a prefix.
func (b *Blob) listedName() string {
	if b.Unslashed {
		return strings.TrimSuffix(b.Name, "/")
	}
	return b.Name
}

// names yields the listed names of all but Folders.
func (p *Page) names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, blobs := range [...][]Blob{p.Blobs, p.Directories} {
			for i := range blobs {
				if !yield(blobs[i].listedName()) {
					return
				}
			}
		}
		for i := range p.Retained {
			if !yield(p.Retained[i].Name) {
				return
			}
		}
	}
}

// keep drops the entries whose listed names are not wanted.
func (p *Page) keep(wanted func(name string) bool) {
	unwanted := func(b Blob) bool { return !wanted(b.listedName()) }
	p.Blobs, p.Directories = slices.DeleteFunc(p.Blobs, unwanted), slices.DeleteFunc(p.Directories, unwanted)
	p.Retained = slices.DeleteFunc(p.Retained, func(r Retained) bool { return !wanted(r.Name) })
}

// cutPrefix makes the names relative, in place.
func (p *Page) cutPrefix(prefix string) {
	for _, blobs := range [...][]Blob{p.Blobs, p.Directories} {
		for i := range blobs {
			blobs[i].Name = strings.TrimPrefix(blobs[i].Name, prefix)
		}
	}
	for i := range p.Folders {
		p.Folders[i] = strings.TrimPrefix(p.Folders[i], prefix)
	}
	for i := range p.Retained {
		p.Retained[i].Name = strings.TrimPrefix(p.Retained[i].Name, prefix)
	}
	p.Last = strings.TrimPrefix(p.Last, prefix)
}
