package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
)

func TestDemo(t *testing.T) {
	weir, err := harness.BuildBinary()
	require.NoError(t, err)
	link := filepath.Join(t.TempDir(), "demo")
	demo := func(command string) string {
		cmd := exec.Command("go", "run", "./dev/demo", "-weir", weir, "-link", link, command)
		cmd.Dir, cmd.Env = harness.Root(), append(os.Environ(), "WEIR_SCHEMA=the_users_own")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	t.Cleanup(func() { demo("stop") })
	dsnIn := func(out string) string { return regexp.MustCompile(`psql '(.*)'`).FindStringSubmatch(out)[1] }

	first := dsnIn(demo("start"))
	out := demo("start")
	_, err = harness.TryQuery(t.Context(), first, "SELECT 1")
	require.Error(t, err, "a second demo replaces the first")

	swaps := 0
	for _, b := range testchain.New(t, 200).Blocks {
		for _, activity := range b.Activity {
			swaps += activity.Swaps
		}
	}
	assert.Regexp(t, fmt.Sprintf(`\s200 +%d +%[1]d\n`, swaps), out)
	assert.Len(t, regexp.MustCompile(`(?m)^ .* 0x[0-9a-f]{10} `).FindAllString(out, -1), 15, "three queries of five pools")
	assert.Equal(t, "200", harness.Value(t, dsnIn(out), "SELECT count(*) FROM _blocks_"))

	data, err := os.Readlink(link)
	require.NoError(t, err)
	demo("stop")
	_, err = harness.TryQuery(t.Context(), dsnIn(out), "SELECT 1")
	require.Error(t, err)
	assert.NoDirExists(t, data)
}
