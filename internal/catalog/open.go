package catalog

import (
	"errors"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// Place is where a catalog is. At most one field is set, and the zero value is no catalog.
type Place struct {
	// Server is the base of a Unity Catalog's API.
	Server string
	// Local is a file on this machine, and Blob one in the lake.
	Local string
	Blob  address.Table
}

const apiPath = "/api/2.1/unity-catalog"

// ParsePlace reads the setting CATALOG. Its errors never quote the text, which may hold a secret.
func ParsePlace(text string, lake []auth.Account) (Place, error) {
	text = strings.TrimSpace(text)
	host, _, _ := strings.Cut(text, "/")
	if isDatabricks(host) {
		text = "https://" + text
	}
	switch {
	case text == "":
		return Place{}, nil
	case strings.HasPrefix(text, "file://"):
		return Place{Local: strings.TrimPrefix(text, "file://")}, nil
	case auth.IsEndpoint(text) && !inStorage(text, lake):
		return parseServer(text)
	}
	blob, err := address.Parse(text)
	isBlob := err == nil && blob.Path != ""
	if !strings.Contains(text, "://") {
		if _, err := os.Stat(text); err == nil || !isBlob {
			return Place{Local: text}, nil
		}
	}
	if !isBlob {
		return Place{}, errors.New("give a Unity Catalog's https:// address, a CSV file on this machine, or one in the lake as container/path or a URL")
	}
	return Place{Blob: blob}, nil
}

// inStorage tells a file's http(s) URL from a server's.
func inStorage(text string, lake []auth.Account) bool {
	for _, account := range lake {
		if strings.HasPrefix(text, account.Endpoint+"/") {
			return true
		}
	}
	u, err := url.Parse(text)
	return err == nil && (strings.Contains(u.Host, ".blob.") || strings.Contains(u.Host, ".dfs.") || strings.EqualFold(path.Ext(u.Path), ".csv"))
}

// parseServer also takes a workspace's address as a browser shows it.
func parseServer(text string) (Place, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil {
		return Place{}, errors.New("give the catalog's address as https://HOST, and any token in CATALOG_TOKEN")
	}
	base, _, _ := strings.Cut(u.EscapedPath(), apiPath)
	if isDatabricks(u.Hostname()) {
		u.Scheme, base = "https", ""
	}
	return Place{Server: u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimRight(base, "/") + apiPath}, nil
}

// isDatabricks reports whether a host is a workspace in one of Azure's clouds. No other is sent an Entra token.
func isDatabricks(host string) bool {
	host = strings.ToLower(host)
	return strings.HasSuffix(host, ".azuredatabricks.net") || strings.HasSuffix(host, ".databricks.azure.us") || strings.HasSuffix(host, ".databricks.azure.cn")
}

// Open returns the catalog at a place, or nil if there is none. It makes no request.
func Open(place Place, token auth.Secret, lake blobstore.Lake, client auth.Client) Source {
	switch {
	case place.Server != "":
		return newServer(place.Server, token, client.Credential(place.Server), client.Options)
	case place.Local != "":
		return file{localFile(place.Local)}
	case place.Blob.Path != "":
		return file{lakeFile{lake, place.Blob}}
	}
	return nil
}
