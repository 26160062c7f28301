package blobstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/pause"
)

const (
	// maxWidth is how many pages are asked for at once while a person waits. A job shares its memory and the account with others.
	maxWidth = 24
	jobWidth = 8
	// maxParts bounds the saved place of a listing.
	maxParts = 128
	// requestsPerPage is the most that a listing spends for each full page, beyond its allowance.
	requestsPerPage = 2.5
	// maxRefusals is how often in a row throttling may fail a request before it fails the listing.
	maxRefusals = 6
)

// Lister is a [Reader], or a [Root] for relative names.
type Lister interface {
	List(ctx context.Context, query Query) (Page, error)
}

// Listing lists all that is under a prefix, many pages at once. It begins as a plain
// listing, and splits by folders as far as the pages show that this pays. Every name
// that exists throughout is yielded exactly once, in no promised order.
//
// The files of one folder cannot be shared out, so they come one page after another.
type Listing struct {
	source Lister
	place
	focus string

	// width is how many requests may be under way. It halves when storage throttles, which starts a new round.
	width, round, calm, refusals int
	underWay                     int
}

// place is what a listing has left to do.
type place struct {
	Parts    []*part
	MaxWidth int
	// Credit is how many requests it may still spend on splitting.
	Credit       float64
	WithRetained bool `json:",omitzero"`
	Begun, Split bool `json:",omitzero"`
}

// ListingOptions say what to list.
type ListingOptions struct {
	Prefix string
	Pace   Pace
	// WithRetained asks for what is deleted and still billed too, if [Protection.ListsRetainedAlong].
	WithRetained bool
}

// Pace is how many requests a listing has under way, and how many it may spend on splitting before its pages have earned them.
type Pace struct{ width, allowance int }

// Interactive is the pace of a listing for which a person waits. It can afford to split the 62 random prefixes of a Databricks table at once.
func Interactive() Pace { return Pace{maxWidth, 80} }

// InJob is that of a job, which expects about that many files. A few pages are never split.
func InJob(files int64) Pace { return Pace{jobWidth, int(min(files/MaxPageSize, maxParts)) - 4} }

// NewListing prepares a listing, without a request.
func NewListing(source Lister, options ListingOptions) *Listing {
	start := place{Parts: []*part{newPart(options.Prefix)}, WithRetained: options.WithRetained}
	start.MaxWidth, start.Credit = max(options.Pace.width, 1), float64(options.Pace.allowance)
	return &Listing{source: source, place: start, width: start.MaxWidth}
}

// All yields everything under the root as a [Listing] does, for a person who waits.
func (r Root) All(ctx context.Context) iter.Seq2[Page, error] {
	return NewListing(r, ListingOptions{Pace: Interactive()}).Pages(ctx)
}

// ResumeListing goes on from a [Listing.Place].
func ResumeListing(source Lister, saved []byte) (*Listing, error) {
	l := &Listing{source: source}
	if err := json.Unmarshal(saved, &l.place); err != nil {
		return nil, fmt.Errorf("the saved place of the listing is damaged: %w", err)
	}
	if len(l.Parts) == 0 || slices.Contains(l.Parts, nil) {
		return nil, errors.New("the saved place of the listing does not say what is left")
	}
	l.MaxWidth = min(max(l.MaxWidth, 1), maxWidth)
	l.width = l.MaxWidth
	return l, nil
}

// Place is where the listing goes on after the last page that it yielded. It is empty once that is done.
func (l *Listing) Place() []byte {
	if l.Done() {
		return nil
	}
	saved, _ := json.Marshal(l.place) // strings and numbers cannot fail
	return saved
}

// Done reports whether the last page has been yielded.
func (l *Listing) Done() bool { return len(l.Parts) == 0 }

// HasRetained reports whether the pages have what is retained. Storage can refuse that with the first.
func (l *Listing) HasRetained() bool { return l.WithRetained }

// Expects reports whether a later page may have a name that begins with prefix.
func (l *Listing) Expects(prefix string) bool {
	return slices.ContainsFunc(l.Parts, func(p *part) bool { return p.overlaps(prefix) && !p.hasPassed(prefix) })
}

// Focus holds back all that is not needed to finish prefix, until that is done or the focus is another.
func (l *Listing) Focus(prefix string) { l.focus = prefix }

// request is for the next page of a part, or of its survey.
type request struct {
	part   *part
	survey *survey
	query  Query
	round  int
	delay  time.Duration

	page Page
	err  error
}

// Pages yields the rest of the listing. No more than maxWidth pages wait for the caller.
func (l *Listing) Pages(ctx context.Context) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var senders sync.WaitGroup
		answers := make(chan *request, maxWidth)
		defer func() {
			cancel()
			senders.Wait()
			l.forgetRequests()
		}()
		dispatch := func() {
			for r := l.next(); r != nil; r = l.next() {
				senders.Go(func() { answers <- r.send(ctx, l.source) })
			}
		}
		for dispatch(); !l.Done(); dispatch() {
			r := <-answers
			ofPart, err := l.take(r)
			if err != nil {
				yield(Page{}, err)
				return
			}
			if !ofPart {
				continue
			}
			if l.Split { // so that storage works while the caller does
				dispatch()
			}
			if !yield(r.page, nil) {
				return
			}
		}
	}
}

