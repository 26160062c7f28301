package page

import (
	"context"
	"fmt"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// holdView is a hold or a pin that is in force on a table.
type holdView struct {
	explain.Hold
	// Keeps says what it does, and Release is the command that ends it.
	Keeps, Release string
}

// holds gives streams as they were last read, so that the page never waits for the lake.
func (s *server) holds(ctx context.Context, orders *ledger.Orders, table address.Table) ([]holdView, error) {
	holds, err := explain.Holds(ctx, s.Deps, orders.On(table, s.Now()), false)
	views := make([]holdView, len(holds))
	for i, hold := range holds {
		views[i] = holdView{hold, keeps(hold), releaseCommand(hold)}
	}
	return views, err
}

func keeps(hold explain.Hold) string {
	switch {
	case hold.Kind == schema.VersionPin:
		return fmt.Sprintf("keeps the files of version %d", *hold.Version)
	case hold.Kind == schema.ReaderPin:
		return fmt.Sprintf("keeps what a reader needs to go on from version %d", *hold.Version)
	case hold.Kind == schema.StreamPin:
		return fmt.Sprintf("keeps what the stream at %s needs to go on from version %d", hold.Stream, *hold.Version)
	case hold.Account == "":
		return "keeps every file of the tables that match " + hold.Tables
	}
	return "keeps every file"
}

func releaseCommand(hold explain.Hold) string {
	command := "deltaledger release"
	if hold.Account != "" { // one on a glob is released for all its tables, or none
		command += " " + schema.ShellQuote(hold.Tables)
	}
	if hold.Name != "" {
		command += " --name=" + schema.ShellQuote(hold.Name)
	}
	return command
}
