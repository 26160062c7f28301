package explain

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Lake is what a file is looked for in.
type Lake struct{ job.Deps }

// Place is a file in a table. Path is literal, and relative to the root.
type Place struct {
	Table address.Table
	Path  string
}

func (p Place) String() string { return p.Table.String() + "/" + p.Path }

// ErrNoPlace matches the error of a text that does not lead to one file of one table.
var ErrNoPlace = errors.New("`deltaledger why TABLE PATH` takes the table too")

// mention is a file's address as a message has it.
type mention struct {
	// blobs are the blobs that it may mean, and mounted the paths behind a mount.
	blobs   []address.Table
	mounted []string
}

// parseMention reads a URL, container/path or a mount's path. Engines print some
// percent-encoded and some literal, so both readings are kept.
func parseMention(text string) (m mention, _ error) {
	text = strings.TrimLeft(strings.TrimRight(text, " \t\r\n\"'`>)],;:."), " \t\r\n\"'`<([")
	scheme, rest, hasScheme := strings.Cut(text, ":/")
	if scheme = strings.ToLower(scheme); hasScheme && (scheme == "dbfs" || scheme == "file" || scheme == "synfs") {
		text = "/" + strings.TrimLeft(rest, "/")
	}
	if strings.HasPrefix(text, "/") {
		m.mounted = spellings(text)
		return m, nil
	}
	readings := spellings(text)
	if hasScheme { // Parse decodes once
		readings = []string{text, strings.ReplaceAll(text, "%", "%25")}
	}
	for i, reading := range readings {
		blob, err := address.Parse(reading)
		if err != nil && i == 0 {
			return m, fmt.Errorf("give the file's URL, container/path, or its path under a mount: %w; %w", errors.Unwrap(err), ErrNoPlace)
		}
		if err == nil && !slices.Contains(m.blobs, blob) {
			m.blobs = append(m.blobs, blob)
		}
	}
	return m, nil
}

// spellings returns a path as it is, and decoded if that differs.
func spellings(text string) []string {
	if decoded, err := url.PathUnescape(text); err == nil && decoded != text {
		return []string{text, decoded}
	}
	return []string{text}
}

// Locate finds the table of a file that is given as a stack trace has it.
func (l Lake) Locate(ctx context.Context, text string) (Place, error) {
	m, err := parseMention(text)
	if err != nil {
		return Place{}, err
	}
	if m.mounted != nil {
		return l.behindMount(ctx, m.mounted)
	}
	if account := m.blobs[0].Account; account != "" && !l.Lake.Has(account) {
		return Place{}, fmt.Errorf("the account %.40q is not in LAKE_STORAGE, so deltaledger has deleted nothing there with these settings; %w", account, ErrNoPlace)
	}
	var fits []fit
	for _, account := range l.Lake.Names() {
		for i, blob := range m.blobs {
			if blob.Account != "" && blob.Account != account {
				continue
			}
			place, found, err := l.tableAround(ctx, address.Of(account, blob.String()))
			if err != nil {
				return Place{}, err
			}
			if found {
				fits = append(fits, fit{place, -i})
			}
		}
	}
	if len(fits) == 0 {
		return Place{}, fmt.Errorf("no folder above %.300q is a Delta table, or was one that deltaledger deleted this file from; check the path", m.blobs[0])
	}
	return l.best(ctx, fits)
}

// tableAround returns the innermost table above a blob. The audit alone may remember it, and storage alone may know it.
func (l Lake) tableAround(ctx context.Context, blob address.Table) (Place, bool, error) {
	registry, err := l.Ledger.Registry(ctx, blob)
	if err != nil {
		return Place{}, false, err
	}
	for folder, ok := address.Parent(blob.Path); ok; folder, ok = address.Parent(folder) {
		table := blob.At(folder)
		place := Place{table, strings.TrimPrefix(blob.Path, table.Prefix())}
		if registry.Presence(folder) != "" {
			return place, true, nil
		}
		if isTable, err := l.Lake.Root(table).IsTable(ctx); isTable || err != nil {
			return place, isTable, err
		}
		partition, err := l.Ledger.Open(ctx, table)
		if err != nil {
			return place, false, err
		}
		if last, err := lastAudited(ctx, partition, place.Path); last.Outcome != "" || err != nil {
			return place, err == nil, err
		}
	}
	return Place{}, false, nil
}

// fit is a place that a text may mean. One with a higher score is likelier.
type fit struct {
	Place
	score int
}

// behindMount goes by the tables' folder names, since only the cluster knows where a mount leads.
func (l Lake) behindMount(ctx context.Context, paths []string) (Place, error) {
	rows, err := l.Ledger.RowsSince(ctx, time.Time{})
	if err != nil {
		return Place{}, err
	}
	var fits []fit
	for _, row := range rows {
		if !l.Lake.Has(row.Account) {
			continue
		}
		for i, mounted := range paths {
			for _, fit := range fitsOf(row.Address(), mounted) {
				fit.score = fit.score*len(paths) - i
				fits = append(fits, fit)
			}
		}
	}
	if len(fits) == 0 {
		return Place{}, fmt.Errorf("%.300q matches no table's folder in the ledger; %w", paths[0], ErrNoPlace)
	}
	return l.best(ctx, fits)
}

// fitsOf scores each folder of a mounted path that has the table's name, by how many folders agree up to there.
func fitsOf(table address.Table, mounted string) (fits []fit) {
	parts, own := strings.Split(path.Clean(mounted), "/"), strings.Split(table.String(), "/")
	for end := 1; end < len(parts); end++ {
		score := 0
		for score < min(end, len(own)) && parts[end-1-score] == own[len(own)-1-score] {
			score++
		}
		if score > 0 {
			fits = append(fits, fit{Place{table, strings.Join(parts[end:], "/")}, score})
		}
	}
	return fits
}

// best prefers the places where anything is known of such a file, and of those the likeliest.
func (l Lake) best(ctx context.Context, fits []fit) (Place, error) {
	if len(fits) == 1 {
		return fits[0].Place, nil
	}
	var known []fit
	for _, fit := range fits {
		if found, err := l.knows(ctx, fit.Place); err != nil {
			return Place{}, err
		} else if found {
			known = append(known, fit)
		}
	}
	if len(known) > 0 {
		fits = known
	}
	slices.SortFunc(fits, func(a, b fit) int {
		if a.score != b.score {
			return b.score - a.score
		}
		return address.Compare(a.Table, b.Table)
	})
	if len(fits) > 1 && fits[0].score == fits[1].score {
		name := func(f fit) string {
			if fits[0].Table.Account != fits[1].Table.Account {
				return f.Table.String() + " of " + f.Table.Account
			}
			return schema.ShellQuote(f.Table.String())
		}
		return Place{}, fmt.Errorf("the path fits both %s and %s; %w", name(fits[0]), name(fits[1]), ErrNoPlace)
	}
	return fits[0].Place, nil
}

func (l Lake) knows(ctx context.Context, place Place) (bool, error) {
	s, err := l.look(ctx, place)
	return s.known(), err
}
