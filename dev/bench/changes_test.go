package bench

import (
	"bytes"
	"cmp"
	"database/sql"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/dbchanges"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
)

const balances = 100_000

// clickHouseScript has no defaults that a change leaves to the table, since `substreams sink` would store zeros there.
const clickHouseScript = `
	CREATE TABLE IF NOT EXISTS transfers (id String, block_num UInt64, timestamp DateTime('UTC'), contract String, owner String, tx String, amount UInt256, memo String)
		ENGINE = MergeTree ORDER BY id;
	CREATE TABLE IF NOT EXISTS balances (contract String, owner String, balance UInt256, last_block UInt64)
		ENGINE = ReplacingMergeTree(last_block) ORDER BY (contract, owner);`

type changesOf func(block uint64, name string) []dbchanges.Change

// newChangesArena has a module that emits DatabaseChanges, and the tables of its schema.sql.
func newChangesArena(t testing.TB, server *testdb.Server, of changesOf, changes int) *arena {
	script := dbchanges.Schema
	if harness.IsClickHouse(server.DSN("")) {
		script = clickHouseScript
	}
	a := &arena{t: t, server: server, pkg: dbchanges.WritePackage(t, script), tables: []string{"transfers", "balances"}, first: 1}
	payload := dbchanges.Payload(of)
	for number := range uint64((changes + rowsPerBlock - 1) / rowsPerBlock) {
		a.payloads = append(a.payloads, slices.Clone(payload(number, 0)))
	}
	return a
}

// rawTransfers copies rows that are already in the server's binary format, in one transaction.
func (a *arena) rawTransfers(inserts changesOf) contender {
	data, types := []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00"), pgtype.NewMap()
	for number := range a.blocks() {
		_, at := scripted.Clock(number, 0)
		for _, c := range inserts(number, fmt.Sprint(number, "/0")) {
			amount, err := strconv.ParseUint(c.Fields["amount"], 10, 64)
			require.NoError(a.t, err)
			values := []any{c.PK, number, at, c.Fields["contract"], c.Fields["owner"], c.Fields["tx"], amount, c.Fields["memo"]}
			data = binary.BigEndian.AppendUint16(data, uint16(len(values)))
			for i, oid := range []uint32{pgtype.TextOID, pgtype.Int8OID, pgtype.TimestampOID, pgtype.TextOID, pgtype.TextOID, pgtype.TextOID, pgtype.NumericOID, pgtype.TextOID} {
				start := len(data) + 4
				data, err = types.Encode(oid, pgtype.BinaryFormatCode, values[i], append(data, 0, 0, 0, 0))
				require.NoError(a.t, err)
				binary.BigEndian.PutUint32(data[start-4:], uint32(len(data)-start))
			}
		}
	}
	data = append(data, 0xff, 0xff)
	return contender{name: "ceiling: raw COPY", noLedger: true, load: func(dsn string, start func()) clientCPU {
		harness.Query(a.t, dsn, dbchanges.Schema)
		harness.Query(a.t, dsn, "CHECKPOINT")
		before := ownCPU()
		start()
		conn, err := pgx.Connect(a.t.Context(), dsn)
		require.NoError(a.t, err)
		defer conn.Close(a.t.Context())
		_, err = conn.PgConn().CopyFrom(a.t.Context(), bytes.NewReader(data), `COPY transfers (id, block_num, "timestamp", contract, owner, tx, amount, memo) FROM STDIN (FORMAT binary)`)
		require.NoError(a.t, err)
		return clientCPU{client: ownCPU() - before}
	}}
}

var changesGenerator = dbchanges.Generator{Seed: 1, Rows: rowsPerBlock, Keys: balances}

func (a *arena) inserters() []contender {
	return append([]contender{a.rawTransfers(changesGenerator.Inserts), a.sink("`weir sink`")}, a.upstream()...)
}

// TestChangesAndRawCopyStoreTheSameRows keeps the benchmark working, and judges no timing.
func TestChangesAndRawCopyStoreTheSameRows(t *testing.T) {
	a := newChangesArena(t, testdb.NewPostgres(t), changesGenerator.Inserts, 10*rowsPerBlock)
	require.GreaterOrEqual(t, len(a.race(1, a.inserters()...)), 2)
}

