package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// whoAmI names the person in the audit, and on holds, pins and the policy. Nothing verifies it.
func whoAmI() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // it only adds to the name
	return fmt.Sprintf("%.200s", cmp.Or(os.Getenv("DELTALEDGER_USER"), strings.TrimSuffix(name+"@"+host, "@")))
}

// newOrder checks what holds and pins have in common.
func newOrder(name, reason string, until time.Time) (schema.Order, error) {
	const maxName, maxReason = 100, 1000
	order := schema.Order{By: whoAmI(), Name: strings.TrimSpace(name), Reason: strings.TrimSpace(reason), Until: until.UTC()}
	switch {
	case len(order.Name) > maxName || order.Name == "" && name != "" || !utf8.ValidString(name):
		return order, usagef("--name needs a text of at most %d bytes", maxName)
	case len(order.Reason) > maxReason:
		return order, usagef("--reason needs a text of at most %d bytes", maxReason)
	case !until.IsZero() && !until.After(time.Now()):
		return order, usagef("--until is in the past; give a later time, or none for no end")
	}
	return order, nil
}

type holdCommand struct {
	Table  string    `arg:"" optional:"" predictor:"table" help:"container/path, or the table's URL."`
	Tables string    `placeholder:"GLOB" help:"Hold all tables that match, including those created later. Needs --name."`
	Reason string    `required:"" placeholder:"TEXT" help:"Why it is held. Everybody whom it blocks sees this."`
	Name   string    `placeholder:"N" help:"A name to release it by. It replaces a hold of the same name."`
	Until  time.Time `placeholder:"TIME" help:"When the hold ends by itself."`
	output
}

func (*holdCommand) Help() string {
	return "Nothing is deleted from a held table. It can have several holds, and is blocked until the last one ends.\n\n" + examples(
		`hold lake/sales/orders --reason "year-end audit" --until 2027-02-01`, `hold --tables 'lake/finance/**' --name case-114 --reason litigation`)
}

func (c *holdCommand) Run(ctx context.Context) error {
	order, err := newOrder(c.Name, c.Reason, c.Until)
	if err != nil {
		return err
	}
	globs, fault := settings.ParseGlobs(c.Tables, settings.ParseStrictGlob)
	switch {
	case order.Reason == "":
		return usagef("--reason needs a text of at most 1000 bytes")
	case fault != nil:
		return usagef("--tables is %w", fault)
	case (c.Table == "") == (len(globs) == 0):
		return usagef("give either a table or --tables GLOB")
	case c.Table == "" && (order.Name == "" || len(c.Tables) > 10_000):
		return usagef("--tables takes at most 10,000 bytes, and needs a --name by which the hold is released")
	}
	e, table, err := openOptional(ctx, c.Table)
	if err != nil {
		return err
	}
	if order.Account, order.Tables = table.Account, table.String(); c.Table == "" {
		order.Tables = globs.String()
	}
	held, err := e.Hold(ctx, order)
	if err != nil {
		return err
	}
	rows := held.Rows
	for _, old := range held.Replaced {
		if old.Tables != order.Tables || !old.Until.Equal(order.Until) {
			warn("this replaces the hold %q on %s, which had %s", old.Name, old.Tables, endText(old.Until))
		}
	}
	if freed := held.Freed; len(freed) > 0 {
		warn("it no longer covers %s, such as %s; to hold those too, list both patterns in --tables or use another --name",
			format.Count(int64(len(freed)), "table"), strings.Join(freed[:min(len(freed), 5)], ", "))
	}
	if c.Table != "" {
		return show(c.output, rows[0], rows, func() string { return statusText(rows[0]) })
	}
	return show(c.output, rows, rows, func() string {
		text := line("The hold %q blocks all that matches %s, now or later. Tables that match now: %d.", order.Name, order.Tables, len(rows))
		if len(rows) == 0 {
			text += "Check the pattern: it is matched against container/path, as `deltaledger drift` shows it.\n"
		}
		return text
	})
}

func endText(until time.Time) string {
	if until.IsZero() {
		return "no end"
	}
	return "its end on " + moment(until)
}

func statusText(row ledger.Row) string {
	if row.Status == schema.StatusOK {
		return line("%s is not held, and may be vacuumed.", row.Table)
	}
	return line("%s is %s: %s.", row.Table, row.Status, row.Reason)
}

