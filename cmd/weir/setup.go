package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/grpc/health/grpc_health_v1"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/constraints"
)

type setupFlags struct {
	loader     eitherLoaderFlags
	module     moduleFlags
	dataset    datasetFlags
	start      span.Bound
	print      bool
	scriptFile string
	keepRows   bool

	abandon, resolved string
}

const setupHelp = `Create a module's tables and their ledger, and exit. A first run does the same,
except for a module that emits DatabaseChanges: only setup runs the package's
schema.sql, and it needs --dsn for that.

`

func newSetupCommand(a *app) *cobra.Command {
	var f setupFlags
	cmd := &cobra.Command{
		Use:               "setup PACKAGE [MODULE]",
		Short:             "Create a module's tables, and exit",
		Long:              setupHelp + packageHelp,
		Example:           "  weir setup pool-state --chain base -s 1371680 --dsn postgres://weir@localhost/weir --schema base",
		Args:              packageArgs,
		ValidArgsFunction: completePackage,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := f.module.load(cmd.Context(), a, args)
			if err != nil {
				return err
			}
			if err := f.readScript(cmd.Flags(), p); err != nil {
				return err
			}
			if !f.print {
				return f.create(cmd.Context(), a, p, cmd.OutOrStdout())
			}
			if err := refuseTyped(cmd.Flags(), "with --print", "loader", "start-block", "allow-additions", "keep-rows", "cluster", "resolved", "abandon"); err != nil {
				return err
			}
			return f.printDDL(p, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.loader.register(flags)
	f.loader.localGroup.AddFlagSet(flagGroup(flags, f.loader.local.registerCluster))
	f.dataset.register(flags)
	f.module.register(flags)
	flags.VarP(&f.start, "start-block", "s", "where the dataset's history starts: anything missing from there on is a gap")
	flags.BoolVar(&f.print, "print", false, "print the tables' DDL, for the DSN's kind of database or else PostgreSQL, and connect to nothing")
	flags.StringVar(&f.scriptFile, "script", "", "for DatabaseChanges, a `file` of SQL to run in place of the package's schema.sql")
	flags.BoolVar(&f.keepRows, "keep-rows", false, "for DatabaseChanges, apply the changes on top of the rows that the tables have already")
	flags.StringVar(&f.resolved, "resolved", "", "say that the tables in the doubt with this `id` have been put right, so that runs go on")
	flags.StringVar(&f.abandon, "abandon", "", "give up the half-written segment with this `id`, which no run can repeat; its blocks are then in doubt")
	return cmd
}

// readScript gives the program the user's own script, if there is one.
func (f *setupFlags) readScript(flags *pflag.FlagSet, p *kinds.Program) error {
	if !p.Edits() {
		return refuseTyped(flags, "where Weir makes the tables", "script", "keep-rows")
	}
	if f.scriptFile == "" {
		return nil
	}
	text, err := os.ReadFile(f.scriptFile)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return fmt.Errorf("read --script: %w", err)
	}
	p.Script = strings.ReplaceAll(string(text), "\r\n", "\n")
	return nil
}

// open has a loader in this process run the script, since no other is ever sent SQL.
func (f *setupFlags) open(ctx context.Context, conn *loaderConn, p *kinds.Program, req *loaderv1.OpenRequest) (*loaderv1.OpenResponse, error) {
	switch {
	case !p.Edits() || p.Script == "" && !f.keepRows:
		return loaderv1.NewLoaderServiceClient(conn).Open(ctx, req)
	case conn.server == nil:
		return nil, errors.New("a loader runs no SQL that it is sent, and takes on no rows: give setup --dsn in place of --loader")
	}
	// A call through the connection shows that the loader has started.
	if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest)); err != nil {
		return nil, err
	}
	return conn.server.SetUp(ctx, req, db.Script{Name: cmp.Or(f.scriptFile, "the package's schema.sql"), Text: p.Script, KeepRows: f.keepRows})
}

func (f *setupFlags) create(ctx context.Context, a *app, p *kinds.Program, out io.Writer) error {
	req := p.OpenRequest(f.dataset.schema)
	req.AllowAdditions, req.Constraints = f.dataset.allowAdditions, f.dataset.policy.changes()
	req.Setup, req.Abandon, req.Resolved = true, f.abandon, f.resolved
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
	resp, err := f.open(ctx, conn, p, req)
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
	if p.Edits() {
		if p.Script == "" {
			return errors.New("the package has no schema.sql: make the tables yourself, or give --script FILE (docs/sql-packages.md)")
		}
		_, err := fmt.Fprintln(out, strings.TrimSuffix(p.Script, "\n"))
		return err
	}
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
	statements, err := driver.DDL(name, d.Begun(), allKinds(pools.List{}).Extras(driver.Dialect, name, d))
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, strings.Join(statements, ";\n\n")+";\n")
	return err
}
