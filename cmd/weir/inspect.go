package main

import (
	"github.com/spf13/cobra"

	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/services/extractor"
)

func newInspectCommand(a *app) *cobra.Command {
	var flags sourceFlags
	cmd := &cobra.Command{
		Use:               "inspect PACKAGE [MODULE]",
		Short:             "Print a module's rows as JSON lines, with no database",
		Long:              "Print the rows of final blocks as JSON lines, with no database.\n\n" + packageHelp,
		Example:           "  weir inspect pool-state --chain mainnet -e ENDPOINT -s 20000000 -t +1",
		Args:              packageArgs,
		ValidArgsFunction: completePackage,
		RunE: func(cmd *cobra.Command, args []string) error {
			src, err := flags.open(cmd.Context(), a, args)
			if err != nil {
				return err
			}
			if src.Noted {
				if _, err := src.Prepare(cmd.Context(), new(notebook.Book)); err != nil {
					return err
				}
			}
			inspection := extractor.Inspection{Source: src.Source, Module: src.Module, Workers: flags.decodeWorkers()}
			return inspection.Print(cmd.Context(), src.Available.Within(src.Asked), cmd.OutOrStdout())
		},
	}
	cmd.Flags().SortFlags = false
	flags.register(cmd.Flags())
	return cmd
}
