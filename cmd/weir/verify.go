package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/verify"
)

// defaultMaxLag is well above the 13 to 30 minutes that finality takes on Ethereum and its rollups.
const defaultMaxLag = time.Hour

type verifyFlags struct {
	checkFlags
	follow     bool
	maxLag     time.Duration
	checkpoint string

	damagedOnly, addChecksums, acceptCounts bool
}

func newVerifyCommand(a *app) *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify --dsn DSN",
		Short: "Check that a dataset has every block, row and event that it should",
		Long: `Check that a dataset has every block, row and event that it should, in its final
blocks, and that no row has changed. With a source, it also streams those blocks and
compares every row. It prints a line for each finding, and exits 0 only if there is none.`,
		Example: `  weir verify --dsn postgres://weir@localhost/weir
  weir verify --dsn postgres://weir@localhost/weir -s 20000000 -t +1000 -e ENDPOINT --repair
  weir verify --dsn postgres://weir@localhost/weir --follow --prometheus-addr :9102`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.verify(cmd.Context(), a, cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.register(flags)
	flags.BoolVar(&f.damagedOnly, "damaged-only", false, "with --repair, stream only the blocks that are found damaged with no source")
	flags.BoolVar(&f.addChecksums, "add-checksums", false, "with a source, give checksums to the blocks that have none and match it")
	flags.BoolVar(&f.acceptCounts, "accept-counts", false, "for a SQL package, first take the number of rows that each table has now for right")
	flags.BoolVar(&f.follow, "follow", false, "go on checking blocks as they become final")
	flags.DurationVar(&f.maxLag, "max-lag", 0, "fail if the last final block is older than this (default 1h with --follow, and else no limit)")
	flags.StringVar(&f.checkpoint, "checkpoint", "", "with --follow, a `file` that keeps what has passed, so that a restart goes on from there")
	a.telemetry.register(flags)
	return cmd
}

func (f *verifyFlags) checkMode() error {
	if f.maxLag < 0 {
		return errors.New("--max-lag must be above 0")
	}
	if f.damagedOnly && !f.repair || f.addChecksums && (!f.hasSource() || f.damagedOnly) {
		return errors.New("--damaged-only needs --repair, and --add-checksums needs a source and no --damaged-only")
	}
	if !f.follow {
		return cmp.Or(f.check(), refuseTyped(f.flags, "without --follow", "checkpoint", "prometheus-addr"))
	}
	if f.repair {
		return errors.New("--follow does not repair: run `weir verify --repair` beside it")
	}
	return cmp.Or(f.check(), refuseTyped(f.flags, "with --follow", "stop-block", "add-checksums", "accept-counts"))
}

func (f *verifyFlags) verify(ctx context.Context, a *app, out io.Writer) error {
	if err := f.checkMode(); err != nil {
		return err
	}
	d, err := f.dataset.open(ctx, a)
	if err != nil {
		return err
	}
	defer d.close()
	if err := d.CheckRepairable(); err != nil && f.repair {
		return fmt.Errorf("--repair: %w", err)
	}
	blocks, err := f.blocks(d)
	if err != nil {
		return err
	}
	switch {
	case edits.In(d.Layout):
		err = f.readyForTables(ctx, d)
	case f.acceptCounts:
		err = errors.New("--accept-counts is for a SQL package: leave it out")
	case !f.hasSource():
		err = refuseTyped(f.flags, "without a source", "chain")
	case f.addChecksums:
		err = d.upgrade(ctx)
	}
	if err != nil {
		return err
	}
	checker, err := f.checker(ctx, a, d, f.hasSource(), out)
	if err != nil {
		return err
	}
	checker.AddChecksums, checker.WholeTables = f.addChecksums, f.whole()
	if !f.follow {
		return f.once(ctx, a, d, checker, blocks, out)
	}
	follower := verify.Follower{
		Checker: checker, ReadLedger: d.readLedger,
		From: blocks.Start, MaxLag: cmp.Or(f.maxLag, defaultMaxLag), Checkpoint: f.checkpoint, Log: a.log,
	}
	result, err := follower.Run(ctx)
	printChecked(out, result, checker.Source != nil)
	return cmp.Or(err, d.failOn(result.Findings))
}

// whole reports whether all of the dataset is to be checked, once.
func (f *verifyFlags) whole() bool {
	return !f.follow && !f.run.source.blocks.Start.Given && !f.run.source.blocks.Stop.Given
}

