// Package doctor checks that a deployment can do its work, and says what to fix.
package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Level is how much a [Finding] matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// Finding is the result of one check.
type Finding struct {
	Level           Level
	Subject, Detail string
	Fix             string `json:",omitzero"`
}

// listable is an account that can name its containers.
type listable interface {
	Containers(ctx context.Context) ([]string, error)
}

type visit struct {
	*engine.Engine
	rows     []ledger.Row
	findings []Finding
}

func (v *visit) note(level Level, subject, detail, fix string) {
	v.findings = append(v.findings, Finding{level, subject, detail, fix})
}

func (v *visit) failed(subject string, err error, role string) {
	fix := "check the endpoint, the network and the account's firewall"
	if auth.Denied(err) {
		fix = "grant this identity the role " + role + " (Owner gives no data access), or check the key and the firewall"
	}
	v.note(Problem, subject, err.Error(), fix)
}

// Examine runs every check, as the identity of this process. It changes nothing in the lake.
func Examine(ctx context.Context, e *engine.Engine) []Finding {
	v := &visit{Engine: e}
	terms := e.Settings.VacuumSettings
	v.note(OK, "settings", fmt.Sprintf("this shell has mode %s, retention at least %.6gh, orphan grace %.6gh", terms.Mode, terms.Floor.Hours(), terms.Grace.Hours()), "")
	if terms.Mode != schema.DryRun && terms.Grace < 24*time.Hour {
		v.note(Warning, "settings", "a write that takes longer than the retention and the orphan grace can lose its files",
			"set VACUUM_ORPHAN_GRACE above your longest job")
	}
	for _, warning := range e.Settings.Warnings {
		v.note(Warning, "settings", warning, "")
	}
	v.ledger(ctx)
	v.orders(ctx)
	v.catalog(ctx)
	for _, name := range e.Lake.Names() {
		v.account(ctx, name)
	}
	v.tables(ctx)
	return v.findings
}

func (v *visit) ledger(ctx context.Context) {
	subject := "ledger " + v.Settings.Ledger.Name
	var err error
	if v.rows, err = v.Ledger.Rows(ctx); err == nil {
		err = v.Ledger.Probe(ctx)
	}
	if err != nil {
		v.failed(subject, err, "Storage Table Data Contributor")
		return
	}
	v.note(OK, subject, fmt.Sprintf("can be read and written; tables in it: %d", len(v.rows)), "")
}

// foldersOf picks one folder in each container that the product has to reach.
func (v *visit) foldersOf(account string) (folders []address.Table) {
	candidates := slices.Clone(v.Settings.Discover)
	for _, row := range v.rows {
		if row.Status != schema.StatusDropped {
			candidates = append(candidates, address.Of(row.Account, row.Table))
		}
	}
	for _, folder := range candidates {
		if folder.Account == account && !slices.ContainsFunc(folders, func(other address.Table) bool { return other.Container == folder.Container }) {
			folders = append(folders, folder)
		}
	}
	return folders
}

func (v *visit) account(ctx context.Context, name string) {
	subject, folders := "lake "+name, v.foldersOf(name)
	account, ok := v.Accounts[name].(listable)
	if !ok {
		return
	}
	if len(folders) == 0 {
		containers, err := account.Containers(ctx)
		if err != nil {
			v.failed(subject, err, "Storage Blob Data Reader")
			return
		}
		for _, container := range containers[:min(len(containers), 10)] {
			folders = append(folders, address.Of(name, container))
		}
	}
	if len(folders) == 0 {
		v.note(OK, subject, "can be reached, and has no container", "")
	}
	if readable := slices.DeleteFunc(folders, func(folder address.Table) bool { return !v.rights(ctx, folder) }); len(readable) > 0 {
		v.protection(ctx, readable[0])
	}
}

// protection says what the account of a folder does with a deleted file.
func (v *visit) protection(ctx context.Context, folder address.Table) {
	subject, deletes := "lake "+folder.Account, v.Settings.VacuumSettings.Mode == schema.Delete
	if app := v.app(ctx, folder.Account); app != nil {
		deletes = deletes || app.VacuumSettings.Mode == schema.Delete
	}
	root := v.Lake.Root(folder)
	p, err := root.Protection(ctx)
	if p.Versioning {
		v.note(Warning, subject, "blob versioning is on, so a deleted file stays billed as an old version",
			"add a lifecycle rule that deletes old versions, or turn versioning off")
	}
	switch {
	case err != nil:
		v.note(Warning, subject, "whether soft delete is on could not be read: "+err.Error(), "look under Data protection in the portal")
	case p.SoftDeleteUnknown:
		v.note(Warning, subject, "this identity may not read whether soft delete is on; the Storage Blob Data roles do not allow it, and no vacuum needs it",
			"look under Data protection in the portal, or grant the role Reader on the account")
	case p.SoftDeleteDays > 0:
		v.note(Warning, subject, fmt.Sprintf("soft delete is on: a deleted file can be recovered, and stays billed, for %d days", p.SoftDeleteDays),
			"nothing, if you accept that the savings come that much later")
	case deletes && !p.Versioning:
		v.note(Warning, subject, "soft delete is off and the mode is delete, so no delete can be undone",
			"az storage account blob-service-properties update --account-name "+folder.Account+" --enable-delete-retention true --delete-retention-days 7")
	default:
		v.note(OK, subject, "can be reached; soft delete is off", "")
	}
}

func (v *visit) rights(ctx context.Context, folder address.Table) (readable bool) {
	subject, container := "lake "+folder.Account+"/"+folder.Container, v.Accounts[folder.Account].Container(folder.Container)
	if _, err := container.List(ctx, blobstore.Query{Prefix: folder.Prefix(), Limit: 1}); errors.Is(err, blobstore.ErrNoContainer) {
		v.note(Warning, subject, "the container does not exist", "correct DISCOVER_PREFIXES, unless it is meant for another account")
		return false
	} else if err != nil {
		v.failed(subject, err, "Storage Blob Data Reader")
		return false
	}
	if v.Settings.VacuumSettings.Mode != schema.Delete {
		v.note(OK, subject, "can be read", "")
		return true
	}
	// No blob has this name, and none is as old as the condition asks.
	result := container.Delete(ctx, []string{folder.Prefix() + "deltaledger-doctor-" + rand.Text()}, time.Unix(1, 0))[0]
	switch {
	case result.Denied() && v.app(ctx, folder.Account) != nil:
		v.note(OK, subject, "can be read; this identity may not delete, which the app does as itself", "")
	case result.Err != nil:
		v.failed(subject, result.Err, "Storage Blob Data Contributor")
	default:
		v.note(OK, subject, "can be read and deleted from", "")
	}
	return true
}

// app is nil unless one is known to run on the account. The check of the ledger reports a failure.
func (v *visit) app(ctx context.Context, account string) *ledger.App {
	orders, err := v.Ledger.Orders(ctx)
	if err != nil {
		return nil
	}
	return orders.App(account)
}
