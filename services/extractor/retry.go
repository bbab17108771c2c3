package extractor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// passing are the codes after which opening the dataset again may help. Weir's
// loader sends the first two; proxies and broken connections cause the others.
var passing = []codes.Code{codes.Unavailable, codes.Aborted, codes.Canceled, codes.DeadlineExceeded, codes.Internal, codes.DataLoss}

func isPassing(err error) bool { return slices.Contains(passing, status.Code(err)) }

func newDelay() *backoff.ExponentialBackOff {
	delay := backoff.NewExponentialBackOff()
	delay.InitialInterval, delay.MaxInterval = 50*time.Millisecond, 5*time.Second
	return delay
}

// retry calls the loader until that succeeds, or fails in a way that needs a person.
func (l *lane) retry(ctx context.Context, delay backoff.BackOff, call func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := call()
		if _, given := errors.AsType[*backoff.PermanentError](err); !given && !isPassing(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(delay), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, wait time.Duration) {
		l.log.Warn("the loader took nothing; trying again", "error", status.Convert(err).Message(), "in", wait.Round(time.Millisecond).String(), "spooled_segments", l.spool.Len())
		l.tally.retried()
	}))
	if refusal, ok := status.FromError(err); ok && err != nil {
		return loaderError{refusal}
	}
	return err
}

// loaderError shows the loader's own words, without gRPC's around them.
type loaderError struct{ status *status.Status }

func (e loaderError) Error() string              { return e.status.Message() }
func (e loaderError) GRPCStatus() *status.Status { return e.status }
