package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/doctor"
	"github.com/deltaledger/deltaledger/internal/settings"
)

type doctorCommand struct {
	Probe *string `placeholder:"CONTAINER/PREFIX" help:"Instead, try what deltaledger assumes of Azure on a few tiny blobs, in a new folder there that is removed again."`
	output
}

func (*doctorCommand) Help() string {
	return "The checks run as whoever runs the command. Only --probe writes to the lake: it needs the role Storage Blob Data Contributor, " +
		"takes up to two minutes, and exits with 4 if an assumption fails.\n\n" + examples("doctor", "doctor --json", "doctor --probe lake/tmp")
}

func (c *doctorCommand) Run(ctx context.Context) error {
	if c.Probe != nil {
		return c.probe(ctx, *c.Probe)
	}
	e, err := start(settings.Everything)
	if err != nil {
		return err
	}
	findings := doctor.Examine(ctx, e)
	err = c.show(findings)
	if problems := countLevel(findings, doctor.Problem); problems > 0 {
		err = errors.Join(err, fmt.Errorf("problems that keep the product from working: %d", problems))
	}
	return err
}

func (c *doctorCommand) probe(ctx context.Context, text string) error {
	if _, err := address.Parse(text); err != nil {
		return usagef("--probe takes a folder in the lake, such as lake/tmp: %w", err)
	}
	given, _ := settings.Read() // a fault shows when they are read again
	need := settings.Need{Lake: true, Ledger: given.LedgerStorage != "" || given.HostStorage != ""}
	e, folder, err := openAddress(ctx, text, need, holdsContainer)
	if err != nil {
		return err
	}
	var bar progress
	findings, err := doctor.Probe(ctx, e, folder, doctor.ProbeOptions{EventWait: doctor.EventWait, Progress: bar.update})
	if bar.clear(); len(findings) > 0 {
		err = errors.Join(err, c.show(findings))
	}
	if failed := countLevel(findings, doctor.Failed); failed > 0 && err == nil {
		return checkError{fmt.Errorf("checks that failed: %d", failed)}
	}
	return err
}

func holdsContainer(ctx context.Context, e *engine.Engine, folder address.Table) (bool, error) {
	_, err := e.Lake.Root(folder).Reader().List(ctx, blobstore.Query{Prefix: folder.Prefix(), Limit: 1})
	if errors.Is(err, blobstore.ErrNoContainer) {
		return false, nil
	}
	return err == nil, err
}

func countLevel(findings []doctor.Finding, level doctor.Level) int {
	return len(slices.DeleteFunc(slices.Clone(findings), func(f doctor.Finding) bool { return f.Level != level }))
}

func (c *doctorCommand) show(findings []doctor.Finding) error {
	var text strings.Builder
	for _, finding := range findings {
		text.WriteString(line("%-8s %s: %s", finding.Level, finding.Subject, finding.Detail))
		if finding.Fix != "" {
			text.WriteString(line("%-8s fix: %s", "", finding.Fix))
		}
	}
	return show(c.output, findings, findings, text.String)
}
