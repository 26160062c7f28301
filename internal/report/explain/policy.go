package explain

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

// Value is one key of a rule, spelled as in a policy file.
type Value struct {
	Key, Value string
	From       string `json:",omitzero"`
}

func valuesOf(s schema.VacuumSettings) []Value {
	orphans, files, bytes := "delete", "none", "none"
	if s.KeepOrphans {
		orphans = "keep"
	}
	if s.MaxFiles > 0 {
		files = strconv.FormatInt(s.MaxFiles, 10)
	}
	if s.MaxBytes > 0 {
		bytes = strconv.FormatInt(s.MaxBytes, 10)
	}
	return []Value{
		{Key: "owner", Value: cmp.Or(s.Owner, "none")}, {Key: "mode", Value: string(s.Mode)},
		{Key: "minRetention", Value: settings.FormatDuration(s.Floor)}, {Key: "orphanGrace", Value: settings.FormatDuration(s.Grace)},
		{Key: "orphans", Value: orphans}, {Key: "maxDeleteFilesPerDay", Value: files}, {Key: "maxDeleteBytesPerDay", Value: bytes},
	}
}

// Difference is one value that a new policy changes for a table.
type Difference struct {
	Account, Table, Key, Before, After string
}

// Differences compares what is in force on a table before and after.
func Differences(change engine.Change) (differences []Difference) {
	command := map[schema.Mode]string{schema.DryRun: "refused", schema.Publish: "inventory only", schema.Delete: "may delete"}
	old := append(valuesOf(change.Before), Value{Value: command[change.RuleBefore]})
	for i, value := range append(valuesOf(change.After), Value{Key: "vacuum command", Value: command[change.RuleAfter]}) {
		if value.Value != old[i].Value {
			differences = append(differences, Difference{change.Table.Account, change.Table.String(), value.Key, old[i].Value, value.Value})
		}
	}
	return differences
}

// InForce is what applies to a table's vacuum. A limit of 0 is none.
type InForce struct {
	Account, Table, Owner                      string
	VacuumMode                                 schema.Mode
	RetentionHours, OrphanGraceHours           float64
	Orphans                                    string
	MaxDeleteFilesPerDay, MaxDeleteBytesPerDay int64
	Sources                                    []Value
}

// InForceOn credits each value to the last source that changed it. The mode goes to the
// last that asks for it, since a rule or an exclusion also binds the vacuum command.
func InForceOn(table address.Table, sources []settings.Source, result schema.VacuumSettings) InForce {
	s := sources[0].Settings
	values := valuesOf(s)
	for i, source := range sources {
		s = s.Tighten(source.Settings)
		for k, value := range valuesOf(s) {
			if i == 0 || value.Value != values[k].Value || value.Key == "mode" && source.Settings.Mode == s.Mode {
				values[k].Value, values[k].From = value.Value, source.From
			}
		}
	}
	f := InForce{
		Account: table.Account, Table: table.String(), Owner: result.Owner, VacuumMode: result.Mode, RetentionHours: result.Floor.Hours(),
		OrphanGraceHours: result.Grace.Hours(), MaxDeleteFilesPerDay: result.MaxFiles, MaxDeleteBytesPerDay: result.MaxBytes, Sources: values,
	}
	for k, value := range values {
		if value.Key == "orphans" {
			f.Orphans = value.Value
		}
		if value == (Value{value.Key, valuesOf(schema.VacuumSettings{})[k].Value, sources[0].From}) && value.Value != "0d" {
			values[k].From = "no rule sets it"
		}
	}
	return f
}

// Rule is a rule of the policy, in the form that a policy file takes.
type Rule struct {
	Tables               []string    `json:"tables"`
	Except               []string    `json:"except,omitzero"`
	Owner                string      `json:"owner,omitzero"`
	MinRetention         string      `json:"minRetention,omitzero"`
	OrphanGrace          string      `json:"orphanGrace,omitzero"`
	Mode                 schema.Mode `json:"mode,omitzero"`
	Orphans              string      `json:"orphans,omitzero"`
	MaxDeleteFilesPerDay int64       `json:"maxDeleteFilesPerDay,omitzero"`
	MaxDeleteBytesPerDay int64       `json:"maxDeleteBytesPerDay,omitzero"`
}

// Rules spells a policy out.
func Rules(policy settings.Policy) []Rule {
	rules := make([]Rule, len(policy))
	for i, from := range policy {
		s, rule := from.Settings, &rules[i]
		*rule = Rule{Owner: s.Owner, Mode: s.Mode, MaxDeleteFilesPerDay: s.MaxFiles, MaxDeleteBytesPerDay: s.MaxBytes}
		for _, glob := range from.Tables {
			rule.Tables = append(rule.Tables, glob.Text)
		}
		for _, glob := range from.Except {
			rule.Except = append(rule.Except, glob.Text)
		}
		if s.Floor > 0 {
			rule.MinRetention = settings.FormatDuration(s.Floor)
		}
		if s.Grace > 0 {
			rule.OrphanGrace = settings.FormatDuration(s.Grace)
		}
		if s.KeepOrphans {
			rule.Orphans = "keep"
		}
	}
	return rules
}

// Revision is a change to the policy, or to the settings of an account's app.
type Revision struct {
	At      time.Time
	By      string
	Kind    schema.OrderKind
	Account string `json:",omitzero"`
	// Changes are the rules or settings that went, behind a "-", and those that came, behind a "+".
	Changes []string
	Policy  string `json:",omitzero"`
}

// Revisions returns them all, newest first.
func Revisions(orders *ledger.Orders) (revisions []Revision) {
	last := map[string][]string{}
	for _, order := range orders.All {
		var lines []string
		switch order.Kind {
		case schema.PolicyOrder:
			policy, _ := settings.ParsePolicy(order.Policy) // it was checked when it was applied
			for _, rule := range Rules(policy) {
				text, _ := json.Marshal(rule) // strings and numbers cannot fail
				lines = append(lines, string(text))
			}
		case schema.SettingsOrder:
			lines = AppSettings(order.App)
		default:
			continue
		}
		revision := Revision{At: order.At, By: order.By, Kind: order.Kind, Account: order.Account, Policy: string(order.Policy)}
		for _, line := range last[order.Account] {
			if !slices.Contains(lines, line) {
				revision.Changes = append(revision.Changes, "- "+line)
			}
		}
		for _, line := range lines {
			if !slices.Contains(last[order.Account], line) {
				revision.Changes = append(revision.Changes, "+ "+line)
			}
		}
		revisions, last[order.Account] = append(revisions, revision), lines
	}
	slices.Reverse(revisions)
	return revisions
}

// AppSettings spells out what an app has published, as NAME=value.
func AppSettings(app schema.AppSettings) []string {
	d := settings.FormatDuration
	return slices.DeleteFunc([]string{
		"VACUUM_MODE=" + string(app.Mode), "VACUUM_MIN_RETENTION=" + d(app.Floor), "VACUUM_ORPHAN_GRACE=" + d(app.Grace), "VACUUM_INTERVAL=" + d(app.Interval),
		"VACUUM_INCLUDE=" + app.Include, "VACUUM_EXCLUDE=" + app.Exclude, "DISCOVER_PREFIXES=" + app.Discover, "RELIST_INTERVAL=" + d(app.RelistInterval),
		"HISTORY_RETENTION=" + d(app.HistoryRetention), "AUDIT_RETENTION=" + d(app.AuditRetention),
		"VACUUM_SEARCH=" + app.Search, "STREAM_GRACE=" + app.StreamGrace,
	}, func(setting string) bool { return strings.HasSuffix(setting, "=") })
}
