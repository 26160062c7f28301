package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

type pinCommand struct {
	tableArgument
	Name        string    `required:"" placeholder:"N" help:"A name to release it by. It replaces a pin of the same name."`
	Version     *int64    `xor:"what" placeholder:"V" help:"Keep the files of this version."`
	At          time.Time `past:"" xor:"what" placeholder:"TIME" help:"Keep the files of the version that was current then."`
	FromVersion *int64    `xor:"what" placeholder:"V" help:"Keep what a stream or a change feed needs to resume from this version."`
	Stream      string    `xor:"what" placeholder:"CONTAINER/PATH" help:"Keep what the Spark stream with this checkpoint folder needs, as it moves on."`
	Reason      string    `placeholder:"TEXT" help:"Why it is pinned. The holds command shows this."`
	Until       time.Time `placeholder:"TIME" help:"When the pin ends by itself."`
	output
}

func (*pinCommand) Help() string {
	return "The rest of the table is vacuumed as usual.\n\n" + examples("pin lake/sales/orders --name month-end --at 2026-12-01",
		"pin lake/sales/orders --name billing --stream lake/checkpoints/billing")
}

func (c *pinCommand) request() (request engine.PinRequest, err error) {
	if request.Order, err = newOrder(c.Name, c.Reason, c.Until); err != nil {
		return request, err
	}
	switch request.Kind, request.At = schema.VersionPin, c.At; {
	case request.Name == "":
		return request, usagef("--name needs a text")
	case c.At.After(time.Now()):
		return request, usagef("--at is in the future, so its version is not known yet; pin it once that time has passed")
	case c.Version != nil:
		request.Version = *c.Version
	case c.FromVersion != nil:
		request.Kind, request.Version = schema.ReaderPin, *c.FromVersion
	case c.Stream != "":
		folder, err := address.Parse(c.Stream)
		if err != nil {
			return request, usagef("--stream: %w", err)
		}
		request.Kind, request.StreamAccount, request.Stream = schema.StreamPin, folder.Account, folder.String()
	case c.At.IsZero():
		return request, usagef("say what to keep: --version, --at, --from-version or --stream")
	}
	if request.Version < 0 {
		return request, usagef("a version is 0 or more")
	}
	return request, nil
}

func (c *pinCommand) Run(ctx context.Context) error {
	request, err := c.request()
	if err != nil {
		return err
	}
	e, table, err := c.open(ctx, settings.Everything)
	if err != nil {
		return err
	}
	if request.Kind == schema.StreamPin {
		request.StreamAccount = cmp.Or(request.StreamAccount, table.Account)
	}
	bar := new(progress)
	request.Progress = bar.update
	order, err := e.Pin(ctx, table, request)
	if bar.clear(); err != nil {
		return err
	}
	risk, err := e.PinRisk(ctx, table, order.ID)
	if err != nil {
		return err
	}
	order.At = e.Now().UTC()
	pins, err := explain.Holds(ctx, e.Deps, []*ledger.Order{{Order: order}}, false)
	if err != nil {
		return err
	}
	if order.Kind != schema.VersionPin {
		if pins[0].Warning = alreadyGone(ctx, e, table, order.Version); pins[0].Warning != "" {
			warn("%s", pins[0].Warning)
		}
	}
	limits := []string{
		"A pin stops only deltaledger: another engine's VACUUM cannot see it, and would delete these files",
		"Spark refuses time travel to a version older than delta.deletedFileRetentionDuration, even when its files exist",
		cmp.Or(risk.Text, "The table's writer cleans up its log after delta.logRetentionDuration; `deltaledger drift --attention` warns before that"),
	}
	limits[2] = strings.ToUpper(limits[2][:1]) + limits[2][1:]
	document := struct {
		explain.Hold
		// Limits are what a pin cannot prevent.
		Limits []string
	}{pins[0], limits}
	return show(c.output, document, pins, func() string {
		what := fmt.Sprintf("the files of version %d", order.Version)
		if order.Kind != schema.VersionPin {
			what = fmt.Sprintf("what a reader needs to resume from version %d", order.Version)
		}
		return line("The pin %q keeps %s of %s. `%s` ends it.", order.Name, what, table, (&ledger.Order{Order: order}).Release()) + "\n" + sentences(limits...)
	})
}

// alreadyGone says so if a reader's files were deleted before its pin came. What is left is still worth keeping.
func alreadyGone(ctx context.Context, e *engine.Engine, table address.Table, from int64) string {
	root := e.Lake.Root(table)
	versions, err := past.ReadVersions(ctx, root, past.Options{Sources: evidence.Sources{Deps: job.Deps{Lake: e.Lake}, At: e.Now()}, Progress: job.Silent})
	if err != nil || versions.OldestVersion <= from { // the pin stands either way
		return ""
	}
	return fmt.Sprintf("the versions before %d can no longer all be read (%s), so a reader at version %d may fail; `deltaledger undelete %s --version %d` may help",
		versions.OldestVersion, versions.Reason, from, schema.ShellQuote(table.String()), versions.OldestVersion-1)
}
