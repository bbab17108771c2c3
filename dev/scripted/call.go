package scripted

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Call is one stream being served.
type Call struct {
	server  *Server
	stream  grpc.ServerStream
	request *Request
	typeURL string

	last                *Ref // the client's highest block, if it has any
	next, stop, handoff uint64
}

func (s service) Blocks(req *pbrpc.Request, stream pbrpc.Stream_BlocksServer) error {
	ctx := stream.Context()
	release, err := s.admit()
	if err != nil {
		return err
	}
	defer release()
	modules := req.GetModules().GetModules()
	i := slices.IndexFunc(modules, func(m *pbsubstreams.Module) bool { return m.GetName() == req.GetOutputModule() })
	if i < 0 {
		return status.Errorf(codes.InvalidArgument, "no module is named %q", req.GetOutputModule())
	}
	module := modules[i]
	inputs := module.GetInputs()
	md, _ := metadata.FromIncomingContext(ctx)
	c := &Call{
		server:  s.Server,
		stream:  stream,
		request: &Request{Request: req, Metadata: md, Probe: len(inputs) == 1 && inputs[0].GetSource().GetType() == "sf.substreams.v1.Clock"},
		typeURL: "type.googleapis.com/" + strings.TrimPrefix(module.GetOutput().GetType(), "proto:"),
	}
	c.request.Compression = s.compression(ctx)
	refusal := cmp.Or(s.authenticate(ctx), c.resolve(module.GetInitialBlock()))
	s.record(func() { s.requests = append(s.requests, c.request) })
	if refusal != nil {
		return refusal
	}
	if err := grpc.SetSendCompressor(ctx, c.request.Compression); err != nil {
		return err
	}

	session := &pbrpc.SessionInit{TraceId: "scripted", ResolvedStartBlock: c.request.From, LinearHandoffBlock: c.handoff}
	if s.options.Session != nil && !c.request.Probe {
		s.options.Session(session)
	}
	if err := c.Send(&pbrpc.Response{Message: &pbrpc.Response_Session{Session: session}}); err != nil {
		return err
	}
	if c.request.Probe {
		return c.Serve()
	}
	return s.takeScript()(c)
}

// resolve works out where the stream starts, stops and leaves its cache.
func (c *Call) resolve(initialBlock uint64) error {
	req, o := c.request, c.server.options
	now, _ := c.server.snapshot()
	switch start := req.GetStartBlockNum(); {
	case req.GetStartCursor() != "":
		last, ok := c.server.parseCursor(req.GetStartCursor())
		c.server.record(func() { ok = ok && !c.server.refusesCursors })
		if !ok {
			return status.Errorf(codes.InvalidArgument, "invalid cursor %q", req.GetStartCursor())
		}
		c.last, c.next = &last, now.junction(last).Number+1
	case start <= 0:
		c.next = o.First
		if start < 0 {
			c.next = max(o.First, uint64(max(int64(now.head)+start, 0)))
		}
	default:
		c.next = uint64(start)
	}
	req.From, c.stop, c.handoff = c.next, cmp.Or(req.GetStopBlockNum(), math.MaxUint64), c.next
	if req.GetProductionMode() {
		c.handoff = max(c.next, min(now.final+1, c.stop, cmp.Or(o.Handoff, math.MaxUint64)))
	}
	switch lowest := max(o.First, initialBlock); {
	case c.next < lowest:
		return status.Errorf(codes.InvalidArgument, "start block %d is below the first, %d", c.next, lowest)
	case c.next >= c.stop:
		return status.Errorf(codes.InvalidArgument, "start block %d is not below stop block %d", c.next, c.stop)
	}
	return nil
}

// Context ends when the client leaves.
func (c *Call) Context() context.Context { return c.stream.Context() }

// Serve follows the chain up to the stop block.
func (c *Call) Serve() error {
	for c.next < c.stop {
		now, moved := c.server.snapshot()
		var err error
		switch {
		case c.last != nil && now.junction(*c.last) != *c.last:
			err = c.SendUndo(now.junction(*c.last))
		case c.next > now.head || c.next > now.final && c.request.GetFinalBlocksOnly():
			if c.server.options.EndsAtHead {
				return nil
			}
			err = c.wait(moved)
		case c.server.options.Skips != nil && c.server.options.Skips(c.next):
			c.next++
		default:
			err = c.step(now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) wait(moved <-chan struct{}) error {
	select {
	case <-moved:
		return nil
	case <-time.Tick(c.server.options.Heartbeat): // With no interval it never fires.
		return c.SendProgress(new(pbrpc.ModulesProgress))
	case <-c.Context().Done():
		return c.Context().Err()
	}
}

func (c *Call) step(now chain) error {
	if !c.request.Probe {
		if fault := c.server.takeFault(c.next); fault != nil {
			if err := fault(c.Context()); err != nil {
				return err
			}
		}
	}
	block := now.at(c.next)
	return c.SendBlock(block, min(block.Number, now.final))
}

// SendBlock sends a block, unless it is cached and has no output. Serve goes on from there.
func (c *Call) SendBlock(block Ref, finalHeight uint64) error {
	var payload []byte
	if !c.request.Probe {
		payload = c.server.options.Payload(block.Number, block.Fork)
	}
	c.next = block.Number + 1
	if len(payload) == 0 && block.Number < c.handoff {
		return nil
	}
	c.last = &block
	c.server.record(func() { c.request.Sent = append(c.request.Sent, block) })
	hash, at := c.server.options.Clock(block.Number, block.Fork)
	clock := &pbsubstreams.Clock{Id: hash, Number: block.Number, Timestamp: timestamppb.New(at)}
	return c.stream.SendMsg(&blockMessage{
		data:   &pbrpc.BlockScopedData{Clock: clock, Cursor: c.server.cursor(block, finalHeight), FinalBlockHeight: finalHeight},
		module: c.request.GetOutputModule(), typeURL: c.typeURL, payload: payload,
	})
}

// SendUndo takes back every block above valid. Serve goes on from there.
func (c *Call) SendUndo(valid Ref) error {
	c.last, c.next = &valid, valid.Number+1
	c.server.record(func() { c.request.Undos = append(c.request.Undos, valid) })
	hash, _ := c.server.options.Clock(valid.Number, valid.Fork)
	signal := &pbrpc.BlockUndoSignal{LastValidBlock: &pbsubstreams.BlockRef{Id: hash, Number: valid.Number}, LastValidCursor: c.server.cursor(valid, c.server.Final())}
	return c.Send(&pbrpc.Response{Message: &pbrpc.Response_BlockUndoSignal{BlockUndoSignal: signal}})
}

// SendProgress reports on the server's parallel work.
func (c *Call) SendProgress(progress *pbrpc.ModulesProgress) error {
	return c.Send(&pbrpc.Response{Message: &pbrpc.Response_Progress{Progress: progress}})
}

// Send sends any message, unrecorded.
func (c *Call) Send(r *pbrpc.Response) error { return c.stream.SendMsg(r) }
