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
	for i := 0; o.Keeper && i < len(c.keeperPorts); i++ {
		if c.keeperPorts[i], err = FreePort(); err != nil {
			return nil, err
		}
	}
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
	// keeperPorts are for the Keeper's clients, for its peers, and for other replicas.
	keeperPorts [3]int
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
	ownKeeper = `<interserver_listen_host>127.0.0.1</interserver_listen_host>
	<interserver_http_host>127.0.0.1</interserver_http_host><interserver_http_port>%[3]d</interserver_http_port>
	<keeper_server>
		<tcp_port>%[1]d</tcp_port><server_id>1</server_id>
		<raft_configuration><server><id>1</id><hostname>127.0.0.1</hostname><port>%[2]d</port></server></raft_configuration>
	</keeper_server>
	<zookeeper><node><host>127.0.0.1</host><port>%[1]d</port></node></zookeeper>`
)

func (c clickHouse) command(s *Server) (*exec.Cmd, error) {
	data, o := s.path("data"), s.options
	if err := os.MkdirAll(data, 0o755); err != nil {
		return nil, err
	}
	var cmd *exec.Cmd
	if c.embedded {
		// Unless it is interactive, one reset connection aborts the engine (ClickHouse issue 115666).
		cmd = exec.Command(c.program, "--path", data, "--listen_host", "127.0.0.1",
			"--tcp_port", strconv.Itoa(o.Port), "--http_port", strconv.Itoa(c.httpPort),
			"--interactive", "--progress=off", "--progress-table=off", "--history_file", "history",
			"--multiquery", "--query", serveForever)
	} else {
		port := fmt.Sprintf(plainPort, o.Port)
		if o.Certificate != "" {
			port = fmt.Sprintf(securePort, o.Port, html.EscapeString(o.Certificate), html.EscapeString(o.Key))
		}
		if o.Keeper {
			port += fmt.Sprintf(ownKeeper, c.keeperPorts[0], c.keeperPorts[1], c.keeperPorts[2])
		}
		if err := os.WriteFile(s.path("config.xml"), fmt.Appendf(nil, clickHouseConfig, html.EscapeString(data), c.httpPort, port), 0o644); err != nil {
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

func (clickHouse) dsn(s *Server, database string) string {
	dsn := fmt.Sprintf("clickhouse://default@%s/%s", s.Addr(), url.PathEscape(database))
	if s.options.Certificate != "" {
		dsn += "?secure=true&skip_verify=true"
	}
	return dsn
}

func (c clickHouse) exec(ctx context.Context, _ *Server, statement string) error {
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
