package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir-data/weir/services/extractor"
)

const packageHelp = `PACKAGE is pool-state, which is built in, or an .spkg by its path, its URL or
its name[@version]. The modules of pool-state are db_out (the default), events_out,
digest_out and keys_out.`

func newExtractorCommand(a *app) *cobra.Command {
	var run runFlags
	var remote remoteFlags
	cmd := &cobra.Command{
		Use:   "extractor PACKAGE [MODULE] --loader ADDR",
		Short: "Stream blocks, build rows, and ship them to a loader",
		Long: `Stream blocks, build rows, and ship them to a loader. Running it again is always
safe: it loads what the dataset lacks of its range, and nothing twice.

` + packageHelp,
		Example:           "  weir extractor pool-state --chain base -e ENDPOINT --loader " + defaultListen,
		Args:              packageArgs,
		ValidArgsFunction: completePackage,
		RunE: func(cmd *cobra.Command, args []string) error {
			conn, err := remote.dial()
			if err != nil {
				return err
			}
			defer conn.Close()
			return run.extract(cmd.Context(), a, args, conn)
		},
	}
	cmd.Flags().SortFlags = false
	remote.register(cmd.Flags())
	run.register(cmd.Flags())
	a.telemetry.register(cmd.Flags())
	return cmd
}

func (f *runFlags) extract(ctx context.Context, a *app, args []string, conn *loaderConn) error {
	if err := f.check(); err != nil {
		return err
	}
	src, err := f.source.open(ctx, a, args)
	if err != nil {
		return err
	}
	config, err := f.config(a, src, conn)
	if err != nil {
		return err
	}
	if err := runExtractor(ctx, a, config); err != nil || ctx.Err() != nil {
		return err
	}
	reportConstraints(ctx, a, conn, config.Schema)
	return nil
}

func runExtractor(ctx context.Context, a *app, config extractor.Config) error {
	ex, err := extractor.New(config)
	if err != nil {
		return err
	}
	measuring, err := ex.Measure(attribute.String("schema", cmp.Or(config.Schema, "default")))
	if err != nil {
		return errors.Join(err, ex.Close())
	}
	began := time.Now()
	stopWatching := a.watchProgress(ex.Progress)
	err = ex.Run(ctx)
	stopWatching()
	if p := ex.Progress(); err == nil || p.Segments > 0 {
		logOutcome(a.log, p, time.Since(began))
	}
	return errors.Join(err, measuring.Unregister(), ex.Close())
}

func logOutcome(log *slog.Logger, p extractor.Progress, took time.Duration) {
	log.Info("loaded", "blocks", p.LoadedBlocks, "rows", p.Rows, "segments", p.Segments, "undos", p.Undos, "took", took.Round(time.Millisecond).String())
	var waits []any
	for on, waited := range p.Waited {
		waits = append(waits, extractor.Wait(on).String(), waited.Round(time.Millisecond).String())
	}
	log.Info("time spent waiting on", waits...)
}
