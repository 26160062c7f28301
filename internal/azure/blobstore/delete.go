package blobstore

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/pause"
)

// Delete sends one batch, and then single deletes for whatever it left open.
// Snapshots are never included: somebody made them on purpose.
func (c *azureContainer) Delete(ctx context.Context, names []string, cutoff time.Time) []Result {
	options := blob.DeleteOptions{AccessConditions: &blob.AccessConditions{
		ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfUnmodifiedSince: new(cutoff.UTC())},
	}}
	// A hidden retry would report our own delete as a file that was already gone.
	ctx = policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1, TryTimeout: time.Minute})

	results := make([]Result, len(names))
	var open []int
	for i, name := range names {
		if address.Addressable(name) {
			open = append(open, i)
		} else {
			results[i] = Result{Refused, errors.New("no URL is sure to reach a blob of this name; delete it by hand")}
		}
	}
	maybeApplied := make([]bool, len(names))
	if len(open) > 1 && !c.account.noBatch.Load() {
		for part, answer := range c.deleteBatch(ctx, names, open, options) {
			i := open[part]
			maybeApplied[i] = mayHaveApplied(answer.err)
			// An account without batch support may say so part by part.
			if answer.own && !hasStatus(answer.err, http.StatusBadRequest) {
				results[i] = c.resultOf(ctx, names[i], answer.err)
			}
		}
	}
	var singles errgroup.Group
	var denial atomic.Pointer[Result] // after which no more are sent
	singles.SetLimit(Parallelism)
	for _, i := range open {
		if results[i].Outcome != Unknown {
			continue
		}
		singles.Go(func() error {
			if earlier := denial.Load(); earlier != nil {
				results[i] = deniedResult(earlier.Err, maybeApplied[i])
			} else if results[i] = c.deleteOne(ctx, names[i], options, maybeApplied[i]); results[i].Denied() {
				denial.Store(&results[i])
			}
			return nil
		})
	}
	_ = singles.Wait() // each result holds its own error
	return results
}

// Denied reports a 401 or 403, which is about the caller and says nothing of the blob.
func (r Result) Denied() bool { return auth.Denied(r.Err) }

// deniedResult leaves the outcome open if an earlier try may have gone through.
func deniedResult(err error, maybeApplied bool) Result {
	if maybeApplied {
		return Result{Unknown, err}
	}
	return Result{Refused, err}
}

// partAnswer is what came back for one delete of a batch: its own answer, or the whole batch's failure.
type partAnswer struct {
	err error
	own bool
}

// deleteBatch returns an answer for each of open, or none if it sent nothing.
func (c *azureContainer) deleteBatch(ctx context.Context, names []string, open []int, options blob.DeleteOptions) []partAnswer {
	batch, err := c.client.NewBatchBuilder()
	for _, i := range open {
		if err == nil {
			err = batch.Delete(names[i], &container.BatchDeleteOptions{DeleteOptions: options})
		}
	}
	if err != nil {
		return nil
	}
	response, err := c.client.SubmitBatch(ctx, batch, nil)
	if err != nil {
		err = refusalInside(err)
		result := c.resultOf(ctx, "", err)
		c.account.noBatch.Store(result.Outcome == Refused && !result.Denied())
	}
	answers := slices.Repeat([]partAnswer{{err: cmp.Or(err, errors.New("the batch's reply leaves it out"))}}, len(open))
	for _, item := range response.Responses {
		if id := item.ContentID; id != nil && *id >= 0 && *id < len(open) {
			answers[*id] = partAnswer{item.Error, true}
		}
	}
	return answers
}

// refusalInside recognises a batch that was refused as a whole inside a 202.
// The SDK reports that as a plain error whose text is the inner response.
func refusalInside(err error) error {
	inner, unreadable := http.ReadResponse(bufio.NewReader(strings.NewReader(err.Error())), nil)
	if unreadable != nil {
		return err
	}
	defer inner.Body.Close()
	return &azcore.ResponseError{StatusCode: inner.StatusCode, ErrorCode: inner.Header.Get("X-Ms-Error-Code")}
}

// mayHaveApplied reports whether a delete that failed could have been carried out
// all the same. Only then is a file that is found absent afterwards counted as ours.
func mayHaveApplied(err error) bool {
	_, answered := errors.AsType[*azcore.ResponseError](err)
	return !answered || hasStatus(err, http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout)
}

func (c *azureContainer) deleteOne(ctx context.Context, name string, options blob.DeleteOptions, maybeApplied bool) Result {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		_, err := c.client.NewBlobClient(name).Delete(ctx, &options)
		result := c.resultOf(ctx, name, err)
		if result.Denied() {
			return deniedResult(result.Err, maybeApplied)
		}
		if result.Outcome == Absent && maybeApplied {
			result.Outcome = Deleted
		}
		if result.Outcome != Unknown || attempt == attempts {
			return result
		}
		maybeApplied = maybeApplied || mayHaveApplied(err)
		if pause.For(ctx, time.Duration(attempt)*200*time.Millisecond) != nil {
			return result
		}
	}
}

func (c *azureContainer) resultOf(ctx context.Context, name string, err error) Result {
	failure, answered := errors.AsType[*azcore.ResponseError](err)
	switch {
	case err == nil:
		return Result{Outcome: Deleted}
	case bloberror.HasCode(err, bloberror.BlobNotFound, bloberror.ContainerNotFound, "PathNotFound"):
		return Result{Outcome: Absent}
	case bloberror.HasCode(err, bloberror.ConditionNotMet):
		return Result{Outcome: TooYoung}
	case !answered, failure.StatusCode == http.StatusRequestTimeout, failure.StatusCode == http.StatusTooManyRequests,
		failure.StatusCode >= http.StatusInternalServerError && failure.StatusCode != http.StatusNotImplemented:
		return Result{Unknown, c.explain(ctx, "delete", name, err)}
	}
	if remedy, known := remedies[bloberror.Code(failure.ErrorCode)]; known {
		return Result{Refused, fmt.Errorf("%s (%s)", remedy, failure.ErrorCode)}
	}
	return Result{Refused, c.explain(ctx, "delete", name, err)}
}

var remedies = map[bloberror.Code]string{
	bloberror.LeaseIDMissing:           "the blob is leased; release or break the lease",
	bloberror.SnapshotsPresent:         "the blob has snapshots; delete them first",
	bloberror.BlobImmutableDueToPolicy: "the blob is immutable; wait for its policy to end",
	"BlobImmutableDueToLegalHold":      "the blob is under a legal hold; clear the hold",
}
