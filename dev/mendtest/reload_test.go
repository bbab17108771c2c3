package mendtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
)

func TestReloadReplacesBlocksBesideALiveExtractorAndGoesOnAfterAKill(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		buggy, fixed := every(t, "buggy", 10), every(t, "fixed", 4)
		harness.Run(t, buggy.command("sink", dsn, "-t", "80")...)
		require.Contains(t, harness.Fail(t, fixed.command("reload", dsn, "-s", "5")...), "with an absolute -s and with -t")

		live := harness.Start(t, fixed.command("sink", dsn, "--allow-additions")...)
		awaitNext(t, live, dsn, 101)
		require.Contains(t, harness.Fail(t, buggy.command("reload", dsn, "-s", "85", "-t", "95")...), "block 91 is not final yet")

		// Both ends lie among blocks that had no rows.
		fixed.StallAt(30)
		reload := harness.Start(t, fixed.command("reload", dsn, "-s", "15", "-t", "47", "--spool-max-idle", "50ms")...)
		reload.Until("a part is loaded", func() bool {
			held := harness.DatasetIn(t, dsn).Ranges
			return held.Contains(28) && !held.Contains(40)
		})
		reload.Kill()
		// One that is refused meanwhile leaves the spool, which has the owner of the rest.
		unfit := newRelease(t, "unfit", strings.Replace(notes, "string", "int64", 1), func(uint64, int) string { return "" })
		harness.Fail(t, unfit.command("reload", dsn, "-s", "15", "-t", "47", "--spool-dir", filepath.Join(reload.Dir(), "localdata", "spool"))...)
		fixed.Push(3)
		awaitNext(t, live, dsn, 104)
		again := reload.Again()
		again.Succeeds()
		require.Equal(t, "Reloaded 32 blocks (15-46).\n", again.Stdout())
		requests := fixed.Requests()
		require.Greater(t, requests[len(requests)-1].From, uint64(28), "what it had loaded is not streamed again")

		fixed.Reorg(5, 7)
		awaitNext(t, live, dsn, 106)
		var want []string
		for n := range uint64(106) {
			if isFixed := n >= 15 && n < 47 || n >= 80; isFixed && (n+uint64(fixed.Canonical(n).Fork))%4 == 0 {
				want = append(want, fmt.Sprint(n, " fixed"))
			} else if !isFixed && n%10 == 0 {
				want = append(want, fmt.Sprint(n, " buggy"))
			}
		}
		require.Equal(t, want, lines(t, dsn, "SELECT _block_number_, words FROM notes ORDER BY 1"))
		require.Equal(t, []string{"0-14 buggy", "15-46 fixed", "47-79 buggy", "80-105 fixed"}, statusOf(t, dsn).versions())
		fixed.Push(12)
		awaitNext(t, live, dsn, 118)
		requireSound(t, dsn)
	})
}

func TestReloadTakesOnThePackageThroughALoader(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		buggy, fixed := every(t, "buggy", 2), every(t, "fixed", 50)
		harness.Run(t, buggy.command("sink", dsn, "-t", "10")...)
		harness.Run(t, "reload", fixed.pkg, "-e", fixed.Endpoint(), "--loader", harness.StartLoader(t, dsn).Addr, "-s", "0", "-t", "7")
		require.Equal(t, []string{"0 fixed", "8 buggy"}, lines(t, dsn, "SELECT _block_number_, words FROM notes ORDER BY 1"))
		require.Contains(t, harness.Fail(t, buggy.command("sink", dsn, "-t", "12")...), "--allow-additions")
		requireSound(t, dsn)
	})
}

func TestReloadTakesOnNoSlip(t *testing.T) {
	t.Parallel()
	source, dsn, override := every(t, "v1", 2), testdb.Postgres(t), filepath.Join(t.TempDir(), "out.proto")
	require.NoError(t, os.WriteFile(override, []byte(`syntax = "proto3"; package test; message Out { repeated Remark remarks = 1; } message Remark { string words = 1; }`), 0o600))
	harness.Run(t, source.command("sink", dsn, "-t", "10", "--proto-file-override", override)...)
	loaded := harness.Dump(t, dsn, "")
	require.Contains(t, harness.Fail(t, source.command("reload", dsn, "-s", "0", "-t", "5")...), "was filled with --proto-file-override")
	harness.RequireSame(t, loaded, harness.Dump(t, dsn, ""))

	// No endpoint has confirmed a chain's name, as in a dataset that came from files.
	named := testdb.Postgres(t)
	other := release{scripted.Start(t, scripted.Options{Head: 100, ChainName: "base", Payload: func(uint64, int) []byte { return nil }}), source.pkg}
	harness.Run(t, "setup", source.pkg, "--dsn", named, "--network", "mainnet")
	require.Contains(t, harness.Fail(t, other.command("reload", named, "-s", "0", "-t", "5")...), `of chain "mainnet", not "base"`)
}
