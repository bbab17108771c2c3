package scripted

import (
	"context"
	"slices"
	"sync"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"google.golang.org/grpc/metadata"
)

// Request is the record of one call.
type Request struct {
	*pbrpc.Request
	Metadata metadata.MD
	// Compression is that of the answers.
	Compression string
	// Probe marks a module that reads only the clock. It gets empty output, and meets no fault or script.
	Probe bool
	// From is the first block that it asked for, once its cursor or relative start was resolved.
	From uint64
	// Sent is each block that was handed to the transport, and Undos the last valid block of each undo.
	Sent, Undos []Ref
}

// Requests returns the calls so far, oldest first, without the probes.
func (s *Server) Requests() []Request { return s.recorded(false) }

// Probes returns the calls that Requests leaves out.
func (s *Server) Probes() []Request { return s.recorded(true) }

func (s *Server) recorded(probes bool) (requests []Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.requests {
		if r.Probe == probes {
			snapshot := *r
			snapshot.Sent, snapshot.Undos = slices.Clip(r.Sent), slices.Clip(r.Undos)
			requests = append(requests, snapshot)
		}
	}
	return requests
}

// At runs fault once, in the next stream that comes to the block, before the
// block is sent. An error ends that stream. Faults at one block take turns.
func (s *Server) At(number uint64, fault func(stream context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[number] = append(s.faults[number], fault)
}

// FailAt ends one stream with err in place of the block.
func (s *Server) FailAt(number uint64, err error) {
	s.At(number, func(context.Context) error { return err })
}

// StallAt makes one stream fall silent before the block, until release is called or its client leaves.
func (s *Server) StallAt(number uint64) (release func()) {
	released := make(chan struct{})
	s.At(number, func(stream context.Context) error {
		select {
		case <-released:
		case <-stream.Done():
		}
		return stream.Err()
	})
	return sync.OnceFunc(func() { close(released) })
}

// RefuseCursors makes every cursor invalid from now on, as another provider's may be.
func (s *Server) RefuseCursors() { s.record(func() { s.refusesCursors = true }) }

// Script hands the next call to script, once its session has been sent. Scripts
// take turns. One that ends with [Call.Serve] only adds messages at the start.
func (s *Server) Script(script func(*Call) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scripts = append(s.scripts, script)
}

func (s *Server) takeFault(number uint64) func(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	faults := s.faults[number]
	if len(faults) == 0 {
		return nil
	}
	s.faults[number] = faults[1:]
	return faults[0]
}

func (s *Server) takeScript() func(*Call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.scripts) == 0 {
		return (*Call).Serve
	}
	script := s.scripts[0]
	s.scripts = s.scripts[1:]
	return script
}

func (s *Server) record(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}
