package querytest

import (
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/workload"
	"github.com/weir-data/weir/pkg/span"
)

const (
	changeset = "block_digest_pool_changeset"
	manifest  = "block_digest_event_manifest"
)

// damager changes a dataset's rows behind the ledger's back.
type damager struct {
	t   *testing.T
	dsn string
}

func (d damager) delete(table, where string) {
	harness.Query(d.t, d.dsn, "DELETE FROM "+table+" WHERE "+where)
}

// double gives the copy a key of its own, so that no merge and no constraint undoes the damage.
func (d damager) double(table, where string) {
	if harness.IsClickHouse(d.dsn) {
		harness.Query(d.t, d.dsn, fmt.Sprintf("INSERT INTO %[1]s SELECT * REPLACE (_row_id_ + 1000 AS _row_id_) FROM %[1]s WHERE %s", table, where))
		return
	}
	harness.Query(d.t, d.dsn, fmt.Sprintf(`CREATE TEMP TABLE copy AS SELECT * FROM %[1]s WHERE %s;
		UPDATE copy SET global_sequence = global_sequence || 'x'; INSERT INTO %[1]s SELECT * FROM copy`, table, where))
}

func (d damager) update(table, set, where string) {
	statement := fmt.Sprintf("UPDATE %s SET %s WHERE %s", table, set, where)
	if harness.IsClickHouse(d.dsn) {
		statement = fmt.Sprintf("ALTER TABLE %s UPDATE %s WHERE %s SETTINGS mutations_sync = 2", table, set, where)
	}
	harness.Query(d.t, d.dsn, statement)
}

func (d damager) deleteBlock(b *testchain.Block, withEvents bool) {
	tables := []string{changeset, manifest}
	for _, e := range b.Events {
		if withEvents && !slices.Contains(tables, e.Type) {
			tables = append(tables, e.Type)
		}
	}
	for _, table := range tables {
		d.delete(table, fmt.Sprint("_block_number_ = ", b.Number))
	}
	d.delete("_blocks_", fmt.Sprint("number = ", b.Number))
}

func (d damager) alterSlot(b *testchain.Block, p *testchain.Pool) {
	word := "0x" + strings.Repeat("7", 64)
	set := fmt.Sprintf(`slots[1] = jsonb_set(slots[1], '{value}', '"%s"')`, word)
	if harness.IsClickHouse(d.dsn) {
		set = fmt.Sprintf("`slots.value` = arrayConcat(['%s'], arrayPopFront(`slots.value`))", word)
	}
	d.update(changeset, set, ofPool(b, p))
}

func ofPool(b *testchain.Block, p *testchain.Pool) string {
	return fmt.Sprintf("_block_number_ = %d AND pool = '%s'", b.Number, p.ID)
}

// swapFrom returns the first v3 swap from a block on.
func swapFrom(t *testing.T, from uint64) (*testchain.Block, testchain.Event) {
	for _, b := range testchain.New(t, chainLength).Blocks[from:] {
		if i := slices.IndexFunc(b.Events, func(e testchain.Event) bool { return e.Type == "uniswap_v3_swap" }); i >= 0 {
			return b, b.Events[i]
		}
	}
	panic("the chain has no such swap")
}

func ofEvent(b *testchain.Block, e testchain.Event) string {
	return fmt.Sprintf("_block_number_ = %d AND block_index = %d", b.Number, e.BlockIndex)
}

// findings runs a command that must fail, and returns what it printed.
func findings(t *testing.T, args ...string) string {
	t.Helper()
	p := harness.Start(t, args...)
	p.Fails()
	return p.Stdout()
}

// blocksNamed returns what precedes the colon of each finding, once.
func blocksNamed(printed string) (named []string) {
	for line := range strings.Lines(printed) {
		if blocks, _, _ := strings.Cut(line, ":"); strings.HasPrefix(blocks, "block") && !slices.Contains(named, blocks) {
			named = append(named, blocks)
		}
	}
	return named
}

func TestDamageIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	node := httptest.NewServer(&testchain.Node{Chain: chain})
	t.Cleanup(node.Close)
	events := 0
	for _, b := range chain.Blocks {
		events += len(b.Events)
	}

	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p := startProvider(t, providerOptions{})
		p.load(t, dsn, "events_out")
		buildConstraints(t, dsn)
		fresh := harness.Dump(t, dsn, "")
		verify := []string{"verify", "--dsn", dsn}
		audit := []string{"audit", "--dsn", dsn, "--rpc", node.URL, "--rpc-rate", "1e6", "--rpc-batch", "200", "--all"}
		clean := harness.Run(t, verify...)
		require.Contains(t, strings.ReplaceAll(clean, ",", ""), fmt.Sprintf("and %d events: 0 findings", events))
		require.Contains(t, clean, "Checked 200 blocks (0-199)")
		require.Contains(t, harness.Run(t, audit...), ": 0 findings")

		d := damager{t, dsn}
		var want, blocks []string
		damage := func(from uint64, do func(*testchain.Block, testchain.Event) (problem string)) {
			b, e := swapFrom(t, from)
			blocks = append(blocks, fmt.Sprint("block ", b.Number))
			want = append(want, fmt.Sprintf("block %d: %s", b.Number, do(b, e)))
		}
		damage(20, func(b *testchain.Block, e testchain.Event) string {
			d.delete(changeset, ofPool(b, e.Pool))
			return fmt.Sprint("the changeset has ", len(b.Activity)-1)
		})
		damage(35, func(b *testchain.Block, e testchain.Event) string {
			d.double(changeset, ofPool(b, e.Pool))
			return "the changeset's row for pool " + e.Pool.ID + " is doubled"
		})
		damage(50, func(b *testchain.Block, _ testchain.Event) string {
			d.deleteBlock(b, true)
			return "missing from every table"
		})
		damage(65, func(b *testchain.Block, e testchain.Event) string {
			d.delete(e.Type, ofEvent(b, e))
			return fmt.Sprintf("uniswap_v3_swap at log index %d is missing", e.BlockIndex)
		})
		damage(80, func(b *testchain.Block, e testchain.Event) string {
			d.double(e.Type, ofEvent(b, e))
			return fmt.Sprintf("uniswap_v3_swap at log index %d is doubled", e.BlockIndex)
		})
		damage(95, func(b *testchain.Block, e testchain.Event) string {
			d.update(e.Type, "block_index = 9999", ofEvent(b, e))
			return "uniswap_v3_swap at log index 9999 is extra"
		})
		damage(110, func(b *testchain.Block, e testchain.Event) string {
			d.update(manifest, "index_bitmap = 'junk'", fmt.Sprintf("_block_number_ = %d AND event_type = '%s'", b.Number, e.Type))
			return "the manifest's bitmap for uniswap_v3_swap does not hold"
		})
		d.update(manifest, "parent_hash = '0xbad'", "_block_number_ = 140")
		blocks, want = append(blocks, "block 140", "blocks 139-140"), append(want, "blocks 139-140: they do not chain")
		altered, swap := swapFrom(t, 160)
		d.alterSlot(altered, swap.Pool)
		blocks, want = append(blocks, "block 160"), append(want, "block 160: table "+changeset+" has other values than Weir wrote")

		printed := findings(t, verify...)
		for _, line := range want {
			require.Contains(t, printed, line)
		}
		require.Equal(t, blocks, blocksNamed(printed))
		require.Contains(t, harness.Run(t, append(verify, "-s", "141", "-t", "+9")...), "Checked 9 blocks (141-149)")
		printed = findings(t, append(audit, "-s", "150")...)
		require.Contains(t, printed, fmt.Sprintf("block %d: slot slot0 of pool %s is \"0x7777", altered.Number, swap.Pool.ID))
		require.Contains(t, printed, ": 1 finding.")

		// The dataset knows its own chain and module.
		repair := []string{"--repair", "-e", p.Endpoint()}
		require.Contains(t, harness.Run(t, append(append(verify, "-t", "150"), repair...)...), "Reloaded and checked 9 blocks: 0 findings")
		require.Contains(t, harness.Run(t, append(append(audit, "-s", "150"), repair...)...), "Reloaded and checked 1 block: 0 findings")
		harness.RequireSame(t, fresh, harness.Dump(t, dsn, ""))
	})
}

