package databasetest

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// proxy carries connections to a database. It can go silent on those that are open: it then drops
// what either side sends, and tells neither that the other has left. New ones are served as before.
type proxy struct {
	dsn string
	// era rises with each silence. A connection is carried only during the one in which it began.
	era atomic.Int64
	// marker is what a client sends to begin a silence. It still gets through.
	marker atomic.Pointer[string]
	// alone keeps that silence to the client's own connection.
	alone bool
}

func startProxy(t *testing.T, dsn string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var p proxy
	var server string
	p.dsn = edited(t, dsn, func(u *url.URL) { server, u.Host = u.Host, listener.Addr().String() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.carry(t, client, server)
		}
	}()
	return &p
}

func (p *proxy) fallSilent() { p.era.Add(1) }

func (p *proxy) fallSilentAfter(marker string) { p.marker.Store(&marker) }

func (p *proxy) carry(t *testing.T, client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	var era atomic.Int64
	era.Store(p.era.Load())
	pump := func(to, from net.Conn) {
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			switch marker := p.marker.Load(); {
			case era.Load() != p.era.Load() && err != nil:
				<-t.Context().Done()
				fallthrough
			case err != nil:
				_ = to.Close()
				return
			case era.Load() != p.era.Load():
				continue
			case from == client && marker != nil && bytes.Contains(buffer[:n], []byte(*marker)) && p.marker.CompareAndSwap(marker, nil):
				if era.Store(-1); !p.alone {
					p.fallSilent()
				}
			}
			_, _ = to.Write(buffer[:n]) // The other pump sees the end.
		}
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { pump(client, server) })
	pump(server, client)
	pumps.Wait()
}
