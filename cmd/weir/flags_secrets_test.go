package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/kinds/pools"
)

const password = "hunter2"

// eachFlag visits the flags of cmd and of the commands under it, with a command line that has enough arguments.
func eachFlag(cmd *cobra.Command, visit func(line []string, flag *pflag.Flag)) {
	line := strings.Fields(cmd.CommandPath())[1:]
	for range 2 {
		if cmd.ValidateArgs(line[len(strings.Fields(cmd.CommandPath()))-1:]) != nil {
			line = append(line, pools.Package)
		}
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { visit(slices.Clip(line), flag) })
	for _, child := range cmd.Commands() {
		eachFlag(child, visit)
	}
}

// Each of these is refused before the command runs.
func TestNoSlipWithAnyFlagPrintsAPassword(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	refuses := func(t *testing.T, line []string, typed ...string) string {
		err := newApp().execute(t.Context(), append(line, typed...))
		require.Error(t, err, typed)
		require.NotContains(t, err.Error(), password, typed)
		return err.Error()
	}
	dsns := []string{"postgres://u:" + password + "@127.0.0.1:1/db", "u;" + password + "@127.0.0.1:1", "password=" + password + " host=127.0.0.1 port=1"}
	visited, seen := 0, map[string]bool{}
	eachFlag(newRootCommand(newApp()), func(line []string, flag *pflag.Flag) {
		name, dsn := flag.Name, dsns[visited%len(dsns)]
		if flag.Hidden && seen[name] { // The old sink's command lines repeat every flag.
			return
		}
		visited, seen[name] = visited+1, true
		t.Run(strings.Join(append(line, name), " "), func(t *testing.T) {
			require.Contains(t, refuses(t, line, "-"+name+"="+dsn), "write --"+name+" with two dashes")
			for _, typed := range []string{"---" + name + "=", "--" + name + ":", "--" + name + " ", "--" + name, "—" + name + "=", "-Z" + name + "="} {
				refuses(t, line, typed+dsn)
			}
			if slices.Contains(secretFlags, name) || name == "params" && strings.HasPrefix(dsn, "password=") {
				return
			}
			require.Contains(t, refuses(t, line, "--"+name+"="+dsn), "--"+name)
			refuses(t, line, "--"+name, "--token="+password)
			t.Setenv(variableOf(flag), dsn)
			require.Contains(t, refuses(t, line), variableOf(flag))
		})
	})
	require.Greater(t, visited, 200)
}

func TestWhatOnlyResemblesASecretPasses(t *testing.T) {
	for flag, value := range map[string]string{
		"params": "map_calls=https://u:pw@node.example/?password=1", "endpoint": "https://base.example:443", "parent": "org/pools@v1.2.3",
		"loader": "clickhouse:7474", "blocks": "/home/me@corp/2024:01/blocks", "start-block": "-100", "listen": "[::1]:7474",
	} {
		require.False(t, isMisplaced(flag, value), value)
	}
	for _, typed := range []string{"0x88e6a0c2ddd26feeb64f039a2c41296fcb3f5640", "mainnet-17686111.binpb.zst", "/tmp/0123456789abcdef0123/x", "uniswap_v3_mainnet_2024"} {
		require.Equal(t, typed, hideTokens(typed, []string{typed}))
	}
}