// latestBalances is upserts as a ClickHouse package has them: inserts of whole rows, of which the engine keeps the last.
func latestBalances(block uint64, name string) []dbchanges.Change {
	changes := changesGenerator.Upserts(block, name)
	version := cmp.Or(block, math.MaxUint32) // The replay serves block 0's changes last.
	for i := range changes {
		changes[i].Op = dbchanges.Create
		changes[i].Fields = dbchanges.Texts{"balance": fmt.Sprint(block * uint64(i)), "last_block": fmt.Sprint(version)}
	}
	return changes
}

// BenchmarkChangesOnClickHouse is the two loads of BenchmarkChanges.
func BenchmarkChangesOnClickHouse(b *testing.B) {
	server := testdb.NewClickHouse(b)
	for name, of := range map[string]changesOf{"inserts": changesGenerator.Inserts, "upserts": latestBalances} {
		b.Run(name, func(b *testing.B) {
			a := newChangesArena(b, server, of, *rows/2)
			a.tables = []string{"transfers", "(SELECT contract, owner, max(last_block) FROM balances GROUP BY ALL)"}
			a.report(b, a.race(*rounds, append(a.upstream(), a.sink("`weir sink`"))...))
		})
	}
}

// BenchmarkChanges loads a module that emits DatabaseChanges into the tables of its schema.sql.
func BenchmarkChanges(b *testing.B) {
	server := testdb.NewPostgres(b)
	b.Run("inserts", func(b *testing.B) {
		a := newChangesArena(b, server, changesGenerator.Inserts, *rows/2)
		a.report(b, a.race(*rounds, a.inserters()...))
	})
	b.Run("upserts", func(b *testing.B) {
		a := newChangesArena(b, server, changesGenerator.Upserts, *rows/2)
		a.report(b, a.race(*rounds, append(a.upstream(), a.sink("`weir sink`"))...))
	})
	b.Run("memory", func(b *testing.B) {
		var lines [][]string
		for _, keys := range []int{balances, 1 << 40} {
			g := changesGenerator
			g.Keys = keys
			a := newChangesArena(b, server, g.Upserts, *rows/2)
			h := a.followChanges(a.replay(a.blocks(), 0))
			stored, _ := strconv.ParseInt(harness.Value(b, h.dsn, "SELECT count(*) FROM balances"), 10, 64)
			lines = append(lines, []string{humanize.Comma(stored), a.peakMemory(h.extractor), a.peakMemory(h.loader.Process)})
			h.close()
		}
		printTable(b, []string{"keys", "extractor's peak MiB", "loader's peak MiB"}, lines...)
	})
	b.Run("head", func(b *testing.B) {
		// For each of its Rows, a block has four and a half changes on average.
		g := dbchanges.Generator{Seed: 1, Rows: rowsPerBlock*2/9 + 1, Keys: balances}
		const history = 2000
		a, payload := newChangesArena(b, server, g.Mixed, 0), dbchanges.Payload(g.Mixed)
		for number := range uint64(history + headSamples + 1) {
			a.payloads = append(a.payloads, payload(number, 0))
		}
		h := a.followChanges(a.replay(history, finalityLag))
		defer h.close()
		// The block's rows commit together with this one.
		latencies := h.latenciesOf("", func() { h.await("_blocks_", "number", h.chain.Head(), 1) })
		latencies[0] = harness.Value(b, h.dsn, fmt.Sprint("SELECT round(avg(row_count)) FROM _blocks_ WHERE number > ", history))
		printTable(b, []string{"changes in a block", "median ms to its rows", "p99", "most", "ms to undo 10 blocks"}, append(latencies, milliseconds(h.undo())))
	})
}

// followChanges returns at the chain's head.
func (a *arena) followChanges(chain *scripted.Server) *head {
	h := &head{arena: a, dsn: a.emptyTables(), chain: chain}
	h.loader = harness.StartLoader(a.t, h.dsn)
	h.extractor = a.extract(h.chain, h.loader)
	var err error
	h.reader, err = sql.Open("pgx", h.dsn)
	require.NoError(a.t, err)
	h.extractor.Until("it is at the head", func() bool {
		time.Sleep(100 * time.Millisecond)
		return harness.Value(a.t, h.dsn, fmt.Sprint("SELECT count(*) FROM _blocks_ WHERE number = ", chain.Head())) == "1"
	})
	return h
}
