package extractor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/segment"
)

// pieceSize holds a usual chunk in one message, and cuts up only those with a huge block.
const pieceSize = 2 * chunkSize

// shipment is segments that follow each other, and go in one commit.
type shipment []segment.Entry

func (s shipment) size() (bytes int64) {
	for _, e := range s {
		bytes += e.Size
	}
	return bytes
}

// header presents them to the loader as one segment. It has the last one's id,
// so that a record which names it makes all of them obsolete.
func (s shipment) header() *segmentv1.Header {
	h := proto.CloneOf(s[len(s)-1].Header)
	h.From, h.Blocks = s[0].Header.GetFrom(), 0
	for _, e := range s {
		h.Blocks += e.Header.GetBlocks()
		h.LastBlockTime = max(h.GetLastBlockTime(), e.Header.GetLastBlockTime())
	}
	return h
}

// storedChunk is a chunk, and the segment that has it.
type storedChunk struct {
	*segmentv1.Chunk
	in *segment.Reader
}

// send streams a shipment to the loader, and waits for its commit.
func (s *shipper) send(ctx context.Context, f *flight) (*loaderv1.ApplyResponse, error) {
	shipped := f.shipment
	ctx, shipping := startShipTrace(ctx, shipped)
	defer shipping.End()

	var chunks []storedChunk
	var rows uint64
	for _, entry := range shipped {
		reader, err := s.spool.Open(entry)
		if err != nil {
			return nil, err
		}
		defer func() { _ = reader.Close() }()
		for _, chunk := range reader.Chunks() {
			chunks = append(chunks, storedChunk{chunk, reader})
			if table := int(chunk.GetTable()); table > 0 && table < len(s.memory.schema.Layout.Tables) { // The others are Weir's own.
				rows += uint64(chunk.GetRows())
			}
		}
	}
	slices.SortStableFunc(chunks, func(a, b storedChunk) int { return cmp.Compare(a.GetTable(), b.GetTable()) })

	// Cancelling, never closing, is what keeps a half-sent segment from being committed.
	stream, err := s.config.Loader.Apply(ctx)
	if err != nil {
		return nil, err
	}
	begin := &loaderv1.ApplyRequest_Begin{Writer: s.writer(), Attempt: f.attempt, Header: shipped.header(), Chunks: uint32(len(chunks)), Singly: f.singly, Ahead: f.ahead}
	err = stream.Send(&loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Begin_{Begin: begin}})
	if err == nil {
		err = sendChunks(stream, chunks)
	}
	// io.EOF says only that the loader has answered early.
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	select {
	case <-f.turn:
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	applied, err := stream.CloseAndRecv()
	if err == nil {
		s.tally.loaded(shipped, rows)
	}
	return applied, err
}

var chunkBuffers = sync.Pool{New: func() any { return new([pieceSize]byte) }}

func sendChunks(stream loaderv1.LoaderService_ApplyClient, chunks []storedChunk) error {
	buffer := chunkBuffers.Get().(*[pieceSize]byte)
	defer chunkBuffers.Put(buffer)
	for _, chunk := range chunks {
		stored, err := chunk.in.ReadChunk(chunk.Chunk, buffer[:])
		if err != nil {
			return err
		}
		if err := stream.Send(&loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Chunk{Chunk: chunk.Chunk}}); err != nil {
			return err
		}
		for piece := range slices.Chunk(stored, pieceSize) {
			if err := stream.Send(&loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Piece{Piece: piece}}); err != nil {
				return err
			}
		}
	}
	return nil
}
