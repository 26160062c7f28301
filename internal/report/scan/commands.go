package scan

import (
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
)

// argument names a folder for a command.
func (s *scanner) argument(folder address.Table) string {
	switch {
	case s.local() && filepath.VolumeName(folder.Path) != "": // on Windows
		return schema.ShellQuote(folder.Path)
	case s.local():
		return schema.ShellQuote("/" + folder.Path)
	case len(s.Settings.Lake) > 1: // where a bare name may fit several accounts
		return schema.ShellQuote(s.url(folder))
	}
	return schema.ShellQuote(folder.String())
}

func (s *scanner) vacuumCommand(table *inspected, flags ...string) string {
	if s.Retain != nil { // so that the vacuum judges as the scan did
		flags = append(flags, "--retain", settings.FormatDuration(*s.Retain), "--no-retention-check")
	}
	return strings.Join(append([]string{"deltaledger vacuum", s.argument(s.at(table.prefix))}, flags...), " ")
}

// sparkVacuum is for a folder on this machine. Spark ignores RETAIN, so a what-if has to set the table's property.
func (s *scanner) sparkVacuum(table *inspected) string {
	at := s.at(table.prefix)
	statement := "VACUUM " + at.SQL() + ";"
	if s.Retain != nil {
		return at.SetProperty("delta.deletedFileRetentionDuration", fmt.Sprintf("interval %.0f hours", math.Ceil(s.Retain.Hours()))) + " " + statement
	}
	return statement
}

// hint says how to use the vacuum commands, if that needs saying.
func (s *scanner) hint(savings []Saving) string {
	today := slices.DeleteFunc(slices.Clone(savings), func(saving Saving) bool { return saving.Kind.NeedsDecision() })
	switch {
	case s.local() && len(today) > 0:
		return "On Azure, `deltaledger vacuum` takes today's savings itself. For a local folder, the commands are for Spark and delta-rs"
	case len(today) < 2 || s.Retain != nil:
		return ""
	}
	plan := "deltaledger plan " + s.argument(s.root.Table)
	if slices.ContainsFunc(today, func(saving Saving) bool { return saving.Kind == Log }) {
		plan += " --logs"
	}
	return "To take all of today's savings at once, run `" + plan + " --out plan.jsonl`, and then `deltaledger apply plan.jsonl`"
}

// deleteCommand removes a whole table, which deltaledger never does itself.
func (s *scanner) deleteCommand(table *inspected) string {
	at := s.at(table.prefix)
	switch {
	case s.Names.Name(at).Managed:
		parts := strings.Split(strings.ReplaceAll(table.Name, "`", "``"), ".")
		return "DROP TABLE `" + strings.Join(parts, "`.`") + "`;"
	case !s.local():
		return "azcopy remove " + schema.ShellQuote(s.url(at)) + " --recursive"
	case filepath.VolumeName(at.Path) != "": // on Windows
		return "Remove-Item -Recurse -LiteralPath '" + strings.ReplaceAll(at.Path, "'", "''") + "'"
	}
	return "rm -r " + s.argument(at)
}

// url escapes the path, so that azcopy takes no character of it for a wildcard.
func (s *scanner) url(table address.Table) string {
	endpoint := "https://" + table.Account + ".blob.core.windows.net"
	if i := slices.IndexFunc(s.Settings.Lake, func(account auth.Account) bool { return account.Name == table.Account }); i >= 0 {
		endpoint = s.Settings.Lake[i].Endpoint
	}
	return endpoint + "/" + strings.ReplaceAll(url.PathEscape(table.String()), "%2F", "/")
}
