package deploytest

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
)

// manifest is as much of any object as it takes to run its pod.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     workloadSpec
}

type workloadSpec struct {
	Replicas, Completions, Parallelism int
	JobTemplate                        *struct{ Spec workloadSpec } `yaml:"jobTemplate"`
	Template                           struct {
		Spec struct {
			InitContainers []container `yaml:"initContainers"`
			Containers     []container
		}
	}
}

type reference struct{ Name, Key string }

type container struct {
	Args    []string
	EnvFrom []map[string]reference `yaml:"envFrom"`
	Env     []struct {
		Name      string
		ValueFrom map[string]reference `yaml:"valueFrom"`
	}
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

// namespace is what the kustomizations make, with the Secrets that the docs ask for.
type namespace struct {
	t         *testing.T
	objects   map[string]manifest
	values    map[string]map[string]string
	tls, addr string
}

func newNamespace(t *testing.T, dsn, endpoint string) *namespace {
	n := &namespace{t: t, objects: map[string]manifest{}, addr: harness.FreeAddr(t)}
	for _, folder := range []string{"", "backfill", "constraints"} {
		out, _ := runTool(t, "kubectl", "kustomize", deployed("k8s", folder))
		for documents := yaml.NewDecoder(strings.NewReader(out)); ; {
			var m manifest
			err := documents.Decode(&m)
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err)
			n.objects[m.Kind+"/"+m.Metadata.Name] = m
		}
	}
	n.values = map[string]map[string]string{
		"weir-dataset":  n.objects["ConfigMap/weir-dataset"].Data,
		"weir-database": {"dsn": dsn},
		"weir-loader":   {"token": "0123456789abcdef"},
		"weir-provider": {"WEIR_ENDPOINT": endpoint, "SUBSTREAMS_API_KEY": "a-key"},
	}
	cert, _ := harness.Certificate(t)
	n.tls = filepath.Dir(cert)
	require.NoError(t, os.Link(cert, filepath.Join(n.tls, "ca.crt")))
	return n
}

// start does the kubelet's part: variables, $(NAME) in arguments, and volumes.
func (n *namespace) start(c container, index int) *harness.Process {
	env := map[string]string{}
	for _, from := range c.EnvFrom {
		for _, source := range from {
			require.Contains(n.t, n.values, source.Name)
			maps.Copy(env, n.values[source.Name])
		}
	}
	for _, variable := range c.Env {
		for kind, source := range variable.ValueFrom {
			if env[variable.Name] = n.values[source.Name][source.Key]; kind == "fieldRef" {
				env[variable.Name] = fmt.Sprint(index)
			}
			require.NotEmpty(n.t, env[variable.Name], variable.Name)
		}
	}
	args := slices.Clone(c.Args)
	for name, value := range env {
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "$("+name+")", value)
		}
	}
	local := []string{"0.0.0.0:7474", n.addr, "weir-loader:7474", n.addr}
	for _, mount := range c.VolumeMounts {
		if mount.Name == "tls" {
			local = append(local, mount.MountPath+"/", n.tls+"/")
		} else {
			local = append(local, mount.MountPath, n.t.TempDir())
		}
	}
	return startContainer(n.t, args, env, local...)
}

func (n *namespace) startPod(object string, index int) *harness.Process {
	require.Contains(n.t, n.objects, object)
	spec := n.objects[object].Spec
	if spec.JobTemplate != nil {
		spec = spec.JobTemplate.Spec
	}
	for _, c := range spec.Template.Spec.InitContainers {
		n.start(c, index).Succeeds()
	}
	return n.start(spec.Template.Spec.Containers[0], index)
}

func TestThePodsFitAPlanOfTwoStreams(t *testing.T) {
	t.Parallel()
	n := newNamespace(t, "", "")
	require.NotContains(t, n.values["weir-dataset"], "WEIR_LANES")
	streams := 0
	for name, object := range n.objects {
		for _, c := range object.Spec.Template.Spec.Containers {
			if c.Args[0] == "extractor" {
				require.NotContains(t, strings.Join(c.Args, " "), "--lanes", name)
				streams += max(object.Spec.Replicas, object.Spec.Parallelism, 1)
			}
		}
	}
	require.Equal(t, 2, streams)
}

func TestThePodsCommandsLoadAndVerifyADataset(t *testing.T) {
	t.Parallel()
	chain, dsn := startProvider(t), testdb.Postgres(t)
	n := newNamespace(t, dsn, chain.Endpoint)
	maps.Copy(n.values["weir-dataset"], map[string]string{
		"WEIR_CHAIN": testchain.DescriptionFile(t), "HISTORY_START": "0", "LIVE_START": fmt.Sprint(history),
		"MAX_LAG": "1000000h", // The test chain's clock is in the past.
	})

	n.startPod("Deployment/weir-loader", 0).Logs("listening")
	live := n.startPod("StatefulSet/weir-live", 0)
	awaitValue(t, live, dsn, "SELECT count(*) FROM mainnet._blocks_", fmt.Sprint(chain.blocks-history))
	unfilled := n.startPod("CronJob/weir-verify", 0)
	unfilled.Fails()
	require.Contains(t, unfilled.Stdout(), fmt.Sprintf("blocks 0-%d: not loaded", history-1))

	backfill := n.objects["Job/weir-backfill"].Spec
	var running []*harness.Process
	for index := range backfill.Completions {
		if running = append(running, n.startPod("Job/weir-backfill", index)); index >= backfill.Parallelism-1 {
			running[index+1-backfill.Parallelism].Succeeds()
		}
	}
	for _, pod := range running {
		pod.Succeeds()
	}
	require.Equal(t, fmt.Sprint(chain.blocks), harness.Value(t, dsn, "SELECT count(*) FROM mainnet._blocks_"))
	n.startPod("Job/weir-constraints", 0).Succeeds()
	require.Equal(t, "2", harness.Value(t, dsn, "SELECT count(*) FROM pg_constraint WHERE conname = 'fk_block' AND convalidated"))
	n.startPod("CronJob/weir-verify", 0).Succeeds()
}
