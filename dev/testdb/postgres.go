package testdb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// StartPostgres starts a PostgreSQL server. The user "weir" is its superuser, with no password.
func StartPostgres(o Options) (*Server, error) { return launch(postgres{}, o) }

type postgres struct{}

func (postgres) command(s *Server) (*exec.Cmd, error) {
	program, err := toolPath("postgres")
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(s.path("data")); errors.Is(err, fs.ErrNotExist) {
		initdb, err := s.unprivileged(filepath.Join(filepath.Dir(program), "initdb"), "--pgdata", s.path("data"),
			"--username=weir", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
		if err != nil {
			return nil, err
		}
		if err := run(initdb); err != nil {
			return nil, err
		}
	}
	args := []string{
		"-D", s.path("data"), "-p", strconv.Itoa(s.options.Port),
		"--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--timezone=UTC", "--max_connections=200",
		"--dynamic_shared_memory_type=mmap", // A killed server leaves nothing in /dev/shm.
	}
	if s.options.NoSync {
		args = append(args, "--fsync=off", "--full_page_writes=off")
	}
	return s.unprivileged(program, args...)
}

func (postgres) quitSignal() syscall.Signal { return syscall.SIGQUIT }

func (postgres) dsn(s *Server, database string) string {
	return fmt.Sprintf("postgres://weir@%s/%s?sslmode=disable", s.Addr(), url.PathEscape(database))
}

func (postgres) exec(ctx context.Context, s *Server, statement string) error {
	conn, err := pgconn.Connect(ctx, s.DSN("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, statement).Close()
}

func (postgres) dropDatabase(name string) string {
	return "DROP DATABASE IF EXISTS " + name + " WITH (FORCE)"
}

// PgBouncer starts a pooler in transaction mode in front of the server that dsn names, and returns
// the same DSN through it.
func PgBouncer(t testing.TB, dsn string) string {
	t.Helper()
	target := must(url.Parse(dsn))(t)
	pooler := closeWith(t, must(launch(pgBouncer{target: *target}, Options{}))(t))
	target.Host = pooler.Addr()
	return target.String()
}

type pgBouncer struct {
	postgres
	target url.URL
}

const pgBouncerConfig = `[databases]
* = host=%s port=%s user=weir
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
max_client_conn = 500
`

func (b pgBouncer) command(s *Server) (*exec.Cmd, error) {
	program, err := toolPath("pgbouncer")
	if err != nil {
		return nil, err
	}
	config := fmt.Appendf(nil, pgBouncerConfig, b.target.Hostname(), b.target.Port(), s.options.Port)
	if err := os.WriteFile(s.path("pgbouncer.ini"), config, 0o644); err != nil {
		return nil, err
	}
	return s.unprivileged(program, s.path("pgbouncer.ini"))
}

func (pgBouncer) quitSignal() syscall.Signal { return syscall.SIGKILL }
