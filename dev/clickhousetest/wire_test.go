package clickhousetest

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// wire carries a loader's connections to the server, and can go wrong at a chosen message.
type wire struct {
	dsn string

	mu    sync.Mutex
	conns []net.Conn
	// countdown is how many more messages go through before the fault.
	countdown int
	fault     fault
	// tripped is closed by the fault, and released ends a stall.
	tripped, released chan struct{}
	stalled           bool

	dialed atomic.Int64
}

type fault int

const (
	none fault = iota
	// stall holds back that message and all later ones, as if the loader were paused.
	stall
	// cut delivers the message and closes every connection, so the loader never learns what came of it.
	cut
)

func newWire(t *testing.T, dsn string) *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	w := &wire{tripped: make(chan struct{}), released: make(chan struct{})}
	var server string
	w.dsn = edited(t, dsn, func(u *url.URL) { server, u.Host = u.Host, listener.Addr().String() })
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			w.dialed.Add(1)
			go w.carry(t, client, server)
		}
	}()
	return w
}

// arm lets n messages through that change something or carry data, and fails at the next.
func (w *wire) arm(f fault, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault, w.countdown = f, n
}

func (w *wire) carry(t *testing.T, client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	w.mu.Lock()
	w.conns = append(w.conns, client)
	w.mu.Unlock()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	buffer := make([]byte, 1<<20)
	for {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if w.count(buffer[:n]) {
			select {
			case <-w.released:
			case <-t.Context().Done():
			}
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// count reports whether the message must wait. A read changes nothing, so a
// fault at one is the same as a fault at the next write.
func (w *wire) count(message []byte) (wait bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	const query, data = 1, 2 // The first byte of a packet.
	if w.fault == none || message[0] != data && (message[0] != query || bytes.Contains(message, []byte("SELECT "))) {
		return w.stalled
	}
	if w.countdown--; w.countdown >= 0 {
		return false
	}
	if w.stalled = w.fault == stall; !w.stalled {
		for _, conn := range w.conns {
			_ = conn.Close()
		}
	}
	w.fault = none
	close(w.tripped)
	return w.stalled
}
