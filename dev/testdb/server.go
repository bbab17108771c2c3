package testdb

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	pollInterval = 20 * time.Millisecond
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

// engine is what differs between the programs that a Server runs.
type engine interface {
	// command prepares the data directory, if it is new, and returns the server's command.
	command(s *Server) (*exec.Cmd, error)
	// quitSignal ends the server at once and leaves nothing outside its directory.
	quitSignal() syscall.Signal
	dsn(s *Server, database string) string
	exec(ctx context.Context, s *Server, statement string) error
	dropDatabase(name string) string
}

// A Server is a database server on 127.0.0.1. Its methods that start and stop it are for one
// goroutine at a time.
type Server struct {
	engine    engine
	options   Options
	temporary bool
	databases atomic.Int64

	pid    int
	exited chan struct{} // nil while the server is down
}

func launch(e engine, o Options) (*Server, error) {
	s := &Server{engine: e, options: o, temporary: o.Dir == ""}
	var err error
	if s.temporary {
		s.options.Dir, err = os.MkdirTemp("", "weir-testdb-")
	} else if s.options.Dir, err = filepath.Abs(o.Dir); err == nil {
		err = os.MkdirAll(s.options.Dir, 0o755)
	}
	if err == nil && o.Port == 0 {
		s.options.Port, err = FreePort()
	}
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// FreePort returns a loopback port that nothing listens on. It lies below the range that the
// kernel gives to outgoing connections, so none of those takes it while its server restarts.
func FreePort() (port int, err error) {
	for range 100 {
		port = 10000 + rand.N(22000)
		if err = checkFree(port); err == nil {
			return port, nil
		}
	}
	return 0, err
}

func checkFree(port int) error {
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Addr returns the host and port that the server listens on.
func (s *Server) Addr() string { return loopback(s.options.Port) }

// DSN returns the DSN of a database, whether or not it exists.
func (s *Server) DSN(database string) string { return s.engine.dsn(s, database) }

// Exec runs one statement as the administrator, outside any test's database.
func (s *Server) Exec(ctx context.Context, statement string) error {
	return s.engine.exec(ctx, s, statement)
}

// NewDatabase creates an empty database and returns its DSN.
func (s *Server) NewDatabase() (string, error) {
	name := fmt.Sprintf("test_%d_%d", os.Getpid(), s.databases.Add(1))
	return s.DSN(name), s.Exec(context.Background(), "CREATE DATABASE "+name)
}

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

// Log returns what the server has logged.
func (s *Server) Log() (string, error) {
	log, err := os.ReadFile(s.path("log"))
	return string(log), err
}

func (s *Server) path(name string) string { return filepath.Join(s.options.Dir, name) }

// Start starts the server again after [Server.Kill], on the same port, and waits until it answers.
func (s *Server) Start() error {
	if s.exited != nil {
		return errors.New("the server is already running")
	}
	if err := checkFree(s.options.Port); err != nil {
		return err
	}
	cmd, err := s.engine.command(s)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stderr = log
	cmd.SysProcAttr.Setsid = true // Ctrl-C is for the test, which then stops its servers.
	if !s.options.Detached {
		cmd.SysProcAttr.Pdeathsig = s.engine.quitSignal()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.pid, s.exited = cmd.Process.Pid, exited
	go func() {
		_ = cmd.Wait() // Every end of a server is a signal or shows in its log.
		close(exited)
	}()
	if err := s.recordProcess(); err != nil {
		return err
	}
	return s.awaitReady()
}

func (s *Server) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := s.Exec(ctx, "SELECT 1")
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollInterval):
			continue
		case <-s.exited:
		case <-ctx.Done():
		}
		log, _ := s.Log()
		return fmt.Errorf("the server in %s did not start: %w\n%s", s.options.Dir, err, log[max(0, len(log)-4096):])
	}
}

// Close stops the server, and removes its directory unless [Options.Dir] named it.
func (s *Server) Close() error {
	if s.exited != nil {
		s.Resume()
		signal(s.engine.quitSignal(), s.pid)
		<-s.exited
		s.exited = nil
	}
	if s.temporary {
		return os.RemoveAll(s.options.Dir)
	}
	return nil
}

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

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
