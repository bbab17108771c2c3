package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
)

// constraintsCall is one subcommand's use of a loader.
type constraintsCall func(ctx context.Context, client loaderv1.ConstraintsServiceClient, schema string, out io.Writer) error

func newConstraintsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "constraints",
		Short: "Build, drop or list a dataset's keys and foreign keys",
		Long: `Build, drop or list a dataset's keys and foreign keys, while blocks go on landing.

With --loader a pass runs in that loader, and goes on if this command ends.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newApplyCommand(a), newDropCommand(a), newConstraintsStatusCommand(a))
	return cmd
}

func newConstraintsSubcommand(a *app, use, short string, call constraintsCall) *cobra.Command {
	var either eitherLoaderFlags
	var schema string
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.log = slog.New(slog.DiscardHandler) // A loader in this process would log what the call prints.
			conn, err := either.connect(cmd.Context(), a)
			if err != nil {
				return err
			}
			defer conn.Close()
			if err := call(cmd.Context(), loaderv1.NewConstraintsServiceClient(conn), schema, cmd.OutOrStdout()); err != nil {
				return plainly(err)
			}
			return nil
		},
	}
	cmd.Flags().SortFlags = false
	either.register(cmd.Flags())
	registerSchema(cmd.Flags(), &schema)
	return cmd
}

func newApplyCommand(a *app) *cobra.Command {
	var policy policyFlags
	var effort effortFlags
	cmd := newConstraintsSubcommand(a, "apply", "Build the constraints that are absent",
		func(ctx context.Context, client loaderv1.ConstraintsServiceClient, schema string, out io.Writer) error {
			if err := effort.check(); err != nil {
				return err
			}
			return loaderv1.Answers(client.Apply(ctx, &loaderv1.ConstraintsServiceApplyRequest{
				Schema: schema, Parallelism: uint32(effort.parallelism), WorkMem: uint64(effort.workMem), Policy: policy.changes(),
			}))(func(r *loaderv1.ConstraintsServiceApplyResponse) error { return printProgress(out, r.GetProgress()) })
		})
	effort.register(cmd.Flags())
	policy.register(cmd.Flags())
	return cmd
}

func newDropCommand(a *app) *cobra.Command {
	var confirm bool
	var effort effortFlags
	cmd := newConstraintsSubcommand(a, "drop", "Drop the constraints, before a long backfill",
		func(ctx context.Context, client loaderv1.ConstraintsServiceClient, schema string, out io.Writer) error {
			if err := effort.check(); err != nil {
				return err
			}
			return loaderv1.Answers(client.Drop(ctx, &loaderv1.ConstraintsServiceDropRequest{Schema: schema, Confirm: confirm, Parallelism: uint32(effort.parallelism)}))(func(r *loaderv1.ConstraintsServiceDropResponse) error { return printProgress(out, r.GetProgress()) })
		})
	cmd.Flags().BoolVarP(&confirm, "yes", "y", false, "confirm: building them again can take hours")
	effort.registerParallelism(cmd.Flags())
	return cmd
}

func newConstraintsStatusCommand(a *app) *cobra.Command {
	var follow, asJSON bool
	cmd := newConstraintsSubcommand(a, "status", "Compare the dataset's policy with the database's catalog",
		func(ctx context.Context, client loaderv1.ConstraintsServiceClient, schema string, out io.Writer) error {
			return loaderv1.Answers(client.Status(ctx, &loaderv1.ConstraintsServiceStatusRequest{Schema: schema, Follow: follow}))(func(r *loaderv1.ConstraintsServiceStatusResponse) error {
				if asJSON {
					_, err := fmt.Fprintln(out, protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Format(r))
					return err
				}
				return printConstraints(out, r)
			})
		})
	cmd.Flags().BoolVar(&follow, "follow", false, "print again at each change, until no pass is under way")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each answer as a line of JSON")
	return cmd
}

func printProgress(out io.Writer, p *loaderv1.PassProgress) error {
	line := p.GetMessage()
	if p.GetConstraint() != nil {
		line += fmt.Sprintf(" (%s, %d of %d)", p.GetTook().AsDuration().Round(time.Millisecond), p.GetDone(), p.GetTotal())
	}
	_, err := fmt.Fprintln(out, line)
	return err
}

func printConstraints(out io.Writer, r *loaderv1.ConstraintsServiceStatusResponse) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, c := range r.GetConstraints() {
		state := strings.ToLower(strings.TrimPrefix(c.GetState().String(), "STATE_"))
		fmt.Fprintf(table, "%s\t%s.%s\t%s\n", state, c.GetTable(), c.GetName(), strings.TrimSuffix(c.GetDefinition()+": "+c.GetFailure(), ": "))
	}
	fmt.Fprintf(table, "%s: %s\n", r.GetSchema(), r.GetSummary())
	return table.Flush()
}

// reportConstraints says what a run that has reached its stop block leaves to be built.
func reportConstraints(ctx context.Context, a *app, conn *loaderConn, schema string) {
	conn.drain(ctx)
	client, req := loaderv1.NewConstraintsServiceClient(conn), &loaderv1.ConstraintsServiceStatusRequest{Schema: schema}
	err := loaderv1.Answers(client.Status(ctx, req))(func(r *loaderv1.ConstraintsServiceStatusResponse) error {
		if !r.GetComplete() {
			a.log.InfoContext(ctx, r.GetSummary())
		}
		return nil
	})
	if err != nil {
		a.log.WarnContext(ctx, "every block is loaded, but the loader did not say which constraints are absent: ask `weir constraints status`", "error", plainly(err))
	}
}