type releaseCommand struct {
	Table string `arg:"" optional:"" predictor:"table" help:"container/path, or the table's URL."`
	Name  string `placeholder:"N" help:"The hold or pin to end. Without it, the table's unnamed holds end."`
	output
}

func (*releaseCommand) Help() string {
	return examples("release lake/sales/orders", "release lake/sales/orders --name month-end", "release --name case-114")
}

func (c *releaseCommand) Run(ctx context.Context) error {
	name := strings.TrimSpace(c.Name)
	if name == "" && (c.Table == "" || c.Name != "") {
		return usagef("give a table, or the --name of a hold or a pin")
	}
	e, table, err := openOptional(ctx, c.Table)
	if err != nil {
		return err
	}
	ended, rows, err := e.Release(ctx, table, name, whoAmI())
	if err != nil {
		return err
	}
	orders, err := e.Ledger.Orders(ctx)
	if err != nil {
		return err
	}
	var document struct {
		ledger.Row
		// Released are the holds and pins that ended, and Holds those that are still in force on their tables.
		Released, Holds []explain.Hold
	}
	var left []*ledger.Order
	for _, row := range rows {
		for _, order := range orders.On(address.Of(row.Account, row.Table), e.Now()) {
			if !slices.Contains(left, order) {
				left = append(left, order)
			}
		}
	}
	if document.Released, err = explain.Holds(ctx, e.Deps, ended, false); err != nil {
		return err
	}
	if document.Holds, err = explain.Holds(ctx, e.Deps, left, false); err != nil {
		return err
	}
	if len(rows) == 1 {
		document.Row = rows[0]
	}
	return show(c.output, document, rows, func() (text string) {
		for _, hold := range document.Released {
			text += line("Released %s.", hold)
		}
		if len(left) > 0 {
			return text + "Still in force:\n\n" + holdsText(document.Holds, e.Now())
		}
		if len(rows) == 1 {
			text += statusText(rows[0])
		}
		return text
	})
}

type holdsCommand struct {
	Table string `arg:"" optional:"" predictor:"table" help:"container/path, or the table's URL."`
	All   bool   `help:"Also show those that have ended."`
	output
}

func (*holdsCommand) Help() string { return examples("holds", "holds lake/sales/orders --all") }

func (c *holdsCommand) Run(ctx context.Context) error {
	e, table, err := openOptional(ctx, c.Table)
	if err != nil {
		return err
	}
	orders, err := e.AllOrders(ctx)
	if err != nil {
		return err
	}
	holds, err := explain.Holds(ctx, e.Deps, slices.DeleteFunc(slices.Clone(orders.All), func(order *ledger.Order) bool {
		isHoldOrPin := order.Kind == schema.HoldOrder || order.Kind.IsPin()
		asked := (c.All || order.Active(e.Now())) && (c.Table == "" || order.Covers(table))
		return !isHoldOrPin || !asked
	}), true)
	if err != nil {
		return err
	}
	if lost := orders.Lost(); lost != "" {
		warn("%s", lost)
	}
	if len(holds) == 0 && c.Table != "" { // a mistyped name must not look like a table without holds
		if err := e.RequireTable(ctx, table); err != nil {
			return err
		}
	}
	return show(c.output, holds, holds, func() string {
		if len(holds) == 0 {
			return "There is no hold and no pin.\n"
		}
		return holdsText(holds, e.Now())
	})
}

func holdsText(holds []explain.Hold, now time.Time) string {
	table, notes := format.NewTable("NAME", "KIND", "TABLES", "VERSION>", "BY", "SINCE", "UNTIL", "REASON"), ""
	for _, hold := range holds {
		version, until := "", moment(hold.Until)
		if hold.Version != nil {
			version = strconv.FormatInt(*hold.Version, 10)
		}
		if !hold.EndedAt.IsZero() {
			until = "ended " + moment(hold.EndedAt) + strings.TrimSuffix(" by "+hold.EndedBy, " by ")
		}
		table.Add(cmp.Or(hold.Name, "-"), string(hold.Kind), hold.Tables, version, hold.By, moment(hold.Since), until, hold.Reason)
		if !hold.StillSince.IsZero() {
			notes += line("%s: the stream at %s has stood still for %s.", hold.Name, hold.Stream, strings.TrimSpace(humanize.RelTime(hold.StillSince, now, "", "")))
		}
		if hold.Warning != "" {
			notes += line("%s: %s.", hold.Name, hold.Warning)
		}
	}
	if notes != "" {
		notes = "\n" + notes
	}
	return table.String() + notes
}
