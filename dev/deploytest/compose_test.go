package deploytest

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

type service struct {
	Command     []string
	Environment map[string]string
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source, Target string }
}

// composed is the services as Compose reads them, with .env.example and then more lines as .env.
func composed(t *testing.T, lines ...string) map[string]service {
	example, err := os.ReadFile(deployed(".env.example"))
	require.NoError(t, err)
	env := filepath.Join(t.TempDir(), ".env")
	require.NoError(t, os.WriteFile(env, append(example, strings.Join(lines, "\n")...), 0o600))
	out, warnings := runTool(t, "docker-compose", "--file", deployed("docker-compose.yml"), "--env-file", env, "--profile", "*", "config", "--format", "json")
	require.Empty(t, warnings)
	var config struct{ Services map[string]service }
	require.NoError(t, json.Unmarshal([]byte(out), &config))
	return config.Services
}

// up starts a loader and its extractor, and returns the extractor.
func up(t *testing.T, services map[string]service, prefix, dsn string) *harness.Process {
	loader, extractor, address := services[prefix+"loader"], services[prefix+"extractor"], harness.FreeAddr(t)
	require.NotEmpty(t, loader.Environment["WEIR_TOKEN"], "beyond loopback a loader needs one")
	database, err := url.Parse(loader.Environment["WEIR_DSN"])
	require.NoError(t, err)
	require.Contains(t, services, database.Hostname())
	require.Equal(t, harness.IsClickHouse(dsn), database.Scheme == "clickhouse")

	startContainer(t, loader.Command, loader.Environment, "0.0.0.0:7474", address, database.String(), dsn).Logs("listening")
	local := []string{prefix + "loader:7474", address}
	for _, volume := range extractor.Volumes {
		if volume.Type == "bind" {
			local = append(local, volume.Target, volume.Source)
		}
	}
	return startContainer(t, extractor.Command, extractor.Environment, local...)
}

func TestComposeLoadsTheDemoWithNoAccount(t *testing.T) {
	t.Parallel()
	services := composed(t)
	for prefix, dsn := range map[string]string{"": testdb.Postgres(t), "clickhouse-": testdb.ClickHouse(t)} {
		up(t, services, prefix, dsn).Succeeds()
		require.Equal(t, "200", harness.Value(t, dsn, "SELECT count(*) FROM demo._blocks_"))
	}
}

func TestComposeFollowsAChainOnceItHasAnEndpoint(t *testing.T) {
	t.Parallel()
	byDefault := composed(t, "ENDPOINT=example:443", "SUBSTREAMS_API_KEY=secret")["extractor"]
	require.Contains(t, strings.Join(byDefault.Command, " "), "--endpoint example:443 --chain mainnet --schema mainnet --start-block -100")
	require.Equal(t, "secret", byDefault.Environment["SUBSTREAMS_API_KEY"])

	chain, dsn := startProvider(t), testdb.Postgres(t)
	extractor := up(t, composed(t, "ENDPOINT="+chain.Endpoint, "CHAIN=/demo/chain.yaml", "SCHEMA=live"), "", dsn)
	awaitValue(t, extractor, dsn, "SELECT max(number) FROM live._blocks_", fmt.Sprint(chain.blocks-1))
}

func TestComposePublishesNoPortBehindAPublicPassword(t *testing.T) {
	t.Parallel()
	published := func(services map[string]service) (names []string) {
		for name, s := range services {
			if len(s.Ports) > 0 {
				names = append(names, name)
			}
		}
		return names
	}
	for _, services := range []map[string]service{composed(t), composed(t, "DATABASE_PASSWORD=", "GRAFANA_PASSWORD=")} {
		require.ElementsMatch(t, []string{"prometheus", "grafana"}, published(services))
		require.Subset(t, services["grafana"].Environment, map[string]string{"GF_AUTH_BASIC_ENABLED": "false", "GF_AUTH_DISABLE_LOGIN_FORM": "true"})
	}

	own := composed(t, "DATABASE_PASSWORD=one", "GRAFANA_PASSWORD=two")
	require.ElementsMatch(t, []string{"postgres", "clickhouse", "prometheus", "grafana"}, published(own))
	require.Equal(t, "one", own["postgres"].Environment["POSTGRES_PASSWORD"])
	require.Equal(t, "one", own["clickhouse"].Environment["CLICKHOUSE_PASSWORD"])
	require.Equal(t, map[string]string{"GF_SECURITY_ADMIN_PASSWORD": "two"}, own["grafana"].Environment)
}

func TestTheExampleAsksForTheKeyAndNotATokenThatExpires(t *testing.T) {
	example, err := os.ReadFile(deployed(".env.example"))
	require.NoError(t, err)
	require.Equal(t, []string{"ENDPOINT=", "SUBSTREAMS_API_KEY="}, regexp.MustCompile(`(?m)^\w+=`).FindAllString(string(example), -1))
}

func TestComposeExposesNothingAndMountsWhatExists(t *testing.T) {
	t.Parallel()
	services := composed(t, "DATABASE_PASSWORD=one", "GRAFANA_PASSWORD=two")
	require.Len(t, services, 8)
	for name, s := range services {
		for _, port := range s.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		for _, volume := range s.Volumes {
			if volume.Type == "bind" {
				_, err := os.Stat(volume.Source)
				require.NoError(t, err, name)
			}
		}
	}
}
