// Package bench holds the benchmarks behind docs/performance.md. They run the real
// binaries against a replay server and durable databases, and print Markdown tables.
//
//	make bench                        # all of them, in about an hour
//	make bench BENCH=Load/postgres    # some
package bench
