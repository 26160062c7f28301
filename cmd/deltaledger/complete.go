package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCommand) Help() string {
	return "Commands, flags and the tables of the ledger are completed.\n\n" + examples("completion bash >> ~/.bashrc")
}

func (c *completionCommand) Run() error {
	const bash = "complete -o default -C deltaledger deltaledger"
	_, err := fmt.Println(map[string]string{
		"bash": bash,
		"zsh":  "autoload -U +X bashcompinit && bashcompinit && " + bash,
		"fish": "complete -c deltaledger -a '(env COMP_LINE=(commandline -cp) deltaledger)'",
	}[c.Shell])
	return err
}

// predictors complete a table's name. A shell must not hang or show errors, so a slow or absent ledger gives no names.
func predictors(ctx context.Context) kongplete.Option {
	return kongplete.WithPredictor("table", complete.PredictFunc(func(complete.Args) []string {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		e, err := start(settings.Need{Ledger: true})
		if err != nil {
			return nil
		}
		// A shell inserts a completion as it is, so a name that it would interpret is left out.
		return slices.DeleteFunc(tableNames(ctx, e), func(name string) bool { return schema.ShellQuote(name) != name })
	}))
}

func tableNames(ctx context.Context, e *engine.Engine) (names []string) {
	rows, _ := e.Ledger.Rows(ctx) // they are only a courtesy
	for _, row := range rows {
		if names = append(names, row.Table); row.Name != "" && e.Catalog != nil {
			names = append(names, row.Name)
		}
	}
	return names
}

// withSuggestion adds the known table whose name is nearest, to an error that says that the named one is unknown.
func withSuggestion(ctx context.Context, parsed *kong.Context, err error) error {
	if !errors.Is(err, ledger.ErrUnknownTable) && !errors.Is(err, engine.ErrNoLog) {
		return err
	}
	arguments := parsed.Selected().Positional
	if len(arguments) == 0 || isFolder(strings.TrimPrefix(arguments[0].Target.String(), "file://")) {
		return err
	}
	e, fault := start(settings.Need{Ledger: true})
	if fault != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // some commands need no ledger, and must not wait for one
	defer cancel()
	typed, _ := address.Parse(arguments[0].Target.String())
	nearest, least := "", max(2, len(typed.Path)/4)+1
	for _, name := range tableNames(ctx, e) {
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(typed.String()))
		if path.Base(name) == path.Base(typed.String()) { // a folder was left out
			distance = min(distance, 2)
		}
		if distance < least && name != typed.String() {
			nearest, least = name, distance
		}
	}
	if nearest == "" {
		return err
	}
	return fmt.Errorf("%w; did you mean %s?", err, schema.ShellQuote(nearest))
}