func TestAnEventThatTheSourceDropped(t *testing.T) {
	t.Parallel()
	b, swap := swapFrom(t, 40)
	// On an extended block, the pool's storage would give the loss away at once.
	faulty := startProvider(t, providerOptions{baseBelow: chainLength, edit: func(cut *poolstatev1.Block) {
		for _, tx := range cut.GetTransactionTraces() {
			if receipt := tx.GetReceipt(); cut.GetNumber() == b.Number && receipt != nil {
				receipt.Logs = slices.DeleteFunc(receipt.Logs, func(l *poolstatev1.Log) bool { return uint64(l.GetBlockIndex()) == uint64(swap.BlockIndex) })
			}
		}
	}})
	// Extended blocks have other ordinals, which must not matter.
	sound, extended := startProvider(t, providerOptions{baseBelow: chainLength}), startProvider(t, providerOptions{})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		faulty.load(t, dsn, "db_out", span.Span{Stop: 60})
		harness.Run(t, "verify", "--dsn", dsn)

		printed := findings(t, "verify", "--dsn", dsn, "-e", extended.Endpoint())
		require.Contains(t, printed, fmt.Sprintf("block %d: uniswap_v3_swap at log index %d is in the source and not in the dataset: transaction %s, pool %s\n",
			b.Number, swap.BlockIndex, swap.Tx.Hash, swap.Pool.ID))
		require.Contains(t, printed, "compared 60 blocks with the source: 1 finding.")

		harness.Run(t, "verify", "--dsn", dsn, "-e", sound.Endpoint(), "--repair")
		harness.Run(t, sound.sinkArgs(dsn, "db_out", "--schema", schemaBeside(t, dsn), "-t", "60")...)
		fresh := harness.Dump(t, dsn, schemaBeside(t, dsn))
		harness.RequireSame(t, fresh, harness.Dump(t, dsn, ""))

		printed = findings(t, "verify", "--dsn", dsn, "-e", faulty.Endpoint(), "--repair")
		require.Contains(t, printed, fmt.Sprintf("log index %d is in the dataset and not in the source", swap.BlockIndex))
		require.Contains(t, printed, "not repaired: the source lacks")
		harness.RequireSame(t, fresh, harness.Dump(t, dsn, ""))
		harness.Run(t, "verify", "--dsn", dsn, "-e", faulty.Endpoint(), "--repair", "--drop-extra-events")
	})
}

// A source can lose a v4 pool's row and keep its events, and the manifest then counts what is left.
func TestAChangesetRowThatTheSourceDropped(t *testing.T) {
	t.Parallel()
	sound, faulty := startProvider(t, providerOptions{baseBelow: chainLength}), startProvider(t, providerOptions{baseBelow: chainLength, edit: func(cut *poolstatev1.Block) {
		cut.Pools = slices.DeleteFunc(cut.Pools, func(p *poolstatev1.Pool) bool { return len(p.GetId()) == 32 })
	}})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		faulty.load(t, dsn, "db_out", span.Span{Stop: 60})
		harness.Run(t, "verify", "--dsn", dsn)
		require.Regexp(t, "table "+changeset+` has \d+ rows?, and the source gives`, findings(t, "verify", "--dsn", dsn, "-e", sound.Endpoint()))
		harness.Run(t, "verify", "--dsn", dsn, "-e", sound.Endpoint(), "--repair")
		harness.Run(t, "verify", "--dsn", dsn, "-e", sound.Endpoint())
	})
}

// schemaBeside is a name that no other test uses, though all share one ClickHouse server.
func schemaBeside(t *testing.T, dsn string) string {
	return harness.Value(t, dsn, "SELECT current_database()") + "_fresh"
}

func TestRepairFromFilesThatLackThePoolsCreation(t *testing.T) {
	t.Parallel()
	chain, all := testchain.New(t, chainLength), t.TempDir()
	require.NoError(t, chain.WriteMerged(all, testchain.Extended))
	b, swap := swapFrom(t, 150)
	require.Less(t, swap.Pool.CreatedIn, uint64(100))
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, "sink", "pool-state", "--dsn", dsn, "--blocks", all, "--chain", testchain.DescriptionFile(t), "--bytes-encoding", "base58")
		fresh := harness.Dump(t, dsn, "")
		d := damager{t, dsn}
		d.delete(changeset, ofPool(b, swap.Pool))
		repair := []string{"verify", "--dsn", dsn, "--blocks", all + "/0000000100.dbin.zst", "--repair"}
		require.Contains(t, harness.Run(t, repair...), "compared 100 blocks with the source")
		harness.RequireSame(t, fresh, harness.Dump(t, dsn, ""))

		d.double(manifest, "_block_number_ = 30")
		require.Contains(t, findings(t, repair...), "block 30: not repaired: the source does not have it")
	})
}

