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
	Version *int64    `xor:"what" placeholder:"V" help:"Ask about the rows deleted up to this version. The default is the latest."`
	Before  time.Time `past:"" xor:"what" placeholder:"TIME" help:"Ask about the rows deleted before then."`
	Strict  bool      `help:"Also fail while a log file or an empty folder's name may show their values."`
	Accept  []int64   `name:"accept-restore" placeholder:"V" help:"Do not count what the RESTORE of this version put back. The answer says so."`
	output
}

func (*erasureCommand) Help() string {
	return "It exits with 4 unless the rows are erased. --csv is evidence to keep: the verdict, its time and limits, and each file, stored or gone.\n\n" +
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
	erasure, err := past.ReadErasure(ctx, e.Deps, partition, version, bar.update, c.Accept...)
	if bar.clear(); err != nil {
		return refusing(err)
	}
	for _, version := range c.Accept {
		if !slices.Contains(erasure.AcceptedRestores, version) {
			warn("--accept-restore %d changes nothing, since that version is not known to have put deleted data back", version)
		}
	}
	err = show(c.output, erasure, erasure.Records(c.Strict), func() string { return erasureText(erasure) })
	switch {
	case err != nil:
		return err
	case !erasure.Erased:
		return checkError{errors.New("the deleted rows are not known to be erased")}
	case c.Strict && !erasure.LeavesNoTrace():
		return checkError{errors.New("the deleted rows are erased, but some of their values may still show")}
	}
	return nil
}

func erasureText(e past.Erasure) string {
	paragraphs := []string{sentences(e.Summary) + obstaclesText(e.Files, "--csv")}
	if !e.ErasedBy.IsZero() {
		paragraphs = append(paragraphs, line("Waiting alone erases the rows, by %s at the earliest.", moment(e.ErasedBy)))
	} else if !e.Erased {
		paragraphs = append(paragraphs, sentences(e.Doubts...)+sentences(cmp.Or(e.Outlook, "Waiting alone will not erase them")))
	}
	return strings.Join(paragraphs, "\n") + obstaclesText(slices.Concat(e.LogFiles, e.EmptyFolders), "--strict --csv") + "\n" + sentences(e.Limits...)
}

// obstaclesText sums files by obstacle and remedy. The flags are those that list them all.
func obstaclesText(all []past.File, flags string) string {
	byRemedy := map[string][]past.File{}
	for _, file := range all {
		key := string(file.Obstacle) + "\x00" + file.Remedy
		byRemedy[key] = append(byRemedy[key], file)
	}
	var out strings.Builder
	for _, key := range slices.Sorted(maps.Keys(byRemedy)) {
		const examples = 3
		files, bytes := byRemedy[key], int64(0)
		for _, file := range files {
			bytes += file.Bytes
		}
		amount := fmt.Sprintf("%s (%s)", format.Files(int64(len(files))), format.Size(bytes))
		if files[0].Obstacle == past.EmptyFolder {
			amount = format.Count(int64(len(files)), "folder")
		}
		out.WriteString("\n" + line("  %s, %s: %s", files[0].Obstacle, amount, files[0].Remedy))
		for _, file := range files[:min(len(files), examples)] {
			out.WriteString(line("    %s: %s", file.Path, file.Reason))
		}
		if len(files) > examples {
			out.WriteString(line("    and %s more; %s lists all", format.Number(int64(len(files)-examples)), flags))
		}
	}
	return out.String()
}
