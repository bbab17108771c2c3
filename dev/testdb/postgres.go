package testdb

import (
	"cmp"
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
func StartPostgres(o Options) (*Server, error) {
	program, err := toolPath("postgres", cmp.Or(o.Version, os.Getenv("WEIR_TEST_POSTGRES_VERSION")))
	if err != nil {
		return nil, err
	}
	return launch(postgres{program}, o)
}

// Psql returns the path of [NewestPostgres]'s psql.
func Psql(t testing.TB) string {
	t.Helper()
	return filepath.Join(filepath.Dir(must(toolPath("postgres", NewestPostgres))(t)), "psql")
}

type postgres struct{ program string }

func (p postgres) command(d *Daemon) (*exec.Cmd, error) {
	if _, err := os.Stat(d.path("data")); errors.Is(err, fs.ErrNotExist) {
		initdb, err := d.unprivileged(filepath.Join(filepath.Dir(p.program), "initdb"), "--pgdata", d.path("data"),
			"--username=weir", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
		if err != nil {
			return nil, err
		}
		if err := run(initdb); err != nil {
			return nil, err
		}
	}
	args := []string{
		"-D", d.path("data"), "-p", strconv.Itoa(d.options.Port),
		"--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--timezone=UTC", "--max_connections=200",
		"--dynamic_shared_memory_type=mmap", // A killed server leaves nothing in /dev/shm.
	}
	if d.options.NoSync {
		args = append(args, "--fsync=off", "--full_page_writes=off")
	}
	if d.options.Certificate != "" {
		// The server takes only a key that is its own user's.
		for name, path := range map[string]string{"server.crt": d.options.Certificate, "server.key": d.options.Key} {
			if err := d.copyIn(path, filepath.Join("data", name)); err != nil {
				return nil, err
			}
		}
		args = append(args, "--ssl=on")
	}
	return d.unprivileged(p.program, args...)
}

// copyIn copies a file into the server's directory, for the server's user alone.
func (d *Daemon) copyIn(path, name string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	install, err := d.unprivileged("sh", "-c", `umask 077 && cat >"$0"`, name)
	if err != nil {
		return err
	}
	install.Stdin = file
	return run(install)
}

func (postgres) quitSignal() syscall.Signal { return syscall.SIGQUIT }

func (p postgres) ping(ctx context.Context, d *Daemon) error { return p.exec(ctx, d, "SELECT 1") }

func (postgres) dsn(d *Daemon, database string) string {
	mode := "disable"
	if d.options.Certificate != "" {
		mode = "require"
	}
	return fmt.Sprintf("postgres://weir@%s/%s?sslmode=%s", d.Addr(), url.PathEscape(database), mode)
}

func (p postgres) exec(ctx context.Context, d *Daemon, statement string) error {
	conn, err := pgconn.Connect(ctx, p.dsn(d, "postgres"))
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

func (b pgBouncer) command(d *Daemon) (*exec.Cmd, error) {
	program, err := toolPath("pgbouncer", "")
	if err != nil {
		return nil, err
	}
	config := fmt.Appendf(nil, pgBouncerConfig, b.target.Hostname(), b.target.Port(), d.options.Port)
	if err := os.WriteFile(d.path("pgbouncer.ini"), config, 0o644); err != nil {
		return nil, err
	}
	return d.unprivileged(program, d.path("pgbouncer.ini"))
}

func (pgBouncer) quitSignal() syscall.Signal { return syscall.SIGKILL }
