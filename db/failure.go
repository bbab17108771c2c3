package db

import (
	"context"
	"errors"
	"io"
	"net"

	"google.golang.org/grpc/status"

	"github.com/weir-data/weir/db/watch"
	"github.com/weir-data/weir/pkg/ledger"
)

// Classify is the one rule for a database's errors. A broken connection, and an answer that is
// known to pass, are returned as they are, and writers try again. Everything else becomes a refusal
// that ends in the fix, since an error that nobody foresaw is more likely to come back than to go.
func Classify(err error, knownToPass bool, fix string) error {
	if err == nil || knownToPass || isBrokenConnection(err) || isWeirsOwn(err) {
		return err
	}
	return ledger.Refusef("%w; %s, and run the same command again", err, fix)
}

func isBrokenConnection(err error) bool {
	_, ofNetwork := errors.AsType[net.Error](err)
	return ofNetwork || isAny(err, io.EOF, io.ErrUnexpectedEOF, watch.ErrSilent, context.Canceled)
}

// isWeirsOwn reports whether err already says what its caller should do.
func isWeirsOwn(err error) bool {
	_, isStatus := status.FromError(err)
	return isStatus || ledger.IsRefusal(err) || isAny(err, ledger.ErrStale, ledger.ErrNoDataset, ErrTogether)
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}
