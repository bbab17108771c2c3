package dbtest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
)

var datasetCases = cases{
	"Database keeps a dataset's tables and ledger in a schema, apart from those of every other schema": func(w *world) {
		other := w.beside()
		theirs := other.loaded(w.db, tail, 103)
		finish := theirs.halfway(theirs.draft(105, 0))

		w.claim(w.db, tail).load(106, 1)
		w.claim(w.db, tail).undo(101)
		w.writeNotes("ours", &loaderv1.Note{Key: "k"})

		require.NoError(w, finish())
		w.requireHolds(stretch{100, 101, 1})
		other.requireHolds(stretch{100, 105, 0})
		require.Empty(w, other.notes())
	},

	"The name of a schema, a table or a column is never taken for SQL": func(w *world) {
		const name = "a \"b\" `c` 'd' \\; drop e -- $1 %s {f:g} é"
		w.useSchema(name)
		w.module = compile(w.T, w.format, fmt.Sprintf(`message Out {
			option (schema.table) = {name: %[1]q};
			string a = 1 [(schema.field) = {name: %[1]q}];
			string select = 2;
		}`, name), func(block uint64, _ int) string { return fmt.Sprintf(`a: "it's" select: "%d"`, block) })

		w.loaded(w.db, tail, 103)
		w.claim(w.process(w.dsn), tail).undo(102)
		w.writeNotes(name, &loaderv1.Note{Key: "k", Value: "v"})

		require.Equal(w, []string{"it's 100", "it's 101"}, w.sql(`SELECT `+w.quote(name)+`, "select" FROM @.`+w.quote(name)))
		require.Equal(w, [][3]string{{name, "k", "v"}}, w.notes())
		require.Contains(w, w.schemas(), name)
	},

	"Any number of processes and goroutines may use one dataset at once, and each block still gets its rows once": func(w *world) {
		processes := []database{w.db, w.process(w.dsn)}
		// Rivals take each other's claims, and change process at every segment.
		fill := func(wr *writer, random *rand.Rand) error {
			for err := wr.update(wr.claim); ; {
				wr.db = processes[random.IntN(len(processes))]
				switch {
				case isRefusal(err), w.ctx.Err() != nil, err == nil && wr.record.Empty():
					return err
				case err != nil || wr.record.Finished():
					err = wr.update(wr.claim)
				default:
					err = wr.send(wr.draft(min(wr.record.Next+1+random.Uint64N(8), wr.record.Stop), 0))
				}
			}
		}
		var rivals sync.WaitGroup
		for seed := range uint64(6) {
			rivals.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1))
				start := 100 + random.Uint64N(60)
				if err := fill(w.newWriter(processes[seed%2], blocks(start, start+20)), random); err != nil {
					assert.ErrorContains(w, err, "fenced")
				}
			})
		}
		rivals.Wait()
		require.NoError(w, fill(w.newWriter(w.db, blocks(100, 180)), rand.New(rand.NewPCG(0, 0))))
		w.requireHolds(stretch{100, 180, 0})
	},

	"At no moment does the ledger hold a block that lacks a row": func(w *world) {
		wire := w.newWire()
		wr := w.claim(wire.db, tail)
		wr.final = 102
		var looks int
		look := func(message []byte) {
			if w.onlyReads(message) {
				return
			}
			looks++
			l, err := w.db.Read(w.ctx, w.schema)
			rows, rowsErr := w.trySQL(everyRow)
			if assert.NoError(w, errors.Join(err, rowsErr)) {
				for _, held := range l.Held() {
					assert.Subset(w, rows, rowsOf(stretch{held.Start, held.Stop, 0}))
				}
			}
		}
		for _, next := range []uint64{104, 103} {
			d := wr.draft(next, 0)
			w.insist(func() error { return wire.watch(func() error { return wr.send(d) }, look) })
		}
		w.insist(func() error { return wire.watch(func() error { return wr.update(wr.repair(blocks(100, 101))) }, look) })
		require.Positive(w, looks)
		w.requireHolds(stretch{101, 103, 0})
	},

	"What a call has confirmed outlives a crash of the server": func(w *world) {
		w, server := w.onOwnServer()
		wr := w.loaded(w.db, tail, 105)
		wr.undo(103)
		w.writeNotes("first", &loaderv1.Note{Key: "k", Value: "v"})
		before := w.read()

		server.Kill()
		require.NoError(w, server.Start())
		w.db = w.process(w.dsn)
		require.Equal(w, before, w.read())
		w.requireHolds(stretch{100, 103, 0})
		require.Equal(w, [][3]string{{"first", "k", "v"}}, w.notes())
	},

	"If the server is restored to an earlier moment, the ledger goes back with the rows, and a segment under way is not recorded": func(w *world) {
		w, server := w.onOwnServer()
		wr := w.loaded(w.db, tail, 103)
		early, err := server.Snapshot()
		require.NoError(w, err)
		finish := wr.halfway(wr.draft(106, 0))
		halfway, err := server.Snapshot()
		require.NoError(w, err)

		require.NoError(w, server.Restore(early))
		w.requirePassing(finish())
		w.requireHolds(stretch{100, 103, 0})
		wr.load(106, 0)
		w.requireHolds(stretch{100, 106, 0})

		require.NoError(w, server.Restore(halfway))
		require.ErrorIs(w, wr.send(wr.draft(108, 0)), ledger.ErrStale)
		require.NoError(w, wr.update(wr.resume))
		wr.load(108, 1)
		w.requireHolds(stretch{100, 103, 0}, stretch{103, 108, 1})
	},

	"Users' own tables stay as they are, and so do users' rows in the dataset's tables, except in blocks that the ledger gives up": func(w *world) {
		w.makeSchema()
		w.sql(`CREATE TABLE @.theirs AS SELECT 104 AS _block_number_`)
		wr := w.loaded(w.db, tail, 103)
		w.keep(5, 101, 106, 5000) // Below any claim, held, yet to be loaded, and far ahead.

		require.Error(w, wr.send(wr.draft(108, 0).broken()))
		wr.load(105, 0)
		successor := w.claim(w.process(w.dsn), tail)
		successor.undo(103)
		successor.load(108, 1)
		w.claim(w.db, blocks(0, 10))

		w.requireHolds(stretch{100, 103, 0}, stretch{103, 108, 1})
		require.Equal(w, []string{"104"}, w.sql(`SELECT * FROM @.theirs`))
	},

	"A removal of such blocks that a failure interrupts is finished when the caller tries again, whoever wrote the rows": func(w *world) {
		for name, removal := range map[string]func(*writer) func() error{
			"an undo": func(wr *writer) func() error {
				d := wr.draft(103, 0)
				return func() error { return wr.send(d) }
			},
			"an undo, as an extractor tries it": func(wr *writer) func() error {
				return func() error {
					if err := wr.update(wr.resume); err != nil || wr.record.Next == 103 {
						return err
					}
					return wr.send(wr.draft(103, 0))
				}
			},
			"a repair": func(wr *writer) func() error {
				wr.final = 105
				wr.load(105, 0)
				return func() error { return wr.update(wr.repair(blocks(103, 105))) }
			},
		} {
			w.run(name, func(w *world) {
				wire := w.newWire()
				remove := removal(w.loaded(wire.db, tail, 105))
				w.insert(104)
				w.requirePassing(wire.during(remove, func(message []byte) bool { return !bytes.Contains(message, []byte("DELETE FROM")) }))
				w.insist(remove)
				w.requireHolds(stretch{100, 103, 0})
			})
		}
	},
}

