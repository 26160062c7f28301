package evidence

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence/stream"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

// Pin is a pin that is in force, ready to be asked about files.
type Pin struct {
	*ledger.Order
	// From is the version that a reader or a stream goes on from.
	From int64
	// Trouble says why the pin keeps more than it was meant to, or is out of date.
	Trouble string
	files   []uint64
	// keepsAll is set when it is no longer known which files the pin is for.
	keepsAll bool
	// moved is a stream's place, if that is not the one that the ledger has.
	moved *schema.StreamState
	// found means that it stands for a stream which nobody pinned.
	found bool
	// fromTime is when the version From was committed, if that is known.
	fromTime time.Time
}

// Pins are those of one table.
type Pins []Pin

// LoadPins reads the pins of a table, given what the ledger knows of its log. A stream's version is read anew from its checkpoint.
func LoadPins(ctx context.Context, deps job.Deps, orders *ledger.Orders, table address.Table, facts schema.Delta) (pins Pins, _ error) {
	for _, order := range orders.On(table, deps.Now()) {
		pin := Pin{Order: order, From: order.Version}
		switch order.Kind {
		case schema.VersionPin:
			files, whole, err := deps.Ledger.PinList(ctx, order)
			if err != nil {
				return nil, err
			}
			if pin.files, pin.keepsAll = files, !whole; !whole {
				pin.Trouble = "has lost its list of files, so it keeps them all"
			}
		case schema.StreamPin:
			last, err := deps.Ledger.Stream(ctx, order)
			state := RereadStream(ctx, deps.Lake, order, last)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			if state.Version != last.Version || state.Failure != last.Failure || !state.MovedAt.Equal(last.MovedAt) {
				pin.moved = &state
			}
			if pin.From = state.Version; state.Failure != "" {
				pin.Trouble = fmt.Sprintf("stays at version %d, because its stream's checkpoint cannot be read (%s)", state.Version, state.Failure)
			}
		case schema.ReaderPin:
		default:
			continue
		}
		otherLog := facts.ID != "" && facts.ID != order.TableID && !facts.IDs.Current().Has(order.TableID)
		if order.Kind != schema.VersionPin && otherLog {
			pin.keepsAll, pin.Trouble = true, "is for an earlier table at this path, so it keeps every file"
		}
		pins = append(pins, pin)
	}
	return pins, pins.dateReaders(ctx, deps.Lake.Root(table))
}

// dateReaders learns when each reader's version was committed. A file that had left the table by then is of no use to it.
func (pins Pins) dateReaders(ctx context.Context, root blobstore.Root) error {
	var commits []string
	for _, pin := range pins {
		if pin.Kind != schema.VersionPin {
			commits = append(commits, commitName(pin.From))
		}
	}
	if len(commits) == 0 {
		return nil
	}
	slices.Sort(commits)
	stored, err := root.Look(ctx, slices.Compact(commits))
	for i := range pins {
		pins[i].fromTime = stored[commitName(pins[i].From)].WrittenAt
	}
	return err
}

func commitName(version int64) string { return fmt.Sprintf("%s/%020d.json", delta.LogFolder, version) }

// ReadStream reads where the stream whose checkpoint is in folder stands in the table with that id.
func ReadStream(ctx context.Context, lake blobstore.Lake, folder address.Table, id string) (schema.StreamState, error) {
	checkpoint, err := stream.Read(ctx, lake.Root(folder))
	if err != nil {
		return schema.StreamState{}, err
	}
	for _, source := range checkpoint.Sources {
		if source.TableID == id {
			return schema.StreamState{Version: source.Version, MovedAt: checkpoint.CommittedAt}, nil
		}
	}
	return schema.StreamState{}, errors.New("that stream does not read this table")
}

// RereadStream keeps the last version of a stream that cannot be read.
func RereadStream(ctx context.Context, lake blobstore.Lake, pin *ledger.Order, last schema.StreamState) schema.StreamState {
	state, err := ReadStream(ctx, lake, address.Of(pin.StreamAccount, pin.Stream), pin.TableID)
	if err != nil {
		state = last
		state.Failure = fmt.Sprintf("%.300v", err)
	}
	return state
}

// Estimate says which pin keeps a file that a commit has just removed. It goes by versions and reads
// nothing, so it serves only figures: a relist corrects it, and a vacuum asks [Pins.On].
func Estimate(orders []*ledger.Order, f *classify.File, layout *classify.Layout) (keep classify.Keep) {
	for _, order := range orders {
		pin := Pin{Order: order, From: order.Version}
		inVersion := order.Kind == schema.VersionPin && f.AddedIn <= pin.From && pin.From < f.RemovedIn
		if order.Kind.IsPin() && !f.Needed() && (inVersion || pin.readerNeeds(&f.Logged, layout)) {
			keep = keep.Longer(pin.keep())
		}
	}
	return keep
}

// PinHash stands for a file in the list of a pin. Owner is the table whose log has it at
// path. The hash is of its place in storage, so that a clone's pin holds in the source too.
func PinHash(owner address.Table, path string) uint64 {
	at, outside := delta.Outside(path)
	if !outside {
		at = delta.Location(owner.At(owner.Prefix() + path))
	} else if at.Account == "" {
		return mountedHash(path)
	}
	return hash64(at.Account + "/" + at.Container + "/" + classify.AsStored(at.Path))
}

