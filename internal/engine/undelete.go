package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/job"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// UndeleteRequest chooses the files to bring back. The zero value is what the current version lacks.
type UndeleteRequest struct {
	Version *int64
	Since   time.Time
	DryRun  bool
	// By is who gives the pin.
	By       string
	Progress job.Progress
}

// Undeleted is how far an undelete came. Pin is the name of the pin that keeps the files, if there is one.
type Undeleted struct {
	*vacuum.Undelete
	Pin string
	// OnlyLog means that the files are the log's, and that the data files cannot be known until those are back.
	OnlyLog bool
}

// Undelete pins files and then brings them back, the log's first. It works on a table that is blocked or
// held too. The error is a [*vacuum.Refusal] if the log cannot tell which files are wanted.
func (e *Engine) Undelete(ctx context.Context, table address.Table, request UndeleteRequest) (Undeleted, error) {
	if request.Progress == nil {
		request.Progress = job.Silent
	}
	root, err := e.existing(ctx, table)
	log := Undeleted{Undelete: &vacuum.Undelete{Deps: e.Deps, Root: root, Progress: request.Progress, By: request.By}, OnlyLog: true}
	data := Undeleted{Undelete: new(*log.Undelete)}
	if err != nil {
		return data, err
	}
	if err = chooseFiles(ctx, data.Undelete, request); isRefusal(err) {
		if found, failure := e.undeleteLog(ctx, &log, request); failure != nil || found && request.DryRun {
			return log, failure
		} else if found {
			err = chooseFiles(ctx, data.Undelete, request)
		}
	}
	if err != nil {
		return log, err
	}
	err = e.undeleteData(ctx, &data, request, log.Pin)
	data.Redates = data.Redates || log.Redates
	// The log can be read, so any of it that is still lost was not needed.
	data.Files = append(slices.DeleteFunc(log.Files, func(file vacuum.Recoverable) bool { return file.Outcome == schema.Lost }), data.Files...)
	return data, err
}

// undeleteLog reports whether storage keeps log files that the wanted version lacks.
func (e *Engine) undeleteLog(ctx context.Context, log *Undeleted, request UndeleteRequest) (found bool, err error) {
	if found, err = log.WantLog(ctx, *cmp.Or(request.Version, new(int64(-1)))); !found {
		return false, err
	}
	partition, err := e.Ledger.Open(ctx, log.Root.Table)
	if err == nil {
		err = log.Plan(ctx, partition)
	}
	if err != nil || request.DryRun {
		return true, err
	}
	if request.Version != nil { // whose log has expired, so clean-up would take it again
		order := undeletePin(log.Undelete, log.Wanted(), request)
		order.Version = -1
		_, err = e.Pin(ctx, log.Root.Table, PinRequest{Order: order, Restoring: true, Paths: log.Wanted(), Progress: request.Progress})
		if err == nil {
			log.Pin = order.Name
		} else if !isRefusal(err) { // a log that cannot be read is not cleaned up
			return true, err
		}
	}
	return true, e.runNow(ctx, jobSpec{root: log.Root, progress: request.Progress, then: log.Restore})
}

// undeleteData brings back the chosen files. Their pin replaces the one called logPin, if there is one.
func (e *Engine) undeleteData(ctx context.Context, result *Undeleted, request UndeleteRequest, logPin string) error {
	root, table := result.Root, result.Root.Table
	partition, err := e.Ledger.Open(ctx, table)
	if err == nil {
		err = result.Plan(ctx, partition)
	}
	if err != nil || request.DryRun {
		return err
	}

	// A version is pinned whole, or the next vacuum would break it again. Otherwise only what comes back is.
	kept := result.Wanted()
	if request.Version == nil && request.Since.IsZero() {
		kept = result.Paths()
	}
	if logPin == "" {
		if result.Pin, err = e.undeletePinOf(ctx, table, kept); err != nil {
			return err
		}
	}
	if result.Count(schema.Planned).Files == 0 && logPin == "" {
		t := partition.Totals()
		earlierRunMayHaveStopped := result.Pin != "" || t.Restoring != "" || t.Missing.Files > 0 || t.Unfinished()
		if earlierRunMayHaveStopped {
			err = e.runNow(ctx, jobSpec{root: root, progress: request.Progress, then: func(ctx context.Context, j *job.Job) error {
				return j.Partition.FinishRestores(ctx)
			}})
		}
		return err
	}
	if result.Pin == "" {
		order := undeletePin(result.Undelete, kept, request)
		order.Name = cmp.Or(logPin, order.Name)
		if _, err := e.Pin(ctx, table, PinRequest{Order: order, Restoring: true, Paths: append([]string{}, kept...), Progress: request.Progress}); err != nil {
			return err
		}
		result.Pin = order.Name
	}
	return e.runNow(ctx, jobSpec{root: root, progress: request.Progress, then: result.Restore})
}

