package testdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// StartClickHouse starts a ClickHouse server. The user "default" has no password.
//
// [NewestClickHouse] is the embedded build, which has no TLS, no system.query_log and no CREATE USER.
// Older versions are whole servers. Setting WEIR_TEST_CLICKHOUSE to the path of a clickhouse binary
// runs that wherever no version is asked for.
func StartClickHouse(o Options) (s *Server, err error) {
	var c clickHouse
	if c.httpPort, err = FreePort(); err != nil {
		return nil, err
	}
	version := cmp.Or(o.Version, os.Getenv("WEIR_TEST_CLICKHOUSE_VERSION"), NewestClickHouse)
	switch own := os.Getenv("WEIR_TEST_CLICKHOUSE"); {
	case own != "" && o.Version == "":
		c.program = own
	case version != NewestClickHouse:
		c.program, err = toolPath("clickhouse", version)
	case o.Certificate != "":
		err = errors.New("the embedded ClickHouse has no TLS: ask for an older version")
	default:
		c.embedded = true
		c.program, err = toolPath("chdb", "")
	}
	if err != nil {
		return nil, err
	}
	return launch(c, o)
}

type clickHouse struct {
	program  string
	embedded bool
	httpPort int
	// moreConfig is added to a whole server's configuration.
	moreConfig string
}

// The embedded engine lives as long as its last query does, so that query never ends.
const serveForever = `SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP;
SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null`

// clickHouseConfig asks for every grant that a server can be set to ask for.
const clickHouseConfig = `<clickhouse>
	<path>%[1]s/</path>
	<logger><level>warning</level><console>1</console></logger>
	<send_crash_reports><enabled>false</enabled></send_crash_reports>
	<listen_host>127.0.0.1</listen_host>
	<http_port>%[2]d</http_port>
	%[3]s
	<background_schedule_pool_size>32</background_schedule_pool_size>
	<access_control_path>%[1]s/access/</access_control_path>
	<access_control_improvements>
		<select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
		<table_engines_require_grant>true</table_engines_require_grant>
	</access_control_improvements>
	<profiles><default/></profiles>
	<users><default><password/><access_management>1</access_management></default></users>
</clickhouse>`

const (
	plainPort  = `<tcp_port>%d</tcp_port>`
	securePort = `<tcp_port_secure>%d</tcp_port_secure>
	<openSSL><server>
		<certificateFile>%s</certificateFile><privateKeyFile>%s</privateKeyFile>
		<verificationMode>none</verificationMode>
	</server></openSSL>`
)

func (c clickHouse) command(d *Daemon) (*exec.Cmd, error) {
	data, o := d.path("data"), d.options
	if err := os.MkdirAll(data, 0o755); err != nil {
		return nil, err
	}
	var cmd *exec.Cmd
	if c.embedded {
		// Unless it is interactive, one reset connection aborts the engine.
		cmd = exec.Command(c.program, "--path", data, "--listen_host", "127.0.0.1",
			"--tcp_port", strconv.Itoa(o.Port), "--http_port", strconv.Itoa(c.httpPort),
			"--interactive", "--progress=off", "--progress-table=off", "--history_file", "history",
			"--multiquery", "--query", serveForever)
	} else {
		port := fmt.Sprintf(plainPort, o.Port)
		if o.Certificate != "" {
			port = fmt.Sprintf(securePort, o.Port, html.EscapeString(o.Certificate), html.EscapeString(o.Key))
		}
		if err := os.WriteFile(d.path("config.xml"), fmt.Appendf(nil, clickHouseConfig, html.EscapeString(data), c.httpPort, port+c.moreConfig), 0o644); err != nil {
			return nil, err
		}
		cmd = exec.Command(c.program, "server", "--config-file=config.xml")
		cmd.Env = append(os.Environ(), "CLICKHOUSE_WATCHDOG_ENABLE=0")
	}
	cmd.Dir = o.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	return cmd, nil
}

func (clickHouse) quitSignal() syscall.Signal { return syscall.SIGKILL }

func (c clickHouse) ping(ctx context.Context, d *Daemon) error { return c.exec(ctx, d, "SELECT 1") }

func (clickHouse) dsn(d *Daemon, database string) string {
	dsn := fmt.Sprintf("clickhouse://default@%s/%s", d.Addr(), url.PathEscape(database))
	if d.options.Certificate != "" {
		dsn += "?secure=true&skip_verify=true"
	}
	return dsn
}

func (c clickHouse) exec(ctx context.Context, _ *Daemon, statement string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+loopback(c.httpPort), strings.NewReader(statement))
	if err != nil {
		return err
	}
	request.Close = true // A kept connection would be dead after a restart.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", statement, body)
	}
	return err
}

func (clickHouse) dropDatabase(name string) string { return "DROP DATABASE IF EXISTS " + name }
