package enginetest_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/enginetest"
	"github.com/weir-data/weir/internal/testenv"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
	"github.com/weir-data/weir/substreams"
)

var modules = []poolstate.Module{poolstate.DBOut, poolstate.DigestOut, poolstate.KeysOut, poolstate.EventsOut}

func TestCutsOfRealBlocks(t *testing.T) {
	chain, blocks, provided := mainnet(t)
	engine := enginetest.Start(t, chain.Name, enginetest.Bury(t, blocks))
	p, err := substreams.Build(chain, substreams.Options{})
	require.NoError(t, err)

	sizes := map[poolstate.Module]int{}
	for _, m := range modules {
		out, err := substreams.Output(p, chain, m)
		require.NoError(t, err)
		client, err := stream.New(stream.Config{Endpoint: engine.Endpoint, Modules: out.Modules, OutputModule: out.Name})
		require.NoError(t, err)
		var cuts payloads
		require.NoError(t, client.Stream(t.Context(), extractor.Request{Start: 1, Stop: 1 + uint64(len(blocks)), FinalOnly: true}, &cuts))
		require.Len(t, cuts, len(blocks))

		known := poolstate.NewPoolSet(chain.Pools...)
		for i, block := range blocks {
			want, err := poolstate.Compute(chain, m, block, known)
			require.NoError(t, err)
			got, err := poolstate.Compute(chain, m, cuts[i], nil)
			require.NoError(t, err)
			require.Equal(t, want, got, "%s, block %d", m, i+1)
			_, created, err := poolstate.Created(chain, block)
			require.NoError(t, err)
			for _, pool := range created {
				known[pool.ID] = pool
			}
		}
		require.Len(t, known, len(chain.Pools)+2, "two of the blocks create a pair")
		sizes[m] = len(slices.Concat(cuts[:provided]...))
	}

	share := float64(sizes[poolstate.DBOut]) / float64(len(slices.Concat(blocks[:provided]...)))
	digest := sizes[poolstate.DigestOut] / provided
	t.Logf("over %d blocks of a provider's: db_out reads %.1f%% of the bytes (%d a block), digest_out %d a block",
		provided, 100*share, sizes[poolstate.DBOut]/provided, digest)
	assert.LessOrEqual(t, share, 0.10)
	assert.LessOrEqual(t, digest, 8000)
}

type payloads [][]byte

func (p *payloads) Block(b extractor.Block) error {
	*p = append(*p, b.Payload)
	return nil
}

func (*payloads) Undo(extractor.Undo) error { return assert.AnError }

// mainnet returns the recorded blocks as one chain from block 1, and how many of them,
// at its start, are a provider's own bytes. The others are replayed, and have v4 pools.
func mainnet(t *testing.T) (chain *poolstate.Chain, blocks [][]byte, provided int) {
	root := testenv.Mainnet(t)
	chain, _ = poolstate.BuiltinChain("mainnet")
	chain.V2Factory.StartBlock, chain.V3Factory.StartBlock, chain.PoolManager.StartBlock = 1, 1, 1
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()

	parent := make([]byte, 32)
	for _, folder := range []string{"provider", "replayed"} {
		provided = len(blocks)
		list, err := os.Open(filepath.Join(root, folder, "pools.jsonl"))
		require.NoError(t, err)
		pools, err := poolstate.ParsePools(list)
		require.NoError(t, err)
		require.NoError(t, list.Close())
		for _, pool := range pools {
			if !slices.Contains(chain.Pools, pool) {
				chain.Pools = append(chain.Pools, pool)
			}
		}
		files, err := filepath.Glob(filepath.Join(root, folder, "*.binpb.zst"))
		require.NoError(t, err)
		for _, file := range files {
			packed, err := os.ReadFile(file)
			require.NoError(t, err)
			block, err := decoder.DecodeAll(packed, nil)
			require.NoError(t, err)
			block, parent = relink(t, block, uint64(len(blocks)+1), parent)
			blocks = append(blocks, block)
		}
	}
	return chain, blocks, provided
}

// relink gives a block another number and parent, and returns it with its hash.
func relink(t *testing.T, block []byte, number uint64, parent []byte) (relinked, hash []byte) {
	const hashField, numberField, headerField = 2, 3, 5
	var head []byte
	for len(block) > 0 {
		field, _, size := protowire.ConsumeField(block)
		require.Positive(t, size)
		if field == hashField || field == numberField || field == headerField {
			head = append(head, block[:size]...)
		} else {
			relinked = append(relinked, block[:size]...)
		}
		block = block[size:]
	}
	identity := new(poolstatev1.Block)
	require.NoError(t, proto.Unmarshal(head, identity))
	identity.Number, identity.Header.ParentHash = number, parent
	relinked, err := proto.MarshalOptions{}.MarshalAppend(relinked, identity)
	require.NoError(t, err)
	return relinked, identity.GetHash()
}
