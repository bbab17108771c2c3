package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

const referencePath = "../../docs/commands.md"

var update = flag.Bool("update", false, "write the command reference")

func writeReference(page *strings.Builder, cmd *cobra.Command) {
	var help strings.Builder
	cmd.SetOut(&help)
	cmd.HelpFunc()(cmd, nil)
	fmt.Fprintf(page, "\n## %s\n\n```text\n%s```\n", cmd.CommandPath(), help.String())
	for _, child := range cmd.Commands() {
		if !child.Hidden {
			writeReference(page, child)
		}
	}
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString("# Commands\n\nThis is each command's `--help`; `make generate` writes it. `weir completion bash|zsh|fish` prints a script for shell completion.\n")
	writeReference(&page, newRootCommand(newApp()))
	if *update {
		require.NoError(t, os.WriteFile(referencePath, []byte(page.String()), 0o644))
	}
	committed, err := os.ReadFile(referencePath)
	require.NoError(t, err)
	require.Equal(t, page.String(), string(committed), "run make generate")
}
