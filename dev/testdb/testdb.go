// Package testdb runs real PostgreSQL and ClickHouse servers on loopback, for tests, benchmarks
// and the demo. It needs Linux, and installs what the machine lacks into a cache (see tool.sh).
//
// Most tests want an empty database on a server that the whole test binary shares:
//
//	func TestMain(m *testing.M) { testdb.Main(m) }
//
//	func TestLoad(t *testing.T) {
//		dsn := testdb.Postgres(t) // or testdb.ClickHouse(t)
//	}
//
// A test that kills, pauses or restores its server takes one of its own, from [NewPostgres] or
// [NewClickHouse], or two ClickHouse replicas from [NewCluster]. Programs use [StartPostgres] and
// [StartClickHouse]. Every server dies with the process that started it, unless it is [Options.Detached].
package testdb

import (
	"fmt"
	"io"
	"os"
	"sync"
	"testing"
)

// sharedServer starts on first use, so a test binary pays only for the servers that it needs.
type sharedServer struct {
	once   sync.Once
	server *Server
	err    error
}

var sharedPostgres, sharedClickHouse sharedServer

// Main runs the tests and then removes the shared servers. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	for _, shared := range []*sharedServer{&sharedPostgres, &sharedClickHouse} {
		if shared.server == nil {
			continue
		}
		if err := shared.server.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "testdb:", err)
		}
	}
}

// Postgres returns the DSN of an empty database on the shared server, which runs without fsync.
func Postgres(t testing.TB) string {
	t.Helper()
	return sharedPostgres.database(t, StartPostgres)
}

// ClickHouse returns the DSN of an empty database on the shared server.
func ClickHouse(t testing.TB) string {
	t.Helper()
	return sharedClickHouse.database(t, StartClickHouse)
}

func (s *sharedServer) database(t testing.TB, start func(Options) (*Server, error)) string {
	t.Helper()
	s.once.Do(func() { s.server, s.err = start(Options{NoSync: true}) })
	server := must(s.server, s.err)(t)
	dsn := server.Database(t)
	t.Cleanup(func() {
		if err := server.DropDatabase(dsn); err != nil {
			t.Errorf("drop %s: %v", dsn, err)
		}
	})
	return dsn
}

// NewPostgres starts a durable server of the test's own, and removes it when the test ends.
func NewPostgres(t testing.TB) *Server {
	t.Helper()
	return New(t, StartPostgres, Options{})
}

// NewClickHouse starts a server of the test's own, and removes it when the test ends.
func NewClickHouse(t testing.TB) *Server {
	t.Helper()
	return New(t, StartClickHouse, Options{})
}

// New starts a server of the test's own with [StartPostgres] or [StartClickHouse], and removes it when the test ends.
func New(t testing.TB, start func(Options) (*Server, error), o Options) *Server {
	t.Helper()
	return closeWith(t, must(start(o))(t))
}

// Database returns the DSN of a new, empty database on s.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	return must(s.NewDatabase())(t)
}

func closeWith[S io.Closer](t testing.TB, s S) S {
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// must turns a value and an error into a function that gives the value or ends the test.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
