package testdb

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	startTimeout = 2 * time.Minute
	pollInterval = 20 * time.Millisecond
)

// program is what differs between the servers that a Daemon runs.
type program interface {
	// command prepares the data directory, if it is new, and returns the server's command.
	command(d *Daemon) (*exec.Cmd, error)
	// quitSignal ends the server at once and leaves nothing outside its directory.
	quitSignal() syscall.Signal
	// ping returns nil once the server answers.
	ping(ctx context.Context, d *Daemon) error
}

// A Daemon is a server on 127.0.0.1 that a test can kill, start, pause and resume. Those methods
// are for one goroutine at a time.
type Daemon struct {
	program   program
	options   Options
	temporary bool

	pid    int
	exited chan struct{} // nil while the server is down
}

func startDaemon(p program, o Options) (*Daemon, error) {
	d := &Daemon{program: p, options: o, temporary: o.Dir == ""}
	var err error
	if d.temporary {
		d.options.Dir, err = os.MkdirTemp("", "weir-testdb-")
	} else if d.options.Dir, err = filepath.Abs(o.Dir); err == nil {
		err = os.MkdirAll(d.options.Dir, 0o755)
	}
	if err == nil && o.Port == 0 {
		d.options.Port, err = FreePort()
	}
	if err == nil {
		err = d.Start()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// FreePort returns a loopback port that nothing listens on. It lies below the range that the
// kernel gives to outgoing connections, so none of those takes it while its server restarts.
// No other test process is given it, for as long as this one lives.
func FreePort() (port int, err error) {
	for range 100 {
		port = 10000 + rand.N(22000)
		if err = errors.Join(reserve(port), checkFree(port)); err == nil {
			return port, nil
		}
	}
	return 0, err
}

// reserved keeps the locks from the collector, which would close them.
var reserved sync.Map

func reserve(port int) error {
	dir := filepath.Join(os.TempDir(), fmt.Sprint("weir-ports-", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, strconv.Itoa(port)))
	if locked, err := lock.TryLock(); !locked {
		return errors.Join(fmt.Errorf("port %d is another test's", port), err)
	}
	reserved.Store(port, lock)
	return nil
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
func (d *Daemon) Addr() string { return loopback(d.options.Port) }

// Log returns what the server has logged.
func (d *Daemon) Log() (string, error) {
	log, err := os.ReadFile(d.path("log"))
	return string(log), err
}

func (d *Daemon) path(name string) string { return filepath.Join(d.options.Dir, name) }

// Start starts the server again after [Daemon.Kill], on the same port, and waits until it answers.
func (d *Daemon) Start() error {
	if d.exited != nil {
		return errors.New("the server is already running")
	}
	if err := checkFree(d.options.Port); err != nil {
		return err
	}
	cmd, err := d.program.command(d)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(d.path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stderr = log
	cmd.SysProcAttr.Setsid = true // Ctrl-C is for the test, which then stops its servers.
	if !d.options.Detached {
		cmd.SysProcAttr.Pdeathsig = d.program.quitSignal()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	d.pid, d.exited = cmd.Process.Pid, exited
	go func() {
		_ = cmd.Wait() // Every end of a server is a signal or shows in its log.
		close(exited)
	}()
	if err := d.recordProcess(); err != nil {
		return err
	}
	return d.awaitReady()
}

func (d *Daemon) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := d.program.ping(ctx, d)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollInterval):
			continue
		case <-d.exited:
		case <-ctx.Done():
		}
		log, _ := d.Log()
		return fmt.Errorf("the server in %s did not start: %w\n%s", d.options.Dir, err, log[max(0, len(log)-4096):])
	}
}

// Close stops the server, and removes its directory unless [Options.Dir] named it.
func (d *Daemon) Close() error {
	if d.exited != nil {
		d.Resume()
		signal(d.program.quitSignal(), d.pid)
		<-d.exited
		d.exited = nil
	}
	if d.temporary {
		return os.RemoveAll(d.options.Dir)
	}
	return nil
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
