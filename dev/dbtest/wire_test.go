package dbtest

import (
	"io"
	"net"
	"net/url"
	"strconv"
	"sync"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// wire carries one process's connections to the server, and lets a case step in before each message.
type wire struct {
	w  *world
	db database

	// turn is held while hook runs, so a hook that waits stalls the whole process.
	turn sync.Mutex
	hook func(message []byte) (deliver bool)

	clients sync.Map // net.Conn -> nil
}

func (w *world) newWire() *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w, err)
	w.Cleanup(func() { _ = listener.Close() })
	dsn, err := url.Parse(w.dsn)
	require.NoError(w, err)
	server := dsn.Host
	dsn.Host = listener.Addr().String()

	x := &wire{w: w}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go x.carry(client, server)
		}
	}()
	x.db = w.process(dsn.String())
	return x
}

func (x *wire) carry(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	x.clients.Store(client, nil)
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		if err != nil || !x.passes(buffer[:n]) {
			return
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (x *wire) passes(message []byte) bool {
	x.turn.Lock()
	defer x.turn.Unlock()
	return x.hook == nil || x.hook(message)
}

// during runs call with a hook in place. A message that the hook keeps back ends its connection.
func (x *wire) during(call func() error, hook func(message []byte) (deliver bool)) error {
	x.setHook(hook)
	defer x.setHook(nil)
	return call()
}

// watch runs call, and look before each of its messages is delivered.
func (x *wire) watch(call func() error, look func(message []byte)) error {
	return x.during(call, func(message []byte) bool { look(message); return true })
}

func (x *wire) setHook(hook func([]byte) bool) {
	x.turn.Lock()
	defer x.turn.Unlock()
	x.hook = hook
}

// cut closes the process's end of every connection.
func (x *wire) cut() {
	for client := range x.clients.Range {
		_ = client.(net.Conn).Close()
	}
}

// A moment says whether a message is the one to go wrong at. It is asked about each in turn.
type moment func(message []byte) bool

// cutAt runs call, and cuts the wire at a message. That still arrives, so the process never learns what came of it.
func (x *wire) cutAt(at moment, call func() error) error {
	return x.watch(call, func(message []byte) {
		if at(message) {
			x.cut()
		}
	})
}

// stallAt begins call, and returns when that has ended or the process stands still before a message.
// wake lets it go on, and returns the call's error.
func (x *wire) stallAt(at moment, call func() error) (wake func() error) {
	stalled, released := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() {
		close(stalled)
		select {
		case <-released:
		case <-x.w.ctx.Done():
		}
	})
	wait, done := x.w.begin(func() error {
		return x.watch(call, func(message []byte) {
			if at(message) {
				stall()
			}
		})
	})
	select {
	case <-stalled:
	case <-done:
	}
	return func() error {
		close(released)
		return wait()
	}
}

// atEveryWrite is atEveryMessage, but for those that only read: a fault there is the same as one at the next write.
func (w *world) atEveryWrite(scenario func(*world, moment)) {
	w.atEveryMessage(func(w *world, at moment) {
		scenario(w, func(message []byte) bool { return !w.onlyReads(message) && at(message) })
	})
}

// atEveryMessage runs a scenario with no fault, to count its messages, and then with one at each. Many run at once,
// since they wait for locks to time out.
func (w *world) atEveryMessage(scenario func(*world, moment)) {
	var messages int
	w.run("undisturbed", func(w *world) { scenario(w, func([]byte) bool { messages++; return false }) })
	if w.Failed() {
		return
	}
	require.Positive(w, messages)
	var scenarios errgroup.Group
	scenarios.SetLimit(12)
	for n := range messages {
		scenarios.Go(func() error {
			left := n
			w.run(strconv.Itoa(n), func(w *world) { scenario(w, func([]byte) bool { left--; return left == -1 }) })
			return nil
		})
	}
	require.NoError(w, scenarios.Wait())
}
