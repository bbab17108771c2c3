package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/weir-data/weir/dev/testdb"
)

// token is the demo's own, so that it leaves nothing in the user's home folder.
var token = rand.Text()

// load runs the two services as they are deployed, each in its own process.
func load(ctx context.Context, dsn, dir string) error {
	port, err := testdb.FreePort()
	if err != nil {
		return err
	}
	address := fmt.Sprint("127.0.0.1:", port)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	loader := weir(ctx, "loader", "--dsn", dsn, "--listen", address)
	if err := loader.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		_ = loader.Wait() // It has printed its own error.
		cancel()          // The extractor would wait for it for ever.
		close(ended)
	}()
	defer func() {
		cancel()
		<-ended
	}()

	err = weir(ctx, "extractor", "pool-state", "--chain", "deploy/demo/chain.yaml", "--blocks", "deploy/demo/blocks",
		"--loader", address, "--spool-dir", dir+"/spool").Run()
	if err != nil {
		return fmt.Errorf("the extractor: %w", err)
	}
	return weir(ctx, "status", "--loader", address).Run()
}

// weir prints a command and returns it. It ignores the user's own WEIR_ variables, which may name a real database.
func weir(ctx context.Context, args ...string) *exec.Cmd {
	fmt.Println("\n$ weir", strings.Join(args, " "))
	cmd := exec.CommandContext(ctx, *binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") })
	cmd.Env = append(cmd.Env, "WEIR_LOG_LEVEL=error", "WEIR_TOKEN="+token, "WEIR_LOADER_TOKEN="+token)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd
}
