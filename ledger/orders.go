package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
)

// Order is a stored order, and for a hold or a pin what ended it, if anything has.
type Order struct {
	schema.Order
	EndedAt time.Time
	EndedBy string

	globs settings.Globs
	// firstAt and tableIDs take in the orders of the same name that it has replaced.
	firstAt  time.Time
	tableIDs schema.LogIDs
}

// Origin returns when a hold or a pin was first given under its name, and the ids of the tables that it has been given on.
func (o *Order) Origin() (time.Time, schema.LogIDs) { return o.firstAt, o.tableIDs }

// Active reports whether it is a hold or a pin that applies at now.
func (o *Order) Active(now time.Time) bool {
	return (o.Kind == schema.HoldOrder || o.Kind.IsPin()) && o.EndedAt.IsZero() && (o.Until.IsZero() || now.Before(o.Until))
}

// Covers reports whether it is about the table.
func (o *Order) Covers(table address.Table) bool {
	return o.Account == table.Account && o.Tables == table.String() || o.globs.Match(table)
}

// Orders is the policy, the holds, the pins and the app's settings, with their history,
// at one moment. It never changes.
type Orders struct {
	// All is every order ever given, oldest first.
	All []*Order
	// Policy is the rules in force, and PolicyOrder the order that gave them, or nil.
	Policy      settings.Policy
	PolicyOrder *Order

	apps     map[string]*App
	byTable  map[address.Table][]*Order
	byGlob   []*Order
	identity schema.Identity
	etag     string
	damaged  bool
}

// App is the settings that the app of one lake account last published.
type App struct {
	settings.Vacuum
	Order *Order
}

// App returns nil if no app has published settings for the account.
func (o *Orders) App(account string) *App { return o.apps[account] }

// Lost says why nothing may be deleted, if orders may be missing.
func (o *Orders) Lost() string {
	if !o.damaged && !o.identity.Lost {
		return ""
	}
	return "the ledger's stored policy, holds and pins are missing or incomplete, so nothing is deleted; restore its Policy table, " +
		"or run your hold and pin commands again and then `deltaledger policy apply FILE`"
}

// ID is the identity of the ledger.
func (o *Orders) ID() string { return o.identity.ID }

// On returns the holds and pins that apply to a table at now, oldest first.
func (o *Orders) On(table address.Table, now time.Time) []*Order {
	on := slices.DeleteFunc(slices.Concat(o.byTable[table], o.byGlob), func(order *Order) bool { return !order.Active(now) || !order.Covers(table) })
	slices.SortStableFunc(on, func(a, b *Order) int { return a.At.Compare(b.At) })
	return on
}

// maxCopiedIDs keeps a table's list of its orders inside one property.
const maxCopiedIDs = 200

// InForce returns what applies to a table, given the settings that the policy tightens.
func (o *Orders) InForce(table address.Table, base schema.VacuumSettings, now time.Time) schema.InForce {
	f := schema.InForce{Settings: o.Policy.Apply(table, base), Lost: o.Lost()}
	var reasons, releases, pins, ids []string
	endless := false
	for _, order := range o.On(table, now) {
		if ids = append(ids, order.ID); order.Kind.IsPin() {
			pins = append(pins, order.ID)
			continue
		}
		reasons, releases = append(reasons, order.Reason), append(releases, "`"+order.Release()+"`")
		f.Hold.Until, endless = classify.Latest(f.Hold.Until, order.Until), endless || order.Until.IsZero()
	}
	if f.Hold.Orders = strings.Join(ids[max(len(ids)-maxCopiedIDs, 0):], " "); len(pins) > 0 {
		f.Pins = hash(strings.Join(pins, " "))
	}
	if endless {
		f.Hold.Until = time.Time{}
	}
	if f.Hold.Reason = fmt.Sprintf("%.4000s", strings.Join(reasons, "; and ")); len(reasons) == 1 {
		f.Hold.Remedy = releases[0] + " ends the hold"
	} else if len(reasons) > 1 {
		f.Hold.Remedy = fmt.Sprintf("`deltaledger holds %s` lists all %d", schema.ShellQuote(table.String()), len(reasons))
	}
	return f
}

