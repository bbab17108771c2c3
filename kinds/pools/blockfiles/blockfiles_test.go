package blockfiles

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/internal/testenv"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

var mainnet, _ = poolstate.BuiltinChain("mainnet")

func hashOf(number uint64) []byte {
	return binary.BigEndian.AppendUint64(bytes.Repeat([]byte{1}, 24), number)
}

func block(number uint64, edits ...func(*pb.Block)) []byte {
	b := &pb.Block{Ver: 3, Number: number, Hash: hashOf(number), Header: &pb.BlockHeader{ParentHash: hashOf(number - 1)}}
	for _, edit := range edits {
		edit(b)
	}
	encoded, _ := proto.Marshal(b)
	return encoded
}

func field(number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

func dbin(version int, blocks ...[]byte) []byte {
	const typeURL = "type.googleapis.com/sf.ethereum.type.v2.Block"
	file := []byte("dbin\x00ETH01")
	if version == 1 {
		file = fmt.Appendf(nil, "dbin\x01\x00%c%s", len(typeURL), typeURL)
	}
	for _, b := range blocks {
		message := field(8, b)
		if version == 1 {
			message = field(11, append(field(1, []byte(typeURL)), field(2, b)...))
		}
		message = append(field(2, []byte("an id")), message...)
		file = append(binary.BigEndian.AppendUint32(file, uint32(len(message))), message...)
	}
	return file
}

func compressed(content []byte) []byte { return zstd.EncodeTo(nil, content) }

type files map[string][]byte

func (f files) write(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	for name, content := range f {
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, content, 0o600))
	}
	return folder
}

func open(t *testing.T, paths ...string) *Source {
	t.Helper()
	s, err := Open(t.Context(), paths, mainnet)
	require.NoError(t, err)
	return s
}

// receiver takes each block, and fails a test that undoes one.
type receiver func(extractor.Block) error

func (r receiver) Block(b extractor.Block) error { return r(b) }
func (receiver) Undo(extractor.Undo) error       { return errors.New("block files are final") }

func stream(ctx context.Context, s *Source, start, stop uint64) (blocks []extractor.Block, err error) {
	err = s.Stream(ctx, extractor.Request{Start: start, Stop: stop}, receiver(func(b extractor.Block) error {
		blocks = append(blocks, b)
		return nil
	}))
	return blocks, err
}

func requireStream(t *testing.T, s *Source, start, stop uint64) {
	t.Helper()
	blocks, err := stream(t.Context(), s, start, stop)
	require.NoError(t, err)
	require.Len(t, blocks, int(stop-start))
	for i, b := range blocks {
		n := start + uint64(i)
		require.Equal(t, extractor.Block{Number: n, Hash: hex.EncodeToString(hashOf(n)), Time: b.Time, ReversibleFrom: n + 1, Payload: block(n)}, b)
	}
}

func TestEveryContainerInBlockOrder(t *testing.T) {
	skippableFrame := []byte("\x50\x2a\x4d\x18\x01\x00\x00\x00\x00")
	folder := files{
		"z.binpb":     block(1),
		"Y.BINPB.ZST": append(skippableFrame, compressed(block(2))...),
		"x.dbin":      dbin(0, block(2), block(3), block(4)),
		"w.dbin.zst":  compressed(dbin(1, block(5), block(9))),
		// Of two copies, the one with more detail is taken.
		"a.binpb": block(3, func(b *pb.Block) { b.DetailLevel, b.Ver = 2, 4 }),
		"b.binpb": block(4, func(b *pb.Block) { b.Ver = 2 }),

		"notes.txt": []byte("no block"), "._z.binpb": []byte("no block"), "older.dbin/6.binpb": block(6), "named": block(10),
	}.write(t)
	s := open(t, folder, filepath.Join(folder, "named"), filepath.Join(folder, "z.binpb"))
	require.Equal(t, span.Set{{Start: 1, Stop: 6}, {Start: 9, Stop: 11}}, s.Spans())
	requireStream(t, s, 1, 6)
	requireStream(t, s, 4, 6)
	requireStream(t, s, 9, 11)

	_, err := stream(t.Context(), s, 4, 10)
	require.ErrorContains(t, err, "lack blocks 6-8")
}

func TestAnySpreadOfBlocksOverFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 20 {
		contents := make([][][]byte, 1+random.IntN(2*maxOpenFiles))
		for _, n := range slices.Concat(random.Perm(60), random.Perm(30)) {
			i := random.IntN(len(contents))
			contents[i] = append(contents[i], block(uint64(n+1)))
		}
		folder := files{}
		for i, blocks := range contents {
			if len(blocks) > 0 {
				folder[fmt.Sprintf("%d.dbin", i)] = dbin(i%2, blocks...)
			}
		}
		requireStream(t, open(t, folder.write(t)), 1+random.Uint64N(30), 31+random.Uint64N(31))
	}
}

func TestAMergedFileIsOpenedOnce(t *testing.T) {
	folder := files{"odd.dbin": dbin(0, block(1), block(5), block(3)), "even.dbin.zst": compressed(dbin(1, block(2), block(4)))}.write(t)
	err := open(t, folder).Stream(t.Context(), extractor.Request{Start: 1, Stop: 6}, receiver(func(b extractor.Block) error {
		if b.Number == 2 {
			return os.RemoveAll(folder)
		}
		return nil
	}))
	require.NoError(t, err)
}

func TestEachCreationIsFoundWithItsBlock(t *testing.T) {
	created := poolstate.Pool{Protocol: poolstate.V2, ID: poolstate.Address{3}.PoolID(), Token0: poolstate.Address{19: 1}, Token1: poolstate.Address{19: 2}}
	pairCreated, _ := hex.DecodeString("0d3648bd0f6ba80134a33ba9275ac585d9d315f0ad8355cddefde31afa28d0e9")
	token0, token1 := created.Token0.PoolID(), created.Token1.PoolID()
	creation := &pb.Log{Address: mainnet.V2Factory.Address[:], Topics: [][]byte{pairCreated, token0[:], token1[:]}, Data: append(created.ID[:], token0[:]...)}
	folder := files{"all.dbin": dbin(1, block(1), block(2, func(b *pb.Block) {
		b.TransactionTraces = []*pb.TransactionTrace{{Status: 1, Receipt: &pb.TransactionReceipt{Logs: []*pb.Log{creation}}}}
	}), block(8))}.write(t)

	s, err := Open(t.Context(), []string{folder}, mainnet)
	require.NoError(t, err)
	assert.Equal(t, map[poolstate.Pool]uint64{created: 2}, maps.Collect(s.Created))
}

func TestBadFilesAreNamed(t *testing.T) {
	merged := dbin(1, block(1), block(2))
	flipped := compressed(merged)
	flipped[len(flipped)-1]++
	// 8 GiB of zeros, as zstd blocks of 128 KiB.
	bomb := slices.Concat([]byte(zstdMagic+"\x00\x38"), bytes.Repeat([]byte("\x02\x00\x10\x00"), 1<<16))
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"empty":           {nil, "is empty"},
		"text":            {[]byte(`{"number": 1}`), "not a well-formed Ethereum Firehose block"},
		"other protobuf":  {field(1, []byte("hello")), "no 32-byte hash"},
		"cut block":       {block(1)[:50], "not a well-formed"},
		"cut header":      {merged[:6], "cut short"},
		"only a header":   {dbin(0), "cut short"},
		"cut length":      {merged[:len(dbin(1, block(1)))+2], "cut short"},
		"cut message":     {merged[:len(merged)-1], "cut short"},
		"cut zstd":        {compressed(merged)[:40], "cut short"},
		"cut zstd's end":  {flipped[:len(flipped)-2], "cut short"},
		"flipped zstd":    {flipped, "CRC"},
		"newer dbin":      {[]byte("dbin\x02ETH01"), "version 2"},
		"not Ethereum":    {[]byte("dbin\x00SOL01"), `"SOL01"`},
		"no payload":      {append(dbin(0), 0, 0, 0, 2, 8, 1), "message 1 holds no block"},
		"huge message":    {append(dbin(0), 0xff, 0xff, 0xff, 0xff), "limit of 256 MiB"},
		"zstd bomb":       {bomb, "limit of 256 MiB"},
		"huge window":     {[]byte(zstdMagic + "\x00\xa0\x02\x00\x10\x00"), "limit of 128 MiB"},
		"huge number":     {block(span.Open), "beyond any chain's"},
		"another genesis": {block(0), "--chain"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := files{"good.binpb": block(5), "bad.dbin": c.content}.write(t)
			_, err := Open(t.Context(), []string{folder}, mainnet)
			require.ErrorContains(t, err, "block file "+filepath.Join(folder, "bad.dbin")+": ")
			require.ErrorContains(t, err, c.want)
			require.NotErrorIs(t, err, io.EOF)
		})
	}
}

