// Package demo plays the story of a table that grows by being optimized, with
// real events through the handler, real blobs and the real ledger table.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/deltaledger/deltaledger/handler"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/dev/azurite"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/dev/funchost"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// The sizes of the table that this story comes from.
const (
	firstBytes     = 2_437_080_624
	secondBytes    = 2_437_013_826
	optimizedBytes = 2_436_898_235
)

const day = 24 * time.Hour

// Stage is the product, running on an Azurite of its own and a clock that can skip.
type Stage struct {
	Host *funchost.Local

	out     io.Writer
	engine  *engine.Engine
	watcher *devlake.Watcher
	table   *table
	skipped atomic.Int64
}

// NewStage starts the handler and a stand-in host. The story is told on out.
func NewStage(ctx context.Context, emulator *azurite.Server, out io.Writer) (*Stage, error) {
	s := &Stage{out: out}
	storage := emulator.ConnectionString()
	config, err := settings.Text{LakeStorage: storage, LedgerStorage: storage, Mode: "delete"}.Parse(settings.Everything)
	if err != nil {
		return nil, err
	}
	client := auth.NewClient("")
	if s.engine, err = engine.Connect(config, client, s.now, slog.New(slog.DiscardHandler)); err != nil {
		return nil, err
	}
	account, err := blobstore.Connect(config.Lake[0], client)
	if err != nil {
		return nil, err
	}
	s.watcher = devlake.NewWatcher(auth.DevelopmentAccount, account, s.now)
	s.table = &table{Table: address.Of(auth.DevelopmentAccount, "lake/sales/orders"), now: s.now}
	if s.table.writer, err = devlake.NewWriter(ctx, emulator.Blob, s.table.Container); err != nil {
		return nil, err
	}
	s.Host, err = funchost.StartLocal(handler.New(s.engine), "127.0.0.1:0")
	return s, err
}

func (s *Stage) now() time.Time { return time.Now().Add(time.Duration(s.skipped.Load())) }

// Play tells the story, and hands the ledger's row to observe after each step.
func (s *Stage) Play(ctx context.Context, observe func(ledger.Row)) error {
	fmt.Fprintf(s.out, "The table %s, in Azurite. Its blobs have their true sizes, but their content is filler.\n"+
		"Events go through the handler, and time is a clock that we move.   █ live  ░ wasted\n", s.table)
	for i, step := range []struct {
		title string
		act   func(context.Context) error
	}{
		{"200 files are written, and then overwritten by 200 more", func(ctx context.Context) error {
			if err := s.rewrite(ctx, "WRITE", 200, firstBytes, 6*time.Hour); err != nil {
				return err
			}
			return s.rewrite(ctx, "WRITE", 200, secondBytes, 6*time.Hour)
		}},
		{"OPTIMIZE compacts them into 10", func(ctx context.Context) error { return s.rewrite(ctx, "OPTIMIZE", 10, optimizedBytes, 0) }},
		{"Three days on, the timer finds nothing due", func(ctx context.Context) error { return s.wait(ctx, 3*day) }},
		{"Somebody impatient tries `vacuum --retain 1h`", s.hurry},
		{"Past seven days, the timer vacuums, with no commit and no command", func(ctx context.Context) error { return s.wait(ctx, 4*day+time.Hour) }},
	} {
		fmt.Fprintf(s.out, "\n%d. %s\n", i+1, step.title)
		if err := step.act(ctx); err != nil {
			return err
		}
		row, err := s.engine.Ledger.Row(ctx, s.table.Account, s.table.String())
		if err != nil {
			return err
		}
		s.show(row)
		observe(row)
	}
	return s.pin(ctx)
}

// pin is the last act, on a small table of its own.
func (s *Stage) pin(ctx context.Context) error {
	balances := &table{Table: s.table.At("finance/balances"), writer: s.table.writer, now: s.now}
	fmt.Fprintf(s.out, "\n6. Finance pins the month-end version of %s, overwrites it twice, and eight days pass\n", balances)
	for version := range 3 {
		if err := errors.Join(balances.replaceAll(ctx, "WRITE", 4, 40_000_000), s.deliver(ctx)); err != nil {
			return err
		}
		if version == 0 {
			order := schema.Order{Kind: schema.VersionPin, Name: "month-end", By: "the demo"}
			if _, err := s.engine.Pin(ctx, balances.Table, engine.PinRequest{Order: order}); err != nil {
				return err
			}
			fmt.Fprintf(s.out, "   $ deltaledger pin %s --name %s --version %d\n", balances, order.Name, order.Version)
		}
	}
	if err := s.wait(ctx, 8*day); err != nil {
		return err
	}
	row, err := s.engine.Ledger.Row(ctx, balances.Account, balances.String())
	if err == nil {
		fmt.Fprintf(s.out, "   The timer deleted %s (%s), and the pin kept %s (%s): version 0 can still be read.\n",
			format.Files(row.ReclaimedFiles), format.Size(row.ReclaimedBytes), format.Files(row.HeldFiles), format.Size(row.HeldBytes))
	}
	return err
}

// rewrite replaces all of the table's files, and then lets some time pass.
func (s *Stage) rewrite(ctx context.Context, operation string, files, bytes int64, then time.Duration) error {
	if err := s.table.replaceAll(ctx, operation, files, bytes); err != nil {
		return err
	}
	err := s.deliver(ctx)
	s.skipped.Add(int64(then))
	return err
}

func (s *Stage) deliver(ctx context.Context) error {
	if _, err := s.watcher.Poll(ctx, s.Host.URL); err != nil {
		return err
	}
	return s.Host.Drain(ctx)
}

func (s *Stage) wait(ctx context.Context, d time.Duration) error {
	s.skipped.Add(int64(d))
	if err := errors.Join(s.Host.Fire(ctx), s.Host.Drain(ctx)); err != nil {
		return err
	}
	return s.deliver(ctx)
}

func (s *Stage) hurry(ctx context.Context) error {
	request := engine.Request{Options: vacuum.Options{Delete: true, Retention: new(time.Hour)}}
	_, err := s.engine.Vacuum(ctx, s.table.Table, request)
	if _, refused := errors.AsType[*vacuum.Refusal](err); !refused {
		return errors.Join(errors.New("a one-hour retention was not refused"), err)
	}
	fmt.Fprintf(s.out, "   Refused: %v.\n", err)

	request.Delete, request.SkipRetentionCheck = false, true
	result, err := s.engine.Vacuum(ctx, s.table.Table, request)
	if err == nil {
		fmt.Fprintf(s.out, "   With the check off, a dry run lists %s (%s).\n", format.Files(result.Planned.Files), format.Size(result.Planned.Bytes))
	}
	return err
}

func (s *Stage) show(row ledger.Row) {
	fmt.Fprintf(s.out, "   %s\n   logical  %4d files %14s bytes\n   stored   %4d files %14s bytes\n   %s.\n",
		format.Bar(row.LiveBytes, row.PhysicalBytes, firstBytes+secondBytes+optimizedBytes, 45),
		row.LogicalFiles, format.Number(row.LogicalBytes), row.PhysicalFiles, format.Number(row.PhysicalBytes), format.Sentence(row, s.now()))
	if !row.NextVacuumAt.IsZero() {
		fmt.Fprintf(s.out, "   Next vacuum: %s.\n", classify.Moment(row.NextVacuumAt))
	}
	if row.ReclaimedFiles > 0 {
		fmt.Fprintf(s.out, "   Reclaimed: %s, %s bytes.\n", format.Files(row.ReclaimedFiles), format.Number(row.ReclaimedBytes))
	}
}
