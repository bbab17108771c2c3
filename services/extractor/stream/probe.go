package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
)

// The protocol has no call for the head, for finality or for a block's hash,
// but any stream tells them. Streaming the user's module could set off a
// rebuild of its stores, so a probe streams one that reads only the clock.
const (
	probeModule   = "weir_probe"
	probePatience = 30 * time.Second

	// probeCode is the least WebAssembly that a Substreams host will run.
	probeCode = "\x00asm\x01\x00\x00\x00" +
		"\x01\x0b\x02" + "\x60\x01\x7f\x01\x7f" + "\x60\x02\x7f\x7f\x00" + // types: (i32) i32, and (i32, i32)
		"\x03\x03\x02\x00\x01" + // a function of each type
		"\x05\x03\x01\x00\x01" + // one page of memory
		"\x07\x29\x04" + "\x06memory\x02\x00" + "\x05alloc\x00\x00" + "\x07dealloc\x00\x01" + "\x0a" + probeModule + "\x00\x01" + // exports
		"\x0a\x09\x02" + "\x04\x00\x41\x08\x0b" + "\x02\x00\x0b" // bodies: return address 8, and do nothing
)

// probeRequest asks for the blocks from start on, which counts from the head if negative.
func probeRequest(start int64) *pbrpc.Request {
	const output = "proto:sf.substreams.v1.Clock"
	clock := &pbsubstreams.Module_Input_Source_{Source: &pbsubstreams.Module_Input_Source{Type: "sf.substreams.v1.Clock"}}
	return &pbrpc.Request{
		StartBlockNum: start,
		OutputModule:  probeModule,
		Modules: &pbsubstreams.Modules{
			Binaries: []*pbsubstreams.Binary{{Type: "wasm/rust-v1", Content: []byte(probeCode)}},
			Modules: []*pbsubstreams.Module{{
				Name:             probeModule,
				BinaryEntrypoint: probeModule,
				Kind:             &pbsubstreams.Module_KindMap_{KindMap: &pbsubstreams.Module_KindMap{OutputType: output}},
				Inputs:           []*pbsubstreams.Module_Input{{Input: clock}},
				Output:           &pbsubstreams.Module_Output{Type: output},
			}},
		},
	}
}

var errNoBlock = errors.New("the server has no such block")

// probe returns the first block that req brings.
func (c *Client) probe(ctx context.Context, req *pbrpc.Request) (block *pbrpc.BlockScopedData, err error) {
	err = c.endpoint.call(ctx, req, min(c.config.StallTimeout, probePatience), func(call *call) error {
		for answered := false; block == nil; answered = true {
			r, err := call.receive()
			if errors.Is(err, io.EOF) || answered && errors.Is(err, errStalled) {
				return errNoBlock
			} else if err != nil {
				return err
			}
			block = r.GetBlockScopedData()
		}
		return nil
	})
	return block, err
}

// tip is how far the chain has come.
type tip struct{ head, final uint64 }

func (c *Client) tip(ctx context.Context) (tip, error) {
	block, err := c.probe(ctx, probeRequest(-1))
	return tip{head: block.GetClock().GetNumber() + 1, final: block.GetFinalBlockHeight()}, err
}

// ResolveStart returns the block that lies -relative blocks behind the head.
// It lowers that to just above finality, so that no reorg can reach below it,
// but never below the module's initial block.
func (c *Client) ResolveStart(ctx context.Context, relative int64) (uint64, error) {
	if relative >= 0 {
		return uint64(relative), nil
	}
	t, err := retry(ctx, c, func(func()) (tip, error) { return c.tip(ctx) })
	if err != nil {
		return 0, fmt.Errorf("finding the chain head: %w", err)
	}
	behind := t.head - min(t.head, -uint64(relative))
	start := max(min(behind, t.final+1), c.output.GetInitialBlock())
	c.log.Info("resolved the start block", "relative", relative, "head", t.head, "final", t.final, "start", start)
	return start, nil
}
