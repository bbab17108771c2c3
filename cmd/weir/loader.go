package main

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/weir-data/weir/services/loader"
)

func newLoaderCommand(a *app) *cobra.Command {
	var local databaseFlags
	var listen listenFlags
	cmd := &cobra.Command{
		Use:     "loader --dsn DSN",
		Short:   "Take segments from extractors, and write them to the database",
		Example: "  weir loader --dsn postgres://weir@localhost/weir",
		Args:    noArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), a, &local, &listen) },
	}
	cmd.Flags().SortFlags = false
	local.registerForLoading(cmd.Flags())
	listen.register(cmd.Flags())
	a.telemetry.register(cmd.Flags())
	return cmd
}

func serve(ctx context.Context, a *app, local *databaseFlags, listen *listenFlags) error {
	address, err := listen.resolve()
	if err != nil {
		return err
	}
	tokens, err := listen.tokens()
	if err != nil {
		return err
	}
	transport, err := listen.transport()
	if err != nil {
		return err
	}
	database, err := local.connect(ctx, a)
	if err != nil {
		return err
	}
	defer database.Close()
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	a.log.Info("listening", "address", listener.Addr().String(), "tls", transport != nil, "tokens", len(tokens), "token_file", listen.tokenFile)
	config := local.loaderConfig(database, a)
	config.Tokens, config.ConnectionAge = tokens, listen.connectionAge
	return loader.New(config).Serve(ctx, listener, transport...)
}
