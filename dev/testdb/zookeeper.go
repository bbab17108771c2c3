package testdb

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

type zooKeeper struct{ program string }

// Without forceSync it still keeps all that it has confirmed when it is killed. The short tick allows short sessions.
const zooKeeperConfig = `dataDir=./data
clientPortAddress=127.0.0.1
clientPort=%d
admin.enableServer=false
tickTime=500
maxSessionTimeout=60000
forceSync=no
`

func (z zooKeeper) command(d *Daemon) (*exec.Cmd, error) {
	if err := os.WriteFile(d.path("zoo.cfg"), fmt.Appendf(nil, zooKeeperConfig, d.options.Port), 0o644); err != nil {
		return nil, err
	}
	cmd := exec.Command(z.program, "zoo.cfg")
	cmd.Dir = d.options.Dir
	// Without PerfData, a killed JVM leaves nothing in /tmp.
	cmd.Env = append(os.Environ(), "JDK_JAVA_OPTIONS=-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData "+
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	return cmd, nil
}

func (zooKeeper) quitSignal() syscall.Signal { return syscall.SIGKILL }

// ping asks for the server's status, since it listens before it serves.
func (zooKeeper) ping(ctx context.Context, d *Daemon) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", d.Addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	// A question that comes while it starts may never be answered.
	if err := conn.SetDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return err
	}
	status, err := io.ReadAll(conn)
	if err == nil && !bytes.Contains(status, []byte("Mode: standalone")) {
		return fmt.Errorf("ZooKeeper says %q", status)
	}
	return err
}
