package loader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"google.golang.org/grpc/status"

	"github.com/weir-data/weir/services/loader/ledger"
	"github.com/weir-data/weir/services/loader/watch"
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
	return isStatus || isRefusal(err) || isAny(err, ledger.ErrStale, ledger.ErrNoDataset)
}

func isRefusal(err error) bool { return errors.As(err, &ledger.RefusalError{}) }

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// keptInSpool names the blocks that a database did not take.
func keptInSpool(step ledger.Step, err error) error {
	what := fmt.Sprintf("blocks %s stay", step.Added())
	if step.Added().Empty() {
		what = fmt.Sprintf("the undo of blocks %s stays", step.Undone())
	}
	if isRefusal(err) {
		return ledger.Refusef("%s in the spool: %w", what, err)
	}
	return fmt.Errorf("%s in the spool: %w", what, err)
}
