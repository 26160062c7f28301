package blobstore

import (
	"iter"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CommonPrefix is the whole characters that both names begin with.
func CommonPrefix(a, b string) string {
	length := 0
	for length < len(a) && length < len(b) && a[length] == b[length] {
		length++
	}
	for length > 0 && length < len(a) && !utf8.RuneStart(a[length]) {
		length--
	}
	return a[:length]
}

// Branches yields sorted names in groups, by the character that follows their common
// prefix. A name that is that prefix is a group of its own.
func Branches(names []string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		shared := len(CommonPrefix(names[0], names[len(names)-1]))
		for rest := names; len(rest) > 0; {
			count := 1
			if _, width := utf8.DecodeRuneInString(rest[0][shared:]); width > 0 {
				count = sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i], rest[0][:shared+width]) })
			}
			if !yield(rest[:count]) {
				return
			}
			rest = rest[count:]
		}
	}
}

// isPlain reports whether storage is sure to take a prefix as it is spelled. Azure drops
// dots at the end of a segment and reads a backslash as a slash, and a name that XML
// or UTF-8 cannot carry may have been listed with another spelling.
func isPlain(prefix string) bool {
	odd := func(r rune) bool { return r == '\\' || r == utf8.RuneError || !unicode.IsPrint(r) }
	endsWell := !strings.HasSuffix(prefix, ".") && !strings.HasSuffix(prefix, " ")
	return endsWell && !strings.Contains(prefix, "./") && !strings.Contains(prefix, "//") && !strings.ContainsFunc(prefix, odd)
}
