// Package settings reads and checks the product's settings.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kelseyhightower/envconfig"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/catalog"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Text is the settings as they are written. An empty one takes its default.
// They are parsed afterwards, since envconfig's own errors quote secrets.
type Text struct {
	LakeStorage      string `envconfig:"LAKE_STORAGE"`
	LedgerStorage    string `envconfig:"LEDGER_STORAGE"`
	LedgerTable      string `envconfig:"LEDGER_TABLE"`
	Mode             string `envconfig:"VACUUM_MODE"`
	TopicEndpoint    string `envconfig:"VACUUM_TOPIC_ENDPOINT"`
	TopicKey         string `envconfig:"VACUUM_TOPIC_KEY"`
	MinRetention     string `envconfig:"VACUUM_MIN_RETENTION"`
	OrphanGrace      string `envconfig:"VACUUM_ORPHAN_GRACE"`
	VacuumInterval   string `envconfig:"VACUUM_INTERVAL"`
	Search           string `envconfig:"VACUUM_SEARCH"`
	Logs             string `envconfig:"VACUUM_LOGS"`
	Folders          string `envconfig:"VACUUM_FOLDERS"`
	StreamGrace      string `envconfig:"STREAM_GRACE"`
	Include          string `envconfig:"VACUUM_INCLUDE"`
	Exclude          string `envconfig:"VACUUM_EXCLUDE"`
	Discover         string `envconfig:"DISCOVER_PREFIXES"`
	RelistInterval   string `envconfig:"RELIST_INTERVAL"`
	HistoryRetention string `envconfig:"HISTORY_RETENTION"`
	AuditRetention   string `envconfig:"AUDIT_RETENTION"`
	Price            string `envconfig:"STORAGE_PRICE_PER_GB"`
	CoolPrice        string `envconfig:"STORAGE_PRICE_PER_GB_COOL"`
	ColdPrice        string `envconfig:"STORAGE_PRICE_PER_GB_COLD"`
	ArchivePrice     string `envconfig:"STORAGE_PRICE_PER_GB_ARCHIVE"`
	Catalog          string `envconfig:"CATALOG"`
	CatalogToken     string `envconfig:"CATALOG_TOKEN"`
	APIVersion       string `envconfig:"STORAGE_API_VERSION"`
	ClientID         string `envconfig:"AZURE_CLIENT_ID"`

	// HostStorage is the Functions host's own account, in any of its forms.
	HostStorage string `ignored:"true"`
}

// Settings are checked and ready for use.
type Settings struct {
	Lake        []auth.Account
	Ledger      auth.Account
	LedgerTable string
	ClientID    string

	Vacuum
	TopicEndpoint string
	TopicKey      auth.Secret

	Catalog      catalog.Place
	CatalogToken auth.Secret

	Discover                         []address.Table
	RelistInterval                   time.Duration
	HistoryRetention, AuditRetention time.Duration
	Prices                           Prices
	PricePerGB                       float64 // of the hot tier

	// Warnings are about settings that are valid, and likely not what was meant.
	Warnings []string
}

// Need is which storage a command cannot do without.
type Need struct{ Lake, Ledger bool }

// Everything is what the functions need.
var Everything = Need{Lake: true, Ledger: true}

// Read takes the settings from the environment, and then from
// local.settings.json in the working directory.
func Read() (Text, error) {
	var text Text
	if err := applyLocalFile(); err != nil {
		return text, err
	}
	if err := envconfig.Process("", &text); err != nil {
		return text, err
	}
	// envconfig upper-cases names, and the host's are in mixed case.
	text.HostStorage = hostStorage()
	text.ClientID = cmp.Or(text.ClientID, os.Getenv("AzureWebJobsStorage__clientId"))
	return text, nil
}

// hostStorage finds the table service of the host's account, which the host itself may not be told of.
func hostStorage() string {
	const host = "AzureWebJobsStorage"
	if text := cmp.Or(os.Getenv(host), os.Getenv(host+"__tableServiceUri")); text != "" {
		return text
	}
	for _, service := range []string{"blob", "queue"} {
		if before, after, ok := strings.Cut(os.Getenv(host+"__"+service+"ServiceUri"), "."+service+"."); ok {
			return before + ".table." + after
		}
	}
	if name := os.Getenv(host + "__accountName"); name != "" {
		return "https://" + name + ".table.core.windows.net" // the host takes this form only in the public cloud
	}
	return ""
}

// parser keeps the first fault.
type parser struct {
	err      error
	warnings []string
}

func (p *parser) fail(name, value, accepted string) {
	p.err = cmp.Or(p.err, fmt.Errorf("%s is %.100q: %s", name, value, accepted))
}

// failSecret does not show the value.
func (p *parser) failSecret(name, fault string) {
	p.err = cmp.Or(p.err, fmt.Errorf("%s: %s", name, fault))
}

func (p *parser) duration(name, value, fallback string, least time.Duration) time.Duration {
	d, err := ParseDuration(cmp.Or(strings.TrimSpace(value), fallback))
	if err != nil {
		p.fail(name, value, err.Error())
	} else if d < least {
		p.fail(name, value, "it must be more than zero")
	}
	return d
}

// retention is a duration for which something is kept.
func (p *parser) retention(name, value, fallback string, least time.Duration) time.Duration {
	if warning := MinutesWarning(name, value); warning != "" {
		p.warnings = append(p.warnings, warning)
	}
	return p.duration(name, value, fallback, least)
}

