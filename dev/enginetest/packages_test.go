//go:build packages

package enginetest_test

import (
	"bytes"
	"flag"
	"fmt"
	"iter"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weir-data/weir/dev/enginetest"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

var folder = flag.String("packages", "", "a folder of .spkg files that have a schema.sql, each with -postgres- or -clickhouse- in its name")

func packages(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(*folder, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths, "folder %q has no %s", *folder, pattern)
	return paths
}

func TestPackagesSetUpOrAreRefusedByTheirOwnLine(t *testing.T) {
	for _, pkg := range packages(t, "*-postgres-*.spkg") {
		t.Run(filepath.Base(pkg), func(t *testing.T) {
			script, dsn, plain := harness.Run(t, "setup", pkg, "--print"), testdb.Postgres(t), testdb.Postgres(t)
			_, wrong := harness.TryQuery(t.Context(), plain, script)
			setup := harness.Start(t, "setup", pkg, "--dsn", dsn)
			if wrong != nil {
				said := regexp.MustCompile(`schema.sql, line (\d+) \((.*?)\): .*`).FindStringSubmatch(setup.Fails())
				require.NotNil(t, said, setup.Stderr())
				line, _ := strconv.Atoi(said[1])
				require.Equal(t, strings.TrimSpace(strings.Split(script, "\n")[line-1]), said[2])
				t.Log("refused:", said[0])
				return
			}
			setup.Succeeds()
			const made = `SELECT relname, relnatts FROM pg_class WHERE relnamespace = 'public'::regnamespace AND NOT starts_with(relname, '_') ORDER BY 1`
			require.Equal(t, harness.Query(t, plain, made), harness.Query(t, dsn, made))
		})
	}
}

// decoding gives a table's rows straight from a transaction that succeeded.
type decoding struct {
	table, columns string
	rows           func(tx message) [][]string
}

// The packages are those of pinax-network/substreams-evm. Its later releases for transfers need RPC.
func TestPackagesGiveTheRowsOfAnIndependentDecode(t *testing.T) {
	chain, blocks, provided := mainnet(t)
	blocks = blocks[:provided]
	engine := enginetest.Start(t, chain.Name, enginetest.Bury(t, blocks))
	blockRange := []string{"-s", "1", "-t", fmt.Sprint(1 + len(blocks))}
	decoded := decodeBlocks(t, packages(t, "evm-postgres-nfts-*.spkg")[0], blocks)

	for name, decodings := range map[string][]decoding{
		"evm-postgres-transfers-v0.3.2.spkg": {
			{"erc20_transfers", `tx_hash, tx_from, tx_nonce, log_address, log_ordinal, "from", "to", amount`, erc20("Transfer")},
			{"erc20_approvals", `tx_hash, tx_from, tx_nonce, log_address, log_ordinal, owner, spender, value`, erc20("Approval")},
		},
		"evm-postgres-contracts-v0.4.0.spkg": {{"contracts", `transaction_hash, "from", "to", ordinal, address, code, code_hash, input`, creations}},
	} {
		t.Run(name, func(t *testing.T) {
			pkg, dsn := packages(t, name)[0], testdb.Postgres(t)
			harness.Run(t, "setup", pkg, "-s", "1", "--dsn", dsn)
			harness.Run(t, append([]string{"sink", pkg, "-e", engine.Endpoint, "--dsn", dsn}, blockRange...)...)
			for _, d := range decodings {
				want := d.all(decoded)
				require.NotEmpty(t, want)
				got := harness.Query(t, dsn, `SELECT block_num, block_hash, extract(epoch FROM timestamp)::bigint, `+d.columns+` FROM `+d.table)
				slices.SortFunc(got, slices.Compare)
				require.Equal(t, want, got)
				t.Logf("%s: %d rows in %d blocks", d.table, len(want), len(blocks))
			}
			if upstream := os.Getenv("UPSTREAM_SUBSTREAMS"); upstream != "" {
				requireSameAsUpstream(t, upstream, pkg, dsn, append(blockRange, "-e", strings.TrimPrefix(engine.Endpoint, "http://")))
			}
		})
	}
}

// requireSameAsUpstream has that sink flush every block, or it would lose a range that ends in one with no output.
func requireSameAsUpstream(t *testing.T, binary, pkg, dsn string, flags []string) {
	theirs := testdb.Postgres(t)
	for _, args := range [][]string{{"setup"}, append(flags, "--plaintext", "--prometheus-addr=", "--batch-block-flush-interval=1")} {
		cmd := exec.Command(binary, slices.Concat([]string{"sink", "postgres"}, args, []string{pkg, "--dsn", theirs})...)
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "TZ=UTC")
		harness.StartCommand(t, cmd).Succeeds()
	}
	want, got := harness.Dump(t, theirs, ""), harness.Dump(t, dsn, "")
	delete(want, "cursors")
	delete(want, "substreams_history")
	want["_blocks_"] = got["_blocks_"]
	harness.RequireSame(t, want, got)
	t.Logf("all %d tables equal upstream's, after %s changes", len(want)-1, harness.Value(t, dsn, `SELECT sum(row_count) FROM _blocks_`))
}

