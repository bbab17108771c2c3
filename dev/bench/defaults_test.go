package bench

import (
	"fmt"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
)

// BenchmarkDefaults measures, on PostgreSQL, the choices that the defaults have made.
func BenchmarkDefaults(b *testing.B) {
	server := testdb.NewPostgres(b)
	compare := func(name string, w workload.Workload, contenders func(*arena) []contender) {
		b.Run(name, func(b *testing.B) {
			a := newArena(b, server, w, *rows/2)
			a.report(b, a.race(*rounds, contenders(a)...))
		})
	}
	compare("flags", workload.Flat, func(a *arena) []contender {
		return []contender{
			a.sink("the defaults"),
			a.sink("`--write-mode batch-insert`", "--write-mode", "batch-insert"),
			a.sink("`--write-mode row-insert`", "--write-mode", "row-insert"),
			a.sink("`--disable-block-number-index`").after("--disable-block-number-index"),
			a.sink("`--spool-compression zstd`", "--spool-compression", "zstd"),
			a.sink("`--decode-workers 2`", "--decode-workers", "2"),
			a.sink("`--db-connections 3`, so one at a time", "--db-connections", "3"),
			a.sink("`--lanes 2`", "--lanes", "2"),
		}
	})
	// The server compresses on the same cores, so only the client's CPU carries over to a provider.
	compare("compression", workload.Flat, func(a *arena) (contenders []contender) {
		for _, name := range []string{"none", "s2", "zstd", "gzip"} {
			contenders = append(contenders, a.sink("`--compression "+name+"`", "--compression", name))
		}
		return contenders
	})
	compare("constraints", workload.Nested, func(a *arena) []contender {
		bare := a.sink("no constraints")
		return []contender{
			bare,
			{name: "built afterwards", load: func(dsn string, start func()) clientCPU {
				cpu := bare.load(dsn, start)
				harness.Run(a.t, "constraints", "apply", "--dsn", dsn)
				return cpu
			}},
			a.sink("in place during the load").after("--apply-constraints", "always"),
		}
	})
	b.Run("spool", func(b *testing.B) { newArena(b, server, workload.Flat, *rows/2).compareSpools(b) })
	b.Run("index", func(b *testing.B) { newArena(b, server, workload.Flat, *rows/2).compareUndos(b) })
}

// after has the tables set up with flags.
func (c contender) after(setup ...string) contender {
	c.setup = setup
	return c
}

// compareSpools leaves the database out, to show how fast an extractor could feed a faster one.
func (a *arena) compareSpools(b *testing.B) {
	var lines [][]string
	for _, flags := range [][]string{{"--decode-workers", "1"}, {"--decode-workers", "2"}, {"--spool-compression", "zstd"}} {
		var r result
		var size int64
		for range *rounds {
			chain, loader := a.replay(a.blocks(), 0), harness.StartLoader(b, a.emptyTables())
			extractor, took := a.fillSpool(chain, loader, a.blocks(), a.toTheEnd(flags...)...)
			_, size = spoolOf(extractor)
			r.samples = append(r.samples, sample{wall: took})
			loader.Kill()
		}
		speed := float64(a.blocks()*rowsPerBlock) / r.median(wallTime).Seconds()
		lines = append(lines, []string{fmt.Sprintf("`%s %s`", flags[0], flags[1]), humanize.Comma(int64(speed/1000) * 1000), humanize.IBytes(uint64(size))})
	}
	printTable(b, []string{"stream to spool", "rows/s", "spool"}, lines...)
}

func (a *arena) compareUndos(b *testing.B) {
	var lines [][]string
	for _, disabled := range []string{"false", "true"} {
		h := a.follow(0, a.blocks(), "--disable-block-number-index="+disabled)
		plan := harness.Query(b, h.dsn, fmt.Sprintf(`EXPLAIN (COSTS false) DELETE FROM balance_changes
			WHERE _block_number_ >= %d AND _block_number_ < %d`, a.blocks()-10, a.blocks()))
		lines = append(lines, []string{disabled, milliseconds(h.undo()), "`" + plan[1][0][len("  ->  "):] + "`"})
		h.close()
	}
	printTable(b, []string{"index disabled", "ms to undo 10 blocks", "plan"}, lines...)
}
