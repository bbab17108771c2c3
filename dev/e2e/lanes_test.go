package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

func TestOneExtractorKeepsSeveralSlowConnectionsBusy(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startCounting(t, 200)
	harness.Run(t, "setup", chain.pkg, "--dsn", dsn)
	gate, loader := newGate(t, dsn, 0), harness.StartLoader(t, dsn)
	extractor := chain.extract(loader, "-t", "101", "--lanes", "4")
	extractor.Until("four commits are under way at once", func() bool { return gate.writersHeld() == 4 })
	extractor.Kill()

	otherwise := chain.extract(loader, "-t", "101", "--lanes", "2", "--spool-dir", extractor.Dir()+"/localdata/spool")
	require.Contains(t, otherwise.Fails(), "another --lanes")
	require.Contains(t, chain.extract(loader, "--lanes", "2").Fails(), "a range that ends")

	gate.raise(1000)
	extractor.Again().Succeeds()
	require.True(t, chain.isIn(dsn, span.Span{Stop: 101}))
	require.Equal(t, 101, chain.blocksSent())
}
