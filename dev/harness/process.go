// Package harness runs Weir for tests: the real binary as processes that can be
// killed, or both services in the test's own process. It also reads back what
// they stored, from either database.
package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for something that must happen. It only
// keeps a broken test from hanging, and says nothing about speed.
const Patience = 2 * time.Minute

// Root is the checkout's directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// BuildBinary builds weir from the checkout. Test binaries share the result, so it is linked once.
// TEST_WEIR_BINARY names another build, such as an earlier release, to see that a test fails on it.
var BuildBinary = sync.OnceValues(func() (string, error) {
	if other := os.Getenv("TEST_WEIR_BINARY"); other != "" {
		return other, nil
	}
	path := filepath.Join(Root(), "bin", "test", "weir")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	build := exec.Command("go", "build", "-o", path, "./cmd/weir")
	build.Dir = Root()
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build weir: %w\n%s", err, out)
	}
	return path, nil
})

// Command returns weir with args, to run in a directory of its own and so with
// a fresh spool. It sees none of the developer's WEIR_ or SUBSTREAMS_ variables,
// and keeps the user's token in the checkout, where every test's commands find it.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := BuildBinary()
	require.NoError(t, err)
	cmd := exec.Command(binary, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "WEIR_") || strings.HasPrefix(v, "SUBSTREAMS_") || strings.HasPrefix(v, "OTEL_")
	})
	cmd.Env = append(cmd.Env, "XDG_CONFIG_HOME="+filepath.Join(Root(), "bin", "test", "config"))
	// A run with no endpoint must not ask the public registry.
	cmd.Env = append(cmd.Env, "WEIR_NETWORKS_REGISTRY="+filepath.Join(cmd.Dir, "networks.json"))
	return cmd
}

// Process is a running command. It is killed when the test ends.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr buffer
	exited         chan struct{}
}

// Start starts weir.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return StartCommand(t, Command(t, args...))
}

// StartCommand starts what Command returned, once its directory or environment is set.
func StartCommand(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait reports the exit code.
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

// Run runs weir, requires it to succeed, and returns what it printed.
func Run(t testing.TB, args ...string) string {
	t.Helper()
	p := Start(t, args...)
	p.Succeeds()
	return p.Stdout()
}

// Fail runs weir, requires it to exit with code 1, and returns its standard error.
func Fail(t testing.TB, args ...string) string {
	t.Helper()
	return Start(t, args...).Fails()
}

// Again starts the same command in the same directory, and so with the same spool.
func (p *Process) Again() *Process {
	p.t.Helper()
	cmd := exec.Command(p.cmd.Path, p.cmd.Args[1:]...)
	cmd.Dir, cmd.Env = p.cmd.Dir, p.cmd.Env
	return StartCommand(p.t, cmd)
}

// Dir is the process's working directory.
func (p *Process) Dir() string { return p.cmd.Dir }

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Signal sends a signal, if the process still runs.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns how the process ended.
func (p *Process) Wait() *os.ProcessState {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT)
		<-p.exited
		p.t.Fatalf("%v did not end:\n%s", p.cmd.Args, p.Stderr())
	}
	return p.cmd.ProcessState
}

// Succeeds waits, and requires exit code 0.
func (p *Process) Succeeds() {
	p.t.Helper()
	code := p.Wait().ExitCode()
	require.Zero(p.t, code, "%v:\n%s%s", p.cmd.Args, p.Stdout(), p.Stderr())
}

// Fails waits, requires exit code 1, which a panic does not give, and returns standard error.
func (p *Process) Fails() string {
	p.t.Helper()
	code := p.Wait().ExitCode()
	require.Equal(p.t, 1, code, "%v:\n%s%s", p.cmd.Args, p.Stdout(), p.Stderr())
	return p.Stderr()
}

// Until waits for a condition, and fails if the process ends first.
func (p *Process) Until(what string, condition func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		exited := p.Exited()
		if condition() {
			return
		}
		if exited || time.Now().After(deadline) {
			p.t.Fatalf("%v: never saw that %s:\n%s", p.cmd.Args, what, p.Stderr())
		}
	}
}

// Logs waits until the process has logged text.
func (p *Process) Logs(text string) {
	p.t.Helper()
	p.Until("it logs "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}