func (d decoding) all(blocks []message) (rows [][]string) {
	const succeeded = 1
	for _, block := range blocks {
		clock := []string{block.text("number"), block.hex("hash"), block.child("header").child("timestamp").text("seconds")}
		for tx := range block.each("transaction_traces") {
			if tx.field("status").Enum() != succeeded {
				continue
			}
			for _, row := range d.rows(tx) {
				rows = append(rows, slices.Concat(clock, row))
			}
		}
	}
	slices.SortFunc(rows, slices.Compare)
	return rows
}

// erc20 reads the receipt, where the packages read the calls.
func erc20(event string) func(message) [][]string {
	signature := crypto.Keccak256([]byte(event + "(address,address,uint256)"))
	return func(tx message) (rows [][]string) {
		for log := range tx.child("receipt").each("logs") {
			topics, data := log.field("topics").List(), log.field("data").Bytes()
			if topics.Len() != 3 || len(data) != 32 || !bytes.Equal(topics.Get(0).Bytes(), signature) {
				continue
			}
			address := func(topic int) string { return fmt.Sprintf("%#x", topics.Get(topic).Bytes()[12:]) }
			rows = append(rows, []string{tx.hex("hash"), tx.hex("from"), tx.text("nonce"), log.hex("address"), log.text("ordinal"), address(1), address(2), new(big.Int).SetBytes(data).String()})
		}
		return rows
	}
}

func creations(tx message) (rows [][]string) {
	const create = 5
	for call := range tx.each("calls") {
		if call.field("call_type").Enum() != create {
			continue
		}
		for code := range call.each("code_changes") {
			rows = append(rows, []string{tx.hex("hash"), tx.hex("from"), tx.hex("to"), code.text("ordinal"), code.hex("address"), code.hex("new_code"), code.hex("new_hash"), call.hex("input")})
		}
	}
	return rows
}

// decodeBlocks takes the type of a block from a package's descriptors.
func decodeBlocks(t *testing.T, pkg string, blocks [][]byte) (decoded []message) {
	content, err := os.ReadFile(pkg)
	require.NoError(t, err)
	var set descriptorpb.FileDescriptorSet // A package begins as one does.
	require.NoError(t, proto.Unmarshal(content, &set))
	i := slices.IndexFunc(set.GetFile(), func(f *descriptorpb.FileDescriptorProto) bool { return f.GetName() == "sf/ethereum/type/v2/type.proto" })
	require.GreaterOrEqual(t, i, 0)
	file, err := protodesc.NewFile(set.GetFile()[i], protoregistry.GlobalFiles)
	require.NoError(t, err)
	for _, block := range blocks {
		m := dynamicpb.NewMessage(file.Messages().ByName("Block"))
		require.NoError(t, proto.Unmarshal(block, m))
		decoded = append(decoded, message{m})
	}
	return decoded
}

type message struct{ protoreflect.Message }

func (m message) field(name protoreflect.Name) protoreflect.Value {
	return m.Get(m.Descriptor().Fields().ByName(name))
}

func (m message) child(name protoreflect.Name) message { return message{m.field(name).Message()} }
func (m message) text(name protoreflect.Name) string   { return m.field(name).String() }
func (m message) hex(name protoreflect.Name) string    { return fmt.Sprintf("%#x", m.field(name).Bytes()) }

func (m message) each(name protoreflect.Name) iter.Seq[message] {
	return func(yield func(message) bool) {
		for i, list := 0, m.field(name).List(); i < list.Len(); i++ {
			if !yield(message{list.Get(i).Message()}) {
				return
			}
		}
	}
}
