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
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/constraints"
)

type setupFlags struct {
	loader  eitherLoaderFlags
	module  moduleFlags
	dataset datasetFlags
	start   span.Bound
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

func (f *setupFlags) create(ctx context.Context, a *app, p *kinds.Program, out io.Writer) error {
	req := p.OpenRequest(f.dataset.schema)
	req.AllowAdditions, req.Constraints = f.dataset.allowAdditions, f.dataset.policy.changes()
	req.Setup = true
	if f.start.Sign != 0 {
		return errors.New("setup takes an absolute -s: give a block number")
	}
	if f.start.Given {
		req.LowestBlock = &f.start.Number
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

func (f *setupFlags) printDDL(p *kinds.Program, out io.Writer) error {
	dsn, err := f.loader.local.parseDSN()
	if err != nil && !errors.Is(err, errNoDSN) {
		return err
	}
	driver, err := drivers.For(dsn)
	if err != nil {
		return err
	}
	derived, err := p.Schema()
	if err != nil {
		return err
	}
	name, err := driver.DefaultSchema(dsn)
	if err != nil {
		return err
	}
	name = cmp.Or(f.dataset.schema, name)
	d := ledger.Dataset{Module: ledger.ModuleFromProto(p.Identity), Message: string(p.Output.FullName()), Layout: derived.Layout}
	if d.Constraints, err = constraints.ChangePolicy(d.Constraints, f.dataset.policy.changes(), d.Layout); err != nil {
		return plainly(err)
	}
	statements, err := driver.DDL(name, d, allKinds(pools.List{}).Extras(driver.Dialect, name, d))
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, strings.Join(statements, ";\n\n")+";\n")
	return err
}
