package main

import "github.com/spf13/cobra"

func newSinkCommand(a *app) *cobra.Command {
	cmd := newPlainSinkCommand(a)
	for _, driver := range drivers {
		cmd.AddCommand(newUpstreamCommand(a, driver))
	}
	return cmd
}

func newPlainSinkCommand(a *app) *cobra.Command {
	var run runFlags
	var local databaseFlags
	cmd := &cobra.Command{
		Use:   "sink PACKAGE [MODULE] --dsn DSN",
		Short: "Run an extractor and a loader in one process",
		Long: `Run an extractor and a loader in one process. Running it again is always safe:
it loads what the dataset lacks of its range, and nothing twice.

` + packageHelp,
		Example: `  weir sink pool-state --chain mainnet -e ENDPOINT --dsn postgres://weir@localhost/weir
  weir sink transfers.spkg -e ENDPOINT -s 20000000 -t +1000 --dsn clickhouse://default@localhost:9000/transfers`,
		Args:              packageArgs,
		ValidArgsFunction: completePackage,
		RunE: func(cmd *cobra.Command, args []string) error {
			conn, err := local.startLoader(cmd.Context(), a)
			if err != nil {
				return err
			}
			defer conn.Close()
			return run.extract(cmd.Context(), a, args, conn)
		},
	}
	cmd.Flags().SortFlags = false
	local.registerForLoading(cmd.Flags())
	run.register(cmd.Flags())
	a.telemetry.register(cmd.Flags())
	return cmd
}
