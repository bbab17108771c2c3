package stream

import (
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
)

// ServerError is the gRPC status that ended a call, with secrets hidden.
type ServerError struct {
	Code    codes.Code
	Message string
}

func (e *ServerError) Error() string { return fmt.Sprintf("%s: %s", e.Code, e.Message) }

// transientError marks what a retry may mend. Everything else is final, the receiver's errors too.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

func transient(err error) error { return transientError{err} }

// explain turns a gRPC error into one that is safe to print, names its fix, and is marked if it may pass.
func (e *endpoint) explain(cause error) error {
	s := status.Convert(cause)
	err := &ServerError{Code: s.Code(), Message: e.redact(s.Message())}
	// gRPC reports these causes only as text.
	says := func(text string) bool { return strings.Contains(strings.ToLower(s.Message()), text) }
	switch code := s.Code(); {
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

// retry runs attempt until it succeeds or fails for good. An attempt that
// reports the endpoint healthy starts the count and the back-off afresh.
func (c *Client) retry(ctx context.Context, attempt func() (healthy bool, err error)) error {
	waits := &backoff.ExponentialBackOff{
		InitialInterval: firstRetryWait, MaxInterval: maxRetryWait,
		Multiplier: backoff.DefaultMultiplier, RandomizationFactor: backoff.DefaultRandomizationFactor,
	}
	for retries := 0; ; retries++ {
		healthy, err := attempt()
		if healthy {
			retries = 0
			waits.Reset()
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !errors.As(err, new(transientError)):
			return fmt.Errorf("endpoint %s: %w", c.Address(), err)
		case retries == c.config.MaxRetries:
			return fmt.Errorf("endpoint %s, after %d retries (--max-retries): %w", c.Address(), retries, err)
		}

		wait := waits.NextBackOff()
		c.log.Warn("the endpoint failed; trying again", "endpoint", c.Address(), "in", wait.Round(time.Millisecond), "error", err)
		if c.config.OnRetry != nil {
			c.config.OnRetry(err, wait)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
