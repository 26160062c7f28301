package scan

import (
	"regexp"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
)

// destination finds where a redirect leads, under each name that writers have given that. The
// redirect's spec is JSON, and often a string of JSON inside JSON.
var destination = regexp.MustCompile(`(?i)"(?:destPath|redirectDest|tablePath|location)\\*"\s*:\s*\\*"([^"\\]+)`)

// redirectsElsewhere is false at the new place, whose log may carry the same redirect.
func redirectsElsewhere(metadata *delta.Metadata, table address.Table) bool {
	if metadata.Redirect() == nil {
		return false
	}
	for key, value := range metadata.Properties {
		if !strings.HasPrefix(strings.ToLower(key), "delta.redirect") {
			continue
		}
		if match := destination.FindStringSubmatch(value); match != nil && isAt(table, match[1]) {
			return false
		}
	}
	return true
}

func isAt(table address.Table, location string) bool {
	if table.Account == "" {
		return strings.Trim(strings.TrimPrefix(location, "file:"), "/") == table.Path
	}
	at, err := address.Parse(location)
	return err == nil && at == table
}