func (p *parser) truth(name, value string, fallback bool) bool {
	truth, err := strconv.ParseBool(cmp.Or(strings.ToLower(strings.TrimSpace(value)), strconv.FormatBool(fallback)))
	if err != nil {
		p.fail(name, value, "use true or false")
	}
	return truth
}

// The longest of the product's own suffixes, "Registry", must fit in 63 characters.
var tableName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{2,54}$`)

// Parse checks the settings. Its error is one line about the first bad one.
func (t Text) Parse(need Need) (*Settings, error) {
	p := new(parser)
	s := &Settings{
		LedgerTable:      cmp.Or(strings.TrimSpace(t.LedgerTable), "DeltaLedger"),
		ClientID:         t.ClientID,
		CatalogToken:     auth.Secret(strings.TrimSpace(t.CatalogToken)),
		Vacuum:           p.vacuum(t),
		TopicEndpoint:    strings.TrimSpace(t.TopicEndpoint),
		TopicKey:         auth.Secret(strings.TrimSpace(t.TopicKey)),
		RelistInterval:   p.duration("RELIST_INTERVAL", t.RelistInterval, "24h", 1),
		HistoryRetention: p.retention("HISTORY_RETENTION", t.HistoryRetention, "90d", 1),
		AuditRetention:   p.retention("AUDIT_RETENTION", t.AuditRetention, "90d", 1),
	}
	if !tableName.MatchString(s.LedgerTable) {
		p.fail("LEDGER_TABLE", t.LedgerTable, "use 3 to 55 letters and digits, beginning with a letter")
	}
	topic, topicErr := url.Parse(s.TopicEndpoint)
	topicIsHTTPS := topicErr == nil && topic.Scheme == "https" && topic.Host != ""
	if s.VacuumSettings.Mode == schema.Publish && !topicIsHTTPS {
		p.failSecret("VACUUM_TOPIC_ENDPOINT", "VACUUM_MODE=publish needs the https URL of an Event Grid topic")
	}
	s.Prices = p.prices(t)
	s.PricePerGB = s.Prices[blobstore.Hot]
	if need.Lake || t.LakeStorage != "" && need.Ledger {
		s.Lake = p.lake(t.LakeStorage, p.apiVersion(t.APIVersion))
		s.Discover = p.prefixes(t.Discover, s.Lake)
	}
	var err error
	if s.Catalog, err = catalog.ParsePlace(t.Catalog, s.Lake); err != nil {
		p.failSecret("CATALOG", err.Error())
	}
	if need.Ledger {
		s.Ledger = p.ledger(t)
	}
	s.Warnings = p.warnings
	return s, p.err
}

func list(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// oldestAPIVersion is the first that lists deleted paths and tells a directory from a file.
const oldestAPIVersion = "2020-10-02"

func (p *parser) apiVersion(text string) string {
	version := strings.TrimSpace(text)
	if _, err := time.Parse(time.DateOnly, version); version != "" && (err != nil || version < oldestAPIVersion) {
		p.fail("STORAGE_API_VERSION", text, "give a version of the Blob Storage API from "+oldestAPIVersion+" on, such as "+auth.BlobAPIVersion)
	}
	return version
}

func (p *parser) lake(text, apiVersion string) (accounts []auth.Account) {
	const accepted = "give a connection string, UseDevelopmentStorage=true, or account endpoints such as https://NAME.blob.core.windows.net, separated by commas"
	items := []string{text}
	if auth.IsEndpoint(text) {
		items = list(text)
	}
	for _, item := range items {
		account, err := auth.Parse(item, auth.Blob)
		if strings.TrimSpace(item) == "" {
			err = errors.New("it is not set")
		}
		if err != nil {
			p.failSecret("LAKE_STORAGE", err.Error()+"; "+accepted)
		}
		if !slices.ContainsFunc(accounts, func(other auth.Account) bool { return other.Name == account.Name }) {
			account.APIVersion = apiVersion
			accounts = append(accounts, account)
		}
	}
	return accounts
}

func (p *parser) ledger(t Text) auth.Account {
	const accepted = "give a connection string, UseDevelopmentStorage=true, or an endpoint such as https://NAME.table.core.windows.net"
	name, text := "LEDGER_STORAGE", strings.TrimSpace(t.LedgerStorage)
	if text == "" || text == "AzureWebJobsStorage" {
		if name, text = "AzureWebJobsStorage", t.HostStorage; text == "" {
			p.failSecret("LEDGER_STORAGE", "neither it nor AzureWebJobsStorage is set; "+accepted)
		}
	}
	account, err := auth.Parse(text, auth.Table)
	if err != nil {
		p.failSecret(name, err.Error()+"; "+accepted)
	}
	return account
}

// prefixes searches for a bare "container/prefix" in every account.
func (p *parser) prefixes(text string, accounts []auth.Account) (prefixes []address.Table) {
	for _, item := range list(text) {
		prefix, err := address.Parse(item)
		if err != nil {
			p.failSecret("DISCOVER_PREFIXES", err.Error())
		}
		before := len(prefixes)
		for _, account := range accounts {
			if prefix.Account == "" || prefix.Account == account.Name {
				prefixes = append(prefixes, address.Of(account.Name, prefix.String()))
			}
		}
		if len(prefixes) == before {
			p.failSecret("DISCOVER_PREFIXES", fmt.Sprintf("the account %.40q is not in LAKE_STORAGE", prefix.Account))
		}
	}
	return prefixes
}