func (r *request) send(ctx context.Context, source Lister) *request {
	if r.delay > 0 {
		_ = pause.For(ctx, r.delay) // the listing reports a cancellation
	}
	r.page, r.err = source.List(ctx, r.query)
	return r
}

func (l *Listing) forgetRequests() {
	l.underWay = 0
	for _, p := range l.Parts {
		p.busy, p.survey = false, nil
	}
}

// next returns a request to send now, if there is one. Parts that have begun go first, so that few
// are half done, and a survey goes only when there is no other work.
func (l *Listing) next() *request {
	if l.underWay >= l.width {
		return nil
	}
	focused := l.focus != "" && l.Expects(l.focus)
	first := func(ready func(*part) bool) *part {
		for _, p := range l.Parts {
			if ready(p) && (!focused || p.overlaps(l.focus) && !p.hasPassed(l.focus)) {
				return p
			}
		}
		return nil
	}
	r := &request{round: l.round, query: Query{WithRetained: l.WithRetained}}
	if l.refusals > 0 {
		r.delay = time.Second << (l.refusals - 1) / 2
	}
	if r.part = first(func(p *part) bool { return !p.busy && p.Marker != "" }); r.part == nil {
		r.part = first(func(p *part) bool { return !p.busy })
	}
	if p := r.part; p != nil {
		p.busy, r.query.Prefix, r.query.Marker = true, p.Prefix, p.Marker
		if p.Exact {
			r.query.Limit = 100
		}
	} else if p = first(l.wantsSurvey); p != nil {
		if p.survey == nil {
			p.survey = new(survey)
		}
		r.part, r.survey, p.survey.busy, l.Credit = p, p.survey, true, l.Credit-1
		r.query.Prefix, r.query.Marker, r.query.Shallow = p.Scope, p.survey.marker, true
	} else {
		return nil
	}
	l.underWay++
	return r
}

func (l *Listing) wantsSurvey(p *part) bool {
	if p.survey != nil {
		return !p.survey.busy && l.Credit >= 1
	}
	canSplit := !p.Blind && !p.Exact && len(p.trail) > 0 && p.currentFolder() != ""
	return canSplit && p.wait <= 0 && l.room() >= 2 && (p.Scope == p.Prefix || isPlain(p.Scope))
}

// room is how many more parts the listing can afford.
func (l *Listing) room() int { return min(int(l.Credit), maxParts-len(l.Parts)) }

// take applies an answer, and reports whether it is a page for the caller.
func (l *Listing) take(r *request) (ofPart bool, _ error) {
	l.underWay--
	l.adjustWidth(r)
	p := r.part
	if r.survey != nil {
		l.takeSurvey(r)
		return false, nil
	}
	p.busy = false
	switch {
	case r.err == nil:
	case l.Split && isThrottled(r.err) && l.refusals <= maxRefusals:
		return false, nil
	case l.WithRetained && !l.Begun && isRefused(r.err):
		l.WithRetained = false
		return false, nil
	default:
		return false, r.err
	}
	l.Begun = true
	if p.advance(&r.page); p.ended {
		// Its last request was paid for when the part was made.
		l.Credit += requestsPerPage * float64(r.page.entries()) / MaxPageSize
		l.Parts = slices.DeleteFunc(l.Parts, func(other *part) bool { return other == p })
	} else if r.page.entries() > 0 {
		l.Credit += requestsPerPage - 1
	}
	return true, nil
}

// takeSurvey splits the part once its survey is whole. A survey that fails only leaves it as it is.
func (l *Listing) takeSurvey(r *request) {
	p, s := r.part, r.survey
	s.busy = false
	goesOn := r.err == nil && s.add(r.page)
	if p.ended || goesOn && !s.done {
		return
	}
	p.survey = nil
	scope := p.Scope
	if goesOn {
		parts := p.split(s.names, l.room(), l.MaxWidth)
		l.Parts, l.Credit, l.Split = append(l.Parts, parts...), l.Credit-float64(len(parts)), l.Split || len(parts) > 0
		slices.SortStableFunc(l.Parts, byScope)
	}
	if enteredFolder := p.Scope != scope && p.Scope[len(p.Scope)-1] == '/'; enteredFolder {
		p.patience = 0
	} else {
		p.patience = max(2*p.patience, 1)
	}
	p.wait = p.patience
}

// adjustWidth halves the width once for all the requests that met the same throttling, and widens it by one after as many that did not.
func (l *Listing) adjustWidth(r *request) {
	switch refused := isThrottled(r.err); {
	case (refused || r.page.Throttled) && r.round == l.round:
		l.width, l.round, l.calm = max(min(l.width, l.underWay+1)/2, 1), l.round+1, 0
		if refused {
			l.refusals++
		}
	case r.err == nil:
		l.refusals = 0
		if l.calm++; l.calm >= l.width && !r.page.Throttled {
			l.width, l.calm = min(l.width+1, l.MaxWidth), 0
		}
	}
}

// throttling are the statuses of a busy account. One that is overloaded also times out, with 500.
var throttling = []int{http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable}

func isThrottled(err error) bool {
	failure, ok := errors.AsType[*auth.Failure](err)
	return ok && slices.Contains(throttling, failure.Status)
}

// isRefused reports whether storage has turned down the kind of request.
func isRefused(err error) bool {
	failure, ok := errors.AsType[*auth.Failure](err)
	return ok && failure.Status >= http.StatusBadRequest && failure.Status <= http.StatusConflict
}
