package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-data/weir/services/extractor/stream"
)

// app is what every command shares.
type app struct {
	stderr    *console
	terminal  bool
	level     slog.Level
	log       *slog.Logger
	telemetry telemetry
	// provider is what the endpoint last said of its own work.
	provider atomic.Pointer[stream.Progress]
}

func newApp() *app {
	return &app{stderr: &console{out: os.Stderr}, terminal: term.IsTerminal(int(os.Stderr.Fd()))}
}

// execute runs a command line. Its error is fit to print.
func (a *app) execute(ctx context.Context, args []string) error {
	defer a.telemetry.flush()
	root := newRootCommand(a)
	root.SetArgs(args)
	if err := refuseSingleDash(root, args); err != nil {
		return err
	}
	if err := root.ExecuteContext(ctx); err != nil {
		return errors.New(hideTokens(err.Error(), args))
	}
	return nil
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "weir",
		Short: "Move Substreams data into PostgreSQL and ClickHouse, exactly once",
		Long: `Weir moves Substreams data into PostgreSQL and ClickHouse, exactly once.

Every flag is also a variable: --spool-dir is WEIR_SPOOL_DIR. A flag that can be
repeated takes one value on each line of its variable.`,
		Version:       version(),
		Args:          noArgs,
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			if err := readEnvironment(cmd.Flags()); err != nil {
				return err
			}
			if err := refuseMisplacedSecrets(cmd, args); err != nil {
				return err
			}
			a.log = a.newLogger()
			return a.telemetry.start(cmd.Context(), a, "weir-"+cmd.Name())
		},
	}
	root.SetFlagErrorFunc(flagError)
	root.PersistentFlags().TextVar(&a.level, "log-level", slog.LevelInfo, "least `level` to log: debug, info, warn or error")
	root.AddCommand(
		newSinkCommand(a), newExtractorCommand(a), newLoaderCommand(a), newSetupCommand(a), newAdoptCommand(a), newConstraintsCommand(a),
		newInspectCommand(a), newStatusCommand(a), newVerifyCommand(a), newReloadCommand(a), newAuditCommand(a),
		newSnapshotCommand(a), newPoolCommand(a), newPackageCommand(), newDropDatasetCommand(a), newRunCommand(),
	)
	completeFlags(root)
	groupHelp(root)
	return root
}

// newLogger writes text for a person, and JSON for a collector.
func (a *app) newLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: a.level}
	if a.terminal {
		return slog.New(slog.NewTextHandler(a.stderr, options))
	}
	return slog.New(slog.NewJSONHandler(a.stderr, options))
}

func userAgent() string { return "weir/" + version() }
