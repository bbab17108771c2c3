package testdb

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// The versions that Weir is tested with.
const (
	OldestPostgres   = "14"
	NewestPostgres   = "18"
	OldestClickHouse = "25.8"
	NewestClickHouse = "26.7"
)

// Options say how a server runs. The zero value gives a durable server in a temporary directory.
type Options struct {
	// Dir holds the data and the log, and is kept. A server finds its earlier data there. Under
	// root, PostgreSQL runs as nobody, who must be able to reach Dir.
	Dir string
	// Port is the port to listen on; 0 takes a free one.
	Port int
	// Detached lets the server outlive this process, until [StopDetached] is called on Dir.
	Detached bool
	// NoSync turns PostgreSQL's fsync off. ClickHouse leaves that choice to each table.
	NoSync bool
	// Version is such as "14" for PostgreSQL, or "25.8" for ClickHouse. If it is empty, it is
	// WEIR_TEST_POSTGRES_VERSION or else the machine's own PostgreSQL, and
	// WEIR_TEST_CLICKHOUSE_VERSION or else [NewestClickHouse].
	Version string
	// Certificate and Key are PEM files. With them, the server speaks TLS.
	Certificate, Key string
}

// engine is a program that holds databases.
type engine interface {
	program
	dsn(d *Daemon, database string) string
	exec(ctx context.Context, d *Daemon, statement string) error
	dropDatabase(name string) string
}

// A Server is a database server.
type Server struct {
	*Daemon
	engine    engine
	databases atomic.Int64
}

func launch(e engine, o Options) (*Server, error) {
	d, err := startDaemon(e, o)
	if err != nil {
		return nil, err
	}
	return &Server{Daemon: d, engine: e}, nil
}

// DSN returns the DSN of a database, whether or not it exists.
func (s *Server) DSN(database string) string { return s.engine.dsn(s.Daemon, database) }

// Exec runs one statement as the administrator, outside any test's database.
func (s *Server) Exec(ctx context.Context, statement string) error {
	return s.engine.exec(ctx, s.Daemon, statement)
}

// NewDatabase creates an empty database and returns its DSN.
func (s *Server) NewDatabase() (string, error) {
	name := s.newName()
	return s.DSN(name), s.Exec(context.Background(), "CREATE DATABASE "+name)
}

func (s *Server) newName() string { return fmt.Sprintf("test_%d_%d", os.Getpid(), s.databases.Add(1)) }

// DropDatabase drops the database that a DSN of NewDatabase names.
func (s *Server) DropDatabase(dsn string) error {
	u, err := url.Parse(dsn)
	if err != nil {
		return err
	}
	return s.Exec(context.Background(), s.engine.dropDatabase(strings.TrimPrefix(u.Path, "/")))
}

// DataDir is the server's data directory.
func (s *Server) DataDir() string { return s.path("data") }

// A Snapshot is a copy of a server's data, as a crash at that moment would have left it.
type Snapshot struct{ dir string }

// Snapshot copies the server's data. A running server stands still meanwhile, and keeps its
// connections.
func (s *Server) Snapshot() (Snapshot, error) {
	dir, err := os.MkdirTemp(s.options.Dir, "snapshot-")
	if err != nil {
		return Snapshot{}, err
	}
	s.Pause()
	defer s.Resume()
	return Snapshot{dir}, run(exec.Command("cp", "-a", s.path("data"), dir))
}

// Restore kills the server and starts it on the snapshot's data. A snapshot can be used many times.
func (s *Server) Restore(snapshot Snapshot) error {
	s.Kill()
	if err := os.RemoveAll(s.path("data")); err != nil {
		return err
	}
	if err := run(exec.Command("cp", "-a", filepath.Join(snapshot.dir, "data"), s.options.Dir)); err != nil {
		return err
	}
	return s.Start()
}

// Remove deletes the copy.
func (s Snapshot) Remove() error { return os.RemoveAll(s.dir) }
