package main

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestShellCompletion(t *testing.T) {
	for typed, offered := range map[string]string{
		"sink poo":                         "pool-state\n:0",
		"sink ./":                          ":0",
		"setup pool-state ":                "db_out\ndigest_out\nkeys_out\nevents_out\n:4",
		"inspect pool-state --chain ":      "arbitrum\nbase\nbnb\nmainnet\noptimism\npolygon\nunichain\n:0",
		"loader --write-mode ":             "auto\ncopy\nbatch-insert\nrow-insert\n:4",
		"constraints apply --log-level ":   "debug\ninfo\nwarn\nerror\n:4",
		"extractor x --compression ":       "auto\ns2\nzstd\ngzip\nnone\n:4",
		"extractor x --spool-compression ": "none\nzstd\n:4",
	} {
		var out strings.Builder
		root := newRootCommand(newApp())
		root.SetOut(&out)
		root.SetErr(io.Discard)
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, strings.Split(typed, " ")...))
		require.NoError(t, root.ExecuteContext(t.Context()))
		require.Equal(t, offered+"\n", out.String(), typed)
	}
}
