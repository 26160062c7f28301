package past

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
)

// feedFloor is where the change feed can start. Spark reads it with the latest schema, and
// checks the metadata of the first version and of every commit after it.
type feedFloor struct {
	floor
	// redefinedIn is the lowest commit so far that replaced the metadata, or None.
	redefinedIn int64
	// overwrites means that a reader of that commit opens files which were written before it.
	overwrites bool
}

func feedEnabled(metadata *delta.Metadata) bool {
	return strings.EqualFold(metadata.Properties["delta.enableChangeDataFeed"], "true")
}

// feedBreak says why changes made under old cannot be read under latest, or is empty.
func feedBreak(old, latest *delta.Metadata) string {
	repartitioned := mapsColumns(latest) && !slices.Equal(old.PartitionColumns, latest.PartitionColumns)
	switch {
	case !feedEnabled(old):
		return "it was off before that"
	case repartitioned, mapsColumns(old) && !mapsColumns(latest), !schemaOf(latest).reads(schemaOf(old)):
		return "Spark cannot read the older changes with today's schema"
	}
	return ""
}

// followFeed stops at a commit whose changes cannot be read: from its change data if it has any, or else from its adds and removes.
func (s *search) followFeed(ctx context.Context, commit *delta.Commit) error {
	if s.feed.found {
		return nil
	}
	version, actions := commit.Position.Version, commit.ChangeData
	changesRows := func(a delta.Action) bool { return a.DataChange }
	if commit.Metadata != nil {
		if why := feedBreak(commit.Metadata, s.latest.Metadata); why != "" {
			s.feed.stopAt(s.feed.redefinedIn, why)
			return nil
		}
		s.feed.redefinedIn, s.feed.overwrites = version, len(actions) == 0 && slices.ContainsFunc(commit.Removes, changesRows)
	}
	if len(actions) == 0 {
		actions = slices.DeleteFunc(slices.Concat(commit.Adds, commit.Removes), func(a delta.Action) bool { return !changesRows(a) })
	}
	missing, err := s.missing(ctx, filesOf(actions))
	if len(missing) > 0 {
		s.feed.stopAt(version+1, fmt.Sprintf("a file of version %d is not in storage", version))
	}
	return err
}

// settleFeed checks the metadata that was in force before the lowest commit to replace it, which the walk may not have reached.
func (s *search) settleFeed(ctx context.Context) error {
	feed := &s.feed
	if feed.version == None || feed.version > feed.redefinedIn || feed.redefinedIn == 0 {
		return nil
	}
	before, err := s.describe(ctx, feed.redefinedIn-1)
	if isRefusal(err) { // then the floor is that commit already
		return nil
	} else if err != nil {
		return err
	}
	why := feedBreak(before.Metadata, s.latest.Metadata)
	switch {
	case why == "":
	case feed.overwrites && !schemaOf(s.latest.Metadata).decodes(schemaOf(before.Metadata)):
		feed.version, feed.reason = feed.redefinedIn+1, "the version before overwrote a column with another type"
	default:
		feed.version, feed.reason = feed.redefinedIn, why
	}
	if feed.version > s.latest.Position.Version {
		feed.version = None
	}
	return nil
}
