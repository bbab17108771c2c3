package streamtest

import (
	"os"
	"path/filepath"
	"testing"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
)

func beginAtZero(p *pbsubstreams.Package) { p.Modules.Modules[0].InitialBlock = 0 }

func TestStoreNeedsItsWholeHistory(t *testing.T) {
	for name, chain := range map[string]string{"by the info call": "near", "by a probe": ""} {
		t.Run(name, func(t *testing.T) {
			d := newDataset(t, scripted.Options{First: 100, Head: 200, ChainName: chain})
			d.addStore(0)
			for _, vouched := range [][]string{nil, {"--first-block", "99"}} {
				refusal := harness.Fail(t, d.sink(append(vouched, "-s", "150", "-t", "160")...)...)
				assert.Contains(t, refusal, "history begins at block 100, so store store_totals would lack all from block 0")
				assert.Contains(t, refusal, "--first-block 100")
			}
			assert.Empty(t, d.Requests())

			harness.Run(t, d.sink("-s", "150", "-t", "160", "--first-block", "100")...)
			assert.Equal(t, d.canonical(150, 159), d.stored())
		})
	}
}

func TestHistoryThatIsLongEnough(t *testing.T) {
	for name, c := range map[string]struct{ first, store uint64 }{"the store begins with it": {100, 100}, "the chain counts from 1": {1, 0}} {
		t.Run(name, func(t *testing.T) {
			d := newDataset(t, scripted.Options{First: c.first, Head: 200, ChainName: "test"})
			d.addStore(c.store)
			harness.Run(t, d.sink("-s", "150", "-t", "160")...)
			assert.Equal(t, d.canonical(150, 159), d.stored())
			assert.Empty(t, d.Probes())
		})
	}
}

func TestPoolStateNeedsItsWholeHistory(t *testing.T) {
	d := newDataset(t, scripted.Options{First: 100, Head: 200, ChainName: "mine"})
	chain := filepath.Join(t.TempDir(), "chain.yaml")
	const description = "name: mine\nid: 7\nv2_factory: {address: \"0x5c69bee701ef814a2b6a3edd4b1652cb9cc5aa6f\", start_block: 0}\n"
	require.NoError(t, os.WriteFile(chain, []byte(description), 0o600))
	cmd := harness.Command(t, "sink", "pool-state", "--chain", chain, "-e", d.Endpoint(), "--dsn", d.dsn, "-s", "150", "-t", "160")
	cmd.Env = append(cmd.Env, "WEIR_FIRST_BLOCK=100")
	assert.Regexp(t, "history begins at block 100, so store .*store_pools_v2 would lack.*no start_block below 100", harness.StartCommand(t, cmd).Fails())
	assert.Empty(t, d.Requests())
}

func TestBlocksBelowTheHistoryAreNotClaimed(t *testing.T) {
	t.Run("known at the start", func(t *testing.T) {
		d := newDataset(t, scripted.Options{First: 100, Head: 200, ChainName: "test"})
		d.editPackage(beginAtZero)
		harness.Run(t, d.sink("-t", "120")...)
		assert.Equal(t, d.canonical(100, 119), d.stored())
		assert.Equal(t, []string{"100..120"}, d.held())
	})
	t.Run("known from the stream", func(t *testing.T) {
		d := newDataset(t, scripted.Options{First: 100, Head: 200})
		d.editPackage(beginAtZero)
		assert.Contains(t, harness.Fail(t, d.sink("-t", "120")...), "history begins at block 100: start there with -s")
		assert.Empty(t, d.stored())
		harness.Run(t, d.sink("-t", "120", "--first-block", "100")...)
		assert.Equal(t, d.canonical(100, 119), d.stored())
	})
}

func TestTypedNetworkMustBeTheEndpoints(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 20, ChainName: "Mainnet", ChainAliases: []string{"ethereum"}})
	d.editPackage(func(p *pbsubstreams.Package) { p.Network = "sepolia" })
	assert.Contains(t, harness.Fail(t, d.sink("-t", "5", "--network", "base")...), `serves "mainnet", not "base"`)
	cmd := harness.Command(t, d.sink("-t", "5")...)
	cmd.Env = append(cmd.Env, "WEIR_NETWORK=eth")
	assert.Contains(t, harness.StartCommand(t, cmd).Fails(), "add --endpoint-chain mainnet")
	assert.Contains(t, harness.Fail(t, d.sink("-t", "5", "--network", "eth", "--endpoint-chain", "base")...), `serves "mainnet", not "base"`)
	assert.Empty(t, d.Requests())

	unnamed := scripted.Start(t, scripted.Options{Head: 20, Payload: notes})
	for _, flags := range [][]string{
		{"-e", d.Endpoint()},
		{"-e", d.Endpoint(), "--network", "Ethereum"},
		{"-e", d.Endpoint(), "--network", "eth", "--endpoint-chain", "mainnet"},
		{"-e", unnamed.Endpoint(), "--network", "base"},
	} {
		assert.Contains(t, harness.Run(t, append([]string{"inspect", d.pkg, "-t", "5"}, flags...)...), `"4/0"`, flags)
	}
}

func TestRepairRemembersWhatWasSaidOfTheChain(t *testing.T) {
	d := newDataset(t, scripted.Options{First: 100, Head: 200, ChainName: "near-mainnet"})
	d.addStore(0)
	harness.Run(t, d.sink("-t", "120", "--first-block", "100", "--network", "near", "--endpoint-chain", "near-mainnet")...)
	harness.Query(t, d.dsn, "DELETE FROM _blocks_ WHERE number = 105")
	harness.Run(t, "verify", "--dsn", d.dsn, "-e", d.Endpoint(), "--repair")
	assert.Equal(t, d.canonical(100, 119), d.stored())
}
