package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/services/mend"
)

func newDropDatasetCommand(a *app) *cobra.Command {
	var local databaseFlags
	var run runFlags
	var schema string
	var confirm bool
	cmd := &cobra.Command{
		Use:   "drop --dsn DSN --schema NAME --yes",
		Short: "Remove a dataset and its spools",
		Long: `Remove the tables, views and ledger that Weir made for a dataset, and its spools.
Your own tables stay. If it is cut short, run it again.`,
		Example: "  weir drop --dsn postgres://weir@localhost/weir --schema trial --yes",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case schema == "":
				return errors.New("name the dataset with --schema: `weir status` lists them")
			case !confirm:
				return fmt.Errorf("this removes the dataset in schema %q for good: confirm with --yes", schema)
			}
			database, err := local.connect(cmd.Context(), a)
			if err != nil {
				return err
			}
			defer database.Close()
			switch spools, err := mend.Drop(cmd.Context(), database, schema, run.spoolDir); {
			case errors.Is(err, ledger.ErrNoDataset):
				fmt.Fprintf(cmd.OutOrStdout(), "Schema %q has no dataset, so nothing was dropped.\n", schema)
			case err != nil:
				return fmt.Errorf("schema %q: %w", schema, err)
			default:
				fmt.Fprintf(cmd.OutOrStdout(), "Dropped the dataset in schema %q, and %s.\n", schema, countOf(uint64(spools), "spool"))
			}
			return nil
		},
	}
	flags, all := cmd.Flags(), pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags, local.loads = false, true
	local.register(flags)
	flags.StringVar(&schema, "schema", "", "the PostgreSQL schema or ClickHouse database")
	run.registerOwn(all)
	flags.AddFlag(all.Lookup("spool-dir"))
	flags.Lookup("spool-dir").Usage = "`folder` that its extractors were given for their spools"
	flags.BoolVarP(&confirm, "yes", "y", false, "confirm: nothing brings the rows back")
	return cmd
}
