package querytest

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

const chainLength = 200

func TestMain(m *testing.M) { testdb.Main(m) }

// provider serves the test chain as an endpoint would serve pool state.
type provider struct {
	*scripted.Server
	// flags name it as a source.
	flags []string
}

type providerOptions struct {
	// forks is the chain before any reorg, and then after each.
	forks []*testchain.Chain
	// baseBelow is the first block with storage writes.
	baseBelow uint64
	// head is below the chain's for a provider that is still growing, and has reversible blocks.
	head uint64
	// edit changes what is sent of a block.
	edit func(*poolstatev1.Block)
	// live gives each block the time at which it is sent.
	live bool
}

func startProvider(t *testing.T, o providerOptions) *provider {
	t.Helper()
	if o.forks == nil {
		o.forks = []*testchain.Chain{testchain.New(t, chainLength)}
	}
	options := scripted.Options{
		Head:    o.forks[0].Head().Number,
		Payload: func(number uint64, fork int) []byte { return o.payload(o.forks[fork].Blocks[number]) },
		Clock: func(number uint64, fork int) (string, time.Time) {
			b := o.forks[fork].Blocks[number]
			if o.live {
				return hex.EncodeToString(b.Hash[:]), time.Now()
			}
			return hex.EncodeToString(b.Hash[:]), b.Time
		},
	}
	if o.head > 0 {
		options.Head, options.FinalityLag = o.head, testchain.FinalityDepth
	}
	server := scripted.Start(t, options)
	return &provider{server, []string{"-e", server.Endpoint(), "--chain", testchain.DescriptionFile(t)}}
}

// payload is a cut that keeps everything.
func (o providerOptions) payload(b *testchain.Block) []byte {
	detail := testchain.Extended
	if b.Number < o.baseBelow {
		detail = testchain.Base
	}
	var cut poolstatev1.Block
	if err := proto.Unmarshal(b.Firehose(detail), &cut); err != nil {
		panic(err)
	}
	for _, p := range b.Pools {
		cut.Pools = append(cut.Pools, &poolstatev1.Pool{
			Protocol: poolstatev1.Protocol(p.Protocol), Id: common.FromHex(p.ID), Token0: p.Token0.Address[:], Token1: p.Token1.Address[:],
			Fee: uint32(p.Fee), TickSpacing: int32(p.TickSpacing), Hooks: p.Hooks[:],
		})
	}
	if o.edit != nil {
		o.edit(&cut)
	}
	payload, err := proto.Marshal(&cut)
	if err != nil {
		panic(err)
	}
	return payload
}

func (p *provider) sinkArgs(dsn, module string, more ...string) []string {
	return append(append([]string{"sink", "pool-state", module, "--dsn", dsn}, p.flags...), more...)
}

// load runs a sink for each span, or else for the whole chain.
func (p *provider) load(t *testing.T, dsn, module string, spans ...span.Span) {
	t.Helper()
	if spans == nil {
		spans = []span.Span{{Stop: chainLength}}
	}
	for _, s := range spans {
		harness.Run(t, p.sinkArgs(dsn, module, "-s", fmt.Sprint(s.Start), "-t", fmt.Sprint(s.Stop))...)
	}
}

// follow starts a sink that follows the head, and waits until it is there.
func (p *provider) follow(t *testing.T, dsn string) *harness.Process {
	t.Helper()
	sink := harness.Start(t, p.sinkArgs(dsn, "db_out")...)
	p.await(t, sink, dsn)
	return sink
}

func (p *provider) await(t *testing.T, sink *harness.Process, dsn string) {
	t.Helper()
	sink.Until("the dataset is at the head", func() bool { return highestHeld(t, dsn) == fmt.Sprint(p.Head()) })
}

// highestHeld is empty until the dataset has been made.
func highestHeld(t *testing.T, dsn string) string {
	rows, _ := harness.TryQuery(t.Context(), dsn, `SELECT max(last_block) FROM held_blocks`)
	if len(rows) == 0 {
		return ""
	}
	return rows[0][0]
}

// call spells one of the functions, whose arguments come as names and values, for either database.
func call(dsn, function string, arguments ...any) string {
	var spelled []string
	for i := 0; i < len(arguments); i += 2 {
		value := fmt.Sprint(arguments[i+1])
		if _, err := strconv.Atoi(value); err != nil {
			value = "'" + value + "'"
		}
		if harness.IsClickHouse(dsn) {
			value = fmt.Sprint(arguments[i], " = ", value)
		}
		spelled = append(spelled, value)
	}
	return function + "(" + strings.Join(spelled, ", ") + ")"
}

// row is a row's values by column, with booleans as true and false.
type row map[string]string

const null = "NULL"

func selectRows(t *testing.T, dsn, columns, from string) (rows []row) {
	t.Helper()
	for _, values := range harness.Query(t, dsn, "SELECT "+columns+" FROM "+from) {
		r := row{}
		for i, name := range strings.Split(columns, ", ") {
			if r[name] = values[i]; values[i] == "t" || values[i] == "f" {
				r[name] = fmt.Sprint(values[i] == "t")
			}
		}
		rows = append(rows, r)
	}
	return rows
}

func poolByID(t *testing.T, b *testchain.Block, id string) *testchain.Pool {
	t.Helper()
	for _, p := range b.Pools {
		if p.ID == id {
			return p
		}
	}
	require.Failf(t, "no such pool", "%s at block %d", id, b.Number)
	return nil
}

// buildConstraints makes PostgreSQL's keys and indexes.
func buildConstraints(t testing.TB, dsn string) {
	t.Helper()
	if !harness.IsClickHouse(dsn) {
		harness.Run(t, "constraints", "apply", "--dsn", dsn)
	}
}
