package clickhousetest

import (
	"bytes"
	"crypto/rand"
	"hash/crc32"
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
	id     *loaderv1.Writer

	allowAdditions bool
	// record is the writer's range, as the loader last described it.
	record *loaderv1.Range
}

// tail is the blocks that every writer asks for. None of them is final.
var tail = span.Span{Start: 100, Stop: span.Open}

func newWriter(t *testing.T, loader loaderv1.LoaderServiceClient, m *module) *writer {
	return &writer{t: t, loader: loader, module: m, id: &loaderv1.Writer{Owner: rand.Text()}}
}

// startTail returns a writer that has claimed the tail.
func startTail(t *testing.T, loader loaderv1.LoaderServiceClient, m *module) *writer {
	t.Helper()
	w := newWriter(t, loader, m)
	require.NoError(t, w.open())
	claimed, err := loader.Claim(t.Context(), &loaderv1.ClaimRequest{Writer: w.id, Wanted: tail.Proto()})
	require.NoError(t, err)
	w.learn(claimed.GetDataset())
	return w
}

func (w *writer) open() error {
	opened, err := w.loader.Open(w.t.Context(), &loaderv1.OpenRequest{
		Module: &loaderv1.Module{Name: "out", Hash: "1"},
		Output: &loaderv1.Output{Files: schema.Files(w.module.root), Message: "Out"},
		Owner:  w.id.GetOwner(), Wanted: tail.Proto(), AllowAdditions: w.allowAdditions,
	})
	w.learn(opened.GetDataset())
	return err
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
	to := &segmentv1.Position{NextBlock: next, LastHash: hashOf(next-1, fork), ReversibleFrom: tail.Start}
	s := segment{header: &segmentv1.Header{Id: rand.Text(), From: from, To: to, Live: true}}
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

func (w *writer) send(s segment) error {
	requests := []*loaderv1.ApplyRequest{{Part: &loaderv1.ApplyRequest_Begin_{Begin: &loaderv1.ApplyRequest_Begin{
		Writer: w.id, Attempt: w.record.GetAttempt(), Header: s.header, Chunks: uint32(len(s.chunks)),
	}}}}
	for _, c := range s.chunks {
		size := uint64(len(c.data))
		requests = append(requests, &loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Chunk{Chunk: &segmentv1.Chunk{
			Table: uint32(c.table), Rows: uint32(c.rows), Size: size, StoredSize: size,
			Checksum: crc32.Checksum(c.data, crc32.MakeTable(crc32.Castagnoli)),
		}}}, &loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Piece{Piece: c.data}})
	}
	stream, err := w.loader.Apply(w.t.Context())
	if err != nil {
		return err
	}
	for _, request := range requests {
		if stream.Send(request) != nil {
			break // CloseAndRecv says why.
		}
	}
	applied, err := stream.CloseAndRecv()
	if err == nil {
		w.record = applied.GetRange()
	}
	return err
}

// advance takes the record to next, or ends the test.
func (w *writer) advance(next uint64, fork int) {
	w.t.Helper()
	require.NoError(w.t, w.send(w.step(next, fork)))
}

func requireRefused(t *testing.T, err error, reason string) {
	t.Helper()
	require.ErrorContains(t, err, reason)
	require.Equal(t, codes.FailedPrecondition, status.Code(err))
}