// readyForTables takes the flags for a dataset whose tables SQL has made.
func (f *verifyFlags) readyForTables(ctx context.Context, d *openDataset) error {
	prover, replays := d.loader.database.(db.Prover)
	switch err := refuseTyped(f.flags, "on a dataset whose tables SQL has made", "chain", "add-checksums"); {
	case err != nil:
		return err
	case !replays && (f.hasSource() || f.acceptCounts):
		return fmt.Errorf("on %s, tables that SQL has made are neither counted nor replayed: give no source, and no --accept-counts", d.rows.Name)
	case f.hasSource() && !f.whole():
		return errors.New("tables that SQL has made are replayed from their first block to their last final one: leave out -s, -t and --follow, or the source")
	case f.acceptCounts:
		return prover.AcceptCounts(ctx, d.schema)
	}
	return nil
}

func (f *verifyFlags) once(ctx context.Context, a *app, d *openDataset, checker verify.Checker, blocks span.Span, out io.Writer) error {
	first := checker
	if f.damagedOnly {
		first.Source = nil
	}
	result, err := first.Check(ctx, d.Ledger, span.Union(blocks))
	if err != nil {
		return err
	}
	printChecked(out, result, first.Source != nil)
	// What has just been loaded from the source need not be paid for again.
	checker.Source = nil
	switch {
	case result.Findings > 0 && f.repair:
		err = f.mend(ctx, a, d, result.Damaged, result.Disputed.Plus(result.Contradicted...), out, func(ctx context.Context, l *ledger.Ledger, reloaded span.Set) (uint64, error) {
			again, err := checker.Check(ctx, l, reloaded)
			return again.Findings, err
		})
	case result.Findings > 0:
		err = d.failOn(result.Findings)
	case len(result.Checked) == 0:
		err = errors.New("nothing was checked: the dataset has no final block in that range")
	case first.Source != nil && result.Compared == 0 && edits.In(d.Layout):
		err = errors.New("nothing was compared: no table can be replayed")
	case first.Source != nil && result.Compared == 0:
		err = errors.New("nothing was compared: the source has none of those blocks")
	}
	if err != nil || f.maxLag == 0 {
		return err
	}
	newest, err := verify.LastTime(ctx, d.rows, d.Final().Hull().Stop)
	return cmp.Or(err, verify.CheckLag(newest, f.maxLag))
}

func printFinding(out io.Writer) func(verify.Finding) {
	return func(f verify.Finding) { fmt.Fprintln(out, f) }
}

func printChecked(out io.Writer, r verify.Result, withSource bool) {
	fmt.Fprintf(out, "Checked %s (%s), with %s", countOf(r.Checked.Len(), "block"), r.Checked.Hull(), countOf(r.Rows, "row"))
	if r.Events > 0 {
		fmt.Fprintf(out, " and %s", countOf(r.Events, "event"))
	}
	if r.Replayed > 0 {
		fmt.Fprintf(out, ", and compared %s with a replay of the source", countOf(r.Replayed, "table"))
	} else if withSource {
		fmt.Fprintf(out, ", and compared %s with the source", countOf(r.Compared, "block"))
	}
	fmt.Fprintf(out, ": %s.\n", countOf(r.Findings, "finding"))
	if r.Summed > 0 {
		fmt.Fprintf(out, "Gave checksums to %s.\n", countOf(r.Summed, "block"))
	}
	for _, what := range r.LeftOut {
		fmt.Fprintf(out, "Not checked: %s.\n", what)
	}
	if r.Reversible > 0 {
		fmt.Fprintf(out, "Left out as not final yet: %s.\n", countOf(r.Reversible, "block"))
	}
}

func countOf(n uint64, noun string) string {
	return count(n) + " " + english.PluralWord(int(n), noun, "")
}

// failOn offers no repair where there is none.
func (d *openDataset) failOn(findings uint64) error {
	switch _, accepts := d.loader.database.(db.Prover); {
	case findings > 0 && accepts && edits.In(d.Layout):
		return fmt.Errorf("%s: restore the schema or load into another; if you added or removed those rows yourself, give --accept-counts (docs/verify.md)", countOf(findings, "finding"))
	case findings > 0 && d.CheckRepairable() != nil:
		return errors.New(countOf(findings, "finding"))
	}
	return failOn(findings)
}

func failOn(findings uint64) error {
	if findings == 0 {
		return nil
	}
	return fmt.Errorf("%s: --repair, with a source, loads the damaged blocks again, and --damaged-only streams no others (docs/verify.md)", countOf(findings, "finding"))
}
