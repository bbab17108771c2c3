package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	firstRetryWait = 100 * time.Millisecond
	maxRetryWait   = 45 * time.Second
	// maxPollWait is how long a free stream or a new block may go unnoticed.
	maxPollWait = 10 * time.Second
	// reminderInterval is how often a wait that goes on is logged.
	reminderInterval = time.Minute
)

// serverError is the gRPC status that ended a call, with secrets hidden.
type serverError struct {
	Code    codes.Code
	Message string
}

func (e *serverError) Error() string { return fmt.Sprintf("%s: %s", e.Code, e.Message) }

func (e *serverError) says(text string) bool {
	return strings.Contains(strings.ToLower(e.Message), text)
}

// isInvalid reports whether the server took the request for invalid, in words that include text.
func isInvalid(err error, text string) bool {
	e, ok := errors.AsType[*serverError](err)
	return ok && e.Code == codes.InvalidArgument && e.says(text)
}

// waitError is no failure: the request must wait for something, however long that takes.
type waitError struct {
	error
	what string
}

func (e waitError) Unwrap() error { return e.error }

// transientError marks what a retry may mend. Everything else is final, the receiver's errors too.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

func transient(err error) error { return transientError{err} }

// explain turns a gRPC error into one that is safe to print, names its fix, and is marked if a retry may mend it.
func (e *endpoint) explain(cause error) error {
	s := status.Convert(cause)
	err := &serverError{Code: s.Code(), Message: e.redact(s.Message())}
	// gRPC reports these causes only as text.
	switch code, says := s.Code(), err.says; {
	case code == codes.ResourceExhausted && says("concurrent stream limit"):
		return waitError{err, "a turn: the plan's streams are all in use"}
	case code == codes.FailedPrecondition && says("may have been pruned"):
		return transient(err)
	case code == codes.Internal && says("400 (bad request)"), code == codes.Unimplemented && says("grpc-encoding"):
		return fmt.Errorf("%w; leave out --compression, or check that this is a Substreams endpoint", err)
	case code == codes.Unauthenticated && !e.hasCredential():
		return fmt.Errorf("%w; set SUBSTREAMS_API_KEY or SUBSTREAMS_API_TOKEN", err)
	case code == codes.Unauthenticated, code == codes.PermissionDenied:
		return fmt.Errorf("%w; check SUBSTREAMS_API_KEY, or SUBSTREAMS_API_TOKEN if that is not set", err)
	case code == codes.Unimplemented, code == codes.NotFound:
		return fmt.Errorf("%w; check that this is a Substreams endpoint", err)
	case code == codes.InvalidArgument, code == codes.FailedPrecondition,
		code == codes.ResourceExhausted && (says("quota exceeded") || says("larger than max")):
		return err
	case code == codes.Unavailable && says("tls: failed to verify certificate"):
		return fmt.Errorf("%w; name the server's certificate authority in SSL_CERT_FILE, or give --insecure", err)
	case code == codes.Unavailable && says("does not look like a tls handshake"):
		return fmt.Errorf("%w; for an endpoint without TLS, give --plaintext", err)
	}
	return transient(err)
}

// retry calls try until it succeeds or fails for good. A try that finds the
// endpoint healthy calls afresh, which starts the count and the back-off again.
func retry[T any](ctx context.Context, c *Client, try func(afresh func()) (T, error)) (T, error) {
	waits, retries := newBackOff(maxRetryWait), 0
	afresh := func() {
		retries = 0
		waits.Reset()
	}
	result, err := backoff.Retry(ctx, func() (T, error) {
		result, err := await(ctx, c, func() (T, error) { return try(afresh) })
		switch {
		case err == nil:
		case !errors.As(err, new(transientError)):
			err = backoff.Permanent(fmt.Errorf("endpoint %s: %w", c.Address(), err))
		case retries == c.config.MaxRetries:
			err = backoff.Permanent(fmt.Errorf("endpoint %s, after %d retries (--max-retries): %w", c.Address(), retries, err))
		}
		retries++
		return result, err
	}, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(0), backoff.WithNotify(c.reportRetry))
	if err != nil {
		err = cmp.Or(ctx.Err(), err)
	}
	return result, err
}

func (c *Client) reportRetry(cause error, wait time.Duration) {
	c.log.Warn("the endpoint failed; trying again", "endpoint", c.Address(), "in", wait.Round(time.Millisecond), "error", cause)
	if c.config.OnRetry != nil {
		c.config.OnRetry(cause, wait)
	}
}

// await calls try until it has no need to wait.
func await[T any](ctx context.Context, c *Client, try func() (T, error)) (T, error) {
	logged := map[string]time.Time{}
	return backoff.Retry(ctx, func() (T, error) {
		result, err := try()
		wait, ok := errors.AsType[waitError](err)
		if !ok {
			return result, backoff.Permanent(err)
		}
		if time.Since(logged[wait.what]) >= reminderInterval {
			logged[wait.what] = time.Now()
			c.log.Warn("waiting for "+wait.what, "endpoint", c.Address(), "cause", err)
		}
		return result, err
	}, backoff.WithBackOff(newBackOff(maxPollWait)), backoff.WithMaxElapsedTime(0))
}

func newBackOff(longest time.Duration) *backoff.ExponentialBackOff {
	b := backoff.NewExponentialBackOff()
	b.InitialInterval, b.MaxInterval = firstRetryWait, longest
	return b
}