var dialectCases = cases{
	"Dialect says which database this is, and so in which format it takes chunks": func(w *world) {
		require.Equal(w, w.kind, w.db.Dialect().Database)
		w.loaded(w.db, tail, 101)
		w.requireHolds(stretch{100, 101, 0})
	},
}

var defaultSchemaCases = cases{
	"DefaultSchema is the DSN's schemaName, or else the schema in which a plain CREATE TABLE would put its table": func(w *world) {
		w.sql(`CREATE TABLE plain AS SELECT 7 AS n`)
		require.Equal(w, []string{"7"}, w.sql(`SELECT n FROM `+w.quote(w.db.DefaultSchema())+`.plain`))

		separator := "?"
		if strings.Contains(w.dsn, "?") {
			separator = "&"
		}
		require.Equal(w, "Named", w.process(w.dsn+separator+"schemaName=Named").DefaultSchema())
	},
}

var schemasCases = cases{
	"Schemas lists every schema that has a dataset, in ascending order, and none in which no Update has begun to make one": func(w *world) {
		base := w.schema
		w.makeSchema()
		w.sql(`CREATE TABLE @.items AS SELECT 1 AS n`)
		for _, suffix := range []string{"b", "Z", "a"} {
			w.useSchema(base + suffix)
			w.update(w.open)
		}
		var ours []string // Other cases share the server.
		for _, name := range w.schemas() {
			if strings.HasPrefix(name, base) {
				ours = append(ours, name)
			}
		}
		require.Equal(w, []string{base + "Z", base + "a", base + "b"}, ours)
	},
}

func (w *world) schemas() []string {
	names, err := w.db.Schemas(w.ctx)
	require.NoError(w, err)
	return names
}

var closeCases = cases{
	"Close ends the connections, after which every call fails": func(w *world) {
		w.loaded(w.db, tail, 101)
		closed, err := w.connect(w.ctx, w.dsn)
		require.NoError(w, err)
		closed.Close()
		_, err = closed.Read(w.ctx, w.schema)
		require.Error(w, err)
	},
}

var readerCases = cases{
	"Reader reads a schema's tables by the dialect's names for them, on connections of its own": func(w *world) {
		w.loaded(w.db, tail, 103)
		closed, err := w.connect(w.ctx, w.dsn)
		require.NoError(w, err)
		rows := closed.Reader(w.schema)
		defer rows.Close()
		closed.Close()
		var blocks int
		query := `SELECT count(*) FROM ` + rows.Table(rows.TableName(w.module.layout.Tables[0]))
		require.NoError(w, rows.Each(w.ctx, query, nil, []any{&blocks}, func() error { return nil }))
		require.Equal(w, 3, blocks)
	},
}

var queryCases = cases{
	"Query yields each row of a query that selects one column of text": func(w *world) {
		var lines []string
		require.NoError(w, w.db.Query(w.ctx, `SELECT 'one' UNION ALL SELECT 'two'`, func(line string) { lines = append(lines, line) }))
		require.ElementsMatch(w, []string{"one", "two"}, lines)
	},
}