func TestBadPathsAreNamed(t *testing.T) {
	folder := files{"sub/1.binpb": block(1)}.write(t)
	for path, want := range map[string]string{folder: "has no .binpb", filepath.Join(folder, "absent"): "no such file", os.DevNull: "a device"} {
		_, err := Open(t.Context(), []string{path}, mainnet)
		require.ErrorContains(t, err, path)
		require.ErrorContains(t, err, want)
	}
}

func TestTwoForksAreRefused(t *testing.T) {
	for _, rival := range [][]byte{
		block(1, func(b *pb.Block) { b.Hash = hashOf(99) }),
		block(2, func(b *pb.Block) { b.Header.ParentHash = hashOf(99) }),
	} {
		_, err := Open(t.Context(), []string{files{"one.binpb": block(1), "rival.binpb": rival}.write(t)}, mainnet)
		require.ErrorContains(t, err, "one.binpb")
		require.ErrorContains(t, err, "rival.binpb")
	}
}

func TestStreamStopsWhenItMust(t *testing.T) {
	path := filepath.Join(files{"a.dbin": dbin(0, block(1), block(2))}.write(t), "a.dbin")
	s := open(t, path)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := stream(cancelled, s, 1, 3)
	require.ErrorIs(t, err, context.Canceled)
	err = s.Stream(t.Context(), extractor.Request{Start: 1, Stop: 3}, receiver(func(extractor.Block) error { return io.ErrClosedPipe }))
	require.ErrorIs(t, err, io.ErrClosedPipe)

	for _, replacement := range [][]byte{dbin(0, block(1)), dbin(0, block(1), block(3))} {
		require.NoError(t, os.WriteFile(path, replacement, 0o600))
		_, err = stream(t.Context(), s, 1, 3)
		require.ErrorIs(t, err, errChanged)
	}
}

func TestMainnetFiles(t *testing.T) {
	provider := filepath.Join(testenv.Mainnet(t), "provider")
	s := open(t, provider, filepath.Join(provider, "containers"))
	require.Equal(t, "[0-199 10500500 16021772 17686110-17686132 17686164 17686312]", fmt.Sprint(s.Spans()))

	blocks, err := stream(t.Context(), s, 0, 200)
	require.NoError(t, err)
	assert.Len(t, blocks, 200)
	assert.Equal(t, "2015-07-30 15:26:28 +0000 UTC", blocks[1].Time.String())

	pair, err := poolstate.ParsePoolID("0xba3a3e2fe94d60b656f2f5ff9e51c4b64679dabe")
	require.NoError(t, err)
	created := map[poolstate.PoolID]uint64{}
	for pool, block := range s.Created {
		created[pool.ID] = block
	}
	assert.EqualValues(t, 17686113, created[pair])
}
