package search

import (
	"encoding/json"
	"errors"
)

// maxCursorBytes leaves room under 30 KB for one more marker, whose length is storage's choice.
const maxCursorBytes = 22_000

// cursor is all that is left to do. It assumes nothing of the order of a listing.
type cursor struct {
	Todo []listing // a stack
	// Planned is how many listings there have been, done or not.
	Planned int   `json:",omitzero"`
	Listed  int64 `json:",omitzero"`
}

type kind int

const (
	deep      kind = iota // every blob under the prefix
	shallow               // its folders, to go around the followed tables
	narrowing             // its folders, to find the one that failed a deep listing
	whole                 // deep, because the cursor has no room for its folders
)

// listing is one that is planned or under way.
type listing struct {
	Kind kind `json:"k,omitzero"`
	// Prefix may end inside a name, and so take in many folders.
	Prefix string `json:"p,omitzero"`
	Marker string `json:"m,omitzero"`
	Limit  int    `json:"l,omitzero"`
	// Reached is the last prefix that the earlier pages of a shallow listing dealt with.
	Reached string `json:"r,omitzero"`
}

func (l listing) isShallow() bool { return l.Kind == shallow || l.Kind == narrowing }

func (c *cursor) push(listings ...listing) { c.Todo = append(c.Todo, listings...) }

func (c *cursor) room() int { return maxCursorBytes - len(encode(*c)) }

func (c *cursor) decode(text string) error {
	*c = cursor{}
	err := json.Unmarshal([]byte(text), c)
	if err == nil && c.Todo == nil { // that of a search that has ended is empty, and not absent
		return errors.New("it has no list of what is left")
	}
	return err
}

func encode[T cursor | listing | []listing](value T) string {
	text, _ := json.Marshal(value) // strings and numbers cannot fail
	return string(text)
}
