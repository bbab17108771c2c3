package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/services/loader"
	"github.com/weir-data/weir/services/loader/ledger"
)

type setupFlags struct {
	loader  eitherLoaderFlags
	module  moduleFlags
	dataset datasetFlags
	start   blockFlag
	print   bool
}

func newSetupCommand(a *app) *cobra.Command {
	var f setupFlags
	cmd := &cobra.Command{
		Use:               "setup PACKAGE [MODULE]",
		Short:             "Create a module's tables, and exit",
		Long:              "Create a module's tables and their ledger, and exit. A first run does the same.\n\n" + packageHelp,
		Example:           "  weir setup pool-state --chain base -s 1371680 --dsn postgres://weir@localhost/weir --schema base",
		Args:              packageArgs,
		ValidArgsFunction: completePackage,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := f.module.load(cmd.Context(), a, args)
			if err != nil {
				return err
			}
			if !f.print {
				return f.create(cmd.Context(), a, p, cmd.OutOrStdout())
			}
			if err := refuseTyped(cmd.Flags(), "with --print", "loader", "start-block", "allow-additions"); err != nil {
				return err
			}
			return f.printDDL(p, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.loader.register(flags)
	f.dataset.register(flags)
	f.module.register(flags)
	flags.VarP(&f.start, "start-block", "s", "where the dataset's history starts: anything missing from there on is a gap")
	flags.BoolVar(&f.print, "print", false, "print the tables' DDL, for the DSN's kind of database or else PostgreSQL, and connect to nothing")
	return cmd
}

func (f *setupFlags) create(ctx context.Context, a *app, p *program, out io.Writer) error {
	req := p.OpenRequest(f.dataset.schema)
	req.AllowAdditions, req.Constraints = f.dataset.allowAdditions, f.dataset.policy.changes()
	req.Setup = true
	if f.start.sign != 0 {
		return errors.New("setup takes an absolute -s: give a block number")
	}
	if f.start.set {
		req.LowestBlock = &f.start.number
	}
	conn, err := f.loader.connect(ctx, a)
	if err != nil {
		return err
	}
	defer conn.Close()
	resp, err := loaderv1.NewLoaderServiceClient(conn).Open(ctx, req)
	if err != nil {
		return plainly(err)
	}
	for _, notice := range resp.GetNotices() {
		a.log.Info(notice)
	}
	conn.drain(ctx)
	_, err = fmt.Fprintf(out, "Schema %q is ready for %s.\n", resp.GetDataset().GetSchema(), describeModule(p.Identity))
	return err
}

func (f *setupFlags) printDDL(p *program, out io.Writer) error {
	dsn, err := f.loader.local.parseDSN()
	if errors.Is(err, errNoDSN) {
		dsn, err = loader.ParseDSN("postgres://")
	}
	if err != nil {
		return err
	}
	d := drivers[dsn.Database]
	defaultSchema, err := d.defaultSchema(dsn)
	if err != nil {
		return err
	}
	derived, err := p.Schema()
	if err != nil {
		return err
	}
	name := cmp.Or(f.dataset.schema, defaultSchema)
	statements, err := d.ddl(name, derived.Layout)
	if err != nil {
		return err
	}
	policy, err := loader.ChangePolicy(ledger.Constraints{}, f.dataset.policy.changes(), derived.Layout)
	if err != nil {
		return plainly(err)
	}
	if d.constraintDDL != nil {
		statements = append(statements, d.constraintDDL(name, ledger.Dataset{Layout: derived.Layout, Constraints: policy})...)
	}
	_, err = io.WriteString(out, strings.Join(statements, ";\n\n")+";\n")
	return err
}