func chooseFiles(ctx context.Context, u *vacuum.Undelete, request UndeleteRequest) error {
	u.Progress("reading the log", 0, 0)
	log, query := u.Root.Log(), delta.Query{Version: -1}
	if request.Version != nil || !request.Since.IsZero() {
		query.Keep = func(string) bool { return false }
	}
	snapshot, err := log.Read(ctx, query)
	if refusal, refused := errors.AsType[*delta.Refusal](err); refused {
		return &vacuum.Refusal{Reason: refusal.Reason}
	}
	if err != nil {
		return err
	}
	switch latest := snapshot.Position.Version; {
	case !request.Since.IsZero():
		return u.WantSince(ctx, request.Since)
	case request.Version == nil:
		if err := u.FindLaterVersion(ctx); err != nil {
			return err
		}
	case *request.Version > latest:
		return &vacuum.Refusal{Reason: fmt.Sprintf("there is no version %d; the latest is %d", *request.Version, latest)}
	default:
		snapshot, err = log.Read(ctx, delta.Query{Version: *request.Version, Near: latest})
		if refusal, refused := errors.AsType[*delta.Refusal](err); refused {
			return &vacuum.Refusal{Reason: fmt.Sprintf("the log cannot tell which files version %d needs: %s", *request.Version, refusal.Reason)}
		}
		if err != nil {
			return err
		}
	}
	u.WantVersion(snapshot)
	return nil
}

const undeletePinPrefix = "undelete-"

// undeletePin has a digest of its files in its name. A pin replaces one of the
// same name, so no later run with other files can narrow what this one keeps.
func undeletePin(u *vacuum.Undelete, paths []string, request UndeleteRequest) schema.Order {
	order := schema.Order{Kind: schema.VersionPin, By: request.By, Version: u.Version, Reason: fmt.Sprintf("undelete of version %d", u.Version)}
	if request.Version == nil {
		order.Version = -1 // it keeps some files, and no version whole
	}
	if !u.Since.IsZero() {
		order.Reason = "undelete of what was vacuumed since " + classify.Moment(u.Since)
	}
	order.Name = fmt.Sprintf("%s%.4x", undeletePinPrefix, sha256.Sum256([]byte(strings.Join(paths, "\x00"))))
	return order
}

// undeletePinOf names the pin of an earlier undelete that keeps all of the files, if there is one.
func (e *Engine) undeletePinOf(ctx context.Context, table address.Table, paths []string) (string, error) {
	orders, err := e.Ledger.Orders(ctx)
	if err != nil || len(paths) == 0 {
		return "", err
	}
	for _, order := range orders.On(table, e.Now()) {
		if order.Kind != schema.VersionPin || !order.Until.IsZero() || !strings.HasPrefix(order.Name, undeletePinPrefix) {
			continue
		}
		hashes, whole, err := e.Ledger.PinList(ctx, order)
		if err != nil {
			return "", err
		}
		if whole && !slices.ContainsFunc(paths, func(path string) bool {
			_, found := slices.BinarySearch(hashes, evidence.PinHash(table, path))
			return !found
		}) {
			return order.Name, nil
		}
	}
	return "", nil
}