func TestRepairBesideALiveExtractorAndAnUnfinishedShard(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p := startProvider(t, providerOptions{head: 170})
		release := p.StallAt(20)
		shard := harness.Start(t, p.sinkArgs(dsn, "db_out", "-t", "40", "--spool-max-idle", "20ms")...)
		shard.Until("it has loaded 20 blocks", func() bool { return highestHeld(t, dsn) == "19" })
		live := harness.Start(t, p.sinkArgs(dsn, "db_out", "-s", "50")...)
		p.await(t, live, dsn)

		d := damager{t, dsn}
		for _, n := range []int{19, 100, 154} {
			d.deleteBlock(chain.Blocks[n], false)
		}
		// It shares the live extractor's working directory, and so its --spool-dir.
		cmd := harness.Command(t, "verify", "--dsn", dsn, "-e", p.Endpoint(), "--repair")
		cmd.Dir = live.Dir()
		repair := harness.StartCommand(t, cmd)
		require.Contains(t, repair.Fails(), "20 blocks could not be repaired")
		for _, line := range []string{
			"blocks 20-39: not loaded yet", "blocks 40-49: not loaded\n", "blocks 20-39: not repaired: another writer",
			"not final yet: 16 blocks", "Reloaded and checked 13 blocks: 0 findings",
		} {
			require.Contains(t, repair.Stdout(), line)
		}

		release()
		shard.Succeeds()
		p.Push(29)
		p.await(t, live, dsn)
		harness.Run(t, startProvider(t, providerOptions{}).sinkArgs(dsn, "db_out", "--schema", schemaBeside(t, dsn), "-t", "200")...)
		harness.RequireSame(t, harness.Dump(t, dsn, schemaBeside(t, dsn)), harness.Dump(t, dsn, ""))
		require.NotContains(t, live.Stderr()+shard.Stderr(), "fenced")
	})
}

func TestAnotherPackageAndARepairThatIsCutShort(t *testing.T) {
	t.Parallel()
	rows := workload.Nested.Blocks(10)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		server := scripted.Start(t, scripted.Options{Head: 20_050, Payload: func(n uint64, fork int) []byte {
			if n%1000 != 0 {
				return nil
			}
			return rows(n, fork)
		}})
		pkg := scripted.WritePackage(t, workload.Nested.Output(), 0)
		harness.Run(t, "sink", pkg, "--dsn", dsn, "-e", server.Endpoint(), "-t", "20050", "--bytes-encoding", "hex")
		buildConstraints(t, dsn)
		fresh := harness.Dump(t, dsn, "")
		require.Contains(t, harness.Run(t, "verify", "--dsn", dsn), "Checked 20,050 blocks (0-20049), with 210 rows: 0 findings")
		require.Contains(t, findings(t, "verify", "--dsn", dsn, "-t", "20060"), "blocks 20050-20059: not loaded")
		require.Contains(t, harness.Run(t, "verify", "--dsn", dsn, "-e", server.Endpoint()), "compared 20,050 blocks with the source: 0 findings")

		damager{t, dsn}.delete("fees", "_block_number_ IN (3000, 20000)")
		require.Contains(t, findings(t, "verify", "--dsn", dsn), "block 20000: table fees has 0 rows, and Weir wrote 4")

		server.FailAt(3000, status.Error(codes.InvalidArgument, "no more"))
		moved := pkg + ".moved.spkg"
		require.NoError(t, os.Rename(pkg, moved))
		repair := harness.Start(t, "verify", "--dsn", dsn, "-e", server.Endpoint(), "--repair", "--damaged-only", "--package", moved)
		require.Contains(t, repair.Fails(), "no more")
		repair.Again().Succeeds()
		harness.RequireSame(t, fresh, harness.Dump(t, dsn, ""))
	})
}

func TestFlagsThatHaveNoEffectAreRefused(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"verify --repair":                 "needs a source",
		"verify --follow -t 5":            "--stop-block has no effect",
		"verify --checkpoint x":           "--checkpoint has no effect",
		"verify --spool-dir x":            "--spool-dir has no effect",
		"verify --plaintext":              "--plaintext has no effect",
		"audit":                           "--rpc",
		"audit --all --sample 3":          "--sample has no effect",
		"audit --rpc-rate NaN":            "--rpc-rate must be above 0",
		"audit --blocks x":                "--blocks has no effect",
		"audit --rpc wss://h/hunter2hunt": "http:// or https://",
	} {
		printed := harness.Fail(t, strings.Fields(args)...)
		require.Contains(t, printed, want)
		require.NotContains(t, printed, "hunter2")
	}
}
