package streamtest

import (
	"context"
	"errors"
	"io"
	"regexp"
	"testing"

	"github.com/creack/pty"
	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
)

func TestATerminalShowsProgress(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 5000})
	prepared := make(chan struct{})
	d.Script(func(c *scripted.Call) error {
		report := func(done uint64, jobs ...*pbrpc.Job) error {
			stage := &pbrpc.Stage{Modules: []string{scripted.Module}, CompletedRanges: []*pbrpc.BlockRange{{EndBlock: done}}}
			return c.SendProgress(&pbrpc.ModulesProgress{RunningJobs: jobs, Stages: []*pbrpc.Stage{stage}})
		}
		err := errors.Join(report(0), report(1000, &pbrpc.Job{}, &pbrpc.Job{}))
		select {
		case <-prepared:
		case <-c.Context().Done():
		}
		return errors.Join(err, c.Serve())
	})
	resume := d.StallAt(1500)

	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	cmd := harness.Command(t, d.sink("-t", "3000")...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	require.NoError(t, err)
	defer terminal.Close()
	context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })

	var drawn []byte
	await := func(line string) {
		for pattern, chunk := regexp.MustCompile(line), make([]byte, 4096); !pattern.Match(drawn); {
			n, err := terminal.Read(chunk)
			require.NoError(t, err, "never drew %s:\n%s", line, drawn)
			drawn = append(drawn, chunk[:n]...)
		}
	}
	await(`stream +\[.*\] waiting for the first block`)
	await(`provider \[=+>-+\] output, 1,000 of 3,000 blocks, 2 jobs`)
	close(prepared)
	await(`stream +\[=+>-+\] block 1,499, [\d,.]+/s, \w+ left`)
	await(`spool +\[.*\] .* of 8.0 GiB, [\d,]+ rows`)
	resume()

	rest, _ := io.ReadAll(terminal) // A terminal ends in an error, once nobody holds its other side.
	require.NoError(t, cmd.Wait(), "%s", rest)
	assert.Equal(t, d.canonical(0, 2999), d.stored())
	assert.Contains(t, string(drawn), "level=INFO", "log lines are text, above the display")
}
