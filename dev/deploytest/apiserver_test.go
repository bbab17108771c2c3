package deploytest

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

// startCluster runs an API server and its etcd on loopback, and returns kubectl's flags for it.
func startCluster(t *testing.T) []string {
	dir, etcd, peer, address, token := t.TempDir(), "http://"+harness.FreeAddr(t), "http://"+harness.FreeAddr(t), harness.FreeAddr(t), rand.Text()
	harness.StartCommand(t, exec.Command(testdb.Tool(t, "etcd"), "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", etcd,
		"--advertise-client-urls", etcd, "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))

	tokens := filepath.Join(dir, "tokens.csv")
	require.NoError(t, os.WriteFile(tokens, fmt.Appendf(nil, "%s,admin,1,system:masters\n", token), 0o600))
	cert, key := harness.Certificate(t)
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	server := harness.StartCommand(t, exec.Command(testdb.Tool(t, "kube-apiserver"), "--etcd-servers", etcd,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--tls-cert-file", cert, "--tls-private-key-file", key, "--token-auth-file", tokens, "--service-cluster-ip-range", "10.0.0.0/24",
		"--service-account-issuer", "weir", "--service-account-key-file", key, "--service-account-signing-key-file", key))

	flags := []string{"--kubeconfig", os.DevNull, "--server", "https://" + address, "--certificate-authority", cert, "--token", token}
	server.Until("it is ready", func() bool {
		time.Sleep(500 * time.Millisecond)
		return exec.Command(testdb.Tool(t, "kubectl"), append(slices.Clip(flags), "get", "--raw", "/readyz")...).Run() == nil
	})
	return slices.Clip(flags)
}

func TestAnAPIServerTakesTheManifests(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	// A dry run creates nothing, and the rest needs the namespace, with its rules for pods.
	runTool(t, "kubectl", append(cluster, "apply", "--filename", deployed("k8s", "namespace.yaml"))...)
	for folder, objects := range map[string]int{"": 10, "backfill": 1, "constraints": 1} {
		out, warnings := runTool(t, "kubectl", append(cluster, "apply", "--dry-run=server", "--validate=strict", "--kustomize", deployed("k8s", folder))...)
		require.Empty(t, warnings)
		require.Equal(t, objects, strings.Count(out, "(server dry run)"), out)
	}
}
