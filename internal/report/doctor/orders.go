package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
)

// orders reports what the app really goes by, which need not be this shell's settings.
func (v *visit) orders(ctx context.Context) {
	orders, err := v.Ledger.Orders(ctx)
	if err != nil {
		return // the check of the ledger has said why
	}
	if lost := orders.Lost(); lost != "" {
		v.note(Problem, "orders", lost, "")
	}
	known := make([]address.Table, len(v.rows))
	for i, row := range v.rows {
		known[i] = address.Of(row.Account, row.Table)
	}
	unmatched := func(subject string, globs settings.Globs) {
		for _, pattern := range globs.Unmatched(known) {
			v.note(Warning, subject, pattern+" matches no known table", "compare it with the names that `deltaledger drift` shows")
		}
	}
	scope := func(subject string, s settings.Vacuum, discover bool) {
		unmatched(subject+" VACUUM_INCLUDE", s.Include)
		unmatched(subject+" VACUUM_EXCLUDE", s.Exclude)
		if s.VacuumSettings.Mode == schema.Delete && !s.Search && !discover {
			v.note(Warning, subject, "the mode is delete without VACUUM_SEARCH or DISCOVER_PREFIXES, so a shallow clone that never commits stays unknown, and can lose its files",
				"take out VACUUM_SEARCH=false")
		}
	}
	hasApp := false
	for _, account := range v.Lake.Names() {
		subject, app := "app "+account, orders.App(account)
		if app == nil {
			v.note(OK, subject, "no app has published its settings, so commands go by their own", "")
			continue
		}
		inScope := 0
		hasApp = true
		for _, table := range known {
			if table.Account == account && orders.Policy.Apply(table, app.VacuumFor(table)).Mode != schema.DryRun {
				inScope++
			}
		}
		v.note(OK, subject, fmt.Sprintf("%s since %s; tables that are not in dry run: %d",
			strings.Join(explain.AppSettings(app.Order.App), " "), classify.Moment(app.Order.At), inScope), "")
		v.minutes(subject, "VACUUM_MIN_RETENTION", app.VacuumSettings.Floor)
		v.minutes(subject, "VACUUM_ORPHAN_GRACE", app.VacuumSettings.Grace)
		v.minutes(subject, "STREAM_GRACE", app.StreamGrace)
		v.minutes(subject, "HISTORY_RETENTION", app.Order.App.HistoryRetention)
		v.minutes(subject, "AUDIT_RETENTION", app.Order.App.AuditRetention)
		scope(subject, app.Vacuum, app.Order.App.Discover != "")
	}
	// Where there is an app, it is the one that searches.
	scope("settings", v.Settings.Vacuum, len(v.Settings.Discover) > 0 || hasApp)
	for _, rule := range orders.Policy {
		unmatched(fmt.Sprintf("policy, line %d", rule.Line), rule.Tables)
	}
	for _, order := range orders.All {
		if order.Account == "" && order.Active(v.Now()) {
			globs, _ := settings.ParseGlobs(order.Tables, settings.ParseStrictGlob) // it was checked when it was given
			unmatched("hold "+order.Name, globs)
		}
	}
}

// minutes warns of a retention that may have been meant as months. The app does not publish how it was written.
func (v *visit) minutes(subject, name string, d time.Duration) {
	if d > 0 && d < 2*time.Hour && d%time.Minute == 0 && d != time.Hour {
		v.note(Warning, subject, fmt.Sprintf("%s is %d minutes", name, d/time.Minute), "if months were meant, write them in days, such as 183d")
	}
}
