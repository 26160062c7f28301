package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Vacuum is the settings that decide what is deleted, and when.
type Vacuum struct {
	VacuumSettings   schema.VacuumSettings
	Include, Exclude Globs
	Cleanup          schema.Cleanup
	Guards

	unset struct{ floor, grace, streamGrace bool }
}

// Guards are the protections that need no set-up.
type Guards struct {
	// Search means that a container is searched for clones and streams before a delete.
	Search bool
	// StreamGrace is how long after its last batch a stream keeps files without a pin.
	StreamGrace time.Duration
}

func (p *parser) guards(search, streamGrace string) Guards {
	return Guards{Search: p.truth("VACUUM_SEARCH", search, true), StreamGrace: p.retention("STREAM_GRACE", streamGrace, "30d", 0)}
}

func (p *parser) vacuum(t Text) Vacuum {
	v := Vacuum{
		VacuumSettings: schema.VacuumSettings{
			Mode:     schema.Mode(cmp.Or(strings.ToLower(strings.TrimSpace(t.Mode)), string(schema.DryRun))),
			Floor:    p.retention("VACUUM_MIN_RETENTION", t.MinRetention, "168h", 0),
			Grace:    p.retention("VACUUM_ORPHAN_GRACE", t.OrphanGrace, "168h", 0),
			Interval: p.duration("VACUUM_INTERVAL", t.VacuumInterval, "1h", 0),
			HasTopic: strings.HasPrefix(strings.TrimSpace(t.TopicEndpoint), "https://"),
		},
		Include: p.globs("VACUUM_INCLUDE", t.Include, false),
		Exclude: p.globs("VACUUM_EXCLUDE", t.Exclude, true),
		Cleanup: schema.Cleanup{Logs: p.truth("VACUUM_LOGS", t.Logs, false), Folders: p.truth("VACUUM_FOLDERS", t.Folders, false)},
		Guards:  p.guards(t.Search, t.StreamGrace),
	}
	v.unset.streamGrace = strings.TrimSpace(t.StreamGrace) == ""
	v.unset.floor, v.unset.grace = strings.TrimSpace(t.MinRetention) == "", strings.TrimSpace(t.OrphanGrace) == ""
	if !slices.Contains(schema.Modes, v.VacuumSettings.Mode) {
		p.fail("VACUUM_MODE", t.Mode, "use dry-run, delete or publish")
	}
	return v
}

func (p *parser) globs(name, text string, covering bool) Globs {
	globs, err := ParseGlobs(text, func(item string) (Glob, error) { return ParseGlob(item, covering) })
	if err != nil {
		p.err = cmp.Or(p.err, fmt.Errorf("%s is %w", name, err))
	}
	return globs
}

// VacuumFor gives a table outside the scope a dry run.
func (s *Vacuum) VacuumFor(table address.Table) schema.VacuumSettings {
	settings := s.VacuumSettings
	settings.Excluded = s.Exclude.Match(table)
	if notIncluded := len(s.Include) > 0 && !s.Include.Match(table); settings.Excluded || notIncluded {
		settings.Mode = schema.DryRun
	}
	return settings
}

// ForRun returns the app's settings as they apply to one run of a command. A floor or a
// grace that the command is given wins. One that it is not is never below the default.
func (s *Vacuum) ForRun(app schema.VacuumSettings) schema.VacuumSettings {
	run := app
	run.Floor, run.Grace = s.VacuumSettings.Floor, s.VacuumSettings.Grace
	if s.unset.floor {
		run.Floor = max(run.Floor, app.Floor)
	}
	if s.unset.grace {
		run.Grace = max(run.Grace, app.Grace)
	}
	return run
}

// StreamGraceForRun is ForRun for STREAM_GRACE.
func (s *Vacuum) StreamGraceForRun(app time.Duration) time.Duration {
	if s.unset.streamGrace {
		return max(s.StreamGrace, app)
	}
	return s.StreamGrace
}

// Published is what an app stores of its settings, for commands to obey.
func (s *Settings) Published() schema.AppSettings {
	prefixes := make([]string, len(s.Discover))
	for i, prefix := range s.Discover {
		prefixes[i] = prefix.Account + ":" + prefix.String()
	}
	return schema.AppSettings{
		VacuumSettings: s.VacuumSettings, Include: s.Include.String(), Exclude: s.Exclude.String(), Discover: strings.Join(prefixes, ","),
		RelistInterval: s.RelistInterval, HistoryRetention: s.HistoryRetention, AuditRetention: s.AuditRetention,
		Search: strconv.FormatBool(s.Search), StreamGrace: FormatDuration(s.StreamGrace),
	}
}

// VacuumOf is the inverse of Published, for the vacuum's part.
func VacuumOf(app schema.AppSettings) (Vacuum, error) {
	p := new(parser)
	v := Vacuum{VacuumSettings: app.VacuumSettings, Include: p.globs("VACUUM_INCLUDE", app.Include, false), Exclude: p.globs("VACUUM_EXCLUDE", app.Exclude, true)}
	v.Guards = p.guards(app.Search, app.StreamGrace)
	return v, p.err
}
