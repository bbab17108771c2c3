package e2e

import (
	"crypto/rand"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

// byHand speaks the loader's protocol, and can send what no extractor would.
type byHand struct {
	t       *testing.T
	client  loaderv1.LoaderServiceClient
	module  extractor.Module
	plan    *codec.Plan
	writer  *loaderv1.Writer
	attempt uint64
}

func openByHand(t *testing.T, dsn string) *byHand {
	h := &byHand{t: t, client: harness.Serve(t, dsn, db.WriteAuto), module: extractor.Module{
		Identity: &loaderv1.Module{Name: "m", Hash: "1"}, Output: new(segmentv1.Position).ProtoReflect().Descriptor(),
	}}
	opened, err := h.client.Open(t.Context(), h.module.OpenRequest(""))
	require.NoError(t, err)
	h.writer = &loaderv1.Writer{DatasetId: opened.GetDataset().GetId(), ModuleHash: "1", Layout: opened.GetDataset().GetLayout(), Owner: "me"}
	derived, err := h.module.Schema()
	require.NoError(t, err)
	format := codec.Postgres
	if harness.IsClickHouse(dsn) {
		format = codec.ClickHouse
	}
	h.plan, err = codec.Compile(derived, format)
	require.NoError(t, err)
	return h
}

func (h *byHand) claim(blocks span.Span) {
	resp, err := h.client.Claim(h.t.Context(), &loaderv1.ClaimRequest{Writer: h.writer, Wanted: blocks.Proto()})
	require.NoError(h.t, err)
	h.attempt = resp.GetDataset().GetRanges()[0].GetAttempt()
}

// segment is the messages of one final block: begin, then a chunk and a piece for each of two tables.
func (h *byHand) segment(number uint64) []*loaderv1.ApplyRequest {
	position := func(next uint64) *segmentv1.Position {
		return &segmentv1.Position{NextBlock: next, LastHash: harness.FinalBlock(next-1, nil).Hash, ReversibleFrom: next}
	}
	begin := &loaderv1.ApplyRequest_Begin{Writer: proto.CloneOf(h.writer), Attempt: h.attempt, Chunks: 2,
		Header: &segmentv1.Header{Id: rand.Text(), From: position(number), To: position(number + 1)}}
	messages := []*loaderv1.ApplyRequest{{Part: &loaderv1.ApplyRequest_Begin_{Begin: begin}}}
	block, batch := harness.FinalBlock(number, []byte{8, 1}), h.plan.NewBatch()
	require.NoError(h.t, batch.Encode(codec.Block{Number: number, Hash: block.Hash, Time: block.Time}, block.Payload))
	require.NoError(h.t, batch.Chunks(func(table, rows int, data []byte) error {
		chunk := &segmentv1.Chunk{Table: uint32(table), Rows: uint32(rows), Size: uint64(len(data)), StoredSize: uint64(len(data)),
			Checksum: crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))}
		messages = append(messages, &loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Chunk{Chunk: chunk}},
			&loaderv1.ApplyRequest{Part: &loaderv1.ApplyRequest_Piece{Piece: append([]byte(nil), data...)}})
		return nil
	}))
	return messages
}

func (h *byHand) apply(messages []*loaderv1.ApplyRequest) error {
	stream, err := h.client.Apply(h.t.Context())
	require.NoError(h.t, err)
	for _, message := range messages {
		if stream.Send(message) != nil {
			break
		}
	}
	_, err = stream.CloseAndRecv()
	return err
}

