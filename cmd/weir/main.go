// Weir moves Substreams data into PostgreSQL and ClickHouse, exactly once.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
)

// release is set by the linker.
var release string

// version is the release, or after `go install` the module's own.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return release
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for an orderly end, and a second one kills.
	context.AfterFunc(ctx, stop)
	if err := newApp().execute(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", err)
		os.Exit(1)
	}
}
