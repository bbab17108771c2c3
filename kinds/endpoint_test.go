package kinds

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/services/extractor/stream"
)

func TestServedChain(t *testing.T) {
	mainnet := stream.Info{Names: []string{"mainnet", "ethereum"}}
	for _, c := range []struct {
		info                   stream.Info
		network, endpointChain string
		want                   []string
	}{
		{mainnet, "", "", []string{"mainnet", "ethereum"}},
		{mainnet, "Ethereum", "mainnet", []string{"mainnet", "ethereum"}},
		{mainnet, "ETH", "Mainnet", []string{"mainnet", "ethereum", "eth"}},
		{stream.Info{}, "eth", "mainnet", nil},
	} {
		names, err := servedChain(c.info, c.network, c.endpointChain)
		require.NoError(t, err)
		require.Equal(t, c.want, names)
	}
}
