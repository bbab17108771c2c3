package main

import (
	"fmt"
	"net"

	"github.com/spf13/cobra"
)

const defaultListen = "127.0.0.1:7474"

func newLoaderCommand(a *app) *cobra.Command {
	var local databaseFlags
	var address string
	cmd := &cobra.Command{
		Use:     "loader --dsn DSN",
		Short:   "Take segments from extractors, and write them to the database",
		Example: "  weir loader --dsn postgres://weir@localhost/weir",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			db, err := local.connect(ctx)
			if err != nil {
				return err
			}
			defer db.Close()
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
			if err != nil {
				return fmt.Errorf("%w: choose another address with --listen", err)
			}
			if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
				return fmt.Errorf("--listen %s is not a loopback address", address)
			}
			a.log.Info("listening", "address", listener.Addr().String())
			return local.newLoader(a, db).Serve(ctx, listener)
		},
	}
	cmd.Flags().SortFlags = false
	local.registerForLoading(cmd.Flags())
	cmd.Flags().StringVar(&address, "listen", defaultListen, "`HOST:PORT` to serve gRPC on")
	return cmd
}
