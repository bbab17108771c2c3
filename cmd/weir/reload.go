package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/mend"
)

func newReloadCommand(a *app) *cobra.Command {
	var run runFlags
	var either eitherLoaderFlags
	cmd := &cobra.Command{
		Use:   "reload PACKAGE [MODULE] -s FIRST -t STOP",
		Short: "Replace some final blocks with a package's output",
		Long: `Replace some final blocks with a package's output, as after a bug in a module.
The dataset takes on that version, as with --allow-additions. It is safe beside
a live extractor, and if it is cut short, the same command goes on.

` + packageHelp,
		Example:           "  weir reload transfers-v2.spkg -e ENDPOINT -s 20000000 -t 20500000 --dsn postgres://weir@localhost/weir",
		Args:              packageArgs,
		ValidArgsFunction: completePackage,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, typed := cmd.Context(), run.source.blocks
			if !typed.Start.Given || !typed.Stop.Given || typed.FromHead() {
				return errors.New("name the blocks to replace, with an absolute -s and with -t")
			}
			if err := run.check(); err != nil {
				return err
			}
			conn, err := either.connect(ctx, a)
			if err != nil {
				return err
			}
			defer conn.Close()
			src, err := run.source.open(ctx, a, args)
			if err != nil {
				return err
			}
			if src.Asked.IsOpen() || src.Available.Within(src.Asked).Len() < src.Asked.Len() {
				return fmt.Errorf("the source lacks some of blocks %s: name only blocks that it has", src.Asked)
			}
			config, err := run.config(a, src, conn)
			if err != nil {
				return err
			}
			if err := mend.Reload(ctx, config, a.runner); err != nil {
				return plainly(err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Reloaded %s (%s).\n", countOf(src.Asked.Len(), "block"), src.Asked)
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	either.register(flags)
	run.source.register(flags)
	registerSchema(flags, &run.dataset.schema)
	// The rest of a run's flags keep their defaults, but for the spool's.
	all, typed := pflag.NewFlagSet("", pflag.ContinueOnError), []string{"spool-dir", "spool-max-size", "spool-max-idle", "spool-compression"}
	run.registerOwn(all)
	for _, name := range typed {
		flags.AddFlag(all.Lookup(name))
	}
	flags.Lookup("start-block").Usage, flags.Lookup("stop-block").Usage = "first block to replace", "stop before this block; +N is N after the start"
	a.telemetry.register(flags)
	return cmd
}

// runner is a mend.Runner.
func (a *app) runner(ctx context.Context, c extractor.Config) error { return runExtractor(ctx, a, c) }