// mountedHash is of a file's name alone, which is all that a mount leaves certain.
func mountedHash(file string) uint64 { return hash64("//" + path.Base(classify.AsStored(file))) }

func hash64(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

func (p *Pin) String() string { return fmt.Sprintf("the pin %q", p.Name) }

func (p *Pin) lists(table address.Table, path string) bool {
	has := func(hash uint64) bool {
		_, found := slices.BinarySearch(p.files, hash)
		return found
	}
	return p.keepsAll || len(p.files) > 0 && (has(PinHash(table, path)) || has(mountedHash(path)))
}

// readerNeeds reports whether a reader needs a file that is no longer live: whether a
// version from its own on removed it or has it as change data, or may have.
func (p *Pin) readerNeeds(f *classify.Logged, layout *classify.Layout) bool {
	named := !f.RemovedAt.IsZero() || !f.ChangedAt.IsZero()
	mayHaveLeftSince := !f.PossiblyNeededUntil.IsZero() && !f.PossiblyNeededUntil.Before(p.fromTime)
	possiblyNeeded := mayHaveLeftSince && f.DeadIn == 0 || p.From < f.DeadIn
	return p.Kind != schema.VersionPin && (named && max(f.RemovedIn, f.ChangedIn) >= p.From ||
		possiblyNeeded || layout.PastUnknown(f) && p.From < layout.KnownFrom)
}

// On returns the pin of table that keeps one of its files longest, if any does.
func (pins Pins) On(table address.Table, f *classify.File, layout *classify.Layout) (keep classify.Keep) {
	for i := range pins {
		if pin := &pins[i]; !f.Needed() && (pin.lists(table, f.Path) || pin.readerNeeds(&f.Logged, layout)) {
			keep = keep.Longer(pin.keep())
		}
	}
	return keep
}

func (p *Pin) keep() classify.Keep {
	if p.found {
		return classify.Keep{By: classify.KeptByStream, Who: "the stream " + p.Stream, Order: p.ID, Until: p.Until}
	}
	return classify.Keep{By: classify.KeptByPin, Who: p.String(), Order: p.ID, Until: p.Until}
}

// keepElsewhere is for a file of another table, such as a clone's source.
func (p *Pin) keepElsewhere() classify.Keep {
	keep := p.keep()
	keep.Who += " on " + p.Tables
	return keep
}

// Risk returns the earliest warning about any of the pins. A pin cannot keep the log:
// the table's writer cleans that up, and then the version can no longer be read.
func (pins Pins) Risk(ctx context.Context, root blobstore.Root, facts schema.Delta, now time.Time) (first schema.Warning, _ error) {
	first.Code = schema.PinAtRisk
	for _, pin := range pins {
		risk, err := pin.risk(ctx, root, facts, now)
		if err != nil {
			return first, err
		}
		if risk.Text != "" && (first.Text == "" || risk.From.Before(first.From)) {
			first.From, first.Text = risk.From, risk.Text
		}
	}
	return first, nil
}

func (p *Pin) risk(ctx context.Context, root blobstore.Root, facts schema.Delta, now time.Time) (schema.Warning, error) {
	if p.Trouble != "" {
		return schema.Warning{From: now, Text: p.String() + " " + p.Trouble}, nil
	}
	// A version stays readable until a later checkpoint is older than the log's retention.
	next := p.From + 1
	if p.found || p.From < 0 || facts.LogRetention == 0 || next > facts.Version() {
		return schema.Warning{}, nil
	}
	readable, err := root.Log().FirstReadable(ctx, p.From, facts.Version())
	if err != nil || readable != p.From {
		return schema.Warning{From: now, Text: fmt.Sprintf("%s keeps its files, but the log has been cleaned up, so version %d can no longer be read; "+
			"`deltaledger undelete %s --version %[2]d` may bring the log back, and `%[4]s` ends the pin", p, p.From, schema.ShellQuote(p.Tables), p.Release())}, err
	}
	name := commitName(next)
	found, err := root.Look(ctx, []string{name})
	cleanedAt := cmp.Or(found[name].WrittenAt, now).Add(facts.LogRetention)
	if !p.Until.IsZero() && p.Until.Before(cleanedAt) {
		return schema.Warning{}, err
	}
	const day = 24 * time.Hour
	lasts := cmp.Or(p.Until, now.AddDate(10, 0, 0)).Sub(cleanedAt) + facts.LogRetention
	raise := root.Table.SetProperty("delta.logRetentionDuration", fmt.Sprintf("interval %d days", (lasts/(30*day)+1)*30))
	return schema.Warning{From: cleanedAt.Add(-facts.LogRetention / 2), Text: fmt.Sprintf("%s keeps the files of version %d, but from %s the table's writer "+
		"may clean up the log that it needs; to keep the log too, run `%s`", p, p.From, classify.Moment(cleanedAt), raise)}, err
}
