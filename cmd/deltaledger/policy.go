package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/settings"
)

type policyCommand struct {
	Apply   policyApplyCommand   `cmd:"" help:"Replace the stored policy, and show what changes for which tables."`
	Show    policyShowCommand    `cmd:"" help:"Print the stored policy, or what is in force on a table and why."`
	History policyHistoryCommand `cmd:"" help:"Show who changed the policy or the app's settings, and when."`
}

type policyApplyCommand struct {
	File   string `arg:"" help:"The policy, in YAML or JSON; - for standard input."`
	DryRun bool   `help:"Show what would change, and store nothing."`
	output
}

func (*policyApplyCommand) Help() string {
	return examples("policy apply policy.yaml --dry-run", "policy apply policy.yaml")
}

func (c *policyApplyCommand) read() (text []byte, policy settings.Policy, err error) {
	file := os.Stdin
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return nil, nil, usageError{err}
		}
		defer file.Close()
	}
	if text, err = settings.ReadPolicy(file); err == nil {
		policy, err = settings.ParsePolicy(text)
	}
	if err != nil {
		return nil, nil, usagef("%s: %w", c.File, err)
	}
	return text, policy, nil
}

func (c *policyApplyCommand) Run(ctx context.Context) error {
	text, policy, err := c.read()
	if err != nil {
		return err
	}
	e, err := start(settings.Need{Ledger: true})
	if err != nil {
		return err
	}
	known, changes, err := e.ApplyPolicy(ctx, text, whoAmI(), c.DryRun)
	if err != nil {
		return err
	}
	document := struct {
		DryRun  bool
		Changes []explain.Difference
		// Unmatched are the patterns that match no known table.
		Unmatched []string
	}{DryRun: c.DryRun}
	for _, change := range changes {
		document.Changes = append(document.Changes, explain.Differences(change)...)
	}
	for _, rule := range policy {
		document.Unmatched = slices.Concat(document.Unmatched, rule.Tables.Unmatched(known), rule.Except.Unmatched(known))
	}
	return show(c.output, document, document.Changes, func() (text string) {
		table := format.NewTable("TABLE", "WHAT", "BEFORE", "AFTER")
		table.NameWidth = wideNameWidth
		for _, change := range document.Changes {
			table.Add(change.Table, change.Key, change.Before, change.After)
		}
		if len(changes) > 0 {
			text = table.String() + "\n"
		}
		for _, pattern := range document.Unmatched {
			text += line("Warning: %s matches no known table.", pattern)
		}
		if c.DryRun {
			return text + line("It would change %s. Nothing was stored.", format.Count(int64(len(changes)), "table"))
		}
		return text + line("The policy is in force, and changes %s.", format.Count(int64(len(changes)), "table"))
	})
}

type policyShowCommand struct {
	Table string `arg:"" optional:"" predictor:"table" help:"container/path, or the table's URL."`
	output
}

func (*policyShowCommand) Help() string {
	return examples("policy show > policy.yaml", "policy show lake/finance/gl")
}

func (c *policyShowCommand) Run(ctx context.Context) error {
	if c.Table != "" {
		return c.showTable(ctx)
	}
	e, err := start(settings.Need{Ledger: true})
	if err != nil {
		return err
	}
	orders, err := e.Ledger.Orders(ctx)
	if err != nil {
		return err
	}
	if lost := orders.Lost(); lost != "" && orders.PolicyOrder == nil {
		return errors.New(lost) // an empty policy could be piped back in, and end the block
	}
	text := "rules: []\n"
	if order := orders.PolicyOrder; order != nil {
		text = string(order.Policy)
		fmt.Fprint(os.Stderr, line("Applied by %s, %s.", order.By, moment(order.At)))
	}
	rules := explain.Rules(orders.Policy)
	return show(c.output, struct {
		Rules []explain.Rule `json:"rules"`
	}{rules}, rules, func() string { return text })
}

func (c *policyShowCommand) showTable(ctx context.Context) error {
	e, table, err := tableArgument{c.Table}.open(ctx, settings.Everything)
	if err != nil {
		return err
	}
	sources, inForce, err := e.Sources(ctx, table)
	if err != nil {
		return err
	}
	if orders, err := e.Ledger.Orders(ctx); err == nil && orders.Lost() != "" {
		warn("%s", orders.Lost())
	}
	if err := e.RequireTable(ctx, table); errors.Is(err, engine.ErrNoLog) {
		warn("%s has no Delta log; this is what would apply to a table there", table)
	}
	document := explain.InForceOn(table, sources, inForce)
	return show(c.output, document, document.Sources, func() string {
		text := format.NewTable("WHAT", "IN FORCE", "FROM")
		for _, value := range document.Sources {
			text.Add(value.Key, value.Value, value.From)
		}
		return text.String()
	})
}

type policyHistoryCommand struct{ output }

func (c *policyHistoryCommand) Run(ctx context.Context) error {
	e, err := start(settings.Need{Ledger: true})
	if err != nil {
		return err
	}
	orders, err := e.Ledger.Orders(ctx)
	if err != nil {
		return err
	}
	revisions := explain.Revisions(orders)
	return show(c.output, revisions, revisions, func() (text string) {
		for _, revision := range revisions {
			text += line("%s: %s changed the %s", moment(revision.At), revision.By, revision.Kind)
			for _, change := range revision.Changes {
				text += line("  %s", change)
			}
		}
		return cmp.Or(text, "No policy has been applied, and no app has run against this ledger.\n")
	})
}
