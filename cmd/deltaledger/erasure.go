package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/report/past"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

type erasureCommand struct {
	tableArgument
	Version *int64    `xor:"what" placeholder:"V" help:"Ask about the rows deleted up to this version, and not the latest."`
	Before  time.Time `past:"" xor:"what" placeholder:"TIME" help:"Ask about the rows deleted before then."`
	output
}

func (*erasureCommand) Help() string {
	return "It exits with 4 unless the rows are erased. --csv is the evidence, with the files that are gone too.\n\n" +
		examples("erasure lake/crm/customers", "erasure lake/crm/customers --before 2026-12-01 --csv > evidence.csv")
}

func (c *erasureCommand) Run(ctx context.Context) error {
	if c.Version != nil && *c.Version < 0 {
		return usagef("a version is 0 or more")
	}
	e, table, err := c.open(ctx, settings.Everything)
	if err != nil {
		return err
	}
	bar := new(progress)
	defer bar.clear()
	partition, err := e.Relist(ctx, table, bar.update)
	if err != nil {
		return err
	}
	facts := partition.Totals().Delta
	version := facts.Version()
	switch {
	case facts.Dropped || facts.Unreadable():
		return &vacuum.Refusal{Reason: "without a readable log, nothing can be called erased: " + partition.Row().Reason}
	case c.Version != nil && *c.Version > version:
		return &vacuum.Refusal{Reason: fmt.Sprintf("there is no version %d; the latest is %d", *c.Version, version)}
	case c.Version != nil:
		version = *c.Version
	case !c.Before.IsZero():
		if version, err = e.VersionBy(ctx, table, c.Before, version); err != nil {
			return refusing(err)
		}
	}
	erasure, err := past.ReadErasure(ctx, e.Deps, partition, version, bar.update)
	if bar.clear(); err != nil {
		return refusing(err)
	}
	err = show(c.output, erasure, slices.Concat(erasure.Files, erasure.Deleted), func() string { return erasureText(erasure) })
	if err == nil && !erasure.Erased {
		return checkError{errors.New("the deleted rows are not known to be erased")}
	}
	return err
}

// erasureText sums the files by obstacle and remedy.
func erasureText(e past.Erasure) string {
	rows := fmt.Sprintf("The rows deleted from %s up to version %d", e.Table, e.Version)
	var out strings.Builder
	switch {
	case e.Erased:
		out.WriteString(line("%s are erased: no file of the table holds them, and storage keeps no deleted copy of one.", rows))
	case len(e.Files) == 0:
		out.WriteString(line("%s are in no file that could be found, but are not known to be erased.", rows))
	default:
		out.WriteString(line("%s are not erased: %s may still hold them.", rows, format.Files(int64(len(e.Files)))))
	}
	byRemedy := map[string][]past.File{}
	for _, file := range e.Files {
		key := string(file.Obstacle) + "\x00" + file.Remedy
		byRemedy[key] = append(byRemedy[key], file)
	}
	for _, key := range slices.Sorted(maps.Keys(byRemedy)) {
		const examples = 3
		files, bytes := byRemedy[key], int64(0)
		for _, file := range files {
			bytes += file.Bytes
		}
		out.WriteString("\n" + line("  %s, %s (%s): %s", files[0].Obstacle, format.Files(int64(len(files))), format.Size(bytes), files[0].Remedy))
		for _, file := range files[:min(len(files), examples)] {
			out.WriteString(line("    %s: %s", file.Path, file.Reason))
		}
		if len(files) > examples {
			out.WriteString(line("    and %s more; --csv lists all", format.Number(int64(len(files)-examples))))
		}
	}
	if !e.ErasedBy.IsZero() {
		out.WriteString("\n" + line("Waiting alone erases them, by %s at the earliest.", moment(e.ErasedBy)))
	} else if !e.Erased {
		out.WriteString("\n" + sentences(cmp.Or(e.Outlook, "Waiting alone will not settle it")) + sentences(e.Doubts...))
	}
	return out.String() + "\n" + sentences(e.Limits...)
}
