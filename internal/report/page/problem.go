package page

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// badRequest is an error that the caller can repair.
type badRequest string

func (b badRequest) Error() string { return string(b) }

var errNoPage = errors.New("there is nothing at this address")

func noPage(context.Context, url.Values, *bytes.Buffer) (string, error) { return "", errNoPage }

// problem is why a request has no answer, and where to go from there.
type problem struct {
	status              int
	Title, Cause, Hint  string
	Home, Retry, Search string
}

func problemOf(err error, requested string, query url.Values) problem {
	list, _ := selectionOf(query) // its good parts still lead back
	p := problem{Cause: err.Error(), Home: list.link("")}
	switch _, bad := errors.AsType[badRequest](err); {
	case bad:
		p.status, p.Title = http.StatusBadRequest, "This address has a mistake"
	case errors.Is(err, errNoPage):
		p.status, p.Title = http.StatusNotFound, "No such page"
	case errors.Is(err, ledger.ErrUnknownTable):
		p.status, p.Title = http.StatusNotFound, "No such table"
		p.Cause = fmt.Sprintf("%s is not in the ledger for the account %s; if it is a table, `deltaledger sync %s` adopts it",
			query.Get("table"), strings.ToLower(query.Get("account")), schema.ShellQuote(query.Get("table")))
		p.Search = selection{Key: list.Key, Text: path.Base(query.Get("table"))}.link("")
	default:
		p.status, p.Title = http.StatusServiceUnavailable, "The ledger could not be read"
		p.Cause, p.Hint = p.Title+": "+p.Cause, "If it lasts, `deltaledger doctor` checks the settings, reach and rights"
		p.Retry = (&url.URL{Path: requested, RawQuery: query.Encode()}).String()
	}
	return p
}

func problemText(w http.ResponseWriter, p problem) { http.Error(w, p.Cause, p.status) }

func problemPage(w http.ResponseWriter, p problem) {
	w.Header().Set("Content-Type", html)
	w.WriteHeader(p.status)
	_ = templates().ExecuteTemplate(w, "problem.html", p) // the reader has left
}
