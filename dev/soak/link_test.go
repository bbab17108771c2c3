package soak

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// link carries connections to a server on loopback, and can go wrong.
type link struct {
	addr string
	trap atomic.Pointer[trap]

	mu    sync.Mutex
	conns map[net.Conn]bool
	down  bool
}

// trap runs once, on the first connection whose client sends marker.
type trap struct {
	marker []byte
	// unless, if it is set, must not be in the same message.
	unless []byte
	// before runs while the marker is held back, and after while the server's answer to it is. Either may be nil.
	before, after func()
	sprung        atomic.Bool
}

// newLink hands connections to the servers in turn, as a load balancer does.
func newLink(t *testing.T, servers ...string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &link{addr: listener.Addr().String(), conns: map[net.Conn]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		l.setDown(true)
	})
	go func() {
		for n := 0; ; n++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(client, servers[n%len(servers)])
		}
	}()
	return l
}

func (l *link) carry(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	if !l.admit(client, server) {
		return
	}
	var awaited atomic.Pointer[trap]
	go pump(client, server, func([]byte) {
		if t := awaited.Swap(nil); t != nil {
			t.spring(t.after)
		}
	})
	pump(server, client, func(sent []byte) {
		if t := l.trap.Load(); t != nil && t.matches(sent) && l.trap.CompareAndSwap(t, nil) {
			t.spring(t.before)
			awaited.Store(t)
		}
	})
}

func (t *trap) matches(sent []byte) bool {
	return bytes.Contains(sent, t.marker) && (t.unless == nil || !bytes.Contains(sent, t.unless))
}

func (t *trap) spring(action func()) {
	if action != nil {
		action()
		t.sprung.Store(true)
	}
}

func pump(to, from net.Conn, inspect func([]byte)) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		inspect(buffer[:n])
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (l *link) admit(conns ...net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range conns {
		l.conns[conn] = true
	}
	return !l.down
}

// cut closes every connection.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.conns {
		_ = conn.Close()
	}
	clear(l.conns)
}

// setDown cuts the link and keeps it so, or mends it.
func (l *link) setDown(down bool) {
	l.mu.Lock()
	l.down = down
	l.mu.Unlock()
	if down {
		l.cut()
	}
}
