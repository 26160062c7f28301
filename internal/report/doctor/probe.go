package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/pause"
	"github.com/deltaledger/deltaledger/internal/vacuum"
	"github.com/deltaledger/deltaledger/ledger"
)

// The levels of a probe's findings, beside [OK].
const (
	Failed  Level = "failed"
	Skipped Level = "skipped"
)

// EventWait keeps a probe within two minutes.
const EventWait = 90 * time.Second

// ProbeOptions say how long a probe waits for events, and who is told of that.
type ProbeOptions struct {
	EventWait time.Duration
	Progress  job.Progress
}

type probe struct {
	*blobstore.Scratch
	ProbeOptions
	protection blobstore.Protection
	// written are the files, as storage described each once it was written.
	written map[string]blobstore.Blob
	// listener is nil if events cannot be checked, and deaf says why.
	listener *ledger.Listener
	deaf     string
}

// Probe tries what the product assumes of Azure in a new folder under parent, and removes that again. It writes
// no name that could make a table. After an error nothing was tried, though a finding may say what is left behind.
func Probe(ctx context.Context, e *engine.Engine, parent address.Table, options ProbeOptions) (findings []Finding, err error) {
	p := &probe{ProbeOptions: options, written: map[string]blobstore.Blob{}}
	if p.Scratch, err = newScratch(ctx, e, parent); err != nil {
		return nil, err
	}
	p.listen(ctx, e)
	defer func() {
		if cleaned := p.cleanUp(ctx); err == nil || cleaned.Level != OK {
			findings = append(findings, cleaned)
		}
	}()
	if err := p.write(ctx); auth.Denied(err) {
		return nil, fmt.Errorf("%w; the probe needs the role Storage Blob Data Contributor on the container", err)
	} else if err != nil {
		return nil, err
	}
	for _, c := range p.checks() {
		finding, err := c.try(ctx)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			finding = failed("%v", err)
		}
		if finding.Subject = c.subject; finding.Level == Failed {
			finding.Fix = c.fix
		}
		findings = append(findings, finding)
	}
	return findings, nil
}

func newScratch(ctx context.Context, e *engine.Engine, parent address.Table) (*blobstore.Scratch, error) {
	account, inAzure := e.Accounts[parent.Account].(*blobstore.Azure)
	if !inAzure {
		return nil, blobstore.ErrNotConfigured
	}
	if _, err := account.Container(parent.Container).List(ctx, blobstore.Query{Prefix: parent.Prefix(), Limit: 1}); err != nil {
		return nil, err
	}
	tables, err := e.Lake.Root(parent.At(parent.Prefix() + address.ProbeFolder)).Above(ctx)
	if err != nil && !auth.Denied(err) { // a caller's rights may begin at the prefix
		return nil, err
	}
	if len(tables) > 0 || slices.Contains(strings.Split(parent.Path, "/"), delta.LogFolder) {
		return nil, &vacuum.Refusal{Reason: fmt.Sprintf("%s is in a Delta table; give a folder that is in none, such as %s/tmp", parent, parent.Container)}
	}
	return account.NewScratch(ctx, parent)
}

func (p *probe) listen(ctx context.Context, e *engine.Engine) {
	if e.Ledger == nil {
		p.deaf = "no ledger is set, so no app can be asked; set LEDGER_STORAGE"
		return
	}
	orders, err := e.Ledger.Orders(ctx)
	if err == nil && orders.App(p.Table.Account) == nil {
		p.deaf = "no app runs on this account"
		return
	}
	listener := e.Ledger.Listener(p.Table)
	if err == nil {
		err = listener.Start(ctx)
	}
	if err != nil {
		p.deaf = "the app cannot be asked: " + err.Error()
		return
	}
	p.listener = &listener
}

func (p *probe) write(ctx context.Context) error {
	for _, name := range probeFiles() {
		if err := p.Put(ctx, name); err != nil {
			return err
		}
	}
	var err error
	if p.written, err = p.Look(ctx, probeFiles()); err != nil {
		return err
	}
	// Only a listing of files shows versioning, and to some roles the kind of account.
	if _, err = p.stored(ctx); err != nil {
		return err
	}
	if p.protection, err = p.Protection(ctx); err != nil {
		return err
	}
	// Times are whole seconds, so only after this would a renewed one differ.
	return pause.For(ctx, 1100*time.Millisecond)
}

// cleanUp also runs after Ctrl-C.
func (p *probe) cleanUp(ctx context.Context) Finding {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	var err error
	if p.listener != nil {
		err = p.listener.Stop(ctx)
	}
	if err = errors.Join(err, p.Remove(ctx)); err != nil {
		return Finding{Failed, "clean-up", err.Error(), fmt.Sprintf("delete the folder %s yourself", p.Table)}
	}
	detail := fmt.Sprintf("%s is gone", p.Table)
	if p.protection.SoftDeleteDays > 0 || p.protection.Versioning {
		detail += "; storage keeps its few bytes as it does any deleted file's"
	}
	return Finding{Level: OK, Subject: "clean-up", Detail: detail}
}

func passed(layout string, args ...any) Finding {
	return Finding{Level: OK, Detail: fmt.Sprintf(layout, args...)}
}

func failed(layout string, args ...any) Finding {
	return Finding{Level: Failed, Detail: fmt.Sprintf(layout, args...)}
}

func skipped(why string) Finding { return Finding{Level: Skipped, Detail: why} }
