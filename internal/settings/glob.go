package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deltaledger/deltaledger/internal/address"
)

// Glob is a pattern on "container/path".
type Glob struct {
	Text string
	// literal is the name that it spells. The patterns are doublestar's.
	literal  string
	patterns []string
	folder   bool
	// stem begins every name that matches, which rules most out cheaply.
	stem string
}

var (
	// A container's name is lower case, so a pattern that has anything else there could never match.
	globContainer = regexp.MustCompile(`^[a-z0-9$*?,!^\[\]-]*(?:[a-z0-9$*?\]-](?:/|$)|\*\*|\{)`)
	// doublestar reads ** as * unless it is a whole part of the path.
	starsInsidePart = regexp.MustCompile(`([^/*{,])\*\*+|\*\*+([^/*},])`)
	onlyStars       = strings.NewReplacer("?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)
)

// ParseGlob rejects what could never match, since an exclusion that silently does nothing
// lets data be deleted. If covering is set, a folder's plain name matches the tables below it.
func ParseGlob(text string, covering bool) (Glob, error) {
	name := strings.Trim(text, "/")
	if !globContainer.MatchString(name) || strings.ContainsAny(name, `\;`) || strings.Contains(name, "//") || !utf8.ValidString(name) {
		return Glob{}, errors.New("give globs on container/path, such as lake/sales/* or lake/**, separated by commas")
	}
	g := Glob{Text: text, literal: name, folder: covering || strings.HasSuffix(text, "/")}
	g.stem = strings.TrimSuffix(name[:strings.IndexAny(name+"*", "*?[{")], "/")
	// Brackets and braces may also be part of a name, beside a * that is a wildcard.
	for _, pattern := range slices.Compact([]string{name, onlyStars.Replace(name)}) {
		if pattern = starsInsidePart.ReplaceAllString(pattern, "$1{*,*/**/*}$2"); strings.HasSuffix(text, "/") {
			pattern += "/**"
		}
		g.patterns = append(g.patterns, pattern)
	}
	// Braces without wildcards spell several plain names.
	if covering && !strings.ContainsAny(name, "*?[") {
		g.patterns = append(g.patterns, name+"/**")
	}
	return g, nil
}

// ParseStrictGlob is for an order. It also rejects a bracket or a brace that is not closed.
func ParseStrictGlob(text string) (Glob, error) {
	g, err := ParseGlob(text, true)
	if err == nil && !doublestar.ValidatePattern(g.literal) {
		err = errors.New("a [ or a { is not closed")
	}
	return g, err
}

// Match reports whether the pattern matches the table.
func (g Glob) Match(table address.Table) bool { return g.matchName(table.String()) }

func (g Glob) matchName(name string) bool {
	if !strings.HasPrefix(name, g.stem) {
		return false
	}
	matchesLiterally := name == g.literal || g.folder && strings.HasPrefix(name, g.literal+"/")
	return matchesLiterally || slices.ContainsFunc(g.patterns, func(pattern string) bool {
		matched, _ := doublestar.Match(pattern, name) // one that is malformed matches only literally
		return matched
	})
}

// Globs is a list of patterns.
type Globs []Glob

// Match reports whether any of them matches the table.
func (g Globs) Match(table address.Table) bool { return g.matchName(table.String()) }

func (g Globs) matchName(name string) bool {
	return slices.ContainsFunc(g, func(glob Glob) bool { return glob.matchName(name) })
}

// Unmatched returns the patterns that match none of the tables.
func (g Globs) Unmatched(tables []address.Table) (patterns []string) {
	for _, glob := range g {
		if !slices.ContainsFunc(tables, glob.Match) {
			patterns = append(patterns, glob.Text)
		}
	}
	return patterns
}

func (g Globs) String() string {
	texts := make([]string, len(g))
	for i, glob := range g {
		texts[i] = glob.Text
	}
	return strings.Join(texts, ",")
}

// globItem is one pattern of a list. A comma inside braces does not end it.
var globItem = regexp.MustCompile(`(?:\{(?:[^{}]|\{[^{}]*\})*\}|[^,])+`)

// ParseGlobs reads a comma-separated list with parse. Its error quotes the pattern at fault.
func ParseGlobs(text string, parse func(string) (Glob, error)) (globs Globs, _ error) {
	for _, item := range globItem.FindAllString(text, -1) {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		glob, err := parse(item)
		if err != nil {
			if strings.Contains(item, "://") {
				item, _, _ = strings.Cut(item, "?") // a signature must not reach an error
			}
			return nil, fmt.Errorf("%.100q: %w", item, err)
		}
		globs = append(globs, glob)
	}
	return globs, nil
}