func TestBothDatabasesKeepTheLedgersRules(t *testing.T) {
	t.Parallel()
	type messages = []*loaderv1.ApplyRequest
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		h, blocks := openByHand(t, dsn), span.Span{Start: 10, Stop: 13}
		h.claim(blocks)
		first := h.segment(10)
		require.NoError(t, h.apply(first))
		require.NoError(t, h.apply(first), "the last segment is confirmed again")
		want := harness.Dump(t, dsn, "")
		require.Len(t, want["_blocks_"], 1)

		for name, c := range map[string]struct {
			block uint64
			spoil func(m messages) messages
			code  codes.Code
		}{
			"the same block as another segment": {10, func(m messages) messages { return m }, codes.Aborted},
			"a gap":                             {12, func(m messages) messages { return m }, codes.Aborted},
			"outside any claim":                 {20, func(m messages) messages { return m }, codes.Aborted},
			"another fork":                      {11, func(m messages) messages { m[0].GetBegin().Header.From.LastHash = "x"; return m }, codes.Aborted},
			"an earlier attempt":                {11, func(m messages) messages { m[0].GetBegin().Attempt--; return m }, codes.Aborted},
			"another owner":                     {11, func(m messages) messages { m[0].GetBegin().Writer.Owner = "you"; return m }, codes.Aborted},
			"another layout":                    {11, func(m messages) messages { m[0].GetBegin().Writer.Layout = "x"; return m }, codes.Aborted},
			"past the claim":                    {11, func(m messages) messages { m[0].GetBegin().Header.To.NextBlock = 14; return m }, codes.FailedPrecondition},
			"cut short":                         {11, func(m messages) messages { return m[:4] }, codes.InvalidArgument},
			"no beginning":                      {11, func(m messages) messages { return m[1:] }, codes.InvalidArgument},
			"no such table":                     {11, func(m messages) messages { m[3].GetChunk().Table = 3; return m }, codes.InvalidArgument},
			"a huge chunk":                      {11, func(m messages) messages { m[3].GetChunk().Size = 1 << 40; return m }, codes.InvalidArgument},
			"a flipped bit":                     {11, func(m messages) messages { m[4].GetPiece()[9] ^= 1; return m }, codes.DataLoss},
		} {
			err := h.apply(c.spoil(h.segment(c.block)))
			require.Equal(t, c.code, status.Code(err), "%s: %v", name, err)
			h.claim(blocks) // As a writer does after any error.
			harness.RequireSame(t, want, harness.Dump(t, dsn, ""))
		}

		require.NoError(t, h.apply(h.segment(11)))
		require.Len(t, harness.Dump(t, dsn, "")["_blocks_"], 2)
	})
}

func TestRequestsPastTheLimitsAreRefused(t *testing.T) {
	t.Parallel()
	h := openByHand(t, testdb.Postgres(t))
	for name, c := range map[string]struct {
		spoil func(*loaderv1.OpenRequest)
		code  codes.Code
	}{
		"a huge message": {func(r *loaderv1.OpenRequest) { r.Output.Message = strings.Repeat("x", 17<<20) }, codes.ResourceExhausted},
		"no descriptors": {func(r *loaderv1.OpenRequest) { r.Output = nil }, codes.InvalidArgument},
		"no module":      {func(r *loaderv1.OpenRequest) { r.Module = nil }, codes.InvalidArgument},
		"a huge owner":   {func(r *loaderv1.OpenRequest) { r.Owner = strings.Repeat("x", 5000) }, codes.InvalidArgument},
		"a huge block":   {func(r *loaderv1.OpenRequest) { r.LowestBlock = new(uint64(1 << 63)) }, codes.InvalidArgument},
	} {
		req := h.module.OpenRequest("other")
		c.spoil(req)
		_, err := h.client.Open(t.Context(), req)
		require.Equal(t, c.code, status.Code(err), "%s: %.200v", name, err)
	}
}

func TestHealthNeedsNoToken(t *testing.T) {
	t.Parallel()
	l := harness.StartLoader(t, testdb.Postgres(t), "--token", adminToken)
	health, err := grpc_health_v1.NewHealthClient(harness.Dial(t, l.Addr)).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "weir.loader.v1.LoaderService"})
	require.NoError(t, err)
	require.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.GetStatus())
}
