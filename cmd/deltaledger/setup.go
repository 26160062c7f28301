package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

func loadSettings(need settings.Need) (*settings.Settings, error) {
	text, err := settings.Read()
	if err != nil {
		return nil, usageError{err}
	}
	s, err := text.Parse(need)
	if err != nil {
		return nil, usageError{err}
	}
	return s, nil
}

func connectEngine(s *settings.Settings, log *slog.Logger) (*engine.Engine, error) {
	collectSooner(false)
	return engine.Connect(s, auth.NewClient(s.ClientID), time.Now, log)
}

// start returns the engine of a command, which prints its own output and logs only errors.
func start(need settings.Need) (*engine.Engine, error) {
	s, err := loadSettings(need)
	if err != nil {
		return nil, err
	}
	started, err = connectEngine(s, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))
	return started, err
}

// tableArgument is the TABLE of a command.
type tableArgument struct {
	Table string `arg:"" predictor:"table" help:"container/path, the table's URL, or its name if CATALOG is set."`
}

func (a tableArgument) open(ctx context.Context, need settings.Need) (*engine.Engine, address.Table, error) {
	return openAddress(ctx, a.Table, need, holdsTable)
}

func (a tableArgument) openPartition(ctx context.Context) (*engine.Engine, *ledger.Partition, error) {
	e, table, err := a.open(ctx, settings.Everything)
	if err != nil {
		return nil, nil, err
	}
	partition, err := e.Ledger.OpenKnown(ctx, table)
	return e, partition, err
}

// openAudited is openPartition that also takes a forgotten table, if its audit has an entry.
func (a tableArgument) openAudited(ctx context.Context) (*engine.Engine, *ledger.Partition, error) {
	e, partition, err := a.openPartition(ctx)
	if errors.Is(err, ledger.ErrUnknownTable) {
		for _, failure := range partition.Audit(ctx, "") {
			return e, partition, failure
		}
	}
	return e, partition, err
}

func openAddress(ctx context.Context, text string, need settings.Need, fits fitter) (*engine.Engine, address.Table, error) {
	e, err := start(need)
	if err != nil {
		_, fault := address.Parse(text)
		if fault != nil && !isName(text) {
			err = usageError{fault}
		} else if isName(text) && os.Getenv("CATALOG") == "" {
			err = noCatalog(text)
		}
		return nil, address.Table{}, err
	}
	table, err := findAddress(ctx, e, text, fits)
	return e, table, err
}

// findAddress finds the account of a bare address: the only one, or the only one that it fits.
func findAddress(ctx context.Context, e *engine.Engine, text string, fits fitter) (address.Table, error) {
	table, err := parseAddress(ctx, e, text, fits)
	if err != nil || table.Account != "" {
		return table, err
	}
	accounts := e.Lake.Names()
	var fitting []string
	for _, table.Account = range accounts {
		if len(accounts) == 1 {
			return table, nil
		}
		if fit, err := fits(ctx, e, table); err != nil {
			return table, err
		} else if fit {
			fitting = append(fitting, table.Account)
		}
	}
	switch len(fitting) {
	case 0:
		return table, fmt.Errorf("%s is in none of the accounts %s; check the container and the path", table, strings.Join(accounts, ", "))
	case 1:
		table.Account = fitting[0]
		return table, nil
	}
	return table, usagef("%s is in the accounts %s; give its URL, such as %s", table, strings.Join(fitting, " and "),
		e.URL(address.Of(fitting[0], table.String())))
}

func holdsTable(ctx context.Context, e *engine.Engine, table address.Table) (bool, error) {
	if e.Ledger != nil {
		if _, err := e.Ledger.Row(ctx, table.Account, table.String()); !errors.Is(err, ledger.ErrUnknownTable) {
			return err == nil, err
		}
	}
	root := e.Lake.Root(table)
	return root.IsTable(ctx)
}

func holdsFiles(ctx context.Context, e *engine.Engine, folder address.Table) (bool, error) {
	root := e.Lake.Root(folder)
	empty, err := root.IsEmpty(ctx)
	return !empty && err == nil, err
}

// openOptional is for a command whose TABLE may be left out. The table is then the zero one.
func openOptional(ctx context.Context, text string) (*engine.Engine, address.Table, error) {
	if text != "" {
		return tableArgument{text}.open(ctx, settings.Everything)
	}
	e, err := start(settings.Everything)
	return e, address.Table{}, err
}
