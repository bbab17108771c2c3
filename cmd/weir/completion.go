package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/services/extractor/stream"
)

// flagValues is what a shell offers for a flag. For any other it offers files.
var flagValues = map[string]cobra.CompletionFunc{
	"apply-constraints": oneOf("auto", "manual", "always"),
	"bytes-encoding":    oneOf("raw", "hex", "0xhex", "base64", "base58"),
	"chain":             cobra.FixedCompletions(poolstate.ChainNames(), cobra.ShellCompDirectiveDefault),
	"compression":       oneOf(stream.Compressions()...),
	"log-level":         oneOf("debug", "info", "warn", "error"),
	"spool-compression": oneOf("none", "zstd"),
	"write-mode":        oneOf("auto", "copy", "batch-insert", "row-insert"),
}

func oneOf(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}

// completeFlags gives flagValues to cmd, and to the commands under it.
func completeFlags(cmd *cobra.Command) {
	for name, values := range flagValues {
		_ = cmd.RegisterFlagCompletionFunc(name, values) // It fails if the command lacks the flag, or inherits it.
	}
	for _, child := range cmd.Commands() {
		completeFlags(child)
	}
}

// completePackage completes PACKAGE [MODULE]. Where nothing offered fits, the shell offers files.
func completePackage(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	switch {
	case len(args) == 0 && strings.HasPrefix(pools.Package, typed): //nolint:gocritic // What is typed so far is the prefix.
		return []string{pools.Package}, cobra.ShellCompDirectiveDefault
	case len(args) == 0:
		return nil, cobra.ShellCompDirectiveDefault
	case len(args) == 1 && args[0] == pools.Package:
		return poolstate.ModuleNames(), cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}
