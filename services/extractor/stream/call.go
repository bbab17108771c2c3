package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errStalled = errors.New("the stream stalled")

// call is one Blocks request in flight.
type call struct {
	endpoint *endpoint
	stream   grpc.ClientStream
	// watchdog runs only while the call waits for the server, so that time
	// spent on a full spool is never taken for a stall.
	watchdog *time.Timer
	// patience is how long the server may show no sign of work, and idle how long it has shown none.
	patience, idle time.Duration
	failure        *pbrpc.Error
}

// call sends req, and ends the request when read returns.
func (e *endpoint) call(ctx context.Context, req *pbrpc.Request, patience time.Duration, read func(*call) error) error {
	return e.connect(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		watchdog := time.AfterFunc(patience, cancel)
		stream, err := pbrpc.NewStreamClient(conn).Blocks(ctx, req, grpc.ForceCodecV2(newResponseCodec()))
		c := &call{endpoint: e, stream: stream, patience: patience, watchdog: watchdog}
		if !c.watchdog.Stop() {
			return c.stalled()
		}
		if err != nil {
			return e.explain(err)
		}
		return read(c)
	})
}

// receive returns the next message, or io.EOF at a clean end. Progress messages
// come from a frozen server too, so the caller says which of them show work.
func (c *call) receive() (response, error) {
	var r response
	began := time.Now()
	c.watchdog.Reset(c.patience - c.idle)
	err := c.stream.RecvMsg(&r)
	c.idle += time.Since(began)
	switch {
	case !c.watchdog.Stop():
		return r, c.stalled()
	case err != nil && c.failure != nil:
		return r, c.endpoint.explain(withFailure(err, c.failure))
	case errors.Is(err, io.EOF):
		return r, io.EOF
	case err != nil:
		return r, c.endpoint.explain(err)
	case r.GetFatalError() != nil:
		c.failure = r.GetFatalError()
	case r.GetProgress() == nil:
		c.sawWork()
	}
	return r, nil
}

func (c *call) sawWork() { c.idle = 0 }

func (c *call) stalled() error {
	return transient(fmt.Errorf("%w: no block and no sign of work for %s (--stall-timeout), so the endpoint's head may be frozen", errStalled, c.patience))
}

// withFailure adds a module's last words to the status that ended its stream.
func withFailure(end error, failure *pbrpc.Error) error {
	const maxLogs = 10
	text := fmt.Sprintf("module %q failed: %s", failure.GetModule(), failure.GetReason())
	if logs := failure.GetLogs(); len(logs) > 0 {
		text += "; its last logs: " + strings.Join(logs[max(0, len(logs)-maxLogs):], " | ")
	}
	if errors.Is(end, io.EOF) {
		return status.Error(codes.InvalidArgument, text)
	}
	s := status.Convert(end)
	return status.Errorf(s.Code(), "%s (%s)", text, s.Message())
}
