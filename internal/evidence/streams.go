package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence/stream"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// endedStream is retired, reads another table now, or is gone from its folder.
type endedStream struct {
	schema.FoundStream
	gone bool
}

// forget voids the last search first if the stream may have moved.
func (s endedStream) forget(ctx context.Context, l *ledger.Ledger) error {
	if s.gone {
		if err := l.VoidSearch(ctx, s.Folder.At("")); err != nil {
			return err
		}
	}
	return l.DropFoundStream(ctx, s.FoundStream)
}

// ListedStreams reads the checkpoints that show up among the names of files under root.
// It returns those that it could read even with an error.
func ListedStreams(ctx context.Context, root blobstore.Root, blobs []blobstore.Blob) (places []schema.FoundStream, failure error) {
	for _, folder := range stream.FoldersIn(blobs) {
		at := root.At(strings.TrimSuffix(root.Table.Prefix()+folder, "/"))
		if root.Table.Account != "" && !at.Table.Valid() {
			continue
		}
		found, err := stream.ReadFound(ctx, at)
		if places = append(places, found.Places()...); stream.Unreachable(err) {
			failure = cmp.Or(failure, err)
		}
	}
	return places, failure
}

// readStreams returns the streams that read a table and that nobody has pinned, as pins that end with their grace.
func (e *Logs) readStreams(ctx context.Context, root blobstore.Root, latest *delta.Snapshot, ids schema.LogIDs, pinned Pins) (pins Pins, _ error) {
	if e.StreamGrace <= 0 {
		return nil, nil
	}
	places, err := e.placesIn(ctx, latest.Metadata.ID, ids.Current().With(latest.Metadata.ID))
	if err != nil {
		return nil, err
	}
	for _, place := range places {
		hasPin := slices.ContainsFunc(pinned, func(pin Pin) bool { return address.Of(pin.StreamAccount, pin.Stream) == place.Folder })
		until := place.LastBatchAt.Add(e.StreamGrace)
		if hasPin || !e.At.Before(until) || place.Version > latest.Position.Version {
			continue
		}
		order := schema.Order{
			ID: root.Table.String() + " " + place.Folder.String(), Kind: schema.StreamPin, Tables: root.Table.String(), Stream: place.Folder.String(), Until: until,
		}
		pins = append(pins, Pin{Order: &ledger.Order{Order: order}, From: place.Version, found: true})
	}
	return pins, pins.dateReaders(ctx, root)
}

// placesIn reads anew where the known streams stand in the table whose log has had those ids. One that cannot be read stays where it was.
func (e *Logs) placesIn(ctx context.Context, id string, ids schema.LogIDs) (places []schema.FoundStream, _ error) {
	elsewhere := func(place schema.FoundStream) bool { return !ids.Has(place.TableID) }
	listed := slices.DeleteFunc(slices.Clone(e.Streams), elsewhere)
	if e.Ledger == nil {
		return listed, nil
	}
	var known []schema.FoundStream
	if ids.Len() > 1 { // a stream may have stopped before a REPLACE
		id = ""
	}
	for place, err := range e.Ledger.FoundStreams(ctx, id) {
		if err != nil {
			return nil, err
		}
		if !elsewhere(place) {
			known = append(known, place)
		}
	}
	current, gone := make([][]schema.FoundStream, len(known)), make([]bool, len(known))
	var reads errgroup.Group
	reads.SetLimit(blobstore.Parallelism)
	for i, last := range known {
		reads.Go(func() error {
			found, err := stream.ReadFound(ctx, e.Lake.Root(last.Folder))
			current[i] = slices.DeleteFunc(found.Places(), func(place schema.FoundStream) bool { return place.TableID != last.TableID })
			gone[i] = errors.Is(err, stream.ErrNoCheckpoint)
			if len(current[i]) == 0 && (stream.Unreachable(err) || stream.IsDamage(err)) {
				current[i] = known[i : i+1]
			}
			return ctx.Err()
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	for i, last := range known {
		if len(current[i]) == 0 {
			e.Repairs.endedStreams = append(e.Repairs.endedStreams, endedStream{last, gone[i]})
		}
		if gone[i] && e.interest.Paths != nil { // it may have moved, and the search has yet to be repeated
			current[i] = known[i : i+1]
		}
	}
	return append(listed, slices.Concat(current...)...), nil
}

// EarlierWarning returns whichever is raised first: known, or [Logs.StreamBehind].
func (e *Logs) EarlierWarning(known schema.Warning, keep classify.Keep, dueAt time.Time) schema.Warning {
	if known.Text != "" && !dueAt.Before(known.From) {
		return known
	}
	return cmp.Or(e.StreamBehind(keep, dueAt), known)
}

// StreamBehind is the warning about a file that falls due at dueAt. It is the zero one unless a stream keeps the file past that.
func (e *Logs) StreamBehind(keep classify.Keep, dueAt time.Time) schema.Warning {
	if keep.By != classify.KeptByStream || dueAt.IsZero() || !dueAt.Before(keep.Until) {
		return schema.Warning{}
	}
	for _, pin := range slices.Concat(e.pins, e.otherPins) {
		if pin.ID != keep.Order {
			continue
		}
		text := fmt.Sprintf("%s needs files that are past the retention, and unless it runs again they are kept only until %s", keep.Who, classify.Moment(keep.Until))
		if e.Root.Table.Account != "" { // a folder on this machine cannot be pinned
			text += "; to keep them for longer, run `" + stream.PinCommand(pin.Tables, pin.Stream, pin.Stream) + "`"
		}
		return schema.Warning{Code: schema.StreamBehind, From: dueAt, Text: text}
	}
	return schema.Warning{}
}
