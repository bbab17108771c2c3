package deploytest

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

var metricName = regexp.MustCompile(`\bweir_(extractor|loader|verify)_\w+`)

func TestEveryMetricThatIsNamedIsExported(t *testing.T) {
	t.Parallel()
	named := map[string]bool{}
	for _, path := range []string{deployed("monitoring", "alerts.yml"), deployed("monitoring", "dashboard.json"), deployed("..", "docs", "observing.md"), deployed("..", "docs", "verify.md")} {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		names := metricName.FindAllString(string(text), -1)
		require.NotEmpty(t, names, path)
		for _, name := range names {
			named[name] = true
		}
	}

	_, args := startOrders(t)
	dsn, ofSink, ofVerify := testdb.Postgres(t), harness.FreeAddr(t), harness.FreeAddr(t)
	args[0] = "sink"
	sink := harness.Start(t, append(args, "--dsn", dsn, "--prometheus-addr", ofSink)...)
	awaitValue(t, sink, dsn, "SELECT count(*) FROM _blocks_", "20")
	harness.Start(t, "verify", "--follow", "--max-lag", "2h", "--dsn", dsn, "--prometheus-addr", ofVerify)
	defer func() { t.Log("not exported:", named) }()
	sink.Until("each is exported", func() bool {
		samples := scrape(ofSink)
		maps.Copy(samples, scrape(ofVerify))
		for sample := range samples {
			name := metricName.FindString(sample)
			delete(named, name)
			delete(named, strings.TrimSuffix(name, "_bucket"))
		}
		return len(named) == 0
	})
}

func TestPrometheusReadsTheRulesAndTheDashboardsQueries(t *testing.T) {
	t.Parallel()
	runTool(t, "promtool", "check", "config", deployed("monitoring", "prometheus.yml"))
	runTool(t, "promtool", "test", "rules", filepath.Join("testdata", "alerts_test.yml"))

	text, err := os.ReadFile(deployed("monitoring", "dashboard.json"))
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, map[string]string{"record": "panel", "expr": target.Expr})
		}
	}
	require.NotEmpty(t, rules)
	asRules, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "rules.json")
	require.NoError(t, os.WriteFile(path, asRules, 0o600))
	runTool(t, "promtool", "check", "rules", path)
}
