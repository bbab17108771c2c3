package bench

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/codec"
)

func (a *arena) loaders() []contender {
	contenders := []contender{a.ceiling(), a.weir("Weir", nil), a.drain()}
	if a.isClickHouse() {
		return append(contenders, a.usual("Batch.Append"))
	}
	return append(contenders, a.usual("CopyFrom"), a.usual("multi-row INSERT"))
}

func BenchmarkLoad(b *testing.B) {
	eachDatabase(b, func(b *testing.B, server *testdb.Server) {
		for _, w := range workloads {
			b.Run(w.Name, func(b *testing.B) {
				a := newArena(b, server, w, *rows)
				loaders := a.loaders()
				a.race(1, loaders[0]) // A new server has yet to make its log files, which would slow the first to run.
				a.report(b, a.race(*rounds, loaders...))
			})
		}
	})
}

// BenchmarkEncode times one goroutine, from a block's bytes to COPY's.
func BenchmarkEncode(b *testing.B) {
	var lines [][]string
	for _, w := range workloads {
		a := newArena(b, nil, w, *rows/20)
		plan, err := codec.Compile(a.schema, codec.Postgres)
		require.NoError(b, err)
		batch := plan.NewBatch()
		ways := []func(codec.Block, []byte) error{
			func(block codec.Block, payload []byte) error {
				batch.Reset()
				return batch.Encode(block, payload)
			},
			a.walkAndEncode(),
		}
		hash, at := scripted.Clock(0, 0)
		results, allocations := make([]result, len(ways)), make([]float64, len(ways))
		for range *rounds {
			for i, encode := range ways {
				const runs = 2 // AllocsPerRun warms up with one more, and keeps to one core.
				began := time.Now()
				allocations[i] = testing.AllocsPerRun(runs, func() {
					for number, payload := range a.payloads {
						if err := encode(codec.Block{Number: uint64(number), Hash: hash, Time: at}, payload); err != nil {
							b.Fatal(err)
						}
					}
				})
				results[i].samples = append(results[i].samples, sample{wall: time.Since(began) / (runs + 1)})
			}
		}
		count := time.Duration(a.blocks() * rowsPerBlock)
		weir, usual := results[0].median(wallTime), results[1].median(wallTime)
		lines = append(lines, []string{w.Name, (weir / count).String(), (usual / count).String(), ratio(usual, weir),
			ratio(time.Duration(allocations[0]), count), ratio(time.Duration(allocations[1]), count)})
	}
	printTable(b, []string{"for each row", "Weir", "dynamicpb and pgx", "times faster", "Weir's allocations", "theirs"}, lines...)
}

// walkAndEncode does what CopyFrom does with the walker's rows, short of sending them.
func (a *arena) walkAndEncode() func(codec.Block, []byte) error {
	types, w := pgtype.NewMap(), newWalker(a.schema, false)
	byName := map[string]uint32{
		"BIGINT": pgtype.Int8OID, "INTEGER": pgtype.Int4OID, "TIMESTAMP": pgtype.TimestampOID, "TEXT": pgtype.TextOID,
		"NUMERIC": pgtype.NumericOID, "DOUBLE PRECISION": pgtype.Float8OID, "BOOLEAN": pgtype.BoolOID,
	}
	oids := make([][]uint32, len(w.tables))
	for i, table := range a.schema.Layout.Tables {
		for _, column := range table.PostgresColumns() {
			oids[i] = append(oids[i], byName[column.Type])
		}
	}
	var out []byte
	return func(block codec.Block, payload []byte) error {
		err := w.add(block, payload)
		out = out[:0]
		for table, rows := range w.take() {
			for _, row := range rows {
				for i := 0; i < len(row) && err == nil; i++ {
					out, err = types.Encode(oids[table][i], pgtype.BinaryFormatCode, row[i], out)
				}
			}
		}
		return err
	}
}
