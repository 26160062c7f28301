package scan

import (
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/settings"
)

func (s *scanner) vacuumCommand(table *inspected, flags ...string) string {
	name := table.Table
	if s.local() { // which has no container, so one has to be filled in
		name = path.Join("CONTAINER", name)
	} else if len(s.Settings.Lake) > 1 { // where a bare name may fit several accounts
		name = s.url(s.at(table.prefix))
	}
	if s.Retain != nil { // so that the vacuum judges as the scan did
		flags = append(flags, "--retain", settings.FormatDuration(*s.Retain), "--no-retention-check")
	}
	return strings.Join(append([]string{"deltaledger vacuum", schema.ShellQuote(name)}, flags...), " ")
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
	return "rm -r " + schema.ShellQuote("/"+at.Path)
}

// url escapes the path, so that azcopy takes no character of it for a wildcard.
func (s *scanner) url(table address.Table) string {
	endpoint := "https://" + table.Account + ".blob.core.windows.net"
	if i := slices.IndexFunc(s.Settings.Lake, func(account auth.Account) bool { return account.Name == table.Account }); i >= 0 {
		endpoint = s.Settings.Lake[i].Endpoint
	}
	return endpoint + "/" + strings.ReplaceAll(url.PathEscape(table.String()), "%2F", "/")
}
