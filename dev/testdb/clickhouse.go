package testdb

import (
	"context"
	"fmt"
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
// It is ClickHouse's embedded build, which has no Keeper, no system.query_log and no CREATE USER.
// Setting WEIR_TEST_CLICKHOUSE to the path of a clickhouse binary runs that instead.
func StartClickHouse(o Options) (*Server, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	return launch(clickHouse{httpPort: port}, o)
}

type clickHouse struct{ httpPort int }

// The embedded engine lives as long as its last query does, so that query never ends.
const serveForever = `SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP;
SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null`

func (c clickHouse) command(s *Server) (*exec.Cmd, error) {
	data := s.path("data")
	if err := os.MkdirAll(data, 0o755); err != nil {
		return nil, err
	}
	tcp, web := strconv.Itoa(s.options.Port), strconv.Itoa(c.httpPort)
	var cmd *exec.Cmd
	if program := os.Getenv("WEIR_TEST_CLICKHOUSE"); program != "" {
		cmd = exec.Command(program, "server", "--", "--path="+data+"/", "--listen_host=127.0.0.1",
			"--tcp_port="+tcp, "--http_port="+web, "--mysql_port=", "--postgresql_port=")
		cmd.Env = append(os.Environ(), "CLICKHOUSE_WATCHDOG_ENABLE=0")
	} else {
		program, err := toolPath("chdb")
		if err != nil {
			return nil, err
		}
		// Unless it is interactive, one reset connection aborts the engine (ClickHouse issue 115666).
		cmd = exec.Command(program, "--path", data, "--listen_host", "127.0.0.1", "--tcp_port", tcp, "--http_port", web,
			"--interactive", "--progress=off", "--progress-table=off", "--history_file", "history",
			"--multiquery", "--query", serveForever)
	}
	cmd.Dir = s.options.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	return cmd, nil
}

func (clickHouse) quitSignal() syscall.Signal { return syscall.SIGKILL }

func (clickHouse) dsn(s *Server, database string) string {
	return fmt.Sprintf("clickhouse://default@%s/%s", s.Addr(), url.PathEscape(database))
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
