package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	registry "github.com/pinax-network/graph-networks-libs/packages/golang/lib"

	"github.com/weir-data/weir/pkg/spkg"
)

const registryTimeout = 30 * time.Second

// endpointOf finds a network's endpoint where `substreams sink` does: in its variable, and else in a networks registry.
func endpointOf(ctx context.Context, a *app, network, registryAt string) (string, error) {
	if network == "" {
		return "", errors.New("name a source: -e ENDPOINT, a network with --network or --chain, or for pool-state --blocks PATH")
	}
	variable := "SUBSTREAMS_ENDPOINTS_CONFIG_" + strings.ToUpper(network)
	endpoint, from := strings.TrimSpace(os.Getenv(variable)), variable
	if endpoint == "" {
		a.log.InfoContext(ctx, "asking the networks registry for an endpoint", "network", network)
		networks, err := readRegistry(ctx, registryAt)
		if err == nil {
			endpoint, err = chooseEndpoint(networks, network)
		}
		if from = "the networks registry"; err != nil {
			return "", fmt.Errorf("no endpoint is known for network %q (%w): name a source with -e ENDPOINT, or set %s", network, err, variable)
		}
	}
	shown := endpoint
	if strings.Contains(endpoint, "@") {
		shown = hidden
	}
	a.log.InfoContext(ctx, "chose the endpoint by the network's name", "network", network, "endpoint", shown, "from", from)
	return endpoint, nil
}

// readRegistry gives up on the library's download, which has no time limit of its own.
func readRegistry(ctx context.Context, at string) (*registry.NetworksRegistry, error) {
	var networks *registry.NetworksRegistry
	done := make(chan error, 1)
	go func() {
		var err error
		switch {
		case at == "":
			networks, err = registry.FromLatestVersion()
		case fetchableURL.MatchString(at):
			if networks, err = registry.FromURL(at); err != nil {
				err = fmt.Errorf("cannot read the registry at %s", spkg.Redact(at)) // The library's error has the whole URL.
			}
		default:
			networks, err = registry.FromFile(at)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return networks, err
	case <-time.After(registryTimeout):
		return nil, fmt.Errorf("the registry has not answered in %s", registryTimeout)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// chooseEndpoint prefers the provider that `substreams sink` does, since the user's key is for that one.
func chooseEndpoint(networks *registry.NetworksRegistry, name string) (string, error) {
	network := networks.GetNetworkByGraphId(name)
	if i := slices.IndexFunc(networks.Networks, func(n registry.Network) bool { return n.FullName == name || n.ShortName == name }); network == nil && i >= 0 {
		network = &networks.Networks[i]
	}
	if network == nil || len(network.Services.Substreams) == 0 {
		return "", errors.New("the registry has none")
	}
	endpoints := network.Services.Substreams
	return endpoints[max(slices.IndexFunc(endpoints, func(e string) bool { return strings.Contains(e, "streamingfast.io") }), 0)], nil
}
