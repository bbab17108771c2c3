package clickhousetest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// writer speaks the loader's protocol one call at a time, where an extractor would retry by itself.
type writer struct {
	t      *testing.T
	loader loaderv1.LoaderServiceClient
	module *module
	wanted span.Span
	id     *loaderv1.Writer

	allowAdditions bool
	// record is the writer's range, as the loader last described it.
	record *loaderv1.Range
}

func newWriter(t *testing.T, loader loaderv1.LoaderServiceClient, m *module, wanted span.Span) *writer {
	return &writer{t: t, loader: loader, module: m, wanted: wanted, id: &loaderv1.Writer{Owner: rand.Text()}}
}

var tail = span.Span{Start: 100, Stop: span.Open}

// startTail returns a writer that has claimed every block from 100 on.
func startTail(t *testing.T, loader loaderv1.LoaderServiceClient, m *module) *writer {
	t.Helper()
	w := newWriter(t, loader, m, tail)
	require.NoError(t, w.start())
	return w
}

func (w *writer) open() error {
	opened, err := w.loader.Open(w.t.Context(), &loaderv1.OpenRequest{
		Module: &loaderv1.Module{Name: "out", Hash: "1"},
		Output: &loaderv1.Output{Files: schema.Files(w.module.root), Message: "Out"},
		Owner:  w.id.GetOwner(), Wanted: w.wanted.Proto(), AllowAdditions: w.allowAdditions,
	})
	w.learn(opened.GetDataset())
	return err
}

func (w *writer) claim() error {
	claimed, err := w.loader.Claim(w.t.Context(), &loaderv1.ClaimRequest{Writer: w.id, Wanted: w.wanted.Proto()})
	w.learn(claimed.GetDataset())
	return err
}

func (w *writer) start() error {
	if err := w.open(); err != nil {
		return err
	}
	return w.claim()
}

func (w *writer) learn(d *loaderv1.Dataset) {
	if d == nil {
		return
	}
	w.id.DatasetId, w.id.ModuleHash, w.id.Layout, w.record = d.GetId(), d.GetModule().GetHash(), d.GetLayout(), nil
	for _, r := range d.GetRanges() {
		if r.GetOwner() == w.id.GetOwner() {
			w.record = r
		}
	}
}

type chunk struct {
	table, rows int
	data        []byte
}

type segment struct {
	header *segmentv1.Header
	chunks []chunk
}

// step is the segment that takes the record to next: blocks of a fork, or an undo.
func (w *writer) step(next uint64, fork int) segment {
	from := w.record.GetPosition()
	to := &segmentv1.Position{NextBlock: next, LastHash: hashOf(next-1, fork), ReversibleFrom: next}
	if w.wanted.IsOpen() {
		to.ReversibleFrom = w.wanted.Start
	}
	s := segment{header: &segmentv1.Header{Id: rand.Text(), From: from, To: to, Live: w.wanted.IsOpen()}}
	batch := w.module.plan.NewBatch()
	for block := from.GetNextBlock(); block < next; block++ {
		at := codec.Block{Number: block, Hash: hashOf(block, fork), Time: time.Unix(1_700_000_000+12*int64(block), 0)}
		require.NoError(w.t, batch.Encode(at, w.module.message(w.t, block, fork)))
	}
	require.NoError(w.t, batch.Chunks(func(table, rows int, data []byte) error {
		s.chunks = append(s.chunks, chunk{table, rows, bytes.Clone(data)})
		return nil
	}))
	return s
}

// begin sends a segment up to, and not including, its last chunk. The function that it returns sends the rest.
func (w *writer) begin(s segment) (finish func() error) {
	stream, err := w.loader.Apply(w.t.Context())
	send := func(request *loaderv1.ApplyRequest) {
		if err == nil {
			err = stream.Send(request)
		}
	}
	sendChunks := func(chunks []chunk) {
		for _, c := range chunks {
			size := uint64(len(c.data))
			send(&loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Chunk{Chunk: &segmentv1.Chunk{
				Table: uint32(c.table), Rows: uint32(c.rows), Size: size, StoredSize: size,
				Checksum: crc32.Checksum(c.data, crc32.MakeTable(crc32.Castagnoli)),
			}}})
			send(&loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Piece{Piece: c.data}})
		}
	}
	send(&loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Begin_{Begin: &loaderv1.ApplyRequest_Begin{
		Writer: w.id, Attempt: w.record.GetAttempt(), Header: s.header, Chunks: uint32(len(s.chunks)),
	}}})
	last := max(len(s.chunks)-1, 0)
	sendChunks(s.chunks[:last])
	return func() error {
		sendChunks(s.chunks[last:])
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		applied, err := stream.CloseAndRecv()
		if err == nil {
			w.record = applied.GetRange()
		}
		return err
	}
}

func (w *writer) send(s segment) error { return w.begin(s)() }

// advance takes the record to next, or ends the test.
func (w *writer) advance(next uint64, fork int) {
	w.t.Helper()
	require.NoError(w.t, w.send(w.step(next, fork)))
}

// insist is advance with an extractor's retries.
func (w *writer) insist(next uint64, fork int) {
	w.t.Helper()
	err := w.send(w.step(next, fork))
	for range 5 {
		if code := status.Code(err); code != codes.Aborted && code != codes.Unavailable {
			break
		}
		if err = w.open(); err == nil && w.record.GetPosition().GetLastHash() != hashOf(next-1, fork) {
			err = w.send(w.step(next, fork))
		}
	}
	require.NoError(w.t, err)
}

func requireRefused(t *testing.T, err error, reason string) {
	t.Helper()
	require.ErrorContains(t, err, reason)
	require.Equal(t, codes.FailedPrecondition, status.Code(err))
}
