package extractor

import (
	"context"
	"errors"
	"io"
	"slices"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/segment"
)

// pieceSize holds a usual chunk in one message, and cuts up only those with a huge block.
const pieceSize = 2 * chunkSize

// send streams one segment to the loader, and waits for its commit.
func (s *shipper) send(ctx context.Context, entry segment.Entry, attempt uint64) (*loaderv1.ApplyResponse, error) {
	ctx, shipping := startShipSpan(ctx, entry)
	defer shipping.End()
	s.tally.shipperWaitsOn(Database)
	defer s.tally.shipperWaitsOn(nothing)

	reader, err := s.spool.Open(entry)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()

	// Cancelling, never closing, is what keeps a half-sent segment from being committed.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.config.Loader.Apply(ctx)
	if err != nil {
		return nil, err
	}
	begin := &loaderv1.ApplyRequest_Begin{Writer: s.writer(), Attempt: attempt, Header: entry.Header, Chunks: uint32(len(reader.Chunks()))}
	err = stream.Send(&loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Begin_{Begin: begin}})
	if err == nil {
		err = s.sendChunks(stream, reader)
	}
	// io.EOF says only that the loader has answered early.
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	applied, err := stream.CloseAndRecv()
	if err == nil {
		s.tally.loaded(entry.Header, reader.Chunks())
	}
	return applied, err
}

func (s *shipper) sendChunks(stream loaderv1.LoaderService_ApplyClient, reader *segment.Reader) error {
	for _, chunk := range reader.Chunks() {
		stored, err := reader.ReadChunk(chunk, s.buffer)
		if err != nil {
			return err
		}
		if cap(stored) <= pieceSize {
			s.buffer = stored
		}
		if err := stream.Send(&loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Chunk{Chunk: chunk}}); err != nil {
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