// Release is the command that ends a hold or a pin.
func (o *Order) Release() string {
	command := "deltaledger release"
	if o.Account != "" {
		command += " " + schema.ShellQuote(o.Tables)
	}
	if o.Name != "" {
		command += " --name " + schema.ShellQuote(o.Name)
	}
	return command
}

// Forbids says why a command may not delete from a table, or with handOff may not give its
// plan to another engine, and what would allow it. It returns the empty string if it may.
func (o *Orders) Forbids(table address.Table, handOff bool) string {
	if app := o.App(table.Account); app != nil && app.Exclude.Match(table) {
		return "the app's VACUUM_EXCLUDE matches this table; take it out of that setting"
	}
	if mode := o.Policy.Mode(table); mode == schema.DryRun || mode == schema.Publish && !handOff {
		return fmt.Sprintf("the policy sets this table's mode to %s; change that rule (`deltaledger policy show %s` finds it)", mode, schema.ShellQuote(table.String()))
	}
	return ""
}

// ChangedSince reports whether an order has been given since before that may protect more of those tables.
func (o *Orders) ChangedSince(before *Orders, tables []address.Table) bool {
	if o.Lost() != "" || before.identity.ID != "" && o.identity.ID != before.identity.ID || len(o.All) < len(before.All) {
		return true
	}
	return slices.ContainsFunc(o.All[len(before.All):], func(order *Order) bool {
		return order.Kind == schema.PolicyOrder || order.Kind == schema.SettingsOrder ||
			order.Kind != schema.ReleaseOrder && slices.ContainsFunc(tables, order.Covers)
	})
}

// Orphaned returns, as an order, the hold or the pins that a table's totals know of and
// these orders do not: those of format 1, and those of orders that were lost.
func (o *Orders) Orphaned(t schema.Totals, now time.Time) *schema.Order {
	missing := func(id string) bool {
		return !slices.ContainsFunc(o.All, func(order *Order) bool { return order.ID == id })
	}
	if !t.Hold.Active(now) && t.Pins == "" || !slices.ContainsFunc(strings.Split(t.Hold.Orders, " "), missing) {
		return nil
	}
	order := &schema.Order{Kind: schema.HoldOrder, By: "(not recorded)", Account: t.Account, Tables: t.Table, TableID: t.Delta.ID}
	if t.Hold.Active(now) {
		order.Reason, order.Until = t.Hold.Reason, t.Hold.Until
	}
	if t.Pins != "" {
		order.Reason, order.Until = strings.TrimPrefix(order.Reason+"; its pins were lost, and must be given again", "; "), time.Time{}
	}
	order.ID = hash(fmt.Sprint(t.Account, t.Table, order.Reason, order.Until.Unix(), t.Hold.Orders))
	return order
}

func (o *Orders) add(stored schema.Order) error {
	order, err := &Order{Order: stored, firstAt: stored.At}, error(nil)
	for _, earlier := range o.All {
		if len(stored.Ends) > 0 && slices.Contains(stored.Ends, earlier.ID) && earlier.EndedAt.IsZero() {
			earlier.EndedAt, earlier.EndedBy = stored.At, stored.By
			order.firstAt, order.tableIDs = classify.Earliest(order.firstAt, earlier.firstAt), slices.Concat(order.tableIDs, earlier.tableIDs)
		}
	}
	order.tableIDs = order.tableIDs.With(stored.TableID)
	switch o.All = append(o.All, order); {
	case stored.Kind == schema.PolicyOrder:
		o.PolicyOrder = order
	case stored.Kind == schema.SettingsOrder:
		app := &App{Order: order}
		app.Vacuum, err = settings.VacuumOf(stored.App)
		o.apps[stored.Account] = app
	case stored.Kind == schema.ReleaseOrder:
	case stored.Kind != schema.HoldOrder && !stored.Kind.IsPin():
		err = errors.New("unknown kind")
	case stored.Account == "":
		order.globs, err = settings.ParseGlobs(stored.Tables, settings.ParseStrictGlob)
		o.byGlob = append(o.byGlob, order)
	default:
		table := address.Of(stored.Account, stored.Tables)
		o.byTable[table] = append(o.byTable[table], order)
	}
	return err
}
