package bench

import (
	"testing"

	"github.com/weir-data/weir/dev/testdb"
)

func (a *arena) loaders() []contender {
	return append([]contender{a.ceiling(), a.sink("`weir sink`"), a.drain()}, a.upstream()...)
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
