package main

import (
	"context"
	"errors"

	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/ledger"
)

// started is the engine of the command, once it has one.
var started *engine.Engine

// warnOfNoLedger follows a command, whose empty answer may only mean that a setting is mistyped.
func warnOfNoLedger(ctx context.Context, outcome error) {
	answered := outcome == nil || errors.Is(outcome, ledger.ErrUnknownTable)
	if started == nil || started.Ledger == nil || !answered {
		return
	}
	if err := started.RequireLedger(ctx); errors.Is(err, engine.ErrNoLedger) {
		warn("%v", err)
	}
}
