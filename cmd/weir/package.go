package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/pkg/spkg/extract"
	"github.com/weir-data/weir/substreams"
)

func newPackageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "package",
		Short: "Describe, build and check Substreams packages",
		// Without these, cobra answers a misspelt subcommand with help and success.
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newPackageInfoCommand(), newPackageBuildCommand(), newCheckParentsCommand(), newExtractProtoCommand())
	return cmd
}

func newPackageInfoCommand() *cobra.Command {
	var (
		chain, list, network string
		params               []string
		asJSON               bool
	)
	cmd := &cobra.Command{
		Use:     "info PACKAGE",
		Short:   "Show a package's modules, with their hashes and docs",
		Example: "  weir package info pool-state --chain base\n  weir package info ./my.spkg --json",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&chain, "chain", "", "for pool-state: a built-in chain's `name`, or a chain's file (default mainnet)")
	cmd.Flags().StringVar(&list, "pools", "", "for pool-state: a `file` of pools that have no creation log")
	cmd.Flags().StringVar(&network, "network", "", "apply this `network` of the package, in place of its own")
	cmd.Flags().StringArrayVarP(&params, "params", "p", nil, "a module's params, as `MODULE=VALUE`; repeatable")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var (
			p   *spkg.Package
			err error
		)
		switch builtin := args[0] == pools.Package; {
		case builtin && (network != "" || len(params) > 0):
			err = errors.New("pool-state takes --chain, in place of --network and --params")
		case builtin:
			p, err = pools.Build(cmp.Or(chain, "mainnet"), list, substreams.Options{}, false)
		case chain != "" || list != "":
			err = errors.New("--chain and --pools are for pool-state: give this package --network or --params")
		default:
			p, err = loadConfigured(cmd.Context(), args[0], network, params)
		}
		if err != nil {
			return err
		}
		if asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(p.Info())
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), p.Info())
		return err
	}
	return cmd
}

func newPackageBuildCommand() *cobra.Command {
	var (
		chain, list, parent, alias, output string
		parentOnly                         bool
	)
	cmd := &cobra.Command{
		Use:   "build --chain CHAIN",
		Short: "Build the pool-state package for a chain",
		Long: "Build the pool-state package for a chain, against the released parent or against --parent.\n" +
			"It fails if a parent's module would get another hash, or if its messages are numbered otherwise.",
		Example: "  weir package build --chain base --parent https://example.com/pools.spkg",
		Args:    noArgs,
	}
	cmd.Flags().StringVar(&chain, "chain", "", "a built-in chain's `name`, or a chain's file")
	cmd.Flags().StringVar(&list, "pools", "", "a `file` of pools that have no creation log")
	cmd.Flags().StringVar(&parent, "parent", "", "the `package` to import: a path, a URL or name@version (default: the released parent)")
	cmd.Flags().StringVar(&alias, "alias", "pools", "the `name` under which the parent is imported")
	cmd.Flags().BoolVar(&parentOnly, "parent-only", false, "write the released parent for this chain, in place of pool-state")
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `file` to write (default NAME-CHAIN.spkg)")
	cobra.CheckErr(cmd.MarkFlagRequired("chain"))
	cmd.MarkFlagsMutuallyExclusive("parent-only", "parent")
	cmd.MarkFlagsMutuallyExclusive("parent-only", "alias")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		options := substreams.Options{Source: spkg.Redact(parent), Alias: alias}
		if parent != "" {
			if options.Parent, err = spkg.Load(cmd.Context(), parent); err != nil {
				return err
			}
		}
		p, err := pools.Build(chain, list, options, parentOnly)
		if err != nil {
			return err
		}
		data, err := p.Marshal()
		if err != nil {
			return err
		}
		output = cmp.Or(output, filepath.Base(p.Name()+"-"+p.Network()+".spkg"))
		if err := os.WriteFile(output, data, 0o644); err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), output)
		return err
	}
	return cmd
}

func newCheckParentsCommand() *cobra.Command {
	var network string
	cmd := &cobra.Command{
		Use:   "check-parents CHILD PARENT...",
		Short: "Check that a package imports its parents unchanged",
		Long: "Check that CHILD imports each PARENT unchanged. A module with another hash is one that the\n" +
			"provider computes again from its first block, and a renumbered message is read wrongly.",
		Args: cobra.MinimumNArgs(2),
	}
	cmd.Flags().StringVar(&network, "network", "", "compare on this `network` (default: the child's own)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		child, err := loadConfigured(cmd.Context(), args[0], network, nil)
		if err != nil {
			return err
		}
		hashes := child.Hashes()
		for _, ref := range args[1:] {
			parent, err := loadConfigured(cmd.Context(), ref, child.Network(), nil)
			if err != nil {
				return err
			}
			modules, err := child.CheckParent(parent)
			if err != nil {
				return fmt.Errorf("parent %s is not imported unchanged:\n%w", spkg.Redact(ref), err)
			}
			for _, name := range modules {
				fmt.Fprintf(cmd.OutOrStdout(), "unchanged  %s  %s\n", hashes[name], name)
			}
		}
		return nil
	}
	return cmd
}

func newExtractProtoCommand() *cobra.Command {
	var (
		dir          string
		hints, force bool
	)
	cmd := &cobra.Command{
		Use:   "extract-proto PACKAGE [MODULE]",
		Short: "Write a module's output message as .proto source",
		Long: "Write a module's output message as .proto source, and print the files' paths.\n" +
			"The first is the one to give to --proto-file-override.",
		Example: "  weir package extract-proto ./my.spkg map_events --sql -o proto",
		Args:    cobra.RangeArgs(1, 2),
	}
	cmd.Flags().BoolVar(&hints, "sql", false, "add every table and column option as a comment, and the file that declares them")
	cmd.Flags().StringVarP(&dir, "output", "o", ".", "the `folder` to write in")
	cmd.Flags().BoolVar(&force, "force", false, "replace files that hold other text")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := spkg.Load(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		out, err := p.Output(append(args, "")[1])
		if err != nil {
			return err
		}
		if out.IsDatabaseChanges() {
			return fmt.Errorf("module %s emits DatabaseChanges, which carries changes to SQL tables and describes none: "+
				"`weir setup --print` shows the package's schema.sql, `weir setup` runs it, and `weir sink` loads the tables (docs/sql-packages.md); "+
				"for tables from a .proto file, write a message for each (docs/tables.md)", out.Name)
		}
		message, err := out.Descriptor()
		if err != nil {
			return err
		}
		files, err := extract.Files(message, hints)
		if err != nil {
			return err
		}
		if err := extract.Write(dir, files, force); err != nil {
			return err
		}
		for _, file := range files {
			fmt.Fprintln(cmd.OutOrStdout(), filepath.Join(dir, file.Path))
		}
		return nil
	}
	return cmd
}

func loadConfigured(ctx context.Context, ref, network string, params []string) (*spkg.Package, error) {
	p, err := spkg.Load(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err := p.Configure(network, params); err != nil {
		return nil, fmt.Errorf("package %s: %w", spkg.Redact(ref), err)
	}
	return p, nil
}
