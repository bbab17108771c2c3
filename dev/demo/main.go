// Command demo is `make demo` and `make demo-stop`. It runs from the root of the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/weir-data/weir/dev/testdb"
)

var (
	binary = flag.String("weir", "bin/weir", "the `program` to run")
	link   = flag.String("link", "localdata/demo", "the `path` of a link to the demo's data, by which stop finds it")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(flag.Arg(0)); err != nil {
		log.Fatal("demo: ", err)
	}
}

func run(command string) error {
	switch command {
	case "start":
		ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer cancel()
		if err := start(ctx); err != nil {
			return errors.Join(err, stop())
		}
		return nil
	case "stop":
		return stop()
	}
	return errors.New("give start or stop")
}

// start replaces any earlier demo.
func start(ctx context.Context) error {
	if err := stop(); err != nil {
		return err
	}
	// Not in the checkout: under root, PostgreSQL runs as a user who may be unable to reach it.
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(*link), 0o755), os.Symlink(dir, *link)); err != nil {
		return errors.Join(err, os.Remove(dir))
	}

	fmt.Println("Starting a throwaway PostgreSQL. If this machine has none, the first run installs one.")
	server, err := testdb.StartPostgres(testdb.Options{Dir: dir, Detached: true, NoSync: true})
	if err != nil {
		return err
	}
	if err := server.Exec(ctx, "CREATE DATABASE demo"); err != nil {
		return err
	}
	dsn := server.DSN("demo")
	if err := load(ctx, dsn, dir); err != nil {
		return err
	}
	if err := show(ctx, dsn); err != nil {
		return err
	}
	fmt.Printf(`
This data is a test chain's: Uniswap's real contracts, with made-up tokens and trades.
PostgreSQL is still running, on loopback and with no password. docs/pool-state.md describes the tables.

  Connect:  psql '%s'
  Stop:     make demo-stop
`, dsn)
	return nil
}

func stop() error {
	dir, err := os.Readlink(*link)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := testdb.StopDetached(dir); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(dir), os.Remove(*link))
}
