package schema

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Mode is what the automatic vacuum does.
type Mode string

// The modes.
const (
	DryRun  Mode = "dry-run"
	Publish Mode = "publish"
	Delete  Mode = "delete"
)

// Modes lists them, the most protective first.
var Modes = []Mode{DryRun, Publish, Delete}

// VacuumSettings are what the settings and the policy ask of one table's vacuum.
type VacuumSettings struct {
	Mode     Mode          `stored:"Mode"`
	Floor    time.Duration `stored:"Floor"`
	Grace    time.Duration `stored:"Grace"`
	Interval time.Duration `stored:"Interval"`
	// HasTopic means that the app could publish.
	HasTopic bool `stored:"HasTopic"`
	// Excluded means that VACUUM_EXCLUDE matches the table.
	Excluded bool `stored:"Excluded"`
	// The rest comes only from the policy. The limits are for any 24 hours, and 0 is none.
	Owner       string `stored:"Owner"`
	KeepOrphans bool   `stored:"KeepOrphans"`
	MaxFiles    int64  `stored:"MaxFiles"`
	MaxBytes    int64  `stored:"MaxBytes"`
}

// Tighten takes the more protective of each value. The rule's owner wins.
func (s VacuumSettings) Tighten(rule VacuumSettings) VacuumSettings {
	lower := func(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	if rule.Mode != "" && slices.Index(Modes, rule.Mode) < slices.Index(Modes, s.Mode) {
		if s.Mode = rule.Mode; !s.HasTopic {
			s.Mode = DryRun
		}
	}
	s.Floor, s.Grace, s.Owner = max(s.Floor, rule.Floor), max(s.Grace, rule.Grace), cmp.Or(rule.Owner, s.Owner)
	s.KeepOrphans, s.MaxFiles, s.MaxBytes = s.KeepOrphans || rule.KeepOrphans, lower(s.MaxFiles, rule.MaxFiles), lower(s.MaxBytes, rule.MaxBytes)
	return s
}

// Limited reports whether there is a daily limit.
func (s VacuumSettings) Limited() bool { return s.MaxFiles > 0 || s.MaxBytes > 0 }

// Periods is how long the table's files wait.
func (t Totals) Periods() classify.Periods { return t.PeriodsUnder(t.VacuumSettings) }

// PeriodsUnder is how long they would wait under other settings.
func (t Totals) PeriodsUnder(s VacuumSettings) classify.Periods {
	return classify.Periods{Retention: max(t.Delta.Retention, s.Floor), Grace: s.Grace}
}

// AppSettings are the settings that an app has published, for commands to obey.
type AppSettings struct {
	VacuumSettings
	Include          string        `stored:"Include"`
	Exclude          string        `stored:"Exclude"`
	Discover         string        `stored:"Discover"`
	RelistInterval   time.Duration `stored:"RelistInterval"`
	HistoryRetention time.Duration `stored:"HistoryRetention"`
	AuditRetention   time.Duration `stored:"AuditRetention"`
	// These are text, so that what an earlier release left empty takes the default.
	Search      string `stored:"Search"`
	StreamGrace string `stored:"StreamGrace"`
}

// OrderKind is what an [Order] is.
type OrderKind string

// The kinds of order. The three after a hold are pins.
const (
	HoldOrder     OrderKind = "hold"
	VersionPin    OrderKind = "version"
	ReaderPin     OrderKind = "reader"
	StreamPin     OrderKind = "stream"
	ReleaseOrder  OrderKind = "release"
	PolicyOrder   OrderKind = "policy"
	SettingsOrder OrderKind = "settings"
)

// IsPin reports whether an order of this kind keeps some files, and lets the rest go.
func (k OrderKind) IsPin() bool { return k == VersionPin || k == ReaderPin || k == StreamPin }

// Order is something that a person, or the app, has told the product. It is never changed.
type Order struct {
	ID   string    `stored:"ID"`
	Kind OrderKind `stored:"Kind"`
	By   string    `stored:"By"`
	At   time.Time `stored:"At"`
	// Ends are the IDs of the holds and pins that it releases or replaces.
	Ends []string `stored:"Ends"`

	// Tables is one table's container/path in Account, or without an account a list of globs.
	Account string    `stored:"Account"`
	Tables  string    `stored:"Tables"`
	Name    string    `stored:"Name"`
	Reason  string    `stored:"Reason"`
	Until   time.Time `stored:"Until"` // zero for no end

	// TableID is the id in that table's log, by which it is known again after a move.
	TableID string `stored:"TableID"`

	// A pin is of a Version, or of none if that is -1. That of one version, or of none, has a list of its files in Chunks rows.
	// That of a stream has its checkpoint folder.
	Version       int64  `stored:"Version"`
	Chunks        int64  `stored:"Chunks"`
	StreamAccount string `stored:"StreamAccount"`
	Stream        string `stored:"Stream"`

	Policy []byte      `stored:"Policy"`
	App    AppSettings `stored:"App"`
}

// Identity is the row that makes the orders whole. The other tables carry a copy, of which only the ID counts.
type Identity struct {
	ID string `stored:"ID"`
	// Count is how many orders there must be, and Last the number of the newest.
	Count int64 `stored:"Count"`
	Last  int64 `stored:"Last"`
	// Lost means that orders went missing, and no policy has been applied since.
	Lost bool `stored:"Lost"`
}

// StreamState is what was last read from a pinned stream's checkpoint.
type StreamState struct {
	Version int64 `stored:"Version"`
	// MovedAt is when its last batch finished.
	MovedAt time.Time `stored:"MovedAt"`
	// Failure is why the last reading failed, so that Version is from an earlier one.
	Failure string `stored:"Failure"`
}

// Hold is the totals' copy of the holds on a table.
type Hold struct {
	Reason string    `stored:"Reason"`
	Until  time.Time `stored:"Until"` // when the last of them ends; zero for never
	// Remedy says how they are ended.
	Remedy string `stored:"Remedy"`
	// Orders are the IDs of the holds and pins in force, by which their loss is noticed.
	Orders string `stored:"Orders"`
}

// Active reports whether the hold applies at now.
func (h Hold) Active(now time.Time) bool {
	return h.Reason != "" && (h.Until.IsZero() || now.Before(h.Until))
}

func (h Hold) String() string {
	until := ""
	if !h.Until.IsZero() {
		until = " until " + classify.Moment(h.Until)
	}
	return fmt.Sprintf("on hold%s: %s; %s", until, h.Reason, cmp.Or(h.Remedy, "`deltaledger release` ends the hold"))
}

// InForce is all that the orders and the settings say of one table.
type InForce struct {
	Settings VacuumSettings
	Hold     Hold
	Pins     string
	Lost     string
}

// String changes whenever anything in force does.
func (f InForce) String() string {
	return fmt.Sprintf("%s %v %v %v %08x", f.Settings.Mode, f.Settings.Floor, f.Settings.Grace, f.Settings.Interval,
		crc32.ChecksumIEEE(fmt.Appendf(nil, "%+v %q %q %q %q", f.Settings, f.Hold.Reason, f.Hold.Remedy, f.Pins, f.Lost)))
}

// InForce returns the totals' copy of it.
func (t Totals) InForce() InForce { return InForce{t.VacuumSettings, t.Hold, t.Pins, t.OrdersLost} }
