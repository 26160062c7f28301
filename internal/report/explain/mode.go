package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// restraint is a setting or a rule that keeps the app from deleting, and what lifts it.
type restraint struct{ cause, remedy string }

func restraintsOfSettings(orders *ledger.Orders, table address.Table) (found []restraint) {
	app := orders.App(table.Account)
	if app == nil {
		return []restraint{{"the app has not run on this account yet", "run it with `VACUUM_MODE=delete`"}}
	}
	if mode := app.VacuumSettings.Mode; mode != schema.Delete {
		found = append(found, restraint{"`VACUUM_MODE` is " + string(mode), "set `VACUUM_MODE=delete`"})
	}
	if len(app.Include) > 0 && !app.Include.Match(table) {
		found = append(found, restraint{"`VACUUM_INCLUDE` does not match", "widen `VACUUM_INCLUDE`"})
	}
	if app.Exclude.Match(table) {
		found = append(found, restraint{"`VACUUM_EXCLUDE` matches", "narrow `VACUUM_EXCLUDE`"})
	}
	return found
}

func restraintsOfPolicy(orders *ledger.Orders, table address.Table) (found []restraint) {
	for i, rule := range orders.Policy {
		if setsRestrainingMode(rule) && rule.Covers(table) {
			found = append(found, restraint{
				fmt.Sprintf("the policy's rule %d says so", i+1), fmt.Sprintf("change rule %d (`deltaledger policy show` prints it)", i+1),
			})
		}
	}
	return found
}

func because(restraints []restraint) string {
	if len(restraints) == 0 {
		return "until the app's next job applies the latest settings and policy"
	}
	var causes, remedies []string
	for _, r := range restraints {
		causes, remedies = append(causes, r.cause), append(remedies, r.remedy)
	}
	return "because " + strings.Join(causes, " and ") + ". To let the app delete, " + strings.Join(remedies, " and ")
}

var modeNames = map[string]string{string(schema.DryRun): "dry run", string(schema.Publish): "publish mode"}

// AutomaticVacuum says whether the app deletes a table's files today, and if not, why not.
func AutomaticVacuum(orders *ledger.Orders, row ledger.Row) string {
	switch table := row.Address(); {
	case row.VacuumMode == "":
		return ""
	case row.Status == schema.StatusDropped:
		return "Nothing is deleted from a dropped table"
	case row.VacuumMode != string(schema.Delete):
		restraints := append(restraintsOfSettings(orders, table), restraintsOfPolicy(orders, table)...)
		text := "The app deletes nothing here. The table is in " + modeNames[row.VacuumMode] + ", " + because(restraints)
		if row.Status == schema.StatusBlocked {
			text += ". Even then, it waits while the table is blocked"
		}
		return text
	case row.Status != schema.StatusOK:
		return "The app deletes nothing here while the table is " + row.Status
	}
	return "The app deletes this table's files as they become reclaimable"
}

// AutomaticVacuums is [AutomaticVacuum] for many tables: a sentence for each cause, with the number of its tables.
func AutomaticVacuums(orders *ledger.Orders, rows []ledger.Row) (sentences []string) {
	var vacuumed int64
	restrained, restrains := map[string]int64{}, policyRestrains(orders, len(rows))
	for _, row := range rows {
		switch {
		case row.VacuumMode == "" || row.Status == schema.StatusDropped:
		case row.VacuumMode != string(schema.Delete):
			restraints := restraintsOfSettings(orders, row.Address())
			if len(restraints) == 0 && restrains(row.Address()) {
				restraints = []restraint{{"the policy says so", "change its rule (`deltaledger policy show` prints them)"}}
			}
			restrained[modeNames[row.VacuumMode]+", "+because(restraints)]++
		case row.Status == schema.StatusOK:
			vacuumed++
		}
	}
	for why, tables := range restrained {
		sentences = append(sentences, "The app deletes nothing in "+format.Count(tables, "table")+": "+why)
	}
	if slices.Sort(sentences); vacuumed > 0 {
		sentences = slices.Insert(sentences, 0, "The app vacuums "+format.Count(vacuumed, "table")+" automatically")
	}
	return sentences
}

// policyRestrains tells the tables that a rule keeps from deleting. Where there are too many
// rules and tables to match, it blames the policy for every table that the settings do not explain.
func policyRestrains(orders *ledger.Orders, tables int) func(address.Table) bool {
	const mostMatches = 1_000_000
	rules := slices.DeleteFunc(slices.Clone(orders.Policy), func(rule settings.Rule) bool { return !setsRestrainingMode(rule) })
	return func(table address.Table) bool {
		return len(rules)*tables > mostMatches || slices.ContainsFunc(rules, func(rule settings.Rule) bool { return rule.Covers(table) })
	}
}

func setsRestrainingMode(rule settings.Rule) bool {
	return rule.Settings.Mode != "" && rule.Settings.Mode != schema.Delete
}

// Reclaim gives the command that deletes what is reclaimable in a table, unless that would be refused.
func Reclaim(orders *ledger.Orders, row ledger.Row) string {
	if row.Status != schema.StatusOK || row.ReclaimableFiles+row.ExpiredLogFiles == 0 || orders.Forbids(row.Address(), false) != "" {
		return ""
	}
	return fmt.Sprintf("To reclaim %s now, run `deltaledger vacuum %s%s`", reclaimed(row), schema.ShellQuote(row.Table), logsFlag(row))
}

func reclaimed(row ledger.Row) string {
	var parts []string
	if row.ReclaimableFiles > 0 {
		parts = append(parts, format.Size(row.ReclaimableBytes))
	}
	if row.ExpiredLogFiles > 0 {
		parts = append(parts, format.Size(row.ExpiredLogBytes)+" of expired log files")
	}
	return strings.Join(parts, " and ")
}

func logsFlag(row ledger.Row) string {
	if row.ExpiredLogFiles == 0 {
		return ""
	}
	return " --logs"
}

// ReclaimMany is [Reclaim] for the container of the first table in which a command may delete something.
func ReclaimMany(orders *ledger.Orders, rows []ledger.Row) string {
	i := slices.IndexFunc(rows, func(row ledger.Row) bool { return row.ReclaimableFiles > 0 && Reclaim(orders, row) != "" })
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("To reclaim now, `deltaledger plan %s --out plan.jsonl` lists a container's files and `deltaledger apply plan.jsonl` deletes them",
		schema.ShellQuote(rows[i].Address().Container))
}
