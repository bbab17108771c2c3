package testdb

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// processFile names the server's process, for StopDetached.
const processFile = "process"

// PID returns the id of the server's main process.
func (d *Daemon) PID() int { return d.pid }

// CPU returns the processor time that the server and all of its processes have used since it started.
func (d *Daemon) CPU() time.Duration {
	var total time.Duration
	for _, p := range d.processes() {
		total += p.cpu
	}
	return total
}

// Pause freezes every process of the server, as a suspended machine would be.
func (d *Daemon) Pause() {
	if d.exited == nil {
		return
	}
	// The main process goes first, so that it starts no other behind our back.
	freeze(d.pid)
	for _, p := range d.processes() {
		freeze(p.pid)
	}
}

func freeze(pid int) {
	signal(syscall.SIGSTOP, pid)
	await(pid, func(p process) bool { return p.state == "T" })
}

// Resume undoes [Daemon.Pause].
func (d *Daemon) Resume() {
	for _, p := range d.processes() {
		signal(syscall.SIGCONT, p.pid)
	}
}

// Kill sends SIGKILL to every process of the server, and waits until they are gone.
func (d *Daemon) Kill() {
	if d.exited == nil {
		return
	}
	freeze(d.pid)
	all := d.processes()
	for _, p := range all {
		signal(syscall.SIGKILL, p.pid)
	}
	for _, p := range all {
		awaitExit(p.pid)
	}
	<-d.exited
	d.exited = nil
}

// StopDetached stops the server that was started in dir with [Options.Detached], if it still runs.
// Its data stays.
func StopDetached(dir string) error {
	record, err := os.ReadFile(filepath.Join(dir, processFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var pid, quit int
	var started string
	if _, err := fmt.Sscan(string(record), &pid, &started, &quit); err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(dir, processFile), err)
	}
	// The start time tells the server from a later process with the same id.
	if p, ok := readProcess(pid); ok && p.started == started {
		signal(syscall.Signal(quit), pid)
		awaitExit(pid)
	}
	return os.Remove(filepath.Join(dir, processFile))
}

func (d *Daemon) recordProcess() error {
	p, _ := readProcess(d.pid)
	return os.WriteFile(d.path(processFile), fmt.Appendln(nil, d.pid, p.started, int(d.program.quitSignal())), 0o644)
}

// signal ignores the one error that can occur: the process has already ended.
func signal(sig syscall.Signal, pid int) { _ = syscall.Kill(pid, sig) }

type process struct {
	pid, parent int
	state       string
	started     string
	ended       bool
	cpu         time.Duration // with that of the children it has waited for
}

// processes lists the main process and its children. PostgreSQL puts each child in a session of
// its own, so no process group covers them.
func (d *Daemon) processes() []process {
	if d.exited == nil {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	var found []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p, ok := readProcess(pid); ok && (pid == d.pid || p.parent == d.pid) {
			found = append(found, p)
		}
	}
	return found
}

// readProcess reads /proc/PID/stat; see proc_pid_stat(5).
func readProcess(pid int) (process, bool) {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, false
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	p := process{pid: pid, state: fields[0], started: fields[19]}
	p.ended = p.state == "Z" && fields[17] == "1" // Its sockets close with its last thread.
	p.parent, _ = strconv.Atoi(fields[1])
	for _, field := range fields[11:15] {
		ticks, _ := strconv.Atoi(field)
		p.cpu += time.Duration(ticks) * tick
	}
	return p, true
}

// await returns when the process is in the wanted state or has ended.
func await(pid int, wanted func(process) bool) {
	for {
		if p, ok := readProcess(pid); !ok || p.ended || wanted(p) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func awaitExit(pid int) { await(pid, func(process) bool { return false }) }

// unprivileged returns a command that runs in the server's directory, and as nobody if we are root.
func (d *Daemon) unprivileged(program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = d.options.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if os.Geteuid() != 0 {
		return cmd, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return cmd, os.Chown(d.options.Dir, uid, gid)
}
