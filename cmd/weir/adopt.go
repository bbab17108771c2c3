package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/mend"
)

type adoptFlags struct {
	database databaseFlags
	module   moduleFlags
	old      mend.OldSink
	move     mend.Move
	start    span.Bound
	watch    time.Duration

	print, handBack, restoreCursor bool
}

func newAdoptCommand(a *app) *cobra.Command {
	var f adoptFlags
	cmd := &cobra.Command{
		Use:   "adopt PACKAGE [MODULE] --dsn DSN",
		Short: "Take over the tables of `substreams sink`, or hand them back",
		Long: `Take over the tables that ` + "`substreams sink`" + ` has filled, so that a run goes on from its
cursor. Stop that sink first, and give the package and flags that it ran with. This
needs no endpoint and rewrites no table. If it is cut short, run it again.`,
		Example: `  weir adopt my.spkg --dsn postgres://weir@localhost/weir --print
  weir adopt --hand-back --dsn postgres://weir@localhost/weir`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && (f.handBack || f.restoreCursor) {
				return nil
			}
			return packageArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, a, args) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.register(flags)
	cmd.MarkFlagsMutuallyExclusive("hand-back", "restore-cursor")
	cmd.MarkFlagsMutuallyExclusive("print", "restore-cursor")
	return cmd
}

func (f *adoptFlags) register(flags *pflag.FlagSet) {
	f.database.register(flags)
	f.database.registerCluster(flags)
	registerSchema(flags, &f.old.Schema)
	// The flags of pool-state are left out: the old sink cannot have run that.
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.module.register(all)
	for _, name := range append([]string{"network", "params", "bytes-encoding", "proto-file-override"}, exceptionFlags...) {
		flags.AddFlag(all.Lookup(name))
	}
	flags.VarP(&f.start, "start-block", "s", "the block at which the old sink began (default: the module's initial block)")
	flags.BoolVar(&f.print, "print", false, "say what would change, and change nothing")
	flags.BoolVar(&f.handBack, "hand-back", false, "undo to the last final block, leave the old sink's cursor there, and remove the ledger")
	flags.StringVar(&f.old.CursorsTable, "cursors-table", "cursors", "for DatabaseChanges, the `table` with the old sink's cursor")
	flags.StringVar(&f.old.CursorFile, "cursor-file-path", "cursor.txt", "for other modules on ClickHouse, the `file` with the old sink's cursor")
	flags.StringVar(&f.move.ModuleHash, "module-hash", "", "for DatabaseChanges, go on from the cursor of this `hash`, though the module has another")
	flags.StringArrayVar(&f.move.Leave, "leave", nil, "a `table`, or table.column, that need not fit the package; repeatable")
	flags.DurationVar(&f.watch, "watch", 15*time.Second, "how long the old sink's cursor must stand still")
	flags.BoolVar(&f.restoreCursor, "restore-cursor", false, "put the old sink's cursor back after somebody has moved it, so that runs go on")
}

func (f *adoptFlags) run(cmd *cobra.Command, a *app, args []string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	f.database.loads, f.old.Log = !f.print, a.log
	database, err := f.database.connect(ctx, a)
	if err != nil {
		return err
	}
	defer database.Close()
	var adopts bool
	if f.old.Database, adopts = database.(db.Adopter); !adopts {
		return fmt.Errorf("`substreams sink` has no tables on %s", database.Dialect().Name)
	}
	var l *ledger.Ledger
	if f.old.Schema, err = db.ChooseSchema(ctx, database, f.old.Schema); err == nil {
		if l, err = database.Read(ctx, f.old.Schema); errors.Is(err, ledger.ErrNoDataset) {
			l, err = new(ledger.Ledger), nil
		}
	}
	switch {
	case err != nil:
	case f.handBack:
		err = f.leave(ctx, l, out)
	case f.restoreCursor && l.Adoption == nil:
		err = errors.New("it has no dataset that was adopted")
	case f.restoreCursor:
		if err = f.old.Database.RestoreCursor(ctx, f.old.Schema); err == nil {
			_, err = fmt.Fprintln(out, "The old sink's cursor is where the ledger says.")
		}
	default:
		err = f.adopt(ctx, a, args, l, out)
	}
	if err != nil {
		return fmt.Errorf("schema %q: %w", f.old.Schema, err)
	}
	return nil
}

func (f *adoptFlags) adopt(ctx context.Context, a *app, args []string, l *ledger.Ledger, out io.Writer) error {
	p, err := f.module.load(ctx, a, args)
	switch {
	case err != nil:
		return err
	case p.OpenFiles != nil || p.Map != nil && !p.Edits():
		return errors.New("the old sink cannot have made these tables, whose rows Weir computes: give the package and flags that it ran with")
	case f.start.Sign != 0:
		return errors.New("adopt takes an absolute -s: give a block number")
	case l.Adoption != nil && l.Module.Hash == p.Identity.GetHash() && l.CheckStaying() == nil:
		_, err := fmt.Fprintf(out, "Schema %q is adopted already: `weir sink` goes on with it.\n", f.old.Schema)
		return err
	case l.Exists():
		return cmp.Or(l.CheckStaying(), errors.New("it has a dataset already: see `weir status`"))
	}
	provided, err := p.Provided()
	if err != nil {
		return err
	}
	f.move.Module, f.move.Script, f.move.Start = p.Module, p.Script, max(f.start.Number, provided.InitialBlock)
	plan, err := f.old.Plan(ctx, f.move)
	if err != nil {
		return err
	}
	var text strings.Builder
	adopted := plan.Adoption
	fmt.Fprintf(&text, "The old sink's cursor is on block %d, and block %d is final. To adopt schema %q is to:\n", adopted.Next-1, adopted.ReversibleFrom-1, f.old.Schema)
	for _, change := range append(plan.Changes, fmt.Sprintf("make a ledger, in tables named _weir_*, that takes blocks %s on trust", adopted.Blocks())) {
		fmt.Fprintf(&text, "  %s\n", change)
	}
	if _, err := io.WriteString(out, text.String()); err != nil || f.print {
		return err
	}
	if err := f.old.Adopt(ctx, plan, f.watch); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Adopted. `weir sink` goes on from block %d.\n", adopted.Next)
	return err
}

// leave is --hand-back.
func (f *adoptFlags) leave(ctx context.Context, l *ledger.Ledger, out io.Writer) error {
	if f.print {
		change, err := l.Plan(l.Epoch, (*ledger.Ledger).HandBack)
		if err == nil {
			_, err = fmt.Fprintf(out, "To hand schema %q back is to undo %s, leave the old sink's cursor after blocks %s, and remove the ledger.\n",
				f.old.Schema, countOf(change.Cleared.Len(), "block"), change.After.Held().Hull())
		}
		return err
	}
	left, err := f.old.HandBack(ctx)
	if err != nil {
		return err
	}
	resumes := "its cursor"
	if left.Text != "" {
		resumes = fmt.Sprint("block ", left.Block+1)
	}
	_, err = fmt.Fprintf(out, "Schema %q is handed back. `substreams sink` goes on from %s.\n", f.old.Schema, resumes)
	return err
}
