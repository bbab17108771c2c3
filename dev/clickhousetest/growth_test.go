package clickhousetest

import (
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/testdb"
)

func TestNothingGrowsWithSegmentsOrRestarts(t *testing.T) {
	dsn := testdb.ClickHouse(t)
	counted, dialed := countConnections(t, dsn)
	w, r := startTail(t, startLoader(t, counted), balances(t)), newReader(t, dsn)
	size := func() []string {
		r.exec(`OPTIMIZE TABLE _weir_ledger_ FINAL`)
		return r.lines(`SELECT name, length(create_table_query), if(name = '_weir_ledger_', ifNull(total_rows, 0), 0)
			FROM system.tables WHERE database = currentDatabase() ORDER BY name`)
	}
	w.advance(101, 0)
	before := size()
	for next := uint64(102); next <= 130; next++ {
		if next%5 == 0 {
			require.NoError(t, w.open())
		}
		w.advance(next, 0)
	}
	require.Equal(t, before, size())
	require.LessOrEqual(t, dialed.Load(), int64(connections), "connections are reused")
	r.requireBalances(stretch{100, 130, 0})
}

// countConnections returns dsn by way of a proxy, and how many connections that has carried.
func countConnections(t *testing.T, dsn string) (string, *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var address string
	dsn = edited(t, dsn, func(u *url.URL) { address, u.Host = u.Host, listener.Addr().String() })
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	var dialed atomic.Int64
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			dialed.Add(1)
			server, err := net.Dial("tcp", address)
			if err != nil {
				_ = client.Close()
				continue
			}
			go pump(server, client)
			go pump(client, server)
		}
	}()
	return dsn, &dialed
}
